"""Bytes, surrogates, and a last line with no end."""

import contextlib
import sys

import kit

import redrive


@redrive.tool
def shout():
    kit.touch()
    sys.stdout.flush()
    sys.stdout.buffer.write(b"\xff\xfe raw\n")
    print("on standard error", file=sys.stderr)


print("héllo \N{SNOWMAN}\r")
shout()
sys.stdout.writelines(["a\n", "b\n"])
with contextlib.redirect_stdout(None):
    print("hidden")
print("no newline", end="")
