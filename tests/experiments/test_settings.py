import pytest

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.experiments.settings import read_settings
from fairseq_mmvnmt.experiments.stage import Plan, words_of
from fairseq_mmvnmt.experiments.tables import plan_experiment
from tests.helpers import ROOT, mmvnmt, write

RECIPES = sorted([*ROOT.glob("examples/multi30k/*.toml"), *ROOT.glob("examples/rescoring/*.toml")])
CORPUS = """
[corpus.toy]
source = "en"
target = "de"
splits.train.text = "${folder}/train"
splits.valid.text = "${folder}/valid"
"""


@pytest.fixture
def commands(corpus, tmp_path):
    """Each stage's command in an experiment on the toy corpus."""

    def plan(text, *changes):
        file, plan = write(tmp_path / "e.toml", [text, CORPUS]), Plan(tmp_path / "work")
        plan_experiment(read_settings([file], [f"folder={corpus}", *changes]), plan, [])
        return {
            plan.name(stage): " ".join(words_of(stage.inputs["command"], plan.work, plan.work))
            for stage in plan.stages.values()
            if "command" in stage.inputs
        }

    return plan


def test_later_settings_win_over_templates_and_earlier_files(tmp_path):
    base = ["[template.t]", "train = {a = 1, b = 1, c = 1, d = 1, e = 1}"]
    write(tmp_path / "base.toml", [*base, "[system.s]", "like = 't'", "train = {b = 2, c = 2}"])
    main = "include = ['base.toml']\r\n[system.s.train]\r\nc = 3\r\n[overrides.train]\r\ne = 5"
    (tmp_path / "main.toml").write_bytes(main.encode("utf-8-sig"))
    files = [tmp_path / "main.toml", tmp_path / "base.toml"]
    found = read_settings(files, ["system.s.train.d=4", "system.s.train.e=4", "system.s.label=7"])
    assert found["system"]["s"]["train"] == {"a": 1, "b": 2, "c": 3, "d": 4, "e": 5}
    assert found["system"]["s"]["label"] == "7"


def test_a_path_starts_from_where_its_beginning_was_written(tmp_path, monkeypatch):
    (tmp_path / "recipes").mkdir()
    monkeypatch.chdir(tmp_path)
    lines = ["variables.inner = '${root}/in'", "system.s.lists = {a = 'x', b = '${inner}/y'}"]
    found = read_settings([write("recipes/e.toml", lines)], ["root=mine"])["system"]["s"]["lists"]
    assert [found[key].path for key in "ab"] == [tmp_path / "recipes/x", tmp_path / "mine/in/y"]


def test_options_become_arguments_and_files_become_inputs(commands, tmp_path):
    write(tmp_path / "nouns", ["dog"])
    options = "{eval-bleu = true, cpu = false, x1 = '', lr = 1e-3, source-mask = 'words:nouns'}"
    assert commands(f"system.s.train = {options}")["systems/s.1/train"].endswith(
        f"--eval-bleu --lr 0.001 --source-mask words:{tmp_path}/nouns -o model --overwrite"
    )


@pytest.mark.parametrize(("value", "option"), [("true", "--patches"), ("4", "--grid 4")])
def test_a_corpus_of_photographs_may_keep_their_patches(commands, tmp_path, value, option):
    (tmp_path / "photos").mkdir()
    settings = f"corpus.toy.features={tmp_path}/photos", f"corpus.toy.patches={value}"
    assert (
        f"photos {option} -o " in commands("system.s.train = {}", *settings)["corpora/toy/extract"]
    )


def test_runs_pair_up_by_seed_and_keep_their_parents_direction(commands):
    found = commands("""
        system.back = {train = {}, seeds = [3, 5], reverse = true}
        system.child = {train = {}, start-from = "back"}
        system.other = {train = {}, reverse = true}
        system.each = {ensemble = ["child", "other"]}
        system.every = {ensemble = ["back.*"]}
    """)
    assert "-s de -t en --seed 5 --start-from systems/back.5/" in found["systems/child.5/train"]
    for name, members in (("each.3", ["child.3", "other.1"]), ("every.1", ["back.3", "back.5"])):
        path = ":".join(f"systems/{member}/train/model" for member in members)
        assert f"--path {path} " in found[f"systems/{name}/translate-valid"]


