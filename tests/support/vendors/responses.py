"""OpenAI's Responses API."""

from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from tests.support.vendors.base import (
    OpenAIModel,
    Paced,
    calls_of,
    halves,
    media_part,
    message,
    need,
    need_match,
    need_type,
    need_unique,
    sign,
    text_part,
    tool_call,
    unsign,
    words,
)

PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "fc"}
INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
USAGE = {
    "input_tokens": 100,
    "input_tokens_details": {"cached_tokens": 30, "cache_write_tokens": 0},
    "output_tokens": 20,
    "output_tokens_details": {"reasoning_tokens": 5},
    "total_tokens": 120,
}


def _parts(content, role):
    if isinstance(content, str):
        return [text_part(content)]
    parts = []
    for part in content:
        kind = part["type"]
        need(
            kind.startswith("input_") != (role == "assistant"), f"Invalid value for {role}: {kind}"
        )
        if kind == "input_image":
            need(url := part.get("image_url") or part.get("file_id"), "input_image: no image_url")
            parts.append(media_part("image", url))
        elif kind == "input_file":
            parts.append(media_part("document", part.get("file_data") or part.get("file_url")))
        else:
            need(text := part.get("text") or part.get("refusal"), "text parts must be non-empty")
            parts.append(text_part(text))
    return parts


def _items(step, request, model, number):
    """Each output item when it is added, the events that fill it, and the item when it is done."""
    if text := step.get("reasoning"):
        item = {"id": f"rs_{number}", "type": "reasoning", "summary": []}
        part, at = {"type": "summary_text", "text": text}, {"summary_index": 0}
        events = [
            ("reasoning_summary_part.added", at | {"part": part | {"text": ""}}),
            *(
                ("reasoning_summary_text.delta", at | {"delta": x})
                for x in words(step, "reasoning")
            ),
            ("reasoning_summary_text.done", at | {"text": text}),
            ("reasoning_summary_part.done", at | {"part": part}),
        ]
        done = item | {"summary": [part]}
        if "reasoning.encrypted_content" in (request.get("include") or ()):
            done["encrypted_content"] = sign(text, model)
        yield item, events, done
    status = "incomplete" if step.get("finish") in INCOMPLETE else "completed"
    if text := step.get("text"):
        item = {"id": f"msg_{number}", "type": "message", "role": "assistant", "content": []}
        part = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
        at = {"content_index": 0}
        events = [
            ("content_part.added", at | {"part": part | {"text": ""}}),
            *(
                ("output_text.delta", at | {"delta": x, "logprobs": []})
                for x in words(step, "text")
            ),
            ("output_text.done", at | {"text": text, "logprobs": []}),
            ("content_part.done", at | {"part": part}),
        ]
        yield item | {"status": "in_progress"}, events, item | {"status": status, "content": [part]}
    for index, (name, arguments) in enumerate(calls_of(step)):
        item = {"id": f"fc_{number}_{index}", "type": "function_call", "status": "in_progress"}
        item |= {"call_id": f"call_{number}_{index}", "name": name, "arguments": ""}
        events = [("function_call_arguments.delta", {"delta": x}) for x in halves(arguments)]
        events.append(("function_call_arguments.done", {"arguments": arguments}))
        yield item, events, item | {"status": status, "arguments": arguments}


