"""A cheap, scriptable OpenAI-compatible model server (standard library only).

A user message steers the reply with a directive, ``@@`` followed by a JSON object:

    id           names the turn and is the first word of the reply
    tokens       how many chunks to send (default 20)
    delay_ms     pause between chunks (default 0)
    calls        [{"name": ..., "arguments": {...}}], issued one per round before the reply;
                 arguments given as a string are sent verbatim, valid JSON or not
    fault        "429", "500", "garbage" (a broken SSE line), "cut" (connection dropped)
                 or "eof" (the stream ends cleanly but without a finish reason)
    fault_times  how many attempts the fault spoils (default: all)
    keep         remember this turn's request bodies for ``GET /stats?id=...``

After tool calls the reply ends with a digest: the number following ``PROOF`` in each tool
result, or ``none``. A client can tell from it that the tools really ran.

Housekeeping calls (titles, memory, summaries) often quote the user's message. So a directive
counts only if the request offers tools and its id has not been answered in full already.
Every other request is counted as an extra call and gets a short reply.

Plain answers (``id``, ``tokens``, ``delay_ms``, ``keep``) are also streamed in the protocols of
Anthropic's Messages, OpenAI's Responses and Gemini, each at its vendor's path.
"""

import argparse
import asyncio
import itertools
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import parse_qs, urlsplit

Json = dict[str, Any]
Frames = tuple[bytes, list[bytes], bytes]  # before the tokens, one for each, and after them

MODEL = "mock-model"
PROOF = re.compile(r"PROOF (\d+)")
STREAM_HEAD = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
)
STREAM_TAIL = b"0\r\n\r\n"


def reply_tokens(turn_id: str, count: int, proofs: Sequence[str] = ()) -> list[str]:
    """The chunks of a scripted reply. Clients use this to know what to expect."""
    tokens = [turn_id, *(f" w{i}" for i in range(1, count))]
    return [*tokens, " tools=" + ",".join(proofs)] if proofs else tokens


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part.get("text", "") for part in content)


def size_of(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())


def find_directive(messages: list[Json]) -> tuple[Json | None, list[str]]:
    """The latest directive, and the tool results that follow it."""
    results: list[str] = []
    for message in reversed(messages):
        text = text_of(message)
        if message.get("role") == "tool":
            results.insert(0, text)
        elif message.get("role") == "user" and (at := text.rfind("@@{")) >= 0:
            try:
                return json.JSONDecoder().raw_decode(text, at + 2)[0], results
            except ValueError:
                break
    return None, []


def json_response(value: Any, status: int = 200) -> bytes:
    body = json.dumps(value).encode()
    head = f"HTTP/1.1 {status} -\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return head.encode() + b"\r\n\r\n" + body


def frame(data: str, ending: str = "\n\n") -> bytes:
    event = f"data: {data}{ending}".encode()
    return b"%x\r\n%s\r\n" % (len(event), event)


def completion(kind: str, choices: list[Json], **more: Any) -> Json:
    return {"id": "mock", "object": kind, "created": 0, "model": MODEL, "choices": choices, **more}


def chunk(delta: Json, finish: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return frame(json.dumps(completion("chat.completion.chunk", [choice])))


def named(kind: str, **fields: Any) -> bytes:
    data = f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(data), data)


def anthropic_frames(tokens: list[str], prompt: int, request: Json) -> Frames:
    usage = {"input_tokens": prompt, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0}
    message = {"id": "msg_" + "0" * 24, "type": "message", "role": "assistant", "model": MODEL}
    start = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    head = named("message_start", message=message | start)
    head += named("content_block_start", index=0, content_block={"type": "text", "text": ""})
    deltas = [
        named("content_block_delta", index=0, delta={"type": "text_delta", "text": token})
        for token in tokens
    ]
    stop = {"stop_reason": "end_turn", "stop_sequence": None}
    tail = named("content_block_stop", index=0)
    tail += named("message_delta", delta=stop, usage=usage | {"output_tokens": len(tokens)})
    return head + named("ping"), deltas, tail + named("message_stop")


