import json

STREAM = {"Content-Type": "text/event-stream"}
DONE = b"data: [DONE]\n\n"


def event(value):
    return f"data: {json.dumps(value, ensure_ascii=False)}\n\n".encode()


def chunk(finish=None, **delta):
    return event({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})


def call(name=None, arguments=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def answer_first(inside, *blocks, status=200, headers=STREAM, times=1):
    """The model sends these blocks, each bytes or (pause, bytes), and later follows its script."""
    scripted, left = inside.model.respond, [times]

    def respond(*request):
        usual = scripted(*request)
        left[0] -= 1
        timed = [block if isinstance(block, tuple) else (0, block) for block in blocks]
        return (status, headers, timed) if left[0] >= 0 else usual

    inside.model.respond = respond
