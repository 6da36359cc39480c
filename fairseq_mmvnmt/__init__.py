"""A fairseq plugin that translates a sentence with its image, and rescores n-best lists."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairseq_mmvnmt.rescoring.one_step import Translator
    from fairseq_mmvnmt.rescoring.rescorer import Rescorer

__all__ = ["Rescorer", "Translator", "__version__"]
__version__ = "0.3.0"

_MODULES = {"Translator": "rescoring.one_step", "Rescorer": "rescoring.rescorer"}


def __getattr__(name: str) -> Any:
    """These bring in torch or NumPy, so they are imported on first use."""
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
