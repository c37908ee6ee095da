"""The engine's verdicts on paths and hosts, and what a command would see. Nothing is opened."""

import time

import pytest

from paw.governance.effects import Connects, Runs, Writes
from paw.journal.records import Lesson
from paw.sandbox.view import level_of
from paw.sandbox.warden.plan import HIDDEN, READ, WRITE
from tests.trust.test_policy import OWN_PORT, Policy, learned, policy

__all__ = ["policy"]

PUBLIC = "93.184.215.14"


@pytest.mark.parametrize(
    ("rule", "path", "decisions"),
    [
        ("allow read ~/docs", "~/docs/a/b", "allow ask"),
        ("allow read ~/docs", "~/docs2/a", "ask ask"),
        ("allow write ~/docs/**", "~/docs/a", "allow allow"),
        ("allow write ~/docs", "~/docs/../a", "ask ask"),
        ("deny write notes", "notes/a", "allow deny"),
        ("deny read notes/", "x/../notes/a", "deny deny"),
        ("deny read *.db", "a.db", "deny deny"),
        ("deny read *.db", "sub/a.db", "allow allow"),
        ("deny read **/*.{db,sqlite}", "sub/.hidden/a.sqlite", "deny deny"),
        ("deny read **/tax-[12]?", "a/tax-26/b", "deny deny"),
        ("deny read /**/private", "~/a/private/b", "deny deny"),
    ],
)
def test_path_rules(policy, rule, path, decisions):
    policy.set(rule)
    assert [policy.read(path).decision, policy.write(path).decision] == decisions.split()


def test_a_home_with_glob_characters_in_its_name(tmp_path):
    policy = Policy(tmp_path.resolve() / "a[1]{x,y}").set("deny read secret", "deny read ~/*.db")
    assert policy.read("secret/a").decision == policy.read("~/a.db").decision == "deny"


def test_a_path_is_judged_where_it_leads(policy):
    policy.set("deny read ~/tax")
    (policy.folder.files / "in").symlink_to(policy.owner / "tax")
    (policy.folder.files / "out").symlink_to(policy.owner / "other")
    assert policy.read("in/a").rule == "policy:r0"
    assert policy.read("out").target == f"read {policy.owner}/other"


def test_a_deny_rule_on_a_link_holds_for_its_target_and_for_what_replaces_it(policy):
    (link := policy.folder.files / "private").symlink_to("real")
    assert policy.set("deny read private").read("real/a").decision == "deny"
    link.unlink()
    assert policy.read("private/a").decision == "deny"


@pytest.mark.parametrize(
    ("rules", "link"),
    [
        (["allow read out"], "paw-home/agents/default/files/out"),
        (["allow write ~/shared", "allow read ~/shared/out"], "shared/out"),
        ([learned("allow read ~/shared/out/**")], "shared/out"),
    ],
)
def test_a_link_cannot_aim_an_allow_rule_elsewhere(policy, rules, link):
    (policy.owner / "shared").mkdir()
    (policy.owner / link).symlink_to(policy.owner / "tax")
    assert policy.set(*rules).read("~/tax/a").decision == "ask"


def test_the_owners_own_link_is_followed(policy):
    (policy.owner / "docs").symlink_to(policy.owner / "disk")
    assert policy.set("allow read ~/docs").read("~/docs/a").decision == "allow"


@pytest.mark.parametrize(("link", "path"), [(".ssh", "config"), (".config", "gh/hosts.yml")])
def test_credentials_are_found_behind_a_link(policy, link, path):
    (policy.owner / "dotfiles").mkdir()
    assert policy.set("allow read ~").read(f"~/dotfiles/{path}").decision == "allow"
    (policy.owner / link).symlink_to("dotfiles")
    assert policy.read(f"~/dotfiles/{path}").rule == "builtin:credentials"


def test_a_search_passes_over_what_it_was_not_approved_for(policy):
    hides = policy.set("deny read ~/tax", "ask read ~/diary").read("~").grant.hides
    names = ["notes.md", "tax/a", "diary", ".ssh/id", "app/.env", "paw-home/config.yaml"]
    assert [name for name in names if not hides(f"{policy.owner}/{name}")] == ["notes.md"]
    assert not policy.read("~/diary").grant.hides(f"{policy.owner}/diary/monday")


def test_always_learns_a_files_folder_and_never_the_home(policy):
    def lessons(path):
        return [x.pattern.replace(str(policy.owner), "~") for x in policy.write(path).lessons]

    assert lessons("~/docs/a.md") == ["~/docs/**"]
    assert lessons("~/[a]*/b") == [r"~/\[a]\*/**"]
    assert lessons("~/a.md") == ["~/a.md"]
    assert lessons("~") == lessons("/") == lessons("/usr") == lessons("~/.bashrc") == []


def test_a_question_that_no_rule_could_hold_is_still_asked(policy):
    verdict = policy.read("~/" + "/".join(["*" * 200] * 15))
    assert (verdict.decision, verdict.lessons) == ("ask", ())


