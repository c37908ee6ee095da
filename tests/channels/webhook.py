"""The program at the other end, which signs and verifies with the official package."""

import base64
import itertools
import json
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import httpx2
import standardwebhooks

from tests.channels.loopback import listening
from tests.channels.suite import Platform, Seen
from tests.support.outside import until

SECRET, OTHER = (f"whsec_{base64.b64encode(bytes(range(n, n + 32))).decode()}" for n in (0, 1))


class Webhook(Platform):
    name, limit, can = "webhook", 100_000, Platform.can - {"previews", "offline"}

    def __init__(self, http):
        self.http, self.numbers, self.paw, self.last = http, itertools.count(), None, None
        self.events, self.calls, self.upsets = {}, [], []  # the last are answers to give first

    def person(self):
        return f"user.{next(self.numbers)}@example.org"

    def group(self, *members):
        return f"group{next(self.numbers)}"

    def signed(self, body, *, secret=SECRET, age_s=0, own=None):
        own, at = own or f"msg_{next(self.numbers)}", datetime.now(UTC) - timedelta(seconds=age_s)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {
            "webhook-id": own,
            "webhook-timestamp": str(int(at.timestamp())),
            "webhook-signature": standardwebhooks.Webhook(secret).sign(own, at, body),
        }
        return {"content": body, "headers": headers}

    def post(self, request, path="default/webhook"):
        return self.http.post(f"{self.paw.url}/api/webhooks/{path}", **request)

    def say(self, who, text, *, group=None, mention=True, file=None):
        data = {"sender": who, "text": text, "group": group, "mentioned": mention}
        if file:
            encoded = base64.b64encode(file[2]).decode()
            data["files"] = [{"name": file[0], "media_type": file[1], "data": encoded}]
        self.last = self.signed({"type": "message", "data": data})
        assert self.post(self.last).status_code == 202

    def again(self):
        def is_taken():
            with suppress(httpx2.TransportError):
                return self.post(self.last).status_code == 202

        until(is_taken)

    def press(self, who, seen, label):
        self.say(who, seen.buttons[label])

    def seen(self, where):
        return [
            Seen(file=(data["name"], base64.b64decode(data["data"])))
            if "data" in data
            else Seen(data["text"], buttons={b["label"]: b["command"] for b in data["buttons"]})
            for data in list(self.events.values())
            if where in (data.get("to"), data.get("group"))
        ]

    def answer(self, method, path, headers, body):
        self.calls.append((path, headers["webhook-id"]))
        try:
            event = standardwebhooks.Webhook(SECRET).verify(body, dict(headers))
        except standardwebhooks.WebhookVerificationError:
            return 401, {}, b""
        if self.upsets:
            return *self.upsets.pop(0), b""
        self.events[headers["webhook-id"]], self.latest = event["data"], (dict(headers), body)
        return 200, {}, b""


@contextmanager
def served():
    with httpx2.Client(trust_env=False, timeout=60, headers={"Connection": "close"}) as http:
        platform = Webhook(http)
        with listening(platform.answer) as server:
            platform.keys = {"url": f"{server.url}/answers/", "secret": SECRET}
            platform.wrong, platform.drop = {"secret": OTHER}, server.drop
            yield platform
