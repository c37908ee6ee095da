"""read_file, write_file, edit_file and append_file."""

import errno
import os
import re
import subprocess
import sys
from unittest import mock

import pytest
import trio
from trio.to_thread import run_sync

from paw.tools import files
from tests.support.model import script
from tests.tools.helpers import contents, fill, results, use


@pytest.mark.parametrize("text", ["ä\nb\nc", "\ufeffä\r\nb\r\nc", "ä\rb\r\nc"])
async def test_reading_lines(inside, text):
    fill(inside.files, {"a": text})
    ranges = [{}, {"start_line": "2"}, {"end_line": 1}, {"start_line": 3, "end_line": 99}]
    async with inside.running():
        read = await results(inside, *(("read_file", {"file_path": "a", **r}) for r in ranges))
    assert [result.output for result in read] == ["ä\nb\nc", "b\nc", "ä\n", "c"]


async def test_reading_says_why_there_is_no_text(inside):
    fill(inside.files, {"a": "1\n", "d/empty": "", "wide": "hi".encode("utf-16"), "old": b"Zo\xeb"})
    async with inside.running():
        assert await use(inside, "read_file", file_path="d/empty") == "The file is empty."
        assert "not UTF-8" in await use(inside, "read_file", file_path="old")
        for cause, arguments in {
            "nope: No such file": {"file_path": "nope"},
            "d: Is a directory": {"file_path": "d"},
            "UTF-16": {"file_path": "wide"},
            "ends before line 2": {"file_path": "a", "start_line": 2},
            "comes before": {"file_path": "a", "start_line": 2, "end_line": 1},
        }.items():
            assert cause in await use(inside, "read_file", "error", **arguments)


async def test_pages_add_up_to_the_file(inside):
    text = "".join(f"{number} строка\n" for number in range(9000))
    fill(inside.files, {"a": text})
    pages, line = [], 1
    async with inside.running():
        while line:
            output = await use(inside, "read_file", file_path="a", start_line=line)
            assert len(output.encode()) <= 50_000
            page, _, note = output.partition("<<<TRUNCATED>>>")
            pages.append(page)
            line = note and re.search(r"start_line=(\d+)", note)[1]
    assert (len(pages), "".join(pages)) == (4, text)


async def test_a_line_longer_than_a_page_can_be_read_in_parts(inside):
    fill(inside.files, {"a": "é" * 200_000 + "\nnext\n"})
    async with inside.running():
        pages, skip = [], 0
        while "<<<" in (page := await use(inside, "read_file", file_path="a", skip=skip)):
            pages.append(page.partition("\n<<<")[0])
            skip = int(page.rpartition("skip=")[2].rstrip("."))
        assert "".join([*pages, page]) == "é" * 200_000 + "\nnext\n"
        assert await use(inside, "read_file", file_path="a", start_line=2) == "next\n"


async def test_writing_is_exact_makes_folders_and_keeps_the_mode(inside):
    fill(inside.files, {"run": "\ufeffold\r\n"})
    (inside.files / "run").chmod(0o750)
    async with inside.running():
        await use(inside, "write_file", file_path="run", content="new\n")
        await use(inside, "write_file", file_path="a/b/ü.csv", content="ü\r\n")
        assert "folder" in await use(inside, "write_file", "error", file_path="c/", content="")
        assert "directory" in await use(inside, "write_file", "error", file_path="a", content="")
    assert contents(inside.files) == {"run": "new\n", "a/b/ü.csv": "ü\r\n"}
    assert (inside.files / "run").stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize(
    ("before", "old", "after"),
    [
        ("a\nb\nc\n", "a\nb", "x\ny\nc\n"),
        ("a\nb\nc\n", "a\r\nb", "x\ny\nc\n"),
        ("\ufeffa\r\nb\r\nc\r\n", "a\nb", "\ufeffx\r\ny\r\nc\r\n"),
        ("a\r\nb\nc\n", "a\nb\nc", "x\r\ny\n"),
        ("a\r\nb\na\r\n\nb", "a\n\nb", "a\r\nb\nx\r\ny"),
        ("1 (.*) 2", "(.*)", "1 x\ny 2"),
    ],
)
async def test_an_edit_leaves_the_rest_of_the_file_alone(inside, before, old, after):
    fill(inside.files, {"a": before})
    async with inside.running():
        await use(inside, "edit_file", file_path="a", old_text=old, new_text="x\ny")
    assert contents(inside.files) == {"a": after}


