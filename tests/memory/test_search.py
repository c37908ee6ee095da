"""Finding notes, and an index that follows them."""

import json
import os
import shutil
import zlib

import httpx2
import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from paw.memory import index
from paw.memory.store import Store
from tests.memory.helpers import found, put, rule, search, status, versions
from tests.tools.helpers import use


@pytest.mark.parametrize(
    ("note", "query"),
    [
        ("我常用的浏览器是火狐", "浏览器"),
        ("我常用的浏览器是火狐", "火狐"),
        ("我家的猫叫小白", "猫"),
        ("好きなブラウザはファイアフォックスです", "ﾌﾞﾗｳｻﾞ"),
        ("用Firefox上网", "firefox"),
        ("Zoë is running a café", "zoe runs CAFE"),
        ("Пароль от вайфая", "пароль"),
        ("They saw The Who", '"the" who* ('),
    ],
)
async def test_c6_keywords_work_alone_in_any_script(inside, note, query):
    put(inside, "memory/a.md", note)
    put(inside, "memory/b.md", "今天天气很好\nNothing else")
    async with inside.running():
        assert await found(inside, query) == [note]


@pytest.mark.parametrize(
    "saved",
    [lambda t: t, lambda t: "\ufeff" + t.replace("\n", "\r\n"), lambda t: t.replace("\n", "\r")],
)
async def test_a_hit_is_short_and_has_its_file_and_line(inside, saved):
    filler = "Some other matter. " * 20
    put(
        inside,
        "memory/trips/Rome.MD",
        saved(f"# Rome\n\n{filler}\n\nWhere do we stay?\nAt the Albergo.\n{filler * 9}"),
    )
    async with inside.running():
        hit = (await search(inside, "albergo"))[0]
        assert max(map(len, await found(inside, "matter"))) <= 600
    assert (hit.path, hit.line, hit.text, hit.score) == (
        "memory/trips/Rome.MD",
        5,
        "Where do we stay?\nAt the Albergo.",
        1,
    )


@pytest.mark.parametrize("platform", ["linux", "darwin"])
async def test_edits_by_hand_are_noticed(inside, platform, monkeypatch):
    monkeypatch.setattr("paw.memory.changes.sys", type("sys", (), {"platform": platform}))
    async with inside.running():
        assert await found(inside, "apple") == []
        note = put(inside, "memory/deep/a.md", "apple one")
        assert await found(inside, "apple") == ["apple one"]
        before = note.stat()
        note.write_text("apple two")
        os.utime(note, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert await found(inside, "apple") == ["apple two"]
        (inside.files / "memory/deep").rename(inside.files / "memory/moved")
        assert [hit.path for hit in await search(inside, "apple")] == ["memory/moved/a.md"]
        put(inside, "draft", "apple three").rename(inside.files / "MEMORY.md")
        shutil.rmtree(inside.files / "memory")
        assert await found(inside, "apple") == ["apple three"]
    put(inside, "MEMORY.md", "apple four")
    async with inside.running():
        assert await found(inside, "apple") == ["apple four"]
        assert "apple three" in await versions(inside)


async def test_r2_only_what_has_changed_is_indexed_again(inside, monkeypatch):
    for day in range(1, 29):
        put(inside, f"memory/2026-02-{day:02}.md", f"fact {day}\n" * 10)
    async with inside.running():
        await found(inside, "fact")
    indexed, terms = [], index.Index._terms
    monkeypatch.setattr(
        index.Index,
        "_terms",
        lambda self, text, day: indexed.append(text) or terms(self, text, day),
    )
    async with inside.running():
        for number in range(30):
            await use(inside, "remember", text=f"new thing {number}")
        assert (await search(inside, "facts of 7 February"))[0].path == "memory/2026-02-07.md"
        await trio.sleep(3000)
        assert [
            node.path
            for node in inside.actor("workspaces/default/memory").snapshot().walk()
            if node.state != "idle"
        ] == []
    assert len(indexed) == 31


async def test_links_and_what_policy_hides_are_not_found(inside, tmp_path):
    (secret := tmp_path / "secret.md").write_text("zebra outside")
    put(inside, "memory/private.md", "zebra hidden")
    put(inside, "memory/open.md", "zebra seen")
    put(inside, "memory/wide.md", "zebra".encode("utf-16"))
    (inside.files / "memory/link.md").symlink_to(secret)
    (inside.files / "memory/folder").symlink_to(tmp_path)
    inside.home.agent("default").policy.write_text(
        "rules: {r: {action: deny, read: memory/private.md}}"
    )
    async with inside.running():
        assert await use(inside, "memory_search", query="zebra") == "memory/open.md:1: zebra seen"
        await inside.ask("zebra", "other")
        state = await status(inside)
    assert (b"zebra seen" in inside.model.bodies[-1], b"hidden" in inside.model.bodies[-1]) == (
        True,
        False,
    )
    assert state["problems"] == ["memory/wide.md is not UTF-8 text. Save it as UTF-8."]


async def test_a_damaged_index_is_named_and_the_chat_goes_on(inside):
    put(inside, "MEMORY.md", "a fact")
    (inside.home.agent("default").root / "memory.db").write_text("not a database" * 100)
    async with inside.running():
        told = await inside.ask("hello")
    assert (told.text, "memory.db" in told.notices[0]) == ("echo: hello", True)


TEXTS = st.lists(
    st.sampled_from(["red fox", "red", "blue fox jumps", "", "猫 red"]), max_size=5
).map("\n".join)


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(st.sampled_from("abc"), st.sampled_from(["write", "append", "delete"]), TEXTS),
        max_size=10,
    )
)
def test_an_index_that_has_followed_edits_equals_a_fresh_one(tmp_path_factory, edits):
    (root := tmp_path_factory.mktemp("files")).joinpath("memory").mkdir()

    def scores(store):
        while not store.sync():
            pass
        own = [store.index.by_words(word)[0] for word in ("red", "fox", "jump", "猫")]
        return {
            (*store.index.around(int(n), 0)[n][:2], at): round(float(s[n]), 4)
            for at, s in enumerate(own)
            for n in s.nonzero()[0]
        }

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(index, "BLOCK", 8)
        followed = Store(root / "followed.db", str(root))
        for name, how, text in edits:
            with (path := root / f"memory/{name}.md").open("w" if how == "write" else "a") as file:
                file.write(text)
            if how == "delete":
                path.unlink()
            scores(followed)
        fresh = Store(root / "fresh.db", str(root))
        assert scores(followed) == scores(fresh)
    followed.close()
    fresh.close()


