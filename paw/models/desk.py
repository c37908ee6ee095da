"""Models as one piece of work uses them. Retries, fallbacks, budgets and records are all here."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Protocol, TypeVar, cast

import trio
from msgspec.structs import replace

from actors import AskError, Ref
from paw.errors import Invalid, PawError
from paw.home.settings import Settings
from paw.journal import usage
from paw.journal.actor import Journal
from paw.journal.records import Piece, Text, Usage
from paw.journal.usage import Account, Spent
from paw.models import budget, prices
from paw.models.choice import Facts, Model, Provider, choose
from paw.models.connection import Connection
from paw.models.exchange import REJECTED, TOO_LONG, Completion, ModelFailure, Request
from paw.models.gateway import Complete, Describe, GatewayMail, Use
from paw.models.protocols import protocol
from paw.text import tokens_in

T = TypeVar("T")

RETRY_WAITS_S = (0.5, 2, 6)
RETRY_WAIT_MAX_S = 60
DEADLINE_S = 3 * 86_400  # the gateway keeps the real ones

Gateways = Callable[[Provider], Ref[GatewayMail]]


class Client(Protocol):
    """Whoever wants an answer."""

    async def request(self, model: Model) -> Request:
        """Made anew for each attempt."""

    async def hear(self, piece: Piece) -> None: ...

    async def abandon(self, why: str) -> None:
        """An attempt has failed, and another follows."""

    async def adapt(self, request: Request, failure: ModelFailure) -> bool:
        """Whether the next request will differ in a way that may get it taken."""


class Desk:
    def __init__(
        self,
        settings: Settings,
        gateways: Gateways,
        journal: Journal,
        account: Account,
        began: float,
        note: Callable[[Spent], Awaitable[None]] | None = None,
    ) -> None:
        """`note` records a whole answer's usage along with some later commit."""
        self._settings, self._gateways, self._journal = settings, gateways, journal
        self._account, self._began, self._note = account, began, note
        self._models: dict[str | None, Model] = {}

    def chain(self, name: str | None) -> list[str | None]:
        """A model, and those that stand in for it."""
        own = self._settings.agent.fallback_models
        first = name or self._settings.default_model
        return [
            *dict.fromkeys(
                [first, *(self._settings.config.fallback_models if own is None else own)]
            )
        ]

    def chore_chain(self, usual: str | None = None) -> list[str | None]:
        cheap = self._settings.agent.chore_model or self._settings.config.chore_model
        return [*dict.fromkeys([*filter(None, [cheap]), *self.chain(usual)])]

    async def model(self, name: str | None) -> Model:
        """With what its provider says of it."""
        if known := self._models.get(name or self._settings.default_model):
            return known
        model = choose(self._settings, name)
        if not model.provider.weights:
            with suppress(AskError):
                facts: Facts = await self._gateways(model.provider).ask(
                    Describe, model.id, within=DEADLINE_S
                )
                model = replace(model, facts=facts)
        return self._models.setdefault(name or self._settings.default_model, model)

    async def complete(self, chain: list[str | None], client: Client) -> tuple[Model, Completion]:
        """A model that fails is taken out of `chain`, so that later steps do not wait for it."""
        while True:
            try:
                model = await self.model(chain[0])
                return model, await self._persist(model, client)
            except (ModelFailure, Invalid) as failure:
                if len(chain) == 1 or getattr(failure, "code", "") in (
                    budget.OVER_BUDGET,
                    TOO_LONG,
                ):
                    raise
                del chain[0]
                await client.abandon(
                    f"{str(failure).rstrip('.')}. {chain[0]} answers in its place."
                )

    async def chore(
        self, system: str, text: Callable[[Model], str], usual: str | None = None
    ) -> Completion:
        """One answer of the cheap model, to a text that is made to fit it."""
        return (await self.complete(self.chore_chain(usual), Chore(system, text)))[1]

    async def once(self, name: str, system: str, text: str) -> tuple[Model, Completion]:
        """A single attempt, to see whether a model works."""
        model, client = await self.model(name), Chore(system, lambda _: text)
        if isinstance(
            result := await self._attempt(await client.request(model), client), ModelFailure
        ):
            raise ModelFailure(f"{model.name} failed: {result}", result.code)
        return model, result

    async def use(
        self, provider: Provider, work: Callable[[Connection], Awaitable[T]], *, retry: bool = True
    ) -> T:
        """A call that is no completion."""
        tries = 0
        while isinstance(result := await self._ask(provider, Use, work), ModelFailure):
            if not retry or (wait := _wait_s(result, tries)) is None:
                raise ModelFailure(f"{provider.name} failed: {result}", result.code)
            tries += 1
            await trio.sleep(wait)
        return cast(T, result)

    async def check_budget(self) -> None:
        await budget.check(self._settings, self._journal, self._account, self._began)

    async def spent(self, since: float, *, this_turn: bool = False) -> usage.Totals:
        """By this chat."""
        turn = self._account.turn if this_turn else None
        return await self._journal.run(
            usage.total, usage.Filters(since=since, chat=self._account.chat, turn=turn)
        )

    async def report(self, filters: usage.Filters) -> dict[str, usage.Totals]:
        """What this agent has used, by model."""
        return await self._journal.run(usage.grouped, filters, "model", self._settings.zone)

    async def record(self, model: Model, used: Usage, *, guessed: bool = False) -> None:
        """Cancelled work has been paid for too."""
        with trio.move_on_after(2, shield=True), suppress(PawError, AskError):
            await self._journal.run(usage.add, [self._spent(model, used, guessed)])

    async def _persist(self, model: Model, client: Client) -> Completion:
        tries = 0
        while True:
            request = await client.request(model)
            await self.check_budget()
            if isinstance(result := await self._attempt(request, client), Completion):
                return result
            if result.code in (REJECTED, TOO_LONG) and await client.adapt(request, result):
                continue
            failed = f"{model.name} failed: {result}"
            if (wait := _wait_s(result, tries)) is None:
                raise ModelFailure(failed, result.code)
            tries += 1
            await client.abandon(f"{failed.rstrip('.')}. Trying again in {wait:.2g} s.")
            await trio.sleep(wait)

    async def _attempt(self, request: Request, client: Client) -> Completion | ModelFailure:
        model = request.model

        async def wasted(counted: Usage, chars: int) -> None:
            exact = counted.input and counted.output > chars // 20
            await self.record(
                model, counted if exact else _guess(request, chars), guessed=not exact
            )

        result = await self._ask(model.provider, Complete, request, client.hear, wasted)
        if not isinstance(result, Completion):
            return cast(ModelFailure, result)
        replied = result.replied
        if guessed := not replied.usage.input:
            chars = (
                len(replied.text)
                + len(replied.reasoning or "")
                + sum(len(c.arguments) for c in replied.calls)
            )
        spent = self._spent(model, _guess(request, chars) if guessed else replied.usage, guessed)
        await (self._note(spent) if self._note else self._journal.run(usage.add, [spent]))
        return replace(
            result, replied=replace(replied, usage=replace(replied.usage, cost=spent.usage.cost))
        )

    async def _ask(self, provider: Provider, kind: Any, *arguments: Any) -> Any:
        try:
            return await self._gateways(provider).ask(kind, *arguments, within=DEADLINE_S)
        except AskError as error:
            return ModelFailure(str(error))

    def _spent(self, model: Model, used: Usage, guessed: bool) -> Spent:
        priced = replace(used, cost=prices.cost(model, used))
        return Spent(time.time(), self._account, model.name, priced, guessed)


class Chore:
    """A client that shows nothing, and has one message."""

    def __init__(self, system: str, text: Callable[[Model], str]) -> None:
        self._system, self._text = system, text

    async def request(self, model: Model) -> Request:
        text = self._text(model)
        messages = tuple(protocol(model.provider.protocol).user((Text(text),)))
        return Request(
            replace(model, effort=None),
            self._system,
            messages,
            tokens=tokens_in(self._system + text),
        )

    async def hear(self, piece: Piece) -> None:
        pass

    async def abandon(self, why: str) -> None:
        pass

    async def adapt(self, request: Request, failure: ModelFailure) -> bool:
        return False


def _wait_s(failure: ModelFailure, tries: int) -> float | None:
    """Before the next try, if there is to be one."""
    if tries >= failure.retries:
        return None
    wait = max(RETRY_WAITS_S[tries], failure.wait_s or 0)
    return wait if wait <= RETRY_WAIT_MAX_S else None


def _guess(request: Request, chars: int) -> Usage:
    return Usage(request.tokens, chars // 4 + 1)
