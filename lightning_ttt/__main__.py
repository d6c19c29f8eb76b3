"""``python -m lightning_ttt``, the same as ``lightning-ttt``."""

import sys

from lightning_ttt.cli import main

sys.exit(main())
