"""Namespaces of its own for a command: it sees only its view, itself and the proxy."""

import fcntl
import os
import socket

from paw.sandbox.warden import linux, seccomp
from paw.sandbox.warden.plan import HIDDEN, PROXY_PORT, READ, Plan, with_proxy
from paw.sandbox.warden.started import Started, accepting, spawn

SCRATCH_BYTES = 512 * 2**20  # for /tmp, which is in memory
NS_GET_USERNS = 0xB701
LINKS = ("/bin", "/sbin", "/lib", "/lib32", "/lib64")  # into /usr, on most systems
ALONE = "--unshare-all --unshare-user --cap-drop ALL --die-with-parent --new-session"


def start(plan: Plan, program: str) -> Started:
    info, hold, rules = os.pipe(), os.pipe(), os.pipe()
    os.write(rules[1], seccomp.for_bubblewrap())
    os.close(rules[1])
    theirs = {"--info-fd": info[1], "--block-fd": hold[0], "--seccomp": rules[0]}
    argv = arguments(plan, program)
    for option, descriptor in theirs.items():
        os.set_inheritable(descriptor, True)
        argv += [option, str(descriptor)]
    environment = with_proxy(plan.environment, PROXY_PORT) | {"TMPDIR": "/tmp"}
    pid = spawn([*argv, "--", *plan.argv], environment)
    for descriptor in theirs.values():
        os.close(descriptor)
    told = b""
    while b"}" not in told and (block := os.read(info[0], 4096)):
        told += block
    try:
        inner = int(told.partition(b'"child-pid":')[2].split(b",")[0])
        listener = _listen_inside(inner)
    except (ValueError, FileNotFoundError):
        return Started(pid)  # it has failed, and has said why
    finally:
        os.close(hold[1])
    return accepting(pid, listener)._replace(shared_bytes=lambda: _bytes_in_dev(inner))


def arguments(plan: Plan, program: str) -> list[str]:
    return [program, *ALONE.split(), *_mounts(plan), "--chdir", plan.cwd]


def _bytes_in_dev(pid: int) -> int:
    """A sandbox's /dev, with /dev/shm, is in memory, and bubblewrap takes no size for it."""
    try:
        if os.stat(own := f"/proc/{pid}/root/dev").st_dev == os.stat("/dev").st_dev:
            return 0  # it is not inside yet
        status = os.statvfs(own)
    except OSError:
        return 0
    return (status.f_blocks - status.f_bfree) * status.f_frsize


def _mounts(plan: Plan) -> list[str]:
    argv = ["--proc", "/proc", "--dev", "/dev", "--size", str(SCRATCH_BYTES), "--tmpfs", "/tmp"]
    sealed = ["/"]  # read-only at the end, so that a write there fails and does not just vanish
    for link in filter(os.path.islink, LINKS):
        argv += ["--symlink", os.readlink(link), link]
    for path, level in sorted(plan.view.items()):
        if level != HIDDEN:
            os.close(linux.open_exactly(path))
            argv += ["--ro-bind" if level == READ else "--bind", path, path]
        elif os.path.isdir(path):
            argv += ["--tmpfs", path]
            sealed.append(path)
        else:
            argv += ["--ro-bind", "/dev/null", path]
    return argv + [part for path in sealed for part in ("--remount-ro", path)]


def _listen_inside(pid: int) -> socket.socket:
    """Joins the sandbox's network, so that no helper program has to run in it."""
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    for namespace in (fcntl.ioctl(network, NS_GET_USERNS), network):
        linux.checked(linux.libc.setns(namespace, 0))
    return socket.create_server(("", PROXY_PORT))  # there is only loopback, which may not be up yet
