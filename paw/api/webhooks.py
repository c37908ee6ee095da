"""Where signed webhooks arrive. The signature admits them, in the place of the token."""

from typing import Any

import trio
from quart import Request

from actors import AskError
from paw.api.call import Call, Routes
from paw.api.guard import Unauthorized
from paw.channels.adapters.webhook import Signed, Webhook
from paw.channels.channel import Use
from paw.channels.orders import SERVICE
from paw.channels.port import Adapter
from paw.channels.switchboard import Running
from paw.errors import Invalid, PawError, TooLarge

BODY_BYTES_MAX = 4 * 2**20
DEADLINE_S = 30
REFUSAL_S = 0.25  # so that the time taken does not tell what exists either

routes = Routes()


@routes.add("POST", "/api/webhooks/<agent>/<channel>", status=202, public=True, reads="bytes")
async def receive_webhook(call: Call, agent: str, channel: str) -> dict[str, bool]:
    """A message in the Standard Webhooks format. It is answered once it is on disk."""
    headers, body = call.request.headers, await _body(call.request)
    own, stamp, given = (headers.get(f"webhook-{k}", "") for k in ("id", "timestamp", "signature"))
    request, is_genuine = Signed(own, stamp, given, body), False
    refuse_at = trio.current_time() + REFUSAL_S

    async def hand_over(adapter: Adapter[Any]) -> None:
        nonlocal is_genuine
        if isinstance(adapter, Webhook) and (is_genuine := adapter.is_genuine(request)):
            await adapter.receive(request)

    try:
        if agent in call.paw.running_agents():  # as any with a channel is. A stranger starts none
            board = (await call.paw.chats(agent)).service(SERVICE)
            if found := (await board.ask(Running, within=DEADLINE_S)).get(channel):
                outcome = await found.ask(Use, hand_over, within=DEADLINE_S)
                if isinstance(outcome, PawError):
                    raise outcome
    except (PawError, AskError):
        if is_genuine:
            raise
    if not is_genuine:
        await trio.sleep_until(refuse_at)
        raise Unauthorized("No channel takes this. Check its address, signature and timestamp.")
    return {"accepted": True}


async def _body(request: Request) -> bytes:
    data, size = bytearray(), request.content_length or 0
    with trio.move_on_after(DEADLINE_S) as waiting:
        if size <= BODY_BYTES_MAX:
            async for block in request.body:
                data += block
                if (size := len(data)) > BODY_BYTES_MAX:
                    break
    if size > BODY_BYTES_MAX:
        raise TooLarge(f"A webhook has at most {BODY_BYTES_MAX >> 20} MiB.")
    if waiting.cancelled_caught:
        raise Invalid(f"The body did not arrive in {DEADLINE_S} s.")
    return bytes(data)
