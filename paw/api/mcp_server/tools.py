"""What other apps can do: list the agents, ask one, and search its memory."""

import math
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, Any

import trio
from msgspec import Meta, Struct
from msgspec.structs import replace

from actors import AskError
from paw.api import agents, memory, openai
from paw.api.call import Call
from paw.api.content import parts_of
from paw.errors import Forbidden, Invalid, PawError, TooMany
from paw.journal.records import ChatKey
from paw.sessions import frames
from paw.sessions.follow import Follower
from paw.sessions.messages import Submission

CHANNEL, USER = "mcp", "default"
BUSY_MAX = 16  # chats of one agent. It also ends a loop that goes through another app
PROGRESS_S = 1

AgentId = Annotated[str, Meta(description="An id from list_agents. Leave it out for the default.")]


class Caller(Struct, frozen=True):
    call: Call
    message_id: str  # for what it asks, so that a later request can cancel that
    cancels_by_leaving: bool
    channel: object  # of the turn that calls, if the app is a paw
    progress: Callable[[str], Awaitable[None]]


class ListAgents(Struct, forbid_unknown_fields=True):
    """List the agents that can be asked, and what each is for."""


class Agent(Struct):
    id: str
    name: str
    description: str


class Agents(Struct):
    agents: list[Agent]


async def list_agents(caller: Caller, _: ListAgents) -> Agents:
    every = (await agents.list_agents(caller.call))["agents"]
    return Agents([Agent(each.id, each.name, each.description) for each in every if each.enabled])


class Ask(Struct, forbid_unknown_fields=True):
    """Send a message to one of the user's personal agents, and wait for its answer.

    It works with its own files, memory and tools, which can take minutes.
    """

    message: str
    agent: AgentId = ""
    session_id: Annotated[
        str, Meta(description="From an earlier answer, to go on with that conversation.")
    ] = ""


class Answer(Struct):
    answer: str
    agent: str
    session_id: str


async def ask_agent(caller: Caller, ask: Ask) -> Answer:
    if caller.channel == CHANNEL:
        raise Forbidden(
            "A turn that was asked for over MCP cannot ask in turn. Answer it yourself."
        )
    chats = await caller.call.chats(ask.agent)
    if not (parts := await parts_of([ask.message], chats.settings)):
        raise Invalid("The message is empty.")
    if len(await chats.busy(CHANNEL)) >= BUSY_MAX:
        raise TooMany(f"This agent is busy with {BUSY_MAX} chats of other apps already.")
    key = ChatKey(CHANNEL, USER, ask.session_id or uuid.uuid4().hex)
    said = Submission(parts=parts, sender=f"{CHANNEL}:{USER}", key=caller.message_id, from_app=True)
    try:
        _, follower = await chats.say(key, said)
        last = await _follow(follower, caller.progress)
    except trio.Cancelled:
        if caller.cancels_by_leaving:
            with trio.CancelScope(shield=True), suppress(AskError, PawError):
                await chats.stop_only(key, caller.message_id)
        raise
    if (failure := openai.error_of(last)) is not None:
        raise PawError(f"{failure['error']['message']} (session_id: {key.session_id})")
    assert isinstance(last, frames.Response)
    return Answer(openai.joined(last, "message"), chats.settings.folder.id, key.session_id)


async def cancel(call: Call, message_id: str) -> None:
    """The journal knows which chats are busy, so nothing is kept about requests."""
    for agent in call.paw.running_agents():
        with suppress(AskError, PawError):
            chats = await call.chats(agent)
            for chat in await chats.busy(CHANNEL):
                await chats.stop_only(chat.key, message_id)


async def _follow(
    follower: Follower, progress: Callable[[str], Awaitable[None]]
) -> frames.Response | frames.Interrupted | None:
    last: frames.Response | frames.Interrupted | None = None
    approvals, told, told_at = dict[str, frames.Approval](), "", -math.inf
    while batch := await follower.read():
        for frame in (item.frame for item in batch):
            if isinstance(frame, frames.Response | frames.Interrupted):
                last = frame
            elif isinstance(frame, frames.Approval):
                approvals[frame.request_id] = frame
        pending = (openai.question(a) for a in approvals.values() if a.status == "pending")
        state = "".join(pending).strip() or "Working."
        if state != told or trio.current_time() - told_at >= PROGRESS_S:
            told, told_at = state, trio.current_time()
            await progress(state)
    return last


class Search(Struct, forbid_unknown_fields=True):
    """Search the notes that an agent keeps about the user. The best passages come first."""

    query: Annotated[str, Meta(min_length=1, max_length=4000)]
    agent: AgentId = ""
    limit: Annotated[int, Meta(ge=1, le=100)] = 10


class Passages(Struct):
    passages: list[memory.Found]
    warnings: list[str]


async def search_memory(caller: Caller, search: Search) -> Passages:
    call = replace(caller.call, agent=search.agent or caller.call.agent)
    return Passages(*await memory.search(call, memory.Query(search.query, search.limit)))


class Offer(Struct, frozen=True):
    run: Callable[[Caller, Any], Awaitable[Struct]]
    takes: type[Struct]  # its docstring describes the tool
    gives: type[Struct]
    read_only: bool


OFFERS = {
    "list_agents": Offer(list_agents, ListAgents, Agents, read_only=True),
    "ask_agent": Offer(ask_agent, Ask, Answer, read_only=False),
    "search_memory": Offer(search_memory, Search, Passages, read_only=True),
}
