"""How long the policy engine takes to judge one call against 1,000 rules of every kind."""

import os
import statistics
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from bench.model import Json
from paw.governance.effects import Connects, Reads, Runs, Writes
from paw.governance.engine import Engine
from paw.home import settings
from paw.home.layout import Home
from paw.home.policy import PolicyFile
from paw.sandbox.launcher import Confinement
from paw.sandbox.view import survey

RULES = 1000
CALLS = 1000
ACTIONS = ("allow", "ask", "deny")


def policy(folder: Path) -> PolicyFile:
    def subject(n: int) -> dict[str, str]:
        kinds = (
            {"run": f"tool{n} sub *"},
            {"run": f"git sub{n} *"},
            {"read": f"{folder}/data/{n}"},
            {"write": f"**/*.x{n}"},
            {"connect": f"*.h{n}.example"},
            {"connect": f"10.{n // 250}.{n % 250}.0/24"},
            {"tool": f"other{n}_*"},
        )
        return kinds[n % len(kinds)]

    rules = {f"r{n}": {"action": ACTIONS[n % 3], **subject(n)} for n in range(RULES)}
    return PolicyFile.model_validate({"rules": rules})


def measure() -> Json:
    """The median for each kind of call. No two calls are alike, so that no cache answers them."""
    calls = {
        "command": lambda n: Runs(f"git show HEAD~{n}"),
        "pipeline": lambda n: Runs(f"git log -{n} | head -5 && ls"),
        "file": lambda n: Writes(f"notes/{n}.md"),
        "file that asks": lambda n: Reads(f"/srv/x/{n}.txt"),
        "host": lambda n: Connects(f"n{n}.example.org", 443),
    }
    with tempfile.TemporaryDirectory() as scratch:
        home = Home(Path(scratch, "home"))
        home.prepare()
        environment = {"HOME": f"{scratch}/owner", "PATH": os.environ["PATH"]}
        box = Confinement("bubblewrap", survey(environment, str(home.root)), "/bin/bash", ())
        ruled = replace(settings.read(home, None, environment), policy=policy(Path(scratch)))
        engine, figures = Engine(1), {}
        for name, call in calls.items():
            took = []
            for number in range(CALLS):
                began = time.perf_counter()
                engine.judge(ruled, "tool", [call(number)], "chat", box)
                took.append(time.perf_counter() - began)
            figures[f"verdict on a {name}, µs"] = 1e6 * statistics.median(took)
    return figures | {"slowest verdict, µs": max(figures.values())}
