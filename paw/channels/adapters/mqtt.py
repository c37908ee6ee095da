"""MQTT 5. A level of the topic names the sender, since that is what a broker's ACL can enforce."""

import hashlib
import math
import re
import ssl
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated, Any, Self

import msgspec
import trio
from msgspec import Meta, Struct
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions
from pydantic import Field, model_validator

from paw.channels.port import Adapter, Address, Chunk, Failure, Incoming, Intake, Rejected, Secret
from paw.home.fields import Host, Section

KEEPALIVE_S = 60
ANSWER_S = 20
SESSION_S = 7 * 86_400
# The broker is not told of it: Mosquitto 2.0.11 stalls once it has dropped a few messages for size.
PAYLOAD_BYTES_MAX = 2**18
IN_FLIGHT_MAX = 20
BACKLOG_MAX = 256  # beyond it, messages of QoS 0 are dropped, as nothing else holds them back
PLACE = "{client_id}"
SENDER = re.compile(r"\w[\w.@:-]{0,127}")
FOR_GOOD = ("Not authorized", "Topic name invalid", "Payload format invalid")


class MqttOptions(Section):
    host: Host = Field(description="The broker.")
    port: int | None = Field(None, ge=1, le=65535, description="8883, or 1883 without TLS.")
    username: str | None = Field(None, description="The agent's login.")
    password: Secret | None = Field(None, description="Its password.")
    client_id: str | None = Field(None, max_length=128, description="The session's name.")
    subscribe_topic: str = Field("paw/in/+", description="The level `+` names the sender.")
    publish_topic: str = Field(f"paw/out/{PLACE}", description=f"{PLACE} is that sender.")
    qos: int = Field(1, ge=1, le=1, description="Always 1.")
    tls_enabled: bool = Field(True, description="Whether to use TLS.")
    tls_ca_certs: str | None = Field(None, description="A file of authorities to trust.")
    tls_certfile: str | None = Field(None, description="The agent's client certificate.")
    tls_keyfile: str | None = Field(None, description="The key of that certificate.")

    @model_validator(mode="after")
    def _topics_fit(self) -> Self:
        heard, told = self.subscribe_topic.split("/"), self.publish_topic.split("/")
        for key, levels, place in (("subscribe", heard, "+"), ("publish", told, PLACE)):
            rest = "".join(level for level in levels if level != place)
            if levels.count(place) != 1 or levels[0] == place or re.search("[+#{}$\0]", rest):
                raise ValueError(f"{key}_topic needs a prefix, one level {place}, and no wildcard")
        if len(heard) == len(told) and all(
            a in (b, "+") or b == PLACE for a, b in zip(heard, told, strict=True)
        ):
            raise ValueError("subscribe_topic matches publish_topic: the agent would hear itself")
        return self


class Said(Struct):
    text: str
    id: Annotated[str, Meta(max_length=128)] | int = ""


