"""grep_search and glob_search."""

import os
import re
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paw.governance.verdict import Grant
from paw.tools import search
from tests.tools.helpers import fill, use

TREE = {
    "a.md": "\ufeffTea\r\nmilk\r\n\r\ntea (green)\r\n",
    "d/b.txt": "one\ntea\nmilk",
    "d/e/c.md": "ÜBER tea\n",
    "d/.gitignore": "",
    "d/bin": b"tea\0",
    ".git/.gitignore": "tea\n",
}
GREEN, PLAIN, UBER = "a.md:4: tea (green)", "d/b.txt:2: tea", "d/e/c.md:1: ÜBER tea"


async def test_grep(inside):
    fill(inside.files, TREE)
    regex = {"is_regex": True}
    async with inside.running():
        for pattern, options, expected in [
            ("tea", {}, [GREEN, PLAIN, UBER]),
            ("(green", {}, [GREEN]),
            ("über", {"case_sensitive": "false"}, [UBER]),
            ("^[Tt]ea$", regex, ["a.md:1: Tea", PLAIN]),
            ("^$", regex, ["a.md:3: "]),
            (r"tea\s+\S", regex, [GREEN]),
            (r"milk\s*", regex, ["a.md:2: milk", "d/b.txt:3: milk"]),
            ("tea", {"include_pattern": "*.md"}, [GREEN, UBER]),
            ("tea", {"include_pattern": "d/*.{txt,md}"}, [PLAIN]),
            ("tea", {"path": "d/e"}, [UBER]),
            ("tea", {"path": ".git"}, [".git/.gitignore:1: tea"]),
            (
                "tea",
                {"path": "d/b.txt", "context_lines": 5, "show_file": False},
                ["1- one", "2: tea", "3- milk"],
            ),
            ("coffee", {}, ["No matches."]),
        ]:
            found = await use(inside, "grep_search", pattern=pattern, **options)
            assert found.split("\n") == expected


@given(
    lines=st.lists(st.text("ab ", max_size=4), max_size=12),
    pattern=st.sampled_from(["a", "^$", "^b", "a$", r"a\s+b", "a[^b]*b", r"\s", "b*", "[^a]$"]),
)
def test_grep_finds_what_a_search_of_each_line_would(tmp_path_factory, lines, pattern):
    (path := tmp_path_factory.getbasetemp() / "lines").write_text("".join(f"{x}\n" for x in lines))
    call = search.Grep(pattern, is_regex=True, show_file=False)
    with mock.patch.object(search, "BLOCK_CHARS", 7):
        found = search._grep(call, str(path), Grant("", "", {}, lambda _: False))
    expected = [f"{n}: {line}" for n, line in enumerate(lines, 1) if re.search(pattern, line)]
    assert found.split("\n") == (expected or ["No matches."])


async def test_glob(inside):
    fill(inside.files, TREE)
    async with inside.running():
        for pattern, path, expected in [
            ("*", None, ".git/ a.md d/"),
            ("**/*.md", "", "a.md d/e/c.md"),
            ("./d/*.{txt,md}", None, "d/b.txt"),
            (f"{inside.files}/*.md", None, "a.md"),
            ("*/", "d", "d/e/"),
            ("**/.gitignore", None, "d/.gitignore"),
            (".git/*", None, ".git/.gitignore"),
            ("*.pdf", None, "Nothing matches."),
        ]:
            found = await use(inside, "glob_search", pattern=pattern, path=path)
            assert found.replace("\n", " ") == expected


async def test_a_search_that_cannot_be_made_says_why(inside):
    fill(inside.files, TREE)
    async with inside.running():
        for tool, arguments, cause in [
            ("grep_search", {"pattern": "(", "is_regex": True}, "not a valid regular"),
            ("grep_search", {"pattern": "(a{999}){999}", "is_regex": True}, "too large"),
            ("grep_search", {"pattern": "tea", "path": "nope"}, "No such file"),
            ("grep_search", {"pattern": "tea", "path": "d/bin"}, "not UTF-8 text"),
            ("glob_search", {"pattern": "*", "path": "a.md"}, "is a file"),
            ("glob_search", {"pattern": "../*"}, "must be relative"),
            ("glob_search", {"pattern": "{a,b}" * 30}, "cannot be used"),
        ]:
            assert cause in await use(inside, tool, "error", **arguments)


@pytest.mark.parametrize("over", [0, 1])
async def test_long_results_are_cut_and_marked(inside, over):
    fill(inside.files, {f"{n:03}": "x\n" * (n < 200 + over) for n in range(500 + over)})
    async with inside.running():
        for tool, pattern, most in (("grep_search", "x", 200), ("glob_search", "*", 500)):
            lines = (await use(inside, tool, pattern=pattern)).split("\n")
            assert len(lines) == most + over
            assert lines[-1].startswith("<<<TRUNCATED>>>") == bool(over)


async def test_a_large_file_is_searched_by_name_and_shown_around_the_match(inside):
    fill(inside.files, {"big": "." * 1_500_000 + "needle" + "." * 1_500_000})
    async with inside.running():
        assert "too large to search: 1" in await use(inside, "grep_search", pattern="needle")
        found = await use(inside, "grep_search", pattern="needle", path="big")
    assert found == f"big:1: …{'.' * 100}needle{'.' * 294}…"


async def test_an_endless_search_is_stopped(inside, monkeypatch):
    fill(inside.files, {"a" * 250: "a" * 5000 + "!"})
    async with inside.running():
        assert "aaa" not in await use(inside, "glob_search", pattern="*a" * 20 + "*[bc]")
        monkeypatch.setattr(search, "SECONDS_MAX", 0.1)
        assert "took too long" in await use(
            inside, "grep_search", pattern="(a|aa)+$", is_regex=True
        )


async def test_searches_pass_over_links_and_pipes(inside, tmp_path):
    fill(tmp_path / "out", {"private": "tea"})
    (inside.files / "file").symlink_to(tmp_path / "out/private")
    (inside.files / "folder").symlink_to(tmp_path / "out")
    (inside.files / "loop").symlink_to(".")
    os.mkfifo(inside.files / "pipe")
    async with inside.running():
        assert await use(inside, "grep_search", pattern="tea") == "No matches."
        assert await use(inside, "glob_search", pattern="**") == "file\nfolder/\nloop/\npipe"
        assert await use(inside, "glob_search", pattern="folder/*") == "Nothing matches."
