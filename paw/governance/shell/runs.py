"""Following a simple command to whatever it runs in turn."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from paw.governance.shell import variables, wrappers
from paw.governance.shell.model import Simple, Spread, Word
from paw.governance.shell.notes import Notes, shown

Reader = Callable[[str, Notes, bool, tuple[tuple[Word, ...], ...]], None]

BASH = frozenset({"bash", "rbash"})
POSIX_SHELLS = frozenset({"sh", "dash", "ash"})
OTHER_SHELLS = frozenset({"zsh", "ksh", "mksh", "yash", "fish", "csh", "tcsh"})
SHELLS = BASH | POSIX_SHELLS | OTHER_SHELLS
SHELL_OPTION = re.compile(r"[-+][abcefhlmnoprstuvxBCEOPT]+|--(?:norc|noprofile|login|verbose)")
SHELL_SETTING = re.compile(
    r"pipefail|errexit|nounset|xtrace|noclobber|noglob|errtrace|verbose|(?:null|dot|fail)glob"
    r"|globstar|inherit_errexit"
)
LITERAL_END = re.compile(r"/[\w.+@-]+\Z")
STREAM = re.compile(
    r"\A[<>]\(|/dev/(?:tcp|udp)/|(?:\A|/)(?:std(?:in|out|err)|environ|cmdline|\d++|fd/[^/]*+)\Z"
)


class Follower:
    def __init__(self, notes: Notes, read: Reader, bash: bool) -> None:
        self.notes, self.read, self.bash = notes, read, bash

    def follow(self, command: Simple) -> None:
        notes = self.notes
        notes.add(command)
        for word in command.assignments:
            variables.note_assignment(word, notes)
        if not command.words:
            return
        first, name = command.words[0], command.program
        if isinstance(first, Spread) or not (first.fixed or LITERAL_END.search(first.text)):
            notes.doubt(f"the program {shown(first.text)} is known only at run time")
        elif "[" in first.text and first.text != "[" and "/" not in first.text.partition("[")[0]:
            notes.doubt()  # bash reads on to the closing bracket, as for an array index
        elif name in SHELLS:
            self._shell(command)
        elif name in ("eval", "trap", "source", ".", "cd", "pushd", "popd"):
            self._builtin(name, command)
        elif name in variables.BUILTINS:
            variables.note_builtin(command, notes)
        elif name in ("find", "gfind"):
            for words in wrappers.find_actions(command.words, notes):
                self._inner(command, words)
        elif wrapper := wrappers.table().get(name):
            self._wrapper(command, wrappers.unwrap(wrapper, command.words, notes))

    def _inner(self, outer: Simple, words: tuple[Word, ...]) -> None:
        self.notes.spend(len(words))
        with self.notes:
            self.follow(
                replace(outer, words=words, assignments=(), source="", moves=self.notes.moves)
            )

    def _wrapper(self, command: Simple, wrapped: wrappers.Wrapped) -> None:
        moves = self.notes.moves
        if wrapped.folder:
            self.notes.move(wrapped.folder)
        if wrapped.script:
            self._text(command, wrapped.script, bash=False)
        if wrapped.words:
            self._inner(command, wrapped.words)
        if wrapped.folder or wrapped.script:
            self.notes.moves = moves

    def _text(self, command: Simple, script: Word, bash: bool) -> None:
        """Unfixed text is read too, for what can be seen of it."""
        if not script.fixed:
            self.notes.doubt(f"{shown(command.program)} runs text that is known only at run time")
        if command.program in OTHER_SHELLS:
            self.notes.doubt(f"the syntax of {shown(command.program)} is not that of bash")
        self.notes.quoted_code.discard(script.text)
        self.read(script.text, self.notes, bash, command.feeders)

    def _builtin(self, name: str, command: Simple) -> None:
        arguments = command.words[1:]
        while arguments and arguments[0].text in ("--", "-P", "-L", "-p", "-l"):
            if name in ("source", ".") and arguments[0].text != "--":
                self.notes.doubt()
            arguments = arguments[1:]
        if name in ("cd", "pushd", "popd"):
            known = arguments and name != "popd" and arguments[0].text != "-"
            home = name == "cd" and not arguments
            self.notes.move(arguments[0] if known else Word("~" if home else "$OLDPWD", False))
        elif not arguments:
            return
        elif name == "eval":
            self._text(command, wrappers.joined(arguments), self.bash)
        elif name != "trap":
            self._file(command, arguments[0])
        elif arguments[0].text != "-" and (len(arguments) > 1 or not arguments[0].fixed):
            moves = self.notes.moves
            self._text(command, arguments[0], self.bash)
            self.notes.moves = moves

    def _shell(self, command: Simple) -> None:
        words, at, letters = command.words, 1, ""
        while at < len(words) and (option := words[at].text).startswith(("-", "+")):
            at += 1
            if option in ("--version", "--help"):
                return
            if option in ("--", "-"):
                break
            short = "" if option.startswith("--") else option
            settings = words[at : at + short.lower().count("o")]
            at += len(settings)
            letters += short
            if not SHELL_OPTION.fullmatch(option) or not all(
                SHELL_SETTING.fullmatch(word.text) for word in settings
            ):
                self.notes.doubt(f"the option {shown(option)} of a shell cannot be followed")
        moves = self.notes.moves
        if "c" in letters and at < len(words):
            self._text(command, words[at], command.program in BASH)
        if "s" in letters or at == len(words):
            self._input(command)
        elif "c" not in letters:
            script = words[at]
            may_be_option = not script.fixed and not LITERAL_END.search(script.text)
            if isinstance(script, Spread) or (may_be_option and at + 1 < len(words)):
                self.notes.doubt(f"what {shown(command.program)} runs is known only at run time")
            self._file(command, script)
        self.notes.moves = moves

    def _input(self, command: Simple) -> None:
        stdin = command.stdin
        if stdin and stdin.operator in ("<<", "<<<"):
            self._text(command, stdin.target, command.program in BASH)
        elif stdin and stdin.operator == "<":
            self._file(command, stdin.target)
        else:
            self.notes.doubt(f"{shown(command.program)} reads commands from a pipe or its input")

    def _file(self, command: Simple, path: Word) -> None:
        """A script file is the sandbox's business, unless it may be a stream in disguise."""
        unknown = not path.fixed and not LITERAL_END.search(path.text)
        fed = command.feeders or any(each.operator in ("<<", "<<<") for each in command.redirects)
        if STREAM.search(path.text) or (unknown and fed):
            self.notes.doubt(f"{shown(command.program)} reads commands from a pipe or its input")
