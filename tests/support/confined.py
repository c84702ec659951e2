"""Processes with fewer rights than the tests have, as in a container."""

import ctypes
import errno
import os
import struct

from redrive.engine.guard import confining, kernel

NOBODY = 65534
_KEEP_CAPABILITIES, _AMBIENT, _RAISE, _READ_ANYTHING = 8, 47, 2, 2


def refuse(name, *, if_argument=None):
    """Makes a system call fail, as Docker does. `if_argument` has an argument's index and its bits."""
    rule = [(0x06, 0, 0, 0x5_0000 | errno.EPERM)]
    if if_argument:
        rule = [(0x20, 0, 0, 16 + 8 * if_argument[0]), (0x45, 0, 1, if_argument[1]), *rule]
    program = [
        (0x20, 0, 0, 0),
        (0x15, 0, len(rule), kernel.numbers()[name]),
        *rule,
        (0x06, 0, 0, 0x7FFF_0000),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    kernel.gain_no_privileges()
    kernel.call("seccomp", 1, 0, struct.pack("HP", len(program), ctypes.addressof(code)))


def become_nobody():
    """It keeps one right, to read, since Python and pytest's folders may be root's alone."""
    kernel.call("prctl", _KEEP_CAPABILITIES, 1, 0, 0, 0)
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    right = 1 << _READ_ANYTHING
    kernel.call("capset", struct.pack("Ii", 0x2008_0522, 0), struct.pack("6I", right, right, right, 0, 0, 0))
    kernel.call("prctl", _AMBIENT, _RAISE, _READ_ANYTHING, 0, 0)


def as_in_a_container():
    if os.getuid() == 0:
        become_nobody()
    refuse("unshare")


def unable_to_write():
    with confining.rules(["/dev/null"], may_connect=False) as restrict:
        kernel.gain_no_privileges()
        assert restrict()


def without_a_supervisor():
    refuse("seccomp", if_argument=(1, 1 << 3))