def responses_frames(tokens: list[str], prompt: int, request: Json) -> Frames:
    numbers = itertools.count()

    def numbered(kind: str, **fields: Any) -> bytes:
        return named(f"response.{kind}", sequence_number=next(numbers), **fields)

    response = {"id": "resp_" + "0" * 50, "object": "response", "created_at": 0, "model": MODEL}
    response |= {"status": "in_progress", "output": [], "parallel_tool_calls": True}
    response |= {
        "instructions": request.get("instructions"),
        "tools": request.get("tools", []),
        "tool_choice": "auto",
    }
    item: Json = {"id": "msg_" + "0" * 50, "type": "message", "role": "assistant"}
    item |= {"status": "in_progress", "content": []}
    part = {"type": "output_text", "annotations": [], "logprobs": [], "text": ""}
    at = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    head = numbered("created", response=response) + numbered("in_progress", response=response)
    head += numbered("output_item.added", output_index=0, item=item)
    head += numbered("content_part.added", **at, part=part)
    deltas = [
        numbered("output_text.delta", **at, delta=token, logprobs=[], obfuscation="0" * 12)
        for token in tokens
    ]
    part["text"] = "".join(tokens)
    item |= {"status": "completed", "content": [part]}
    usage = {
        "input_tokens": prompt,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": len(tokens),
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": prompt + len(tokens),
    }
    response |= {"status": "completed", "output": [item], "usage": usage}
    tail = numbered("output_text.done", **at, text=part["text"], logprobs=[])
    tail += numbered("content_part.done", **at, part=part)
    tail += numbered("output_item.done", output_index=0, item=item)
    return head, deltas, tail + numbered("completed", response=response)


def gemini_frames(tokens: list[str], prompt: int, request: Json) -> Frames:
    details = [{"modality": "TEXT", "tokenCount": prompt}]

    def piece(text: str, count: int, **more: Any) -> bytes:
        candidate = {"content": {"parts": [{"text": text}], "role": "model"}, "index": 0, **more}
        usage = {
            "promptTokenCount": prompt,
            "candidatesTokenCount": count,
            "totalTokenCount": prompt + count,
            "promptTokensDetails": details,
        }
        value = {
            "candidates": [candidate],
            "usageMetadata": usage,
            "modelVersion": MODEL,
            "responseId": "0" * 23,
        }
        return frame(json.dumps(value), "\r\n\r\n")

    deltas = [piece(token, count) for count, token in enumerate(tokens, 1)]
    return b"", deltas, piece("", len(tokens), finishReason="STOP")


def messages_of(request: Json) -> list[Json]:
    """The conversation in any protocol, as far as `find_directive` reads it."""
    if "contents" in request:
        return [{"role": x.get("role", "user"), "content": x["parts"]} for x in request["contents"]]
    given = request.get("messages") or request["input"]
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


