"""A fairseq plugin that translates a sentence with its image, and rescores n-best lists."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairseq_mmvnmt.inference.translator import Translator

__all__ = ["Translator", "__version__"]
__version__ = "0.3.0"


def __getattr__(name: str) -> Any:
    """`Translator` brings in torch, so it is imported on first use."""
    if name != "Translator":
        raise AttributeError(name)
    from fairseq_mmvnmt.inference.translator import Translator

    return Translator