def test_a_turns_grants_leave_the_policys_paths_in_force(policy):
    (secret := policy.folder.files / "secret").mkdir()
    (docs := policy.owner / "docs").mkdir()
    policy.set("deny read secret", "allow connect localhost:3000")
    grant = policy.run("ls", granted=(Lesson("read", "~/docs"), Lesson("read", "secret"))).grant
    assert (level_of(str(secret), grant.view), level_of(str(docs), grant.view)) == (HIDDEN, READ)
    assert grant.loopback
    assert level_of(str(docs), policy.run("ls").grant.view) == HIDDEN


@pytest.mark.parametrize("pause", [0, 0.1])
def test_a_view_follows_the_disk(policy, pause):
    def seen(path, **more):
        time.sleep(pause)  # a folder that has just changed is looked at in another way
        return level_of(str(path), policy.run("ls", **more).grant.view)

    secret, docs = policy.folder.files / "a" / "secret", policy.owner / "docs"
    policy.set("deny read a/secret", learned("allow write ~/docs", chat="c"))
    assert seen(docs) == HIDDEN
    secret.mkdir(parents=True)
    assert seen(secret) == HIDDEN
    docs.mkdir()
    assert [seen(docs), seen(docs, chat="other"), seen(docs)] == [WRITE, HIDDEN, WRITE]
    docs.rmdir()
    docs.symlink_to(policy.owner)
    assert seen(docs) == HIDDEN


def test_access_for_one_run_is_in_no_later_view(policy):
    (docs := policy.owner / "docs").mkdir()
    assert level_of(str(docs), policy.judge(Runs("ls"), Writes("~/docs")).grant.view) == WRITE
    assert level_of(str(docs), policy.run("ls").grant.view) == HIDDEN


@pytest.mark.parametrize(
    ("rules", "host", "port", "address", "decision"),
    [
        (["allow connect example.org"], "example.org", 8443, "", "allow"),
        (["allow connect example.org"], "a.example.org", 443, "", "ask"),
        (["allow connect *.example.org"], "a.b.example.org", 443, "", "allow"),
        (["allow connect *.example.org"], "badexample.org", 443, "", "ask"),
        (["allow connect example.org:443"], "example.org", 22, "", "ask"),
        (
            ["allow connect example.org", "deny connect example.org:22"],
            "example.org",
            22,
            "",
            "deny",
        ),
        (["deny connect example.org"], "Example.org.", 443, "", "deny"),
        (["deny connect *", "allow connect example.org"], "example.org", 443, PUBLIC, "allow"),
        (["allow connect *", "deny connect 93.184.0.0/16"], "example.org", 443, PUBLIC, "deny"),
        (["allow connect *"], "nas.example", 80, "10.0.0.5", "deny"),
        (["allow connect *"], "nas.example", 80, "::ffff:10.0.0.5", "deny"),
        (["allow connect nas.example"], "nas.example", 80, "10.0.0.5", "deny"),
        (
            [("allow connect nas.example", {"private": True})],
            "nas.example",
            80,
            "10.0.0.5",
            "allow",
        ),
        (["allow connect 10.0.0.0/24"], "nas.example", 80, "10.0.0.5", "allow"),
        (["allow connect 10.0.0.0/24"], "10.0.1.5", 80, "", "deny"),
        (["ask connect 10.0.0.0/24"], "nas.example", 80, "10.0.0.5", "deny"),
        (["ask connect 10.0.0.0/24"], "10.0.0.5", 80, "", "ask"),
        (["ask connect 10.0.0.0/24"], "10.0.0.5", 80, "10.0.0.5", "allow"),
        (["deny connect 10.0.0.0/8", "allow connect 10.0.0.5"], "10.0.0.5", 80, "", "allow"),
        (["allow connect *", "allow connect 10.0.0.5:81"], "10.0.0.5", 80, "", "deny"),
        (["allow connect fd00::/8"], "fd00:0::1", 80, "", "allow"),
        (["allow connect [::1]:3000"], "::1", 3000, "", "allow"),
        (["allow connect localhost:3000"], "localhost", 3000, "::1", "allow"),
        (["allow connect localhost:3000"], "localhost", 3001, "", "deny"),
        (["allow connect 127.0.0.0/8"], "a.example", OWN_PORT, "127.0.0.2", "deny"),
    ],
)
def test_host_rules(policy, rules, host, port, address, decision):
    assert policy.set(*rules).judge(Connects(host, port, address=address)).decision == decision


def test_a_url_that_was_given_needs_no_leave_unless_a_rule_says_so(policy):
    given = Connects("example.org", 443, "https://example.org/a", vouched=True)
    assert policy.judge(given).decision == "allow"
    assert policy.set("ask connect example.org").judge(given).decision == "ask"


def test_a_wildcard_for_a_host_is_never_learned(policy):
    assert policy.judge(Connects("*", 443)).lessons == ()