def test_ids_that_edits_have_freed_are_used_again(tmp_path):
    (tmp_path / "memory").mkdir()
    store = Store(tmp_path / "memory.db", str(tmp_path))
    for edit in range(90):
        lines = (f"edit{edit} line {n}\n" for n in range(50 + edit % 7))
        (tmp_path / f"memory/{edit % 3}.md").write_text("".join(lines))
        while not store.sync():
            pass
    scores = store.index.by_words("edit89")[0]
    assert (len(scores) < 3 * store.index.count, len(scores.nonzero()[0])) == (True, 55)
    store.close()


def embedding_server(inside, refusal=lambda body: None):
    """To it, a hound is a dog. Gives the (model, text) pairs that it has been sent."""
    usual, sent = inside.model.transport(), []

    def vector(text):
        return [
            sum(zlib.crc32(w.encode()) % 64 == n for w in text.replace("hound", "dog").split())
            for n in range(64)
        ]

    async def handle(request):
        body = json.loads(request.content or "{}")
        if "messages" not in body and (code := refusal(request.content.decode())):
            return httpx2.Response(code, json={"error": {"message": "not this"}})
        if request.url.path.endswith("/embeddings"):
            sent.extend((body["model"], text) for text in body["input"])
            await trio.sleep(1)
            data = [
                {"index": at, "embedding": vector(text)} for at, text in enumerate(body["input"])
            ]
            return httpx2.Response(200, json={"data": data[::-1]})
        if request.url.path.endswith(":batchEmbedContents"):
            texts = [each["content"]["parts"][0]["text"] for each in body["requests"]]
            return httpx2.Response(
                200, json={"embeddings": [{"values": vector(text)} for text in texts]}
            )
        if request.url.path.endswith("/rerank"):
            results = [
                {"index": at, "relevance_score": len(text) / 100}
                for at, text in enumerate(body["documents"])
            ]
            return httpx2.Response(200, json={"results": results})
        return await usual.handle_async_request(request)

    inside.model.transport = lambda: httpx2.MockTransport(handle)
    return sent


