"""Those who ask for a turn's frames, and may have to wait until a turn takes their message."""

from actors import Feed, Reply
from paw.errors import StorageError
from paw.journal import chats
from paw.journal.actor import Journal
from paw.sessions.frames import Framed
from paw.sessions.log import ChatLog
from paw.sessions.messages import Watch
from paw.sessions.narrator import Narrator
from paw.sessions.open_turn import OpenTurn


class Watchers:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._waiting: list[tuple[str, Reply[Feed[Framed] | None]]] = []

    async def add(self, log: ChatLog, watch: Watch, stalled: StorageError | None) -> None:
        watcher, what = watch.reply, watch.what
        if what is None and log.turn is None and log.waiting:
            what = log.waiting[0].said.id
        if isinstance(what, str):
            if any(message.said.id == what for message in log.waiting):
                self._waiting = [pair for pair in self._waiting if pair[1].wanted]
                self._waiting.append((what, watcher))
                return
            record = await self._journal.run(chats.message, log.chat.id, what)
            what = record.turn if record else 0
        if log.turn is not None and what in (None, log.turn.opening.turn):
            if stalled is not None:
                raise stalled
            watcher.send(log.turn.narrator.feed)
            return
        records = await self._journal.run(chats.turn, log.chat.id, what or 0)
        watcher.send(Narrator.replaying(log.chat, records).feed if records else None)

    def answer(self, log: ChatLog, turn: OpenTurn | None) -> None:
        """Give a turn's frames to those who wait on a message that it has taken."""
        if self._waiting and turn is not None:
            untaken = {message.said.id for message in log.waiting}
            for message_id, watcher in self._waiting:
                if message_id not in untaken:
                    watcher.send(turn.narrator.feed)
            self._waiting = [pair for pair in self._waiting if pair[0] in untaken]

    def dismiss(self) -> None:
        for _, watcher in self._waiting:
            watcher.send(None)
        self._waiting = []
