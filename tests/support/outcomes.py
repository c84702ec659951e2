"""What a program leaves behind, for comparing a recorded run of it with a plain one."""

import re
import shutil

_OURS = (".redrive", "__pycache__")
_NUMBER = re.compile(r"[0-9a-f-]{6,}|-?\d[\d.e-]*")


def files_in(folder):
    """The mode and the bytes of each, by path."""
    paths = (path for path in sorted(folder.rglob("*")) if not set(path.parts) & set(_OURS))
    return {
        str(path.relative_to(folder)): (path.lstat().st_mode, path.read_bytes() if path.is_file() else b"")
        for path in paths
    }


def clear(folder, keep):
    for path in folder.iterdir():
        if path.name not in (*keep, *_OURS):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def outcome(done, folder):
    """`done` is the finished process. The lines in which redrive speaks are left out."""
    stderr = re.sub(r"(?m)^redrive: .*\n(  .*\n)*", "", done.stderr)
    return {"exit code": done.returncode, "stdout": done.stdout, "stderr": stderr, "files": files_in(folder)}


def without_numbers(text):
    return _NUMBER.sub("#", text)
