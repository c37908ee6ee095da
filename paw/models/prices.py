"""What a call costs, by the owner's prices or by those that ship in genai-prices."""

from contextlib import suppress
from typing import TYPE_CHECKING

from paw.journal.records import Usage
from paw.models.choice import Model, Provider

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation


def cost(model: Model, usage: Usage) -> float | None:
    """In US dollars. None if the price is not known."""
    if (own := model.config.prices) is not None:
        cached = own.input if own.cached is None else own.cached
        fresh = max(0, usage.input - usage.cached)
        return (fresh * own.input + usage.cached * cached + usage.output * own.output) / 1e6
    if model.provider.weights:
        return 0
    if usage.cost is not None and model.provider.is_vendor:
        return usage.cost
    found = _priced(model.provider, model.id, usage)
    return None if found is None else float(found.total_price)


def window(provider: Provider, model: str) -> int | None:
    """Of a window that includes the answer, the part that OpenAI leaves for the request."""
    if (found := _priced(provider, model, Usage())) is None or not (
        size := found.model.context_window
    ):
        return None
    return (
        size - 128_000
        if provider.preset.prices in ("openai", "azure") and size >= 400_000
        else size
    )


def _priced(provider: Provider, model: str, usage: Usage) -> "PriceCalculation | None":
    if provider.is_vendor:
        import genai_prices  # 10 MiB, which a local model has no use for

        tokens = genai_prices.Usage(
            input_tokens=max(usage.input, usage.cached + usage.written),
            output_tokens=usage.output,
            cache_read_tokens=usage.cached,
            cache_write_tokens=usage.written,
        )
        with suppress(LookupError, ValueError):
            return genai_prices.calc_price(tokens, model, provider_id=provider.preset.prices)
    return None
