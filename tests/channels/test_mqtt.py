import json
import ssl

import pytest
import trio

from paw.channels.adapters.mqtt import Mqtt, MqttOptions
from paw.channels.port import Address, Chunk, Failure, Rejected
from tests.channels import mosquitto
from tests.channels.suite import Conformance
from tests.support.model import script
from tests.support.outside import until


@pytest.fixture(scope="module")
def platform():
    with mosquitto.served() as served:
        yield served


class TestMqtt(Conformance):
    def test_the_topic_alone_names_the_sender_and_where_the_answer_goes(self, stage, platform):
        owner, stranger = stage.owner(), platform.person()
        claims = {"sender": owner, "client_id": owner, "redirect_client_id": owner}
        platform.publish(stranger, "in another's name", to=owner)
        platform.publish(stranger, json.dumps({"text": "in another's name", "id": "q", **claims}))
        stage.hears(stranger, "pairing code")
        assert ("reply_to", "q") in platform.heard[stranger][0].properties.UserProperty
        assert stage.settled(owner) == []
        assert not stage.was_asked("another's name")

    def test_retained_and_oversized_messages_start_no_turn(self, stage, platform):
        platform.publish(who := stage.owner(), script("retained"), retain=True)
        for _ in range(25):
            platform.publish(who, "x" * 300_000)
        assert stage.settled(who) == []

    def test_without_an_id_a_redelivery_is_told_from_a_repetition(self, stage, platform):
        who, platform.wire.is_deaf = stage.owner(), True
        platform.publish(who, script("unacknowledged"))
        until(lambda: stage.was_asked("unacknowledged"))
        platform.drop()
        assert stage.settled(who) == ["unacknowledged"]
        platform.publish(who, script("unacknowledged"))
        until(lambda: stage.texts(who).count("unacknowledged") == 2)

    def test_the_command_sets_it_up(self, stage, platform):
        keys = platform.keys | {"password": "${MQTT_PASSWORD}"}
        stage.paw.cli("channels", "remove", "-y", "mqtt")
        stage.paw.cli("secrets", "set", "MQTT_PASSWORD", input=mosquitto.PASSWORD)
        done = stage.paw.cli("channels", "add", "mqtt", *(f"{k}={v}" for k, v in keys.items()))
        assert "It works" in done.stdout, done.stderr
        stage.connected()


def made(platform, **keys):
    return Mqtt(MqttOptions.model_validate(platform.keys | keys))


class Full:
    """An intake on a full disk."""

    def __init__(self, once_up):
        self.once_up = once_up

    async def ready(self, account):
        return None

    async def take(self, messages, cursor=None):
        if messages:
            raise OSError(messages[0].text)
        self.once_up()


async def test_what_could_not_be_stored_comes_again(platform):
    who, adapter = platform.person(), made(platform, client_id="full")
    for once_up in (lambda: platform.say(who, "keep me"), lambda: None):
        with trio.fail_after(20), pytest.raises(OSError, match="keep me"):
            await adapter.run(Full(once_up))


async def test_what_the_acl_refuses_is_not_taken_for_sent(platform):
    adapter = made(platform, client_id="refused", publish_topic="other/{client_id}")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(adapter.run, Full(lambda: None))
        for name, why in (("p0", "Not authorized"), ("a/b", "level"), ("#", "level")):
            with pytest.raises(Rejected, match=why):
                await adapter.send(Address(name), Chunk("k", "x", None))
        nursery.cancel_scope.cancel()


async def test_the_certificate_and_the_login_are_checked(platform):
    with pytest.raises(ssl.SSLCertVerificationError):
        await made(platform, tls_ca_certs=None).check()
    with pytest.raises(Failure, match="Not authorized"):
        await made(platform, password="wrong").check()
    assert await made(platform, tls_enabled=False, port=platform.port).check() == "paw"


@pytest.mark.parametrize(
    ("heard", "told"),
    [
        ("a/+", "a/{client_id}"),
        ("a/+/in", "a/out/{client_id}"),
        ("a/#", "b/{client_id}"),
        ("a/+/+", "b/{client_id}"),
        ("a/+", "{client_id}/b/c"),
        ("a/+", "b"),
    ],
)
def test_topics_that_could_loop_or_name_no_sender_are_refused(heard, told):
    with pytest.raises(ValueError, match="_topic"):
        MqttOptions(host="localhost", subscribe_topic=heard, publish_topic=told)
