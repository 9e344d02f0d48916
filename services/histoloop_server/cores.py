"""How many threads a service may keep busy."""

import os

from histoloop.errors import SetupError


def usable_cores() -> int:
    if limit := os.environ.get("HISTOLOOP_THREADS"):
        if not limit.isdecimal():
            raise SetupError(f"HISTOLOOP_THREADS is {limit!r}. Set it to a number of cores, or unset it.")
        return max(1, int(limit))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
