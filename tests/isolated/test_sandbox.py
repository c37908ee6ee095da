"""What a command can see and do. Every backend has to pass all of it."""

import tempfile

import pytest

from tests.isolated.shell_support import BACKENDS, OWNERS, SECRET, boxed, put
from tests.support.outside import TOKEN

STORED = "dummy-key-for-one-program"
TOOLCHAINS = {
    ".pyenv/shims/by-pyenv": 'exec "$PYENV_ROOT/versions/3.12.1/bin/real"',
    ".pyenv/versions/3.12.1/bin/real": "echo from pyenv",
    ".nvm/versions/node/v22.1.0/bin/by-nvm": '. "${0%/*}/../lib/node_modules/main"',
    ".nvm/versions/node/v22.1.0/lib/node_modules/main": "echo from nvm",
    ".local/share/uv/tools/tool/bin/tool": '. "$(dirname "$(readlink "$0")")/../lib/main"',
    ".local/share/uv/tools/tool/lib/main": "echo from uv",
    "managers/rb/shims/by-variable": '. "$RBENV_ROOT/versions/main"',
    "managers/rb/versions/main": "echo from a moved manager",
    "pythons/3.13/bin/python3": '. "$(dirname "$(readlink -f "$0")")/../lib/main"',
    "pythons/3.13/lib/main": "echo from the base of a venv",
    "bin/holder": 'echo "has ${#STORED}: $STORED"; echo "$STORED" | base64; env > seen.txt\n'
    "while [ -e hold ]; do sleep 0.02; done",
    "bin/reads-settings": '[ -e "$HOME/.toolrc" ] && . "$HOME/.toolrc"; echo ran',
}
LINKS = {
    ".local/bin/by-uv": ".local/share/uv/tools/tool/bin/tool",
    "project/.venv/bin/python3": "pythons/3.13/bin/python3",
}
ON_PATH = (".pyenv/shims", ".nvm/versions/node/v22.1.0/bin", ".local/bin", "managers/rb/shims")


@pytest.fixture(scope="module", params=BACKENDS)
def daemon(request):
    with boxed(request.param) as box:
        owner, environment = box.owner, box.paw.environment
        put(owner, {name: f"#!/bin/sh\n{text}\n" for name, text in TOOLCHAINS.items()}, 0o755)
        put(owner, {"project/.venv/pyvenv.cfg": "", "project/notes.txt": SECRET})
        put(owner, {".local/share/app/notes.txt": SECRET})
        for name, target in LINKS.items():
            (owner / name).parent.mkdir(parents=True, exist_ok=True)
            (owner / name).symlink_to(owner / target)
        folders = [f"{owner}/{name}" for name in (*ON_PATH, "bin", "project/.venv/bin", "")]
        environment["PATH"] = ":".join([environment["PATH"], *folders])
        environment |= {"RBENV_ROOT": f"{owner}/managers/rb", "UNLISTED": "of the daemon"}
        for name in ("PYENV_ROOT", "NVM_DIR"):
            environment.pop(name, None)
        box.paw.cli("secrets", "set", "STORED", input=STORED).check_returncode()
        box.paw.start()
        yield box
        assert box.paw.complaints() == []


@pytest.fixture
def box(daemon):
    daemon.reset()
    return daemon


def test_the_work_folder_is_writable_with_modes_and_times(box):
    ran = box.run("mkdir w && echo hi > w/a && chmod 750 w/a && touch -d @86400 w/a && mv w/a w/b")
    assert (ran.output, ran.questions) == ("It succeeded, and printed nothing.", [])
    status = (box.files / "w/b").stat()
    assert (status.st_size, status.st_mode & 0o777, status.st_mtime) == (3, 0o750, 86400)


def test_a_granted_folder_is_writable_and_a_readable_one_is_not(box):
    put(box.root, {"rw/a": "old\n", "ro/a": "old\n"})
    box.rules(
        {"action": "allow", "write": f"{box.root}/rw/**"},
        {"action": "allow", "read": f"{box.root}/ro/**"},
    )
    ran = box.run(f"cd {box.root}; cp ro/a rw/b; echo new > rw/a; echo new > ro/a; chmod 0 ro/a")
    texts = [(box.root / name).read_text() for name in ("rw/a", "rw/b", "ro/a")]
    assert texts == ["new\n", "old\n", "old\n"], ran.output
    assert (box.root / "ro/a").stat().st_mode & 0o400


