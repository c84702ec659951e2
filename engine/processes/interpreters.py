"""A log may name any seed, and Python refuses to start with one that is out of range."""

import os
import re


def is_seed(text: object) -> bool:
    return isinstance(text, str) and bool(re.fullmatch("[0-9]{1,10}", text)) and int(text) < 1 << 32


# MERGED: How many processors there are for redrive's own workers.


def usable_processors() -> int:
    """Only Linux can keep a process to some of them."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
