"""The outermost ASGI application: request ids, keys, errors, logs, metrics and the audit trail, for every request.

Predictions are routed from here, since FastAPI's own layers cost more than a table prediction does.
"""

import itertools
import re
import secrets
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING

import orjson
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app import metrics, sessions
from app.auth import Caller
from app.console import PREFIX
from app.errors import Problem, as_problem
from app.protocols.open_inference import INFER, infer
from app.protocols.shapes import shaped
from app.routes.predictions import ROUTES, PredictionRoute
from app.service import Service
from app.throttle import Throttle

if TYPE_CHECKING:
    from app.protocols.cds_clients import CdsClients

PUBLIC = frozenset({"/", "/healthz", "/readyz", "/openapi.json", "/docs", "/v2/health/live", "/v2/health/ready"})
STATIC = "/docs/static"
_FILES = (f"{STATIC}/", f"{PREFIX}/")
# Reading is audited only where it hands out patients' rows or a model.
_DOWNLOADS = ("/data", "/rows", "/image", "/review", "/artifacts/{name}", "/checkpoint")
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "DELETE"})
_USABLE_ID = re.compile(rb"[\w.-]{1,64}")


class Gateway:
    def __init__(
        self, service: Service, api: ASGIApp, log: Callable[[bytes], None], clients: "CdsClients | None"
    ) -> None:
        self._api, self._log, self._directory, self._clients = api, log, service.directory, clients
        self._audit, self._infer = service.audit, partial(infer, service)
        self._throttle = Throttle(service.settings.max_requests_per_second)
        self._predict = PredictionRoute(service).answer
        self._id_format, self._count = secrets.token_hex(5).encode() + b"-%x", itertools.count()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._api(scope, receive, send)
            return
        began, headers = time.perf_counter(), dict(scope["headers"])
        path, method = scope["path"], scope["method"]
        request_id = headers.get(b"x-request-id")
        if not request_id or not _USABLE_ID.fullmatch(request_id):
            request_id = self._id_format % next(self._count)
        route, status, caller, relay = "other", 200, None, None
        try:
            if path not in PUBLIC and not path.startswith(_FILES):
                try:
                    caller = self._caller(headers, method, path)
                except Problem:
                    await self._directory.catch_up()
                    caller = self._caller(headers, method, path)
                self._throttle.count(caller.key, began)
            model, _, action = path.rpartition("/")
            if caller and method == "POST" and action in ROUTES and model.startswith("/v1/models/"):
                route = ROUTES[action]
                media_type, body = await self._predict(
                    caller.key, model[11:], action, scope["query_string"], headers, receive
                )
                await _respond(send, 200, [(b"content-type", media_type), (b"x-request-id", request_id)], body)
            elif caller and method == "POST" and action == "infer" and model.startswith("/v2/models/"):
                route = INFER
                own, body = await self._infer(caller.key, model[11:], headers, receive)
                await _respond(send, 200, [*own, (b"x-request-id", request_id)], body)
            else:
                relay = _Relay(send, request_id)
                with self._throttle.opened(caller.key) if caller else nullcontext():
                    await self._api({**scope, "caller": caller, "relay": relay}, receive, relay.send)
                status = relay.status
        except Exception as error:
            problem = as_problem(error, request_id.decode())
            status, shape, body = shaped(problem, path, headers.get(b"accept", b""))
            if relay and relay.status:
                raise ConnectionAbortedError from None  # too late for an answer: the server hangs up
            extra = {"content-type": shape, "x-request-id": request_id.decode(), **problem.headers}
            encoded = [(name.encode(), value.encode()) for name, value in extra.items()]
            await _respond(send, status, encoded, body)
        finally:
            # The route's pattern, never its path: that may hold whatever a user typed.
            route, seconds = relay.route if relay else route, time.perf_counter() - began
            method = method if method in _METHODS else "other"
            metrics.request_timer(method, route, status).observe(seconds)
            if (
                relay
                and caller
                and route != "other"
                and (method != "GET" or status == 403 or route.endswith(_DOWNLOADS))
            ):
                facts = {"status": status, "request_id": request_id.decode()} | relay.facts
                self._audit.record(caller.key, f"{method} {route}", **facts)
            entry = {
                "time": time.time(),
                "level": "info",
                "message": "request",
                "request_id": request_id.decode(),
                "key": caller and caller.key,
                "method": method,
                "route": route,
                "status": status,
                "microseconds": int(seconds * 1e6),
            }
            self._log(orjson.dumps(entry))

    def _caller(self, headers: dict[bytes, bytes], method: str, path: str) -> Caller:
        if not (authorization := headers.get(b"authorization")):
            return self._directory.signed_in(sessions.unseal(headers, method, self._directory.secret))
        if self._clients and path.startswith("/cds-services") and authorization.count(b".") == 2:
            with suppress(Problem):  # an admin's key may have dots too
                return self._directory.caller(authorization)
            return self._clients.caller(authorization.partition(b" ")[2].strip(), path)
        return self._directory.caller(authorization)


class _Relay:
    """Passes FastAPI's response on, with the request id, and notes its status, its route and what it was about."""

    def __init__(self, send: Send, request_id: bytes) -> None:
        self._send, self._request_id = send, request_id
        self.status, self.route = 0, "other"
        self.facts: dict[str, object] = {}

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            added = [(b"x-request-id", self._request_id), (b"x-content-type-options", b"nosniff")]
            message = {**message, "headers": [*message["headers"], *added]}
        await self._send(message)


async def _respond(send: Send, status: int, headers: list[tuple[bytes, bytes]], body: bytes) -> None:
    headers.append((b"content-length", b"%d" % len(body)))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
