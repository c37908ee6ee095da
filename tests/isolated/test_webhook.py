import pytest

from tests.channels import webhook
from tests.channels.suite import Conformance
from tests.channels.webhook import OTHER
from tests.support.model import script
from tests.support.outside import until


@pytest.fixture(scope="module")
def platform():
    with webhook.served() as served:
        yield served


def message(who, text, **more):
    return {"type": "message", "data": {"sender": who, "text": text, **more}}


class TestWebhook(Conformance):
    @pytest.fixture(autouse=True)
    def aimed(self, stage, platform):
        platform.paw = stage.paw

    def test_every_refusal_looks_the_same(self, stage, platform):
        said, signed = message(who := stage.owner(), "forged words"), platform.signed
        wrong = [
            {"json": said},
            signed(said, secret=OTHER),
            signed(said, age_s=310),
            signed(said, age_s=-310),
            signed(said, own="a.1"),
            signed(message(who, "other words")) | {"content": signed(said)["content"]},
        ]
        answers = [platform.post(request) for request in wrong]
        answers += [platform.post(signed(said), path) for path in ("default/no", "no/webhook")]
        assert {(each.status_code, each.text) for each in answers} == {(401, answers[0].text)}
        assert min(each.elapsed.total_seconds() for each in answers) >= 0.25
        assert stage.settled(who) == []
        assert not stage.was_asked("forged words")

    def test_one_right_signature_among_several_is_enough(self, stage, platform):
        request = platform.signed(message(who := stage.owner(), script("rotated"), thread="t"))
        headers = request["headers"]
        headers["webhook-signature"] = f"v1,AAAA v1a,AAAA {headers['webhook-signature']}"
        assert platform.post(request).status_code == 202
        stage.hears(who, "rotated")
        data = list(platform.events.values())[-1]
        assert (data["thread"], data["reply_to"]) == ("t", headers["webhook-id"])

    def test_what_is_signed_but_no_message_is_explained(self, stage, platform):
        stage.settled(who := stage.owner())
        odd = [message(who, " "), message(who, "x", grup="g"), message(who, "x", group=f"@{who}")]
        requests = [platform.signed(body) for body in (b"\xff", b"[" * 100_000, *odd)]
        headers, body = platform.latest
        own = {"content": body, "headers": {k: v for k, v in headers.items() if "webhook" in k}}
        assert {platform.post(request).status_code for request in (*requests, own)} == {422}

    @pytest.mark.parametrize("path", ["default/webhook", "no/no"])
    def test_a_large_body_is_refused_before_it_ends(self, stage, path):
        head, size = f"POST /api/webhooks/{path} HTTP/1.1\r\nHost: localhost\r\n", 4 * 2**20 + 1
        chunked = f"Transfer-Encoding: chunked\r\n\r\n{size:x}\r\n{'x' * size}"
        for rest in (f"Content-Length: {size}\r\n\r\n", chunked):
            with stage.paw.connect() as link:
                link.sendall((head + rest).encode())
                assert link.recv(100).startswith(b"HTTP/1.1 413")

    def test_a_retry_has_the_same_id_and_no_redirect_is_followed(self, stage, platform):
        stage.settled(who := stage.owner())
        platform.calls.clear()
        platform.upsets += [(307, {"Location": "/elsewhere"}), (429, {"Retry-After": "1"})]
        platform.say(who, script("third time"))
        until(lambda: "No redirect" in stage.health()["error"])
        stage.hears(who, "third time")
        assert platform.calls == [("/answers/", platform.calls[0][1])] * 3

    def test_a_weak_secret_is_refused_and_answers_may_have_their_own(self, stage, platform):
        def put(**keys):
            return stage.paw.http.put("/api/config/channels/webhook", json=keys)

        assert "random bytes" in put(secret="whsec_short").text
        assert put(secret=OTHER, url_secret=webhook.SECRET).is_success
        request = platform.signed(message(who := platform.person(), "hello"), secret=OTHER)
        assert platform.post(request).status_code == 202
        stage.hears(who, "pairing code")
