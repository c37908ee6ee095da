"""The whole supervision tree. Children start from the top and stop from the bottom."""

import socket
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from paw.api.app import make_app
from paw.api.server import http
from paw.home.layout import Home
from paw.home.settings import settings
from paw.models.choice import Provider
from paw.models.connection import STREAMS_MAX
from paw.models.gateway import GatewayMail, MakeTransport, gateway
from paw.registry import Registry
from paw.sandbox.launcher import launcher
from paw.workspaces.operations import Operations
from paw.workspaces.roster import roster
from paw.workspaces.workspace import Workspace
from supervisors import Backoff, Child, Keyed, Supervisor, one_for_one

PATIENTLY = Backoff(first_s=0.2, cap_s=30, give_up_after=None)


class Listening(NamedTuple):
    socket: socket.socket
    host: str
    token: str


def daemon(
    home: Home,
    environment: Mapping[str, str],
    registry: Registry,
    listening: Listening | None = None,
    transport: MakeTransport | None = None,
) -> tuple[Supervisor, Operations]:
    config = Child(settings, home, environment, mailbox=1024)
    gateways: Keyed[Provider, Child[GatewayMail]] = Keyed(
        lambda provider: Child(
            gateway, provider, transport, mailbox=1024, tasks_max=STREAMS_MAX, backoff=PATIENTLY
        ),
        name="gateways",
        idle_s=1800,
    )
    warden = Child(launcher, environment, str(home.root), mailbox=1024, backoff=PATIENTLY)
    port = listening.socket.getsockname()[1] if listening else 0
    workspaces: Keyed[str, Workspace] = Keyed(
        lambda agent: Workspace(
            home.agent(agent), registry, config.ref, lambda p: gateways[p].ref, warden.ref, port
        ),
        name="workspaces",
    )
    agents = Child(roster, home, config.ref, workspaces, mailbox=1024, start_s=60)
    paw = Operations(home, config.ref, agents.ref, workspaces, warden.ref, port, lambda: root)
    servers = []
    if listening is not None:  # it stops after the sessions, so that streams can say why they end
        app = partial(make_app, paw, registry.routes, listening.token, listening.host)
        servers.append(Child(http, listening.socket, app, backoff=PATIENTLY))
    root: Supervisor = one_for_one(
        config, *servers, gateways, warden, workspaces, agents, name="paw"
    )
    return root, paw
