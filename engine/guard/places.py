"""Which paths the guard treats apart from the user's files."""

import os
import re
import site
import sys
import sysconfig

# The flags with which `open` may change a file.
CHANGING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# Devices that keep nothing, and those that compute.
HARMLESS_DEVICE = re.compile(
    r"/dev/(null|zero|full|u?random|tty|ptmx|pts|nvidia[^/]*|dri|kfd|dxg|accel)(/|$)"
)
INSTALLED = tuple(
    {
        os.path.join(spelling, "")
        for folder in (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
        for spelling in (folder, os.path.realpath(folder))
    }
)
_PREFIXES = tuple({os.path.join(os.path.realpath(each), "") for each in (sys.prefix, sys.base_prefix)})
_MACHINES = re.compile(r"/(dev|etc|lib\w*|proc|run|s?bin|sys|usr|nix|var/(lib|cache))/|/(home/[^/]+|root)/\.")
_CODE = re.compile(r"\.so(\.[\d.]+)?$|/(site|dist)-packages/")


def is_data(path: str, project: str) -> bool:
    """As opposed to programs and their settings, which no recording holds."""
    if _CODE.search(path) or path.startswith(INSTALLED):
        return False
    if project != "/" and path.startswith(f"{project}/"):
        return not any(path.startswith(each) and each.startswith(f"{project}/") for each in _PREFIXES)
    return not (_MACHINES.match(path) or path.startswith(_PREFIXES))


def is_bytecode(path: str) -> bool:
    """Python writes it under a name with a number after it, and then renames that."""
    return bool(re.search(r"/__pycache__(/[^/]+\.pyc(\.\d+)?)?$", path))


def is_harmless(path: str) -> bool:
    """Whether writing it changes nothing that the user has."""
    is_a_stream = path.startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/"))
    return is_a_stream or bool(HARMLESS_DEVICE.match(path)) or is_bytecode(path)


def is_temporary(path: str) -> bool:
    """Whether it lies straight in a folder for temporary files."""
    named = (os.environ.get(name) for name in ("TMPDIR", "TEMP", "TMP"))
    return os.path.dirname(path) in map(
        os.path.realpath, filter(None, (*named, "/tmp", "/var/tmp", "/dev/shm"))
    )
