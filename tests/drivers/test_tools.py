"""A server's tools as the model sees them: names, schemas and results."""

import base64
import io
import json
import re
from pathlib import Path

import jsonschema
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paw.api import mcp
from paw.drivers import catalog, schemas
from paw.drivers.port import Capability
from tests.support.driven import eventually
from tests.support.vendors import VENDORS

TEXT, NUMBER = {"type": "string"}, {"type": "number"}
ONE_OF = {
    "oneOf": [
        {"type": "object", "properties": {"id": TEXT, "a": TEXT}, "required": ["id", "a"]},
        {"type": "object", "properties": {"id": NUMBER, "b": TEXT}, "required": ["id"]},
    ]
}
OWN_REF = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "properties": {
        "from": {"type": "array"},
        "to": {"$ref": "#/properties/from"},
        "next": {"$ref": "#"},
    },
}
FAR_REF = {"type": "object", "properties": {"a": {"$ref": "https://example.org/a.json"}}}


async def test_m4_odd_names_are_made_legal_and_mapped_back(driven):
    odd = [
        "System Information",
        "System_Information",
        "system_information",
        "天气",
        "温度",
        "x" * 200,
    ]
    driven.cards(one=driven.server("one", own=odd).card)
    async with driven.running():
        for tool in await driven.api(mcp.list_tools, "one"):
            assert json.loads(await driven.call(tool.paw_name)) == {tool.name: {}}
            odd.remove(tool.name)
    assert odd == []


@given(st.lists(st.text(max_size=80) | st.sampled_from(["a b", "a_b", "A_B", "a.b"]), unique=True))
def test_m4_names_are_legal_and_distinct_whatever_their_order(names):
    listed = [Capability(name, "", {}) for name in names]
    named = catalog.named("s" * 40, listed)
    assert named == catalog.named("s" * 40, listed[::-1])
    assert len({name.lower() for name in named}) == len(names)
    assert all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name) for name in named)


@pytest.mark.parametrize("protocol", VENDORS)
async def test_m5_pinned_schemas_are_adapted_and_a_hopeless_one_is_withheld(driven, protocol):
    vendor = VENDORS[protocol]()
    url = f"http://m.invalid/{'v1beta' if protocol == 'gemini' else 'v1'}"
    provider = {"protocol": protocol, "base_url": url, "api_key": "${KEY}"}
    driven.model.transport = vendor.transport
    driven.environment |= {"KEY": "a-key", "PAW_MODEL": "v:scripted"}
    driven.configure(json.dumps({"providers": {"v": provider}}), agent=None)
    given_ = {"choice": ONE_OF, "move": OWN_REF, "far": FAR_REF}
    tools = [
        {"name": name, "inputSchema": {"type": "object"} | each} for name, each in given_.items()
    ]
    pinned = {"pinned_tools": [f"one__{name}" for name in given_]}
    driven.cards(more=pinned, one=driven.server("one", own=[], tools=tools).card)
    async with driven.running():
        assert await driven.call("one__far", a=None) == '{"far": {"a": null}}'
        withheld = {
            t.name: t.withheld for t in await driven.api(mcp.list_tools, "one") if t.withheld
        }
    assert list(withheld) == ["far"]
    assert vendor.refused == []
    sent = json.dumps(json.loads(vendor.bodies[0])["tools"])
    assert [f'"one__{name}"' in sent for name in given_] == [True, True, False]
    assert not re.search(r"oneOf|\$ref|\$schema", sent)


async def test_m5_a_schema_without_a_type_at_its_top_costs_no_other_tool(driven):
    tools = [{"name": "choice", "inputSchema": ONE_OF}]
    driven.cards(one=driven.server("one", tools=tools).card)
    async with driven.running():
        assert await driven.call("one__echo") == '{"echo": {}}'
        assert await driven.call("one__choice", id=1) == '{"choice": {"id": 1}}'


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (ONE_OF, [{"id": "x", "a": "y"}, {"id": 1}], [{}, {"id": []}]),
        (OWN_REF, [{"to": [1], "next": {"next": {"to": []}}}], [{"to": 1}]),
        (
            {"allOf": [{"properties": {"a": {"const": 1}}, "required": ["a"]}]},
            [{"a": 1}],
            [{"a": 2}, {}],
        ),
    ],
)
def test_an_adapted_schema_takes_what_the_original_does(schema, good, bad):
    adapted = schemas.portable(schema)
    assert set(adapted) == {"type", "properties", "required"}
    check = jsonschema.Draft202012Validator(adapted).is_valid
    assert [check(each) for each in good + bad] == [True] * len(good) + [False] * len(bad)


