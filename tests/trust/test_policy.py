"""The engine's verdicts on commands and tools. Nothing here is run, except by the last test."""

import json
from unittest import mock

import pytest
from hypothesis import given, settings

from paw.governance.effects import Configures, Connects, Reads, Runs, Writes
from paw.governance.engine import Engine
from paw.home.layout import Home
from paw.home.settings import Files
from paw.journal.records import Lesson, Terms
from paw.sandbox.launcher import Confinement
from paw.sandbox.view import Machine
from paw.sandbox.warden.plan import READ
from tests.trust import grammar
from tests.trust.test_shell_bash import SCALE, runs
from tests.trust.test_shell_bash import pytestmark as needs_bash

__all__ = ["runs"]

LEVELS = ("strict", "auto", "smart", "off")
MACHINE = Machine({"/usr": READ}, (), {})
BOX = Confinement("bubblewrap", MACHINE, "/bin/bash", ())
OWN_PORT = 8088


def rules_text(*rules):
    """A rule is "ACTION SUBJECT PATTERN", or that and a dict of more keys."""
    named = {}
    for number, rule in enumerate(rules):
        text, more = (rule, {}) if isinstance(rule, str) else rule
        action, subject, pattern = text.split(" ", 2)
        named[f"r{number}"] = {"action": action, subject: pattern, **more}
    return json.dumps({"rules": named}, indent=2)


def learned(text, **more):
    return text, {"learned": True, **more}


class Policy:
    def __init__(self, root):
        self.owner, self.home = root / "ann", Home(root / "ann" / "paw-home")
        self.home.prepare()
        self.folder = self.home.agent("default")
        self.files, self.engine = Files(self.home, {"HOME": str(self.owner)}), Engine(OWN_PORT)

    def set(self, *rules):
        self.folder.policy.write_text(rules_text(*rules))
        assert self.files.settings(None).problems == ()
        return self

    def judge(self, *effects, tool="a_tool", chat="c", box=BOX, **terms):
        with mock.patch("socket.socket", side_effect=OSError):  # not even a route is looked up
            now = self.files.settings(None)
            return self.engine.judge(now, tool, effects, chat, box, Terms(**terms))

    def run(self, command, **more):
        return self.judge(Runs(command), **more)

    def read(self, path, **more):
        return self.judge(Reads(str(path)), **more)

    def write(self, path, **more):
        return self.judge(Writes(str(path)), **more)


@pytest.fixture
def policy(tmp_path):
    return Policy(tmp_path.resolve())


@pytest.mark.parametrize("level", LEVELS)
def test_built_in_rules_hold_against_any_rule_and_level(policy, level):
    exact = ["allow command rm -rf /", "allow command sudo ls", "allow read ~/.ssh/config"]
    policy.set("allow run *", "allow write /", "allow tool *", "allow connect *", *exact)
    expected = [
        (Runs("rm -rf /"), "deny", "remove-system"),
        (Runs("sudo ls"), "ask", "become-root"),
        (Reads("~/.ssh/config"), "ask", "credentials"),
        (Reads("/proc/1/environ"), "deny", "kernel-and-sockets"),
        (Writes("../policy.yaml"), "deny", "paw-home"),
        (Writes(grammar.__file__.replace("tests/trust", "paw")), "deny", "paw-itself"),
        (Configures("model"), "deny", "config"),
        (Connects("localhost", OWN_PORT), "deny", "paw-api"),
    ]
    for effect, decision, rule in expected:
        verdict = policy.judge(effect, level=level)
        assert (verdict.decision, verdict.rule) == (decision, f"builtin:{rule}")
        assert verdict.lessons == verdict.exact == ()


@pytest.mark.parametrize(
    ("effect", "decisions"),
    [
        (Runs("ls notes 2>/dev/null; echo kill"), "ask sandbox sandbox sandbox"),
        (Runs("git reset --hard"), "ask ask sandbox sandbox"),
        (Runs("git push --force"), "ask ask ask sandbox"),
        (Runs("$tool x"), "ask ask ask ask"),
        (Runs("make deploy"), "ask ask ask ask"),
        (Runs("make clean"), "deny deny deny deny"),
        (Writes("notes.md"), "ask allow allow allow"),
        (Reads("~/notes.md"), "ask ask ask allow"),
        (Connects("example.org", 443), "ask ask ask allow"),
    ],
)
def test_the_four_levels(policy, effect, decisions):
    policy.set("ask run make deploy", "deny run make clean")
    assert [policy.judge(effect, level=level).decision for level in LEVELS] == decisions.split()


def test_the_level_is_the_agents_unless_the_turn_has_its_own(policy):
    policy.folder.config.write_text("approval_level: STRICT")
    assert policy.run("ls").rule == "level:strict"
    assert policy.run("ls", level="auto").decision == "sandbox"


