"""Choosing a backend by what it really blocks, and the profile for macOS."""

import os

import pytest

from paw.sandbox.launcher import probe_now
from paw.sandbox.warden.plan import HIDDEN, READ, WRITE
from paw.sandbox.warden.started import seatbelt_profile
from tests.isolated.shell_support import SECRET, boxed, need_backend, put

FAILS = "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1\n"
LETS_ALL_THROUGH = """#!/bin/sh
while [ "$1" != -- ]; do [ "$1" = --chdir ] && cd "$2"; shift; done
shift; exec "$@"
"""


def with_fake(folder, text):
    put(folder, {"fake/bwrap": text}, 0o755)
    return {"PATH": f"{folder}/fake:{os.environ['PATH']}"}


@pytest.mark.parametrize(
    ("fake", "why"),
    [
        (FAILS, "setting up uid map: Permission denied"),
        (LETS_ALL_THROUGH, "still reads and writes and chmods and signals and connects outside"),
        ("#!/bin/sh\n", "it exited with 0"),
    ],
    ids=["fails", "does not confine", "does nothing"],
)
def test_a_bubblewrap_that_is_no_good_is_passed_over(tmp_path, fake, why):
    need_backend("landlock")
    found = probe_now(with_fake(tmp_path, fake), "/nonexistent")
    assert found.name == "landlock"
    assert why in found.failures[0]


def test_bubblewrap_comes_first():
    need_backend("bubblewrap")
    assert probe_now({"PATH": os.environ["PATH"]}, "/nonexistent").name == "bubblewrap"


@pytest.mark.parametrize(
    ("name", "why"), [("landlock:2", "3 is needed"), ("bwrap", "the backends are bubblewrap")]
)
def test_an_unusable_choice_is_explained(name, why):
    need_backend("landlock")
    found = probe_now({"PAW_SANDBOX": name}, "/nonexistent")
    assert found.name == "none"
    assert why in found.failures[0]


def test_where_user_namespaces_are_forbidden_commands_run_confined_and_unasked():
    with boxed("landlock") as box:
        del box.paw.environment["PAW_SANDBOX"]
        box.paw.environment |= with_fake(box.root, FAILS)
        box.paw.start()
        ran = box.run("echo hi")
        assert (ran.output, ran.questions) == ("hi", [])
        assert SECRET not in box.run(f"cat {box.outside}/secret.txt").output
        assert "run under landlock. bubblewrap cannot be used" in box.paw.home.log.read_text()


def test_with_no_backend_every_command_asks_whatever_the_rules_and_the_level():
    with boxed("none") as box:
        box.paw.environment |= with_fake(box.root, FAILS) | {"PAW_SANDBOX": "bubblewrap"}
        box.rules({"action": "allow", "run": "touch *"})
        box.configure(approval_level="off")
        box.paw.start()
        (question,) = box.run("touch made").questions
        assert "unconfined" in question["result_summary"]
        assert "setting up uid map" in question["result_summary"]
        assert not (box.files / "made").exists()
        assert [len(box.run("touch made", "once").questions) for _ in range(2)] == [1, 1]
        assert (box.files / "made").exists()


def test_the_seatbelt_profile_denies_by_default_and_lets_inner_paths_decide():
    lines = seatbelt_profile([READ, WRITE, HIDDEN], 4321).splitlines()
    assert lines[0] == "(version 1) (deny default)"
    assert [line for line in lines if "network" in line] == [
        '(allow network-outbound (remote ip "localhost:4321"))'
    ]
    assert [line for line in lines if "signal" in line] == [
        "(allow signal process-info* (target same-sandbox))"
    ]
    assert lines[-6:] == [
        '(allow file-read* (subpath (param "P0")))',
        '(deny file-write* (subpath (param "P0")))',
        '(allow file-read* (subpath (param "P1")))',
        '(allow file-write* (subpath (param "P1")))',
        '(deny file-read* (subpath (param "P2")))',
        '(deny file-write* (subpath (param "P2")))',
    ]
    assert all(line.count("(") == line.count(")") for line in lines)
