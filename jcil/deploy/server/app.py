"""The routes, and the process that answers on them."""

import asyncio
import ipaddress
import math
import socket
import sys
from collections.abc import Callable, Sequence
from importlib import resources
from typing import Annotated, Any

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from jcil.data import intake
from jcil.deploy.server.batching import Batcher
from jcil.deploy.server.following import Served
from jcil.deploy.server.uploads import uploads
from jcil.deploy.verdict import Verdict
from jcil.errors import UserError
from jcil.options import Fraction

_MOST_REQUESTS, _DECODERS = 256, 8
_POLICY = "default-src 'none'; connect-src 'self'; img-src blob:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"


class _Query(msgspec.Struct, forbid_unknown_fields=True):
    top: Annotated[int, msgspec.Meta(ge=1)] = 5
    min_confidence: Fraction = 0.0
    max_novelty: Fraction = 1.0


class _Routes:
    def __init__(self, current: Callable[[], Served], most_bytes: int) -> None:
        self._current, self._most_bytes, self._batcher = current, most_bytes, Batcher()
        self._requests, self._decoders = asyncio.Semaphore(_MOST_REQUESTS), asyncio.Semaphore(_DECODERS)

    async def predict(self, request: Request) -> Response:
        if self._requests.locked():
            raise HTTPException(503, "Too many requests are waiting. Try again.", {"Retry-After": "1"})
        async with self._requests:
            names, contents = zip(*await uploads(request, self._most_bytes), strict=True)
            model, version = self._current()
            try:
                query = msgspec.convert(dict(request.query_params), _Query, strict=False)
                verdict = Verdict(model, **msgspec.structs.asdict(query))
            except (msgspec.ValidationError, UserError) as error:
                raise HTTPException(400, f"The query is wrong. {error}") from None
            async with self._decoders:
                chunk = await run_in_threadpool(intake.decoded, contents, model.view)
            if not len(chunk.decoded):
                raise HTTPException(400, chunk.problems[0])
            answers = zip(*await asyncio.wrap_future(self._batcher.submit(model, chunk.decoded)), strict=True)

        def prediction(row: int) -> dict[str, Any]:
            if row in chunk.problems:
                return {"error": chunk.problems[row]}
            probabilities, novelty = next(answers)
            label, ranked = verdict(probabilities, novelty)
            return {
                "label": label,
                "confidence": ranked[0][1],
                "novelty": None if math.isnan(novelty) else float(novelty),
                "top": [{"label": name, "confidence": confidence} for name, confidence in ranked],
            }

        predictions = [{"name": name, **prediction(row)} for row, name in enumerate(names)]
        return JSONResponse({"version": version, "predictions": predictions})

    async def classes(self, request: Request) -> Response:
        model, version = self._current()
        return JSONResponse({"version": version, "classes": model.classes})

    async def health(self, request: Request) -> Response:
        counts = {"images": self._batcher.images, "batches": self._batcher.batches}
        return JSONResponse({"status": "ok", "version": self._current().version, **counts})

    async def front_page(self, request: Request) -> Response:
        page = resources.files(__package__).joinpath("page.html").read_bytes()
        return HTMLResponse(page, headers={"Content-Security-Policy": _POLICY})


def serve(current: Callable[[], Served], listener: socket.socket, most_bytes: int, names: Sequence[str] = ()) -> None:
    """Answers until it is interrupted. On loopback it answers only to loopback's names, and to those given."""
    host, port = listener.getsockname()[:2]
    address, routes = f"[{host}]" if ":" in host else host, _Routes(current, most_bytes)
    # Otherwise any web page could reach it, by pointing a name of its own at this machine.
    allowed = ["localhost", address, *names] if names or ipaddress.ip_address(host).is_loopback else ["*"]
    app = Starlette(
        routes=[
            Route("/", routes.front_page),
            Route("/predict", routes.predict, methods=["POST"]),
            Route("/classes", routes.classes),
            Route("/health", routes.health),
        ],
        middleware=[Middleware(TrustedHostMiddleware, allowed)],
        exception_handlers={HTTPException: _as_json},
    )
    print(f"Serving version {current().version} at http://{address}:{port}", file=sys.stderr, flush=True)
    config = uvicorn.Config(
        app, log_level="warning", lifespan="off", timeout_keep_alive=75, timeout_graceful_shutdown=30
    )
    uvicorn.Server(config).run([listener])


def listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port.") from None
    # Connections inherit it. Without it, an answer's body would wait 40 ms for its header to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _as_json(request: Request, error: Any) -> Response:
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)
