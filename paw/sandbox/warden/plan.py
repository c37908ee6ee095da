"""What the daemon and a warden say to each other."""

import marshal
import os
from typing import NamedTuple

HIDDEN, READ, WRITE = range(3)

PROXY_PORT = 3128  # inside the sandbox, where nothing else can hold it

# From the warden: a byte that carries a connection to the proxy, or one followed by an `Exit`.
CONNECTION, EXIT = b"C", b"E"


class Plan(NamedTuple):
    backend: str
    argv: list[str]  # the program by its absolute path
    environment: dict[str, str]
    cwd: str
    view: dict[str, int]  # real paths that exist; the longest one above a file decides
    memory_bytes: int = 0  # with 0 for both, nothing is limited and the warden sleeps
    processes_max: int = 0


class Exit(NamedTuple):
    status: int
    why: str = ""  # if the warden ended the command, or could not start it


def pack(message: Plan | Exit) -> bytes:
    return len(data := marshal.dumps(tuple(message))).to_bytes(4) + data


def read_plan(descriptor: int) -> Plan:
    size, data = int.from_bytes(os.read(descriptor, 4)), b""
    while len(data) < size and (block := os.read(descriptor, size - len(data))):
        data += block
    return Plan(*marshal.loads(data))


def unpack_exit(data: bytes) -> Exit:
    return Exit(*marshal.loads(data[4:]))


def is_inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def with_proxy(environment: dict[str, str], port: int) -> dict[str, str]:
    names = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
    return environment | dict.fromkeys(names, f"http://127.0.0.1:{port}")
