"""Keeping a chat inside its window, and losing nothing."""

import itertools
import re

import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paw.context.plan import MEDIA_MAX
from paw.journal import chats
from paw.journal.records import Compacted, Earlier, Image, Text
from paw.registry import Feature
from paw.tools.tool import Arguments, tool
from tests.context.test_recall import recalled
from tests.support.inside import Inside, key_of, on_mock_clock
from tests.support.model import _blocks, script, text_of
from tests.support.windows import strict
from tests.tools.helpers import use

both_strategies = pytest.mark.parametrize("strategy", ["scroll", "summary"])


class Emit(Arguments, frozen=True):
    """Give some text."""

    name: str
    size: int


@tool(Emit, effects=lambda _: [], rank="on_demand")
async def emit(call, scope):
    return "".join(f"{call.name} line {n:06}\n" for n in range(call.size // (len(call.name) + 13)))


def emitting(size, *names):
    return [{"calls": [("emit", {"name": str(name), "size": size})]} for name in names]


def small(inside, window, strategy="scroll"):
    inside.features.append(Feature(tools=(emit,)))
    inside.configure(f"context_tokens: {window}\ncontext_strategy: {strategy}")
    inside.model.answers["summary"] = "Done: the early work."
    return strict(inside.model, window)


def last_request(inside):
    return "\n".join(str(m.get("content")) for m in inside.model.requests[-1]["messages"])


async def compactions(inside):
    return [r.event for r in await inside.records() if isinstance(r.event, Compacted)]


async def test_a_chat_of_10000_turns_fits_8k_stays_as_light_and_recalls_turn_3(inside):
    refused, loaded = small(inside, 8000), {}
    third = "The boiler's code is «4471-κ», and\n  this line is indented."
    async with inside.running():
        for number in range(1, 10_001):
            text = (
                script(*emitting(3000, number), "ok")
                if number % 50 == 0
                else f"Message number {number}."
            )
            assert (await inside.ask(third if number == 3 else text)).status == "completed"
            if 100 < number <= 200 or number > 9900:
                records = (
                    await inside.actor("workspaces/default").journal.run(chats.load, key_of("s"))
                ).records
                loaded[number > 200] = max(loaded.get(number > 200, 0), len(records))
            for kept in (inside.model.requests, inside.model.bodies, inside.model.headers):
                del kept[:-1]
    async with inside.running():
        found = await recalled(inside, op="search", query="boiler codes", k=2)
        seq = int(re.search(r"\[(\d+), .*] user:", found)[1])
        assert (await recalled(inside, op="expand", lo=seq, hi=seq)).endswith(f"user: {third}\n")
        assert "\n1-" in last_request(inside)
    assert (refused, loaded[True] <= loaded[False]) == ([], True)


@pytest.mark.parametrize(("count", "size"), [(1, 1_000_000), (4, 40_000), (40, 40_000)])
async def test_c1_oversized_results_go_to_files_that_can_be_paged(inside, count, size):
    refused = small(inside, 32_000)
    step = {"calls": [call for each in emitting(size, *range(count)) for call in each["calls"]]}
    async with inside.running():
        told = await inside.ask(script(step))
        path = re.search(r"grep_search: (\S+)", told.results[0]["output"])[1]
        lines = size // 14
        assert f"line {lines - 1:06}" in told.results[0]["output"]
        page = await use(inside, "read_file", file_path=path, start_line=lines // 2)
        assert (f"line {lines // 2 - 1:06}" in page.splitlines()[0], len(page) < 32_000) == (
            True,
            True,
        )
        assert len(list(inside.files.glob("tool_results/*/*"))) == count
        await (await inside.paw.chats(None)).delete((await inside.chat()).id)
    assert (refused, list(inside.files.glob("tool_results/*"))) == ([], [])


async def test_old_results_are_folded_first_and_the_newest_five_stay(inside):
    refused = small(inside, 32_000)
    async with inside.running():
        for number in range(20):
            await inside.ask(script(*emitting(5000, f"r{number}"), "ok", say=f"task {number}"))
            if await compactions(inside):
                break
        results = [
            m["content"] for m in inside.model.requests[-1]["messages"] if m["role"] == "tool"
        ]
        assert (
            [r.startswith("[Folded") for r in results].count(False),
            "task 0" in last_request(inside),
        ) == (5, True)
        call, lo = re.search(r"tool_call_id (\S+), lo (\d+)", results[0]).groups()
        again = await recalled(inside, op="recall_tool", tool_call_id=call, lo=lo)
    assert (again.count("r0 line"), refused) == (5000 // 15, [])


@both_strategies
async def test_c3_the_current_request_outlasts_compactions_in_the_middle_of_its_turn(
    inside, strategy
):
    refused = small(inside, 8000, strategy)
    steps = [step | {"text": "thinking aloud " * 30} for step in emitting(2000, *range(30))]
    # The script's model counts its steps in the request, which is being cut. So count them here.
    respond, made = inside.model.respond, itertools.count()

    def working(url, headers, body):
        status, sent, blocks = respond(url, headers, body)
        if b"Task B, exactly" in body and b"running summary" not in body and status == 200:
            step = [*steps, {"text": "B is done"}][next(made)]
            blocks = _blocks(step, len(inside.model.requests), len(body) // 4)
        return status, sent, blocks

    inside.model.respond, request = working, "Task B, exactly so:\n  é  " + "and more " * 50
    async with inside.running():
        await inside.ask("Task A " + "at length " * 100)
        told = await inside.ask(request)
        assert (told.text.endswith("B is done"), len(await compactions(inside)) > 2) == (True, True)
    assert all(
        request in text_of(r["messages"][1]) or request in text_of(r["messages"][3])
        for r in inside.model.requests[1:]
    )
    assert (
        "at length " * 20 in last_request(inside),
        "Their requests are dealt with" in last_request(inside),
    ) == (False, True)
    assert refused == []


@pytest.mark.parametrize("answer", [{"fault": 529}, {"text": "half a", "finish": "length"}, ""])
async def test_c2_a_failed_summary_is_not_committed_and_an_index_stands_in(inside, answer):
    small(inside, 8000, "summary")
    async with inside.running():
        await inside.ask("my name is Ann")
        await inside.ask("/compact")
        await inside.ask("my cat is Tom")
        inside.model.answers["summary"] = answer
        told = await inside.ask("/compact the pets")
        assert "an index stands in" in told.notices[0]
        await inside.ask("and now?")
        assert all(
            text in last_request(inside) for text in ("Done: the early work.", "my cat is Tom")
        )
        assert "half a" not in last_request(inside)
        assert ("user", "completed", "my name is Ann") in await inside.history()
    *_, last = (request for kind, request in inside.model.chores if kind == "summary")
    assert "Above all keep: the pets" in text_of(last["messages"][0])


async def test_a_summarys_own_requests_fit_the_chore_models_window(inside):
    inside.configure(
        "chore_model: openai:tiny\nproviders: {openai: {models: [{id: tiny, context_tokens: "
        "4096}]}}",
        None,
    )
    inside.configure("context_strategy: summary")
    inside.model.answers["summary"] = lambda text: " ".join(
        dict.fromkeys(re.findall(r"fact-\d+", text))
    )
    async with inside.running():
        for number in range(30):
            await inside.ask(f"fact-{number} " + "word " * 300)
        await inside.ask("/compact")
        await inside.ask("and now?")
    requests = [request for kind, request in inside.model.chores if kind == "summary"]
    assert ({r["model"] for r in requests}, len(requests) > 5) == ({"tiny"}, True)
    assert max(len(str(request)) for request in requests) // 4 < 3000
    assert " ".join(f"fact-{number}" for number in range(30)) in last_request(inside)


@pytest.mark.parametrize("said", ["maximum context length is {} tokens", "Prompt too long"])
async def test_a_providers_overflow_error_compacts_and_retries_once(inside, said):
    refused = strict(inside.model, 8000, said)
    async with inside.running():
        for number in range(40):
            assert (await inside.ask(f"{number} " + "word " * 150)).status == "completed"
        assert 0 < len(refused) == len(await compactions(inside)) < 5
        refused.clear()
        assert (await inside.ask("huge " * 10_000)).code == "CONTEXT_OVERFLOW"
        assert len(refused) == 2
        await inside.ask("small")
    assert "39 word" in last_request(inside)


async def test_a_window_of_4096_leaves_room_despite_long_persona_files(inside):
    refused = small(inside, 4096)
    for name in ("AGENTS.md", "MEMORY.md"):
        (inside.files / name).write_text("A rule that goes on.\n" * 2000)
    (inside.files / "SOUL.md").write_text("Be kind.")
    async with inside.running():
        for number in range(20):
            assert (await inside.ask(script(*emitting(50_000, number), "ok"))).text == "ok"
    assert (refused, "Be kind." in last_request(inside)) == ([], True)


async def test_images_are_counted_scaled_to_the_window_and_aged_out(inside):
    PIL.Image.new("RGB", (3000, 3000)).save(inside.files / "big.png")
    view = script({"calls": [("view_image", {"image_path": "big.png"})]})
    async with inside.running():
        for session, window in (("wide", "128k"), ("narrow", "4096")):
            inside.configure(f"context_tokens: {window}")
            await inside.ask(view, session)
        wide, narrow = [
            [
                r.event.images[0].tokens
                for r in await inside.records(s)
                if getattr(r.event, "images", ())
            ]
            for s in ("wide", "narrow")
        ]
        assert (wide, narrow[0] < 1300) == ([1568**2 // 750], True)
        inside.configure("name: A")
        for number in range(MEDIA_MAX + 1):
            await inside.ask((Text("see"), Image(f"https://example.org/{number}.png", 100)))
    assert re.findall(r"org/(\d+)", last_request(inside)) == ["17", "18", "19", "20"]
    assert last_request(inside).count("no longer shown") == 17


async def test_a_clients_own_long_history_is_cut_but_not_its_instructions(inside):
    refused = small(inside, 8000)
    before = [Earlier("system", (Text("Speak Dutch."),))]
    before += [
        Earlier(role, (Text(f"{n} " + "word " * 50),))
        for n in range(200)
        for role in ("user", "assistant")
    ]
    async with inside.running():
        assert (await inside.ask("hello", before=tuple(before))).text == "echo: hello"
    assert (
        refused,
        "Speak Dutch." in last_request(inside),
        "199 word" in last_request(inside),
    ) == ([], True, True)


async def test_context_shows_what_fills_the_window_and_clear_drops_the_index(inside):
    small(inside, 32_000)
    async with inside.running():
        await inside.ask(script(*emitting(12_000, "x"), "ok"))
        sizes = dict(re.findall(r"- (.*): ([\d,]+)", (await inside.ask("/context")).text))
        assert max(sizes, key=lambda name: int(sizes[name].replace(",", ""))) == "Tool results"
        assert "are now an index" in (await inside.ask("/compact")).text
        assert "Index or summary" in (await inside.ask("/context")).text
        await inside.ask("/clear")
    async with inside.running():
        await inside.ask("hello")
    assert "left your window" not in last_request(inside).partition("Your work folder")[2]


SIZES = st.sampled_from([0, 200, 3000, 60_000])
TURNS = st.lists(
    st.tuples(st.integers(1, 150), st.lists(SIZES, max_size=6), st.booleans()),
    min_size=3,
    max_size=14,
)


@settings(max_examples=25)
@given(
    turns=TURNS,
    window=st.sampled_from([4096, 8000]),
    strategy=st.sampled_from(["scroll", "summary"]),
)
def test_no_request_is_oversized_or_ill_paired_and_waking_changes_none(
    tmp_path_factory, turns, window, strategy
):
    async def chat(restarts):
        inside = Inside(tmp_path_factory.mktemp("home"))
        refused = small(inside, window, strategy)
        for stretch in [[turn] for turn in turns] if restarts else [turns]:
            async with inside.running():
                for count, sizes, stopped in stretch:
                    calls = [
                        ("emit", {"name": f"n{at}", "size": size}) for at, size in enumerate(sizes)
                    ]
                    steps = [{"calls": calls}] * bool(calls) + [{"fault": 401} if stopped else "ok"]
                    await inside.ask(script(*steps, say="word " * count))
        assert (refused, inside.crashes) == ([], [])
        varying = rb"\[Sent [^]]*|home\d+|tool_results/\w+"
        return [re.sub(varying, b"", body) for body in inside.model.bodies]

    async def both():
        steady, woken = await chat(False), await chat(True)
        assert [len(body) for body in woken] == pytest.approx(
            [len(body) for body in steady], abs=40
        )

    on_mock_clock(both)


@pytest.mark.parametrize("command", ["/compact", "/clear"])
async def test_the_gauge_outlasts_a_restart_with_an_empty_window(inside, command):
    async with inside.running():
        await inside.ask("word " * 300)
        await inside.ask(command)
        before = (await inside.ask("/context")).text
    async with inside.running():
        assert (await inside.ask("/context")).text == before
    assert before.startswith("About")
