"""A stdio MCP server with one tool, ``wait``, that notes each start and call in a journal."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any


def serve_mcp(journal: Path) -> None:
    def note(event: str) -> None:
        with journal.open("a") as file:
            print(os.getpid(), event, file=file)

    note("start")
    properties = {"seconds": {"type": "number"}, "proof": {"type": "string"}}
    schema = {"type": "object", "properties": properties}
    for line in sys.stdin:
        message = json.loads(line)
        params, reply = message.get("params", {}), dict[str, Any]()
        match message.get("method"):
            case "initialize":
                reply["result"] = {
                    "protocolVersion": params["protocolVersion"],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "probe", "version": "1"},
                }
            case "ping":
                reply["result"] = {}
            case "tools/list":
                tool = {"name": "wait", "description": "Wait.", "inputSchema": schema}
                reply["result"] = {"tools": [tool]}
            case "tools/call":
                note(f"call-{params['arguments']['proof']}")
                time.sleep(params["arguments"]["seconds"])
                text = f"PROOF {params['arguments']['proof']}"
                reply["result"] = {"content": [{"type": "text", "text": text}]}
            case _:
                reply["error"] = {"code": -32601, "message": "no such method"}
        if "id" in message:
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)


if __name__ == "__main__":
    serve_mcp(Path(sys.argv[1]))
