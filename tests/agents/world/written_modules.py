"""The agent writes code, runs it in three ways, writes it anew, and removes it. [varies]"""

import importlib
import importlib.util
import runpy
import sys
import tempfile
from pathlib import Path

from kit import lookup

with tempfile.TemporaryDirectory() as folder:
    file = Path(folder, "skill.py")
    file.write_text(f"answer = {lookup('first')!r}")
    spec = importlib.util.spec_from_file_location("candidate", file)
    spec.loader.exec_module(candidate := importlib.util.module_from_spec(spec))
    sys.path.insert(0, folder)
    skill = importlib.import_module("skill")
    print(candidate.answer, skill.answer, runpy.run_path(str(file))["answer"])
    file.write_text(f"answer = {lookup('second')!r}")
    print(importlib.reload(skill).answer)
