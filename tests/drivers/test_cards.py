"""Cards as people type and paste them."""

import json

import pytest
from pydantic import ValidationError

from paw.drivers import pasting
from paw.errors import Invalid, TooLarge
from paw.home.cards import Card, without_secrets
from paw.home.config import AgentConfig

GIT = {"command": "uvx", "args": ["mcp-server-git"]}
WITH_SECRETS = [
    (
        {"env": {"GITHUB_PERSONAL_ACCESS_TOKEN": "S3"}},
        {"env": {"GITHUB_PERSONAL_ACCESS_TOKEN": "${X}"}},
    ),
    (
        {"env": {"DATABASE_URI": "postgres://me:S3@db/x"}},
        {"env": {"DATABASE_URI": "postgres://me:${X}@db/x"}},
    ),
    (
        {"env": {"HEADERS": '{"Authorization": "Bearer S3"}'}},
        {"env": {"HEADERS": '{"Authorization": "Bearer ${X}"}'}},
    ),
    ({"args": ["--api-key", "S3", "--port", "1"]}, {"args": ["--api-key", "${X}", "--port", "1"]}),
    *(
        ({place: {name: form.format("S3")}}, {place: {name: form.format("${X}")}})
        for place, name, form in [
            ("env", "AUTH_HEADER", "Bearer {}"),
            ("env", "clientSecret", "{}"),
            ("env", "MYSQL_PASS", "{}"),
            ("env", "SLACK_TOKEN_2", "{}"),
            ("env", "DB", "Server=a;User Id=b;Password={};Encrypt=true"),
            ("env", "DB", "host=a password={} dbname=b"),
        ]
    ),
    ({"args": ["--env=API_KEY=S3"]}, {"args": ["--env=API_KEY=${X}"]}),
    ({"command": "env API_KEY=S3 x"}, {"command": "env API_KEY=${X} x"}),
    ({"command": 'x --token "S3"'}, {"command": 'x --token "${X}"'}),
    ({"args": ["--token=S3"]}, {"args": ["--token=${X}"]}),
    ({"args": "--token S3"}, {"args": "--token ${X}"}),
    ({"args": ["-e", "API_KEY=S3"]}, {"args": ["-e", "API_KEY=${X}"]}),
    (
        {"args": ["--header", "Authorization: Bearer S3"]},
        {"args": ["--header", "Authorization: Bearer ${X}"]},
    ),
    (
        {"url": "https://a.org/mcp?v=1&tavilyApiKey=S3"},
        {"url": "https://a.org/mcp?v=1&tavilyApiKey=${X}"},
    ),
    (
        {"url": "https://a.org", "headers": {"Authorization": "Bearer S3"}},
        {"url": "https://a.org", "headers": {"Authorization": "Bearer ${X}"}},
    ),
    (
        {"url": "https://a.org", "headers": {"X-Api-Key": "S3"}},
        {"url": "https://a.org", "headers": {"X-Api-Key": "${X}"}},
    ),
]


@pytest.mark.parametrize(("given", "kept"), WITH_SECRETS)
def test_a_secret_is_refused_in_a_card_and_can_be_taken_out(given, kept):
    start, taken = {} if "url" in given else {"command": "x"}, []
    with pytest.raises(ValidationError, match="paw secrets set"):
        Card.model_validate(start | given)
    assert without_secrets(given, lambda _, value: taken.append(value) or "${X}") == kept
    assert taken == ["S3"]
    assert Card.model_validate(start | kept).references == ["X"]


@pytest.mark.parametrize(
    ("name", "form", "secret"),
    [
        ("AWS_SECRET_ACCESS_KEY", "{}", "/" + "a1B" * 13),
        ("SENTRY_DSN", "https://{}@sentry.example/1", "0a" * 16),
        ("HEADER", "Cookie: {}", "a=1; b=2"),
    ],
)
def test_a_secret_of_an_odd_shape_is_taken_out_whole(name, form, secret):
    kept = without_secrets({"env": {name: form.format(secret)}}, lambda _, v: f"<{v}>")
    assert kept == {"env": {name: form.format(f"<{secret}>")}}


def test_what_only_sounds_like_a_secret_is_kept():
    env = {
        "MAX_TOKENS": "100",
        "GOOGLE_APPLICATION_CREDENTIALS": "/k.json",
        "AUTH_MODE": "none",
        "KEY": "",
        "JIRA_PROJECT_KEY": "PLATFORM",
        "BYPASS": "all",
    }
    card = Card.model_validate(
        {"command": "x", "env": env, "args": ["--no-token", "--keyboard", "a", "-e", "API_KEY"]}
    )
    assert card.env == env


