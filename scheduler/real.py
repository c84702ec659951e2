"""The originals of functions that redrive replaces. `rebind` spares this module alone."""

from os import getpid
from time import localtime, monotonic, sleep, time

from trio import run as trio_run

__all__ = ["getpid", "localtime", "monotonic", "sleep", "time", "trio_run"]
