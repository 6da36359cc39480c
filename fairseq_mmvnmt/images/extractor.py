"""A pretrained timm network that turns photographs into vectors."""

import json
import pickle
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fairseq_mmvnmt.errors import InputError, needs_image_extra
from fairseq_mmvnmt.images.extractor_names import full_name, weights_mark
from fairseq_mmvnmt.images.photos import read_photo
from fairseq_mmvnmt.images.tables import Vectors

with needs_image_extra():
    import timm
    from safetensors import SafetensorError


class Extractor:
    """Gives what the network's classifier would read: ResNet's pooled map, or VGG's fc7."""

    def __init__(self, model: str, weights: Path | None = None, device: str = "cpu") -> None:
        model = full_name(model)
        if ":" in model or not (
            timm.is_model(model) and ("." not in model or model in timm.list_pretrained())
        ):
            raise InputError(f"timm has no model named {model!r}. `timm.list_models()` has them.")
        mark = weights_mark(weights)
        network = _pretrained(model) if weights is None else _with_weights(model, weights)
        cfg = network.pretrained_cfg
        self.name = ".".join(filter(None, [cfg["architecture"], cfg.get("tag")])) + mark
        settings = timm.data.resolve_model_data_config(network)
        self.preprocessing = json.dumps(settings)
        self._transform = timm.data.create_transform(**settings)
        self._device = torch.device(device)
        self._network = network.eval().to(self._device, memory_format=torch.channels_last)
        # Activations of a larger batch fall out of a CPU's cache.
        self.batch_size = 4 if self._device.type == "cpu" else 64
        self.width = self._run([torch.zeros(settings["input_size"])]).shape[1]

    def __call__(self, photos: Sequence[Path]) -> list[Vectors | InputError]:
        """Each photograph's vector, or the reason why it has none."""
        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            loaded = list(threads.map(self._load, photos))
        good = [pixels for pixels in loaded if isinstance(pixels, Tensor)]
        vectors = iter(self._run(good) if good else ())
        return [next(vectors) if isinstance(entry, Tensor) else entry for entry in loaded]

    def _load(self, photo: Path) -> Tensor | InputError:
        try:
            return self._transform(read_photo(photo))
        except InputError as error:
            return error

    @torch.inference_mode()
    def _run(self, pixels: list[Tensor]) -> Vectors:
        batch = torch.stack(pixels).to(self._device, memory_format=torch.channels_last)
        return self._network(batch).float().cpu().numpy()


def _pretrained(model: str) -> Any:
    try:
        return timm.create_model(model, pretrained=True, num_classes=0)
    except Exception as error:  # the hub's client raises the errors of several HTTP libraries
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"The weights of {model} cannot be fetched: {reason}\nA local file of weights will do."
        ) from None


def _with_weights(model: str, weights: Path) -> Any:
    """Loads strictly. Asked to drop a classifier, timm would leave missing layers random."""
    try:
        state = timm.models.load_state_dict(str(weights), weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, AttributeError, SafetensorError):
        raise InputError(f"{weights} is not a file of plain weights for {model}.") from None
    classifier = timm.get_pretrained_cfg(model.partition(".")[0]).classifier
    headless = {key: value for key, value in state.items() if not key.startswith(classifier or ())}
    # The second try is for a file whose classifier has other names, which timm translates.
    for given, classes in ((headless, {"num_classes": 0}), (state, {})):
        if not given:  # timm would download its own
            continue
        try:
            overlay = {"state_dict": given, **classes}
            network = timm.create_model(model, True, pretrained_cfg_overlay=overlay, **classes)
        except (RuntimeError, KeyError):
            continue
        network.reset_classifier(0)
        return network
    raise InputError(f"The weights in {weights} do not fit {model}.")
