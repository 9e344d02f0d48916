"""How many threads a service may keep busy."""

import os


def usable_cores() -> int:
    if limit := os.environ.get("HISTOLOOP_THREADS"):
        return max(1, int(limit))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
