"""Telling the model what it has used."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta

from paw.journal import usage
from paw.tools.tool import Arguments, Scope, tool


class Used(Arguments, frozen=True):
    """Get your own tokens and cost over the last days, by model."""

    days: Annotated[int, Meta(ge=1, le=3660)] = 30
    model_name: str | None = None
    provider_id: str | None = None


@tool(Used, effects=lambda _: [], rank="on_demand")
async def get_token_usage(call: Used, scope: Scope) -> str:
    zone = scope.settings.zone
    since = usage.midnight(datetime.now(zone).date(), zone, 1 - call.days)
    filters = usage.Filters(
        since=since, model=call.model_name or None, provider=call.provider_id or None
    )
    rows = await scope.models.report(filters)
    rows["In all"] = sum(rows.values(), usage.Totals())
    return "\n".join(
        f"{name}: {t.call_count:,} calls, {t.prompt_tokens:,} tokens in ({t.cache_read_tokens:,} "
        "cached), "
        f"{t.completion_tokens:,} out, ${t.cost_usd:.4f}"
        + (f" (no price is known for {t.unpriced_calls:,} calls)" if t.unpriced_calls else "")
        for name, t in rows.items()
    )
