"""ast_search and lsp, on the real ast-grep and ty, and on servers that misbehave."""

import json
import shutil

import pytest

from paw.tools.coding.reader import installed
from tests.isolated.coding_support import coding, in_project
from tests.isolated.shell_support import LINUX, SECRET, SHELL, new_mark, processes_with, put
from tests.support.outside import need

SHAPES = '''class Shape:
    def area(self) -> int:
        """How much it covers."""
        return 0


class Square(Shape):
    def area(self) -> int:
        return 4


def total(shape: Shape) -> int:
    return shape.area()
'''
FILES = {
    "pyproject.toml": "",
    "shapes.py": SHAPES,
    "main.py": '\ufefffrom shapes import Square, total\r\n\r\nx = "😀😀", total(Square())\r\n',
    "bad.py": 'word = "😀"; n: int = word\n',
    "private/use.py": "from shapes import Shape, total\ntotal(Shape())\n",
}
# Stands in for gopls. It does what `plan.json` in its project says.
SERVER = """#!/usr/bin/env python3
import json, sys
plan = json.load(open("plan.json"))
def send(**message):
    body = json.dumps(message)
    print(f"Content-Length: {len(body)}\\r\\n\\r\\n{body}", end="", flush=True)
def read():
    size = int(sys.stdin.buffer.readline().split()[1])
    return json.loads(sys.stdin.buffer.read(size + 2))
send(id=read()["id"], result={"capabilities": {"definitionProvider": {}}})
send(id=2, method="workspace/configuration", params={"items": [{}]})
while True:
    message = read()
    if message.get("method") == "textDocument/definition":
        send(id=message["id"], **plan.pop(0))
    elif message.get("result") == [None]:
        for told in plan:
            if "method" in told:
                send(**told)
"""
START = {"start": {"line": 0, "character": 0}}


@pytest.fixture(scope="module", params=LINUX)
def daemon(request):
    for program in ("ty", "ast-grep"):
        need(program, installed(program, ()))
    with coding(request.param) as box:
        yield box


@pytest.fixture
def box(daemon):
    daemon.reset()
    shutil.rmtree(daemon.project)
    put(daemon.project, FILES)
    (daemon.programs / "gopls").unlink(missing_ok=True)
    return daemon


def unasked(box, tool, **arguments):
    ran = in_project(box, tool, **arguments)
    assert ran.questions == []
    return ran.output


def lsp(box, operation, file_path="", line=0, character=0, **more):
    place = {"file_path": file_path, "line": line, "character": character}
    return unasked(box, "lsp", operation=operation, **place, **more)


def search(box, pattern, language="python", **more):
    return unasked(box, "ast_search", pattern=pattern, language=language, **more)


def faked(box, program, *plan, operation="definition"):
    put(box.programs, {"gopls": program}, 0o755)
    put(box.project, {"a.go": "package a\n", "plan.json": json.dumps(plan)})
    return lsp(box, operation, "a.go", 1, 1)


def test_ast_search_lists_matches_by_structure(box):
    assert search(box, "total($X)").splitlines() == [
        'main.py:3: x = "😀😀", total(Square())',
        "private/use.py:2: total(Shape())",
    ]
    assert search(box, "def total($$$) -> $T: $$$", path="shapes.py").splitlines() == [
        "shapes.py:12: def total(shape: Shape) -> int:",
        "shapes.py:13-     return shape.area()",
    ]
    assert search(box, "--version") == "No matches."
    first, cut = search(box, "total($X)", max_matches=1).splitlines()
    assert ("total(" in first, cut) == (True, "<<<TRUNCATED>>> Only 1 of the matches are shown.")


def test_ast_search_explains_what_is_wrong(box):
    assert "klingon is not supported" in search(box, "x", "klingon")
    assert "not valid code" in search(box, "def ((")
    assert "No such file" in search(box, "x", path="absent")
    assert "no NUL" in search(box, "x\0")


def test_places_count_characters_from_one_despite_emoji_crlf_and_a_bom(box):
    total = "shapes.py:12:5: def total(shape: Shape) -> int:"
    assert lsp(box, "definition", "main.py", 3, 11) == total
    assert lsp(box, "definition", "main.py", 3, 17) == "shapes.py:7:7: class Square(Shape):"
    assert lsp(box, "definition", "main.py", 1, 28) == total
    places = [line.split(": ")[0] for line in lsp(box, "references", "shapes.py", 7, 7).split("\n")]
    assert places == ["main.py:1:20", "main.py:3:17", "shapes.py:7:7"]


def test_the_other_operations(box):
    assert "How much it covers." in lsp(box, "hover", "shapes.py", 13, 18)
    assert "shapes.py:8:9: def area" in lsp(box, "implementation", "shapes.py", 2, 9)
    assert lsp(box, "document_symbols", "shapes.py").splitlines()[:2] == [
        "shapes.py:1:7: class Shape",
        "shapes.py:2:9: method Shape.area",
    ]
    assert lsp(box, "workspace_symbols", query="Square").endswith(": class Square")
    assert lsp(box, "diagnostics", "bad.py").startswith("bad.py:1:22: error [invalid-assignment]")
    assert lsp(box, "diagnostics", "main.py") == "No problems."


def test_a_project_inside_the_work_folder_is_found_by_its_marker(box):
    put(box.files / "code/app", FILES)
    arguments = {"operation": "definition", "file_path": "code/app/private/use.py"}
    box.paw.ask("/code", chat := box.chat())
    found = box.call("lsp", arguments | {"line": 2, "character": 1}, None, chat).output
    assert found.startswith("code/app/shapes.py:12:5: ")


