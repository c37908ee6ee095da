"""The examples in rules/commands.yaml and rules/wrappers.yaml. They are parsed, never run."""

import pytest

from paw import builtin
from paw.governance.shell import findings, parse
from paw.governance.shell.detectors import Rules
from paw.governance.shell.wrappers import Wrapper

RULES = builtin.load("commands", Rules).rules
WRAPPERS = builtin.load("wrappers", tuple[Wrapper, ...])


def matched(command, work="/home/ann/work"):
    return {
        finding.rule
        for simple in parse(command).commands
        for finding in findings(simple, work, work, "/home/ann")
    }


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.id)
def test_a_rule_matches_and_misses_its_examples(rule):
    assert rule.matches
    assert rule.misses
    assert [each for each in rule.matches if rule.id not in matched(each)] == []
    assert [each for each in rule.misses if rule.id in matched(each)] == []


def test_rule_ids_are_unique():
    assert len({rule.id for rule in RULES}) == len(RULES)


@pytest.mark.parametrize("wrapper", WRAPPERS, ids=lambda wrapper: wrapper.names[0])
def test_a_wrapper_is_listed_with_what_it_runs(wrapper):
    parsed = parse(wrapper.example)
    assert parsed.commands[0].program in wrapper.names
    assert [word.text for word in parsed.commands[-1].words[:2]] == ["make", "all"]
    assert bool(parsed.unclear) == wrapper.opaque
    assert not parsed.plain


@pytest.mark.parametrize(
    "command", ["rm -rf /; (", "rm -rf /\necho 'open", "if rm -rf /", "$x; rm -rf / ${y@P}"]
)
def test_a_catastrophe_is_found_in_an_unclear_command(command):
    assert parse(command).unclear
    assert "remove-system" in matched(command)


def test_a_work_folder_at_the_top_is_not_a_system_folder():
    assert matched("rm -rf *", work="/srv") == {"wipe-work-folder"}
