"""A model without fairseq: what it is made of, what it knows of itself, and its files."""
