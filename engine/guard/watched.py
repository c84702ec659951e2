"""The system calls that can change something outside a process, and what their arguments are."""

import enum
from typing import NamedTuple


class Act(enum.Enum):
    OPEN = enum.auto()
    LOOK = enum.auto()
    CREATE = enum.auto()
    REMOVE = enum.auto()
    MOVE = enum.auto()
    ALTER = enum.auto()
    # Changes what the throwaway copy does not keep: an owner, an extended attribute.
    LABEL = enum.auto()
    LOCK = enum.auto()
    CONTROL = enum.auto()
    # Changes nothing, but shows who has started a process.
    START = enum.auto()
    CONNECT = enum.auto()
    BIND = enum.auto()
    SIGNAL = enum.auto()
    # Acts on a process other than by a signal.
    STEER = enum.auto()
    REFUSE = enum.auto()
    # Its arguments are out of the filter's sight. Callers fall back to older calls.
    HIDE = enum.auto()


class Watched(NamedTuple):
    name: str
    act: Act
    # One word for each argument:
    #   at     the folder of the path that follows      fd       an open file or socket
    #   path   a path, whose last link is followed      link     a path, whose last link is not
    #   text   a string to pass on                      times    times to pass on, or null
    #   out    a buffer that the kernel fills           flags    the AT_ flags
    #   how    the O_ flags, or the operation           size     the size of `out` or `address`
    #   pid    a process, a thread or a group           signal   a signal's number
    #   which  what kind of thing `pid` is              pidfd    a descriptor for a process
    #   address, message    where a socket is to go     _        any other number
    roles: tuple[str, ...]

    def position_of(self, role: str) -> int | None:
        return self.roles.index(role) if role in self.roles else None


_TABLE = {
    Act.OPEN: "open path how _, creat path _, openat at path how _",
    Act.LOOK: """stat path out, lstat link out, newfstatat at path out flags, statx at path flags _ out,
        access path _, faccessat at path _, faccessat2 at path _ flags,
        readlink link out size, readlinkat at link out size, statfs path out,
        getxattr path text out size, lgetxattr link text out size,
        listxattr path out size, llistxattr link out size""",
    Act.CREATE: """mkdir link _, mkdirat at link _, mknod link _ _, mknodat at link _ _,
        symlink text link, symlinkat text at link""",
    Act.REMOVE: "unlink link, rmdir link, unlinkat at link flags",
    Act.MOVE: """rename link link, renameat at link at link, renameat2 at link at link _,
        link link link, linkat at link at link flags""",
    Act.ALTER: """truncate path _, chmod path _, fchmod fd _, fchmodat at path _, fchmodat2 at path _ flags,
        utime path times, utimes path times, futimesat at path times, utimensat at path times flags""",
    Act.LABEL: """chown path, lchown link, fchown fd, fchownat at path _ _ flags,
        setxattr path, lsetxattr link, fsetxattr fd, setxattrat at path flags,
        removexattr path, lremovexattr link, fremovexattr fd, removexattrat at path flags,
        file_setattr at path _ _ flags""",
    Act.LOCK: "flock fd how",
    Act.CONTROL: "ioctl fd how",
    Act.START: "execve",
    Act.CONNECT: """connect fd address size, sendto fd _ _ _ address size,
        sendmsg fd message how, sendmmsg fd message""",
    Act.BIND: "bind fd address size",
    Act.SIGNAL: """kill pid signal, tkill pid signal, tgkill pid _ signal, rt_sigqueueinfo pid signal,
        rt_tgsigqueueinfo pid _ signal, pidfd_send_signal pidfd signal""",
    Act.STEER: """setpriority which pid, ioprio_set which pid, prlimit64 pid, ptrace _ pid,
        sched_setaffinity pid, sched_setparam pid, sched_setscheduler pid, sched_setattr pid,
        process_vm_writev pid, migrate_pages pid, move_pages pid, pidfd_getfd pidfd, process_madvise pidfd""",
    Act.REFUSE: """shmget, shmat, shmctl, semget, semop, semtimedop, semctl, msgget, msgsnd, msgrcv, msgctl,
        mq_open, mq_unlink, add_key, request_key, keyctl, open_by_handle_at, chroot, pivot_root, setns,
        mount, umount2, move_mount, mount_setattr, fspick, swapon, swapoff, quotactl, acct, reboot, vhangup,
        sethostname, setdomainname, settimeofday, clock_settime, init_module, finit_module, delete_module,
        kexec_load, kexec_file_load, bpf, iopl, ioperm""",
    Act.HIDE: "openat2, io_uring_setup, io_uring_enter, io_uring_register",
}
WATCHED = [
    Watched(name, act, tuple(roles))
    for act, rows in _TABLE.items()
    for name, *roles in map(str.split, rows.split(","))
]
