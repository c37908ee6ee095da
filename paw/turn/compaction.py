"""Keeping a chat inside its window: before a request, and by /compact and /context."""

from msgspec.structs import replace

from paw.context import plan, strategies
from paw.context.entries import digest, media_tokens
from paw.context.outline import FULL, Outline, cut, size_of
from paw.journal.records import Compacted, Event, Told
from paw.models.exchange import Step
from paw.registry import Command, Feature
from paw.registry.turn import Answer, Turn
from paw.text import tokens_in


def room_in(window: int, overhead: int, outline: Outline) -> int:
    """For the messages and the digest, in estimated tokens."""
    return max(200, int(FULL * window / max(1, outline.gauge.scale)) - overhead)


async def digested(
    turn: Turn, outline: Outline, chosen: Compacted, room: int, focus: str = ""
) -> list[Event]:
    """The events of a compaction, which is the last of them."""
    gone, settings = strategies.leaving(outline, chosen), turn.settings
    job = strategies.Leaving(
        chosen,
        gone,
        turn.number,
        plan.digest_room(room),
        settings.zone,
        turn.models,
        turn.model,
        focus,
    )
    for prepare in turn.on_compaction if gone else ():
        await prepare()
    *told, compacted = await strategies.STRATEGIES[settings.agent.context_strategy](job)
    assert isinstance(compacted, Compacted)
    warnings = [Told(settings.mask(event.text)) for event in told if isinstance(event, Told)]
    audiences = tuple(sorted({*chosen.audiences, *(entry.audience for entry in gone)}))
    summary = settings.mask(compacted.summary)
    return [*warnings, replace(compacted, summary=summary, audiences=audiences)]


async def compact(turn: Turn, focus: str) -> Answer:
    if not (outline := turn.outline).entries:
        return Answer("There is nothing to compact.")
    room = room_in((await turn.models.model(turn.model)).window, outline.gauge.overhead, outline)
    chosen = replace(outline.compacted, since=turn.number, before=None)
    *told, compacted = await digested(turn, outline, chosen, room, focus)
    assert isinstance(compacted, Compacted)
    after, form = (
        size_of(cut(outline.entries, compacted), compacted),
        "an index" if compacted.index else "a summary",
    )
    text = (
        f"{len(outline.entries):,} messages of about {outline.estimate:,} tokens are now {form} of "
        f"{after:,}. The history is kept."
    )
    return Answer(text, events=(*told, compacted))


def context(turn: Turn, _: str) -> Answer:
    outline, gauge = turn.outline, turn.outline.gauge
    if not gauge.window:
        return Answer("No model has answered in this chat yet.")
    sizes = {
        "Prompt and tools": gauge.overhead,
        "Index or summary": tokens_in(digest(outline.compacted)),
    }
    sizes |= dict.fromkeys(("Your messages", "Answers and calls", "Tool results", "Media"), 0)
    for entry in outline.entries:
        if isinstance(entry.content, Step):
            whole, part, size = (
                "Answers and calls",
                "Tool results",
                sum(tokens_in(r.output) for r in entry.content.results),
            )
        else:
            whole, part, size = "Your messages", "Media", sum(map(media_tokens, entry.content))
        sizes[whole] += entry.tokens - size
        sizes[part] += size
    scale = outline.tokens / max(1, sum(sizes.values()))
    lines = [f"- {name}: {size * scale:,.0f}" for name, size in sizes.items() if size]
    strategy = turn.settings.agent.context_strategy
    return Answer(
        f"About {outline.tokens:,} of {gauge.window:,} tokens "
        f"({outline.tokens / gauge.window:.0%}). "
        f"At {FULL:.0%} the strategy {strategy} makes room.\n" + "\n".join(lines)
    )


FEATURE = Feature(
    commands=(
        Command("compact", "make room in the context; for a summary, say what matters", compact),
        Command("context", "show what fills the context", context, immediate=True),
    )
)
