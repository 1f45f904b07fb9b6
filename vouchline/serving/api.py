"""The HTTP routes. See docs/guides/serve-an-app.md.

A route's function name and docstring are its operation id and description in the OpenAPI document.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from confluent_kafka import KafkaException
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.routing import Route

from vouchline.processors.catalog.plan import PlannedQuestion
from vouchline.schemas.answers.base import FormField
from vouchline.schemas.errors import InvalidEvent, Unavailable, VouchlineError
from vouchline.schemas.strict_json import read_object
from vouchline.schemas.values import dump, plain
from vouchline.serving import mcp_tools, openapi
from vouchline.serving.access import AccessMiddleware, Caller
from vouchline.serving.backend.protocol import LONGEST_WAIT, Busy, Conflict, NotFound, message_of
from vouchline.serving.service import Service

_CONSOLE = Path(__file__).with_name("console")
_STATUS_OF_ERROR: dict[type[Exception], int] = {
    NotFound: 404,
    Conflict: 409,
    InvalidEvent: 422,
    Busy: 429,
    Unavailable: 503,
    VouchlineError: 409,
    RequestValidationError: 422,
    KafkaException: 503,
}

Wait = Annotated[
    float, Query(ge=0, le=LONGEST_WAIT, description="Seconds to wait for the decision. After them the status is 202.")
]
Patience = Annotated[
    float, Query(ge=0, le=LONGEST_WAIT, description="Seconds to wait for the outcomes. The others count as unknown.")
]
Limit = Annotated[int, Query(ge=1, le=500)]
Skip = Annotated[int, Query(ge=0, le=100_000)]


def _json(content: Any, status: int = 200) -> Response:
    return Response(dump(content), status, media_type="application/json")


def _pending(id: str) -> Response:
    """The response for work that was accepted and has no result yet."""
    return _json({"id": id}, 202)


def _described(question: PlannedQuestion) -> dict[str, Any]:
    kind = question.type
    described = {"kind": kind.name, "options": kind.options, "optional": kind.optional, "top": kind.top}
    if kind.fields:
        described["fields"] = list(map(_described_field, kind.fields))
    return described | {"builds_on": list(question.builds_on)}


def _described_field(field: FormField) -> dict[str, Any]:
    kind = {"kind": field.kind.name, "options": field.kind.options} if field.kind else {"kind": "other", "options": ()}
    return {"name": field.name, "about": field.about, "nullable": field.nullable, "required": field.required, **kind}


def reviewer(request: Request) -> Caller:
    """A route dependency that returns the caller, and refuses one who is not a reviewer."""
    caller: Caller = request.state.caller
    if not caller.reviews:
        raise HTTPException(403, "this takes a reviewer's token")
    return caller


def _client_routes(service: Service) -> APIRouter:
    """The routes that every caller may use."""
    routes = APIRouter(tags=["asking"])
    backend = service.backend

    @routes.post("/ask")
    async def ask(request: Request, wait: Wait = 30) -> Response:
        """Decide an event, and wait for its decision and for any deadline. A repeat gets that of the first."""
        sent, decision = await backend.ask(await request.body(), wait)
        return _json(decision) if decision else _pending(sent.id)

    @routes.post("/submit", status_code=202)
    async def submit(request: Request) -> Response:
        """Send an event, and look its decision up later."""
        sent = await backend.submit(await request.body())
        return _pending(sent.id)

    @routes.post("/ask-text")
    async def ask_text(request: Request, wait: Wait = 30) -> Response:
        """Answer a free message, or ask back what it lacks."""
        id, decision = await service.ask_text(read_object(await request.body()), wait)
        return _json(decision) if decision else _pending(id)

    @routes.post("/solve")
    async def solve(request: Request, wait: Wait = 300) -> Response:
        """Solve a problem in words, or a clingo program."""
        id, decision = await service.solve(read_object(await request.body()), wait)
        return _json(await asyncio.to_thread(service.solved, decision)) if decision else _pending(id)

    @routes.get("/decisions/{id:path}")
    def decision(id: str) -> Response:
        """The latest revision for an event's id, or for a case."""
        return _json(service.decision(id))

    @routes.get("/app")
    def about(request: Request) -> Response:
        """The app's questions, and who the caller is."""
        questions = {
            question.name: _described(question)
            for one in reversed(service.reviewed)  # so that the app's own question wins a shared name
            for question in one.app.plan.questions
        }
        description = {
            "name": backend.app.name,
            "version": backend.app.version,
            "questions": questions,
            "caller": plain(request.state.caller),
            "kafka": backend.on_kafka,
            "messages": bool(service.messages),
        }
        return _json(description)

    @routes.get("/asyncapi.json")
    def topics() -> Response:
        """The AsyncAPI description of the app's public topics."""
        return _json(openapi.asyncapi(service))

    return routes


