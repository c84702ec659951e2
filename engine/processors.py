"""How many processors there are for redrive's own workers."""

import os


def usable_processors() -> int:
    """Only Linux can keep a process to some of them."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
