"""The actor that adds and removes agents, and starts each on first use."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import assert_never

import trio
from msgspec import Struct

from actors import Actor, NotDelivered, Ref, Reply
from paw.channels import orders
from paw.channels.switchboard import Review
from paw.errors import Conflict, PawError, StorageError
from paw.home import agents
from paw.home.layout import DEFAULT_AGENT, Home
from paw.home.settings import ForgetAgent, GetConfig, GetSettings, Settings, SettingsMail
from paw.journal.schema import has_unfinished_work
from paw.schedule.scheduler import has_jobs
from paw.sessions.messages import Wake
from paw.workspaces.workspace import Workspace
from supervisors import Keyed


class Open(Struct, frozen=True):
    reply: Reply[tuple[Workspace, Settings]]
    agent: str | None  # None for the active one


class Create(Struct, frozen=True):
    reply: Reply[str]
    agent: str | None
    keys: Mapping[str, object]
    like: str | None
    with_files: bool


class Remove(Struct, frozen=True):
    reply: Reply[Path]  # what is left to erase
    agent: str


class Started(Struct, frozen=True):
    """Answered once the agents that have unfinished work are running."""

    reply: Reply[None]


RosterMail = Open | Create | Remove | Started


async def roster(
    me: Actor[RosterMail],
    home: Home,
    settings: Ref[SettingsMail],
    workspaces: Keyed[str, Workspace],
) -> None:
    disabled: set[str] = set()

    async def look_up(agent: str | None) -> Settings:
        return await settings.ask(GetSettings, agent, within=30)

    async def open_(agent: str | None) -> tuple[Workspace, Settings]:
        current = await look_up(agent)
        workspace = workspaces.wake(agent := current.folder.id)
        workspace.schedule.notice(current)
        if not current.agent.enabled:
            disabled.add(agent)
        elif agent in disabled:  # its chats have been holding their work back
            disabled.remove(agent)
            with suppress(NotDelivered):
                workspace.recovery.ref.send_nowait(Wake())
        if current.agent.channels:
            with suppress(NotDelivered):
                workspace.services[orders.SERVICE].send_nowait(Review())
        return workspace, current

    async def create(order: Create) -> str:
        make = partial(agents.create, home, order.agent, order.keys)
        if order.like is not None:
            source = await look_up(order.like)
            files = source.agent.system_prompt_files if order.with_files else ()
            make = partial(make, like=source.folder, files=files)
        return (await trio.to_thread.run_sync(make)).id

    async def remove(agent: str) -> Path:
        folder, config = home.agent(agent), await settings.ask(GetConfig, within=30)
        if agent in (DEFAULT_AGENT, config.active_agent):
            raise Conflict(f"{agent!r} is the default or the active agent, so it stays.")
        await workspaces.remove(agent)
        disabled.discard(agent)
        await settings.send(ForgetAgent(agent))
        return agents.discard(home, folder)

    for agent in home.agent_ids():
        with suppress(PawError):
            now = await look_up(agent)
            if now.agent.channels or has_unfinished_work(now.folder.database) or has_jobs(now):
                await open_(agent)
    async for message in me:
        try:
            match message:
                case Open(opened, agent_id):
                    opened.send(await open_(agent_id))
                case Create(created):
                    created.send(await create(message))
                case Remove(removed, agent):
                    removed.send(await remove(agent))
                case Started(asker):
                    asker.send(None)
                case _:
                    assert_never(message)
        except PawError as error:
            message.reply.fail(error)
        except OSError as error:
            message.reply.fail(StorageError(f"Cannot change {home.agents}: {error.strerror}."))
