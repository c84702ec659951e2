"""Tools print into streams that the agent put in place. [varies]"""

import contextlib
import io
import sys

import kit

import redrive


@redrive.tool
def run_code():
    kit.touch()
    print("answer", kit.token())


with contextlib.redirect_stdout(io.StringIO()) as captured:
    print("before")
    run_code()
    print("after")
print(kit.lookup(captured.getvalue()))
sys.stdout.flush()
sys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding="utf-8")
print("rewrapped")
run_code()
print("done")