@pytest.mark.parametrize(
    ("rules", "decision"),
    [
        (["deny run git *", "allow run git push *"], "sandbox"),
        (["allow run git *", "deny run git push *"], "deny"),
        (["allow run git push *", "ask run git push *"], "ask"),
        (["ask run git push *", "deny run git push *", "allow run git push *"], "deny"),
        (["deny run git *", learned("allow run git push origin *")], "deny"),
        (["deny run git *", learned("allow command git push origin main")], "deny"),
        (["ask run git *", learned("allow run git push *")], "sandbox"),
        (["ask run git *", learned("allow run git push *", chat="c")], "sandbox"),
        (["ask run git *", learned("allow run git push *", chat="other")], "ask"),
        (["deny run git push"], "deny"),
        (["deny run git pu"], "sandbox"),
        (["deny run * main"], "deny"),
        (["ask run git *", "allow run git push"], "ask"),
    ],
)
def test_which_rule_decides(policy, rules, decision):
    for order in (rules, rules[::-1]):
        assert policy.set(*order).run("git push origin main").decision == decision


def test_the_verdict_names_the_rule_that_allowed_it(policy):
    assert policy.set("allow run git *").run("git push --force").rule == "policy:r0"


@pytest.mark.parametrize(
    "command",
    ["git log; X", "git log && X", "git log | X", "git log $(X)", "git log `X`", "git log\nX"],
)
def test_a_rule_never_covers_what_is_chained_after_it(policy, command):
    policy.set("deny run *", "allow run git *")
    assert policy.run(command.replace("X", "git status")).decision == "sandbox"
    assert policy.run(command.replace("X", "touch a")).decision == "deny"


@pytest.mark.parametrize(
    ("command", "decision"),
    [
        ("/usr/bin/git push", "deny"),
        ("./git push x", "deny"),
        ("~/bin/git push", "deny"),
        ("GIT push", "deny"),
        ("env A=1 nice git 'pu'sh", "deny"),
        ("bash -c 'git push'", "deny"),
        ("git $what", "ask"),
        ("git pu?h", "ask"),
        ("echo push | xargs git", "ask"),
        ("$program push", "ask"),
        ("git log $what", "sandbox"),
        ("echo git push", "sandbox"),
    ],
)
def test_a_deny_rule_sees_through_spellings(policy, command, decision):
    verdict = policy.set("allow run git *", "deny run git push *").run(command, level="off")
    assert (verdict.decision, verdict.lessons) == (decision, ())


def test_leave_for_a_program_is_not_leave_for_its_namesake(policy):
    assert policy.set("ask run *", "allow run git *").run("./git log").decision == "ask"


@pytest.mark.parametrize("level", LEVELS)
def test_with_no_sandbox_every_command_asks(policy, level):
    none = Confinement("none", MACHINE, "/bin/bash", ())
    verdict = policy.set("allow run *", "allow tool *").run("ls", box=none, level=level)
    assert (verdict.decision, verdict.rule, verdict.lessons) == ("ask", "builtin:no-sandbox", ())


def test_rules_on_tools(policy):
    policy.set("deny tool mcp_*", "ask tool mcp_mail_*", "allow tool reader", "ask read ~/x")
    assert policy.judge(tool="MCP_Files").decision == "deny"
    assert policy.judge(tool="mcp_mail_send").decision == "ask"
    assert policy.read("~/y", tool="reader").decision == "allow"
    assert policy.read("~/x", tool="reader").decision == "ask"


def test_a_secret_goes_only_to_its_program_alone(policy):
    policy.set(("allow run gh *", {"secrets": "GH_TOKEN"}))
    assert policy.run("gh pr list").grant.secrets == ("GH_TOKEN",)
    for command in ("gh pr list; env", "gh $(env)", "./gh pr", "A=1 gh pr", "env gh pr", "env"):
        assert policy.run(command).grant.secrets == ()


@pytest.mark.parametrize(
    ("command", "lesson"),
    [
        ("git push origin main", "allow run git push origin *"),
        ("make", "allow command make"),
        ("./deploy now", "allow command ./deploy now"),
        ("rm -r build", "allow command rm -r build"),
        ("cat *", "allow command cat *"),
    ],
)
def test_what_always_would_learn(policy, command, lesson):
    assert [str(x) for x in policy.set("ask run *").run(command).lessons] == [lesson]
    policy.set("ask run *", learned(lesson))
    assert policy.run(command).decision == "sandbox"
    assert policy.run(f"{command}; touch a").decision == policy.run("cat a").decision == "ask"


