"""Choosing among n-best candidates by sentence vectors."""
