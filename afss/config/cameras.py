"""Turns a config into cameras: names them, and settles each one's settings."""

import json
import re
import ssl
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from afss.config.presets import DEFAULT_PRESET, MODEL_SETTINGS, PRESETS
from afss.config.settings import MAX_LIVE_CAMERAS, CameraConfig, CameraSettings, Config
from afss.engine.camera import Camera
from afss.engine.components import build
from afss.engine.counting.layout import Layout
from afss.engine.detectors.model import Model, class_indices
from afss.engine.detectors.store import Progress, no_progress, prepare_model
from afss.engine.errors import SourceError, UsageError
from afss.engine.interfaces import AdaptsToDelay, AdaptsToModel
from afss.engine.video.files import Recording, VideoFile, open_recording
from afss.engine.video.sources import Source, SourceKind, Trust, parse_source, short_hash
from afss.engine.video.urls import split_url

FILE_DELAY, LIVE_DELAY = 2.0, 0.5
_PARTS = ("estimator", "policy", "warper", "tracker")
_PEM = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
_MAX_CA_FILE_BYTES = 1 << 20


@dataclass(frozen=True)
class PlannedCamera:
    """A camera whose classes are still names, as the model may not be known yet."""

    camera: Camera
    settings: CameraSettings
    section: CameraConfig

    def for_model(self, model: Model) -> Camera:
        def fitted(part: Any) -> Any:
            return part.for_model(model) if isinstance(part, AdaptsToModel) else part

        layout, classes = self.section.layout(model.classes), None
        if self.settings.classes:
            classes, layout = _with_counted(
                class_indices(self.settings.classes, model.classes), layout
            )
        return replace(
            self.camera,
            classes=classes,
            layout=layout,
            policy=fitted(self.camera.policy),
            warper=fitted(self.camera.warper),
        )

    def recorded_settings(self) -> dict[str, Any]:
        """For the summary. Only built-in parts show their options: others' may be secrets."""
        settings = {key: value for key, value in self.settings if value is not None}
        for role in _PARTS:
            part = getattr(self.camera, role)
            is_built_in = type(part).__module__.startswith("afss.")
            if not (is_built_in and isinstance(settings[role], dict | str)):
                settings[role] = type(part).__name__
        plain: dict[str, Any] = json.loads(json.dumps(settings, default=str))
        return plain

    def probe(self) -> Recording | None:
        """Raise now what would fail later. Returns the recording, if it is a local one."""
        source = self.camera.source
        if source.kind in (SourceKind.STREAM, SourceKind.WEBCAM) or self.camera.node:
            return None
        recording = open_recording(Path(source.address), source.fps)
        if source.is_live and not isinstance(recording, VideoFile):
            raise SourceError(f"{source.label} is a folder; only a video file can be replayed")
        return recording


def _with_counted(wanted: tuple[int, ...], layout: Layout) -> tuple[tuple[int, ...], Layout]:
    """A camera also tracks the classes that its shapes name, or they would count nothing.

    A shape that names none still counts only what the camera was asked to track.
    """
    named = {index for shape in layout.lines + layout.zones for index in shape.classes or ()}
    if named <= set(wanted):
        return wanted, layout
    lines, zones = (
        tuple(shape._replace(classes=shape.classes or wanted) for shape in shapes)
        for shapes in (layout.lines, layout.zones)
    )
    return tuple(sorted({*wanted, *named})), layout._replace(lines=lines, zones=zones)


def model_for(
    config: Config, plans: Collection[PlannedCamera], progress: Progress = no_progress
) -> Model:
    """The one model that all cameras share. Only a preset that holds for them all may pin it."""
    if config.detector is not None:
        return Model.of(build("detector", config.detector), config.input_size)
    pins = [MODEL_SETTINGS.get(plan.settings.preset or DEFAULT_PRESET, {}) for plan in plans]
    settings: dict[str, Any] = {"precision": "auto", "input_size": None}
    settings |= pins[0] if pins and all(pins) else MODEL_SETTINGS.get(config.preset or "", {})
    wanted = {name for plan in plans for name in plan.settings.classes or ()}
    precision, input_size = (
        config.precision or settings["precision"],
        config.input_size or settings["input_size"],
    )
    return prepare_model(config.model, precision, input_size, sorted(wanted), progress)