def test_a_schema_that_would_explode_is_refused():
    steps = {
        f"d{n}": {"properties": {k: {"$ref": f"#/$defs/d{n + 1}"} for k in "ab"}} for n in range(18)
    }
    with pytest.raises(ValueError, match="too large"):
        schemas.portable({"$defs": steps | {"d18": TEXT}, "$ref": "#/$defs/d0"})


async def test_twenty_servers_with_300_tools_add_little_to_the_prompt(driven):
    tools = [
        {"name": f"manage_the_thing_{n}", "description": f"Does job{n}. " * 40} for n in range(15)
    ]
    cards = {
        f"server_number_{n}": driven.server(f"s{n}", own=[], tools=tools).card for n in range(20)
    }
    async with driven.running():
        await driven.ask("hello", "first")
        await driven.ask("hello", "without")
        driven.cards(**cards)
        await driven.ask("hello", "with")
        without, with_ = map(len, driven.model.bodies[-2:])
        assert 400 < with_ - without <= 3000
        found = await driven.call("find_tools", query="job7 server_number_13")
        assert json.loads(found.splitlines()[0])["name"] == "server_number_13__manage_the_thing_7"
        wrapped = {"name": "server_number_13__manage_the_thing_7", "arguments": {"a": 1}}
        assert await driven.call("call_tool", **wrapped) == '{"manage_the_thing_7": {"a": 1}}'


async def test_a_changed_list_is_followed(driven):
    server = driven.server("one")
    driven.cards(one=server.card)
    async with driven.running():
        await driven.call("one__pid")
        server.behave(own=["change", "new"])
        await driven.call("one__change")

        async def has_two():
            return (await driven.status("one")).tool_count == 2

        await eventually(has_two)
        assert await driven.call("one__new") == '{"new": {}}'
        assert "There is no tool" in await driven.call("one__pid")
    assert len(server.logged("start")) == 1


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.parametrize(
    ("result", "shown"),
    [
        ({"content": [], "structuredContent": {"a": "ü"}}, '{"a": "ü"}'),
        ({"content": [text('{"a":1}')], "structuredContent": {"a": 1}}, '{"a":1}'),
        ({"content": [text("5")], "structuredContent": {"result": "5"}}, "5"),
        (
            {"content": [text("Found one.")], "structuredContent": {"id": 7}},
            'Found one.\n{"id": 7}',
        ),
        (
            {"content": [{"type": "resource", "resource": {"uri": "a:b", "text": "c"}}]},
            "[Resource a:b]\nc",
        ),
        ({"content": [{"type": "resource_link", "uri": "a:b", "name": "n"}]}, "[Resource a:b] n"),
        ({"content": [text("No such row.")], "isError": True}, "No such row."),
        ({"content": []}, "It gave no output."),
    ],
)
async def test_results_become_text(driven, result, shown):
    driven.cards(one=driven.server("one").card)
    async with driven.running():
        assert await driven.call("one__give", **result) == shown


async def test_an_image_is_shown_and_another_file_is_saved_under_a_safe_name(driven):
    PIL.Image.new("RGB", (8, 8), "red").save(image := io.BytesIO(), "png")
    picture = {
        "type": "image",
        "mimeType": "image/png",
        "data": base64.b64encode(image.getvalue()).decode(),
    }
    blob = {"uri": "file:///x/..", "mimeType": "application/pdf", "blob": "JVBERg=="}
    driven.cards(one=driven.server("one").card)
    async with driven.running():
        said = await driven.call(
            "one__give", content=[picture, {"type": "resource", "resource": blob}]
        )
    saved = Path(re.search(r"Saved as (.*)\]", str(said))[1])
    assert (saved.read_bytes(), saved.name, saved.parents[2]) == (b"%PDF", "file.pdf", driven.files)
    assert b'"image_url"' in driven.model.bodies[-1]


async def test_an_unreadable_result_is_an_error_and_the_server_goes_on(driven):
    server = driven.server("one")
    driven.cards(one=server.card)
    async with driven.running():
        assert "cannot be read" in await driven.call("one__give", isError=[])
        assert [await driven.call("one__pid")] == server.logged("start")
