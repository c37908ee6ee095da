"""Presets, keys and what is found out about models."""

import httpx2
import pytest

from paw.errors import Invalid
from paw.home import settings
from paw.home.layout import Home
from paw.home.providers import presets
from paw.journal.records import Clip, Replied, Text
from paw.models.choice import choose
from tests.support.model import text_of

KEYS = {variable: f"key-of-{variable}" for p in presets().values() for variable in p.key_variables}


@pytest.fixture
def chosen(tmp_path):
    def make(name, config="", **environment):
        (home := Home(tmp_path)).prepare()
        home.config.write_text(config)
        return choose(settings.read(home, None, KEYS | environment), name)

    return make


@pytest.mark.parametrize("name", sorted(presets().keys() - {"azure"}))
def test_a_preset_needs_only_its_key(chosen, name):
    provider, preset = chosen(f"{name}:m").provider, presets()[name]
    assert provider.api_key == f"key-of-{preset.key_variables[0]}"
    assert provider.base_url == preset.base_url + {"anthropic": "/v1", "gemini": "/v1beta"}.get(
        preset.protocol, ""
    )


@pytest.mark.parametrize(
    ("name", "variable", "given", "url"),
    [
        (
            "azure",
            "AZURE_OPENAI_ENDPOINT",
            "https://r.openai.azure.com/",
            "https://r.openai.azure.com/openai/v1",
        ),
        (
            "azure",
            "AZURE_OPENAI_ENDPOINT",
            "https://r.openai.azure.com/openai/v1/",
            "https://r.openai.azure.com/openai/v1",
        ),
        ("ollama", "OLLAMA_HOST", "box", "http://box:11434/v1"),
        ("ollama", "OLLAMA_HOST", "0.0.0.0:99", "http://0.0.0.0:99/v1"),
        ("anthropic", "ANTHROPIC_BASE_URL", "https://x.example/a", "https://x.example/a/v1"),
        (
            "anthropic",
            "ANTHROPIC_BASE_URL",
            "https://x.example/v1/messages",
            "https://x.example/v1",
        ),
    ],
)
def test_a_url_is_taken_as_people_give_it(chosen, name, variable, given, url):
    assert chosen(f"{name}:m", **{variable: given}).provider.base_url == url


def test_a_vendors_key_and_protocol_do_not_follow_its_name_to_another_server(chosen):
    for name in ("openai", "anthropic", "gemini"):
        provider = chosen(
            f"{name}:m", f"providers: {{{name}: {{base_url: 'https://x.example/v1'}}}}"
        ).provider
        assert (provider.api_key, provider.protocol, provider.base_url) == (
            "",
            "chat",
            "https://x.example/v1",
        )
        assert not provider.is_vendor


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ("{mine: {timeout_s: 5}}", "mine is no preset, so it needs base_url"),
        ("{openai: {headers: {X-Api-Key: hunter2}}}", "paw secrets set"),
        ("{openai: {options: {messages: []}}}", "paw sets messages itself"),
        ("{mine: {preset: openia}}", "the presets are openai"),
        ("{openai: {enabled: no}}", "disabled"),
    ],
)
def test_a_provider_that_cannot_work_is_explained(chosen, config, said):
    with pytest.raises(Invalid, match=said) as raised:
        chosen("openai:m", f"providers: {config}")
    assert "hunter2" not in str(raised.value)


async def test_options_and_headers_reach_the_request(inside):
    inside.environment["TEAM"] = "blue"
    inside.configure(
        "providers:\n  openai:\n    headers: {X-Team: 'the ${TEAM}'}\n    options: {temperature: "
        "0.5, top_p: 1, stream_options: null}\n"
        "    models: [{id: scripted, max_output_tokens: 1k, options: {top_p: 0.9}}]",
        None,
    )
    async with inside.running():
        await inside.ask("hello")
    request = inside.model.requests[0]
    assert (request["temperature"], request["top_p"], request["max_completion_tokens"]) == (
        0.5,
        0.9,
        1000,
    )
    assert ("stream_options" in request, inside.model.headers[0]["x-team"]) == (False, "the blue")


def serving(inside, routes):
    """Answers these paths with JSON, and chat as usual. Returns the requests that they get."""
    usual, asked = inside.model.transport(), []

    async def handle(request):
        if request.url.path.endswith("/chat/completions"):
            return await usual.handle_async_request(request)
        await request.aread()
        asked.append(request)
        found = routes.get(request.url.path)
        return httpx2.Response(404 if found is None else 200, json=found)

    inside.model.transport = lambda: httpx2.MockTransport(handle)
    return asked