class MockModel:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.attempts: Counter[str] = Counter()
        self.answered: set[str] = set()
        self.kept: defaultdict[str, list[Json]] = defaultdict(list)
        self.last: Json = {}

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")
                headers = {k.lower(): v.strip() for k, _, v in (x.partition(":") for x in lines)}
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                await self.route(start.split()[1], body, writer)
                await writer.drain()
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        finally:
            writer.close()

    async def route(self, target: str, body: bytes, writer: asyncio.StreamWriter) -> None:
        url = urlsplit(target)
        if url.path == "/v1/chat/completions":
            await self.chat(body, writer)
        elif url.path == "/v1/messages":
            await self.plain(body, writer, anthropic_frames)
        elif url.path == "/v1/responses":
            await self.plain(body, writer, responses_frames)
        elif url.path.startswith("/v1beta/models/") and url.path.endswith(":streamGenerateContent"):
            await self.plain(body, writer, gemini_frames)
        elif url.path == "/v1/models":
            models = [{"id": MODEL, "object": "model", "created": 0, "owned_by": "mock"}]
            writer.write(json_response({"object": "list", "data": models}))
        elif url.path == "/stats":
            writer.write(json_response(self.stats(parse_qs(url.query).get("id", [""])[0])))
        else:
            self.counts["unknown_paths"] += 1
            writer.write(json_response({"error": {"message": "not found"}}, 404))

    def stats(self, turn_id: str) -> Json:
        names = ("requests", "extra_requests", "prompt_bytes", "extra_bytes", "unknown_paths")
        tools = self.last.get("tools", [])
        return {
            **{name: self.counts[name] for name in names},
            "tool_schemas": len(tools),
            "tool_schema_bytes": size_of(tools),
            "last_request": self.last,
            "attempts": self.attempts[turn_id],
            "answered": turn_id in self.answered,
            "kept": self.kept.get(turn_id, []),
        }

    def begin(self, body: bytes) -> tuple[Json, Json, list[str]]:
        """Counts a request. Gives it with its directive and the tool results so far."""
        request = self.last = json.loads(body)
        self.counts.update(requests=1, prompt_bytes=len(body))
        script, results = find_directive(messages_of(request))
        if script is None or not request.get("tools") or script.get("id") in self.answered:
            self.counts.update(extra_requests=1, extra_bytes=len(body))
            script, results = {"tokens": 1}, []
        turn_id = script.get("id", "ok")
        self.attempts[turn_id] += 1
        if script.get("keep"):
            self.kept[turn_id].append(request)
        return request, script, results

    async def plain(
        self,
        body: bytes,
        writer: asyncio.StreamWriter,
        frames: Callable[[list[str], int, Json], Frames],
    ) -> None:
        request, script, _ = self.begin(body)
        tokens = reply_tokens(script.get("id", "ok"), script.get("tokens", 20))
        head, deltas, tail = frames(tokens, len(body) // 4, request)
        paced = len(deltas) - 1 if script.get("delay_ms") else 0
        writer.write(STREAM_HEAD + head)
        for item in deltas[:paced]:
            writer.write(item)
            await writer.drain()
            await asyncio.sleep(script["delay_ms"] / 1000)
        writer.write(b"".join([*deltas[paced:], tail, STREAM_TAIL]))
        if "id" in script:
            self.answered.add(script["id"])

    async def chat(self, body: bytes, writer: asyncio.StreamWriter) -> None:
        request, script, results = self.begin(body)
        turn_id = script.get("id", "ok")
        spoiled = self.attempts[turn_id] <= script.get("fault_times", float("inf"))
        fault = script.get("fault") if spoiled else None
        if fault in ("429", "500"):
            writer.write(json_response({"error": {"message": f"scripted {fault}"}}, int(fault)))
            return

        calls = script.get("calls", [])
        message: Json = {"role": "assistant", "content": None}
        if len(results) < len(calls):
            call = calls[len(results)]
            arguments = call["arguments"]
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            function = {"name": call["name"], "arguments": text}
            call_id = f"call{self.counts['requests']}"
            message["tool_calls"] = [
                {"index": 0, "id": call_id, "type": "function", "function": function}
            ]
            deltas, finish = [message], "tool_calls"
        else:
            proofs = [found[1] if (found := PROOF.search(r)) else "none" for r in results]
            tokens = reply_tokens(turn_id, script.get("tokens", 20), proofs)
            message["content"] = "".join(tokens)
            deltas, finish = [{"content": token} for token in tokens], "stop"
            deltas[0]["role"] = "assistant"

        usage = {"prompt_tokens": len(body) // 4, "completion_tokens": len(deltas)}
        usage["total_tokens"] = sum(usage.values())
        if request.get("stream"):
            await self.stream(writer, deltas, finish, usage, script.get("delay_ms", 0), fault)
        else:
            choice = {"index": 0, "message": message, "finish_reason": finish}
            writer.write(json_response(completion("chat.completion", [choice], usage=usage)))
        if finish == "stop" and not fault and "id" in script:
            self.answered.add(turn_id)

    @staticmethod
    async def stream(
        writer: asyncio.StreamWriter,
        deltas: list[Json],
        finish: str,
        usage: Json,
        delay_ms: float,
        fault: str | None,
    ) -> None:
        frames = [chunk(delta) for delta in deltas]
        middle = len(frames) // 2
        frames.append(chunk({}, finish))
        frames.append(frame(json.dumps(completion("chat.completion.chunk", [], usage=usage))))
        frames.append(frame("[DONE]"))
        if fault == "garbage":
            frames[middle] = frame('{"choices": [{"delta": {"cont')
        elif fault in ("cut", "eof"):
            del frames[middle:]
        paced = len(deltas) - 1 if delay_ms else 0
        writer.write(STREAM_HEAD)
        for item in frames[:paced]:
            writer.write(item)
            await writer.drain()
            await asyncio.sleep(delay_ms / 1000)
        writer.write(b"".join(frames[paced:]))
        await writer.drain()
        if fault == "cut":
            raise ConnectionAbortedError
        writer.write(STREAM_TAIL)


async def run(port: int) -> None:
    server = await asyncio.start_server(MockModel().serve, "127.0.0.1", port, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve a scripted model and print its port.")
    parser.add_argument("--port", type=int, default=0)
    asyncio.run(run(parser.parse_args().port))
