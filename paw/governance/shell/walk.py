"""Walking the statements of a script. A kind of node that is not named here is unclear."""

import re
from collections.abc import Iterator

from msgspec.structs import replace
from tree_sitter import Node

from paw.governance.shell import variables
from paw.governance.shell.model import Parsed, Word
from paw.governance.shell.notes import LONGEST, MOST_FEEDERS, TOO_DEEP, GaveUp, Notes
from paw.governance.shell.runs import Follower
from paw.governance.shell.simple import read_simple, read_word
from paw.governance.shell.source import Source
from paw.governance.shell.words import Scanner

Feeders = tuple[tuple[Word, ...], ...]


def _set(names: str) -> frozenset[str]:
    return frozenset(names.split())


CHAINS = _set("list pipeline negated_command redirected_statement ERROR")
SIMPLE = _set(
    "command declaration_command unset_command variable_assignment variable_assignments"
    " test_command file_redirect herestring_redirect"
)
BLOCKS = _set(
    "subshell compound_statement if_statement elif_clause else_clause while_statement do_group"
    " for_statement c_style_for_statement case_statement case_item function_definition"
)
BRANCHES = _set("elif_clause else_clause case_item")
WITH_WORDS = _set("for_statement case_statement case_item function_definition")
WORDS = _set(
    "word number string raw_string ansi_c_string translated_string concatenation variable_name"
    " simple_expansion expansion command_substitution process_substitution arithmetic_expansion"
    " brace_expression extglob_pattern"
)
KEYWORDS = _set("if then elif else fi while until do done for select in case esac function { } !")
OPERATORS = _set("; & && || | |& ;; ;& ;;& ( ) $( <( >(")

GAP = re.compile(rb"(?:[ \t\n]|(?<=[ \t\n;&|])\\\n|\\\n(?=[ \t]))*+")
AFTER_KEYWORD = re.compile(r"(?:\\\n)*+(?:[ \t\n;&|()]|[<>](?!\()|\Z)")
ENDS = re.compile(r"exit(?![\w./-])")
COMMENT = re.compile(r"#[^\n]*+")
MISLEADING = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
IN_TEST = re.compile(r"(?:[ \t\n&|()]|[<>](?!\()|\\\n)*+")
EVALUATING_TESTS = _set("-eq -ne -lt -le -gt -ge -v")


def parse(command: str) -> Parsed:
    """Every simple command that bash could run for this text, or why that is not certain."""
    if len(command) > LONGEST:
        return Parsed((), (f"it is longer than {LONGEST:,} characters",), False)
    notes = Notes()
    if "\0" in command:
        notes.doubt("it contains a NUL character")
    try:
        _read(command, notes, True, ())
    except GaveUp as reason:
        notes.doubt(str(reason))
    except RecursionError:
        notes.doubt(TOO_DEEP)
    commands, unclear = tuple(notes.commands), notes.reasons()
    plain = (
        len(commands) == 1
        and not (unclear or commands[0].redirects or commands[0].assignments)
        and commands[0].source == command.strip(" \t\n")
        and all(word.fixed for word in commands[0].words)
    )
    return Parsed(commands, unclear, plain)


def _read(text: str, notes: Notes, bash: bool, feeders: Feeders) -> None:
    source = Source(text, notes)
    walker = Walker(source, notes, bash)
    if source.root.type != "program":
        notes.doubt()
    walker.block(source.root, feeders)
    walker.reach(len(text))


def _flat(node: Node, notes: Notes) -> Iterator[tuple[str, Node]]:
    """The node's children in order, with lists and pipelines opened up."""
    waiting = node.children[::-1]
    while waiting:
        child = waiting.pop()
        kind = child.type
        if kind == "ERROR" or child.is_missing:
            notes.doubt()
        if kind in CHAINS:
            waiting += child.children[::-1]
        else:
            yield kind, child


