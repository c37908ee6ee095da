"""Files, chats, config, secrets and the API's own description."""

import base64
import io
import json
import os
import re
from pathlib import Path
from urllib.parse import quote

import PIL.Image
import pytest
from openapi_spec_validator import validate

from paw.features import BUILT_IN
from paw.registry import Registry
from tests.api.scripts import ENDLESS
from tests.support.model import script, text_of
from tests.support.outside import answer_of, frames_of, texts_of, up_to_text


def upload(served, name, data):
    return served.http.post("/api/console/upload", files={"file": (name, data)}).json()


def with_part(**part):
    return [{"content": [{"type": "text", "text": "look"}, part]}]


def picture():
    PIL.Image.new("RGB", (3, 2), "red").save(out := io.BytesIO(), "png")
    return out.getvalue()


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("größe 100%.txt", "größe 100%.txt"),
        ("../../agent.yaml", "agent.yaml"),
        ("..", "file"),
        ("é" * 300 + ".txt", "é" * 98 + ".txt"),
    ],
    ids=["unicode", "upwards", "dots", "long"],
)
def test_an_upload_lands_in_the_work_folder_and_comes_back(served, given, kept):
    data = os.urandom(700_000)
    uploaded = upload(served, given, data)
    assert (uploaded["file_name"], uploaded["size"]) == (kept, len(data))
    relative = str(Path(uploaded["url"]).relative_to(served.files))
    for path in (relative, uploaded["url"], uploaded["url"][1:]):
        response = served.http.get(f"/api/files/preview/{quote(path)}")
        assert response.content == data
        assert response.headers["Content-Disposition"].startswith("attachment")


def test_only_files_of_the_work_folder_are_downloaded_or_attached(served):
    served.home.agent("default").config.write_text("name: private\n")
    (served.files / "link").symlink_to(served.home.agent("default").config)
    os.mkfifo(served.files / "pipe")
    outside = str(served.home.agent("default").config)
    for path in ("link", "../agent.yaml", outside, "pipe", "missing"):
        refused = path not in ("pipe", "missing")
        response = served.http.get(f"/api/files/preview/{quote(path, safe='')}")
        assert response.status_code == (403 if refused else 404)
        for part in ({"type": "file", "file_url": path}, {"type": "image", "image_url": path}):
            with served.stream(with_part(**part)) as response:
                assert response.status_code == (403 if refused else 422)


def test_the_model_is_told_of_an_attached_file(served):
    url = upload(served, "notes.txt", b"rye")["url"]
    served.ask(with_part(type="file", file_url=f"file://{url}"), "file")
    assert "notes.txt" in text_of(served.model.requests[-1]["messages"][-1])
    assert served.history("file")["messages"][0]["content"][1]["file_url"] == url


@pytest.mark.parametrize("way", ["inline", "uploaded"])
def test_the_model_sees_an_attached_image(served, way):
    inline = f"data:image/png;base64,{base64.b64encode(picture()).decode()}"
    url = inline if way == "inline" else upload(served, "a.png", picture())["url"]
    served.ask(with_part(type="image", image_url=url), way)
    parts = served.model.requests[-1]["messages"][-1]["content"]
    (sent,) = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    assert PIL.Image.open(io.BytesIO(base64.b64decode(sent.partition(",")[2]))).size == (3, 2)


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image", "image_url": "data:image/png;base64,AAAA"},
        {"type": "image", "image_url": "data:image/png;base64,é"},
        {"type": "image"},
        {"type": "audio", "data": "AAAA"},
    ],
)
def test_an_unusable_attachment_is_refused(served, part):
    with served.stream(with_part(**part)) as response:
        assert response.status_code == 422


def test_a_chat_is_created_changed_archived_and_found(served):
    def listed(**filters):
        chats = served.http.get("/api/chats", params={"user_id": "ada", **filters}).json()
        return [chat["name"] for chat in chats]

    new = {"session_id": "plans", "user_id": "ada", "name": "Plans"}
    path = f"/api/chats/{served.http.post('/api/chats', json=new).json()['id']}"
    assert served.http.post("/api/chats", json=new).status_code == 409
    served.ask("Named after this", "other", user_id="ada")
    assert listed() == ["Named after this", "Plans"]
    assert served.http.put(path, json={"pinned": True}).json()["name"] == "Plans"
    assert served.http.put(path, json={"name": "Trips"}).json()["pinned"] is True
    served.http.post(f"{path}/archive")
    assert (listed(archived=True), listed(archived=False)) == (["Trips"], ["Named after this"])
    served.http.post(f"{path}/unarchive")
    assert listed(archived=True) == listed(channel="elsewhere") == []


