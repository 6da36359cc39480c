"""What is stale and what runs together, with stages that only copy text."""

import fcntl
import os
import shutil
import threading

import pytest

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.experiments.running import Runner, dry_run, sole_run
from fairseq_mmvnmt.experiments.slots import slots, width
from fairseq_mmvnmt.experiments.stage import Job, Plan
from tests.helpers import ROOT, write


def run(plan, jobs=1):
    with sole_run(plan.work) as lock:
        Runner(plan, lambda: slots(jobs, 1, 1, []), lock).run()


@pytest.fixture
def chain(tmp_path):
    """text -> lower -> long -> last, and text -> other. Returns the stages that ran."""
    write(tmp_path / "text", ["Dog"])

    def go(option="!", work="work", dry=False):
        ran, plan = [], Plan(tmp_path / work)

        def copy(job, path, ending=""):
            ran.append(job.folder.name)
            if ending == "fail":
                raise InputError("it went wrong")
            if not (job.folder / "out").exists():
                job.write("out", [path.read_text().strip().lower() + ending])
            else:
                ran[-1] += " resumed"

        lower = plan.add("lower", copy, ["out"], path=tmp_path / "text")
        long = plan.add("long", copy, ["out"], True, path=lower / "out", ending=option)
        plan.add("last", copy, ["out"], path=long / "out")
        plan.add("other", copy, ["out"], path=tmp_path / "text")
        return list(dry_run(plan)) if dry else run(plan) or sorted(ran)

    return go


def test_only_a_changed_stage_and_what_reads_it_run_again(chain, tmp_path):
    assert chain() == ["last", "long", "lower", "other"]
    assert chain() == []
    assert chain("?", dry=True) == [
        "long: changed",
        "last: may be changed by long",
        "2 of 4 stages to run",
    ]
    assert chain("?") == ["last", "long"]
    assert (tmp_path / "work/last/out").read_text() == "dog?\n"
    assert chain("!") == ["last", "long resumed"]
    assert (tmp_path / "work/last/out").read_text() == "dog!\n"


def test_inputs_count_by_their_content(chain, tmp_path):
    chain()
    os.utime(tmp_path / "text", (1, 1))
    shutil.move(tmp_path / "work", tmp_path / "moved")
    assert chain(work="moved") == []
    write(tmp_path / "text", ["DOG"])
    os.utime(tmp_path / "text", (1, 1))
    assert chain(work="moved") == ["lower", "other"]
    (tmp_path / "moved/lower/out").unlink()
    assert chain(work="moved") == ["lower"]


def test_a_failure_holds_up_only_what_depends_on_it(chain):
    with pytest.raises(InputError, match=r"long failed: it went wrong\n1 more"):
        chain("fail")
    assert chain("fail", dry=True)[:2] == ["long: unfinished", "last: new"]
    assert chain() == ["last", "long"]


def test_a_folder_of_the_users_is_left_alone(chain, tmp_path):
    (tmp_path / "work/lower").mkdir(parents=True)
    notes = write(tmp_path / "work/lower/notes", ["mine"])
    with pytest.raises(InputError, match="`mmvnmt run` did not make it"):
        chain()
    assert notes.read_text() == "mine\n"


def test_a_record_of_version_1_still_counts(chain, tmp_path):
    chain()
    shutil.copy(ROOT / "tests/formats/samples/stage-1.json", tmp_path / "work/lower/stage.json")
    assert chain() == []


def test_jobs_run_at_once_and_each_has_its_own_gpu(tmp_path):
    plan, meeting, seen = Plan(tmp_path), threading.Barrier(2), {}

    def meet(job):
        seen[job.folder.name] = job.environment["CUDA_VISIBLE_DEVICES"]
        meeting.wait(timeout=30)

    for name in "ab":
        plan.add(name, meet, [], True)
    with sole_run(tmp_path) as lock:
        Runner(plan, lambda: slots(None, width(plan), 8, ["3", "5"]), lock).run()
    assert seen == {"a": "3", "b": "5"}


def test_a_command_that_outlives_its_run_keeps_the_next_run_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with sole_run(tmp_path) as lock:
        job = Job(tmp_path, tmp_path, os.environ, lock)
        command = ["evaluate", "-r", "pipe", write(tmp_path / "out", ["a b"])]
        (thread := threading.Thread(target=job.mmvnmt, args=[command])).start()
        pipe = (tmp_path / "pipe").open("w")  # returns once the command is reading
    with (tmp_path / ".lock").open() as file:
        with pipe, pytest.raises(BlockingIOError):
            pipe.write("a b\n")
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        thread.join()
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


@pytest.mark.parametrize(
    ("jobs", "stages", "asked", "threads"),
    [
        (None, 1, "", "8"),
        (None, 3, "", "222"),
        (None, 9, "", "1" * 8),
        (2, 9, "", "44"),
        (None, 1, "4", "44"),
    ],
)
def test_the_cores_are_shared_out(monkeypatch, jobs, stages, asked, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert [slot["OMP_NUM_THREADS"] for slot in slots(jobs, stages, 8, [])] == list(threads)
