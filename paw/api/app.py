"""Makes a Quart app of the registered routes: guard, decode, call, encode."""

import logging
import os
import typing
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import msgspec
import quart
from quart import Request, Response
from quart.wrappers.base import BaseRequestWebsocket
from quart_trio import QuartTrio
from quart_trio.asgi import TrioASGIHTTPConnection
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge
from werkzeug.routing import MapAdapter, PathConverter

from actors import AskError, OutcomeUnknown
from paw.api import guard, openapi
from paw.api.call import Call, Delegated
from paw.errors import Invalid, PawError, TooLarge
from paw.registry.routes import Route
from paw.workspaces.operations import Operations

log = logging.getLogger(__name__)

JSON_BYTES_MAX = 32 * 2**20
UPLOAD_BYTES_MAX = 128 * 2**20
ALWAYS = {"X-Content-Type-Options": "nosniff"}


class Exchange(TrioASGIHTTPConnection):
    async def _send_response(self, send: Any, response: Any) -> None:
        if isinstance(response, Delegated):
            await response.send_with(send)
        else:
            await super()._send_response(send, response)


class App(QuartTrio):
    asgi_http_class = Exchange

    def create_url_adapter(self, request: BaseRequestWebsocket | None) -> MapAdapter | None:
        """Routes by path alone. Werkzeug would fail on an odd Host before the guard saw it."""
        if request is None:
            return None
        return self.url_map.bind("", path_info=request.path, default_method=request.method)


class AnyPath(PathConverter):
    regex, part_isolating = "(?s:.+?)", False  # an absolute one too


def make_app(paw: Operations, routes: Sequence[Route], token: str, bound_to: str) -> QuartTrio:
    app = App("paw", static_folder=None, root_path=os.path.dirname(__file__))
    # A turn may stream for hours. A reader that stalls is the server's to drop.
    app.config.update(MAX_CONTENT_LENGTH=UPLOAD_BYTES_MAX, BODY_TIMEOUT=600, RESPONSE_TIMEOUT=None)
    app.url_map.merge_slashes = False
    app.url_map.converters["path"] = AnyPath

    async def document(call: Call) -> dict[str, Any]:
        """This description of the API."""
        return openapi.document(routes)

    async def guarded(request: Request, route: Route | None, run: Callable[[], Any]) -> Response:
        origin = None
        try:
            if not guard.is_plainly_local(request):
                origin = guard.check_site(request, (await paw.config()).server, bound_to)
            if request.method == "OPTIONS":
                response = _preflight(request)
            else:
                if route is None or not route.public:
                    guard.check_token(request, token)
                response = await run()
        except Exception as error:
            response = _refusal(request, error)
        response.headers.update(ALWAYS)
        if origin is not None:
            allow = {"Access-Control-Allow-Origin": origin, "Access-Control-Expose-Headers": "*"}
            response.headers.update(allow | {"Vary": "Origin"})
        return response

    def view_of(route: Route) -> Callable[..., Awaitable[Response]]:
        hints = typing.get_type_hints(route.handler, include_extras=True)

        async def view(scope: str | None = None, **variables: str) -> Response:
            request = _request()
            call = Call(paw, request, scope or request.headers.get("X-Agent-Id"))
            return await guarded(request, route, lambda: _handle(route, hints, call, variables))

        return view

    for route in (*routes, Route("GET", "/openapi.json", document)):
        name, view, methods = (
            f"{route.method} {route.path}",
            view_of(route),
            [route.method, "OPTIONS"],
        )
        app.add_url_rule(route.path, name, view, methods=methods)
        if route.per_agent:
            scoped = route.path.replace("/api/", "/api/agents/<scope>/", 1)
            app.add_url_rule(scoped, name, view, methods=methods)

    @app.errorhandler(HTTPException)
    async def no_route(error: HTTPException) -> Response:
        async def refuse() -> Response:
            raise error

        return await guarded(_request(), None, refuse)

    return app


def _request() -> Request:
    """Itself, since a stream outlives the context that Quart's proxy reads."""
    proxy: Any = quart.request
    return typing.cast(Request, proxy._get_current_object())


async def _handle(
    route: Route, hints: dict[str, Any], call: Call, variables: dict[str, Any]
) -> Response:
    try:
        if "query" in hints:
            given = call.request.args.to_dict()
            variables["query"] = msgspec.convert(given, hints["query"], strict=False)
        if "body" in hints:
            variables["body"] = msgspec.json.decode(await _body(call.request), type=hints["body"])
        elif _has_body(call.request) and not route.reads:
            await _body(call.request)  # not needed, but in the way of the next request
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Invalid(f"The request is not valid: {error}") from None
    except RecursionError:
        raise Invalid("The request is nested too deeply.") from None
    result = await route.handler(call, **variables)
    if isinstance(result, Response):
        return result
    data = (await call.paw.mask()).json(msgspec.json.encode(result))
    return Response(data, route.status, content_type="application/json")


def _has_body(request: Request) -> bool:
    return bool(request.content_length) or "Transfer-Encoding" in request.headers


async def _body(request: Request) -> bytes:
    if (request.content_length or 0) <= JSON_BYTES_MAX:
        data = await request.get_data(cache=False, as_text=False, parse_form_data=False)
        if len(data) <= JSON_BYTES_MAX:
            return data.removeprefix(b"\xef\xbb\xbf").strip() or b"{}"
    raise TooLarge(f"A JSON body has at most {JSON_BYTES_MAX // 2**20} MiB.")


def _json(value: object, status: int) -> Response:
    return Response(msgspec.json.encode(value), status, content_type="application/json")


def _preflight(request: Request) -> Response:
    headers = {
        "Access-Control-Allow-Methods": "GET, POST, PUT, PATCH, DELETE",
        "Access-Control-Allow-Headers": request.headers.get("Access-Control-Request-Headers", ""),
    }
    return Response(b"", 204, headers)


def _refusal(request: Request, error: Exception) -> Response:
    status, detail = explain(error)
    if request.path.startswith("/v1/"):  # OpenAI's clients know only their own form
        kind = "invalid_request_error" if status < 500 else "server_error"
        body = {"error": {"message": detail, "type": kind, "param": None, "code": None}}
        response = _json(body, 400 if status == Invalid.status else status)
    else:
        response = _json({"detail": detail}, status)
    if _has_body(request):  # which may be unread, and then the connection cannot go on
        response.headers["Connection"] = "close"
    if status == guard.Unauthorized.status:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def explain(error: Exception) -> tuple[int, str]:
    match error:
        case PawError():
            return error.status, str(error)
        case OutcomeUnknown():
            return 504, f"{error}. It may have taken effect."
        case AskError():
            return 503, f"{error}. Nothing was done."
        case RequestEntityTooLarge():
            return 413, f"A request has at most {UPLOAD_BYTES_MAX // 2**20} MiB."
        case HTTPException():
            return error.code or 500, error.name
    log.error("A request failed", exc_info=error)
    return 500, "paw failed; see its log."
