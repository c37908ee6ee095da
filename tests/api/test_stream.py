"""The chat stream of a real daemon."""

import json
import re
from pathlib import Path

import pytest

from tests.api.scripts import ENDLESS, NOW, SLOW, WORDS, file_task
from tests.api.shapes import fields_of, kind_of, sequence_of
from tests.support.model import script, words_of
from tests.support.outside import answer_of, frames_of, response_of, texts_of, until, up_to_text

# Taken from streams of QwenPaw 2.2.2, by the functions in shapes.py.
QWENPAW = json.loads(Path(__file__).with_name("qwenpaw_shapes.json").read_text())
DIFFERENT = re.compile(  # as docs/api.md lists
    r"turn_usage: usage.session_cache_"
    r"|message message assistant completed: metadata:(null|dict)"
    r"|response cancelled: metadata"
)
CLOCK = NOW["calls"][0]


def assert_same_fields(frames, case):
    ours = fields_of([{k: v for k, v in f.items() if k != "event_id"} for f in frames])
    theirs = {kind: set(names.split()) for kind, names in QWENPAW[case]["fields"].items()}
    assert ours.keys() == theirs.keys()
    differences = {f"{kind}: {field}" for kind in ours for field in ours[kind] ^ theirs[kind]}
    assert {d for d in differences if not DIFFERENT.match(d)} == set()
    numbers = [frame["sequence_number"] for frame in frames if "sequence_number" in frame]
    assert numbers == list(range(1, len(numbers) + 1))


def assert_like_qwenpaw(frames, case):
    assert sequence_of(frames) == QWENPAW[case]["sequence"]
    assert_same_fields(frames, case)


@pytest.mark.parametrize(
    ("case", "text"),
    [
        ("text", "hello"),
        ("reasoning", script({"reasoning": "let me see", "text": "it is so"})),
        ("tool-call", script(NOW, "it is late")),
        ("model-error", script({"fault": 400})),
        ("slash-command", "/status"),
    ],
    ids=["text", "reasoning", "tool-call", "model-error", "slash-command"],
)
def test_frames_have_qwenpaws_order_and_fields(served, case, text):
    message = {"role": "user", "content": [{"type": "text", "text": text, "status": "created"}]}
    more = {"user_id": "sam", "channel": "console", "stream": True, "request_context": {}}
    assert_like_qwenpaw(served.ask([message], case, **more), case)


def test_parallel_calls_have_qwenpaws_frames_but_do_not_interleave(served):
    frames = served.ask(script({"calls": [CLOCK, CLOCK]}), "parallel")
    assert_same_fields(frames, "parallel-tools")
    done = [f for f in frames if f.get("object") == "message" and f["status"] == "completed"]
    pairs = [(m["type"], m["content"][0]["data"]["call_id"][-1]) for m in done[:4]]
    assert pairs[:2] == [("plugin_call", "0"), ("plugin_call", "1")]
    assert sorted(pairs[2:]) == [("plugin_call_output", "0"), ("plugin_call_output", "1")]


def test_a_stop_ends_the_stream_and_keeps_the_text(served):
    with served.stream(script(ENDLESS), "stopped") as response:
        frames = up_to_text(rest := frames_of(response))
        assert served.stop_turn(response.headers["X-Chat-Id"]) == {"stopped": True}
        frames += rest
    assert_like_qwenpaw(frames, "stopped")
    assert texts_of(served.history("stopped")["messages"])[1] == answer_of(frames) != ""
    assert served.stop_turn("stopped") == {"stopped": False}


def test_reconnect_replays_the_running_turn_and_goes_on(served):
    with served.stream(script({"text": WORDS, "delay": 0.2}), "reconnect") as response:
        up_to_text(frames_of(response))
    assert_like_qwenpaw(served.ask(session="reconnect", reconnect=True), "reconnect")
    assert served.ask(session="reconnect", reconnect=True) == []


def test_t6_last_event_id_gives_exactly_the_rest(served):
    with served.stream(script(NOW, SLOW), "t6") as response:
        first = up_to_text(frames_of(response))
    rest = served.ask(session="t6", headers={"Last-Event-ID": first[-1]["event_id"]})
    whole = [frame for frame in first + rest if kind_of(frame) != "replay_end"]
    assert [f["event_id"] for f in whole] == [f"1.1.{n + 1}" for n in range(len(whole))]
    assert answer_of(whole) == WORDS
    served.ask("a later turn", "t6")
    for index, frame in enumerate(whole):
        again = served.ask(session="t6", headers={"Last-Event-ID": frame["event_id"]})
        assert again == whole[index + 1 :]


