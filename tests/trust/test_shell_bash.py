"""`parse` against real bash, with a program named `forbidden` that only leaves a marker."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings

from paw.governance.shell import parse
from tests.trust import grammar

SCALE = float(os.environ.get("PAW_TEST_EXAMPLES", "1"))

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ["bash", "flock", "setsid", "stdbuf", "timeout"])),
    reason="needs bash and the usual Linux tools",
)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Says whether bash runs `forbidden` for a command."""
    tools = tmp_path_factory.mktemp("tools")
    (tools / "forbidden").write_text('#!/bin/sh\n: > "$MARKER"\n')
    (tools / "forbidden").chmod(0o755)

    def run(command):
        with tempfile.TemporaryDirectory(dir=tools) as folder:
            marker = Path(folder) / "marker"
            subprocess.run(
                ["bash", "-c", command],
                cwd=folder,
                env={"PATH": f"{tools}:{os.defpath}", "HOME": folder, "MARKER": str(marker)},
                input=b"",
                capture_output=True,
                timeout=30,
                check=False,
            )
            return marker.exists()

    return run


def lists_it(parsed):
    return any(command.program == "forbidden" for command in parsed.commands)


def test_whatever_bash_runs_is_listed_or_unclear(runs):
    ran = []

    @settings(max_examples=int(800 * SCALE))
    @given(grammar.hiding("forbidden", "now"))
    def check(command):
        ran.append(runs(command))
        parsed = parse(command)
        assert not ran[-1] or lists_it(parsed) or parsed.unclear

    check()
    assert sum(ran) > 0.8 * len(ran)


def test_plain_nestings_are_listed(runs):
    ran = []

    @settings(max_examples=int(400 * SCALE))
    @given(grammar.hiding("forbidden", "now", plain=True))
    def check(command):
        ran.append(runs(command))
        parsed = parse(command)
        assert parsed.unclear == ()
        assert ["forbidden", "now"] in [[w.text for w in c.words[:2]] for c in parsed.commands]

    check()
    assert sum(ran) > 0.95 * len(ran)


def test_each_trick_on_its_own(runs):
    tricks = grammar.TRICKY + grammar.TRICKY_FRONTS
    commands = [grammar.fill(template, "forbidden now", 0) for template in tricks]
    assert [each for each in commands if not runs(each)] == []
    assert [each for each in commands if not (lists_it(p := parse(each)) or p.unclear)] == []
