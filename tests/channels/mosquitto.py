"""Real Mosquitto over TLS, with a login for each person and the ACL that the docs give."""

import itertools
import json
import subprocess
from collections import defaultdict
from contextlib import closing, contextmanager

from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5

from tests.channels import servers
from tests.channels.suite import Platform, Seen
from tests.support.outside import until

PASSWORD = "the-broker-password"
ACL = """
pattern write paw/in/%u
pattern read paw/out/%u

user paw
topic read paw/in/+
topic write paw/out/+
"""
CONFIG = """
log_dest none
set_tcp_nodelay true
password_file passwords
acl_file acl
listener {plain} 127.0.0.1
listener {port} 127.0.0.1
certfile server.pem
keyfile server.pem
"""


class Broker(Platform):
    name, limit = "mqtt", 16_000
    can = frozenset(("pairing", "redelivery", "offline"))

    def __init__(self, port):
        self.port, self.numbers = port, itertools.count()
        self.clients, self.heard = {}, defaultdict(list)

    def person(self):
        who, subscribed = f"p{len(self.clients)}", []
        client = self.clients[who] = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
        client.username_pw_set(who, PASSWORD)
        client.on_message = lambda _c, _u, message: self.heard[who].append(message)
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.connect("127.0.0.1", self.port)
        client.subscribe(f"paw/out/{who}", 1)
        client.loop_start()
        until(lambda: subscribed)
        return who

    def say(self, who, text):
        self.last = who, json.dumps({"text": text, "id": next(self.numbers)})
        self.again()

    def again(self):
        self.publish(*self.last)

    def publish(self, who, payload, *, to=None, retain=False):
        self.clients[who].publish(f"paw/in/{to or who}", payload, 1, retain).wait_for_publish(10)

    def seen(self, where):
        return [Seen(message.payload.decode()) for message in self.heard[where]]

    def drop(self):
        self.wire.cut()


@contextmanager
def served():
    mosquitto, port = servers.program("mosquitto"), servers.free_port()
    platform = Broker(servers.free_port())
    with servers.folder() as root:
        users = ["paw", *(f"p{n}" for n in range(200))]
        (root / "passwords").write_text("".join(f"{user}:{PASSWORD}\n" for user in users))
        subprocess.run([servers.program("mosquitto_passwd"), "-U", root / "passwords"], check=True)
        (root / "acl").write_text(ACL)
        (root / "conf").write_text(CONFIG.format(port=port, plain=platform.port))
        with (
            servers.running(root, port, mosquitto, "-c", "conf"),
            closing(servers.Wire(port)) as platform.wire,
        ):
            platform.keys = {
                "host": "127.0.0.1",
                "port": platform.wire.port,
                "username": "paw",
                "password": PASSWORD,
                "tls_ca_certs": str(root / "ca.pem"),
            }
            platform.wrong = {"password": "wrong"}
            try:
                yield platform
            finally:
                for client in platform.clients.values():
                    client.disconnect()
