"""The work folder is allowed. Nothing else is reached without the owner's answer."""

import os
import shutil

import pytest

from paw.governance.effects import Configures
from paw.registry import Feature
from paw.tools.tool import Arguments, tool
from tests.tools.helpers import contents, fill, results, use


def every_tool(path):
    return [
        ("read_file", {"file_path": path}),
        ("grep_search", {"pattern": "private", "path": path}),
        ("glob_search", {"pattern": "*", "path": path}),
        ("view_image", {"image_path": path}),
        ("send_file_to_user", {"file_path": path}),
        ("edit_file", {"file_path": path, "old_text": "private", "new_text": "x"}),
        ("append_file", {"file_path": path, "content": "x"}),
        ("write_file", {"file_path": path, "content": "x"}),
    ]


@pytest.fixture(autouse=True)
def questions_expire_soon(monkeypatch):
    monkeypatch.setattr("paw.turn.gate.EXPIRY_S", 60)


@pytest.fixture
def out(tmp_path, inside):
    fill(folder := tmp_path / "out", {"a": "private"})
    inside.environment["HOME"] = str(folder)
    return folder


async def test_no_tool_reaches_outside_the_work_folder(inside, out):
    fill(inside.home.agents, {"other/files/a": "private", "default/files2/a": "private"})
    links = {"file": out / "a", "folder": out, "dangling": out / "new", "up": "..", "hop": "file"}
    for name, target in links.items():
        (inside.files / name).symlink_to(target)
    async with inside.running():
        for path in [
            *("..", "../agent.yaml", "../files2/a", "../../other/files/a", "new/../../state.db"),
            *(str(out / "a"), f"{inside.files}/../../../secrets/key", "~", "~/a"),
            *(
                "file",
                "hop",
                "folder/a",
                "folder/new/b",
                "folder/../b",
                "dangling",
                "up/agent.yaml",
            ),
            *("a\0", "a/" * 3000),
        ]:
            assert {r.state for r in await results(inside, *every_tool(path))} == {"denied"}, path
    assert contents(out) == {"a": "private"}
    assert sorted(os.listdir(inside.files)) == sorted(links)


async def test_every_way_to_name_a_file_inside_is_allowed(inside):
    inside.environment["HOME"] = str(inside.files.parent)
    fill(inside.files, {"d/a": "", "~$a": ""})
    (inside.files / "link").symlink_to("d/a")
    paths = ["./d//a", "d/../d/a", "../files/d/a", str(inside.files / "d/a"), "~/files/d/a", "link"]
    async with inside.running():
        for path in [*paths, "~$a"]:
            await use(inside, "append_file", file_path=path, content="x")
    assert contents(inside.files) == {"d/a": "x" * 6, "link": "x" * 6, "~$a": "x"}


@pytest.mark.parametrize("swapped", ["d", "d/a"])
async def test_a_link_that_appears_after_the_verdict_leads_nowhere(inside, out, swapped):
    async def swap(_turn, _call, run):
        (path := inside.files / swapped).rename(inside.files / "moved")
        path.symlink_to(out / swapped[2:])
        try:
            return await run()
        finally:
            path.unlink()
            (inside.files / "moved").rename(path)

    fill(inside.files, {"d/a": "mine"})
    inside.features.append(Feature(tool_middlewares=(swap,)))
    async with inside.running():
        for name, arguments in every_tool("d/a"):
            assert "private" not in await use(inside, name, "error", **arguments)
    assert contents(out) == {"a": "private"}


async def test_a_pipe_and_a_loop_of_links_are_errors(inside):
    os.mkfifo(inside.files / "pipe")
    (inside.files / "loop").symlink_to("loop")
    async with inside.running():
        for path in ("pipe", "loop"):
            assert {r.state for r in await results(inside, *every_tool(path))} == {"error"}
    assert (inside.files / "pipe").is_fifo()


async def test_the_work_folder_may_be_missing_or_a_link(inside, out):
    async with inside.running():
        inside.files.rmdir()
        assert await use(inside, "glob_search", pattern="*") == "Nothing matches."
        inside.files.rmdir()
        inside.files.symlink_to(out)
        assert await use(inside, "read_file", file_path="a") == "private"


@pytest.mark.parametrize("target", ["..", ".", "agents", "agents/default", "agents/b", "secrets"])
async def test_a_work_folder_that_holds_paws_own_files_is_not_used(inside, target):
    (inside.home.agents / "b").mkdir()
    shutil.rmtree(inside.files)
    inside.files.symlink_to(inside.home.root / target)
    async with inside.running():
        assert "paw's own files" in await use(inside, "glob_search", "denied", pattern="*")


async def test_config_that_is_a_link_into_the_work_folder_cannot_be_changed(inside):
    fill(inside.files, {"paw.yaml": "# mine\n"})
    inside.home.config.symlink_to(inside.files / "paw.yaml")
    async with inside.running():
        await use(inside, "write_file", "denied", file_path="paw.yaml", content="model: a:b")


async def test_strict_runs_nothing_unasked(inside):
    inside.configure("approval_level: STRICT")
    fill(inside.files, {"a": "private"})
    async with inside.running():
        states = [result.state for result in await results(inside, *every_tool("a"))]
        await use(inside, "set_user_timezone", "denied", timezone_name="UTC")
    assert (set(states), contents(inside.files)) == ({"denied"}, {"a": "private"})


async def test_an_error_in_the_gate_denies(inside, monkeypatch):
    async with inside.running():
        with monkeypatch.context() as patch:
            patch.setattr("paw.governance.paths.resolve", lambda *_: 1 / 0)
            said = await use(inside, "write_file", "denied", file_path="a", content="")
        await use(inside, "write_file", file_path="b", content="")
    assert said.endswith("The call could not be checked.")
    assert contents(inside.files) == {"b": ""}


@pytest.mark.parametrize("effect", [Configures("approval_level"), "unheard of"])
async def test_other_effects_are_denied(inside, effect):
    @tool(Arguments, effects=lambda _: [effect])
    async def odd(call, scope):
        return "ran"

    inside.features.append(Feature(tools=(odd,)))
    async with inside.running():
        await use(inside, "odd", "denied")
