"""Whether anyone is watching."""

import sys


def wants_progress() -> bool:
    """In a terminal or a notebook."""
    return sys.stderr.isatty() or "ipykernel" in sys.modules
