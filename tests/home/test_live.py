"""Edits apply without a restart, and a broken file never brings the defaults back."""

import os

import pytest

from paw.errors import Invalid
from paw.home import settings, yamlfile
from paw.home.config import AgentConfig, Config
from paw.home.secrets import Secrets
from tests.support.inside import Told
from tests.support.model import script

WRITE = {"calls": [("write_file", {"file_path": "a", "content": "a"})]}
BROKEN = "approval_level: strict\nfeatures: [a, b\nname: x\n"


async def verdict(inside):
    """The first word of what came of a write. If it asks, nobody answers."""
    return (await inside.ask(script(WRITE))).results[0]["output"].split()[0]


def test_k2_a_broken_file_stops_the_start_and_is_never_written_over(stopped):
    stopped.home.prepare()
    (path := stopped.home.agent("default").config).write_text(BROKEN)
    for command in (["serve"], ["config", "set", "-a", "default", "description", "new"]):
        done = stopped.cli(*command, timeout=60)
        assert done.returncode != 0
        assert "agent.yaml, line 2" in done.stderr
    assert path.read_text() == BROKEN


async def test_k2_a_broken_reload_keeps_the_last_good_config(inside, caplog):
    inside.configure("approval_level: strict\n")
    async with inside.running():
        inside.configure(BROKEN)
        assert await verdict(inside) == "Nobody"
        assert "agent.yaml, line 2" in (await inside.ask("/status")).text
        assert caplog.text.count("agent.yaml, line 2") == 1
        with pytest.raises(Invalid, match="line 2"):
            await inside.paw.edit_agent("default", {"description": "new"})
        assert inside.home.agent("default").config.read_text() == BROKEN
        inside.configure("approval_level: auto\n")
        assert await verdict(inside) == "Wrote"
        assert "agent.yaml" not in (await inside.ask("/status")).text


async def test_k2_a_link_whose_file_is_gone_is_not_an_empty_config(inside, tmp_path):
    (real := tmp_path / "dotfile").write_text("approval_level: strict\n")
    inside.home.agent("default").config.symlink_to(real)
    async with inside.running():
        away = real.rename(tmp_path / "away")
        os.utime(inside.home.agent("default").root, (0, 0))
        assert "link to a file that is missing" in (await inside.paw.settings(None)).problems[0]
        assert await verdict(inside) == "Nobody"
        with pytest.raises(Invalid):
            settings.check(inside.home)
        away.rename(real)
        assert (await inside.paw.settings(None)).problems == ()


async def test_k3_saving_a_setting_keeps_references_and_comments(inside):
    text = "providers:\n  a:\n    base_url: http://a.invalid\n    api_key: ${TOKEN}  # mine\n"
    inside.configure(text, None)
    inside.configure("model: a:m")
    inside.environment["TOKEN"] = "sk-resolved"
    Secrets(inside.home).set("TOKEN", "sk-resolved")
    async with inside.running():
        await inside.ask(script({"calls": [("set_user_timezone", {"timezone_name": "UTC"})]}))
        await inside.paw.edit_config({"model": "a:n"})
    assert inside.model.headers[0]["authorization"] == "Bearer sk-resolved"
    assert inside.home.config.read_text() == text + "timezone: UTC\nmodel: a:n\n"


async def test_a_running_turn_keeps_its_config_but_obeys_the_new_policy(inside):
    async with inside.running():
        follower = await inside.send(script({**WRITE, "text": "one two", "delay": 1}))
        told = await Told().until(follower, lambda told: told.streamed)
        inside.configure("model: openai:other\napproval_level: strict\n")
        await told.finish(follower)
        await inside.ask("next")
    assert told.results[0]["output"].endswith("approval_level is strict.")
    assert [request["model"] for request in inside.model.requests] == ["scripted"] * 2 + ["other"]


async def test_a_file_is_empty_only_once_an_editor_has_had_time_to_fill_it(inside, monkeypatch):
    monkeypatch.setattr(settings, "SAVE_S", 3600)
    inside.configure("name: Ada")
    path = inside.home.agent("default").config
    async with inside.running():
        inside.configure("")
        assert (await inside.paw.settings(None)).agent.name == "Ada"
        os.utime(path, (0, 0))
        assert (await inside.paw.settings(None)).agent.name == ""
        for name in ("Bea", None):  # paw's own removal of the last key applies at once
            yamlfile.edit(path, AgentConfig, {"name": name})
            assert (await inside.paw.settings(None)).agent.name == (name or "")


async def test_the_model_is_the_agents_then_the_environments_then_the_homes(inside):
    yamlfile.edit(inside.home.config, Config, {"model": "openai:home"})
    async with inside.running():
        await inside.ask("a")
        del inside.environment["PAW_MODEL"]
        await inside.ask("b")
        inside.environment["PAW_MODEL"] = "openai:scripted"
        inside.configure("model: openai:own")
        await inside.ask("c")
    assert [request["model"] for request in inside.model.requests] == ["scripted", "home", "own"]


async def test_a_machine_whose_time_zone_has_no_name_uses_utc(inside, monkeypatch):
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    monkeypatch.setattr("tzlocal.unix._cache_tz", None)
    async with inside.running():
        told = await inside.ask(script({"calls": [("get_current_time", {})]}))
    assert told.results[0]["output"].endswith(" UTC")
