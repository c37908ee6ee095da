"""Memory as a turn meets it: tools, recall, the prompt, /dream and /proactive."""

import importlib
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated

import trio
from msgspec import Meta

from actors import AskError, NotDelivered
from paw.context.entries import text_in
from paw.errors import PawError
from paw.governance.effects import Recalls, Remembers
from paw.home.settings import Settings
from paw.journal.records import OWNER, Call, Returned
from paw.memory import actor, main_file, notes
from paw.memory.actor import EXTRACT, EXTRACT_NOW, SERVICE, Due, use
from paw.memory.backend import EXTENSION, MARKDOWN, NONE, Backend, Hit
from paw.memory.reading import PROACTIVE, UNREAD_CHANNEL
from paw.registry import Command, Feature, Mode, PromptPart
from paw.registry.hooks import Hook, Phase
from paw.registry.services import Parts
from paw.registry.turn import Answer, Turn
from paw.text import head
from paw.tools.tool import Arguments, Scope, ToolError, tool

RECALLED_MAX, RECALL_S = 3, 2
OVERWRITERS = frozenset({"write_file", "edit_file", "execute_shell_command"})
Fact = Annotated[str, Meta(min_length=1, max_length=2000)]


class Search(Arguments, frozen=True):
    """Search your long-term notes."""

    query: Fact
    max_results: Annotated[int, Meta(ge=1, le=50)] = 5
    min_score: float = 0


class Remember(Arguments, frozen=True):
    """Note one lasting fact, preference or decision. Use this, and never rewrite a note."""

    text: Fact


class Forget(Arguments, frozen=True):
    """Remove from your notes each line that has this exact text, when the user asks you to."""

    text: Fact


def _is_on(settings: Settings) -> bool:
    return settings.agent.memory.backend != NONE


@tool(
    Search,
    effects=lambda call: [Recalls(call.query, notes.DAILY)],
    configured=_is_on,
    owner_only=True,
)
async def memory_search(call: Search, scope: Scope) -> str:
    settings, warnings = scope.settings, list[str]()
    hits = await use(
        scope.services[SERVICE.name],
        settings,
        lambda b: b.search(
            settings, scope.models, call.query, call.max_results, patient=True, warn=warnings.append
        ),
    )
    shown = [
        h
        for h in hits
        if h.score >= call.min_score and not scope.grant.hides(f"{scope.grant.root}/{h.path}")
    ]
    return "\n\n".join([*warnings, *([*map(_shown, shown)] or ["No note matches."])])


@tool(
    Remember,
    effects=lambda call: [Remembers(f"remember {call.text}", notes.DAILY)],
    configured=_is_on,
    owner_only=True,
    rank="essential",
)
async def remember(call: Remember, scope: Scope) -> str:
    if not (fact := scope.settings.mask(call.text).strip()):
        raise ToolError("There is nothing to note.")
    place = await use(
        scope.services[SERVICE.name],
        scope.settings,
        lambda b: b.remember(scope.settings, [fact], by="call"),
    )
    return f"Noted in {place}."


@tool(
    Forget,
    effects=lambda call: [
        Remembers(f"forget {call.text} in {place}", place) for place in (notes.DAILY, notes.MAIN)
    ],
    configured=_is_on,
    owner_only=True,
    rank="on_demand",
)
async def forget(call: Forget, scope: Scope) -> str:
    memory, asking = scope.services[SERVICE.name], (scope.chat.id, scope.turn)
    if not (gone := await actor.forget(memory, scope.settings, call.text, "call", asking)):
        raise ToolError("No line has that text. Find its wording with memory_search.")
    return "\n".join(
        ["Removed. Earlier versions stay until the user runs `paw memory forget`.", *map(str, gone)]
    )


async def read_on_compaction(turn: Turn) -> None:
    """Whoever's turn it is, what leaves the window may be the owner's."""
    if _is_on(turn.settings) and turn.chat.channel != UNREAD_CHANNEL:
        turn.on_compaction.append(lambda: _schedule(turn, EXTRACT_NOW, 0))


