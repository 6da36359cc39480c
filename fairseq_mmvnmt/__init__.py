"""A fairseq plugin that translates a sentence with its image, and rescores n-best lists."""

__version__ = "0.1.0"
