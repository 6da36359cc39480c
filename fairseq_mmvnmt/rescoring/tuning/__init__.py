"""Choosing the weights: for BLEU, and then for a contrastive set."""
