"""Temporary files have the same names and contents on replay. [erratic]"""

import contextlib
import os
import tempfile
from pathlib import Path

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "draft").write_text("one")
    print(folder, Path(folder, "draft").read_text())
    with contextlib.chdir(folder):
        print(Path("draft").resolve(), os.listdir())
for make in (tempfile.NamedTemporaryFile, tempfile.TemporaryFile, tempfile.SpooledTemporaryFile):
    with make(mode="w+") as file:
        file.write("two")
        file.seek(0)
        print(file.read())
fd, path = tempfile.mkstemp()
os.write(fd, b"three")
with os.fdopen(fd, "wb") as file:
    file.write(b" four")
print(path, Path(path).read_text())
os.remove(path)