def test_a_chat_has_its_own_model_until_that_is_reset(served):
    served.ask("a", "model")
    path = f"/api/chats/{served.chat('model')['id']}/model"
    for wrong in ({"provider_id": "nobody", "model": "m"}, {"model": "m"}):
        assert served.http.put(path, json=wrong).status_code == 422
    for slot, used in (({"provider_id": "openai", "model": "m"}, "m"), (None, "scripted")):
        served.http.put(path, json=slot).raise_for_status()
        served.ask("b", "model")
        assert served.model.requests[-1]["model"] == used


def test_history_comes_in_pages_of_turns(served):
    for word in "abcde":
        served.ask(word, "pages")
    path, pages, query = f"/api/chats/{served.chat('pages')['id']}", [], {"limit": 2}
    while query.get("before", True):
        page = served.http.get(path, params=query).json()
        pages.append("".join(texts_of(page["messages"])[::2]))
        query["before"] = page["before"]
    assert pages == ["de", "bc", "a"]
    assert served.http.get(path, params={"limit": 0}).status_code == 422


def test_deleting_a_chat_ends_its_stream_and_frees_its_session(served):
    with served.stream(script(ENDLESS), "doomed") as response:
        up_to_text(frames := frames_of(response))
        path = f"/api/chats/{response.headers['X-Chat-Id']}"
        assert served.http.delete(path).json() == {"deleted": True}
        assert list(frames)[-1]["resumable"] is False
    for method in ("GET", "PUT", "DELETE"):
        assert served.http.request(method, path).status_code == 404
    served.ask("anew", "doomed")
    assert texts_of(served.history("doomed")["messages"]) == ["anew", "echo: anew"]
    for deleted in (True, False):
        ids = [served.chat("doomed")["id"], "unknown"] if deleted else ["unknown"]
        assert served.http.post("/api/chats/batch-delete", json=ids).json() == {"deleted": deleted}


def test_a_provider_and_its_secret_apply_at_once_and_the_secret_stays_hidden(served):
    served.home.config.write_text("# mine\ntimezone: UTC\n")
    served.http.put("/api/secrets/LAB_KEY", json={"value": "hush-hush"}).raise_for_status()
    provider = {"base_url": served.model.url, "api_key": "${LAB_KEY}"}
    config = served.http.patch("/api/config", json={"providers.lab": provider}).json()
    assert answer_of(served.ask("a", "lab", model_slot_override="lab:m")) == "echo: a"
    assert served.model.headers[-1]["authorization"] == "Bearer hush-hush"
    assert served.http.get("/api/config").json() == config
    assert served.http.get("/api/secrets").json() == ["LAB_KEY"]
    assert "hush" not in json.dumps(config) + served.http.get("/api/tree").text
    assert served.home.config.read_text().startswith("# mine\n")
    deletions = [served.http.delete("/api/secrets/LAB_KEY").status_code for _ in range(2)]
    assert deletions == [200, 404]


@pytest.mark.parametrize(
    ("change", "status"),
    [({"modle": "a:b"}, 422), ({"timezone": "Mars"}, 422), ({"Active-Agent": "nobody"}, 404)],
)
def test_a_wrong_setting_changes_nothing(served, change, status):
    before = served.http.get("/api/config").json()
    assert served.http.patch("/api/config", json=change).status_code == status
    assert served.http.get("/api/config").json() == before


def test_an_unknown_actor_cannot_be_restarted(served):
    assert served.http.post("/api/tree/restart", json={"path": "paw/nobody"}).status_code == 404


def test_the_openapi_document_is_valid_and_has_every_route(served):
    document = served.http.get("/openapi.json").json()
    validate(document)
    described = {(m.upper(), path) for path, item in document["paths"].items() for m in item}
    routes = Registry(*BUILT_IN).routes
    assert described == {(r.method, re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", r.path)) for r in routes}
