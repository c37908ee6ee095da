import base64
import json
import logging
from urllib.parse import quote

import pytest
import trio

from paw.home.masking import KnownSecrets, Mask, MaskingFormatter
from paw.home.secrets import Secrets
from tests.support.features import change
from tests.support.model import script
from tests.trust.test_approvals import asking

__all__ = ["asking"]

VALUE = 'dummy/"value"+0123456'


@pytest.mark.parametrize(
    "form",
    [
        VALUE,
        quote(VALUE, safe=""),
        json.dumps(VALUE)[1:-1],
        base64.b64encode(VALUE.encode()).decode(),
    ],
)
def test_a_value_is_masked_in_its_common_forms(form):
    mask = Mask({"KEY": VALUE})
    assert mask(f"a {form} b") == "a [secret KEY] b"
    assert json.loads(mask.json(json.dumps([form]).encode())) == ["[secret KEY]"]


def test_short_values_and_numbers_in_json_are_left_alone():
    mask = Mask({"A": "true", "B": "12345678"})
    assert mask("true 12345678") == "true [secret B]"
    assert mask.json(b"[true,12345678]") == b"[true,12345678]"


async def test_tool_output_and_audit_are_masked(inside, asking):
    Secrets(inside.home).set("KEY", "dummy-stored")
    inside.environment["SOME_API_KEY"] = "dummy-exported-value"
    (inside.files / "a").write_text("dummy-stored dummy-exported-value")
    calls = [("read_file", {"file_path": "a"}), change("dummy-stored"), ("dummy-stored", {})]
    async with inside.running():
        told = await inside.ask(script({"calls": calls}))
        entries = await asking.audit()
    assert told.results[0]["output"] == "[secret KEY] [secret $SOME_API_KEY]"
    assert "[secret KEY]" in entries[2].target
    assert "dummy" not in repr(entries)


async def test_a_secret_that_is_stored_during_a_turn_is_masked_in_it(inside):
    (inside.files / "a").write_text("dummy-stored")
    async with inside.running():
        await inside.send(script({"calls": [("read_file", {"file_path": "a"})], "wait": 5}))
        await trio.sleep(1)
        Secrets(inside.home).set("KEY", "dummy-stored")
        await trio.sleep(10)
    assert inside.model.requests[-1]["messages"][-1]["content"] == "[secret KEY]"


def test_the_log_is_masked_with_what_is_known_by_then(inside):
    formatter = MaskingFormatter(KnownSecrets(inside.home, {}))
    error = ValueError("dummy-token")
    record = logging.LogRecord("x", 40, "", 0, "%s", ("dummy-stored",), (ValueError, error, None))
    Secrets(inside.home).set("KEY", "dummy-stored")
    assert "[secret KEY]" in formatter.format(record)
    (inside.home.secrets / "token").write_text("dummy-token\n")
    assert "dummy" not in formatter.format(record)
