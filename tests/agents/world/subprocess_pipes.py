"""A conversation with a child, a pipeline, and a child that is killed. [edit "two" -> "three"]"""

import os
import time
from subprocess import PIPE, Popen

with Popen("echo started >> ledger.txt; cat", shell=True, stdin=PIPE, stdout=PIPE, text=True) as cat:
    for word in ("one", "two"):
        print(word, file=cat.stdin, flush=True)
        print(repr(cat.stdout.readline()), cat.poll(), isinstance(cat, Popen))
print(cat.returncode)

first = Popen(["printf", "b\\na\\n"], stdout=PIPE)
with Popen(["sort"], stdin=first.stdout, stdout=PIPE) as second:
    first.stdout.close()
    print(list(second.stdout), first.wait())

with open("out.txt", "w") as out:
    Popen(["echo", "to a file"], stdout=out).communicate()
with open("out.txt") as out:
    print(out.read())
os.remove("out.txt")

sleeper = Popen(["sleep", "5"])
sleeper.terminate()
while sleeper.poll() is None:
    time.sleep(0.001)
print(sleeper.returncode)
