"""What a provider's refusal means, and how long it asks to be left alone."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

import msgspec

from paw import builtin
from paw.models.exchange import NO_QUOTA, REJECTED, TOO_LONG, ModelFailure

_WINDOW = re.compile(
    r"(?:context length is|context size \(|allowed \(|token limit:|be \[1,) ?(\d{4,8})|> "
    r"(\d{4,8}) maximum"
)
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"([\d.]+)s"')  # Gemini's, in the body


class Sign(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    reason: str
    pattern: str
    examples: tuple[str, ...]


def meaning(body: str) -> str | None:
    signs = builtin.load("model_errors", dict[str, Sign])
    return next(
        (name for name, s in signs.items() if re.search(s.pattern, body, re.IGNORECASE)), None
    )


def of_response(status: int, headers: Mapping[str, str], data: bytes, phrase: str) -> ModelFailure:
    said, body = error_text(data) or phrase, data.decode(errors="replace")
    if status < 400:
        message = f"it sent no event stream, so check its URL (HTTP {status}: {said})"
        return ModelFailure(message, retries=0)
    message, means = f"HTTP {status}: {said}", meaning(body)
    if status == 402 and means != "rate":
        means = "quota"
    elif status == 429 and means != "quota":
        means = "rate"
    elif status == 413:
        means = "overflow"
    if means is None and status in (401, 403):
        return ModelFailure(message, "UNAUTHORIZED_MODEL_ACCESS", retries=0)
    if means is None and status < 500 and status not in (408, 409):
        return ModelFailure(message, REJECTED, retries=0)
    failure = _failure(message, means)
    failure.wait_s = _wait_s(headers, body)
    return failure


def within_stream(data: str) -> ModelFailure:
    return _failure(error_text(data.encode()), meaning(data[:65_536]))


def error_text(data: bytes) -> str:
    """The message in the body of a refusal."""
    try:
        found = msgspec.json.decode(data)
        found = found[0] if isinstance(found, list) and found else found
        for key in ("error", "detail", "message"):
            found = found.get(key, found) if isinstance(found, dict) else found
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        found = data.decode(errors="replace")
    return " ".join(str(found).split())


def _failure(message: str, means: str | None) -> ModelFailure:
    if means is None or means == "rate":
        failure = ModelFailure(message)
        failure.throttled = means == "rate"
        return failure
    code = {"quota": NO_QUOTA, "overflow": TOO_LONG}.get(means, REJECTED)
    failure = ModelFailure(message, code, retries=0)
    failure.blames = means
    if means == "overflow" and (found := _WINDOW.search(message)):
        failure.window = int(found[found.lastindex or 1])
    return failure


def _wait_s(headers: Mapping[str, str], body: str) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    with suppress(ValueError):
        return float(found[1]) if (found := _RETRY_DELAY.search(body)) else None
    return None
