"""The examples in rules/paths.yaml, hosts.yaml and learning.yaml."""

import pytest

from paw import builtin
from paw.governance.commands import NeverWidened
from paw.governance.effects import Connects
from paw.governance.hosts import HostGroup
from paw.governance.sensitive import Sensitive
from tests.trust.test_policy import policy

__all__ = ["policy"]


def examples(name, shape):
    rules = builtin.load(name, tuple[shape, ...])
    assert all(rule.reason and rule.matches and rule.misses for rule in rules)
    cases = [
        pytest.param(rule, example, example in rule.matches, id=example)
        for rule in rules
        for example in (*rule.matches, *rule.misses)
    ]
    return pytest.mark.parametrize(("rule", "example", "matches"), cases)


@examples("paths", Sensitive)
def test_paths(policy, rule, example, matches):
    verdict = policy.set("allow write /").read(example)
    expected = (rule.always, f"builtin:{rule.id}") if matches else ("allow", "policy:r0")
    assert (verdict.decision, verdict.rule) == expected


@examples("hosts", HostGroup)
def test_hosts(policy, rule, example, matches):
    verdict, covered = policy.judge(Connects(example, 443)), rule.hosts if matches else [example]
    assert {lesson.pattern for lesson in verdict.lessons} == set(covered)
    assert verdict.grant.hosts == {(host, 443) for host in covered}
    assert all(host in verdict.target for host in covered)


@examples("learning", NeverWidened)
def test_learning(policy, rule, example, matches):
    (lesson,) = policy.set("ask run *").run(example).lessons
    assert lesson.subject == ("command" if matches else "run")
