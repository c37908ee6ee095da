"""A command that has been started, and the ways of starting one that need no Linux."""

import os
import signal
import socket
from collections.abc import Callable, Sequence
from typing import NamedTuple

from paw.sandbox.warden.plan import READ, WRITE, Plan, with_proxy


class Started(NamedTuple):
    pid: int
    descriptor: int | None = None  # readable when `attend` has something to do
    attend: Callable[[], socket.socket | None] = lambda: None  # may give a connection to the proxy
    shared_bytes: Callable[[], int] = lambda: 0  # what it keeps in /dev/shm


def spawn(argv: Sequence[str], environment: dict[str, str]) -> int:
    """Python ignores two signals, and a command such as `yes | head` needs their defaults."""
    defaults = (signal.SIGPIPE, signal.SIGXFSZ)
    return os.posix_spawn(argv[0], list(argv), environment, setpgroup=0, setsigdef=defaults)


def accepting(pid: int, listener: socket.socket) -> Started:
    return Started(pid, listener.fileno(), lambda: listener.accept()[0])


def unconfined(plan: Plan) -> Started:
    """Where no backend works. The owner has approved this very command."""
    os.chdir(plan.cwd)
    return Started(spawn(plan.argv, plan.environment))


def seatbelt(plan: Plan) -> Started:
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    paths = sorted(plan.view)
    # Paths are parameters, so that no name can be read as part of the profile.
    given = [part for at, path in enumerate(paths) for part in ("-D", f"P{at}={path}")]
    profile = seatbelt_profile([plan.view[path] for path in paths], port)
    os.chdir(plan.cwd)
    argv = ["/usr/bin/sandbox-exec", *given, "-p", profile, "--", *plan.argv]
    return accepting(spawn(argv, with_proxy(plan.environment, port)), listener)


def seatbelt_profile(levels: Sequence[int], port: int) -> str:
    """Of two rules that match, the later wins. So folders come before what is inside them."""
    rules = [
        "(version 1) (deny default)",
        "(allow process-exec process-fork sysctl-read file-read-metadata)",
        "(allow signal process-info* (target same-sandbox))",
        '(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))',
        '(allow file-read* (literal "/") (literal "/dev/zero"))',
        '(allow file-read* (literal "/dev/random") (literal "/dev/urandom"))',
        '(allow file-read* file-write-data (literal "/dev/null") (subpath "/dev/fd"))',
        f'(allow network-outbound (remote ip "localhost:{port}"))',
    ]
    for at, level in enumerate(levels):
        for operation, needed in (("file-read*", READ), ("file-write*", WRITE)):
            verb = "allow" if level >= needed else "deny"
            rules.append(f'({verb} {operation} (subpath (param "P{at}")))')
    return "\n".join(rules)
