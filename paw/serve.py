"""The daemon as a process: its lock, its port, its log and its end."""

import gc
import logging
import os
import resource
import socket
from contextlib import suppress
from logging.handlers import RotatingFileHandler

from paw.errors import Conflict, PawError
from paw.home import lock
from paw.home.layout import Home

STOP_LIMIT_S = 20
STALLED_READER_MS = 120_000
LOG_BYTES_MAX = 5_000_000


def serve(home: Home, host: str, port: int) -> None:
    """Listens before the slow imports, so that early requests wait and are not refused."""
    home.prepare()
    with lock.hold(home) as announce, _listen(host, port) as listening:
        gc.disable()  # what the imports allocate is all here to stay
        import trio

        from paw.daemon import Listening, daemon
        from paw.features import BUILT_IN
        from paw.home import agents, settings
        from paw.reasoning import bridge
        from paw.reasoning import port as reasoning
        from paw.registry import Registry
        from supervisors import stop_on_signals, supervised

        settings.check(home)
        agents.sweep(home)
        _log_to(home)
        _allow_descriptors(32_768)
        at = Listening(listening, host, lock.token(home, os.environ))
        tree, _ = daemon(home, dict(os.environ), Registry(*BUILT_IN), at)
        announce(url := _url(listening))
        reasoning.preload()
        gc.freeze()
        gc.enable()

        async def run() -> None:
            with stop_on_signals(STOP_LIMIT_S) as stopping:
                async with bridge.open_loop(), supervised(tree, report=_report):
                    logging.getLogger("paw").info("Serving %s at %s", home.root, url)
                    await stopping.wait()

        trio.run(run)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listening = socket.create_server((host, port), family=family, backlog=4096)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise Conflict(f"Cannot listen on {host}:{port}: {cause}. Try --port.") from None
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # Linux then drops a client that reads nothing
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STALLED_READER_MS)
    return listening


def _url(listening: socket.socket) -> str:
    host, port = listening.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _report(path: str, error: Exception) -> None:
    """A cause that is the owner's to read, such as a server that is down, needs no traceback."""
    explained = isinstance(error, PawError)
    what = f"failed: {error}" if explained else "crashed"
    logging.getLogger("supervisors").error(
        "%s %s", path, what, exc_info=None if explained else error
    )


def _log_to(home: Home) -> None:
    from paw.home.masking import KnownSecrets, MaskingFormatter

    file = RotatingFileHandler(home.log, maxBytes=LOG_BYTES_MAX, backupCount=1, encoding="utf-8")
    to_the_file = os.path.samestat(os.fstat(2), os.stat(home.log))  # started in the background
    handlers: list[logging.Handler] = [file] if to_the_file else [file, logging.StreamHandler()]
    for handler in handlers:
        handler.setFormatter(MaskingFormatter(KnownSecrets(home, os.environ)))
    logging.basicConfig(handlers=handlers)
    logging.getLogger("paw").setLevel(logging.INFO)
    logging.raiseExceptions = False  # a full disk must not fail whoever logs


def _allow_descriptors(count: int) -> None:
    """Each stream holds two, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = count if hard == resource.RLIM_INFINITY else min(count, hard)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
