"""`mmvnmt train`: from a corpus to an exported model, with fairseq-train underneath."""
