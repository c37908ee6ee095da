"""Variables and builtins through which bash runs text that does not look like a command."""

import re

from paw.governance.shell.model import Simple, Word
from paw.governance.shell.notes import Notes, shown

RUNS_CODE = re.compile(
    r"(?:-v)?(PS[04]|PROMPT_COMMAND|BASH_(?:ENV|ALIASES|CMDS|FUNC_\w*)|POSIXLY_CORRECT|SHELLOPTS"
    r"|BASHOPTS)\b"
)
HOME = re.compile(r"(?:-v)?(?:HOME|PWD)\b")
COUNTER = re.compile(r"(?:\w++\[|(?:S?RANDOM|OPTIND|HISTCMD)\b)")

DECLARING = frozenset({"declare", "typeset", "local", "export", "readonly"})
SETTING = DECLARING | {"read", "mapfile", "readarray", "getopts", "let", "unset", "wait"}
SETTING_WITH_V = frozenset({"printf", "test", "["})
# A builtin, and the arguments with which it changes what later text means or runs text itself.
REDEFINING = (
    ("alias", re.compile(r".*[=$`]", re.DOTALL)),
    ("shopt", re.compile(r"expand_aliases|history|keyword|posix|interactive_comments|.*[$`]")),
    ("set", re.compile(r"history\Z|keyword\Z|posix\Z|interactive-comments\Z|-[a-zA-Z]*[kH]")),
    ("hash", re.compile(r"-\w*p|[$`]")),
    ("mapfile", re.compile(r"-\w*C|[$`]")),
    ("readarray", re.compile(r"-\w*C|[$`]")),
    ("compgen", re.compile(r"-\w*[CFW]|[$`]")),
    ("jobs", re.compile(r"-\w*x|[$`]")),
    ("enable", re.compile(r"")),
    ("fc", re.compile(r"")),
)
BUILTINS = SETTING | SETTING_WITH_V | {name for name, _ in REDEFINING}


def note_assignment(word: Word, notes: Notes) -> None:
    if match := RUNS_CODE.match(word.text):
        notes.doubt(f"it sets {shown(match[1])}, which can make the shell run other commands")
    elif HOME.match(word.text):
        notes.signs.add("sets home")
    elif COUNTER.match(word.text):
        notes.signs.add("evaluates")


def _may_be_v(word: Word) -> bool:
    return word.text.startswith("-v") or (not word.fixed and word.text.endswith("-v"))


def note_builtin(command: Simple, notes: Notes) -> None:
    name, arguments = command.program, command.words[1:]
    for builtin, pattern in REDEFINING:
        if name == builtin and any(pattern.match(word.text) for word in arguments):
            notes.doubt(f"{shown(name)} is used in a way that can run other commands")
    if name in SETTING or (name in SETTING_WITH_V and any(map(_may_be_v, arguments))):
        if name not in ("export", "wait") or any(word.text[:1] == "-" for word in arguments):
            notes.signs.add("evaluates")
        for word in arguments:
            note_assignment(word, notes)
    if name in DECLARING - {"export", "readonly"} and any(
        re.match(r"-\w*n", word.text) for word in arguments
    ):
        notes.doubt("it makes one variable stand for another")
