"""The network in plain torch. Nothing here imports fairseq."""