@pytest.mark.parametrize(
    ("text", "change", "message"),
    [
        (
            "[system.s]\n\ntrian = {}",
            "",
            r"e.toml:3: system.s.trian is unknown. Did you mean train",
        ),
        ("[system.s]\nseeds = 3", "", r"e.toml:2: system.s.seeds must be an array"),
        ("[system.'../s']", "", "is not a name"),
        ("[system.s", "", r"is not TOML.*line 1"),
        ("version = 2", "", "format version 2"),
        ("", "", "has no system"),
        ("system.s.train.x1 = '${y}'", "", r"e.toml: \$\{y\} has no value. Pass --set y="),
        ("system.s.train = {}", "foldr=x", "no file uses it. Did you mean folder"),
        ("system.s.train = {}", "folder=absent", r"absent/train.en does not exist"),
        ("system.s.train = {}", "system.z.train.lr=1", "there is no such system"),
        ("system.s.train = {}", "system.s.seeds=[1,1]", "must be different numbers"),
        ("system.s.train = {seed = 3}", "", "cannot give the option seed"),
        ("system.s = {train = {}, start-from = 's'}", "", "built on itself: s -> s"),
        ("system.s = {train = {}, ensemble = ['s']}", "", "has train, so it cannot have ensemble"),
        ("system.s.ensemble = ['t']", "", "no system named 't'"),
        ("system.s = {like = 't'}\ntemplate.t.like = 't'", "", "is like itself"),
        ("system.s.train = {}\ntable.t.compare = [['s', 'x']]", "", "named 'x'"),
        ("system.s.train = {}\ntable.t.splits = ['test']", "", "no split of toy named 'test'"),
        (
            "system.s = {train = {}, seeds = [1, 2]}\n"
            "system.t = {train = {}, seeds = [3], start-from = 's'}",
            "",
            "t.3 needs s with its own seed",
        ),
    ],
)
def test_a_mistake_is_named_before_anything_runs(commands, text, change, message):
    with pytest.raises(InputError, match=message):
        commands(text, *filter(None, [change]))


def test_the_sample_of_version_1_still_plans_its_stages(corpus, tmp_path, capsys):
    sample = ROOT / "tests/formats/samples/experiment-1.toml"
    assert mmvnmt(f"run {sample} --set folder={corpus} -o {tmp_path}/work --dry-run") == 0
    printed = capsys.readouterr().out
    assert "systems/chosen.2/rescore-test: new" in printed
    assert not (tmp_path / "work").exists()


@pytest.mark.parametrize(
    "file",
    [p for p in RECIPES if p.name not in ("corpus.toml", "task2.toml", "cased.toml")],
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_every_example_can_be_planned_and_made_tiny(file, tmp_path, capsys):
    task1, task2 = tmp_path / "data/task1", tmp_path / "data/task2"
    forms = "tok/train.lc.norm.tok.{}.{}", "raw/train.{}.{}.gz"
    paths = [task2 / f.format(n, side) for f in forms for n in range(1, 6) for side in ("en", "de")]
    for name in ("train", "val", "test_2016_flickr", "test_2017_mscoco"):
        paths += [task1 / f"tok/{name}.lc.norm.tok.{language}" for language in ("en", "de")]
        paths += [task1 / f"raw/{name}.{language}.gz" for language in ("en", "de")]
        paths += [task1 / f"image_splits/{name}.txt", tmp_path / f"{name}-resnet50-avgpool.npy"]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    variables = {"multi30k": ".", "features": ".", "moses_valid": paths[0], "moses_test": paths[0]}
    variables |= {"roles": tmp_path, "other_valid": paths[0], "other_test": paths[0]}
    for name, lines in (("src.en", "aa"), ("correct.de", "bc"), ("incorrect.de", "cb")):
        write(tmp_path / name, lines)
    write(tmp_path / "img.order", ["1.jpg", "2.jpg"])
    own = write(tmp_path / "own.toml", [f"variables.{k} = '{v}'" for k, v in variables.items()])
    files = f"{ROOT}/examples/multi30k/corpus.toml {file} {own} {ROOT}/examples/tiny.toml"
    assert mmvnmt(f"run {files} -o {tmp_path}/work -n") == 0
    trainings = [line for line in capsys.readouterr().out.splitlines() if "mmvnmt train" in line]
    assert trainings
    assert all("--updates 12 " in line for line in trainings)