@pytest.mark.parametrize(
    ("cards", "why"),
    [
        ({"../x": GIT}, "a name starts"),
        ({"a__b": GIT}, "a name starts"),
        ({"a-b": GIT, "A_B": GIT}, "twice"),
        ({"a": {}}, "either a command or a url"),
        ({"a": GIT | {"url": "http://a"}}, "either a command or a url"),
        ({"a": GIT | {"transport": "sse"}}, "stdio goes with"),
        ({"a": {"url": "ftp://a"}}, "starts with http"),
        ({"a": {"url": "http://a", "env": {"A": "b"}}}, "env goes with a command"),
        ({"a": {"url": "http://a", "headers": {"A\r\nB": "c"}}}, "pattern"),
        ({"a": GIT | {"sandbox": "off", "read": "~/x"}}, "need the sandbox"),
        ({f"a{n}": GIT for n in range(101)}, "at most 100"),
    ],
)
def test_a_bad_card_is_refused(cards, why):
    with pytest.raises(ValidationError, match=why):
        AgentConfig.model_validate({"drivers": cards})


@pytest.mark.parametrize(
    ("keys", "route"),
    [
        ({}, "streamable_http"),
        ({"Transport": "Streamable-HTTP"}, "streamable_http"),
        ({"transport": "SSE"}, "sse"),
        ({"url": "http://a/sse/?x=1"}, "sse"),
    ],
)
def test_the_transport_has_many_spellings_or_none(keys, route):
    assert Card.model_validate({"url": "http://a/mcp"} | keys).route == route


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"mcpServers": {"git": GIT}, "theme": "dark"}),
        "\ufeff"
        + json.dumps({"mcp": {"servers": {"git": GIT}}}, indent="\t").replace("\n", "\r\n"),
        f"```json\r\n{json.dumps({'git': GIT})}\r\n```\r\n",
        '"git": {"command": "uvx", "args": ["mcp-server-git",], "env": {}}, // from a README',
        json.dumps({"mcp": {"git": {"type": "local", "command": ["uvx", "mcp-server-git"]}}}),
    ],
)
def test_pasted_lists_of_other_apps_give_the_same_card(text):
    assert pasting.read(text) == pasting.Pasted({"git": GIT}, [])


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"command": {"path": "uvx", "args": ["mcp-server-git"]}, "settings": {}}, GIT),
        ({"transport": {"type": "stdio"} | GIT}, {"transport": "stdio"} | GIT),
        (GIT | {"env": {"DEBUG": True}}, GIT | {"env": {"DEBUG": "true"}}),
        *(
            (GIT | {"env": {"API_KEY": each}}, GIT | {"env": {"API_KEY": "${MINE}"}})
            for each in ("$MINE", "{env:MINE}", "${MINE:-}")
        ),
        (GIT | {"cwd": "${userHome}/a"}, GIT | {"cwd": "${HOME}/a"}),
        ({"url": "${BASE:-http://a}/mcp", "env": {"A": "b"}}, {"url": "http://a/mcp"}),
        ({"url": "http://a", "auth": "oauth"}, {"url": "http://a", "auth": {"kind": "oauth"}}),
        *(
            (
                {"url": "http://a", key: {name: "me", "scopes": ["r", "w"]}},
                {"url": "http://a", "auth": {"kind": "oauth", "client_id": "me", "scope": "r w"}},
            )
            for key, name in [("auth", "CLIENT_ID"), ("oauth", "clientId")]
        ),
    ],
)
def test_each_apps_own_forms_keep_their_meaning(theirs, ours):
    [card] = pasting.read(json.dumps({"mcpServers": {"a": theirs}})).cards.values()
    assert Card.model_validate(card) == Card.model_validate(ours)


def test_pasting_says_what_it_renames_and_leaves_out():
    keys = {
        "serverUrl": "http://a",
        "disabled": True,
        "autoApprove": ["x"],
        "headers": {"K": "${input:my-key}"},
    }
    pasted = pasting.read(json.dumps({"servers": {"github.com/x/12 tools": keys}}))
    assert pasted.cards == {
        "mcp_12_tools": {"url": "http://a", "enabled": False, "headers": {"K": "${MY_KEY}"}}
    }
    assert pasted.notes == [
        "github.com/x/12 tools is called mcp_12_tools.",
        "mcp_12_tools: left out autoApprove.",
    ]


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ('{"a":\n{"command": s3cret}}', r"not valid JSON \(line 2, column \d+\)\.$"),
        ("", "empty"),
        ("[]", "object"),
        ('{"mcpServers": {}}', "Expected"),
        (json.dumps(GIT), "no name"),
        (json.dumps({"a": GIT | {"cwd": "${workspaceFolder}"}}), "Write the folder's path"),
        ("[" * 50_000, "nested|not valid"),
        (" " * 200_001, "at most"),
    ],
    ids=range(8),
)
def test_a_bad_paste_is_refused_without_being_quoted(text, why):
    with pytest.raises((Invalid, TooLarge), match=why):
        pasting.read(text)
