"""Recognises network file systems that grant a lock without telling their server. Only Linux says."""

import functools
import os
from pathlib import Path

_TABLE = Path("/proc/self/mountinfo")
# Of NFS, SMB and Lustre.
_OPTIONS = frozenset({"nolock", "local_lock=all", "local_lock=posix", "nobrl", "localflock"})
_TYPES = ("fuse.sshfs", "fuse.s3fs", "fuse.gcsfuse", "fuse.rclone")


def why_locks_are_local(path: Path) -> str | None:
    return _of_device(os.stat(path).st_dev)


@functools.cache
def _of_device(device: int) -> str | None:
    try:
        lines = _TABLE.read_bytes().decode(errors="replace").split("\n")
    except OSError:
        return None
    for line in lines:
        if line.split(" ")[2:3] == [f"{os.major(device)}:{os.minor(device)}"]:
            kind, *_, options = line.partition(" - ")[2].split(" ")
            if kind in _TYPES:
                return f"it is on {kind}"
            if found := _OPTIONS.intersection(options.split(",")):
                return f"it is on {kind} mounted with {max(found)}"
    return None
