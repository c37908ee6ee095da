"""A network namespace with only loopback. Peers try to call out, so they never run elsewhere."""

import fcntl
import os
import resource
import socket
import struct
import subprocess
import sys
from pathlib import Path

UNSHARE = ("unshare", "-rn")
INSIDE = "BENCH_IN_NAMESPACE"  # set across the exec
SIOCGIFFLAGS, SIOCSIFFLAGS, IFF_UP = 0x8913, 0x8914, 1
IFREQ = struct.Struct("16sH22x")
DESCRIPTORS = 65_536


def enter() -> None:
    """Start this command again in a new namespace. Returns only there, with loopback up."""
    if not os.environ.pop(INSIDE, ""):
        require_namespaces()
        command = [*UNSHARE, sys.executable, *sys.orig_argv[1:]]
        os.execvpe(command[0], command, os.environ | {INSIDE: "1"})
    with socket.socket() as link:
        flags = {
            name: IFREQ.unpack(fcntl.ioctl(link, SIOCGIFFLAGS, IFREQ.pack(name.encode(), 0)))[1]
            for _, name in socket.if_nameindex()
        }
        # Some kernels give each namespace tunnel devices, which are down.
        if others := [name for name in flags if name != "lo" and flags[name] & IFF_UP]:
            raise SystemExit(f"This network namespace has more than loopback: {', '.join(others)}.")
        fcntl.ioctl(link, SIOCSIFFLAGS, IFREQ.pack(b"lo", flags["lo"] | IFF_UP))


def require_namespaces() -> None:
    try:
        subprocess.run([*UNSHARE, "true"], capture_output=True, text=True, check=True)
    except FileNotFoundError:
        raise SystemExit("The benchmark needs Linux and `unshare`, from util-linux.") from None
    except subprocess.CalledProcessError as error:
        raise SystemExit(
            "The benchmark runs products only in a network namespace of its own, and "
            f"`unshare -rn` could not make one: {error.stderr.strip()}\n"
            "It needs unprivileged user namespaces, which a container's seccomp profile or the "
            "sysctls user.max_user_namespaces and kernel.apparmor_restrict_unprivileged_userns "
            "can forbid. `python -m bench kernel` works without them."
        ) from None


def raise_descriptor_limit() -> None:
    """1,000 streams take 2,000 sockets in the daemon, which inherits this limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, DESCRIPTORS)), hard))


def unroutable_packets() -> int:
    """How often anything in this network namespace tried to reach the outside (IPv4)."""
    names, values = Path("/proc/net/snmp").read_text().splitlines()[:2]
    return int(values.split()[names.split().index("OutNoRoutes")])
