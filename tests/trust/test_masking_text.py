"""Secrets in what the model says and writes."""

import base64
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from paw.home.masking import Mask
from paw.home.secrets import Secrets
from tests.support.model import script
from tests.tools.helpers import contents, fill, use

SECRET = "correct horse battery"


async def test_a_secret_that_comes_in_several_tokens_is_masked_in_the_stream(inside):
    Secrets(inside.home).set("K", SECRET)
    async with inside.running():
        told = await inside.ask(script({"text": f"A correct one is {SECRET} ok", "delay": 0.1}))
    assert told.streamed == told.text == "A correct one is [secret K] ok"


@example(["abab", "c", "abab", "c", "abab"])
@given(st.lists(st.sampled_from(["abab", "ab", "a", "c", "ca", "b", " "]), max_size=20))
def test_masking_in_pieces_gives_the_start_of_masking_the_whole(pieces):
    mask, shown, held = Mask({"K": "ababcaba"}), "", ""
    for piece in pieces:
        text, held = mask.split(held + piece)
        shown += text
    assert "ababcaba" not in shown
    assert shown + mask(held) == mask("".join(pieces))


async def test_a_masked_value_cannot_be_written_back_over_the_real_one(inside):
    Secrets(inside.home).set("K", SECRET)
    fill(inside.files, {".env": f"KEY={SECRET}\nPORT=1\n"})
    async with inside.running():
        seen = await use(inside, "read_file", file_path=".env")
        assert "[secret K]" in await use(
            inside, "write_file", "error", file_path=".env", content=seen
        )
        await use(inside, "edit_file", file_path=".env", old_text="PORT=1", new_text="PORT=2")
    assert contents(inside.files) == {".env": f"KEY={SECRET}\nPORT=2\n"}


async def test_a_weak_password_of_some_other_program_garbles_nothing(inside):
    inside.environment["DB_PASSWORD"] = "postgres"
    fill(inside.files, {"a": "image: postgres"})
    async with inside.running():
        assert await use(inside, "read_file", file_path="a") == "image: postgres"


def test_a_secret_that_is_a_plain_word_leaves_the_protocol_whole():
    frame = b'{"status":"completed"}'
    assert Mask({"K": "completed"}).json(frame) == frame


@pytest.mark.parametrize("before", ["", "a:", "user:", "x"])
def test_a_secret_is_masked_in_base64_at_any_offset_and_in_urls(before):
    mask = Mask({"K": (secret := "c0rrect horse/battery!")})
    encoded = base64.b64encode(f"{before}{secret}".encode()).decode()
    for form in (encoded, quote(secret), quote_plus(secret)):
        assert "[secret K]" in mask(form)
