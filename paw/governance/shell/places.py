"""Where the paths in a command lead, judged by their text alone."""

import posixpath
import re
from fnmatch import fnmatchcase

from paw.governance.shell.model import MAY_FAIL, MUST_WORK, Simple, Spread, Word

LONGEST_PATH = 1024
MOST_ALTERNATIVES = 64

HOME = re.compile(r"(?:~|\$HOME|\$\{HOME(?::?[-?=][^}]*)?\}|\$\{HOME%/\})(?![\w+-])")
HERE = re.compile(r"(?:~\+|\$PWD|\$\{PWD(?::?\?[^}]*)?\}|\$\(pwd(?: -[LP])?\)|`pwd`)(?!\w)")
USER = re.compile(r"~([a-z_][\w.-]*)")
BRACES = re.compile(r"(?<!\$)\{([^{},]*+,[^{}]*+)\}")
EVERYTHING = re.compile(r"(?:/(?:\*+|\?\*|\*\?))+\Z")
THROUGH_PROC = re.compile(r"\A/proc/[^/]+/root(?=/|\Z)")

RECURSIVE = re.compile(r"-[a-zA-Z]*[rR]|--r(?:e|\Z)")
FIND_PREFIX = re.compile(r"-[HLP]|-O\d|--")
# What leaves `find` acting on everything: no test of a name, an age or a size.
FIND_UNFILTERED = re.compile(
    r"(?:-(?:depth|xdev|mount|print0?|noleaf|true|(?:min|max)depth \d+|type [fd]|name \*) )*+"
    r"(?:-delete|-exec(?:dir)? (?:sudo )?(?:\S*/)?rm) "
)


def resolve(word: Word, folder: str | None, home: str) -> list[str]:
    """The absolute paths or globs that a word stands for; none if that is not known."""
    if not word.text or len(word.text) > LONGEST_PATH:
        return []
    texts = [word.text] if word.fixed else [_expanded(t, folder, home) for t in _braces(word.text)]
    joined = [posixpath.join(folder or "", text) for text in texts if text]
    paths = [posixpath.normpath("/" + each.lstrip("/")) for each in joined if each[0] == "/"]
    return [THROUGH_PROC.sub("", path) or "/" for path in paths]


def folder_of(command: Simple, cwd: str, home: str) -> str | None:
    """Where it runs if every `cd` works."""
    folder: str | None = cwd
    for move in command.moves:
        if move not in (MAY_FAIL, MUST_WORK):
            folder = _moved(folder, move, home)
    return folder


def possible_folders(command: Simple, cwd: str, home: str) -> list[str | None]:
    """Also where it runs after a `cd` that failed, or one that went back."""
    now: list[str | None] = [cwd]
    left, visited = now, now
    for move in command.moves:
        if move == MUST_WORK:
            left = []
        elif move == MAY_FAIL:
            now, left = left + now, []
        else:
            left, visited = left + now, visited + now
            now = visited if move.text == "$OLDPWD" else [_moved(f, move, home) for f in now]
        now = list(dict.fromkeys(now))[:MOST_ALTERNATIVES]
    return now


def _moved(folder: str | None, move: Word, home: str) -> str | None:
    paths = [] if isinstance(move, Spread) else resolve(move, folder, home)
    return paths[0] if paths and len(paths[0]) <= LONGEST_PATH else None


def emptied(command: Simple) -> list[Word]:
    """The paths that the command removes with everything in them."""
    arguments = command.words[1:]
    if command.program in ("find", "gfind"):
        return _emptied_by_find(arguments)
    texts = [word.text for word in arguments]
    end = texts.index("--") if "--" in texts else len(texts)
    if not any(RECURSIVE.match(text) for text in texts[:end]):
        return []
    return [w for place, w in enumerate(arguments) if place > end or not w.text.startswith("-")]


def covers(pattern: str, globs: bool, folder: str) -> bool:
    """Whether removing `pattern` removes the folder or all that is in it."""
    if not globs:
        return f"{folder}/".startswith(pattern.rstrip("/") + "/")
    parts = EVERYTHING.sub("", pattern).rstrip("/").replace("[^", "[!").split("/")
    names = folder.rstrip("/").split("/")
    return len(parts) <= len(names) and all(
        name == part or fnmatchcase(name, part) for name, part in zip(names, parts, strict=False)
    )


def _emptied_by_find(arguments: tuple[Word, ...]) -> list[Word]:
    start = 0
    while start < len(arguments) and FIND_PREFIX.fullmatch(arguments[start].text):
        start += 1
    end = start
    while end < len(arguments) and not arguments[end].text.startswith(("-", "(", "!")):
        end += 1
    if not FIND_UNFILTERED.match("".join(f"{word.text} " for word in arguments[end:])):
        return []
    return list(arguments[start:end]) or [Word(".", True)]


def _braces(text: str) -> list[str]:
    done: list[str] = []
    waiting = [text]
    while waiting and len(done) < MOST_ALTERNATIVES:
        text = waiting.pop()
        if match := BRACES.search(text):
            before, after = text[: match.start()], text[match.end() :]
            waiting += [before + each + after for each in match[1].split(",")]
        else:
            done.append(text)
    return done


def _expanded(text: str, folder: str | None, home: str) -> str | None:
    start: str | None
    if match := HERE.match(text):
        start = folder
    elif match := USER.match(text):
        start = "/root" if match[1] == "root" else None
        start = home if match[1] == posixpath.basename(home) else start
    else:
        match = HOME.match(text)
        start = home if match else ""
    rest = text[match.end() :] if match else text
    unknown = "$" in rest or "`" in rest or (not match and text.startswith("~"))
    return None if start is None or unknown else start + rest
