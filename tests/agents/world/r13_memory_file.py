"""A file is written, read back, added to and removed. [edit "likes tea" -> "likes coffee"]"""

import json
import os
from pathlib import Path

memory = Path("memory.json")
print(memory.exists())
memory.write_text(json.dumps({"ann": "likes tea"}))
print(json.loads(memory.read_text()), memory.stat().st_size)
with open(memory, "a") as file:
    print("\nsecond line é", file=file)
    print(file.tell(), file.mode, file.name)
    file.flush()
    os.fsync(file.fileno())
with open(memory, "r+b") as file:
    file.seek(2)
    file.write(b"bob")
    file.seek(0)
    print(file.readline(), list(file), file.truncate(5))
print(memory.read_bytes())
memory.unlink()
for wrong in (memory, "."):
    try:
        open(wrong).close()
    except OSError as error:
        print(repr(error), error)