def plan_cameras(config: Config) -> list[PlannedCamera]:
    unnamed = _named(config.sources)
    sections = {**unnamed, **config.cameras}
    for name, uses in Counter(map(str.casefold, [*unnamed, *config.cameras])).items():
        if uses > 1:
            raise UsageError(f"two cameras are called {name!r}; name them under `cameras`")
    if not sections and not config.web.enabled:
        raise UsageError("there is nothing to read: give a source, or a config with `cameras`")
    planned = [plan_camera(name, sections[name], config) for name in sorted(sections)]
    if sum(plan.camera.source.is_live for plan in planned) > MAX_LIVE_CAMERAS:
        raise UsageError(f"one run takes at most {MAX_LIVE_CAMERAS} live cameras")
    return planned


def _named(texts: list[str]) -> dict[str, CameraConfig]:
    """Sources that would share a name all get a suffix, so that their order does not matter."""
    sources = list(map(parse_source, texts))
    uses = Counter(source.default_name.casefold() for source in sources)
    named = {}
    for text, source in zip(texts, sources, strict=True):
        name = source.default_name
        if uses[name.casefold()] > 1:
            tokens = split_url(text).tokens if source.kind is SourceKind.STREAM else []
            name = f"{name}-{short_hash(''.join([source.label, *tokens]))}"
        if name in named:
            raise UsageError(f"{source.label} is given twice; name each use under `cameras`")
        named[name] = CameraConfig(source=text)
    return named


def plan_camera(name: str, section: CameraConfig, config: Config) -> PlannedCamera:
    settings = _merged_settings(section, config)
    try:
        source = _source(section.source, settings, config)
        parts = {role: build(role, getattr(settings, role)) for role in _PARTS}
    except UsageError as error:
        key = str(error).partition(":")[0].partition(".")[0]
        if key in section.model_fields_set:
            raise UsageError(f"cameras.{name}.{error}") from None
        raise
    if settings.max_delay is None:
        settings.max_delay = LIVE_DELAY if source.is_live else FILE_DELAY
    if isinstance(parts["policy"], AdaptsToDelay):
        parts["policy"] = parts["policy"].for_delay(settings.max_delay)
    camera = Camera(
        name,
        source,
        **parts,
        classes=None,
        max_delay=settings.max_delay,
        sample_interval=settings.sample_interval or 0,
        fast_decode=settings.fast_decode,
        shortest_visit=(settings.shortest_visit or 0) if settings.sample_interval else 0,
        max_fps=settings.max_fps,
        priority=settings.priority or 1,
        node=settings.node,
        snapshots=config.events.snapshot_kinds(),
    )
    return PlannedCamera(camera, settings, section)


def _source(text: str, settings: CameraSettings, config: Config) -> Source:
    kind = (
        SourceKind.LOOP
        if settings.loop
        else SourceKind.REPLAY
        if settings.replay
        else SourceKind.RECORDING
    )
    source = parse_source(text, kind, settings.fps)
    if source.kind is not SourceKind.STREAM:
        return source
    certificates = _certificates(config.beside(settings.ca_file)) if settings.ca_file else None
    return replace(source, trust=Trust(certificates, settings.verify_certificate is not False))


def _certificates(path: Path) -> str:
    """As PEM, and without whatever else the file holds, such as a private key."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_CA_FILE_BYTES)
    except OSError as error:
        raise UsageError(f"ca_file: cannot read {path}: {error.strerror}") from None
    text = "\n".join(_PEM.findall(data.decode("ascii", "ignore"))) or ssl.DER_cert_to_PEM_cert(data)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
    except ssl.SSLError:
        raise UsageError(f"ca_file: {path} holds no certificate in PEM or DER form") from None
    return text


def _merged_settings(section: CameraConfig, config: Config) -> CameraSettings:
    """The preset, then the top level, then the camera's own keys. Its own preset comes between."""

    def keys_of(level: CameraSettings) -> dict[str, Any]:
        given = level.model_fields_set & CameraSettings.model_fields.keys()
        return {key: getattr(level, key) for key in given}

    preset = section.preset or config.preset or DEFAULT_PRESET
    own_preset = PRESETS[section.preset] if section.preset else {}
    settings: dict[str, Any] = {"preset": preset, **PRESETS[preset]}
    for layer, refines in ((keys_of(config), True), (own_preset, False), (keys_of(section), True)):
        for key, value in layer.items():
            is_options = (
                refines and key in _PARTS and isinstance(value, dict) and "type" not in value
            )
            settings[key] = _refined(settings.get(key), value) if is_options else value
    return CameraSettings.model_construct(**settings)


def _refined(part: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Options with no `type` adjust the part that was chosen so far."""
    return {**(part if isinstance(part, dict) else {"type": part}), **options}
