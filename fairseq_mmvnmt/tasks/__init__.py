"""fairseq's `--user-dir` imports this package, and so registers the whole plugin."""

from fairseq_mmvnmt.registration import register

register()