@pytest.mark.parametrize(
    ("name", "routes", "agent", "window"),
    [
        (
            "vllm:m",
            {"/v1/models": {"data": [{"id": "x"}, {"id": "m", "max_model_len": 9000}]}},
            "",
            9000,
        ),
        (
            "vllm:m",
            {"/v1/models": {"data": [{"id": "m", "max_model_len": 9000}]}},
            "context_tokens: 8k",
            8000,
        ),
        (
            "vllm:m",
            {"/v1/models": {"data": [{"id": "m", "max_model_len": 9000}]}},
            "context_tokens: 80k",
            9000,
        ),
        ("vllm:m", {"/v1/models": ["odd"]}, "", 128_000),
        (
            "llamacpp:any",
            {
                "/v1/models": {"data": [{"id": "f.gguf", "meta": {"n_ctx_train": 99_000}}]},
                "/props": {"default_generation_settings": {"n_ctx": 9000}},
            },
            "",
            9000,
        ),
        (
            "lmstudio:m",
            {
                "/api/v1/models": {
                    "models": [
                        {"key": "m", "loaded_instances": [{"config": {"context_length": 9000}}]}
                    ]
                }
            },
            "",
            9000,
        ),
        (
            "ollama:m",
            {
                "/api/generate": {},
                "/api/ps": {"models": [{"name": "m:latest", "context_length": 9000}]},
            },
            "",
            9000,
        ),
        ("openai:gpt-4o", {}, "", 128_000),
        ("openai:gpt-5-mini", {}, "", 272_000),
    ],
)
async def test_the_window_is_found_out_once(inside, name, routes, agent, window):
    inside.environment |= {"OPENAI_BASE_URL": "", "OPENAI_API_KEY": "key", "PAW_MODEL": name}
    inside.configure(agent)
    asked = serving(inside, routes)
    async with inside.running():
        await inside.ask("one")
        count = len(asked)
        await inside.ask("two")
        assert {r.event.window for r in await inside.records() if isinstance(r.event, Replied)} == {
            window
        }
    assert len(asked) == count


async def test_a_voice_note_is_transcribed_once_and_kept(inside):
    inside.configure("transcription_model: openai:whisper-1", None)
    asked = serving(inside, {"/v1/audio/transcriptions": {"text": " buy rye flour "}})
    note = Clip("data:audio/ogg;base64,T2dnUw==")
    async with inside.running():
        await inside.ask((note,))
    async with inside.running():
        await inside.ask("again")
        assert (await inside.records())[0].event.parts == (note,)
        assert "openai:whisper-1" in await inside.spent()
    [sent] = [request.content for request in asked if request.method == "POST"]
    assert all(part in sent for part in (b'filename="audio.ogg"', b"OggS", b"whisper-1"))
    assert text_of(inside.model.requests[-1]["messages"][1]).count("buy rye flour") == 1
    assert b"input_audio" not in b"".join(inside.model.bodies)


async def test_a_failed_transcription_is_told_to_both_sides(inside):
    inside.configure("transcription_model: openai:whisper-1", None)
    serving(inside, {})
    async with inside.running():
        told = await inside.ask((Text("listen"), Clip("data:audio/ogg;base64,T2dnUw==")))
    assert (told.status, "HTTP 404" in told.notices[0]) == ("completed", True)
    assert b"could not be transcribed" in inside.model.bodies[0]


async def test_a_voice_note_outlasts_an_outage_of_transcription(inside):
    inside.environment["KEY"] = ""
    inside.configure(
        "transcription_model: groq:whisper\nproviders: {groq: {base_url: 'http://g.invalid/v1', "
        "api_key: '${KEY}'}}",
        None,
    )
    serving(inside, {"/v1/audio/transcriptions": {"text": "buy rye flour"}})
    async with inside.running():
        assert (
            "KEY is not set"
            in (await inside.ask((Clip("data:audio/ogg;base64,T2dnUw=="),))).notices[0]
        )
        inside.environment["KEY"] = "now"
        await inside.ask("try again")
    assert [b"buy rye flour" in body for body in inside.model.bodies] == [False, True]


async def test_an_ollama_model_without_tools_is_offered_none(inside):
    serving(inside, {"/api/show": {"capabilities": ["completion"]}})
    async with inside.running():
        await inside.ask("hello", model="ollama:m")
    assert "tools" not in inside.model.requests[0]
