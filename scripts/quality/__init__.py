"""Measures of a trained model that no command gives."""
