"""`paw memory`, on a real daemon."""

import importlib.util
import json

from tests.cli.test_models import run
from tests.support.outside import need


def test_notes_are_added_found_dreamt_restored_and_forgotten(served):
    served.model.answers["dream"] = "ADD Home | The boiler is from 1998"
    (served.files / "MEMORY.md").write_text("- Likes tea\n\n## Home\n\n## Work\n")
    run(served, "memory", "add", "The boiler", "is from 1998")
    assert run(served, "memory", "search", "boilers").endswith("- The boiler is from 1998\n")
    [hit] = served.http.get("/api/memory/search", params={"q": "tea", "k": 1}).json()
    assert (hit["path"], hit["line"], sorted(hit)) == (
        "MEMORY.md",
        1,
        ["line", "path", "score", "text"],
    )
    assert "+- The boiler is from 1998" in run(served, "memory", "dream")
    number = run(served, "memory", "versions").splitlines()[1].split()[0]
    assert "boiler" not in run(served, "memory", "versions", number)
    run(served, "memory", "restore", number)
    assert "boiler" not in (served.files / "MEMORY.md").read_text()
    assert "Removed from memory/" in run(served, "memory", "forget", "-y", "1998")
    assert json.loads(run(served, "memory", "search", "--json", "boiler")) == []
    assert "passages are indexed" in run(served, "memory")
    for path, status in (
        ("search?q=", 422),
        ("search?q=a&k=0", 422),
        ("versions/x", 404),
        ("versions/99", 404),
    ):
        assert served.http.get(f"/api/memory/{path}").status_code == status


def test_short_text_is_taken_and_blank_text_is_refused_in_plain_words(served):
    run(served, "memory", "add", "火狐")
    assert "火狐" in run(served, "memory", "forget", "-y", "火狐")
    assert "The text is blank" in served.cli("memory", "add", " ").stderr


def test_a_model_that_fails_is_not_saved_and_a_search_warns_of_one_that_is(served):
    config = served.files.parent / "agent.yaml"
    done = served.cli("memory", "embed", "nosuch:model")
    assert (done.returncode, "nosuch" in done.stderr) == (1, True)
    assert not config.exists() or "nosuch" not in config.read_text()
    run(served, "memory", "add", "The kettle is blue")
    config.write_text("memory: {embedding_model: 'local:me/mine'}")
    done = served.cli("memory", "search", "kettle")
    config.write_text("")
    assert ("blue" in done.stdout, "keywords alone" in done.stderr) == (True, True)


def test_a_real_local_model_finds_by_meaning(stopped):
    need("onnxruntime", importlib.util.find_spec("onnxruntime"))
    stopped.start()
    (stopped.files / "memory").mkdir()
    for name, text in enumerate(
        ["Our puppy is called Rex", "The tax return is due in May", "Bought new tyres"]
    ):
        (stopped.files / f"memory/{name}.md").write_text(text)
    done = stopped.cli("memory", "embed", timeout=600)
    need("Xenova/all-MiniLM-L6-v2", "Could not download" not in done.stderr)
    assert done.returncode == 0, done.stderr
    for query, word in (("dog name", "Rex"), ("car", "tyres")):
        assert word in run(stopped, "memory", "search", "-k", "1", query)
