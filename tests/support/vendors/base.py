"""What the strict fakes share: recording, faults, signatures and checks against an SDK's types."""

import base64
import hashlib
import json
import re
from collections.abc import Iterable
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin
from urllib.parse import urlsplit

from typing_extensions import get_type_hints, is_typeddict

from tests.support.model import CUT, ScriptedModel, _step_for

MODELS = ("scripted", "other")
JSON = {"Content-Type": "application/json"}


class Refusal(Exception):
    def __init__(self, reason, status=400):
        super().__init__(reason)
        self.status = status


def need(condition, reason, status=400):
    if not condition:
        raise Refusal(reason, status)


def need_unique(values, what):
    need(len(set(values)) == len(values), f"{what} must be unique")


def need_match(pattern, value, what):
    need(re.fullmatch(pattern, value), f"{what} {value!r} should match pattern {pattern}")


def need_type(value, kind):
    if problem := misfit(value, kind):
        raise Refusal(f"{'.'.join(map(str, problem[0]))}: {problem[1]}")


@cache
def _fields(kind):
    return get_type_hints(kind, include_extras=True)


def misfit(value, kind, path=()):
    """Where and why JSON does not fit a type. Nothing is coerced and no key is ignored."""
    origin, args = get_origin(kind), get_args(kind)
    if origin in (Annotated, Required, NotRequired):
        return misfit(value, args[0], path)
    if origin in (Union, UnionType):
        problems = []
        for option in args:
            if not (problem := misfit(value, option, path)):
                return None
            problems.append(problem)
        return max(problems, key=lambda p: len(p[0]) - 0.5 * (p[0][-1] in ("type", "role")))
    if origin is Literal:
        fits = any(value == x and type(value) is type(x) for x in args)
        return None if fits else (path, f"unexpected value {value!r}")
    if is_typeddict(kind) and isinstance(value, dict):
        fields = _fields(kind)
        tags = [key for key in ("type", "role") if key in fields and key in value]
        for key in dict.fromkeys([*tags, *value]):
            if key not in fields and getattr(kind, "__extra_items__", None) is not object:
                return (*path, key), "Extra inputs are not permitted"
            if problem := misfit(value[key], fields.get(key, object), (*path, key)):
                return problem
        missing = [k for k, v in fields.items() if get_origin(v) is Required and k not in value]
        return ((*path, missing[0]), "Field required") if missing else None
    if origin is dict and isinstance(value, dict):
        inner = value.items()
    elif origin not in (None, dict) and issubclass(origin, Iterable) and isinstance(value, list):
        inner = enumerate(value)
    else:
        fits = kind in (object, Any, type(value)) or (kind is float and type(value) is int)
        return None if fits else (path, f"unexpected {type(value).__name__}")
    return next(filter(None, (misfit(x, args[-1], (*path, key)) for key, x in inner)), None)


def sign(text, model):
    digest = hashlib.sha256(f"{model}\0{text}".encode()).digest()
    return base64.b64encode(b"\xfb\xff\xbf" + digest + text.encode()).decode()


def unsign(signature, model, complaint):
    """The text that this model signed."""
    try:
        text = base64.b64decode(signature)[35:].decode()
    except ValueError:
        raise Refusal(complaint) from None
    need(signature == sign(text, model), complaint)
    return text


def words(step, name):
    return re.findall(r"\s*\S+\s*", step.get(name, ""))


def calls_of(step):
    """Each call's name and its arguments as text."""
    return [(name, x if isinstance(x, str) else json.dumps(x)) for name, x in step.get("calls", ())]


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def text_part(text):
    return {"type": "text", "text": text}


def media_part(kind, url):
    if kind == "image":
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": kind, kind: {"url": url}}


def tool_call(call_id, name, arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def message(role, parts, **more):
    """A Chat Completions message, whose content is a string if it is all text."""
    if all(part["type"] == "text" for part in parts):
        parts = "".join(part["text"] for part in parts)
    return {"role": role, "content": parts, **{k: v for k, v in more.items() if v}}


class Paced(dict):
    """An event that carries a piece of the answer, so the script's delay comes before it."""


class StrictModel(ScriptedModel):
    """A vendor gives `path`, `admit`, `read`, `events`, `overloaded`, `error` and `listing`."""

    ending = "\n\n"

    def __init__(self):
        super().__init__()
        self.refused = []  # the reasons
        self.seen = []  # each accepted request, as Chat Completions messages
        self.returned = []  # the reasoning that the latest request gave back, validly signed

    def respond(self, url, headers, body):
        request = json.loads(body)
        self.requests.append(request)
        self.bodies.append(body)
        self.headers.append(headers := {name.lower(): value for name, value in headers.items()})
        self.urls.append(str(url))
        url, returned = urlsplit(str(url)), []
        try:
            need(found := re.search(self.path + "$", url.path), f"no such path: {url.path}", 404)
            self.admit(url, headers)
            model = found.groupdict().get("model") or request.get("model")
            messages = self.read(request, model, returned)
        except Refusal as refusal:
            self.refused.append(str(refusal))
            self.returned = []
            error = self.error(refusal.status, str(refusal))
            return refusal.status, JSON, [(0, json.dumps(error).encode())]
        if messages[0]["role"] != "system":
            messages.insert(0, message("system", []))
        self.seen.append(messages)
        self.returned = returned
        key, step = _step_for(messages)
        self._attempts[key] += 1
        fault = step.get("fault") if self._attempts[key] <= step.get("times", 1e9) else None
        if isinstance(fault, int):
            error = json.dumps(self.error(fault, f"scripted {fault}")).encode()
            return fault, JSON | step.get("headers", {}), [(step.get("wait", 0), error)]
        events = list(self.events(step, request, model, len(self.requests)))
        return 200, {"Content-Type": "text/event-stream"}, self._stream(events, step, fault)

    def _stream(self, events, step, fault):
        paced = [index for index, event in enumerate(events) if isinstance(event, Paced)]
        half = paced[len(paced) // 2] if paced else min(1, len(events) - 1)
        if fault == "error":
            events[half:] = self.overloaded(events[:half])
        blocks = [(step.get("delay", 0) * isinstance(x, Paced), self._frame(x)) for x in events]
        if fault == "garbage":
            whole = blocks[half][1]
            blocks.insert(half, (0, whole[: whole.index(b"data: ") + 12] + self.ending.encode()))
        elif fault in ("cut", "eof"):
            blocks[half:] = [(0.1, CUT if fault == "cut" else b"\n")]
        blocks[0] = (blocks[0][0] + step.get("wait", 0), blocks[0][1])
        return blocks

    def _frame(self, event):
        if isinstance(event, str):
            return f"data: {event}{self.ending}".encode()
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event, ensure_ascii=False)}{self.ending}".encode()


class OpenAIModel(StrictModel):
    def admit(self, url, headers):
        key = re.fullmatch(r"Bearer \S+", headers.get("authorization", ""))
        need(key, "You didn't provide an API key.", 401)

    def error(self, status, reason):
        kind = "server_error" if status >= 500 else "invalid_request_error"
        kind = "requests" if status == 429 else kind
        code = {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(status)
        return {"error": {"message": reason, "type": kind, "param": None, "code": code}}

    def listing(self, url):
        data = [{"id": x, "object": "model", "created": 1, "owned_by": "system"} for x in MODELS]
        return {"object": "list", "data": data}
