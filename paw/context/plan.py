"""Choosing what a compaction takes out: the cheapest losses first, and much at once."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from paw.context.entries import Entry
from paw.context.outline import Outline, cut
from paw.journal.records import Compacted
from paw.models.exchange import Step

EMPTIED = 0.45  # of the room for messages: rare large steps keep the prompt cache useful
DIGEST, DIGEST_TOKENS_MAX = 0.2, 4000
RESULTS_KEPT = 5
MEDIA_MAX, MEDIA_BYTES_MAX = 20, 19 * 2**20  # providers refuse a request with much more
MEDIA_KEPT = 4


def digest_room(room: int) -> int:
    return min(DIGEST_TOKENS_MAX, int(DIGEST * room))


def has_too_much(media: tuple[int, int]) -> bool:
    return media[0] > MEDIA_MAX or media[1] > MEDIA_BYTES_MAX


def age_media(outline: Outline) -> Compacted:
    """Keeps the newest message that has media, and a few more items before it."""
    count = size = 0
    for entry in reversed(outline.entries):
        items, before = entry.media, count
        count, size = count + len(items), size + sum(len(item.url) for item in items)
        if items and before and (count > MEDIA_KEPT or size > MEDIA_BYTES_MAX // 2):
            return replace(outline.compacted, aged=entry.seq + 1)
    return outline.compacted


def shrink(outline: Outline, turn: int, room: int) -> Compacted:
    """For messages and digest to fit into `room`, with much to spare. `turn` is the current one."""
    entries, plan = outline.entries, age_media(outline)
    spare, most = int(EMPTIED * room), room - digest_room(room)
    steps = [e for e in entries if isinstance(e.content, Step) and e.content.results]
    current = [entry for entry in entries if entry.turn == turn]
    newest, last = _holding_newest(steps), steps[-1].seq if steps else 0
    turns = sorted({entry.turn for entry in entries if entry.turn <= turn} | {turn})
    starts = [entry.seq for entry in current]
    last_own = max(
        (e.seq for e in current if isinstance(e.content, Step) and e.seq > turn), default=turn
    )

    def folding(seq: int) -> list[Compacted]:
        return [replace(plan, folded=max(plan.folded, seq))]

    def cutting_into(limit: int) -> list[Compacted]:
        return [replace(plan, since=turn, before=seq) for seq in starts if seq <= limit]

    def stages() -> Iterator[tuple[Sequence[Compacted], int]]:
        yield (
            [replace(each, aged=max(plan.aged, turn)) for each in folding(min(newest, turn))],
            spare,
        )
        yield (
            [
                plan,
                *(replace(plan, since=since, before=None) for since in turns if since > plan.since),
            ],
            spare,
        )
        yield folding(newest), spare
        yield cutting_into(max(newest, turn)), spare
        # From here on the newest results are touched, so only as far as is needed.
        yield folding(last), most
        yield cutting_into(last_own), most
        yield folding(last + 1), most
        yield [replace(plan, since=turn, before=max(starts, default=turn) + 1)], most

    for choices, goal in stages():
        fits = _fitting(entries, goal)
        if choices:
            plan = choices[min(bisect_left(choices, True, key=fits), len(choices) - 1)]
        if fits(plan):
            break
    return plan


def _fitting(entries: Sequence[Entry], goal: int) -> Callable[[Compacted], bool]:
    return lambda plan: sum(entry.tokens for entry in cut(entries, plan)) <= goal


def _holding_newest(steps: Sequence[Entry]) -> int:
    """The first of the steps that have the newest results."""
    count = 0
    for entry in reversed(steps):
        assert isinstance(entry.content, Step)
        if (count := count + len(entry.content.results)) >= RESULTS_KEPT:
            return entry.seq
    return 0
