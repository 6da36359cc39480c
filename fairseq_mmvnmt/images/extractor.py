"""A pretrained timm network that turns photographs into vectors, and into patches."""

import json
import math
import pickle
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from fairseq_mmvnmt.errors import InputError, needs_image_extra
from fairseq_mmvnmt.images.extractor_names import PROJECTION, UNPROJECTED, full_name, weights_mark
from fairseq_mmvnmt.images.patches import smaller_grid
from fairseq_mmvnmt.images.photos import read_photo
from fairseq_mmvnmt.images.tables import Vectors
from fairseq_mmvnmt.modules.foreign_layers import fast_inference

with needs_image_extra():
    import timm
    from safetensors import SafetensorError

Result = TypeVar("Result")


class Extractor:
    """Gives CLIP's image embedding, or what another network's classifier would read."""

    def __init__(self, model: str, weights: Path | None = None, device: str = "cpu") -> None:
        """`model` is a name as a user types it."""
        _refuse_clip_without_a_tag(model.rpartition("/")[2])
        model = full_name(model)
        projected, model = model.endswith(PROJECTION), model.removesuffix(PROJECTION)
        if ":" in model or not (
            timm.is_model(model) and ("." not in model or model in timm.list_pretrained())
        ):
            raise InputError(f"timm has no model named {model!r}. `timm.list_models()` has them.")
        marks = (PROJECTION if projected else "") + weights_mark(weights)
        built = _with_its_activation(model) if projected else model
        if weights is None:
            network = _pretrained(built, projected)
        else:
            network = _with_weights(built, weights, projected)
        tag = network.pretrained_cfg.get("tag")
        self.name = ".".join(filter(None, [model.partition(".")[0], tag])) + marks
        settings = timm.data.resolve_model_data_config(network)
        if projected:  # CLIP sees the whole central square; timm's default often cuts a tenth off
            settings["crop_pct"] = 1.0
        self.preprocessing = json.dumps(settings)
        self._transform = timm.data.create_transform(**settings)
        self._device = torch.device(device)
        self._network = network.eval().to(self._device, memory_format=torch.channels_last)
        # Activations of a larger batch fall out of a CPU's cache.
        self.batch_size = 4 if self._device.type == "cpu" else 64
        self._blank = self._batch([torch.zeros(settings["input_size"])])
        self.width = self._vectors(self._blank).shape[1]
        self._patch_shapes: dict[int, tuple[int, ...]] = {}

    @classmethod
    def recorded(cls, name: str, weights: Path | None = None, device: str = "cpu") -> "Extractor":
        """The extractor that a store or checkpoint recorded as `name`."""
        network = name.partition("@")[0]
        if (given := network + weights_mark(weights)) != name:
            hint = "Pass its weights with" if "@" in name else "Leave out"
            raise InputError(
                f"The model takes features from {name!r}, not {given!r}. "
                f"{hint} --extractor-weights."
            )
        return cls(network if PROJECTION in network else network + UNPROJECTED, weights, device)

    def __call__(self, photos: Sequence[Path]) -> list[Vectors | InputError]:
        """Each photograph's vector, or the reason why it has none."""
        return self._each(photos, self._vectors)

    def with_patches(
        self, photos: Sequence[Path], side: int
    ) -> list[tuple[Vectors, Vectors] | InputError]:
        """Each one's vector, and its last layer's patches (side², width) as float16."""
        return self._each(photos, lambda batch: self._vectors_and_patches(batch, side))

    def patch_shape(self, side: int) -> tuple[int, ...]:
        if side not in self._patch_shapes:
            self._patch_shapes[side] = self._vectors_and_patches(self._blank, side)[0][1].shape
        return self._patch_shapes[side]

    def _each(
        self, photos: Sequence[Path], run: Callable[[Tensor], Iterable[Result]]
    ) -> list[Result | InputError]:
        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            loaded = list(threads.map(self._load, photos))
        good = [pixels for pixels in loaded if isinstance(pixels, Tensor)]
        results = iter(run(self._batch(good)) if good else ())
        return [next(results) if isinstance(entry, Tensor) else entry for entry in loaded]

    def _load(self, photo: Path) -> Tensor | InputError:
        try:
            return self._transform(read_photo(photo))
        except InputError as error:
            return error

    def _batch(self, pixels: list[Tensor]) -> Tensor:
        return torch.stack(pixels).to(self._device, memory_format=torch.channels_last)

    @fast_inference()
    def _vectors(self, batch: Tensor) -> Vectors:
        return self._network(batch).float().cpu().numpy()

    @fast_inference()
    def _vectors_and_patches(self, batch: Tensor, side: int) -> list[tuple[Vectors, Vectors]]:
        last = self._network.forward_features(batch)
        grid = _grid_in(last, self.name).float().cpu().numpy()
        patches = smaller_grid(grid, side, self.name).astype(np.float16)
        vectors = self._network.forward_head(last).float().cpu().numpy()
        return list(zip(vectors, patches, strict=True))


