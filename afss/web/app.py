"""The HTTP API. docs/http-api.md describes it."""

import asyncio
import time
from base64 import b64encode
from collections.abc import AsyncIterator, Callable
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Depends, FastAPI, Header, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from prometheus_client import CollectorRegistry, generate_latest

from afss.config.layout import LayoutConfig
from afss.config.settings import MAX_LIVE_CAMERAS
from afss.config.validation import Name
from afss.engine.errors import AfssError, UsageError
from afss.engine.video.sources import printable
from afss.engine.wording import main_problem, message_of
from afss.run.controls import Controls
from afss.run.site import Site
from afss.web.editor import Editor
from afss.web.event_log import MAX_EVENTS, EventLog, Record
from afss.web.metrics import RunCollector
from afss.web.monitor import Monitor
from afss.web.schemas import (
    CameraState,
    CameraView,
    Change,
    Health,
    NewCamera,
    NewName,
    Problem,
    RecentEvent,
    ShapeKind,
    Status,
)

MAX_STREAMS = 32
_PICTURE_SECONDS = 5.0
_STATIC = Path(__file__).with_name("static")


class Jpeg(Response):
    media_type = "image/jpeg"


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


def create_app(site: Site, controls: Controls, events: EventLog) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from the internet.
    # Its telemetry can see request bodies, which hold passwords.
    app = FastAPI(
        title="AFSS",
        version=version("afss"),
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    monitor, editor, registry = Monitor(site), Editor(site, controls), CollectorRegistry()
    registry.register(RunCollector(site, events))
    # The guard checks the token. This only declares it.
    api = APIRouter(
        dependencies=[Depends(HTTPBearer(auto_error=False))],
        responses={"4XX": {"model": Problem}},
    )

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_STATIC / "index.html")

    @app.head("/healthz", include_in_schema=False)
    @app.get("/healthz", responses={503: {"model": Health}}, response_model_exclude_none=True)
    async def health(response: Response, strict: bool = False) -> Health:
        """503 unless some camera is seeing. With `strict`, unless all are and all is saved."""
        found = monitor.health()
        if found.status == "down" or (strict and found.status != "ok"):
            response.status_code = 503
        return found

    @api.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """In the Prometheus text format."""
        return Response(generate_latest(registry), media_type="text/plain; version=0.0.4")

    @api.get("/api/status")
    async def status() -> Status:
        """The model, the load and every camera."""
        return monitor.status(editor.saved.path)

    @api.get("/api/cameras")
    async def cameras() -> list[CameraState]:
        return monitor.status(None).cameras

    @api.get("/api/cameras/{camera}")
    async def one_camera(camera: str) -> CameraState:
        for state in monitor.status(None).cameras:
            if state.name == camera:
                return state
        raise HTTPException(404, f"there is no camera called {camera!r}")

    _add_pictures(api, controls, editor)
    _add_changes(api, editor)
    _add_events(api, events)
    app.include_router(api)
    app.mount("/static", StaticFiles(directory=_STATIC))
    app.add_exception_handler(RequestValidationError, _refusal)
    app.add_exception_handler(AfssError, _refusal)
    return app


def _add_pictures(api: APIRouter, controls: Controls, editor: Editor) -> None:
    @api.get("/api/views", response_model=list[CameraView])
    async def views(
        camera: Annotated[list[str], Query(default_factory=list, max_length=MAX_LIVE_CAMERAS)],
    ) -> list[dict[str, Any]]:
        """The latest picture of each `camera`, with its tracks. `NAME:FRAME` skips that frame.

        Pictures are made only for a few seconds after each request, so the first may give none.
        """
        found = []
        for name, known in dict(text.partition(":")[::2] for text in camera).items():
            view = controls.view(name)
            if view and str(view.result.frame) != known:
                jpeg = b64encode(view.jpeg).decode()
                found.append({**view.result.to_record(), "size": view.size, "jpeg": jpeg})
        return found

    @api.get("/api/cameras/{camera}/picture.jpg", response_class=Jpeg)
    async def picture(camera: str) -> Response:
        """Its next picture, with nothing drawn on it."""
        editor.section_of(camera)
        stale, deadline = controls.view(camera), time.monotonic() + _PICTURE_SECONDS
        while time.monotonic() < deadline:
            await asyncio.sleep(0.05)
            if (view := controls.view(camera)) and view is not stale:
                return Jpeg(view.jpeg)
        raise HTTPException(503, f"{camera!r} gave no picture in {_PICTURE_SECONDS:.0f} s")


