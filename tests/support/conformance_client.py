"""The client that @modelcontextprotocol/conformance runs: a daemon, and an owner who agrees.

Its argument is the server's URL. A scripted model calls each tool that the driver lists.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import httpx2
import trio

from paw.api import mcp
from paw.registry.turn import Decision
from tests.support.authority import sign_in
from tests.support.driven import Driven

LOGINS_MAX = 2  # the owner's patience; paw begins none by itself
ARGUMENTS = {"add_numbers": {"a": 2, "b": 3}}
SECRETS = {"client_secret": "client_secret", "private_key_pem": "private_key"}


def auth_of(scenario, context, environment):
    if scenario == "auth/basic-cimd":
        return {"kind": "oauth", "client_id": "https://conformance-test.local/client-metadata.json"}
    if "client_id" not in context:
        return None
    auth = {"kind": "oauth2_cc" if "client-credentials" in scenario else "oauth"}
    auth |= {"client_id": context["client_id"], "algorithm": context.get("signing_algorithm")}
    for given, key in SECRETS.items():
        if given in context:
            environment["SECRET"], auth[key] = context[given], "${SECRET}"
    return auth


def browse(url):
    return httpx2.get(url, trust_env=False).headers["Location"]


async def agree(driven):
    while True:
        for approval in await driven.paw.approvals():
            await driven.paw.decide(Decision(approval.request_id, "once"))
        await trio.sleep(0.05)


async def use(driven):
    """What stands in the way, if anything does."""
    if error := (await driven.api(mcp.reload_server, "it"))["error"]:
        return error
    for tool in await driven.api(mcp.list_tools, "it"):
        print(output := await driven.call(tool.paw_name, **ARGUMENTS.get(tool.name, {})))
        if output.startswith(("Not run", "Outcome unknown", "Error")):
            return output
    return None


async def main(root, url):
    driven, scenario = Driven(root), os.environ["MCP_CONFORMANCE_SCENARIO"]
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    driven.cards(it={"url": url, "auth": auth_of(scenario, context, driven.environment)})
    async with driven.running(), trio.open_nursery() as nursery:
        nursery.start_soon(agree, driven)
        obstacle = await use(driven)
        for _ in range(LOGINS_MAX):
            if "paw mcp login" in (obstacle or ""):
                await sign_in(driven, "it", browse)
                obstacle = await use(driven)
        nursery.cancel_scope.cancel()
    return obstacle or driven.bugs or None


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(trio.run(main, Path(folder), sys.argv[1]))
