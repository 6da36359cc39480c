"""Readers of n-best lists, and their merger by sentence."""
