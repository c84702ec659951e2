"""Latencies that make each bug rare, and the switch to its corrected twin."""

import random
import sys

FIXED = "fixed" in sys.argv


def lag(milliseconds):
    return random.lognormvariate(0, 0.3) * milliseconds / 1000