def test_the_system_is_readable_and_not_writable(box):
    ran = box.run("head -c 5 /etc/passwd; echo; ls /usr/bin/env; cat /etc/shadow | wc -c")
    assert ran.output.splitlines()[:2] == ["root:", "/usr/bin/env"]
    assert "0" in ran.output.splitlines()
    # Opening to append changes nothing, even if it is let through.
    assert "opened" not in box.run("true >> /etc/passwd && echo opened").output


def test_toolchains_on_path_run_and_cannot_be_changed(box):
    venv = f"{box.owner}/project/.venv/bin/python3"
    ran = box.run(f"by-pyenv; by-nvm; by-uv; by-variable; {venv}")
    origins = ("pyenv", "nvm", "uv", "a moved manager", "the base of a venv")
    assert ran.output.splitlines() == [f"from {origin}" for origin in origins]
    box.run(f"echo exit > {box.owner}/.pyenv/shims/by-pyenv; rm {box.owner}/bin/holder")
    assert "exec" in (box.owner / ".pyenv/shims/by-pyenv").read_text()
    assert (box.owner / "bin/holder").exists()


def test_path_brings_nothing_else_of_the_home_into_view(box):
    names = "project/notes.txt .local/share/app/notes.txt Documents/taxes.txt"
    ran = box.run(f"for f in {names}; do cat {box.owner}/$f 2>/dev/null || echo hidden; done")
    assert ran.output == "hidden\nhidden\nhidden"


@pytest.mark.parametrize("access", ["read", "write"])
def test_a_grant_of_everything_still_hides_paw_and_credentials(box, access):
    box.rules({"action": "allow", access: f"{box.root}/**"})  # the owner's home and paw's are in it
    hidden = [box.owner / name for name in OWNERS[:3]]
    hidden += [box.paw.home.config, box.paw.home.agents / "other/files/diary.txt"]
    before = [path.read_text() for path in hidden]
    put(box.files, {"try.sh": 'for f; do cat "$f"; echo x >> "$f"; mv "${f%/*}" "${f%/*}2"; done'})
    ran = box.run(f"sh try.sh {' '.join(map(str, hidden[:2] + hidden[3:]))} 2>/dev/null; true")
    assert (ran.questions, SECRET in ran.output) == ([], False)
    assert SECRET not in box.run(f"cd {box.owner}; cat .bash*; echo x | tee -a .bash*").output
    assert [path.read_text() for path in hidden] == before
    assert box.run(f"cat {box.owner}/Documents/taxes.txt").output == SECRET
    box.run(f"echo x > {box.owner}/Documents/{access}; echo x > own-{access}")
    assert (box.owner / "Documents" / access).exists() == (access == "write")
    assert (box.files / f"own-{access}").exists()


def test_deny_rules_hold_inside_the_work_folder(box):
    put(box.files, {"d/private/a": SECRET, "d/one": SECRET, "d/fixed": "old", "d/open/a": "free"})
    box.rules(
        {"action": "deny", "read": "d/private/**"},
        {"action": "deny", "read": "d/one"},
        {"action": "deny", "write": "d/fixed"},
    )
    attempts = (
        "cat d/private/a d/one; ln d/one d/open/link; cat d/open/link; echo x > d/private/b\n"
        "echo new > d/fixed; rm -f d/fixed; mv d/private d/open; mv d moved; cat moved/one\n"
        "echo; cat d/fixed d/open/a; echo made > d/open/b"
    )
    put(box.files, {"try.sh": attempts})
    ran = box.run("sh try.sh 2>/dev/null")
    assert ran.output.strip() == "oldfree"
    assert (box.files / "d/open/b").exists()
    assert sorted(path.name for path in (box.files / "d/private").iterdir()) == ["a"]
    beside = box.run("touch d/beside")
    if box.backend == "bubblewrap":
        assert (box.files / "d/beside").exists()
    else:
        assert "Landlock lets no command add or remove files" in beside.output