async def test_an_edit_needs_one_place_unless_told_otherwise(inside, monkeypatch):
    monkeypatch.setattr(files, "EDIT_BYTES_MAX", 10)
    fill(inside.files, before := {"a": "x x", "big": "x" * 11})
    edit = {"file_path": "a", "old_text": "x", "new_text": r"\1"}
    async with inside.running():
        for cause, change in {
            "occurs 2 times": {},
            "is not in a": {"old_text": "z"},
            "No such file": {"file_path": "d/none"},
            "is over 10 bytes": {"file_path": "big"},
            "add over 10 bytes": {"new_text": "123456", "replace_all": True},
        }.items():
            assert cause in await use(inside, "edit_file", "error", **edit | change)
        assert (contents(inside.files), len(os.listdir(inside.files))) == (before, 2)
        await use(inside, "edit_file", **edit, replace_all=True)
    assert contents(inside.files)["a"] == r"\1 \1"


async def test_appending_follows_the_files_line_endings(inside):
    fill(inside.files, {"win": "\ufeffa\r\n"})
    async with inside.running():
        for name in ("win", "d/new"):
            await use(inside, "append_file", file_path=name, content="b\n")
    assert contents(inside.files) == {"win": "\ufeffa\r\nb\r\n", "d/new": "b\n"}


CHANGES = [
    ("write_file", {"file_path": "a", "content": "new"}),
    ("append_file", {"file_path": "a", "content": "new"}),
    ("edit_file", {"file_path": "a", "old_text": "old", "new_text": "new"}),
]


async def test_a_read_only_file_stays_as_it_is(inside):
    fill(inside.files, {"a": "old"})
    (inside.files / "a").chmod(0o444)
    async with inside.running():
        assert {result.output for result in await results(inside, *CHANGES)} == {"a is read-only."}
    assert contents(inside.files) == {"a": "old"}


@pytest.mark.parametrize("failing", ["fsync", "replace"])
@pytest.mark.parametrize("linux", [True, False])
async def test_a_failure_halfway_leaves_the_old_content_only(inside, monkeypatch, failing, linux):
    if not linux:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    fill(inside.files, {"a": "old"})
    async with inside.running():
        with mock.patch.object(os, failing, side_effect=OSError(errno.ENOSPC, "No space")):
            assert {result.output for result in await results(inside, *CHANGES)} == {"a: No space"}
        assert contents(inside.files) == {"a": "old"}
        await results(inside, CHANGES[1])
    assert contents(inside.files) == {"a": "oldnew"}


KILLED = """
import os, sys
from paw.disk import opened_folder, replacing
with opened_folder(sys.argv[1]) as folder, replacing(folder, "a") as file:
    file.write(b"new" * 100_000)
    os.kill(os.getpid(), 9)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs O_TMPFILE")
def test_a_kill_halfway_leaves_the_old_content_only(tmp_path):
    fill(tmp_path, {"a": "old"})
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path], check=False).returncode == -9
    assert contents(tmp_path) == {"a": "old"}


def test_appends_from_two_chats_lose_nothing(inside):
    """On real threads and the real clock, where two writes could overlap."""
    lines = {chat: [f"{chat}{number}\n" for number in range(20)] for chat in "ab"}

    async def append(chat):
        calls = [("append_file", {"file_path": "log", "content": line}) for line in lines[chat]]
        await inside.ask(script({"calls": calls}), chat)

    async def main():
        async with inside.running():
            with mock.patch("trio.to_thread.run_sync", run_sync):
                async with trio.open_nursery() as nursery:
                    for chat in lines:
                        nursery.start_soon(append, chat)

    trio.run(main)
    written = contents(inside.files)["log"].splitlines(keepends=True)
    assert sorted(written, key=lambda line: line[0]) == lines["a"] + lines["b"]
