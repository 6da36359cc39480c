"""fairseq adapters for the networks: configuration, registration and checkpoints."""
