"""A language model is stored as a translation model whose source is always the same."""

NO_SOURCE = "none"  # the code of its source language
NO_SOURCE_LINE = "."
