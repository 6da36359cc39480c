"""Feature files that other projects wrote, read a block at a time."""
