"""The agent and its tools write to one open file. [edit "end" -> "the end"]"""

import os

from kit import touch

import redrive


@redrive.tool
def note(file, text):
    touch()
    print(text, file=file)


with open("trace.txt", "w") as trace:
    print("start", file=trace, flush=True)
    note(trace, "from a tool")
    print("end", file=trace)
with open("trace.txt") as trace:
    print(trace.read())
os.remove("trace.txt")