class ResponsesModel(OpenAIModel):
    path = "/v1/responses"

    def read(self, request, model, returned):
        need_type(request, ResponseCreateParamsStreaming)
        need(model, "Missing required parameter: 'model'.")
        need(items := request.get("input"), "Missing required parameter: 'input'.")
        need(not request.get("previous_response_id"), "Previous response not found.")
        limit = request.get("max_output_tokens")
        need(limit is None or limit >= 16, "max_output_tokens: expected a value >= 16")
        need(len(request.get("prompt_cache_key") or "") <= 64, "prompt_cache_key: string too long")
        for tool in request.get("tools", ()):
            if tool["type"] == "function":
                need_match("[a-zA-Z0-9_-]{1,128}", tool["name"], "tool name")
        items = [{"role": "user", "content": items}] if isinstance(items, str) else items
        need_unique([item["id"] for item in items if item.get("id")], "item ids")
        need_unique([x["call_id"] for x in items if x.get("type") == "function_call"], "call ids")
        seen, owed = [], []
        if request.get("instructions"):
            seen.append({"role": "system", "content": request["instructions"]})
        for item, after in zip(items, [*items[1:], {}], strict=True):
            kind = item.get("type") or ("message" if "role" in item else "item_reference")
            need(kind != "item_reference", f"Item with id {item.get('id')!r} not found.")
            if item.get("id") is not None:
                need_match(f"(?={PREFIXES.get(kind, '')})[a-zA-Z0-9_-]{{1,64}}", item["id"], "id")
            if kind == "reasoning":
                follows = after.get("type") in ("function_call", "reasoning")
                need(
                    follows or after.get("role") == "assistant",
                    f"Item {item['id']!r} was provided without its required following item.",
                )
                if secret := item.get("encrypted_content"):
                    returned.append(
                        unsign(secret, model, "The encrypted content could not be verified.")
                    )
                need(
                    secret or request.get("store") is not False,
                    f"Item with id {item['id']!r} not found. Items are not persisted.",
                )
            elif kind == "function_call":
                need_match(".{1,64}", item["call_id"], "call_id")
                need_match("[a-zA-Z0-9_-]+", item["name"], "function name")
                if not seen or seen[-1]["role"] != "assistant":
                    seen.append(message("assistant", []))
                call = tool_call(item["call_id"], item["name"], item["arguments"])
                seen[-1].setdefault("tool_calls", []).append(call)
                owed.append(item["call_id"])
            elif kind == "function_call_output":
                need(item.get("call_id") in owed, "No tool call found for function call output.")
                owed.remove(item["call_id"])
                seen.append(
                    message("tool", _parts(item["output"], "tool"), tool_call_id=item["call_id"])
                )
            elif kind == "message":
                role = item["role"].replace("developer", "system")
                need(item["content"], "content must be non-empty")
                need(role != "user" or not owed, f"No tool output found for function call {owed}.")
                said = message(role, _parts(item["content"], role))
                if role == "assistant" and seen and "tool_calls" in seen[-1]:
                    seen[-1]["content"] += said["content"]
                else:
                    seen.append(said)
        need(not owed, f"No tool output found for function call {owed}.")
        need(seen, "input holds no message")
        return seen

    def events(self, step, request, model, number):
        response = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": model}
        response |= {"status": "in_progress", "error": None, "incomplete_details": None}
        response |= {"output": [], "usage": None, "parallel_tool_calls": True}
        response |= {"tool_choice": request.get("tool_choice", "auto")}
        response |= {"tools": request.get("tools", []), "instructions": request.get("instructions")}
        events = [(name, {"response": response}) for name in ("created", "in_progress")]
        output = []
        for index, (item, filling, done) in enumerate(_items(step, request, model, number)):
            at = {"output_index": index}
            events.append(("output_item.added", at | {"item": item}))
            events += [(name, at | {"item_id": item["id"]} | more) for name, more in filling]
            events.append(("output_item.done", at | {"item": done}))
            output.append(done)
        last = response | {"status": "completed", "output": output, "usage": USAGE}
        if reason := INCOMPLETE.get(step.get("finish")):
            last |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
        events.append((last["status"], {"response": last}))
        for index, (name, fields) in enumerate(events):
            make = Paced if name.endswith(".delta") else dict
            yield make(type=f"response.{name}", sequence_number=index, **fields)

    def overloaded(self, sent):
        text = "Our servers are currently overloaded. Please try again later."
        error = {"type": "error", "code": "server_is_overloaded", "message": text, "param": None}
        failed = sent[0]["response"] | {
            "status": "failed",
            "error": {"code": "server_error", "message": text},
        }
        events = error, {"type": "response.failed", "response": failed}
        return [event | {"sequence_number": at} for at, event in enumerate(events, len(sent))]
