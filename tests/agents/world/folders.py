"""Folders are made, listed, copied and removed. [edit z.md -> y.md]"""

import glob
import os
import shutil
from pathlib import Path

os.makedirs("notes/old")
for name in ("a.md", "b.txt", "old/c.md"):
    Path("notes", name).touch()
os.symlink("a.md", "notes/link")
print(sorted(os.listdir("notes")), sorted(glob.glob("notes/**/*.md", recursive=True)))
print(sorted(Path("notes").rglob("*.md")), sorted((top, sorted(files)) for top, _, files in os.walk("notes")))
with os.scandir("notes") as entries:
    print(sorted((each.path, each.is_dir(), each.is_symlink(), each.stat().st_size > 0) for each in entries))
print(shutil.copytree("notes", "copy"), os.readlink("notes/link"), os.access("copy/a.md", os.R_OK))
Path("copy/a.md").rename("copy/z.md")
print(sorted(os.listdir(shutil.move("copy", "notes/moved"))))
print(os.path.isdir("notes/" + "moved"))
shutil.rmtree("notes")
print(os.path.exists("notes"))
