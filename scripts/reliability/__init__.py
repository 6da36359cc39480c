"""The checks that are too slow for the tests. `docs/reliability.md` has their commands."""
