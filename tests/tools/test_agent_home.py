"""The home in which an agent's commands run."""

import subprocess

from paw.sandbox.blocked import blocked_access
from paw.sandbox.surroundings import make_home
from paw.sandbox.view import Machine


def test_git_knows_the_owners_name_and_nothing_else_of_theirs(tmp_path):
    author = '[user]\nname = "-Zoë \\"Z\\""\nemail = z@example.com\n'
    (tmp_path / ".gitconfig").write_text(f"{author}[github]\ntoken = private\n")
    make_home(tmp_path / "home", Machine({}, ("/usr/bin", "/bin"), {}), {"HOME": str(tmp_path)})
    listed = subprocess.check_output(["git", "config", "-lf", tmp_path / "home/.gitconfig"])
    assert listed.decode().splitlines() == ['user.name=-Zoë "Z"', "user.email=z@example.com"]


def test_a_hidden_folder_is_offered_and_none_above_it(tmp_path):
    (papers := tmp_path / "papers").mkdir()
    said = f"mkdir: cannot create directory ‘/{papers.parts[1]}’: Read-only file system"
    assert blocked_access(f"mkdir -p {papers}/new", said, lambda _: "/", {}) == [f"write:{papers}"]
