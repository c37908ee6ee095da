"""Running a shell command in the sandbox."""

import os
import shutil
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from paw.governance import shell
from paw.governance.effects import Connects, Effect, Reads, Runs, Writes
from paw.sandbox import surroundings
from paw.sandbox.blocked import blocked_access, other_blocks
from paw.sandbox.invocation import Finished, Order
from paw.sandbox.launcher import NONE, Confinement
from paw.sandbox.proxy import host_and_port
from paw.sandbox.view import level_of
from paw.sandbox.warden.plan import HIDDEN, WRITE, Plan
from paw.tools.tool import Arguments, Output, Scope, ToolError, tool

COMMAND_BYTES_MAX = 120_000  # Linux takes no argument over 128 KiB
ENDS_CHARS = 20_000  # of its output, where its errors are looked for
BACKGROUND_S = 3600
RETRACED_CHARS_MAX = 2000  # parsing a longer command again could hold up every other chat


class Shell(Arguments, frozen=True):
    """Run a bash command in a fresh sandbox, which can write only the work or project folder
    and $TMPDIR. pip installs into your own environment. The user is asked about each new host.
    All processes end with the command; for long work, set background.
    """

    command: Annotated[str, Meta(min_length=1)]
    timeout: Annotated[float, Meta(gt=0, description="Seconds; 60 unless set.")] | None = None
    cwd: str | None = None
    background: Annotated[bool, Meta(description="Return now; the result comes later.")] = False
    access: Annotated[
        tuple[str, ...],
        Meta(max_length=16, description="Ask for more: read:PATH, write:PATH, connect:HOST"),
    ] = ()


def _effects(call: Shell) -> list[Effect]:
    if "\0" in call.command or len(call.command.encode()) > COMMAND_BYTES_MAX:
        raise ToolError(f"A command has no NUL and at most {COMMAND_BYTES_MAX:,} bytes.")
    return [Runs(call.command, call.cwd or "."), *map(_access, call.access)]


def _access(text: str) -> Effect:
    kind, _, what = (part.strip() for part in text.partition(":"))
    if what and kind.lower() in ("read", "write"):
        return Reads(what) if kind.lower() == "read" else Writes(what)
    try:
        if kind.lower() == "connect":
            return Connects(*host_and_port(what if "://" in what else f"https://{what}"))
    except ValueError:
        pass
    raise ToolError("Each entry of access is read:PATH, write:PATH or connect:HOST.")


@tool(Shell, effects=_effects, rank="essential")
async def execute_shell_command(call: Shell, scope: Scope) -> str | Output:
    box, cwd = await scope.sandboxes.confinement(), scope.real(call.cwd or ".")
    environment = await prepared_environment(box, scope)
    if (need := _unseen(cwd, box, scope)) is not None:
        return Output(f"Not run: the sandbox does not include {cwd}.", rerun=_wider(call, [need]))
    timeout = call.timeout or (BACKGROUND_S if call.background else 60)
    order = Order(
        _plan(call, cwd, environment, box, scope),
        min(timeout, scope.settings.agent.sandbox.timeout_s),
        partial(scope.caller.reach, may_ask=not call.background),
        scope.settings.mask,
        None if call.background else scope.caller.show,
    )

    async def run() -> Output:
        finished, view = await scope.sandboxes.run(order), order.plan.view
        failed = bool(finished.status or finished.why)
        if box.name == NONE:
            return Output(_report(finished, []), failed=failed)
        start_of = _retracing(call.command, cwd, environment["HOME"])
        output = finished.output
        ends = (
            output
            if len(output) <= 2 * ENDS_CHARS
            else f"{output[:ENDS_CHARS]}\n{output[-ENDS_CHARS:]}"
        )
        needs = blocked_access(call.command, ends, start_of, view)
        notes = [f"The sandbox blocked {need.replace(':', ' access to ', 1)}." for need in needs]
        notes += other_blocks(ends, view, box.name) if failed else ()
        wider = _wider(call, needs) if failed and not finished.why else None
        return Output(_report(finished, notes), failed=failed, rerun=wider)

    if not call.background:
        return await run()
    await scope.caller.detach(call.command, run)
    return "It is running in the background. Its result will come as a message; do not wait for it."


async def prepared_environment(box: Confinement, scope: Scope) -> dict[str, str]:
    """That of a confined program. The home that it names is made on first use."""
    settings, home = scope.settings, scope.settings.folder.home
    if not os.access(f"{home}/tmp", os.F_OK):
        await scope.write(partial(surroundings.make_home, home, box.machine, settings.environment))
    return surroundings.environment(settings.environment, box.machine, home, settings.zone.key)


def _retracing(command: str, cwd: str, home: str) -> Callable[[str], str]:
    """Where a relative path starts: where the last command that names it runs, or else the last."""

    @cache
    def commands() -> tuple[shell.Simple, ...]:
        return shell.parse(command).commands if len(command) <= RETRACED_CHARS_MAX else ()

    def start_of(path: str) -> str:
        naming = [each for each in commands() if path in each.source] or commands()
        return (naming and shell.folder_of(naming[-1], cwd, home)) or cwd

    return start_of


def _unseen(cwd: str, box: Confinement, scope: Scope) -> str | None:
    if box.name != NONE and level_of(cwd, scope.grant.view) == HIDDEN:
        return f"read:{cwd}"
    if not os.path.isdir(cwd):
        raise ToolError(f"There is no folder {cwd}.")
    return None


def _wider(call: Shell, needs: list[str]) -> Shell | None:
    new = [need for need in needs if need not in call.access]
    return replace(call, access=(*call.access, *new)) if new else None


def _plan(call: Shell, cwd: str, usual: Mapping[str, str], box: Confinement, scope: Scope) -> Plan:
    settings, grant, environment = scope.settings, scope.grant, dict(usual)
    if box.name == "bubblewrap" and not grant.loopback:  # it has a loopback of its own
        environment |= dict.fromkeys(("no_proxy", "NO_PROXY"), "localhost,127.0.0.1")
    argv = [box.shell, "-c", call.command]
    if grant.secrets:  # no shell, and no program that the agent could have put in its place
        environment = surroundings.without_home(environment, box.machine)
        argv = [_trusted(grant.argv[0], cwd, environment["PATH"], grant.view), *grant.argv[1:]]
        environment |= {name: settings.secret(name) for name in grant.secrets}
    limits = settings.agent.sandbox
    view = dict(grant.view)
    return Plan(
        box.backend, argv, environment, cwd, view, limits.memory_mib << 20, limits.processes
    )


def _trusted(name: str, cwd: str, path: str, view: Mapping[str, int]) -> str:
    program = shutil.which(os.path.join(cwd, name) if "/" in name else name, path=path)
    if program is None:
        raise ToolError(f"{name} is not installed.")
    # Each folder on the way counts too: a link there could be aimed at any other program.
    for part in (Path(program), *Path(program).parents):
        if level_of(os.path.realpath(part), view) == WRITE:
            raise ToolError(f"{name} can be changed by the agent, so it gets no secret.")
    return program


def _report(finished: Finished, blocks: list[str]) -> str:
    notes = [finished.why or (f"Exit code {finished.status}." if finished.status else "")]
    notes += [*finished.refusals, *blocks]
    lines = [finished.output.rstrip("\n"), *(f"[paw] {note}" for note in notes if note)]
    return "\n".join(filter(None, lines)) or "It succeeded, and printed nothing."
