"""The OpenAPI document, made from the routes' own annotations."""

import inspect
import re
import typing
from collections.abc import Sequence
from typing import Any

import msgspec
from quart import Response

from paw import __version__
from paw.registry.routes import Route

_VARIABLE = re.compile(r"<(?:\w+:)?(\w+)>")
_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}


class Refusal(msgspec.Struct):
    detail: str


def document(routes: Sequence[Route]) -> dict[str, Any]:
    hints = [typing.get_type_hints(route.handler, include_extras=True) for route in routes]
    for hint in hints:  # `X | Response` gives an X, at times with headers
        if Response in (either := typing.get_args(hint["return"])):
            hint["return"] = either[0]
    kinds = [h[key] for h in hints for key in ("body", "query", "return") if key in h]
    kinds = [Refusal, *(kind for kind in kinds if kind is not Response)]
    found, components = msgspec.json.schema_components(
        kinds, ref_template="#/components/schemas/{name}"
    )
    schemas = dict(zip(kinds, found, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for route, hint in zip(routes, hints, strict=True):
        operation = _operation(route, hint, schemas)
        if "query" in hint:
            operation["parameters"] += _query(components[hint["query"].__name__])
        paths.setdefault(_VARIABLE.sub(r"{\1}", route.path), {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "paw", "version": __version__},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, hint: dict[str, Any], schemas: dict[Any, Any]) -> dict[str, Any]:
    text = {"type": "string"}
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": text}
        for name in _VARIABLE.findall(route.path)
    ]
    if route.per_agent:
        parameters.append({"name": "X-Agent-Id", "in": "header", "schema": text})
    answer = {route.produces: {"schema": schemas.get(hint["return"], {})}}
    refusal = {"application/json": {"schema": schemas[Refusal] if "/api/" in route.path else {}}}
    operation: dict[str, Any] = {
        "operationId": route.handler.__name__,
        "description": inspect.getdoc(route.handler) or "",
        "parameters": parameters,
        "responses": {
            str(route.status): {"description": "Done.", "content": answer},
            "default": {"description": "Refused.", "content": refusal},
        },
    }
    if route.reads == "form":
        operation["requestBody"] = {"content": {"multipart/form-data": {"schema": _FORM}}}
    elif route.reads:
        operation["requestBody"] = {"content": {"application/json": {"schema": {"type": "object"}}}}
    elif "body" in hint:
        content = {"application/json": {"schema": schemas[hint["body"]]}}
        operation["requestBody"] = {"content": content}
    return operation | ({"security": []} if route.public else {})


def _query(schema: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {"name": name, "in": "query", "required": name in schema["required"], "schema": field}
        for name, field in schema["properties"].items()
    ]
