"""From the scores of passages to hits."""

import numpy as np
from numpy.typing import NDArray

from paw.home.masking import Mask
from paw.memory.backend import Hit
from paw.memory.index import Index, Scores

# An answer often stands next to the line that has the question's words. Each step away halves that.
NEIGHBOURS = np.array([0.25, 0.5, 1, 0.5, 0.25], np.float32)
HIT_CHARS = 300  # up to which a hit takes its neighbours in
FEW = 20  # passages, which say nothing yet of what cosine is usual
TELLING_SHARE, TELLING_COSINE = 0.3, 0.45


def search(
    index: Index, query: str, meaning: NDArray[np.float32] | None, k: int, mask: Mask
) -> list[Hit]:
    if not index.count:
        return []
    own, whole = index.by_words(query)
    telling = own >= TELLING_SHARE * whole if whole else own > 0
    scores = own
    if meaning is not None and not np.isnan(cosines := index.by_meaning(meaning)).all():
        telling |= cosines >= TELLING_COSINE
        scores = _fused(own, cosines)
    return _hits(index, np.convolve(scores, NEIGHBOURS, "same"), telling, k, mask)


def _fused(own: Scores, cosines: Scores) -> Scores:
    """The sum of the two, each in standard deviations from its mean. No match of a word is lost."""
    known = cosines[~np.isnan(cosines)]
    usual, spread = (known.mean(), known.std()) if len(known) > FEW else (0.1, 0.1)
    by_words = (own - own.mean()) / (own.std() + 1e-9)
    both = by_words + np.nan_to_num((cosines - usual) / (spread + 1e-9))
    return np.asarray(np.maximum(both, 0.1 * (own > 0)), np.float32)


def _hits(
    index: Index, scores: Scores, telling: NDArray[np.bool_], k: int, mask: Mask
) -> list[Hit]:
    """No passage is in two of them."""
    best = np.flatnonzero(scores > 0)
    if len(best) > 10 * k:
        best = best[np.argpartition(scores[best], -10 * k)[-10 * k :]]
    hits: list[Hit] = []
    taken: set[int] = set()
    top = 0.0
    for number in sorted(map(int, best), key=lambda n: (-scores[n], -n)):
        if number in taken or number not in (near := index.around(number, 2)):
            continue
        span, size = [number], len(near[number][2])
        while sides := [
            n
            for n in (span[0] - 1, span[-1] + 1)
            if n in near and n not in taken and size + len(near[n][2]) < HIT_CHARS
        ]:
            span = sorted([*span, side := max(sides, key=lambda n: (scores[n], n))])
            size += len(near[side][2]) + 1
        taken.update(span)
        (path, line, _), text = near[span[0]], index.masked(span[0], mask)
        for n in span[1:]:
            text += ("\n" * min(2, near[n][1] - near[n - 1][1]) or " ") + index.masked(n, mask)
        top = top or float(scores[number])
        hits.append(
            Hit(path, line, text, round(float(scores[number]) / top, 4), bool(telling[span].any()))
        )
        if len(hits) == k:
            break
    return hits