@pytest.mark.parametrize("model", ["openai:e", "gemini:e"])
async def test_embeddings_find_what_shares_no_word(inside, model):
    embedding_server(inside)
    inside.environment["GEMINI_API_KEY"] = "key"
    for name, text in enumerate(["our hound", "the cat sleeps", "rain today"]):
        put(inside, f"memory/{name}.md", text)
    async with inside.running():
        assert await found(inside, "dog") == []
        inside.configure(f"memory: {{embedding_model: '{model}'}}")
        assert (await found(inside, "dog"))[0] == "our hound"
        assert model in await inside.spent()


async def test_a_change_of_model_is_indexed_in_the_background_and_an_edit_costs_only_itself(
    inside, monkeypatch
):
    monkeypatch.setattr("paw.memory.markdown.AWAITED_MAX", 20)
    sent, lines = embedding_server(inside), [f"line {n}" for n in range(99)]
    note = put(inside, "memory/a.md", "\n".join([*lines, "hound"]))
    async with inside.running():
        for model in ("one", "two"):
            inside.configure(f"memory: {{embedding_model: 'openai:{model}'}}")
            began = trio.current_time()
            assert "line 7\n" in (await found(inside, "7"))[0]
            assert trio.current_time() - began < 2
            await trio.sleep(60)
            assert sum(each == model for each, _ in sent) == 101
        sent.clear()
        note.write_text("\n".join(["new", *lines, "hound"]))
        assert "hound" in (await found(inside, "dog"))[0]
    assert [text for _, text in sent] == ["dog", "new"]


async def test_a_reranker_orders_the_hits_and_a_missing_model_is_named(inside):
    embedding_server(inside)
    put(inside, "memory/a.md", "tea")
    put(inside, "memory/b.md", "tea and a great deal more")
    async with inside.running():
        assert (await found(inside, "tea"))[0] == "tea"
        inside.configure("memory: {rerank_model: 'openai:r'}")
        assert (await found(inside, "tea"))[-1] == "tea"
        inside.configure("memory: {embedding_model: 'local:me/mine'}")
        assert "paw memory embed local:me/mine" in await use(inside, "memory_search", query="tea")


async def test_a_provider_gets_no_secret_and_no_note_that_policy_hides(inside):
    inside.environment["OPENAI_API_KEY"] = key = "sk-live-Ab3dEf6hIj9kLm2nOp5qRs8tUv1wXy4z"
    bodies = []
    embedding_server(inside, bodies.append)
    inside.configure("memory: {embedding_model: 'openai:e', rerank_model: 'openai:r'}")
    rule(inside, "deny, read: memory/private.md")
    put(inside, "memory/private.md", "box pin 4471")
    put(inside, "memory/a.md", f"box key {key}\n{'箱' * 580}{key}{'箱' * 50} box")
    async with inside.running():
        assert "box pin 4471" in await found(inside, f"box {key}")
        assert (await status(inside))["awaiting_embedding"] == 0
        assert "documents" in bodies[-1]
        assert not any(part in "".join(bodies) for part in (key[8:14], key[-8:], "4471"))
        rule(inside)
        await found(inside, "dog")
    assert any("4471" in body and "input" in body for body in bodies)


@pytest.mark.parametrize("setting", ["embedding_model", "rerank_model"])
async def test_keywords_answer_with_a_warning_when_a_model_is_down(inside, setting):
    embedding_server(inside, lambda body: 503)
    inside.configure(f"memory: {{{setting}: 'openai:e'}}")
    put(inside, "memory/a.md", "- boiler from 1998")
    async with inside.running():
        output = await use(inside, "memory_search", query="boiler")
        told = await inside.ask("boiler?")
    assert ("HTTP 503" in output, "1998" in output) == (True, True)
    assert b"1998" in inside.model.bodies[-1]
    assert ("keywords alone" in "".join(told.notices)) == (setting == "embedding_model")


@pytest.mark.parametrize("code", [400, 500])
async def test_a_passage_that_is_always_refused_holds_up_no_other(inside, code):
    embedding_server(inside, lambda body: code if "poison" in body else None)
    inside.configure("memory: {embedding_model: 'openai:e'}")
    put(inside, "memory/a.md", "\n".join(["hound", *(f"line {n}" for n in range(30)), "poison"]))
    async with inside.running():
        assert "hound" in (await found(inside, "dog"))[0]
        state = await status(inside)
    assert (state["awaiting_embedding"], state["problems"][0][:14]) == (0, "memory/a.md:32")