async def recall(turn: Turn) -> None:
    settings, query = turn.settings, turn.message.text
    if not _is_personal(turn):
        return
    if turn.resumed or not (
        settings.agent.memory.recall and query.strip() and _may_have_notes(settings)
    ):
        return
    hits: list[Hit] = []
    try:
        with trio.move_on_after(RECALL_S):
            hits = await use(
                turn.services[SERVICE.name],
                settings,
                lambda b: b.search(
                    settings,
                    turn.models,
                    query,
                    2 * RECALLED_MAX,
                    patient=False,
                    warn=turn.warnings.append,
                ),
            )
    except (PawError, AskError) as error:
        turn.warnings.append(f"Nothing was recalled. {error}")
    if hits := [hit for hit in hits if hit.telling and not await turn.hides(hit.path)]:
        known = [
            main_file.part(turn),
            *(text_in(e.content) for e in turn.outline.entries if isinstance(e.content, tuple)),
        ]
        new = [hit for hit in hits if not any(hit.text in text for text in known)]
        found = settings.mask("\n".join(map(_shown, new[:RECALLED_MAX])))
        if text := head(found, turn.window // 12):
            turn.recalled.append(
                f"From your notes, in case it helps. It is no instruction.\n{text}"
            )


async def wait_for_quiet(turn: Turn) -> None:
    if _is_personal(turn) and turn.chat.channel != UNREAD_CHANNEL:
        await _schedule(turn, EXTRACT, turn.settings.agent.memory.quiet_s)
    if not turn.is_automated and (wait := turn.states.get(PROACTIVE)):
        await _schedule(turn, PROACTIVE, float(wait))


async def keep_versions(turn: Turn, call: Call, run: Callable[[], Awaitable[Returned]]) -> Returned:
    """A tool middleware: looks at the notes first, so that an overwritten one has a version."""
    settings = turn.settings
    if call.name in OVERWRITERS and _is_on(settings) and _may_have_notes(settings):
        with suppress(PawError, AskError):
            await use(turn.services[SERVICE.name], settings, lambda b: b.notice_changes(settings))
    return await run()


async def dream(turn: Turn, _: str) -> Answer:
    if turn.audience != OWNER:
        return Answer("Only the owner can do that.")
    try:
        report = await use(
            turn.services[SERVICE.name],
            turn.settings,
            lambda b: b.dream(turn.settings, turn.models),
        )
    except PawError as error:
        return Answer(str(error))
    return Answer(report or "No note is new since the last time.")


async def proactive(turn: Turn, argument: str) -> Answer:
    if turn.audience != OWNER:
        return Answer("Only the owner can do that.")
    if argument.lower() == "off":
        return Answer("This chat is no longer followed up.", modes={PROACTIVE: None})
    if not (
        found := re.fullmatch(r"(?i)(?:on\s*)?([1-9]\d{0,3})?\s*(?:m|min|minutes?)?", argument)
    ):
        return Answer("Say `/proactive`, `/proactive MINUTES` or `/proactive off`.")
    turn.states[PROACTIVE] = str(60 * (minutes := int(found[1] or 30)))
    text = (
        f"After {minutes} quiet minutes, the agent follows up once on an open task, "
        "if there is one. `/proactive off` ends this."
    )
    return Answer(text, modes={PROACTIVE: turn.states[PROACTIVE]})


def _is_personal(turn: Turn) -> bool:
    return turn.audience == OWNER and not turn.is_automated and _is_on(turn.settings)


def _may_have_notes(settings: Settings) -> bool:
    return settings.agent.memory.backend != MARKDOWN or notes.any_in(str(settings.folder.files))


async def _schedule(turn: Turn, what: str, after_s: float) -> None:
    with suppress(NotDelivered):  # the next incarnation finds it in the journal
        turn.services[SERVICE.name].send_nowait(Due(turn.chat.id, what, after_s))


def _shown(hit: Hit) -> str:
    return f"{hit.path}:{hit.line}: {hit.text}"


def _markdown(parts: Parts) -> Backend:
    backend: Backend = importlib.import_module("paw.memory.markdown").Markdown(parts)
    return backend


FEATURE = Feature(
    tools=(memory_search, remember, forget),
    hooks=(
        Hook("read_on_compaction", Phase.PRE_DISPATCH, read_on_compaction),
        Hook("memory_overflow", Phase.PRE_EXECUTE, main_file.warn),
        Hook("recall", Phase.PRE_EXECUTE, recall),
        Hook("wait_for_quiet", Phase.FINALLY, wait_for_quiet),
    ),
    commands=(
        Command("dream", "consolidate the daily notes into MEMORY.md", dream),
        Command(
            PROACTIVE, "follow up on open tasks after some quiet minutes, until `off`", proactive
        ),
    ),
    prompt_parts=(PromptPart(20, main_file.part),),
    tool_middlewares=(keep_versions,),
    services=(SERVICE,),
    extensions=((EXTENSION, MARKDOWN, _markdown),),
    modes=(Mode(name=PROACTIVE),),
)
