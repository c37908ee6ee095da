"""What a turn's outcome and its questions say in a chat app."""

import time
from collections.abc import Collection, Sequence

from paw.channels.port import Address, Button
from paw.channels.splitting import fenced
from paw.channels.store import Letter
from paw.journal.records import File
from paw.sessions.frames import Approval, Failure, Response
from paw.text import spelled_out

DETAIL_CHARS_MAX = 3000


def of(
    address: Address,
    key: str,
    text: str,
    files: Sequence[File] = (),
    replaces: str = "",
    owner: str = "",
) -> list[Letter]:
    now = time.time()
    letters = (
        [Letter(address, key, now, text, replaces=replaces, owner=owner)] if text.strip() else []
    )
    return letters + [
        Letter(address, f"{key}:file{n}", now, file=file, owner=owner)
        for n, file in enumerate(files)
    ]


def answer(
    response: Response, told: Collection[str], *, is_private: bool
) -> tuple[str, list[File]]:
    """Without the texts that have been `told`. Only the owner learns why a turn has failed."""
    messages = [message for message in response.output if message.type == "message"]
    texts = [message.text for message in messages if message.id not in told]
    if isinstance(response.error, Failure):
        texts.append(f"That did not work. {response.error.message if is_private else ''}".strip())
    elif (
        response.metadata
        and response.status == "completed"
        and response.metadata["code"] != "SKIPPED"
    ):
        texts.append(response.metadata["note"])
    parts = (part for message in messages for part in message.content if part.type == "file")
    return "\n\n".join(filter(str.strip, texts)), [
        File(str(p.file_url), str(p.filename)) for p in parts
    ]


def question(approval: Approval, *, elsewhere: bool) -> tuple[str, tuple[Button, ...]]:
    """All that a model or a server has written is in blocks of code, and the target is whole."""
    short, detail = approval.request_id[:8], approval.detail
    if len(detail) > DETAIL_CHARS_MAX:
        detail = (
            f"{detail[:DETAIL_CHARS_MAX]}\n[{len(detail) - DETAIL_CHARS_MAX:,} more characters: "
            "see `paw approvals`]"
        )
    facts = [approval.result_summary, *(f"Always would add: {rule}" for rule in approval.rules)]
    facts += [f"In the chat {approval.session_id}"] if elsewhere else []
    blocks = (
        fenced(spelled_out(text))
        for text in (approval.exact_target, detail, "\n".join(facts))
        if text
    )
    choices = {
        "Approve": f"/approve {short}",
        "Always": f"/approve {short} always",
        "Deny": f"/deny {short}",
    }
    if not approval.rules:
        del choices["Always"]
    if isinstance(approval.form, dict) and approval.form.get("properties"):
        head, how = "**A question**", f"Reply `/answer {short} …` or `/deny {short}`."
        del choices["Approve"]
    else:
        head, how = "**May I?**", f"Reply {' or '.join(f'`{each}`' for each in choices.values())}."
    text = "\n\n".join((f"{head} `{approval.tool_name}`", *blocks, how))
    return text, tuple(Button(*pair) for pair in choices.items())