def _grid_in(last: object, network: str) -> Tensor:
    """(batch, patches, width), row by row, from what timm's `forward_features` gives."""
    if isinstance(last, Tensor):
        if last.dim() == 3 and last.size(1) >= 4:  # a ViT's class and register tokens come first
            return last[:, -(math.isqrt(last.size(1)) ** 2) :]
        if last.dim() == 4 and last.size(2) == last.size(3):  # a CNN's
            return last.flatten(2).mT
        if last.dim() == 4 and last.size(1) == last.size(2):  # Swin's, with the width last
            return last.flatten(1, 2)
    raise InputError(f"The last layer of {network} is not a square grid, so it has no patches.")


def _refuse_clip_without_a_tag(model: str) -> None:
    names = [name for name in timm.list_pretrained() if name.startswith(f"{model}.")]
    if "_clip" in model and any(PROJECTION in full_name(name) for name in names):
        raise InputError(
            f"{model} does not say which weights it has, and they decide the activation and the "
            f"projection. Add one of: {', '.join(name.removeprefix(model) for name in names)}"
        )


def _with_its_activation(clip: str) -> str:
    """timm lists weights that were trained with QuickGELU under both activations' names."""
    quick = clip.replace("_clip_", "_clip_quickgelu_")
    return quick if quick in timm.list_pretrained() else clip


def _pretrained(model: str, projected: bool) -> Any:
    # timm keeps CLIP's projection in the classifier's place.
    options: dict[str, Any] = {} if projected else {"num_classes": 0}
    if projected and model.startswith("vit_") and model.endswith(".openai"):
        # timm's own file of these weights is a pickle. OpenCLIP's lies beside it.
        options["pretrained_cfg_overlay"] = {"hf_hub_filename": "open_clip_model.safetensors"}
    try:
        return timm.create_model(model, pretrained=True, **options)
    except Exception as error:  # the hub's client raises the errors of several HTTP libraries
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"The weights of {model} cannot be fetched: {reason}\nA local file of weights will do."
        ) from None


def _with_weights(model: str, weights: Path, projected: bool) -> Any:
    """Loads strictly. Asked to drop a classifier, timm would leave missing layers random."""
    try:
        state = timm.models.load_state_dict(str(weights), weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, AttributeError, SafetensorError):
        raise InputError(f"{weights} is not a file of plain weights for {model}.") from None
    classifier = timm.get_pretrained_cfg(model.partition(".")[0]).classifier
    headless = {key: value for key, value in state.items() if not key.startswith(classifier or ())}
    # The second try is for a file whose classifier has other names, which timm translates.
    tries = [(state, {})] if projected else [(headless, {"num_classes": 0}), (state, {})]
    for given, classes in tries:
        if not given:  # timm would download its own
            continue
        try:
            overlay = {"state_dict": given, **classes}
            network = timm.create_model(model, True, pretrained_cfg_overlay=overlay, **classes)
        except (RuntimeError, KeyError):
            continue
        if not projected:
            network.reset_classifier(0)
        return network
    raise InputError(f"The weights in {weights} do not fit {model}.")