class Line:
    """One connection. paho's thread only hands over to trio, and is never waited for."""

    def __init__(self, options: MqttOptions, name: str) -> None:
        self.client = client = Client(
            CallbackAPIVersion.VERSION2,
            name,
            protocol=MQTTProtocolVersion.MQTTv5,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        self._options, self._token = options, trio.lowlevel.current_trio_token()
        self._post, self.messages = trio.open_memory_channel[MQTTMessage](math.inf)
        self._answers: dict[int, trio.MemorySendChannel[ReasonCode]] = {}  # by packet id
        self._is_over = False
        client.on_connect = lambda _c, _u, _f, code, _p: self._hand_over(0, code)
        client.on_subscribe = lambda _c, _u, mid, codes, _p: self._hand_over(mid, codes[0])
        client.on_publish = lambda _c, _u, mid, code, _p: self._hand_over(mid, code)
        client.on_message = lambda _c, _u, message: self._hand_over(0, message)
        client.on_disconnect = lambda *_: self._hand_over(0, None)

    def connect(self, *, lasting: bool) -> None:
        """This blocks."""
        options, client = self._options, self.client
        if options.tls_enabled:
            context = ssl.create_default_context(cafile=options.tls_ca_certs)
            if options.tls_certfile:
                context.load_cert_chain(options.tls_certfile, options.tls_keyfile, password="")
            client.tls_set_context(context)
        if options.username:
            client.username_pw_set(options.username, options.password)
        wishes = _properties(
            PacketTypes.CONNECT,
            SessionExpiryInterval=SESSION_S if lasting else 0,
            ReceiveMaximum=IN_FLIGHT_MAX,
        )
        port = options.port or (8883 if options.tls_enabled else 1883)
        client.connect(options.host, port, KEEPALIVE_S, clean_start=not lasting, properties=wishes)

    async def answer(self, mid: int | None) -> ReasonCode:
        """To the packet that was queued since the last checkpoint."""
        if mid is not None and not self._is_over:
            self._answers[mid], answers = trio.open_memory_channel[ReasonCode](1)
            try:
                with trio.move_on_after(ANSWER_S), suppress(trio.EndOfChannel):
                    return await answers.receive()
            finally:
                self._answers.pop(mid, None)
        raise Failure(f"The broker {'has hung up' if self._is_over else 'does not answer'}.")

    def end(self) -> None:
        self._is_over = True
        self._post.close()
        for each in self._answers.values():
            each.close()

    def _hand_over(self, mid: int, event: MQTTMessage | ReasonCode | None) -> None:
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(self._hear, mid, event)

    def _hear(self, mid: int, event: MQTTMessage | ReasonCode | None) -> None:
        if event is None or self._is_over:
            self.end()
        elif isinstance(event, MQTTMessage):
            if event.qos or self._post.statistics().current_buffer_used < BACKLOG_MAX:
                self._post.send_nowait(event)
        elif waiting := self._answers.pop(mid, None):
            waiting.send_nowait(event)


class Mqtt(Adapter[MqttOptions]):
    schema = MqttOptions
    guide = "Give the agent a login at the broker, and let each user write only to paw/in/<user>."
    limit = 16_000

    def __init__(self, options: MqttOptions) -> None:
        super().__init__(options)
        self._name = options.client_id or f"paw{_digest(options.username, options.subscribe_topic)}"
        self._topic = re.compile(re.escape(options.subscribe_topic).replace(r"\+", "([^/]*)"))
        self._line: Line | None = None
        self._is_up = trio.Event()

    async def check(self) -> str:
        async with self._connected(f"paw{uuid.uuid4().hex[:20]}", lasting=False):
            return self.options.username or self._name

    async def run(self, intake: Intake) -> None:
        recent = (await intake.ready(self._name) or "").split()
        async with self._connected(self._name, lasting=True) as line:
            self._line = line
            self._is_up.set()
            try:
                await intake.take([])
                async for message in line.messages:
                    # The broker repeats what it has seen no acknowledgement of, under its number.
                    mark = _digest(message.mid, message.topic, message.payload)
                    is_repeat = message.dup and mark in recent
                    if not is_repeat and (read := await self._read(message, intake)):
                        recent = [*recent, mark][-IN_FLIGHT_MAX:] if message.qos else recent
                        await intake.take([read], " ".join(recent))
                    line.client.ack(message.mid, message.qos)
            finally:
                self._line, self._is_up = None, trio.Event()

    async def send(self, address: Address, chunk: Chunk) -> str:
        if not SENDER.fullmatch(address.conversation):
            raise Rejected("That name cannot be a level of a topic.")
        with trio.move_on_after(ANSWER_S):
            await self._is_up.wait()
        if (line := self._line) is None:
            raise Failure("The broker is not connected.")
        own = _digest(chunk.key)
        labels = [("id", own), *([("reply_to", address.reply_to)] if address.reply_to else [])]
        sent = line.client.publish(
            self.options.publish_topic.replace(PLACE, address.conversation),
            chunk.text.encode(errors="replace"),
            qos=1,
            properties=_properties(PacketTypes.PUBLISH, UserProperty=labels),
        )
        if (code := await line.answer(sent.mid)).is_failure:
            raise (Rejected if str(code) in FOR_GOOD else Failure)(f"The broker says: {code}")
        return own

    @asynccontextmanager
    async def _connected(self, name: str, *, lasting: bool) -> AsyncIterator[Line]:
        line = Line(self.options, name)
        await trio.to_thread.run_sync(lambda: line.connect(lasting=lasting), abandon_on_cancel=True)
        line.client.loop_start()
        try:
            if (code := await line.answer(0)).is_failure:
                raise Failure(f"The broker refuses the connection: {code}")
            how = SubscribeOptions(qos=1, noLocal=True, retainAsPublished=True, retainHandling=2)
            _, mid = line.client.subscribe(self.options.subscribe_topic, options=how)
            if (code := await line.answer(mid)).is_failure:
                raise Failure(f"The broker refuses the subscription: {code}")
            yield line
        finally:
            line.end()
            line.client.disconnect()

    async def _read(self, message: MQTTMessage, intake: Intake) -> Incoming | None:
        # A session may still have a subscription from earlier keys.
        if not (found := self._topic.fullmatch(message.topic)) or not message.payload:
            return None
        sender = found[1]
        for is_wrong, why in (
            (message.retain, "It is retained."),
            (
                len(message.payload) > PAYLOAD_BYTES_MAX,
                f"It is over {PAYLOAD_BYTES_MAX >> 10} KiB.",
            ),
            (not SENDER.fullmatch(sender), "That name has odd characters."),
        ):
            if is_wrong:
                await intake.refuse(sender, why)
                return None
        text = message.payload.decode(errors="replace")
        try:
            said = msgspec.json.decode(text, type=Said)
        except (msgspec.DecodeError, RecursionError):
            said = Said(text)
        own = str(said.id)
        return Incoming(
            id=f"{sender}/{own or uuid.uuid4().hex}",
            address=Address(sender, reply_to=own if own.isprintable() else ""),
            sender=sender,
            text=said.text,
        )


def _properties(packet: int, **values: Any) -> Properties:
    properties = Properties(packet)  # type: ignore[no-untyped-call]
    for key, value in values.items():
        setattr(properties, key, value)
    return properties


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


ADAPTER = Mqtt
