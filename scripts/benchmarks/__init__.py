"""Speed beside the peers. Run `python -m scripts.benchmarks --help` in the repository's root."""
