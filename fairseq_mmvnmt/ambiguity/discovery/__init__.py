"""Looks through a corpus for the choices of word that its images predict."""
