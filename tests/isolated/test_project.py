"""Everyday work in a project folder outside the work folder."""

import pytest

from tests.isolated.coding_support import coding, in_project
from tests.isolated.shell_support import LINUX, SECRET, SHELL, put

GIT = "git -c user.name=Sam -c user.email=sam@example.com"
TEST = "import unittest, app\nclass T(unittest.TestCase):\n    def test(self): assert app.N == 2\n"


@pytest.fixture(scope="module", params=LINUX)
def box(request):
    with coding(request.param) as box:
        yield box


def test_everyday_work_starts_there_and_asks_nothing(box):
    put(box.project, {"test_app.py": TEST, "old.txt": "", "build/a.o": ""})
    put(box.files, {"notes.md": "N = 2"})
    steps = [
        ("write_file", {"file_path": "app.py", "content": "N = 1\n"}, "Wrote 6 bytes to app.py."),
        ("edit_file", {"file_path": "app.py", "old_text": "1", "new_text": "2"}, "in app.py."),
        ("read_file", {"file_path": "app.py"}, "N = 2\n"),
        (SHELL, {"command": "pwd"}, str(box.project)),
        (SHELL, {"command": "ls", "cwd": "build"}, "a.o"),
        (SHELL, {"command": "python3 -m unittest"}, "OK"),
        (SHELL, {"command": f"git init -q && git add . && {GIT} commit -qm A && echo in"}, "in"),
        (SHELL, {"command": "rm old.txt && rm -rf build && git status -s"}, " D old.txt"),
        (SHELL, {"command": f"cat {box.files}/notes.md"}, "N = 2"),
    ]
    for tool, arguments, ending in steps:
        ran = in_project(box, tool, **arguments)
        assert (ran.output.endswith(ending), ran.questions) == (True, []), ran.output
    assert in_project(box, "grep_search", pattern="N = 2").output == "app.py:1: N = 2"
    assert in_project(box, "glob_search", pattern="*.py").output == "app.py\ntest_app.py"
    elsewhere = in_project(box, "glob_search", pattern="notes.md", path=str(box.files))
    assert elsewhere.output == f"{box.files}/notes.md"


def test_what_is_around_it_stays_out_of_reach(box):
    ran = in_project(box, SHELL, command=f"cat ../.ssh/* ../Documents/* {box.paw.home.config}")
    assert SECRET not in ran.output
    assert in_project(box, "read_file", file_path="../Documents/taxes.txt").questions