class Walker:
    """Accounts for each character of a script, in order: the tree and the scanner must agree."""

    def __init__(self, source: Source, notes: Notes, bash: bool) -> None:
        self.source, self.notes, self.bash = source, notes, bash
        self.scanner = Scanner(source.text, notes, self)
        self.follower = Follower(notes, _read, bash)
        self.substituted = False

    def bashism(self) -> None:
        if not self.bash:
            self.notes.doubt("it gives `sh` syntax that only bash reads that way")

    def script(self, text: str) -> None:
        moves = self.notes.moves
        _read(text, self.notes, self.bash, ())
        self.notes.moves = moves

    def substitution(self, text: str, at: int) -> int:
        self.notes.spend(0)
        if text is self.source.text and (node := self.source.substitution(at)):
            return self._substituted(node)
        end = at  # the tree does not show it, so it is the shortest text that is one
        while end := text.find(")", end) + 1:
            source = Source(text[at:end], self.notes)
            if not source.root.has_error and (node := source.substitution(0)):
                return at + Walker(source, self.notes, self.bash)._substituted(node)
        self.notes.doubt()
        return len(text)

    def reach(self, place: int) -> None:
        """Moves on to this place, over nothing but blanks."""
        at = self.scanner.at
        if at != place and not (at < place and GAP.fullmatch(self.source.outline, at, place)):
            self.notes.doubt()
        self.scanner.at = place

    def block(self, node: Node, inherited: Feeders) -> None:
        notes, scanner, text = self.notes, self.scanner, self.source.text
        feeders, first, piped = inherited, len(notes.commands), False
        joint, moved = "&&", False  # what precedes a statement; whether a `cd` is before that
        opening = notes.moves
        with notes:
            for kind, child in _flat(node, notes):
                start, end = child.start_byte, child.end_byte
                if end <= scanner.at:
                    continue
                if start < scanner.at:
                    notes.doubt()
                    if kind not in BLOCKS:
                        scanner.at = end
                        continue
                self.reach(start)
                if kind in OPERATORS:
                    scanner.at = end
                    operator = text[start:end]
                    joint = joint if operator in ("(", "$(") else operator
                    if operator in ("|", "|&", "&"):
                        notes.forked.add(len(notes.commands) - 1)
                    if piped := operator in ("|", "|&"):
                        feeders = (inherited + notes.since(first))[-MOST_FEEDERS:]
                elif kind in KEYWORDS:
                    scanner.at = end
                    if not AFTER_KEYWORD.match(text, end):
                        notes.doubt()
                    joint = {"then": "&&", "!": "!"}.get(kind, joint)
                    if kind in ("function", "select"):
                        self.bashism()
                elif kind == "comment":
                    self._comment()
                else:
                    if not piped:
                        feeders, first = inherited, len(notes.commands)
                    if joint not in ("&&", "|") or (moved and piped):
                        notes.go_on_regardless()
                    if kind in BRANCHES:
                        notes.may_have_skipped(opening)
                    if moved and joint == "||" and ENDS.match(text, start):
                        notes.end_on_failure()
                    moves = notes.moves
                    self._statement(kind, child, node.type, feeders)
                    moved = len(notes.moves) > len(moves)
                    if moved and (piped or kind in BLOCKS or joint in ("||", "!")):
                        notes.may_have_skipped(moves)
                        moved = False
                    joint = ";"
                    if piped:
                        notes.forked.add(len(notes.commands) - 1)
                    piped = False

    def _statement(self, kind: str, node: Node, parent: str, feeders: Feeders) -> None:
        scanner, notes = self.scanner, self.notes
        if scanner.sees("((") or (kind == "test_command" and scanner.sees("[[")):
            self._expression()
        elif kind in BLOCKS:
            listed, moves = len(notes.commands), notes.moves
            self.block(node, feeders)
            if kind == "function_definition":
                self._mark_multiplying(node, listed)
            if kind in ("subshell", "function_definition"):
                notes.moves = moves
        elif kind in WORDS and parent in WITH_WORDS:
            if (word := read_word(scanner, self.source)) and kind == "variable_name":
                variables.note_assignment(word, notes)
        else:
            if kind not in SIMPLE:
                notes.doubt()
            command = read_simple(scanner, self.source, feeders, self.substituted)
            if command.source:
                self.follower.follow(command)
        if scanner.at < node.end_byte and kind not in WORDS:
            self.reach(node.end_byte)

    def _substituted(self, node: Node) -> int:
        moves, substituted = self.notes.moves, self.substituted
        self.scanner.at, self.substituted = node.start_byte, True
        self.block(node, ())
        self.reach(node.end_byte)
        self.notes.moves, self.substituted = moves, substituted
        return node.end_byte

    def _comment(self) -> None:
        comment = self.scanner.take(COMMENT)
        if comment is None:
            self.notes.doubt()
        elif MISLEADING.search(comment[0]):
            self.notes.doubt("a comment contains control characters")

    def _expression(self) -> None:
        """`((...))` or `[[ ... ]]`, which run only the substitutions in them."""
        scanner, start = self.scanner, self.scanner.at
        self.bashism()
        if scanner.sees("(("):
            scanner.arithmetic()
        elif scanner.word() != Word("[[", True):
            self.notes.doubt()
        else:
            self._test()
        if self.source.cuts_heredoc(start, scanner.at):
            self.notes.doubt()

    def _test(self) -> None:
        scanner = self.scanner
        while scanner.take(IN_TEST) and not scanner.sees("#"):
            closing = scanner.sees("]]")
            if (word := scanner.word()) is None:
                break
            if closing and word.text == "]]":
                return
            if word.text in EVALUATING_TESTS:
                self.notes.signs.add("evaluates")
        self.notes.doubt()

    def _mark_multiplying(self, function: Node, listed: int) -> None:
        """A function that calls itself twice, in parallel and with nothing to count down."""
        commands, name = self.notes.commands, function.child_by_field_name("name")
        itself = (Word(self.source.text[name.start_byte : name.end_byte], True),) if name else None
        calls = [
            place
            for place, each in enumerate(commands[listed:], listed)
            if each.words[:1] == itself and all(word.fixed for word in each.words)
        ]
        if len(calls) > 1 and not self.notes.forked.isdisjoint(calls):
            commands[calls[0]] = replace(commands[calls[0]], multiplies=True)