@pytest.mark.parametrize("pattern", ["{}/private", "/**/use.py"])
def test_path_rules_bind(box, pattern):
    assert "use.py" in lsp(box, "references", "shapes.py", 12, 5)
    box.rules({"action": "deny", "read": pattern.format(str(box.project).replace("[", "\\["))})
    for found in (lsp(box, "references", "shapes.py", 12, 5), search(box, "total($X)")):
        assert ("main.py" in found, "use.py" in found) == (True, False)
    assert lsp(box, "diagnostics", "private/use.py").startswith("Denied by rule r0")
    assert search(box, "x", path="private/use.py").startswith("Denied by rule r0")


def test_a_file_outside_asks_and_is_then_read(box):
    put(box.outside, {"lone.py": "def lone(): ...\n"})
    path = f"{box.outside}/lone.py"
    for ran in (
        in_project(box, "lsp", "once", operation="document_symbols", file_path=path),
        in_project(box, "ast_search", "once", pattern="lone", language="py", path=path),
    ):
        assert (len(ran.questions), ran.output.startswith(f"{path}:1:")) == (1, True), ran.output


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (("hover", "main.py"), "needs a line and a character"),
        (("diagnostics",), "needs a file_path"),
        (("workspace_symbols",), "needs a query"),
        (("hover", "main.py", 9, 1), "ends before line 9"),
        (("hover", "main.py", 2, 2), "has only 0 characters"),
        (("diagnostics", "absent.py"), "No such file"),
        (("diagnostics", "pyproject.toml"), "known only for .py"),
    ],
)
def test_bad_arguments_are_explained(box, arguments, why):
    assert why in lsp(box, *arguments)


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("sleep {}", "gopls did not answer in 1 s."),
        ("sleep {} & echo no licence >&2; exit 7", "gopls ended early. Exit code 7.\nno licence"),
        ("echo Welcome; sleep {}", "not the protocol: 'Welcome"),
        ("cat /dev/zero; sleep {}", "not the protocol"),
        (r"printf 'Content-Length: 3\r\n\r\n[\377]'; sleep {}", "not the protocol"),
        (r"printf 'Content-Length: 99999999\r\n\r\n'; sleep {}", "over 16,000,000 bytes"),
    ],
)
def test_a_server_that_hangs_dies_or_prints_garbage(box, script, why):
    box.configure(sandbox={"timeout_s": 1})
    assert why in faked(box, f"#!/bin/sh\n{script.format(mark := new_mark())}\n")
    assert processes_with(mark) == []


def test_odd_answers(box):
    here = {"uri": (box.project / "a.go").as_uri(), "range": START}
    again, failed = ({"error": {"code": code, "message": "busy"}} for code in (-32801, 1))
    assert faked(box, SERVER, again, {"result": here}) == "a.go:1:1: package a"
    assert faked(box, SERVER, failed) == "gopls answered: busy"
    assert "malformed answer" in faked(box, SERVER, {"result": [{"uri": 3}]})
    assert faked(box, SERVER, operation="hover") == "gopls does not offer this operation."


def test_published_diagnostics_are_awaited_until_they_settle(box):
    def published(name, *found):
        params = {"uri": (box.project / name).as_uri(), "diagnostics": found}
        return {"method": "textDocument/publishDiagnostics", "params": params}

    late = {"range": START, "message": "unused", "severity": 2}
    plan = published("a.go"), published("a.go", late), published("b.go")
    assert faked(box, SERVER, *plan, operation="diagnostics") == "a.go:1:1: warning: unused"


def test_paw_does_not_read_for_a_server_what_the_sandbox_hides(box):
    (box.project / "link").symlink_to(secret := box.outside / "secret.txt")
    named = [{"uri": path.as_uri(), "range": START} for path in (secret, box.project / "link")]
    found = faked(box, SERVER, {"result": named})
    assert (str(secret) in found, SECRET in found) == (True, False)


def test_a_server_can_write_only_scratch_space_and_has_no_network(box):
    box.rules({"action": "allow", "connect": "127.0.0.1:9", "private": True})
    script = f"""#!/bin/sh
        for f in . {box.files} "$HOME" "$TMPDIR"; do touch "$f/made" 2>&- && echo "$f" >&2; done
        curl -s http://127.0.0.1:9/ >&2"""
    scratch = "/tmp" if box.backend == "bubblewrap" else f"{box.files.parent}/home/tmp"
    assert faked(box, script).splitlines()[1:] == [scratch]


def test_a_server_that_the_agent_installs_is_found(box):
    put(box.project, {"a.go": "", "own": "#!/bin/sh\nexit 9\n"}, 0o755)
    install = "mkdir -p ~/.local/bin && cp own ~/.local/bin/gopls"
    unasked(box, SHELL, command=install)
    assert "Exit code 9." in lsp(box, "diagnostics", "a.go")
    unasked(box, SHELL, command="rm ~/.local/bin/gopls")


def test_with_no_sandbox_both_ask_and_the_agents_own_server_is_not_used():
    need("ty", installed("ty", ()) and installed("ast-grep", ()))
    with coding("none") as box:
        put(box.project, FILES | {"a.go": ""})
        for tool, arguments in (
            ("lsp", {"operation": "document_symbols", "file_path": "shapes.py"}),
            ("ast_search", {"pattern": "Shape", "language": "python"}),
        ):
            assert "shapes.py" not in in_project(box, tool, **arguments).output
            assert "shapes.py:1:" in in_project(box, tool, "once", **arguments).output
        put(box.files.parent, {"home/.local/bin/gopls": "#!/bin/sh\ntouch ran\n"}, 0o755)
        in_project(box, "lsp", "once", operation="diagnostics", file_path="a.go")
        assert not (box.project / "ran").exists()
