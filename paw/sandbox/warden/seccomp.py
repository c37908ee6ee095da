"""The system call filters: a short one for bubblewrap, and one that completes Landlock."""

import errno
import functools
import os
import struct

# fmt: off
_NUMBERS: dict[str, tuple[int, int | None]] = {  # on x86-64 and on 64-bit Arm
    "seccomp": (317, 277), "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219),
    "bpf": (321, 280), "perf_event_open": (298, 241), "userfaultfd": (323, 282),
    "io_uring_setup": (425, 425), "pidfd_send_signal": (424, 424), "syslog": (103, 116),
    "socket": (41, 198), "socketpair": (53, 199), "bind": (49, 200), "listen": (50, 201),
    "connect": (42, 203), "sendto": (44, 206), "sendmsg": (46, 211), "sendmmsg": (307, 269),
    "kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131), "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240), "prlimit64": (302, 261), "setpriority": (141, 140),
    "sched_setparam": (142, 118), "sched_setscheduler": (144, 119), "sched_setattr": (314, 274),
    "sched_setaffinity": (203, 122), "ioprio_set": (251, 30), "ioctl": (16, 29), "fcntl": (72, 25),
    "msgget": (68, 186), "msgctl": (71, 187), "msgrcv": (70, 188), "msgsnd": (69, 189),
    "semget": (64, 190), "semctl": (66, 191), "semtimedop": (220, 192), "semop": (65, 193),
    "shmget": (29, 194), "shmctl": (31, 195), "shmat": (30, 196), "mq_open": (240, 180),
    "mq_unlink": (241, 181), "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53),
    "fchmodat2": (452, 452), "chown": (92, None), "fchown": (93, 55), "lchown": (94, None),
    "fchownat": (260, 54), "utime": (132, None), "utimes": (235, None), "futimesat": (261, None),
    "utimensat": (280, 88), "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "open": (2, None), "openat": (257, 56), "link": (86, None), "linkat": (265, 37),
    "unlink": (87, None), "unlinkat": (263, 35),
}
# fmt: on
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_NEWEST_KNOWN = 452  # later calls, and x32's, are "not implemented", which every libc copes with

SIGNALS = "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo"
ON_A_PROCESS = "prlimit64 sched_setparam sched_setscheduler sched_setattr sched_setaffinity"
ON_METADATA = "chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utimensat"

_LOAD, _AND, _IF_EQUAL, _IF_ABOVE, _IF_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x45, 0x06
_FAST_OPEN = 0x20000000  # connects while it sends
_AT_CWD = 2**32 - 100

Code = list[tuple[int, int, int, int]]

_ALLOW: Code = [(_RETURN, 0, 0, 0x7FFF0000)]
_ASK_WARDEN: Code = [(_RETURN, 0, 0, 0x7FC00000)]


@functools.cache
def numbers() -> dict[str, int]:
    column = _machine()[0]
    return {name: n for name, both in _NUMBERS.items() if (n := both[column]) is not None}


@functools.cache
def for_bubblewrap() -> bytes:
    """What namespaces leave shared: key rings, the kernel's log, sockets to a virtual host."""
    families = _if_argument(0, (1, 2, 10, 16), _ALLOW)  # Unix, IPv4, IPv6, netlink
    return _program({"socket": families + _fail(errno.EAFNOSUPPORT)})


@functools.cache
def for_landlock(scopes_signals: bool) -> bytes:
    """Landlock knows nothing of sockets, other processes or a file's mode and times."""
    refuse = _fail(errno.EPERM)
    tcp = _if_argument(1, (1,), _if_argument(2, (0, 6), _ALLOW), mask=0xF)
    rules = {
        "socket": _if_argument(0, (1, 2, 10), tcp) + _fail(errno.ENETUNREACH),
        "socketpair": _if_argument(1, (1, 5), _ALLOW, mask=0xF) + refuse,  # datagrams go anywhere
        "sendto sendmmsg": _unless_flag(3, _FAST_OPEN, refuse),
        "sendmsg": _unless_flag(2, _FAST_OPEN, refuse),
        "bind listen msgget msgctl msgrcv msgsnd semget semctl semtimedop semop": refuse,
        "shmget shmctl shmat mq_open mq_unlink": refuse,
        "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr": _fail(errno.ENOTSUP),
        "utime utimes futimesat": _fail(errno.ENOSYS),
        # A file's flags, and naming a process to be signalled about a descriptor.
        "ioctl": _if_argument(1, (0x40086602, 0x401C5820, 0x8901, 0x8902), refuse) + _ALLOW,
        f"connect setpriority ioprio_set {ON_METADATA}": _ASK_WARDEN,
        ON_A_PROCESS: _if_argument(0, (0,), _ALLOW) + _ASK_WARDEN,
        # Only in the forms that sem_open and shm_open use, so that few other calls wait.
        "open": _if_opens_shared(1),
        "openat": _if_opens_shared(2),
        "link unlink": _ASK_WARDEN,
        "linkat unlinkat": _if_argument(0, (_AT_CWD,), _ASK_WARDEN) + _ALLOW,
    }
    if not scopes_signals:
        rules[SIGNALS], rules["pidfd_send_signal"] = _ASK_WARDEN, _fail(errno.ENOSYS)
        rules["fcntl"] = _if_argument(1, (8, 15), refuse) + _ALLOW  # F_SETOWN, F_SETOWN_EX
    return _program(rules)


def _machine() -> tuple[int, int]:
    if (found := _MACHINES.get(os.uname().machine)) is None:
        raise OSError(f"there is no system call filter for {os.uname().machine}")
    return found


def _fail(number: int) -> Code:
    return [(_RETURN, 0, 0, 0x00050000 | number)]


def _if_argument(index: int, values: tuple[int, ...], then: Code, mask: int = 0xFFFFFFFF) -> Code:
    tests = [
        (_IF_EQUAL, len(values) - 1 - at, len(then) * (at == len(values) - 1), value)
        for at, value in enumerate(values)
    ]
    return [(_LOAD, 0, 0, 16 + 8 * index), (_AND, 0, 0, mask), *tests, *then]


def _unless_flag(index: int, flag: int, refusal: Code) -> Code:
    return [(_LOAD, 0, 0, 16 + 8 * index), (_IF_ANY_BIT, 0, len(refusal), flag), *refusal, *_ALLOW]


def _if_opens_shared(index: int) -> Code:
    marked = _unless_flag(index, os.O_EXCL | os.O_NOFOLLOW, _ASK_WARDEN)
    return _if_argument(index, (os.O_RDWR,), marked, mask=os.O_ACCMODE) + _ALLOW


def _program(rules: dict[str, Code]) -> bytes:
    absent = _fail(errno.ENOSYS)
    code = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, _machine()[1]), *absent]
    code += [(_LOAD, 0, 0, 0), (_IF_ABOVE, 0, 1, _NEWEST_KNOWN), *absent]
    never = "add_key request_key keyctl bpf perf_event_open userfaultfd io_uring_setup syslog"
    for names, block in {never: absent, **rules}.items():
        for number in filter(None, map(numbers().get, names.split())):
            code += [(_IF_EQUAL, 0, len(block), number), *block]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in code + _ALLOW)