def _reviewer_routes(service: Service) -> APIRouter:
    """The routes that only reviewers may use."""
    routes = APIRouter(tags=["reviewing"], dependencies=[Depends(reviewer)])

    @routes.get("/decisions")
    def decisions(search: Annotated[str, Query(max_length=200)] = "", limit: Limit = 50, skip: Skip = 0) -> Response:
        """The newest first. Each word of `search` must stand in the id, the case, an answer or a reason."""
        return _json(service.decisions(search, limit, skip))

    @routes.get("/reviews")
    def reviews(limit: Limit = 50, skip: Skip = 0) -> Response:
        """The open reviews: by priority, then by due time, then the oldest first."""
        return _json(service.reviews(limit, skip))

    @routes.post("/reviews/{case}")
    async def rule(case: str, request: Request, caller: Annotated[Caller, Depends(reviewer)]) -> Response:
        """Rule on an open question, in the caller's name. After another ruling or a default, it gets 409."""
        revision = await service.rule(case, read_object(await request.body()), caller.name)
        return _json(revision) if revision else _pending(case)

    @routes.post("/redecide")
    async def redecide(request: Request, caller: Annotated[Caller, Depends(reviewer)], wait: Patience = 30) -> Response:
        """Decide open reviews again, in the caller's name, and count the outcomes."""
        return _json(await service.redecide(read_object(await request.body()), caller.name, wait))

    @routes.get("/cases/{case}")
    def case(case: str) -> Response:
        """A case's chain stage by stage, and what replaying it finds."""
        return _json(service.case(case))

    @routes.get("/cases/{case}/flips")
    def flips(case: str) -> Response:
        """By question, the smallest changes of the event that would flip its answer."""
        return _json(service.flips(case))

    @routes.get("/cases/{case}/receipt")
    def receipt(case: str) -> Response:
        """The case with the notary's proof, as `vouchline verify` takes it. It is not masked."""
        return Response(service.backend_of(case).receipt(case), media_type="application/json")

    @routes.get("/watch")
    def watch() -> Response:
        """Calibration records and drift alarms, oldest first."""
        return _json(service.watch())

    @routes.get("/dead")
    def dead(limit: Limit = 50, skip: Skip = 0) -> Response:
        """The dead letters that have not been re-driven, oldest first."""
        return _json(service.dead(limit, skip))

    @routes.post("/dead/{letter}/redrive", status_code=202)
    def redrive(letter: str) -> Response:
        """Send a dead letter through the app again."""
        service.redrive(letter)
        return _pending(letter)

    return routes


def _error_handler(status: int) -> Callable[[Request, Exception], Response]:
    """An exception handler that answers with `status` and the error's message."""

    def refuse(_request: Request, error: Exception) -> Response:
        if isinstance(error, RequestValidationError):
            error = InvalidEvent("; ".join(f"{one['loc'][-1]}: {one['msg']}" for one in error.errors()))
        response = _json({"detail": message_of(error)}, status)
        if status in (429, 503):
            response.headers["retry-after"] = "1"
        return response

    return refuse


def api(service: Service, tokens: dict[str, Caller]) -> FastAPI:
    """Build the ASGI app: the routes, MCP at /mcp and the console, all behind the check of `tokens`."""
    mcp = mcp_tools.session_manager(service)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with mcp.run():
            yield

    # FastAPI's documentation pages are off, because they load scripts from the internet.
    app = FastAPI(
        title=service.backend.app.name,
        version=version("vouchline"),
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
        generate_unique_id_function=lambda route: route.name,
    )
    outline = app.openapi
    app.openapi = cache(lambda: openapi.openapi(outline(), service, bool(tokens)))  # type: ignore[method-assign]
    app.router.routes.append(Route("/mcp", mcp.asgi_app))
    app.include_router(_reviewer_routes(service))
    app.include_router(_client_routes(service))

    @app.get("/health", tags=["probes"])
    def health() -> Response:
        """The process is up."""
        return _json({"status": "up"})

    @app.get("/ready", tags=["probes"])
    def ready() -> Response:
        """It has read the topics, and Kafka answers."""
        problem = next(filter(None, (backend.unready() for backend in service.backends)), None)
        return _json({"detail": problem}, 503) if problem else _json({"status": "ready"})

    @app.get("/", include_in_schema=False)
    def console() -> Response:
        return FileResponse(_CONSOLE / "index.html")

    app.mount("/console", StaticFiles(directory=_CONSOLE))
    for error, status in _STATUS_OF_ERROR.items():
        app.add_exception_handler(error, _error_handler(status))
    app.add_middleware(AccessMiddleware, tokens=tokens)
    return app
