"""Approvals, the policy's rules, and the audit log."""

import json
from functools import partial
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from paw.api.call import Call, Routes
from paw.errors import TooLarge
from paw.governance import explain
from paw.journal import audit
from paw.registry.turn import Decision
from paw.sessions.frames import Approval
from paw.workspaces.operations import on_disk

ANSWER_CHARS_MAX = 100_000

routes = Routes(per_agent=True)


class OfSession(Struct):
    session_id: str | None = None


class Pending(Struct):
    pending_approvals: list[Approval]
    count: int


class Ruled(Struct):
    """`exact` and `similar` are `chat`, with a rule for exactly this call or a wider one."""

    request_id: Annotated[str, Meta(min_length=8)]
    session_id: str | None = None
    scope: Literal["once", "chat", "always", "exact", "similar"] | None = None
    reason: Annotated[str, Meta(max_length=10_000)] | None = None
    content: dict[str, Any] | str = ""  # for a question with a form: its values, or what was typed


class Settled(Struct):
    message: str
    tool_name: str
    request_id: str
    success: bool = True


class Question(Struct):
    target: Annotated[str, Meta(min_length=1, max_length=120_000)]
    kind: explain.Kind = "run"


@routes.add("GET", "/api/approval/list")
async def list_approvals(call: Call, query: OfSession) -> Pending:
    """The questions that wait for an answer, from every agent."""
    pending = await call.paw.approvals(query.session_id)
    return Pending(pending, len(pending))


@routes.add("GET", "/api/console/push-messages")
async def push_messages(call: Call, query: OfSession) -> dict[str, Any]:
    """The same, where QwenPaw's clients poll for it."""
    return {"messages": [], "pending_approvals": await call.paw.approvals(query.session_id)}


@routes.add("POST", "/api/approval/approve")
async def approve(call: Call, body: Ruled) -> Settled:
    """Approve once, or also add the rules that the approval lists, for this chat or always."""
    if body.scope in ("exact", "similar"):
        decision = Decision(body.request_id, "chat", exact=body.scope == "exact", or_once=True)
    else:
        decision = Decision(body.request_id, body.scope or "once")
    content = body.content if isinstance(body.content, str) else json.dumps(body.content)
    if len(content) > ANSWER_CHARS_MAX:
        raise TooLarge(f"An answer has at most {ANSWER_CHARS_MAX:,} characters.")
    decision = structs.replace(decision, content=content)
    asked = await call.paw.decide(decision, body.session_id)
    return Settled("Approved.", asked.tool, asked.id)


@routes.add("POST", "/api/approval/deny")
async def deny(call: Call, body: Ruled) -> Settled:
    """Deny. The model is told the reason."""
    decision = Decision(body.request_id, "denied", body.reason or "")
    asked = await call.paw.decide(decision, body.session_id)
    return Settled("Denied.", asked.tool, asked.id)


@routes.add("GET", "/api/policy/rules")
async def list_rules(call: Call) -> list[explain.ListedRule]:
    """The agent's own rules, written and learned."""
    return explain.listed((await call.paw.settings(call.agent)).policy)


@routes.add("DELETE", "/api/policy/rules/<name>")
async def revoke_rule(call: Call, name: str) -> dict[str, bool]:
    """Remove a rule. The next call is judged without it."""
    await on_disk(partial(explain.revoke, (await call.paw.settings(call.agent)).folder, name))
    return {"deleted": True}


@routes.add("POST", "/api/policy/explain")
async def explain_call(call: Call, body: Question) -> explain.Explanation:
    """The verdict that a command, a path or a host would get, and the rule behind it."""
    return await call.paw.explain(call.agent, body.kind, body.target)


@routes.add("GET", "/api/audit")
async def read_audit(call: Call, query: audit.Filters) -> list[audit.Entry]:
    """The agent's verdicts, approvals and outcomes, the newest first."""
    return await (await call.chats()).audit(query)
