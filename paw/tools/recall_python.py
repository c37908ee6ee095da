"""Querying history with a Python program, in a sandbox that holds nothing else."""

import sys
from contextlib import suppress
from datetime import datetime
from importlib import resources
from typing import Annotated

import msgspec
import trio
from msgspec import Meta

from paw.context import history
from paw.context.history import RECALLED
from paw.governance.effects import Recalls
from paw.sandbox.launcher import NONE
from paw.sandbox.piped import Program
from paw.sandbox.view import compose
from paw.sandbox.warden.plan import HIDDEN, Plan
from paw.tools.recall import visible
from paw.tools.tool import Arguments, Output, Scope, ToolError, tool

NOTHING = "It printed nothing, which says nothing of the history. Use print()."
SECONDS_MAX = 60
PRINTED_BYTES_MAX = 4_000_000


class Query(Arguments, frozen=True):
    """Run Python over the history of your chats, and print what you need. ms.search(query, k=10),
    ms.expand(lo, hi, session_id), ms.recall_tool(tool_call_id) and ms.sql_query(sql, params) give
    dicts from conversation_history(session_id, seq, created_at, role, content, tool_call_id).
    """

    source: Annotated[str, Meta(min_length=1, max_length=100_000)]


@tool(Query, effects=lambda call: [Recalls(call.source)], rank="on_demand")
async def recall_history_python(call: Query, scope: Scope) -> Output:
    if (box := await scope.sandboxes.confinement()).name == NONE:
        raise ToolError(
            "RECALL FAILED: this needs a sandbox, and there is none. Use recall_history."
        )
    cell = resources.files(__package__).joinpath("recall_cell.py").read_text()
    limits, printed = scope.settings.agent.sandbox, bytearray()
    view = compose(box.machine.with_own().view, {str(scope.settings.home.root): HIDDEN})
    argv = [sys.executable, "-I", "-S", "-u", "-X", "utf8", "-c", cell]
    plan = Plan(
        box.backend,
        argv,
        {"TZ": scope.settings.zone.key},
        "/",
        view,
        limits.memory_mib << 20,
        limits.processes,
    )
    why = f"It ran for more than {SECONDS_MAX} s."
    async with scope.sandboxes.piped(plan) as program:
        with trio.move_on_after(SECONDS_MAX):
            await _feed(program, call.source, scope)
            async for block in program.stdout:
                printed += block
                if len(printed) > PRINTED_BYTES_MAX:
                    why = f"It printed more than {PRINTED_BYTES_MAX:,} bytes."
                    break
            else:
                ended = await program.wait()
                why = ended.why or (
                    f"Exit code {ended.status}.\n{program.errors}" if ended.status else ""
                )
    text = printed.decode(errors="replace").strip()
    if not why:
        return Output(f"{RECALLED}]\n{text or NOTHING}")
    if not text:
        raise ToolError(f"RECALL FAILED: this says nothing of the history. {why}")
    return Output(
        f"{RECALLED}] RECALL INCOMPLETE: what it printed is real, "
        f"but more may be missing.\n{text}\n{why}",
        failed=True,
    )


async def _feed(program: Program, source: str, scope: Scope) -> None:
    """It gets only the rows that this audience may see, so it has nothing else to find."""
    zone, encode = scope.settings.zone, msgspec.json.encode
    own = await scope.journal.run(history.name_of, scope.chat.id)
    with suppress(trio.BrokenResourceError):  # its exit will say why
        async for rows in history.rows(scope.journal, visible(scope)):
            values = [
                (
                    r.session_id,
                    r.seq,
                    f"{datetime.fromtimestamp(r.at, zone):%Y-%m-%d %H:%M:%S}",
                    r.role,
                    scope.settings.mask(r.content),
                    r.tool_call_id,
                )
                for r in rows
            ]
            await program.stdin.send_all(encode(values) + b"\n")
        await program.stdin.send_all(encode({"source": source, "session_id": own}) + b"\n")
    await program.stdin.aclose()
