"""The stage that measures one run on a contrastive set."""

from pathlib import Path

from fairseq_mmvnmt.experiments.models import Run, probe_options
from fairseq_mmvnmt.experiments.options import arguments, existing
from fairseq_mmvnmt.experiments.settings import Text
from fairseq_mmvnmt.experiments.stage import Argument, Job, Plan
from fairseq_mmvnmt.images.store import STORE_NAME, ImageStore
from fairseq_mmvnmt.images.tables import NO_IMAGE, rows_of_names
from fairseq_mmvnmt.probing.contrastive_sets import read_contrastive_set
from fairseq_mmvnmt.text.lines import read_lines

_RESULT = "probe.json"


def contrasted(plan: Plan, run: Run, name: str, folder: Text) -> Path:
    """The file that will hold all that `mmvnmt probe` finds."""
    assert run.model is not None
    given = read_contrastive_set(existing(folder), *run.languages)  # a fault shows before training
    command: list[Argument] = ["probe", "--path", run.model.path, "--contrastive", given.folder]
    command += [*run.model.user_dir(), *probe_options(run), "--json", "-o", _RESULT]
    store: Argument | None = run.corpus.data / STORE_NAME if run.corpus.has_images else None
    if own := run.model.kept_options.get("image-features"):
        _, store = arguments({"image-features": own})
    stage, listed = f"systems/{run.name}/contrastive-{name}", given.image_list
    return plan.add(stage, _probe, [_RESULT], command=command, store=store, listed=listed) / _RESULT


def _probe(job: Job, command: list[Argument], store: Argument | None, listed: Path) -> None:
    """With the features that the model was trained on, if they have the set's photographs."""
    if isinstance(store, Path) and store.is_file():
        names = [line.strip() for line in read_lines(listed)]
        if (rows_of_names(names, ImageStore(store).rows) != NO_IMAGE).any():
            command = [*command, "--image-features", store]
    job.mmvnmt(command)
