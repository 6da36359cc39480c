"""`python -m fairseq_mmvnmt` is the `mmvnmt` command."""

import sys

from fairseq_mmvnmt.cli.main import main

sys.exit(main())
