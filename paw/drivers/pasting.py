"""Reading the lists of MCP servers that people copy from other apps and from READMEs."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from paw.errors import Invalid, TooLarge
from paw.home.cards import CARDS_MAX, NAME, Card
from paw.home.fields import spelling

CHARS_MAX = 200_000
LISTS = ("mcpservers", "mcp_servers", "servers", "context_servers", "mcp", "clients")
OTHER_NAMES = {
    "type": "transport",
    "transporttype": "transport",
    "serverurl": "url",
    "httpurl": "url",
    "baseurl": "url",
    "environment": "env",
    "isactive": "enabled",
    "includetools": "tools",
}
DEFAULTED = re.compile(r"\$\{(\w+):-([^{}]*)\}")


class Pasted(Struct, frozen=True):
    cards: dict[str, dict[str, Any]]
    notes: list[str]  # on what was renamed or left out


def read(text: str, name: str | None = None) -> Pasted:
    """`name` is for a single server, and is needed if the text gives it none."""
    data = _parsed(text)
    while not _is_server(data) and (
        inner := [
            v
            for k, v in data.items()
            if spelling(k) in LISTS and isinstance(v, dict) and not _is_server(v)
        ]
    ):
        data = inner[0]
    if _is_server(data):
        if not (name := name or data.get("name")):
            raise Invalid("That server has no name. Give it one.")
        data = {str(name): data}
    if not data or not all(isinstance(each, dict) and _is_server(each) for each in data.values()):
        raise Invalid('Expected {"mcpServers": {"NAME": {…}}}, with a command or a url for each.')
    if len(data) > CARDS_MAX or (name and len(data) > 1):
        raise Invalid(
            "A name goes with one server." if name else f"An agent has at most {CARDS_MAX} servers."
        )
    pasted = Pasted({}, [])
    for given, keys in data.items():
        own = name or (given if NAME.fullmatch(given) else _legal(given))
        if own in pasted.cards:
            raise Invalid(f"Two of these would be called {own}. Rename one.")
        if own != given and not name:
            pasted.notes.append(f"{given[:100]} is called {own}.")
        pasted.cards[own], ignored = _card(_flat(keys))
        if defaults := sorted({found[1] for found in DEFAULTED.finditer(str(keys)) if found[2]}):
            pasted.notes.append(f"{own}: took the default of {', '.join(defaults)[:200]}.")
        if ignored:
            pasted.notes.append(f"{own}: left out {', '.join(ignored)[:200]}.")
    return pasted


def _parsed(text: str) -> dict[str, Any]:
    """As editors allow it, with comments and a last comma, and as it is cut from a page."""
    import json5

    if len(text) > CHARS_MAX:
        raise TooLarge(f"A list of servers has at most {CHARS_MAX:,} characters.")
    text = re.sub(
        r"(?m)^\s*```\w*\s*?$",
        lambda found: "\n" * found[0].count("\n"),
        text.removeprefix("\ufeff"),
    )
    try:
        data = json5.loads(
            f"{{{text}\n}}" if text.lstrip().startswith('"') else text, allow_duplicate_keys=False
        )
    except RecursionError:
        raise Invalid("That JSON is nested too deeply.") from None
    except ValueError as error:
        where = re.match(r"<string>:(\d+) .*column (\d+)", str(error), re.DOTALL)
        at = (
            f" (line {where[1]}, column {where[2]})"
            if where
            else ": it is empty, or gives a key twice"
        )
        raise Invalid(f"That is not valid JSON{at}.") from None
    if not isinstance(data, dict):
        raise Invalid("Expected a JSON object.")
    return data


def _is_server(data: Mapping[str, Any]) -> bool:
    keys = (
        OTHER_NAMES.get(spelling(k), spelling(k))
        for k, v in _flat(data).items()
        if isinstance(v, str | list)
    )
    return not {"command", "url"}.isdisjoint(keys)


def _flat(data: Mapping[str, Any]) -> dict[str, Any]:
    """Zed puts the program and its arguments under `command`, and some apps under `transport`."""
    for outer, own in ("command", "path"), ("transport", "type"):
        if isinstance(inner := data.get(outer), dict) and own in inner:
            return {**data, **{outer if k == own else k: v for k, v in inner.items()}}
    return dict(data)


def _legal(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9-]+", "_", name.rpartition("/")[2]).strip("_-")
    return (plain if plain[:1].isalpha() else f"mcp_{plain}")[:40].rstrip("_-")


def _card(given: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Another app's list of tools that need no approval is among what is left out."""
    card, ignored = dict[str, Any](), list[str]()
    for key, value in given.items():
        own = OTHER_NAMES.get(spelling(key), spelling(key))
        if (
            value in (None, "", {})
            or (value == [] and own != "tools")
            or (value in ("local", "remote") and own == "transport")
        ):
            continue
        if own == "disabled":
            card["enabled"] = value in (False, "false")
        elif own == "command" and isinstance(value, list):
            card |= {"command": value[0], "args": _referring(value[1:])}
        elif own in ("auth", "oauth") and (auth := _auth(own, value)):
            card["auth"] = _referring(auth)
        elif own in Card.model_fields and value != ["*"]:
            card[own] = _referring(value)
        else:
            ignored.append(key)
    if "url" in card and "command" not in card and card.pop("env", None):
        ignored.append("env")
    return card, ignored


def _auth(key: str, given: object) -> dict[str, Any]:
    """Another app's OAuth client, if that is what this is."""
    if key == "auth" and isinstance(given, str):
        return {"kind": given}
    keys = given.items() if isinstance(given, dict) else ()
    own = {spelling(k).replace("_", ""): v for k, v in keys}
    if "kind" in own or "clientid" not in own:
        return {}
    scope = own.get("scopes") or own.get("scope")
    auth = {
        "kind": "oauth",
        "client_id": own["clientid"],
        "client_secret": own.get("clientsecret"),
        "scope": " ".join(map(str, scope)) if isinstance(scope, list) else scope,
        "authorization_endpoint": own.get("authorizationurl"),
        "token_endpoint": own.get("tokenurl"),
    }
    return {k: v for k, v in auth.items() if v}


def _referring(value: Any) -> Any:
    """With paw's references in the place of each app's own."""
    if isinstance(value, dict):
        return {key: _referring(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_referring(inner) for inner in value]
    if not isinstance(value, str):
        return value
    if found := re.search(r"\$\{workspace(Folder|Root)\w*\}", value):
        raise Invalid(f"Only an editor knows {found[0][:40]}. Write the folder's path there.")
    value = DEFAULTED.sub(lambda found: found[2] or f"${{{found[1]}}}", value)
    value = re.sub(r"(?<!\$)\{env:(\w+)\}", r"${\1}", value.replace("${userHome}", "${HOME}"))
    value = re.sub(r"^(Bearer |)\$([A-Z][A-Z\d_]*)$", r"\1${\2}", value)
    return re.sub(
        r"\$\{input:([\w-]+)\}", lambda found: f"${{{spelling(found[1]).upper()}}}", value
    )
