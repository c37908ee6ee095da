"""An edit changes its own key, and leaves the rest of the file as it was written."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paw.errors import Invalid
from paw.home import yamlfile
from paw.home.config import AgentConfig, Config

MINE = """\
# 1 mine
---
Model: 'a:one'    # 2 cheap

providers:
    a:   # 3 at work
        base_url: "http://a.invalid/v1"
        api_key: ${A_KEY}
        # 4 timeout_s: 5
server:
    allowed-hosts:
    - x.lan  # 5 old
    # 6 more
    - y.lan

# 7 where I live
timezone: Europe/Berlin
"""
FLOW = """{ # 1
  model: 'a:one' # 2
  , server: {allowed_hosts: [x.lan, # 3
      y.lan], }, # 4
  timezone: , providers: {a: {base_url: "http://a.invalid/v1"}} # 5
}"""
SHARED = (
    "providers:\n  a: &x\n    base_url: http://a\n    api_key: ${K}\n  b: *x\n  c:\n    <<: *x\n"
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "config.yaml"


def edited(path, text, changes, schema=Config):
    path.write_bytes(text.encode())
    assert yamlfile.edit(path, schema, changes) == yamlfile.load(path, schema)
    return path.read_bytes().decode()


@pytest.mark.parametrize(
    ("changes", "old", "new"),
    [
        ({"model": "b:it's"}, "'a:one'", "'b:it''s'"),
        ({"model": None}, "Model: 'a:one'    ", ""),
        ({"timezone": None}, "timezone: Europe/Berlin\n", ""),
        ({"active_agent": "null"}, "Berlin\n", 'Berlin\nactive_agent: "null"\n'),
        ({"providers.A.base-url": "http://b"}, '"http://a.invalid/v1"', '"http://b"'),
        ({"providers.a.timeout_s": 9}, "${A_KEY}\n", "${A_KEY}\n        timeout_s: 9\n"),
        (
            {"providers.b.base_url": "http://b"},
            "KEY}\n",
            "KEY}\n    b:\n      base_url: http://b\n",
        ),
        ({"active_agent": None, "server.allowed_origins": None}, "", ""),
        (
            {"server.allowed_hosts": ["z.lan"]},
            "allowed-hosts:\n    - x.lan  # 5 old\n    # 6 more\n    - y.lan",
            '# 5 old\n    # 6 more\n    allowed-hosts: ["z.lan"]',
        ),
    ],
)
@pytest.mark.parametrize(("mark", "ending"), [("", "\n"), ("\ufeff", "\r\n")])
def test_only_the_changed_key_is_rewritten(path, changes, old, new, mark, ending):
    before, after = (mark + text.replace("\n", ending) for text in (MINE, MINE.replace(old, new)))
    assert edited(path, before, changes) == after


@pytest.mark.parametrize("text", ["", "# a {}\n\n  # b\n", "# a", "--- # a\n", "model: a:b"])
def test_a_key_is_added_after_what_is_there(path, text):
    lines = edited(path, text, {"timezone": "UTC"}).splitlines()
    assert lines == [*text.splitlines(), "timezone: UTC"]


@pytest.mark.parametrize("indent", [None, 2])
def test_json_stays_json(path, indent):
    text = json.dumps(
        {"model": "a:b", "server": {}, "version": 1, "timezone": "UTC"}, indent=indent
    )
    changes = {"model": None, "timezone": None, "active_agent": "x", "server.allowed_hosts": ["h"]}
    result = edited(path, text, changes)
    expected = {"server": {"allowed_hosts": ["h"]}, "version": 1, "active_agent": "x"}
    assert list(json.loads(result).items()) == list(expected.items())
    assert ("\n" in result) == bool(indent)


def test_an_edit_through_an_alias_leaves_the_anchor_alone(path):
    changes = {"providers.b.base_url": "http://b", "providers.c.api_key": None}
    assert edited(path, SHARED, changes).startswith(SHARED.partition("  b:")[0])
    providers = yamlfile.load(path, Config).providers.values()
    assert [(p.base_url, p.api_key) for p in providers] == [
        ("http://a", "${K}"),
        ("http://b", "${K}"),
        ("http://a", None),
    ]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"timezone": "UTC", "model": "gpt"}, "config.yaml: model: write a model as"),
        ({"modle": None}, "did you mean model?"),
        ({"providers.a": None}, "names no anchor"),
        ({"providers.a.api_key": "sk-plain"}, "paw secrets set"),
        ({"providers.a.base_url.port": 1}, "no keys of its own"),
        ({"a." * 5000: 1}, "nested too deeply"),
        ({"active_agent": "x" * 300_000}, "larger than"),
    ],
)
def test_a_refused_edit_writes_nothing(path, changes, cause):
    with pytest.raises(Invalid, match=re.escape(cause)):
        edited(path, SHARED, changes)
    assert path.read_text() == SHARED


def test_an_edit_can_repair_a_wrong_key(path):
    assert edited(path, "modle: a:b # why\n", {"modle": None}) == "# why\n"


def test_a_link_stays_a_link_and_keeps_its_mode(path, tmp_path):
    (real := tmp_path / "dotfile").touch()
    real.chmod(0o640)
    path.symlink_to(real)
    yamlfile.edit(path, Config, {"timezone": "UTC"})
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("timezone: UTC\n", 0o640)


def test_edits_at_the_same_time_all_arrive(path):
    def switch(number):
        yamlfile.edit(path, AgentConfig, {f"tools.t{number}": True})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(switch, range(12)))
    assert len(yamlfile.load(path, AgentConfig).tools) == 12


def test_values_from_the_command_line(path):
    typed = {"name": "007", "enabled": "no", "context_tokens": "32k", "features": "[a, b]"}
    edited(path, "", {key: yamlfile.value_of(text) for key, text in typed.items()}, AgentConfig)
    agent = yamlfile.load(path, AgentConfig)
    assert (agent.name, agent.enabled, agent.context_tokens) == ("007", False, 32_000)
    assert agent.features == ("a", "b")
    with pytest.raises(Invalid, match="expected ',' or ']'"):
        yamlfile.value_of("[a, b")


@given(
    text=st.text(st.sampled_from("a :#-,'\"\n\\{$") | st.characters(codec="utf-8")),
    old=st.sampled_from(["", "a", "'a'", '"a"', "|\n  a\n  # b\n", ">-\n  a", "a\n  b", "&x a"]),
)
def test_any_text_is_read_back_as_it_was_set(tmp_path_factory, text, old):
    path = tmp_path_factory.getbasetemp() / "agent.yaml"
    result = edited(path, f"description: {old}\n# c\nname: n\n", {"description": text}, AgentConfig)
    assert yamlfile.load(path, AgentConfig) == AgentConfig(description=text, name="n")
    assert result.endswith("\n# c\nname: n\n")


CHANGES = [
    ("model", "b:two"),
    ("timezone", "UTC"),
    ("server", {"allowed_hosts": ["q.lan"]}),
    ("server.allowed_hosts", ["z.lan"]),
    ("server.allowed_origins", ["http://o.lan"]),
    ("providers", {"c": {"base_url": "http://c", "api_key": "${C}"}}),
    ("providers.a", {"base_url": "http://new"}),
    ("providers.b", {"base_url": "http://b", "timeout_s": 5}),
]


@settings(max_examples=60)
@given(
    text=st.sampled_from([MINE, FLOW, ""]),
    steps=st.lists(st.tuples(st.sampled_from(CHANGES), st.booleans()), min_size=1, max_size=5),
)
def test_edits_act_as_on_a_dictionary_and_keep_every_comment(tmp_path_factory, text, steps):
    path, comments = tmp_path_factory.getbasetemp() / "config.yaml", re.findall("#.*", text)
    for (key, value), remove in steps:
        node = expected = yamlfile.parse(path, text.encode(), Config).model_dump()
        *parents, last = key.split(".")
        for name in parents:
            node = node[name]
        node[last] = None if remove else value
        text = edited(path, text, {key: node[last]})
        assert yamlfile.load(path, Config) == Config.model_validate(expected)
        assert re.findall("#.*", text) == comments
