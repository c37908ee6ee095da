"""The engine's verdicts in a project folder, and on programs that only read."""

import pytest

from paw.governance.effects import Inspects, Reads, Runs, Writes
from paw.governance.entries import escaped
from paw.journal.records import Lesson
from paw.sandbox.launcher import Confinement
from paw.sandbox.view import level_of
from paw.sandbox.warden.plan import HIDDEN, READ
from tests.trust.test_policy import MACHINE, policy

__all__ = ["policy"]


def granted(folder):
    folder.mkdir(exist_ok=True)
    return {"cwd": str(folder), "granted": (Lesson("write", escaped(str(folder))),)}


@pytest.mark.parametrize("name", ["app", "a[1]{x,y}*"])
@pytest.mark.parametrize(
    ("effect", "decision"),
    [
        (Writes("src/a.py"), "allow"),
        (Reads("."), "allow"),
        (Runs("rm -rf build"), "sandbox"),
        (Runs("rm -rf ./*"), "ask"),
        (Runs("cd build; rm -rf *"), "ask"),
        (Runs("rm -rf ~/paw-home/agents/default/files"), "ask"),
        (Runs("rm -rf .."), "deny"),
        (Reads("../other"), "ask"),
        (Reads(".env"), "ask"),
        (Reads("../paw-home/config.yaml"), "deny"),
    ],
)
def test_verdicts_in_a_project(policy, name, effect, decision):
    assert policy.judge(effect, **granted(policy.owner / name)).decision == decision


def test_the_folder_grants_nothing_by_itself(policy):
    (folder := policy.owner / "app").mkdir()
    verdict = policy.read("a.py", cwd=str(folder))
    assert (verdict.decision, verdict.target) == ("ask", f"read {folder}/a.py")
    verdict = policy.run("ls", cwd=str(folder))
    assert verdict.target == f"ls\nin {folder}"
    assert level_of(str(folder), verdict.grant.view) == HIDDEN


def test_a_project_as_wide_as_the_home_opens_neither_credentials_nor_paw(policy):
    (policy.owner / ".ssh").mkdir()
    terms = granted(policy.owner)
    assert policy.read(".ssh/config", **terms).rule == "builtin:credentials"
    assert policy.write("paw-home/config.yaml", **terms).decision == "deny"
    for effect in (Runs("ls"), Inspects(".", "a program")):
        view = policy.judge(effect, **terms).grant.view
        assert {level_of(f"{policy.owner}/{x}", view) for x in (".ssh", "paw-home")} == {HIDDEN}


def test_a_program_that_inspects_is_judged_as_a_read_and_can_write_nothing(policy):
    (policy.folder.files / "diary").mkdir()
    policy.set("deny read diary")
    verdicts = [policy.judge(Inspects(path, "a program")) for path in (".", "diary/a", "~/b")]
    assert [verdict.decision for verdict in verdicts] == ["allow", "deny", "ask"]
    view = verdicts[0].grant.view
    assert max(view.values()) == level_of(str(policy.folder.files), view) == READ
    assert level_of(f"{policy.folder.files}/diary", view) == HIDDEN


def test_with_no_sandbox_it_asks_whatever_the_rules_and_the_level(policy):
    policy.set("allow tool *", "allow read /")
    unconfined = Confinement("none", MACHINE, "/bin/bash", ())
    verdict = policy.judge(Inspects(".", "a program"), box=unconfined, level="off")
    assert (verdict.decision, verdict.rule, verdict.lessons) == ("ask", "builtin:no-sandbox", ())
    assert verdict.target.endswith("with a program")
