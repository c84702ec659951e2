"""`Path.copy` and its kin, which hand descriptors to the kernel. [since 3.14]"""

import shutil
from pathlib import Path

Path("notes/inner").mkdir(parents=True)
first = Path("notes/inner/a.txt")
first.write_text("one")
print(copy := first.copy("ledger.txt", preserve_metadata=True), copy.read_text(), copy.info.is_file())
print(tree := Path("notes").copy(Path("tree")), moved := (tree / "inner/a.txt").move_into("notes"))
print(first.copy_into(tree), sorted(str(each) for each in tree.rglob("*")), moved.info.exists())
print([(each.name, each.info.is_dir()) for each in sorted(Path("notes").iterdir())])
try:
    Path("absent").copy("anywhere")
except OSError as error:
    print(type(error).__name__)
for folder in ("notes", "tree"):
    shutil.rmtree(folder)
