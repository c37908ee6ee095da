"""`paw serve`, `paw stop` and `paw token`."""

import os
import signal
import time

import click

from paw.errors import PawError
from paw.home import lock
from paw.home.layout import Home

STOP_S = 30


@click.command()
@click.option("--host", default="127.0.0.1", envvar="PAW_HOST", show_default=True)
@click.option(
    "--port", default=8088, envvar="PAW_PORT", type=click.IntRange(0, 65535), show_default=True
)
def serve(host: str, port: int) -> None:
    """Run the daemon in the foreground."""
    from paw.serve import serve

    serve(Home.from_environment(), host, port)


@click.command()
def stop() -> None:
    """Stop the daemon. Running turns go on when it next starts."""
    home = Home.from_environment()
    if (running := lock.find(home)) is None:
        click.echo("The daemon is not running.")
        return
    os.kill(running.pid, signal.SIGTERM)
    deadline = time.monotonic() + STOP_S
    while (now := lock.find(home)) is not None and now.pid == running.pid:
        if time.monotonic() > deadline:
            raise PawError(f"Process {running.pid} is still running after {STOP_S} s.")
        time.sleep(0.02)
    click.echo("Stopped.")


@click.command()
def token() -> None:
    """Print the token that the HTTP API asks for."""
    home = Home.from_environment()
    home.prepare()
    click.echo(lock.token(home, os.environ))
