"""What it takes to run a real server on loopback, as a user without privileges."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import trustme

from tests.support.outside import need, until

USER = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")


def program(name):
    need(name, path := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin"))
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def folder():
    """With ca.pem, and server.pem for 127.0.0.1. pytest's own is closed to other users."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        root, authority = Path(name), trustme.CA()
        authority.cert_pem.write_to_path(root / "ca.pem")
        pem = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
        pem.write_to_path(root / "server.pem")
        yield root


@contextmanager
def running(root, port, *command):
    for path in (root, *root.iterdir()):
        os.chown(path, USER.pw_uid, -1)
    who = {} if os.getuid() else {"user": USER.pw_uid, "group": USER.pw_gid, "extra_groups": []}

    def listens():
        assert server.poll() is None, f"{command[0]} has ended."
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, cwd=root, **who) as server:
        try:
            until(listens)
            yield
        finally:
            server.terminate()


class Wire:
    """Stands before a port, so that a test can cut connections or lose what a client sends."""

    def __init__(self, target):
        self.listener, self.ends = socket.create_server(("127.0.0.1", 0)), []
        self.port, self.is_deaf = self.listener.getsockname()[1], False
        threading.Thread(target=self._accept, args=(target,), daemon=True).start()

    def cut(self):
        ends, self.ends = self.ends, []
        for end in ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self.is_deaf = False

    def close(self):
        self.ends.append(self.listener)
        self.cut()
        self.listener.close()

    def _accept(self, target):
        with suppress(OSError):
            while near := self.listener.accept()[0]:
                far = socket.create_connection(("127.0.0.1", target))
                self.ends += near, far
                for way in ((near, far, True), (far, near, False)):
                    way[1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._copy, args=way, daemon=True).start()

    def _copy(self, source, sink, is_clients):
        with suppress(OSError):
            while data := source.recv(65536):
                if not (is_clients and self.is_deaf):
                    sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
        source.close()
