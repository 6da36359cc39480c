"""Speed beside the peers. Run `python -m scripts.benchmarks --help` in the repository's root."""

import logging
import warnings

# Here, so that it comes before fairseq's import in every process.
logging.disable(logging.WARNING)
warnings.simplefilter("ignore")
