"""The client scenarios of @modelcontextprotocol/conformance, through paw's drivers."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.programs import PATH, program

ROOT = Path(__file__).parents[2]
NOT_APPLICABLE = {"auth/cross-app-access-complete-flow"}


def conformance(*arguments):
    return subprocess.run(
        [program("conformance"), *arguments],
        env=os.environ | {"PATH": PATH, "NO_COLOR": "1"},
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
        check=False,
    )


def test_every_client_scenario_that_applies_passes():
    def run(scenario):
        client = f"{sys.executable} -m tests.support.conformance_client"
        return conformance("client", "--command", client, "--scenario", scenario)

    listed = re.findall(r"(?m)^  - (\S+)", conformance("list", "--client").stdout)
    scenarios = [name for name in listed if name not in NOT_APPLICABLE]
    assert len(scenarios) == 25
    with ThreadPoolExecutor(2) as pool:
        runs = dict(zip(scenarios, pool.map(run, scenarios), strict=True))
    failed = {
        name: done.stdout
        for name, done in runs.items()
        if done.returncode or not re.search(r"Passed: ([1-9]\d*)/\1, 0 failed, 0 warn", done.stdout)
    }
    for name, output in failed.items():
        print(f"=== {name}\n{output}")
    assert list(failed) == []
