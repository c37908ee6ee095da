"""Each agent as a model, for clients of the OpenAI Chat Completions API."""

import time
import uuid
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Struct
from quart import Response

from paw.api.call import Call, Routes, event_stream
from paw.api.console import idempotency_key
from paw.api.content import Given, parts_of
from paw.errors import Invalid, PawError, TooLarge
from paw.home.masking import Mask
from paw.home.settings import Settings
from paw.journal.records import ChatKey, Earlier
from paw.sessions import frames
from paw.sessions.follow import Follower
from paw.sessions.messages import Submission

routes = Routes()

MESSAGES_MAX = 20_000


class ClientMessage(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: Given = None


class StreamOptions(Struct):
    include_usage: bool = False


class CompletionRequest(Struct):
    """Sampling settings and the client's own tools are not used: the agent has its own."""

    model: str
    messages: list[ClientMessage]
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    user: str | None = None
    n: int | None = 1
    tool_choice: Any = None
    response_format: dict[str, Any] | None = None


@routes.add("GET", "/v1/models")
async def list_models(call: Call) -> dict[str, Any]:
    """The enabled agents."""
    models = []
    for agent in call.paw.home.agent_ids():
        with suppress(PawError):
            if (settings := await call.paw.settings(agent)).agent.enabled:
                models.append(_model(settings))
    return {"object": "list", "data": models}


@routes.add("GET", "/v1/models/<agent>")
async def get_model(call: Call, agent: str) -> dict[str, Any]:
    """One agent."""
    return _model(await call.paw.settings(agent))


@routes.add("POST", "/v1/chat/completions")
async def complete(call: Call, body: CompletionRequest) -> Response:
    """A turn of the agent that `model` names.

    The client's messages are the history, unless the header `X-Session-Id` names a chat.
    """
    _check(body)
    chats, key = await call.chats(body.model), idempotency_key(call)
    *earlier, last = body.messages
    if not (parts := await parts_of([last.content], chats.settings)):
        raise Invalid("The last message is empty.")
    session, user = call.request.headers.get("X-Session-Id"), body.user or "default"
    chat = ChatKey("console" if session else "openai", user, session or key or uuid.uuid4().hex)
    submission = Submission(
        parts=parts,
        sender=f"{chat.channel}:{user}",
        key=key,
        before=() if session else await _history(earlier, chats.settings),
        archived=not session,
    )
    accepted, follower = await chats.say(chat, submission)
    answer = Answer(body.model, accepted.message_id, follower, chats.settings.mask)
    headers = {"X-Chat-Id": accepted.chat_id}
    if body.stream:
        with_usage = bool(body.stream_options and body.stream_options.include_usage)
        return event_stream(answer.chunks(with_usage), headers)
    status, whole = await answer.whole()
    headers["X-Should-Retry"] = "false"  # the turn ran, and a retry would run its tools again
    data = chats.settings.mask.json(msgspec.json.encode(whole))
    return Response(data, status, headers, content_type="application/json")


def _check(body: CompletionRequest) -> None:
    if not body.messages or body.messages[-1].role != "user":
        raise Invalid("The last message must be the user's.")
    if len(body.messages) > MESSAGES_MAX:
        raise TooLarge(f"A request has at most {MESSAGES_MAX:,} messages.")
    if body.n not in (None, 1):
        raise Invalid("An agent gives one answer, so n must be 1.")
    if body.tool_choice not in (None, "auto", "none"):
        raise Invalid("An agent calls its own tools, and cannot be made to call the client's.")
    if (body.response_format or {}).get("type", "text") != "text":
        raise Invalid("An agent answers in text, so response_format cannot be honoured.")


async def _history(messages: list[ClientMessage], settings: Settings) -> tuple[Earlier, ...]:
    history = []
    for message in messages:
        if parts := await parts_of([message.content], settings):
            match message.role:
                case "system" | "developer":
                    history.append(Earlier("system", parts))
                case role:
                    history.append(Earlier("assistant" if role == "assistant" else "user", parts))
    return tuple(history)


def _model(settings: Settings) -> dict[str, Any]:
    created = int(settings.folder.root.stat().st_ctime)
    return {"id": settings.folder.id, "object": "model", "created": created, "owned_by": "paw"}


class Answer:
    """Retells a turn's frames as one completion."""

    def __init__(self, model: str, message_id: str, follower: Follower, mask: Mask) -> None:
        self._follower, self._mask = follower, mask
        self._head = {"id": f"chatcmpl-{message_id}", "created": int(time.time()), "model": model}
        self._fields: dict[str, str] = {}  # where each message's text goes, by its id
        self._sent: dict[str, str] = {}  # the same, for those of which some has gone

    async def whole(self) -> tuple[int, dict[str, Any]]:
        last: frames.Response | frames.Interrupted | None = None
        while batch := await self._follower.read():
            for item in batch:
                if isinstance(item.frame, frames.Response | frames.Interrupted):
                    last = item.frame
        if (error := error_of(last)) is not None:
            return 502, error
        assert isinstance(last, frames.Response)
        message = {"role": "assistant", "content": joined(last, "message")}
        if reasoning := joined(last, "reasoning"):
            message["reasoning_content"] = reasoning
        choice = {"index": 0, "message": message, "finish_reason": _finish(last)}
        whole = {"object": "chat.completion", "choices": [choice], "usage": _usage(last)}
        return 200, self._head | whole

    async def chunks(self, with_usage: bool) -> AsyncIterator[bytes]:
        out, ended = self._chunk({"role": "assistant", "content": ""}), False
        while not ended and (batch := await self._follower.read()):
            for frame in (item.frame for item in batch):
                if (ending := self._ending(frame, with_usage)) is not None:
                    out, ended = out + ending + b"data: [DONE]\n\n", True
                    break
                out += self._retell(frame)
            if out:
                yield self._mask.json(out)
            out = b""

    def _retell(self, frame: frames.Frame) -> bytes:
        match frame:
            case frames.Approval(status="pending"):  # this protocol has only text to say it in
                self._sent[frame.request_id] = "content"
                return self._chunk({"content": question(frame)})
            case frames.Heartbeat():
                return b": waiting\n\n"
            case frames.Message(status="in_progress") if frame.type != "notice":
                reasoning = frame.type == "reasoning"
                self._fields[frame.id] = "reasoning_content" if reasoning else "content"
            case frames.Content(msg_id=str(source)) if source in self._fields and (
                text := _text(frame)
            ):
                if not frame.delta and source in self._sent:
                    return b""  # the whole of what has been streamed
                field = self._fields[source]
                apart = source not in self._sent and field in self._sent.values()
                self._sent[source] = field
                return self._chunk({field: "\n\n" * apart + text})
        return b""

    def _ending(self, frame: frames.Frame, with_usage: bool) -> bytes | None:
        match frame:
            case frames.Message(superseded=True) if self._sent.get(frame.id) == "content":
                # This protocol cannot take text back.
                return _event(_failure("The answer broke off after it had begun.", "INTERRUPTED"))
            case frames.Missed():
                return _event(_failure("The client read too slowly.", "INTERRUPTED"))
            case frames.Interrupted() | frames.Response(status="failed" | "cancelled"):
                return _event(error_of(frame))
            case frames.Response(status="completed"):
                usage = {"object": "chat.completion.chunk", "choices": [], "usage": _usage(frame)}
                return self._chunk({}, _finish(frame)) + _event(self._head | usage) * with_usage
        return None

    def _chunk(self, delta: dict[str, str], finish: str | None = None) -> bytes:
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        return _event(self._head | {"object": "chat.completion.chunk", "choices": choices})


def question(approval: frames.Approval) -> str:
    quoted = "".join(f"    {line}\n" for line in approval.exact_target.splitlines())
    how = f"Answer with `paw approvals approve {approval.request_id[:8]}`, or `deny`."
    return f"\n\nThis waits for approval:\n\n{quoted}\n{how}"


def _event(value: object) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode(value)


def _text(content: frames.Content) -> str:
    return f"[File: {content.file_url}]" if content.file_url else content.text or ""


def joined(response: frames.Response, kind: frames.Kind) -> str:
    parts = (
        part for message in response.output if message.type == kind for part in message.content
    )
    return "\n\n".join(filter(None, map(_text, parts)))


def _finish(response: frames.Response) -> str:
    code = (response.metadata or {}).get("code")
    return code if code in ("length", "content_filter") else "stop"


def _usage(response: frames.Response) -> dict[str, int]:
    tokens = response.usage or frames.Tokens(0, 0)
    counts = {"prompt_tokens": tokens.input_tokens, "completion_tokens": tokens.output_tokens}
    return counts | {"total_tokens": sum(counts.values())}


def error_of(last: frames.Response | frames.Interrupted | None) -> dict[str, Any] | None:
    if isinstance(last, frames.Response):
        if last.status == "cancelled":
            return _failure("The turn was stopped before its answer was whole.", "STOPPED")
        return _failure(last.error.message, last.error.code) if last.error else None
    return _failure(last.error if last else "The turn is gone.", "INTERRUPTED")


def _failure(message: str, code: str) -> dict[str, Any]:
    return {"error": {"message": message, "type": "server_error", "param": None, "code": code}}