def _add_changes(api: APIRouter, editor: Editor) -> None:
    @api.post("/api/cameras", status_code=201)
    def add_camera(camera: NewCamera) -> Change:
        """Start a stream and save it. One that cannot be reached is added, and shows as offline."""
        return editor.add_camera(camera)

    @api.delete("/api/cameras/{camera}")
    def remove_camera(camera: str) -> Change:
        """Stop it and take it out of the config. Its results stay."""
        return editor.remove_camera(camera)

    def add_shape_routes(kind: ShapeKind) -> None:
        path = f"/api/cameras/{{camera}}/{kind}/{{name}}"
        body = get_args(LayoutConfig.model_fields[kind].annotation)[1]

        @api.put(path, name=f"set_{kind[:-1]}")
        def put(camera: str, name: Name, shape: body) -> Change:  # type: ignore[valid-type]
            """Add or replace it. Points are shares of the picture's width and height."""
            return editor.set_shape(camera, kind, name, shape)

        @api.post(f"{path}/rename", name=f"rename_{kind[:-1]}")
        def rename(camera: str, name: str, new: NewName) -> Change:
            """It keeps its totals and its history."""
            return editor.rename_shape(camera, kind, name, new.name)

        @api.delete(path, name=f"remove_{kind[:-1]}")
        def delete(camera: str, name: str) -> Change:
            return editor.set_shape(camera, kind, name, None)

    for kind in get_args(ShapeKind):
        add_shape_routes(kind)


async def _event_filter(
    camera: Annotated[list[str], Query(default_factory=list)],
    kind: Annotated[list[str], Query(default_factory=list, alias="type")],
) -> Callable[[Record], bool]:
    return lambda record: (
        (not camera or record["camera"] in camera) and (not kind or record["type"] in kind)
    )


def _add_events(api: APIRouter, events: EventLog) -> None:
    streams = asyncio.Semaphore(MAX_STREAMS)

    @api.get("/api/events", response_model=list[RecentEvent])
    async def recent_events(
        wanted: Annotated[Callable[[Record], bool], Depends(_event_filter)],
        limit: Annotated[int, Query(ge=1, le=MAX_EVENTS)] = 50,
    ) -> list[Record]:
        """The latest events of this run, newest first."""
        return events.latest(limit, wanted)

    @api.get("/api/events/stream", response_class=EventStream, status_code=200)
    async def event_stream(
        wanted: Annotated[Callable[[Record], bool], Depends(_event_filter)],
        last_event_id: Annotated[str | None, Header()] = None,
    ) -> Response:
        """Server-sent events, from now or from after `Last-Event-ID`."""
        if streams.locked():
            raise HTTPException(429, f"{MAX_STREAMS} streams are already open")

        async def counted() -> AsyncIterator[bytes]:
            async with streams:
                async for message in events.stream(last_event_id, wanted):
                    yield message

        return EventStream(counted(), headers={"X-Accel-Buffering": "no"})

    @api.get("/api/events/{event_id:path}/picture.jpg", response_class=Jpeg)
    async def event_picture(event_id: str) -> Response:
        if jpeg := events.picture(event_id):
            return Jpeg(jpeg)
        raise HTTPException(404, "that event has no picture, or is too old")


async def _refusal(_: Request, error: Exception) -> Response:
    """FastAPI's own reply would repeat the request, password and all."""
    status, cause = 422 if isinstance(error, UsageError) else 503, ""
    if isinstance(error, RequestValidationError):
        problem = main_problem(error.errors())
        where = ".".join(map(str, problem["loc"][1:])) or "the body"
        message = message_of(problem)
        status, cause = 422, f"{where}: {message}"
        if problem["type"] == "json_invalid":
            status, cause = 400, f"the body is not valid JSON, at character {where}"
        elif problem["type"] == "extra_forbidden":
            cause = f"{where}: this key is unknown, or cannot be set over HTTP"
    return JSONResponse({"detail": printable(cause or str(error))}, status)
