"""The queue behind an address. It outlives the incarnations that read it."""

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from actors.errors import MailboxFull, NotDelivered
from actors.reply import Wait

if TYPE_CHECKING:
    from actors.incarnation import Incarnation

Letter = tuple[object, Wait | None]  # a message, and the wait of its asker

BLOCKED_SENDERS_MAX = 4096


class Mailbox:
    """At all times, accepted = dequeued + queued + dead letters."""

    def __init__(self, path: str, protocol: tuple[type, ...], capacity: int) -> None:
        if capacity < 1:
            raise ValueError("A mailbox needs room for at least one message.")
        self.path, self.protocol, self.capacity = path, protocol, capacity
        self.letters: deque[Letter] = deque()
        self.postponed: list[Letter] = []
        self.blocked: dict[Wait, Letter] = {}
        self.reader: Incarnation | None = None
        self.before_mail: Callable[[], None] | None = None  # may refuse, by raising
        self.refusal: str | None = None
        self.accepted = self.dequeued = self.dead_letters = self.late_replies = self.peak = 0

    @property
    def queued(self) -> int:
        return len(self.letters) + len(self.postponed)

    def offer(self, letter: Letter) -> bool:
        """Queue the letter if there is room."""
        if self.refusal is not None:
            raise NotDelivered(f"{self.path} {self.refusal}")
        if self.before_mail is not None:
            self.before_mail()
        if self.queued >= self.capacity:
            return False
        self._accept(letter)
        return True

    def block(self, wait: Wait, letter: Letter) -> None:
        """Line a sender up for the next free slot."""
        if len(self.blocked) >= BLOCKED_SENDERS_MAX:
            raise MailboxFull(f"{self.path} has too many senders waiting")
        self.blocked[wait] = letter

    def take(self) -> Letter:
        letter = self.letters.popleft()
        self.dequeued += 1
        if self.blocked:
            self._admit()
        return letter

    def postpone(self, letter: Letter) -> None:
        """Undo `take`, but keep the letter aside. It goes on filling a slot.

        A sender may have had that slot meanwhile, so the queue can be one over its capacity.
        """
        self.dequeued -= 1
        self.postponed.append(letter)
        self.peak = max(self.peak, self.queued)
        if self.refusal is not None:
            self.refuse(self.refusal)

    def restore_postponed(self) -> None:
        self.letters.extendleft(reversed(self.postponed))
        self.postponed.clear()

    def withdraw(self, wait: Wait) -> None:
        """Remove the letter of a sender who has given up."""
        if self.blocked.pop(wait, None) is not None:
            return
        for letters in (self.letters, self.postponed):
            for index, (_, asker) in enumerate(letters):
                if asker is wait:
                    del letters[index]
                    self.dead_letters += 1
                    self._admit()
                    if self.reader is not None:
                        self.reader.poke()  # it may be idle now
                    return

    def refuse(self, reason: str) -> None:
        """Take no more mail, and give up on what is waiting."""
        self.refusal = reason
        self.restore_postponed()
        self.dead_letters += len(self.letters)
        waits = [wait for _, wait in self.letters if wait is not None] + list(self.blocked)
        self.letters.clear()
        self.blocked.clear()
        for wait in waits:
            wait.end(error=NotDelivered(f"{self.path} {reason}"))

    def _accept(self, letter: Letter) -> None:
        self.letters.append(letter)
        self.accepted += 1
        self.peak = max(self.peak, self.queued)
        if self.reader is not None:
            self.reader.poke()

    def _admit(self) -> None:
        while self.blocked and self.queued < self.capacity:
            wait = next(iter(self.blocked))
            letter = self.blocked.pop(wait)
            self._accept(letter)
            if letter[1] is None:  # a plain send is done; an ask waits on for its answer
                wait.end()
