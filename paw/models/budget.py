"""Limits on spending, which are checked before each call of a model."""

from collections.abc import Iterator
from datetime import datetime
from sqlite3 import Connection

from paw.home.settings import Settings
from paw.journal import usage
from paw.journal.actor import Journal
from paw.journal.usage import Account, Filters
from paw.models.exchange import ModelFailure

OVER_BUDGET = "BUDGET_EXCEEDED"


async def check(settings: Settings, journal: Journal, account: Account, began: float) -> None:
    """`began` is when the turn did. With no limit in force, this costs nothing."""
    limits = list(_limits(settings, account, began))
    if limits and (why := await journal.run(_exceeded, limits, settings.folder.id)):
        raise ModelFailure(why, OVER_BUDGET, retries=0)


def _limits(
    settings: Settings, account: Account, began: float
) -> Iterator[tuple[str, int, float, Filters]]:
    budget = settings.agent.budget
    for name in ("turn", "daily", *["unattended_turn", "unattended_daily"] * account.unattended):
        tokens, dollars = getattr(budget, f"{name}_tokens"), getattr(budget, f"{name}_usd")
        if not (tokens or dollars):
            continue
        if name.endswith("turn"):
            which = Filters(
                since=began, chat=account.chat, turn=account.turn, source=account.source
            )
        else:
            today = usage.midnight(datetime.now(settings.zone).date(), settings.zone)
            which = Filters(since=today, unattended=True if name != "daily" else None)
        yield name, tokens, dollars, which


def _exceeded(db: Connection, limits: list[tuple[str, int, float, Filters]], agent: str) -> str:
    for name, tokens, dollars, which in limits:
        spent = usage.total(db, which)
        if tokens and spent.tokens >= tokens:
            key, used = f"{name}_tokens", f"{spent.tokens:,} of its {tokens:,} tokens"
        elif dollars and spent.cost_usd >= dollars:
            key, used = f"{name}_usd", f"${spent.cost_usd:.2f} of its ${dollars:.2f}"
        else:
            continue
        work = "unattended work" if "unattended" in name else "work"
        who, then = (
            ("this turn", "")
            if name.endswith("turn")
            else (f"today's {work}", " It starts again at midnight.")
        )
        return (
            f"Stopped, since {who} has used {used}.{then} To change that: "
            f"`paw config set -a {agent} budget.{key} AMOUNT`."
        )
    return ""
