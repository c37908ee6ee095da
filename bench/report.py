"""Results as Markdown tables."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from bench.model import Json
from bench.runner import tidy
from bench.targets import TARGETS, Target, judge


def markdown(rows: list[list[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def column_of(result: Json) -> str:
    return result["product"] + (" (default limits)" if result["limits"] == "default" else "")


def figures_table(results: list[Json]) -> str:
    """A column per product and limits; repeated runs show as median (lowest-highest)."""
    cells: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    columns = dict.fromkeys(map(column_of, results))
    for result in results:
        for name, value in result["figures"].items():
            if value is not None:
                cells[name][column_of(result)].append(value)
    for result in results:
        for name in result["failed"]:
            cells[name][column_of(result)].append("failed")

    def show(values: list[Any]) -> str:
        if len(set(values)) > 1 and not isinstance(values[0], str):
            return f"{tidy(statistics.median(values))} ({min(values)}-{max(values)})"
        return ", ".join(map(str, dict.fromkeys(values))) or "-"

    rows = [[name, *(show(row[column]) for column in columns)] for name, row in cells.items()]
    return markdown([["measure", *columns], *rows])


def targets_table(results: list[Json], targets: Sequence[Target]) -> str:
    rows = [["target", "bound", "measured", "verdict"]]
    for target in targets:
        bound = f"{target.bound} x {target.peer}'s" if target.peer else target.bound
        rows.append([target.label, bound, *judge(target, results)])
    return markdown(rows)


def problems(results: list[Json]) -> str:
    """Why steps failed, and each run's commonest errors."""
    lines = []
    for result in results:
        column = column_of(result)
        lines += [f"- {column}, {step}: {why}" for step, why in result["failed"].items()]
        lines += [f"- {column}, {n}x: {why}" for why, n in list(result["errors"].items())[:3]]
    return "\n".join(dict.fromkeys(lines))


def report(results: list[Json], targets: Sequence[Target] = TARGETS) -> str:
    parts = (figures_table(results), targets_table(results, targets), problems(results))
    return "\n\n".join(filter(None, parts))