def test_an_event_id_that_paw_never_sent(served):
    with served.stream(session="none", headers={"Last-Event-ID": "x"}) as response:
        assert response.status_code == 422
    (frame,) = served.ask(session="none", headers={"Last-Event-ID": "7.1.1"})
    assert frame["resumable"] is False


@pytest.mark.parametrize(
    "given",
    [
        "a\nb",
        [{"role": "user", "content": "a\nb"}],
        [{"content": "a"}, {"content": [{"type": "text", "text": "b"}]}],
    ],
)
def test_content_may_be_a_string(served, given):
    assert answer_of(served.ask(given, "strings")) == "echo: a\nb"


@pytest.mark.parametrize("given", ["", " \n", [], [{"content": []}], [{"content": None}]])
def test_an_empty_message_is_refused(served, given):
    with served.stream(given, "empty") as response:
        assert response.status_code == 422


def test_a_message_during_a_turn_is_accepted_and_answered(served):
    with served.stream(script(ENDLESS), "busy") as first:
        up_to_text(running := frames_of(first))
        assert "running" in answer_of(served.ask("/status", "busy"))
        assert served.chat("busy")["status"] == "running"
        assert answer_of(served.ask("/stop", "busy")) == "Stopped."
        assert response_of(running)["status"] == "cancelled"
    with served.stream(script(SLOW), "busy") as first, served.stream("more", "busy") as second:
        assert answer_of(frames_of(second)) == "echo: more"
        assert answer_of(frames_of(first)) == WORDS


def test_a_message_joins_a_turn_after_its_tool_results(served):
    with served.stream(script(NOW | {"wait": 1}, "both"), "join") as first:
        with served.stream("and this", "join") as second:
            frames = list(frames_of(second))
        assert response_of(frames) == response_of(frames_of(first))
    joined = [frame["message_id"] for frame in frames if frame.get("type") == "joined"]
    assert joined == [second.headers["X-Message-Id"]]


@pytest.mark.parametrize("way", ["header", "body", "metadata"])
def test_an_idempotency_key_makes_one_turn(served, way):
    def ask(text):
        if way == "metadata":
            text = [{"content": text, "metadata": {"qwenpaw_client_message_id": "k"}}]
        more = {"header": {"headers": {"Idempotency-Key": "k"}}, "body": {"idempotency_key": "k"}}
        return served.stream(text, way, **more.get(way, {}))

    with ask(way) as first, ask(way) as second:
        assert list(frames_of(first)) == list(frames_of(second))
    with ask("something else") as third:
        assert third.status_code == 409
    assert [words_of(r["messages"][-1]) for r in served.model.requests].count(way) == 1


def test_a_client_that_leaves_does_not_stop_the_turn(served):
    with served.stream(script(SLOW), "left"):
        pass
    until(lambda: served.chat("left")["status"] == "idle")
    assert texts_of(served.history("left")["messages"]) == ["do", WORDS]


def test_a_model_may_be_chosen_for_one_message(served):
    served.ask("a", "slot", model_slot_override={"provider_id": "openai", "model": "other"})
    served.ask("b", "slot")
    assert [request["model"] for request in served.model.requests[-2:]] == ["other", "scripted"]


def test_a_file_task_of_several_steps(served):
    frames = served.ask(script(*file_task("list.txt")), "task")
    results = [m for m in response_of(frames)["output"] if m["type"] == "plugin_call_output"]
    assert [m["content"][0]["data"]["state"] for m in results] == ["success"] * 4
    assert (answer_of(frames), (served.files / "list.txt").read_text()) == ("Saved.", "milk, rye")


@pytest.mark.parametrize(
    "path",
    [
        "paw/settings",
        "paw/roster",
        "paw/gateways",
        "paw/gateways/openai",
        "paw/workspaces",
        "paw/workspaces/default",
        "paw/workspaces/default/journal",
        "paw/workspaces/default/governor",
        "paw/workspaces/default/scribe",
        "paw/workspaces/default/recovery",
        "paw/workspaces/default/sessions",
        "paw/workspaces/default/sessions/console:default:mid",
    ],
)
def test_a_stream_outlasts_the_restart_of_an_actor(served, path):
    def incarnation(node):
        if node["path"] == path:
            return node["incarnation"]
        return sum(map(incarnation, node["children"]))

    text = {"text": WORDS, "delay": 0.04}
    with served.stream(script(NOW, text), "mid") as response:
        frames = up_to_text(rest := frames_of(response))
        before = incarnation(served.http.get("/api/tree").json())
        assert served.http.post("/api/tree/restart", json={"path": path}).status_code == 202
        frames += rest
    assert (response_of(frames)["status"], answer_of(frames)) == ("completed", WORDS)
    assert incarnation(served.http.get("/api/tree").json()) == before + 1
