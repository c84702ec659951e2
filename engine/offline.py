"""Leaves the network, where Linux allows. That also stops native drivers, which no hook sees."""

import contextlib
import ctypes
import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

_NEW_USER, _NEW_NETWORK = 0x10000000, 0x40000000
_SET_FLAGS, _UP = 0x8914, 1


def leave_network() -> None:
    if sys.platform != "linux":
        return
    user, group = os.geteuid(), os.getegid()
    # Anyone but root needs a namespace of users to own it.
    if ctypes.CDLL(None).unshare(_NEW_NETWORK | (_NEW_USER if user else 0)):
        return
    with contextlib.suppress(OSError):
        if user:
            for name, text in (
                ("setgroups", "deny"),
                ("uid_map", f"{user} {user} 1"),
                ("gid_map", f"{group} {group} 1"),
            ):
                Path("/proc/self", name).write_text(text)
        # So that the agent can still bind to a loopback of its own.
        with socket.socket() as control:
            fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def ignore_system_proxies() -> None:
    """HTTP clients ask macOS for its proxies, through a framework that crashes in a fork."""
    if sys.platform == "darwin":
        import urllib.request

        vars(urllib.request).update(
            getproxies_macosx_sysconf=dict, proxy_bypass_macosx_sysconf=lambda host: False
        )
