"""Which stages a training has."""

from dataclasses import replace

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.portable.architectures import find_architecture
from fairseq_mmvnmt.portable.loading import read_one_model
from fairseq_mmvnmt.training.recipe import AMBIGUITY, IMAGES, TEXT, WITH_IMAGE, Stage


def choose_stages(
    architecture: str | None, start: str | None, has_images: bool, ambiguity: bool
) -> list[Stage]:
    if architecture is None and start is None:
        return [TEXT, AMBIGUITY] if ambiguity else [TEXT, IMAGES] if has_images else [TEXT]
    name = architecture or read_one_model(str(start)).description.architecture
    if not ambiguity:
        return [Stage("model", name)]
    last = replace(AMBIGUITY, architecture=WITH_IMAGE.get(name, name))
    if find_architecture(last.architecture).image is None:
        raise InputError(f"--ambiguity needs an --arch that takes an image, which {name} does not.")
    # Frozen embeddings must have been trained first.
    return [last] if start else [Stage("model", name, model_options=_shared(last)), last]


def _shared(stage: Stage) -> dict[str, object]:
    """Those of its options that the stage before must have too."""
    return {name: value for name, value in stage.model_options.items() if "image_" in name}
