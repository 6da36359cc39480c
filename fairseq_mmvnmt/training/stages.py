"""Which stages a training has."""

from dataclasses import replace

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.portable.architectures import find_architecture
from fairseq_mmvnmt.portable.loading import read_one_model
from fairseq_mmvnmt.training.recipe import AMBIGUITY, IMAGES, TEXT, WITH_IMAGE, Stage


def choose_stages(
    architecture: str | None, start: str | None, extractor: str | None, ambiguity: bool
) -> list[Stage]:
    """`extractor` is None with no images, and empty if nothing names it."""
    if architecture is None and start is None:
        return [TEXT, AMBIGUITY] if ambiguity else [TEXT] if extractor is None else [TEXT, IMAGES]
    name = architecture or read_one_model(str(start)).description.architecture
    if not ambiguity:
        # CLIP's vectors all point much the same way.
        centered = (
            "clip" in (extractor or "") and "image_norm" not in find_architecture(name).defaults
        )
        return [Stage("model", name, model_options={"image_norm": "centered"} if centered else {})]
    last = replace(AMBIGUITY, architecture=WITH_IMAGE.get(name, name))
    if find_architecture(last.architecture).image is None:
        raise InputError(f"--ambiguity needs an --arch that takes an image, which {name} does not.")
    # Frozen embeddings must have been trained first.
    return [last] if start else [Stage("model", name, model_options=_shared(last)), last]


def _shared(stage: Stage) -> dict[str, object]:
    """Those of its options that the stage before must have too."""
    return {name: value for name, value in stage.model_options.items() if "image_" in name}
