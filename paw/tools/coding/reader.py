"""Finding a program that reads code, and running it with nothing to write but scratch space."""

import os
import shutil
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from paw.sandbox.launcher import Confinement
from paw.sandbox.piped import Program
from paw.sandbox.view import OWN_PROGRAMS
from paw.sandbox.warden.plan import WRITE, Plan
from paw.tools.shell import prepared_environment
from paw.tools.tool import Scope

SECONDS_MAX = 60


def installed(name: str, folders: Sequence[str]) -> str | None:
    """Beside paw's Python, or else in these folders."""
    return shutil.which(name, path=":".join((OWN_PROGRAMS, *filter(os.path.isabs, folders))))


def seconds_allowed(scope: Scope) -> float:
    return min(SECONDS_MAX, scope.settings.agent.sandbox.timeout_s)


@asynccontextmanager
async def reading(
    argv: list[str], cwd: str, box: Confinement, scope: Scope
) -> AsyncIterator[Program]:
    """For a call that has declared `Inspects`, whose view is read-only."""
    environment, limits = await prepared_environment(box, scope), scope.settings.agent.sandbox
    scratch, python = environment["TMPDIR"], environment.pop("VIRTUAL_ENV")
    environment |= {"XDG_CACHE_HOME": f"{scratch}/cache", "CARGO_TARGET_DIR": f"{scratch}/target"}
    environment |= _python_of(f"{cwd}/.venv", python)
    view = {**scope.grant.view, scratch: WRITE}
    plan = Plan(
        box.backend, argv, environment, cwd, view, limits.memory_mib << 20, limits.processes
    )
    async with scope.sandboxes.piped(plan) as program:
        yield program


def _python_of(*environments: str) -> dict[str, str]:
    """The first that exists. A server refuses to start on one that does not."""
    found = [path for path in environments if os.path.isfile(f"{path}/pyvenv.cfg")]
    return {"VIRTUAL_ENV": found[0]} if found else {}
