#!/usr/bin/env python3
"""Choose translations from n-best lists; the same command as `mmvnmt rescore`."""

import sys

from fairseq_mmvnmt.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["rescore", *sys.argv[1:]]))