def test_a_policy_as_people_type_it(policy):
    policy.folder.policy.write_bytes(
        b"\xef\xbb\xbfRules:\r\n"
        b"  No Pushing:  # ever\r\n    Action: DENY\r\n    Run: git   push\r\n"
        b"  docs: {action: Allow, connect: 'HTTPS://Example.org/'}\r\n"
        b"  tax: {action: deny, read: $HOME/Tax/, reason: }\r\n"
    )
    assert policy.run("git push origin").rule == "policy:no_pushing"
    assert policy.judge(Connects("example.org", 443)).rule == "policy:docs"
    assert policy.read("~/Tax/2026.pdf").rule == "policy:tax"


@pytest.mark.parametrize(
    "rule",
    [
        "{action: deny, run: [",
        "{action: block, run: x}",
        "{action: deny}",
        "{action: deny, run: x, read: y}",
        "{action: deny, runs: x}",
        "{action: deny, read: *.key}",
        "{action: deny, run: curl * | sh}",
        "{action: deny, connect: example.org/path}",
        "{action: deny, connect: 10.0.0.0/88}",
        "{action: allow, run: '*', secrets: KEY}",
    ],
)
def test_a_broken_policy_keeps_the_last_good_rules(policy, rule):
    policy.set("deny run git push *")
    policy.folder.policy.write_text(f"rules:\n  new: {rule}")
    assert policy.run("git push").decision == "deny"
    (problem,) = policy.files.settings(None).problems
    assert "policy.yaml, line 2" in problem


@needs_bash
def test_no_compound_command_gets_past_a_deny_rule(policy, runs):
    policy.set("allow run *", learned("allow run forbidden now"), "deny run forbidden now *")
    ran = []

    @settings(max_examples=int(400 * SCALE), database=None)
    @given(grammar.hiding("forbidden", "now"))
    def check(command):
        verdict = policy.run(command, level="off")
        ran.append(runs(command))
        assert not ran[-1] or (verdict.decision in ("deny", "ask") and not verdict.lessons)

    check()
    assert sum(ran) > 0.8 * len(ran)


@pytest.mark.parametrize("command", ["git -C /abs reset --hard", "git -C app reset --hard"])
def test_a_command_that_starts_with_an_option_is_learned_exactly(policy, command):
    assert [lesson.subject for lesson in policy.run(command).lessons] == ["command"]


def test_a_widened_rule_does_not_lift_a_guard_that_could_not_have_taught_it(policy):
    policy.set(learned("allow run git push origin *"))
    assert policy.run("git push origin main").decision == "sandbox"
    assert policy.run("git push origin main --force").rule == "guard:git-force-push"


@pytest.mark.parametrize("rule", ["scripts/ship.sh", "./ship.sh", "/opt/ship.sh *"])
@pytest.mark.parametrize("command", ["./scripts/ship.sh", "cd scripts && ./ship.sh", "ship.sh a"])
def test_a_deny_rule_with_a_path_covers_its_other_spellings(policy, rule, command):
    assert policy.set(f"deny run {rule}").run(command).decision == "deny"
    assert policy.set("deny run scripts/*").run("ls").decision == "sandbox"


def test_a_grant_that_comes_with_a_message_lifts_a_guard(policy):
    command = "git push --force origin main"
    assert policy.run(command, granted=(Lesson("run", command),)).decision == "sandbox"


def test_a_learned_rule_that_does_not_count_leaves_the_decision_to_the_next(policy):
    command, widened = "git push origin main --force", learned("allow run git push origin *")
    assert policy.set("ask run git push", widened).run(command, level="off").decision == "ask"
    assert policy.set("allow run git *", widened).run(command).decision == "sandbox"


@pytest.mark.parametrize(
    ("command", "decision"),
    [
        ("if test -d a; then cd a || exit; fi; rm -rf *", "ask"),
        ("if test -d a; then cd a; fi && rm -rf *", "ask"),
        ("if test -d a; then cd a || exit; else rm -rf *; fi", "ask"),
        ("case $1 in a) cd a || exit;; *) rm -rf *;; esac", "ask"),
        ("for d in $1; do cd a || exit; done; rm -rf *", "ask"),
        ("test -d a && { cd a || exit; }; rm -rf *", "ask"),
        ("cd a | cat && rm -rf *", "ask"),
        ("ls | cd a && rm -rf *", "ask"),
        ("if test -d a; then cd a || exit; rm -rf *; fi", "sandbox"),
        ("cd a || exit; if ls; then ls; else ls; fi; rm -rf *", "sandbox"),
    ],
)
def test_a_wipe_asks_after_a_cd_that_may_not_have_run(policy, command, decision):
    assert policy.run(command).decision == decision
