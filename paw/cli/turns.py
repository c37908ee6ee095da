"""Sending a message, and showing its turn as it goes, through restarts of the daemon."""

import json
import sys
import time
import uuid
from collections.abc import Iterator
from typing import Any

import click
import httpx2

from paw.cli.client import Client, NoDaemon, connect
from paw.cli.terminal import harmless, note
from paw.errors import PawError

Frame = dict[str, Any]

RECONNECT_S = 30


def frames(client: Client, agent: str | None, body: dict[str, Any]) -> Iterator[Frame]:
    """Each frame of the turn, once. The message is sent once too, however often this retries."""
    headers, lost_at = {"Idempotency-Key": uuid.uuid4().hex}, None
    while True:
        try:
            client = connect(agent, start=False) if lost_at else client
            with client.open("POST", "/console/chat", body, headers) as response:
                for event in httpx2.EventSource(response, None):
                    frame = json.loads(event.data)
                    if frame.get("resumable"):
                        raise NoDaemon(frame["error"])
                    if "resumable" in frame:
                        raise PawError(frame["error"])
                    lost_at = None
                    if event.id:
                        headers["Last-Event-ID"] = event.id
                    yield frame
            return
        except (httpx2.TransportError, NoDaemon) as error:
            if lost_at is None:
                lost_at = time.monotonic()
                why = str(error) if isinstance(error, NoDaemon) else "The daemon has gone."
                note(f"\n{why} Waiting {RECONNECT_S} s for it to go on.")
            elif time.monotonic() - lost_at > RECONNECT_S:
                raise NoDaemon("The daemon is not back. It will go on when it starts.") from None
            time.sleep(0.3)


def answer_in(response: Frame) -> str:
    """What the agent said, without its reasoning and tool calls."""
    parts = [p for m in response["output"] if m["type"] == "message" for p in m["content"]]
    return "\n\n".join(filter(None, map(_text, parts)))


class Display:
    """Text goes to standard output as it comes, and what the agent does to standard error."""

    def __init__(self) -> None:
        self._kinds: dict[str, str] = {}
        self._shown: set[str] = set()
        self._in_line = False

    def show(self, frame: Frame) -> None:
        if frame.get("object") == "message" and "id" in frame:
            self._message(frame)
        elif frame.get("object") == "content" and self._kinds.get(frame["msg_id"]) == "message":
            self._content(frame)
        elif frame.get("delta") and "output" in frame.get("data", ()):
            note(frame["data"]["output"].removesuffix("\n"))

    def end_line(self) -> None:
        if self._in_line:
            click.echo()
        self._in_line = False

    def _content(self, frame: Frame) -> None:
        if frame["delta"] or frame["msg_id"] not in self._shown:
            self._shown.add(frame["msg_id"])
            sys.stdout.write(harmless(_text(frame)))
            sys.stdout.flush()
            self._in_line = True

    def _message(self, frame: Frame) -> None:
        self._kinds[frame["id"]] = kind = frame["type"]
        if frame["status"] == "in_progress":
            if kind == "reasoning":
                note("thinking…")
            return
        self.end_line()
        data = frame["content"][0].get("data")
        if frame.get("superseded") and frame["id"] in self._shown:
            note("That answer broke off. It starts again:")
        elif kind == "plugin_call_output" and "diff" in data:
            note(data["diff"])
        elif kind == "plugin_call":
            note(f"→ {data['name']} {_brief(data['arguments'])}")
        elif kind == "plugin_call_output" and data["state"] != "success":
            note(f"  {data['state']}: {_brief(data['output'])}")


def _text(part: Frame) -> str:
    return str(part["text"]) if "text" in part else f"[File: {part['file_url']}]"


def _brief(text: str) -> str:
    return " ".join(text[:160].split()) + "…" * (len(text) > 160)
