"""``python -m brainage_bidsapp`` is ``brainage-bidsapp``."""

import sys

from brainage_bidsapp.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
