"""A text's form: its case, tokenisation, escapes, Unicode composition, spacing and order."""
