"""`paw models`, `paw usage` and their routes, on a real daemon."""

import base64
import io
import json
import wave

from tests.support.outside import answer_of, response_of
from tests.support.vendors import AnthropicModel


def run(paw, *args, **options):
    done = paw.cli(*args, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_provider_is_added_tested_selected_used_and_removed(stopped):
    del stopped.environment["PAW_MODEL"]
    stopped.start()
    with AnthropicModel().served() as model:
        adding = ("models", "add", "My-Work", "--url", model.url, "--protocol", "anthropic")
        run(stopped, *adding)
        refused = stopped.cli("models", "test", "my_work:scripted")
        assert (refused.returncode, "HTTP 401" in refused.stderr) == (1, True)
        run(stopped, *adding, "--key", input="sk-a-long-key\n")
        assert "sk-a-long-key" not in stopped.home.config.read_text()
        assert "my_work:other     50,000" in run(stopped, "models", "list", "my_work")
        assert "Its window is 50,000 tokens" in run(stopped, "models", "test", "my_work:scripted")
        run(stopped, "models", "add", "my_work:scripted", "--max-output", "99")
        run(stopped, "models", "select", "my_work:scripted")
        assert run(stopped, "ask", "hello") == "echo: hello\n"
        assert (model.headers[-1]["x-api-key"], model.requests[-1]["max_tokens"]) == (
            "sk-a-long-key",
            99,
        )
    assert "has a key" in run(stopped, "models")
    assert run(stopped, "usage").splitlines()[1].split() == [
        "my_work:scripted",
        "2",
        "200",
        "60",
        "40",
        "$0.0000+",
    ]
    assert list(json.loads(run(stopped, "usage", "--json"))["by_source"]) == ["console", "test"]
    assert "Select another first" in stopped.cli("models", "remove", "my_work").stderr
    run(stopped, "models", "select", "openai:scripted")
    run(stopped, "models", "remove", "my_work")
    assert (run(stopped, "secrets"), "my_work" in stopped.home.config.read_text()) == ("", False)


def test_a_preset_asks_for_its_key(served):
    assert "No key was given" in served.cli("models", "add", "deepseek").stderr
    run(served, "models", "add", "deepseek", input="sk-deep-key")
    listed = {provider["id"]: provider for provider in served.http.get("/api/models").json()}
    assert (listed["deepseek"]["has_key"], listed["kimi"]["configured"]) == (True, False)
    assert "no provider 'deepsek'" in served.cli("models", "select", "deepsek:x").stderr


def test_the_routes_take_qwenpaws_bodies(served):
    http, options = served.http, {"temperature": 0.5, "user": "123", "stop": ["1"], "store": False}
    body = {
        "id": "mock",
        "name": "Mock",
        "default_base_url": served.model.url,
        "api_key": "sk-mock-key",
        "chat_model": "OpenAIChatModel",
        "models": [{"id": "a/b.1", "name": "B", "max_input_length": 9000}],
    }
    assert http.post("/api/models/custom-providers", json=body).status_code == 201
    assert http.post("/api/models/custom-providers", json=body).status_code == 409
    assert http.put("/api/models/mock/config", json={"generate_kwargs": options}).json()["has_key"]
    assert http.put("/api/models/mock/config", json={"base_url": "nowhere"}).status_code == 422
    assert http.put("/api/models/nobody/config", json={}).status_code == 404
    assert http.post("/api/models/mock/test").json()["success"]
    http.post("/api/agents", json={"id": "second"}).raise_for_status()
    slot = {"provider_id": "mock", "model": "a/b.1"}
    active = http.put("/api/models/active", json=slot | {"scope": "agent", "agent_id": "second"})
    assert active.json() == {"active_llm": slot, "effective_max_input_length": 9000}
    assert http.get("/api/models/active").json()["active_llm"]["provider_id"] == "openai"
    served.ask("hello", agent_id="second")
    assert served.model.requests[-1].items() >= options.items()
    used = http.get("/api/token-usage", params={"provider": "mock"}).json()
    assert (used["total_calls"], used["by_agent"]["second"]["call_count"]) == (1, 1)
    assert used["by_model"]["mock:a/b.1"]["model"] == "a/b.1"
    assert (
        http.get("/api/token-usage", params={"end_date": "2020-01-01"}).json()["total_calls"] == 0
    )
    assert http.get("/api/token-usage", params={"end_date": "0001-01-01"}).status_code == 422
    assert http.delete("/api/models/mock/models/a/b.1").json()["models"] == []


def test_a_message_can_hold_audio_and_only_audio_passes_as_that(served):
    with wave.open(data := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(800))
    part = {"type": "audio", "data": base64.b64encode(data.getvalue()).decode(), "format": "wav"}
    frames = served.ask([{"content": [{"type": "text", "text": "hear"}, part]}], "voice")
    assert (response_of(frames)["status"], answer_of(frames)) == ("completed", "echo: hear")
    assert served.model.requests[-1]["messages"][-1]["content"][1]["input_audio"] == {
        "data": part["data"],
        "format": "wav",
    }
    with served.stream([{"content": [part | {"data": "QUJD" * 100}]}], "voice") as refused:
        assert (refused.status_code, b"not audio" in refused.read()) == (422, True)
