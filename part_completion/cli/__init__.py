"""The part-completion command, one subcommand a file."""

import os

# Before numpy loads. Our matrix products are thin: OpenBLAS's threads gain nothing on them, and spin on after each.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
