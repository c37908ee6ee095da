"""What each call of a model has used. It outlasts its chat, so deleting one frees no budget."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from sqlite3 import Connection
from typing import Literal, get_args

from msgspec import Struct, structs

from paw.journal.records import Usage

Grouping = Literal["model", "chat", "source", "date"]
GROUPINGS: tuple[Grouping, ...] = get_args(Grouping)


class Account(Struct, frozen=True):
    """On whose behalf a model is called."""

    chat: str
    turn: int
    source: str  # a channel, or a kind of background work
    unattended: bool


class Spent(Struct, frozen=True):
    at: float
    account: Account
    model: str
    usage: Usage
    guessed: bool = False  # the provider gave no count, as for an answer that broke off


class Totals(Struct, frozen=True):
    call_count: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float = 0
    unpriced_calls: int = 0
    estimated_calls: int = 0

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def __add__(self, other: "Totals") -> "Totals":
        pairs = zip(structs.astuple(self), structs.astuple(other), strict=True)
        return Totals(*(ours + theirs for ours, theirs in pairs))


class Filters(Struct, frozen=True, kw_only=True):
    since: float
    until: float | None = None
    chat: str | None = None
    turn: int | None = None
    source: str | None = None
    unattended: bool | None = None
    provider: str | None = None
    model: str | None = None  # without its provider


_TESTS = {
    "since": "at >= ?",
    "until": "at < ?",
    "provider": "substr(model, 1, instr(model, ':') - 1) = ?",
    "model": "substr(model, instr(model, ':') + 1) = ?",
}
_SUMS = """count(*), sum(input), sum(output), sum(cached), sum(written), total(cost),
    count(*) - count(cost), sum(guessed)"""


def add(db: Connection, rows: Sequence[Spent]) -> None:
    for row in rows:
        values = (row.at, *structs.astuple(row.account), row.model, *structs.astuple(row.usage))
        db.execute(f"INSERT INTO usage VALUES ({'?, ' * len(values)}?)", (*values, row.guessed))


def total(db: Connection, filters: Filters) -> Totals:
    return _sums(db, filters, "''").get("", Totals())


def grouped(db: Connection, filters: Filters, by: Grouping, zone: tzinfo) -> dict[str, Totals]:
    if by != "date":
        return _sums(db, filters, by)
    days: dict[str, Totals] = {}  # every zone's midnight falls on a quarter of an hour
    for start, totals in _sums(db, filters, "CAST(at / 900 AS INTEGER) * 900").items():
        day = datetime.fromtimestamp(int(start), zone).date().isoformat()
        days[day] = days.get(day, Totals()) + totals
    return days


def midnight(day: date, zone: tzinfo, days_later: int = 0) -> float:
    return datetime.combine(day + timedelta(days_later), time(), zone).timestamp()


def _sums(db: Connection, filters: Filters, key: str) -> dict[str, Totals]:
    given = {name: value for name, value in structs.asdict(filters).items() if value is not None}
    where = " AND ".join(_TESTS.get(name, f"{name} = ?") for name in given)
    rows = db.execute(
        f"SELECT {key}, {_SUMS} FROM usage WHERE {where} GROUP BY 1", (*given.values(),)
    )
    return {name: Totals(*sums) for name, *sums in rows}
