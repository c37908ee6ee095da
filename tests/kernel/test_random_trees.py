"""Random trees under random events. Only this module reaches into trio's scheduler."""

import itertools
import os
from unittest.mock import patch

import trio
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from supervisors import Backoff, Budget
from tests.kernel.simulation import SENDERS, ByKey, Fixed, JumpingClock, Leaf, Step, World

LEVELS = 3


def examples(count):
    scaled = max(1, round(count * float(os.environ.get("PAW_TEST_EXAMPLES", "1"))))
    return settings(max_examples=scaled, deadline=None, suppress_health_check=list(HealthCheck))


def one_of(*values):
    return st.sampled_from(values)


def options(**strategies):
    return st.fixed_dictionaries(strategies)


policies = one_of("permanent", "permanent", "transient", "temporary")
budgets = one_of(Budget(50, 10), Budget(3, 10), Budget(1, 2), Budget(0, 1))
backoffs = one_of(
    None,
    None,
    Backoff(first_s=1, cap_s=4, give_up_after=None),
    Backoff(first_s=1, cap_s=2, give_up_after=3, healthy_s=3, jitter=0),
)
leaves = st.builds(
    Leaf,
    options(
        mailbox=one_of(1, 2, 8),
        restart=policies,
        backoff=backoffs,
        grace_s=one_of(3, 1, 0),
        tasks_max=one_of(8, 2),
    ),
    start_s=one_of(0, 0, 1),
    flush_s=one_of(0, 0, 1),
)


def trees(levels):
    if levels == 1:
        return leaves
    below = trees(levels - 1)
    fixed = st.builds(
        Fixed,
        one_of("one_for_one", "rest_for_one", "one_for_all"),
        st.lists(below, min_size=1, max_size=3),
        options(budget=budgets, restart=policies, backoff=backoffs),
    )
    by_key = st.builds(
        ByKey,
        below,
        options(
            idle_s=one_of(1, 3, 1000),
            live_max=one_of(1, 2, 3),
            idle_max=one_of(None, 0, 1),
            budget=budgets,
            quarantine_s=one_of(2, 30),
        ),
    )
    return st.one_of(fixed, by_key, leaves)


VERBS = "tell tell send send! ask ask ask! swap swap! restart break remove".split()  # noqa: SIM905
ACTIONS = "answer nap crash quit ignore spawn delegate postpone relay".split()  # noqa: SIM905


def step(random):
    """Whole seconds, so that events often fall on the same instant."""
    return Step(
        verb=random.choice(VERBS),
        route=tuple(random.choices(range(3), [3, 2, 1], k=LEVELS + 1)),
        action=random.choice(ACTIONS),
        seconds=random.choice([0, 1, 2, 5]),
        patience_s=random.choice([0, 1, 3, 20]),
        sender=random.randrange(SENDERS),
        then=random.choice([0, 0, -1, -1, -2, -3, -5, 1, 1, 2, 5]),
    )


steps = st.lists(st.randoms(use_true_random=True).map(step), min_size=8, max_size=60)
seeds = st.integers(0, 2**32)


def simulate(tree, steps, seed, recover=False):
    scheduler = trio._core._run
    order = itertools.count()
    with (
        patch.object(scheduler, "_ALLOW_DETERMINISTIC_SCHEDULING", True),
        # trio fires equal deadlines in the order of their scopes' addresses in memory.
        patch.object(scheduler, "id", lambda scope: next(order), create=True),
    ):
        scheduler._r.seed(seed)
        return trio.run(World(tree).run, steps, seed, recover, clock=JumpingClock())


@examples(600)
@given(trees(LEVELS + 1), steps, seeds, st.booleans())
def test_the_invariants_hold_in_random_trees(tree, steps, seed, recover):
    assert simulate(tree, steps, seed, recover)[-1][1] == "stopped"


@examples(40)
@given(trees(LEVELS + 1), steps, seeds)
def test_replayable(tree, steps, seed):
    assert simulate(tree, steps, seed) == simulate(tree, steps, seed)
