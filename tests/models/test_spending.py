"""What is recorded of each call, and the budgets."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from paw.journal import schema, usage
from paw.journal.records import Terms, Usage
from tests.models.helpers import answer_first, chunk, event
from tests.support.features import look, slow_tools
from tests.support.model import script

UNATTENDED = Terms(unattended=True)
DEAR = "providers: {openai: {models: [{id: scripted, prices: {input: $400, output: 0}}]}}"


def long_work(inside):
    inside.features.append(slow_tools([]))
    return script(*({"calls": [look(str(number))]} for number in range(40)))


async def test_a_call_is_priced_by_the_vendors_list_with_its_cache_hits(inside):
    inside.environment |= {"OPENAI_BASE_URL": "", "OPENAI_API_KEY": "key"}
    counts = {
        "prompt_tokens": 1_000_000,
        "completion_tokens": 100_000,
        "prompt_tokens_details": {"cached_tokens": 400_000},
    }
    answer_first(inside, chunk("stop", content="hi"), event({"usage": counts}))
    async with inside.running():
        told = await inside.ask("hello", model="openai:gpt-4o")
        await inside.ask("hello", "other", model="openai:unheard-of")
        by_model, by_source = await inside.spent(), await inside.spent("source")
        assert (await inside.spent("chat"))[(await inside.chat()).id] == by_model["openai:gpt-4o"]
    cost = 0.6 * 2.5 + 0.4 * 1.25 + 0.1 * 10
    assert by_model["openai:gpt-4o"] == usage.Totals(
        1, 1_000_000, 100_000, 400_000, 0, pytest.approx(cost)
    )
    assert told[-1]["usage"]["cost_usd"] == pytest.approx(cost)
    assert (by_source["console"].call_count, by_source["console"].unpriced_calls) == (2, 1)


async def test_a_server_that_counts_nothing_and_an_answer_that_broke_off_are_estimated(inside):
    answer_first(inside, chunk("stop", content="word " * 100))
    async with inside.running():
        await inside.ask("hello")
        await inside.ask(script({"text": "a b c d", "delay": 0.1, "fault": "cut", "times": 1}))
        [totals] = (await inside.spent()).values()
    assert (totals.call_count, totals.estimated_calls) == (3, 2)
    assert 100 < totals.completion_tokens < 200


@pytest.mark.parametrize(
    ("budget", "terms", "key"),
    [
        ("{turn_tokens: 5k}", Terms(), "turn_tokens"),
        ("{turn_usd: $3}", Terms(), "turn_usd"),
        ("{}", UNATTENDED, "unattended_turn_usd"),
    ],
)
async def test_a_turn_stops_at_its_budget_and_the_next_starts_afresh(inside, budget, terms, key):
    inside.configure(DEAR + "\nfallback_models: openai:spare", None)
    inside.configure(f"budget: {budget}")
    work = long_work(inside)
    async with inside.running():
        told = await inside.ask(work, terms=terms)
        assert told.code == "BUDGET_EXCEEDED"
        assert f"paw config set -a default budget.{key} " in told.why
        assert 1 < len(told.results) == len(inside.model.requests) < 6
        assert (await inside.ask("hello", terms=terms)).status == "completed"


async def test_attended_work_has_no_budget_unless_one_is_set(inside):
    inside.configure(DEAR, None)
    work = long_work(inside)
    async with inside.running():
        assert (await inside.ask(work)).status == "completed"
        assert (await inside.spent())["openai:scripted"].cost_usd > 20
        assert (await inside.ask("hello", "job", terms=UNATTENDED)).status == "completed"


async def test_a_days_budget_outlasts_restarts_and_deleted_chats_but_not_the_day(inside):
    inside.configure(DEAR, None)
    async with inside.running():
        codes = [(await inside.ask("hello", f"s{n}", terms=UNATTENDED)).code for n in range(12)]
        assert (codes[0], codes[-1]) == (None, "BUDGET_EXCEEDED")
        await (await inside.paw.chats(None)).delete((await inside.chat("s0")).id)
    asked = len(inside.model.requests)
    async with inside.running():
        assert "today's unattended work" in (await inside.ask("hello", terms=UNATTENDED)).why
        assert len(inside.model.requests) == asked
        assert (await inside.ask("hello")).status == "completed"
        journal = inside.actor("workspaces/default").journal
        await journal.run(lambda db: db.execute("UPDATE usage SET at = at - 86400"))
        assert (await inside.ask("hello", terms=UNATTENDED)).status == "completed"


async def test_the_model_can_ask_what_it_has_used(inside):
    async with inside.running():
        await inside.ask("hello", model="openai:other")
        told = await inside.ask(script({"calls": [("get_token_usage", {"model_name": "other"})]}))
    lines = told.results[0]["output"].splitlines()
    assert [line.split(" calls")[0] for line in lines] == ["openai:other: 1", "In all: 1"]


def test_days_are_those_of_the_owners_zone(tmp_path):
    database = schema.connect(tmp_path / "state.db")
    times = [datetime(2027, 1, 1, 18, minute, tzinfo=UTC).timestamp() for minute in (14, 15)]
    account = usage.Account("c", 1, "console", False)
    usage.add(database, [usage.Spent(at, account, "p:m", Usage(1)) for at in times])
    days = usage.grouped(database, usage.Filters(since=0), "date", ZoneInfo("Asia/Kathmandu"))
    assert list(days) == ["2027-01-01", "2027-01-02"]
    database.close()


async def test_a_call_that_breaks_off_is_paid_for_though_nothing_was_shown(inside):
    inside.configure("budget: {turn_tokens: 100}")
    step = {
        "calls": [("write_file", {"file_path": "a", "content": "x" * 5000})] * 2,
        "fault": "cut",
    }
    async with inside.running():
        assert ((await inside.ask(script(step))).code, len(inside.model.requests)) == (
            "BUDGET_EXCEEDED",
            1,
        )