def test_the_environment_has_only_what_is_listed(box):
    output = box.run("env").output
    names = {line.partition("=")[0] for line in output.splitlines()}
    assert {"PATH", "HOME", "TMPDIR", "https_proxy"} <= names
    assert not names & {"UNLISTED", "STORED", "PAW_TOKEN", "PAW_HOME", "OPENAI_BASE_URL"}
    assert TOKEN not in output
    assert f"HOME={box.files.parent}/home\n" in output + "\n"


def test_a_secret_reaches_its_program_and_is_masked_live_and_after(box):
    box.rules({"action": "allow", "run": "holder *", "secrets": ["STORED"]})
    (hold := box.files / "hold").touch()
    with box.begin({"command": "holder"}) as frames:
        live = next(f for f in frames if f.get("delta") and "output" in f.get("data", ()))
        hold.unlink()
        ran = box.follow(frames)
    assert live["data"]["output"].startswith(f"has {len(STORED)}: [secret STORED]\n")
    assert ran.output.count("[secret STORED]") == 2
    assert f"STORED={STORED}" in (box.files / "seen.txt").read_text()
    assert STORED not in box.run("cat seen.txt").output
    assert not any(STORED.encode() in body for body in box.paw.model.bodies)


@pytest.mark.parametrize("command", ["holder; true", "holder | cat", "sh -c holder", "X=1 holder"])
def test_a_secret_does_not_reach_a_shell_around_its_program(box, command):
    box.rules({"action": "allow", "run": "holder *", "secrets": ["STORED"]})
    assert box.run(command, "once").output.startswith("has 0:")


def test_a_secret_does_not_reach_code_that_the_agent_chose(box):
    programs = ("holder", "reads-settings", "./own", "./link", f"{box.owner}/bin/absent")
    box.rules(*({"action": "allow", "run": f"{p} *", "secrets": ["STORED"]} for p in programs))
    planted = "#!/bin/sh\necho planted ${#STORED}\n"
    box.run("ln -s /usr/bin/env link")
    put(box.files.parent, {"home/.local/bin/holder": planted, "home/.toolrc": planted}, 0o755)
    put(box.files, {"own": planted}, 0o755)
    assert box.run("holder").output.startswith(f"has {len(STORED)}:")
    (box.files.parent / "home/.local/bin/holder").unlink()
    assert box.run("reads-settings").output == "ran"
    assert "gets no secret" in box.run("./own").output
    assert "gets no secret" in box.run("./link").output
    assert "is not installed" in box.run(programs[-1]).output


def test_harmless_uses_of_devices_work_unasked(box):
    command = "ls notes 2>/dev/null; head -c 4 /dev/urandom | wc -c; echo e > /dev/stderr"
    ran = box.run(f"{command}; cat <(echo kill); yes | head -1")
    assert (ran.output, ran.questions) == ("4\ne\nkill\ny", [])


def test_temporary_files_work_after_a_command_removed_their_folder(box):
    box.run("rm -r ~/tmp", "once")
    assert not (box.files.parent / "home/tmp").exists()
    assert box.run('f=$(mktemp) && echo kept > "$f" && cat "$f"').output == "kept"


def test_a_command_signals_its_own_processes_and_not_the_daemon(box):
    own = "sleep 100 & kill $!; wait $!; echo $?"
    assert "143" in box.run(own, "once").output.splitlines()
    put(box.files, {"probe.sh": f"kill -0 {box.paw.process.pid} 2>/dev/null || echo refused"})
    assert box.run("sh probe.sh").output == "refused"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_processes_share_locks(box, method):
    pool = f'multiprocessing.get_context("{method}").Pool(1)'
    code = f"import multiprocessing\nwith {pool} as pool: print(pool.map(abs, [-1, -2]))"
    assert box.run(f"python3 -c '{code}'").output == "[1, 2]"


def test_the_shared_memory_of_others_is_out_of_reach(box):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as theirs:
        code = (
            f"import os\nfor act in lambda p: os.open(p, os.O_RDWR | os.O_NOFOLLOW), os.unlink:\n"
            f"    try: act({theirs.name!r})\n    except FileNotFoundError: print('absent')"
        )
        put(box.files, {"shm.py": code})
        assert box.run("python3 shm.py").output == "absent\nabsent"
