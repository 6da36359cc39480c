"""Beam search and forced scoring, on the plain networks."""
