"""Keys are stored encrypted, and go to their own provider only."""

import base64
import logging

import pytest
from cryptography.fernet import Fernet

from paw.errors import Invalid, NotFound, TooLarge
from paw.home.secrets import Secrets

KEY = "sk-correct-horse"
PROVIDERS = """\
providers:
  a:
    base_url: http://a.invalid/v1
    api_key: ${A_KEY}
  b:
    base_url: http://b.invalid/v1
"""


@pytest.fixture
def store(inside):
    inside.configure(PROVIDERS, None)
    inside.environment["PAW_MODEL"] = "a:m"
    (secrets := Secrets(inside.home)).set("A_KEY", f" {KEY}\r\n")
    return secrets


def test_secrets_are_set_listed_and_deleted(store):
    store.set("OTHER", "pässword")
    assert store.names() == ["A_KEY", "OTHER"]
    assert [store.get(name) for name in ("A_KEY", "OTHER", "NONE")] == [KEY, "pässword", None]
    store.delete("OTHER")
    with pytest.raises(NotFound):
        store.delete("OTHER")
    for name, value in (("a-b", "x"), ("../x", "x"), ("A", " \n"), ("A", "x" * 65_537)):
        with pytest.raises((Invalid, TooLarge)):
            store.set(name, value)
    assert store.names() == ["A_KEY"]


def test_only_the_owner_can_read_the_store(inside, store):
    modes = {path.name: path.stat().st_mode & 0o777 for path in inside.home.secrets.iterdir()}
    assert modes == {"key": 0o600, "store.json": 0o600}
    assert inside.home.secrets.stat().st_mode & 0o777 == 0o700


async def test_a_key_that_a_provider_quotes_reaches_no_user_log_or_file(inside, store, caplog):
    caplog.set_level(logging.DEBUG)
    quote = b'{"error": {"message": "%bBad key %b"}}' % (b"." * 575, KEY.encode())
    inside.model.respond = lambda *_: (401, {}, [(0, quote)])
    async with inside.running():
        told = await inside.ask("hello")
        seen = str([told, await inside.ask("/status"), inside.tree.snapshot(), caplog.text])
    assert "Bad key ***" in told.response["error"]["message"]
    assert KEY[:6] not in seen
    on_disk = b"".join(path.read_bytes() for path in inside.home.root.rglob("*") if path.is_file())
    assert KEY.encode() not in on_disk
    assert base64.b64encode(KEY.encode())[:16] not in on_disk


async def test_a_key_goes_only_to_its_provider_and_a_new_one_applies_at_once(inside, store):
    inside.environment |= {"A_KEY": "sk-from-env", "OPENAI_API_KEY": "sk-openai"}
    async with inside.running():
        await inside.ask("stored")
        store.set("A_KEY", "sk-new")
        await inside.ask("changed")
        store.delete("A_KEY")
        await inside.ask("from the environment")
        await inside.ask("/model b:m")
        await inside.ask("no key")
    sent = [(headers["host"], headers.get("authorization")) for headers in inside.model.headers]
    assert sent == [
        *(("a.invalid", f"Bearer {key}") for key in (KEY, "sk-new", "sk-from-env")),
        ("b.invalid", None),
    ]


async def test_a_redirect_does_not_carry_the_key_elsewhere(inside, store):
    asked = []

    def respond(url, *_):
        asked.append(url.host)
        return 307, {"Location": "http://b.invalid/v1/chat/completions"}, []

    inside.model.respond = respond
    async with inside.running():
        assert "HTTP 307" in (await inside.ask("hello")).response["error"]["message"]
    assert asked == ["a.invalid"]


@pytest.mark.parametrize(
    ("file", "content", "advice"),
    [
        ("key", None, "Restore it"),
        ("key", b"half", "Restore it"),
        ("key", Fernet.generate_key(), "does not decrypt A_KEY"),
        ("store.json", None, "paw secrets set A_KEY"),
        ("store.json", b'{"version": 1, "val', "is damaged"),
        ("store.json", b'{"version": 2, "entries": []}', "newer paw"),
    ],
    ids=["no key", "cut key", "other key", "no store", "cut store", "newer store"],
)
async def test_a_turn_says_what_is_wrong_with_the_store(inside, store, file, content, advice):
    (path := inside.home.secrets / file).unlink()
    if content:
        path.write_bytes(content)
    async with inside.running():
        assert advice in (await inside.ask("hello")).response["error"]["message"]
    assert inside.model.requests == []


def test_a_lost_key_is_not_replaced_while_it_could_be_restored(inside, store):
    saved = (key := inside.home.secrets / "key").read_bytes()
    key.unlink()
    with pytest.raises(Invalid, match="Restore it"):
        store.set("OTHER", "x")
    assert not key.exists()
    key.write_bytes(saved)
    assert store.get("A_KEY") == KEY


def test_a_newer_store_is_not_written_over(inside, store):
    (path := inside.home.secrets / "store.json").write_text(newer := '{"version":2,"values":{}}')
    with pytest.raises(Invalid, match="newer paw"):
        store.set("OTHER", "x")
    assert path.read_text() == newer


async def test_a_key_that_no_header_can_hold_is_refused_unquoted(inside, store):
    store.set("A_KEY", f"{KEY}\nsecond line")
    async with inside.running():
        message = (await inside.ask("hello")).response["error"]["message"]
    assert message == "A_KEY holds characters that no API key has. Set it again."
