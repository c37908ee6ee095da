"""Discord's gateway and HTTP API, as discord.py expects them."""

import email
import email.policy
import itertools
import json
import re
import threading
import time
from collections import defaultdict
from urllib.parse import parse_qsl, urlsplit

from tests.channels.gateway import Refusal
from tests.channels.suite import Platform, Seen

TOKEN = "NDI0Mg.GxYz.the-token"
BOT = {"id": "4242", "username": "paw", "global_name": None, "bot": True}
BEAT_S = 2
INVALID = Refusal(400, {"code": 50035, "message": "Invalid Form Body"})


class Discord(Platform):
    name, limit, wrong = "discord", 2000, {"bot_token": "wrong"}

    def __init__(self):
        self.lock, self.numbers, self.links = threading.RLock(), itertools.count(), set()
        self.history, self.sent = defaultdict(list), defaultdict(dict)
        self.directs, self.files, self.nonces, self.calls = {}, {}, {}, []
        self.session, self.events, self.live, self.last = None, [], None, None
        self.introductions, self.faults = [], []  # a fault is a ping, an embed or a leak
        self.withheld, self.has_intent, self.is_deaf = 0, True, False
        self.upset = lambda method, path, given: None  # may raise a Refusal

    @property
    def keys(self):
        return {"bot_token": TOKEN, "base_url": f"http://{self.host}/api/v10"}

    def snowflake(self):
        return str(int(time.time() * 1000 - 1_420_070_400_000) << 22 | next(self.numbers))

    def person(self):
        self.directs[who := self.snowflake()] = self.snowflake()
        return who

    def group(self, *members):
        return self.snowflake()

    def say(self, who, text, *, group=None, mention=True, file=None, **more):
        if group and mention:
            text, more = f"<@{BOT['id']}> {text}", more | {"mentions": [BOT]}
        if file:
            self.files[path := f"/attachments/{self.snowflake()}"] = file[2]
            upload = {"filename": file[0], "content_type": file[1], "size": len(file[2])}
            more["attachments"] = [upload | {"url": f"http://{self.host}{path}"}]
        author = {"id": who, "username": f"user{who}", "global_name": None}
        self.last = self.post(group or self.directs[who], author, content=text, **more)
        return self.last["id"]

    def post(self, channel, author, **more):
        with self.lock:
            message = {"id": self.snowflake(), "channel_id": channel, "author": author, "type": 0}
            self.history[channel].append(message | more)  # which names no server
            guild = {} if channel in self.directs.values() else {"guild_id": "1"}
            self.dispatch("MESSAGE_CREATE", event := message | more | guild)
            return event

    def again(self):
        self.dispatch("MESSAGE_CREATE", self.last)

    def press(self, who, seen, label):
        press = {"id": self.snowflake(), "type": 3, "token": "t", "channel_id": self.directs[who]}
        press |= {"user": {"id": who}, "data": {"custom_id": seen.buttons[label]}}
        self.dispatch("INTERACTION_CREATE", press)

    def seen(self, where):
        return list(self.sent[self.directs.get(where, where)].values())

    def drop(self):
        for link in list(self.links):
            link.cut()

    def dispatch(self, kind, data):
        with self.lock:
            self.events.append(event := {"op": 0, "t": kind, "s": len(self.events) + 1, "d": data})
            if self.live:
                self.live.send(event)

    def talk(self, link, path):
        if dict(parse_qsl(urlsplit(path).query)) != {"v": "10", "encoding": "json"}:
            link.close(4012)
        elif self.withheld:
            self.withheld -= 1
        else:
            link.send({"op": 10, "d": {"heartbeat_interval": BEAT_S * 1000}})
        for event in link:
            with self.lock:
                self.hear(link, event["op"], event["d"])
        if link.close_code in (1000, 1001) and self.live is link:
            self.session = None

    def hear(self, link, op, data):
        if op == 1:
            if not self.is_deaf:
                link.send({"op": 11})
            return
        self.introductions.append({2: "identify", 6: "resume"}[op])
        if data["token"] != TOKEN:
            link.close(4004)
        elif op == 2 and data["intents"] & 1 << 15 and not self.has_intent:
            link.close(4014)
        elif op == 2:
            self.session, self.events, self.live = self.snowflake(), [], link
            ready = {"session_id": self.session, "resume_gateway_url": f"ws://{self.host}"}
            self.dispatch("READY", ready | {"user": BOT})
        elif data["session_id"] != self.session:
            link.send({"op": 9, "d": False})
        elif data["seq"] > len(self.events):
            link.close(4007)
        else:
            for event in self.events[data["seq"] :]:
                link.send(event)
            self.live = link
            self.dispatch("RESUMED", {})

    def answer(self, method, path, headers, body):
        if path in self.files:
            self.faults += ["leak"] * ("Authorization" in headers)
            return self.files[path]
        if headers["Authorization"] != f"Bot {TOKEN}":
            raise Refusal(401, {"code": 0, "message": "401: Unauthorized"})
        if not headers["User-Agent"].startswith("DiscordBot ("):
            raise Refusal(403, b"<html>Blocked</html>")
        url, given = urlsplit(path.removeprefix("/api/v10")), parsed(headers, body)
        self.calls.append((method, url.path, given, time.monotonic()))
        self.upset(method, url.path, given)
        match method, *url.path.split("/")[1:]:
            case "GET", "users", "@me":
                return BOT
            case "GET", "gateway", "bot":
                starts = {"remaining": 999, "reset_after": 1000}
                return {"url": f"ws://{self.host}", "session_start_limit": starts}
            case "GET", "channels", channel, "messages":
                query = {key: int(value) for key, value in parse_qsl(url.query)}
                newer = [each for each in self.history[channel] if int(each["id"]) > query["after"]]
                return newer[: min(100, query["limit"])][::-1]
            case "POST", "channels", channel, "messages":
                return self.create(channel, given)
            case "PATCH", "channels", channel, "messages", number if number in self.sent[channel]:
                seen = self.sent[channel][number]
                seen.text, seen.edits = self.shown(given), seen.edits + 1
                return {"id": number}
            case ("POST", "channels", _, "typing") | ("POST", "interactions", _, _, "callback"):
                return None
        raise Refusal(404, {"code": 10008, "message": "Unknown Message"})

    def create(self, channel, given):
        if len(nonce := given.get("nonce", "")) > 25:
            raise INVALID
        with self.lock:
            if not (given.get("enforce_nonce") and nonce in self.nonces):
                seen = Seen(self.shown(given), given.get("file"))
                for row in given.get("components", ()):
                    seen.buttons |= {b["label"]: b["custom_id"] for b in row["components"]}
                self.nonces[nonce] = message = self.post(channel, BOT, content=seen.text)
                self.sent[channel][message["id"]] = seen
            return self.nonces[nonce]

    def shown(self, given):
        text = given.get("content", "")
        if len(text) > 2000:
            raise INVALID
        if not (text.strip() or "file" in given):
            raise Refusal(400, {"code": 50006, "message": "Cannot send an empty message"})
        if re.search("@everyone|@here|<@", text) and given.get("allowed_mentions") != {"parse": []}:
            self.faults.append("ping")
        if "://" in text and not given.get("flags", 0) & 4:
            self.faults.append("embed")
        return text


def parsed(headers, body):
    if "multipart" not in (kind := headers["Content-Type"] or ""):
        return json.loads(body or "{}")
    form = email.message_from_bytes(
        f"Content-Type: {kind}\r\n\r\n".encode() + body, policy=email.policy.HTTP
    )
    parts = {
        part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True)
        for part in form.iter_parts()
    }
    given = json.loads(parts["payload_json"])
    upload = given["attachments"][0]
    return given | {"file": (upload["filename"], parts[f"files[{upload['id']}]"])}
