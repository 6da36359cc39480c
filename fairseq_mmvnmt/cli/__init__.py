"""The `mmvnmt` command: one file for each subcommand, which imports its work when run."""
