"""Tokens and cost."""

from datetime import date, datetime, timedelta
from typing import Any

from msgspec import Struct, structs

from paw.api.call import Call, Routes
from paw.errors import Invalid
from paw.journal import usage
from paw.journal.usage import Totals

routes = Routes(per_agent=True)


class Period(Struct):
    start_date: date | None = None  # 29 days before the end
    end_date: date | None = None  # today
    model: str | None = None
    provider: str | None = None
    chat_id: str | None = None
    source: str | None = None


@routes.add("GET", "/api/token-usage")
async def token_usage(call: Call, query: Period) -> dict[str, Any]:
    """Totals by agent, model, chat, source and date. Of all agents, unless one is named."""
    zone = (await call.paw.settings(call.agent)).zone
    end = query.end_date or datetime.now(zone).date()
    if not (
        2000 < end.year < 3000
        and date(2000, 1, 1) < (start := query.start_date or end - timedelta(29)) <= end
    ):
        raise Invalid("start_date comes before end_date, and both after the year 2000.")
    filters = usage.Filters(
        since=usage.midnight(start, zone),
        until=usage.midnight(end, zone, 1),
        chat=query.chat_id,
        source=query.source,
        provider=query.provider,
        model=query.model,
    )
    groups: dict[str, dict[str, Totals]] = {name: {} for name in ("agent", *usage.GROUPINGS)}
    for agent in [call.agent] if call.agent else call.paw.home.agent_ids():
        if call.paw.home.agent(agent).database.exists():
            found = await (await call.chats(agent)).usage(filters)
            groups["agent"][agent] = sum(found["model"].values(), Totals())
            for name, rows in found.items():
                for key, totals in rows.items():
                    groups[name][key] = groups[name].get(key, Totals()) + totals
    whole = sum(groups["agent"].values(), Totals())
    shown = {
        f"by_{name}": {key: structs.asdict(rows[key]) for key in sorted(rows)}
        for name, rows in groups.items()
    }
    for key, row in shown["by_model"].items():
        row["provider_id"], _, row["model"] = key.partition(":")
    totals_ = {f"total_{name}": value for name, value in structs.asdict(whole).items()}
    return {
        "start_date": start,
        "end_date": end,
        "total_calls": totals_.pop("total_call_count"),
        **totals_,
        **shown,
    }
