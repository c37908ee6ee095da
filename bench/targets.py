"""paw's speed targets, and how figures are held against them."""

import operator
import statistics
from dataclasses import dataclass
from fractions import Fraction

from bench.model import Json

COMPARE = {"≤": operator.le, "<": operator.lt, "≥": operator.ge}


class NotMeasured(Exception):
    """A figure that a target needs is missing."""


@dataclass(frozen=True)
class Target:
    """paw's ``figure``, divided by another if ``peer`` or ``base`` names one, against a bound."""

    label: str
    measure: str
    figure: str
    bound: str  # a comparison and a number or fraction
    peer: str = ""  # divide by the same figure of this product
    base: str = ""  # divide by this figure of paw's own
    tally: str = ""  # the figure that counts the failed turns behind it
    turns: int = 0  # how many turns that tally must cover
    none_failing: bool = False  # a failed turn misses the target, rather than voiding the figure


def of_nanobot(label: str, measure: str, figure: str, bound: str, tally: str = "") -> Target:
    return Target(label, measure, figure, bound, peer="nanobot", tally=tally)


TARGETS = (
    of_nanobot("CPU per short turn", "short", "short turn, CPU ms", "≤ 1/4", "short turn, failed"),
    of_nanobot("First token p50", "short", "first token p50, ms", "≤ 1/3", "short turn, failed"),
    of_nanobot("CPU per read round", "tools", "read round, CPU ms", "≤ 1/3", "read turns, failed"),
    of_nanobot(
        "CPU per sandboxed shell round",
        "tools",
        "shell round, CPU ms",
        "≤ 0.6",
        "shell turns, failed",
    ),
    of_nanobot(
        "CPU per token, burst", "stream", "burst token, CPU µs", "≤ 1/8", "2000-token turn, failed"
    ),
    of_nanobot("CPU per token, paced", "stream", "paced token, CPU µs", "≤ 1/2"),
    Target(
        "Turns/s with 64 at once, none failing",
        "load",
        "64 at once, turns/s",
        "≥ 5",
        peer="nanobot",
        tally="64 at once, failed",
        none_failing=True,
    ),
    Target(
        "Failures among 1,000 slow streams",
        "crowd",
        "1000 slow streams, failed",
        "≤ 0",
        tally="1000 slow streams, failed",
        turns=1000,
        none_failing=True,
    ),
    Target(
        "First token p95 of 200 slow streams",
        "slow",
        "200 slow streams, first token p95 ms",
        "≤ 1/25",
        peer="qwenpaw",
        tally="200 slow streams, failed",
        turns=200,
        none_failing=True,
    ),
    Target(
        "Turn 200 against turn 1",
        "history",
        "last ten turns, p50 ms",
        "≤ 1.5",
        base="turns 1-10, p50 ms",
        tally="long session, failed",
        turns=200,
    ),
    Target(
        "Waking 10,000 turns against 200",
        "wake",
        "waking 10000 turns, p50 ms",
        "≤ 1",
        base="waking 200 turns, p50 ms",
    ),
    of_nanobot("Restart to first reply", "startup", "restart to first reply, s", "< 1"),
    of_nanobot("Idle RSS", "idle", "idle RSS, MiB", "< 1"),
    Target("10,000 sleeping chats, MiB", "sleeping", "10000 sleeping chats, RSS added MiB", "≤ 10"),
    of_nanobot("Idle CPU", "idle", "idle CPU, ms per 10 s", "≤ 1/6"),
    Target("First prompt with its tools, bytes", "prompt", "first prompt, bytes", "≤ 10000"),
    Target("Extra model calls per turn", "prompt", "extra model calls per turn", "≤ 0"),
    Target("CPU of a CLI call", "cli", "CLI call, CPU ms", "≤ 1/15", peer="qwenpaw"),
    Target("An MCP call over the bare SDK, ms", "driver", "MCP call over the SDK, ms", "≤ 1"),
    Target("A verdict with 1,000 rules, µs", "verdict", "slowest verdict, µs", "< 300"),
    Target(
        "Ref.send against a channel",
        "kernel",
        "Ref.send, CPU µs",
        "≤ 2",
        base="channel send, CPU µs",
    ),
    Target(
        "Ref.ask against channels with a deadline",
        "kernel",
        "Ref.ask, CPU µs",
        "≤ 2",
        base="channel ask with a deadline, CPU µs",
    ),
    Target(
        "Ref.ask against channels with no deadline",
        "kernel",
        "Ref.ask, CPU µs",
        "≤ 2",
        base="channel ask with no deadline, CPU µs",
    ),
)


def values(results: list[Json], product: str, figure: str) -> list:
    found = (result["figures"].get(figure) for result in results if result["product"] == product)
    return [value for value in found if value is not None]


def median(results: list[Json], product: str, measure: str, figure: str) -> float:
    if found := values(results, product, figure):
        return statistics.median(found)
    runs = [result for result in results if result["product"] == product]
    if not runs:
        raise NotMeasured(f"no run of {product}")
    if any(measure in run["load"] or run["failed"].keys() & {measure, "start"} for run in runs):
        raise NotMeasured(f"{measure} failed on {product}")
    raise NotMeasured(f"{measure} was not run on {product}")


def judge(target: Target, results: list[Json]) -> tuple[str, str]:
    """What was measured, and the verdict."""
    tallies = [tuple(map(int, text.split("/"))) for text in values(results, "paw", target.tally)]
    if failed := sum(failed for failed, _ in tallies):
        verdict = "missed" if target.none_failing else "not measured"
        return "-", f"{verdict}: {failed} of paw's {sum(ran for _, ran in tallies)} turns failed"
    if any(ran < target.turns for _, ran in tallies):
        return "-", f"not measured: the budget ran out before {target.turns} turns"
    if tallies and target.figure == target.tally:
        return "0", "met"
    try:
        value = median(results, "paw", target.measure, target.figure)
        shown = f"{value:g}"
        if target.peer or target.base:
            product, figure = target.peer or "paw", target.base or target.figure
            other = median(results, product, target.measure, figure)
            if other <= 0 or value < 0:  # some figures are the difference of two batches
                raise NotMeasured("the figure was lost in noise")
            value, shown = value / other, f"{value / other:.3g} ({value:g} / {other:g})"
    except NotMeasured as reason:
        return "-", f"not measured: {reason}"
    comparison, bound = target.bound.split()
    return shown, "met" if COMPARE[comparison](value, float(Fraction(bound))) else "missed"
