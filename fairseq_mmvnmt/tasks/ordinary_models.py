"""Images for a fairseq model that is not made of this plugin's parts, if it asks for them."""

from typing import Any

from fairseq_mmvnmt.images.needs import ImageNeeds
from fairseq_mmvnmt.portable.batches import images_in_mode


def asks_for_images(model: Any) -> bool:
    return getattr(model, "takes_images", False)


def ordinary_needs(model: Any, task: Any) -> ImageNeeds | None:
    mode = task.conditions.image_mode or "real"
    if mode == "none" or not asks_for_images(model):
        return None
    return ImageNeeds(task.image_source.feature_kind(), mode, may_be_absent=True)


def as_given_to(model: Any, sample: dict[str, Any], task: Any, update: int = 0) -> dict[str, Any]:
    """With `Images` in `net_input`, in the task's image mode, for a model that asks."""
    if not asks_for_images(model):
        return sample
    inputs, conditions = sample["net_input"], task.conditions
    images = images_in_mode(
        conditions.image_mode or "real",
        inputs.get("images"),
        inputs["src_tokens"],
        task.image_width,
        conditions.seed,
        update,
    )
    return sample | {"net_input": inputs | {"images": images}}
