"""Channels, as entries for the registry."""

from contextlib import suppress

from paw.channels import setup
from paw.channels.orders import SERVICE, Relay
from paw.errors import NotFound
from paw.journal.records import OWNER
from paw.registry import Feature
from paw.registry.hooks import Hook, Phase
from paw.registry.turn import Turn


async def relay_unasked(turn: Turn) -> None:
    """The answer to a background command's result, or a follow-up, goes to the chat's app too."""
    chat, is_own = turn.chat, turn.sender.partition(":")[0] in ("paw", turn.chat.channel)
    if turn.message.notice and is_own and chat.channel in turn.settings.agent.channels:
        with suppress(NotFound):
            await turn.services[SERVICE].ask(
                Relay, chat.key, chat.key, turn.message.id, turn.audience == OWNER, within=120
            )


FEATURE = Feature(
    hooks=(Hook("relay_unasked", Phase.PRE_DISPATCH, relay_unasked),),
    extensions=tuple((setup.KIND, name, load) for name, load in setup.built_in().items()),
)
