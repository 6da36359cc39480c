"""Hugging Face models. Nothing else imports transformers or sentence-transformers."""
