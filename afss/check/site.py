"""Every check of a config, in the order in which they are shown."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from afss.check.cameras import check_cameras
from afss.check.destinations import try_broker, try_webhook
from afss.check.findings import Finding, MinorProblemError, attempt
from afss.config.cameras import PlannedCamera, model_for, plan_cameras
from afss.config.settings import Config
from afss.config.web import WebConfig
from afss.counts.location import store_place
from afss.engine.camera import Camera
from afss.engine.errors import AfssError
from afss.events.dispatcher import EventDispatcher
from afss.results.folder import ResultsFolder


def check_site(config: Config, cores: float) -> Iterator[Finding]:
    """Raises `UsageError` if the config is invalid. Only the prepared model is left behind."""
    plans, events = plan_cameras(config), config.events
    cameras = [plan.camera for plan in plans]
    has_destinations = bool(EventDispatcher(config).outboxes)
    yield Finding("ok", "config", f"valid, with {len(plans)} camera{'s' * (len(plans) != 1)}")
    yield attempt("model", partial(_try_model, config, plans))
    yield from check_cameras(plans, cores)
    if config.output.dir:
        yield attempt("output", partial(_try_output, config, config.output.dir, cameras))
    store = (place := store_place(config, cameras)) and place.folder
    is_stored = has_destinations or any(p.section.lines or p.section.zones for p in plans)
    if store and is_stored and store != config.output.dir:
        yield attempt("totals", partial(_try_folder, store, 0))
    if events.mqtt:
        yield attempt("mqtt", partial(try_broker, config, events.mqtt))
    if events.webhook:
        yield attempt("webhook", partial(try_webhook, config, events.webhook))
    if config.web.enabled:
        yield attempt("web", partial(_try_page, config.web))
    if config.ray.address:
        yield Finding("warning", "ray", f"the cluster at {config.ray.address} was not tried")


def _try_model(config: Config, plans: Sequence[PlannedCamera]) -> str:
    model = model_for(config, plans)
    for plan in plans:
        plan.for_model(model)
    return f"{model.name} ({model.precision})"


def _try_output(config: Config, folder: Path, cameras: Sequence[Camera]) -> str:
    output = config.output
    ResultsFolder(folder, output, cameras)
    is_live = any(camera.source.is_live for camera in cameras)
    text = _try_folder(folder.expanduser(), output.min_free_mb if is_live else 0)
    if is_live and not (output.keep_days or output.keep_gb):
        raise MinorProblemError(
            f"{text}, but nothing is ever deleted; set output.keep_days or keep_gb"
        )
    return text


def _try_folder(folder: Path, min_free_mb: float) -> str:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
        free_mb = shutil.disk_usage(nearest).free / 1e6
    except OSError as error:
        raise AfssError(f"cannot write to {folder}: {error.strerror}") from None
    if free_mb < min_free_mb:
        raise AfssError(f"{folder} has {free_mb:.0f} MB free, less than output.min_free_mb")
    return f"{folder} is writable, with {free_mb / 1000:.1f} GB free"


def _try_page(web: WebConfig) -> str:
    from afss.web.server import listen

    web.required_token()
    listen(web).close()
    return f"the page can be served at {web.url}"
