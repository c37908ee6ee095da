"""Config files as people type them: the same result, or a message with file, line and cause."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paw.errors import Invalid
from paw.home import yamlfile
from paw.home.config import AgentConfig, Config, documented_keys

SECRET = "sk-hunter2"
AGENT = "name: Zoë\nenabled: false\ncontext_tokens: 128000\ntools:\n  read_file: true\n"
PROVIDER = "providers:\n  a:\n    base_url: http://a.invalid/v1\n"


def parse(text, schema=AgentConfig):
    return yamlfile.parse(
        Path("f.yaml"), text if isinstance(text, bytes) else text.encode(), schema
    )


def refusal(text, schema=AgentConfig):
    with pytest.raises(Invalid) as caught:
        parse(text, schema)
    return str(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + AGENT,
        AGENT.replace("\n", "\r\n"),
        AGENT.replace("\n", "\r"),
        AGENT.replace("\n", "  \n\n").rstrip(),
        f"# mine\n---\n{AGENT}---\n",
        AGENT.replace("context_tokens", "Context-Tokens").replace("read_file", "READ FILE"),
        AGENT.replace("false", "No").replace("true", "YES"),
        AGENT.replace("false", "off").replace("true", '"on"'),
        *(AGENT.replace("128000", n) for n in ("128k", "128 K", "128,000", "128_000", "128 000")),
        AGENT + '  edit_file:\nmodel: ""\ndescription: ~\nfeatures:\n  -\nmax_iterations: " "\n',
        json.dumps(parse(AGENT).model_dump(), indent="\t"),
    ],
)
def test_other_ways_to_type_a_file_mean_the_same(text):
    assert parse(text).model_dump(exclude_defaults=True) == {
        "name": "Zoë",
        "enabled": False,
        "context_tokens": 128_000,
        "tools": {"read_file": True},
    }


@pytest.mark.parametrize("name", ["007", "1.10", "0x1F", "true", "No", "2024-13-01", "12:30", "="])
def test_text_is_never_taken_for_a_number_or_a_date(name):
    assert parse(f"name: {name}").name == name


def test_values_are_brought_into_one_form():
    config = parse(
        "model: Open-Router:Qwen/Qwen3:free\ntimezone: america/new york\n"
        "providers:\n  Open-Router:\n    base_url: https://a.invalid/v1/chat/completions/\n"
        "server:\n  allowed_hosts: A.lan, https://b.lan:8443/\n"
        "  allowed_origins: https://c.lan:3000/app\n",
        Config,
    )
    assert (config.model, config.timezone) == ("open_router:Qwen/Qwen3:free", "America/New_York")
    assert config.providers["open_router"].base_url == "https://a.invalid/v1"
    assert config.server.allowed_hosts == ("a.lan", "b.lan")
    assert config.server.allowed_origins == ("https://c.lan:3000",)
    assert parse("approval_level: OFF").approval_level == "off"
    assert parse(json.dumps({"name": "🐾"})).name == "🐾"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("tools:\n\tread_file: no", 3, "a tab"),
        ("tools:\n\xa0\xa0name: x", 3, "plain spaces"),
        ("name:\xa0a\nenabled: no", 2, "no-break space"),
        ("name: a\nname: b", 3, "twice"),
        ("Name: a\nname: b", 3, "twice"),
        ("tools:\n  read_file: yes\n  Read-File: no", 4, "twice"),
        ("name: a\nmax_iteration: 5", 3, "did you mean max_iterations?"),
        ("max_iterations: 1.000", 2, "whole number"),
        ("max_iterations: true", 2, "whole number"),
        ("context_tokens: 12,80", 2, "whole number"),
        ("context_tokens: 5", 2, "1024"),
        ("enabled: maybe", 2, "boolean"),
        ("model: gpt-5", 2, "provider:model"),
        ("model: “openai:gpt-5”", 2, "provider:model"),
        ("features: [a,\nname: b\n", 2, "expected ',' or ']'"),
        ('name: "a\nmodel: b\n', 2, "quoted"),
        ("description: note: this", 2, "quote text"),
        ("features:\n  - a\n  - [b]", 4, "string"),
        ("tools: read_file", 2, "key: value"),
        ("name = a", 2, "key: value"),
        ("name: a\n---\nname: b", 4, "second document"),
        ("name: a\x1b", 2, "control character"),
        ("version: 2\nnovelty: 1", 2, "only version 1"),
    ],
)
def test_a_mistake_is_named_with_its_line(text, line, cause):
    message = refusal(f"# mine\n{text}")
    assert message.startswith(f"f.yaml, line {line}: ")
    assert cause in message


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("utf-16", 1)])
def test_another_encoding_is_refused_and_not_guessed(encoding, line):
    assert f"line {line}: not UTF-8" in refusal("# mine\nname: Zoë".encode(encoding))


@pytest.mark.parametrize(
    "line",
    [
        f"    api_key: {SECRET}",
        f"    api_key:{SECRET}",
        f"    api_key: '{SECRET}",
        f"    api_key: *{SECRET}",
        f"    api_key: !{SECRET}",
        f"    api_key: !!int {SECRET}",
        f"    api_key: [{SECRET}]",
        f"    apikey: {SECRET}",
        f"    api_key: {SECRET}\n    api_key: {SECRET}",
        f"  b: {{api_key:{SECRET}}}",
        f"  b: {{base_url: 'http://me:{SECRET}@b.invalid'}}",
        f"  b: {{base_url: 'http://me:{SECRET}/v1'}}",
        f"  b: {{base_url: 'http://b.invalid/v1?key={SECRET}'}}",
        f"timezone: {SECRET}",
        f"model: {SECRET}",
    ],
)
def test_no_message_echoes_a_value(line):
    message = refusal(PROVIDER + line, Config)
    assert re.match(r"f\.yaml, line [45]: ", message)
    assert "hunter2" not in message


def laughs(levels):
    rows = (f"- &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(levels))
    return "name: &a0 x\napproval_level:\n" + "".join(rows)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#" * 256_001, "larger than 256,000 bytes"),
        ("name: " + "[" * 200_000, "nested too deeply"),
        ("name:\n" + "- " * 100_000, "nested too deeply"),
        ("features: [" + "a," * 100_000 + "]", "more than 30,000 values"),
        (laughs(30), "more than 30,000 values"),
        ("features: &a [*a]", "names no anchor"),
    ],
    ids=lambda value: value[:20],
)
def test_limits(text, cause):
    assert cause in refusal(text)


PIECES = [
    *"\n\t -?:,[]{}#&*!|>'\"%\\",
    ": ",
    "\n  ",
    "---",
    "<<",
    "name",
    "tools",
    "a",
    "%YAML 1.3",
]


@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join) | st.binary(max_size=20))
def test_any_file_is_read_or_refused_by_name(text):
    try:
        parse(text)
    except Invalid as error:
        assert str(error).startswith("f.yaml")  # noqa: PT017


def test_every_key_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()
    for file, key, _ in documented_keys():
        assert f"| `{key}` |" in manual.partition(f"\n## {file}\n")[2].partition("\n## ")[0]
