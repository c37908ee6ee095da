"""Many agents in one daemon."""

import pytest

from tests.api.scripts import ENDLESS, SLOW, WORDS
from tests.support.model import script
from tests.support.outside import answer_of, frames_of, response_of, texts_of, until, up_to_text


def create(served, agent=None, **keys):
    response = served.http.post("/api/agents", json={"id": agent, **keys})
    assert response.status_code == 201, response.text
    return response.json()


def state(served, agent):
    agents = served.http.get("/api/agents").json()["agents"]
    return next(found["startup_status"] for found in agents if found["id"] == agent)


def toggle(served, agent, enabled):
    served.http.patch(f"/api/agents/{agent}/toggle", json={"enabled": enabled}).raise_for_status()


def test_an_agent_starts_on_first_use(served):
    assert create(served, name="Lazy One!")["id"] == "lazy-one"
    assert create(served, name="lazy one")["id"] == "lazy-one-2"
    assert state(served, "lazy-one") == "pending"
    assert not served.home.agent("lazy-one").database.exists()
    served.ask("wake up", agent_id="lazy-one")
    assert (state(served, "lazy-one"), state(served, "lazy-one-2")) == ("running", "pending")


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({}, 422),
        ({"id": "../out"}, 422),
        ({"id": "a" * 65}, 422),
        ({"id": "DEFAULT"}, 409),
        ({"id": "fine", "name": "n" * 201}, 422),
        ({"id": "fine", "active_model": {"provider_id": "", "model": ""}}, 422),
    ],
)
def test_a_refused_agent_leaves_nothing(served, body, status):
    before = set(served.home.agents.iterdir())
    assert served.http.post("/api/agents", json=body).status_code == status
    assert set(served.home.agents.iterdir()) == before


def test_routing_prefers_body_then_path_then_header_then_the_active_agent(served):
    def model_used(prefix="/api", headers=None, **body):
        served.http.post(f"{prefix}/console/chat", json={"input": "a", **body}, headers=headers)
        return served.model.requests[-1]["model"]

    for agent in ("body", "path", "header", "active"):
        create(served, agent, active_model={"provider_id": "openai", "model": agent})
    served.http.patch("/api/config", json={"active_agent": "active"})
    header = {"X-Agent-Id": "header"}
    assert model_used("/api/agents/path", header, agent_id="body") == "body"
    assert model_used("/api/agents/path", header) == "path"
    assert model_used("/api", header) == "header"
    assert model_used() == "active"
    assert served.http.delete("/api/agents/active").status_code == 409
    served.http.patch("/api/config", json={"active_agent": None})
    assert model_used() == "scripted"
    assert served.http.delete("/api/agents/default").status_code == 409
    assert served.http.get("/api/chats", headers={"X-Agent-Id": "nobody"}).status_code == 404


def test_agents_share_neither_chats_nor_files(served):
    secret = f"{create(served, 'left')['workspace_dir']}/diary"
    create(served, "right")
    write = {"calls": [("write_file", {"file_path": "diary", "content": "dear"})]}
    served.ask(script(write), "same", agent_id="left")
    read = {"calls": [("read_file", {"file_path": secret})]}
    frames = served.ask(script(read), "same", agent_id="right")
    assert response_of(frames)["output"][1]["content"][0]["data"]["state"] == "denied"
    assert "write_file" not in str(served.model.requests[-1]["messages"][1:])
    (chat,) = served.http.get("/api/agents/left/chats").json()
    for path, refusal in ((f"chats/{chat['id']}", 404), (f"files/preview{secret}", 404)):
        assert served.http.get(f"/api/agents/left/{path}").status_code == 200
        assert served.http.get(f"/api/agents/right/{path}").status_code == refusal


def test_a_copy_has_config_and_persona_but_no_chats_or_other_files(served):
    create(served, "source", description="Cooks")
    files = served.home.agent("source").files
    for name in ("SOUL.md", "diary"):
        (files / name).write_text("kind")
    served.ask("hello", agent_id="source")
    copy = served.http.post("/api/agents/source/copy").json()
    assert (copy["id"], copy["description"]) == ("source-copy", "Cooks")
    files = served.home.agent("source-copy").files
    assert ((files / "SOUL.md").read_text(), (files / "diary").exists()) == ("kind", False)
    assert served.http.get("/api/agents/source-copy/chats").json() == []
    served.http.post("/api/agents/source/copy", json={"id": "bare", "copy_md_files": False})
    assert list(served.home.agent("bare").files.iterdir()) == []


def test_what_was_read_can_be_changed_and_put_back(served):
    create(served, "edited")
    agent = served.http.get("/api/agents/edited").json()
    served.http.put("/api/agents/edited", json=agent | {"max_iterations": 7}).raise_for_status()
    assert served.home.agent("edited").config.read_text() == "version: 1\nmax_iterations: 7\n"
    assert served.http.put("/api/agents/edited", json={"max_iterations": 0}).status_code == 422


def test_one_broken_agent_does_not_hide_the_others(served):
    (served.home.agents / "broken").mkdir()
    served.home.agent("broken").config.write_text("name: a\nenabeld: true\n")
    assert state(served, "broken") == "failed"
    assert "line 2" in served.http.get("/api/agents/broken/chats").json()["detail"]
    assert "broken" not in served.http.get("/v1/models").text
    assert served.http.delete("/api/agents/broken").status_code == 200


def test_a_disabled_agent_finishes_its_turn_and_holds_the_rest_back(served):
    create(served, "paused")
    slow = script(SLOW | {"wait": 0.5})
    with served.stream(slow, agent_id="paused") as first:
        with served.stream("held", agent_id="paused"):
            toggle(served, "paused", False)
        assert answer_of(frames_of(first)) == WORDS
    with served.stream("refused", agent_id="paused") as response:
        assert (response.status_code, state(served, "paused")) == (403, "disabled")
    path = f"/api/agents/paused/chats/{first.headers['X-Chat-Id']}"
    assert served.http.get(path).json()["messages"][-1]["status"] == "created"
    toggle(served, "paused", True)
    until(lambda: texts_of(served.http.get(path).json()["messages"])[-1] == "echo: held")


def test_an_agent_is_deleted_during_a_turn_and_made_anew(served):
    create(served, "gone")
    with served.stream(script(ENDLESS), agent_id="gone") as response:
        up_to_text(frames := frames_of(response))
        assert served.http.delete("/api/agents/gone").status_code == 200
        assert "error" in list(frames)[-1]
    assert [p for p in served.home.agents.iterdir() if p.name.startswith(("gone", "."))] == []
    assert served.http.get("/api/agents/gone/chats").status_code == 404
    create(served, "gone")
    assert served.http.get("/api/agents/gone/chats").json() == []
    assert answer_of(served.ask("again", agent_id="gone")) == "echo: again"
