"""Detect and track objects on many cameras with one CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from afss.api import track as track
    from afss.engine.errors import AfssError as AfssError
    from afss.engine.errors import ModelError as ModelError
    from afss.engine.errors import SourceError as SourceError
    from afss.engine.errors import UsageError as UsageError
    from afss.engine.interfaces import Detector as Detector
    from afss.engine.interfaces import Estimator as Estimator
    from afss.engine.interfaces import Policy as Policy
    from afss.engine.interfaces import Tracker as Tracker
    from afss.engine.interfaces import Warper as Warper
    from afss.engine.records import Action as Action
    from afss.engine.records import Decision as Decision
    from afss.engine.records import Detections as Detections
    from afss.engine.records import Evidence as Evidence
    from afss.engine.records import Look as Look
    from afss.engine.records import Motion as Motion
    from afss.engine.records import Observation as Observation
    from afss.engine.records import Region as Region
    from afss.engine.records import Tracks as Tracks
    from afss.engine.video.picture import Picture as Picture
    from afss.events.event import Event as Event
    from afss.results.formats import read_results as read_results
    from afss.results.frames import FrameResult as FrameResult
    from afss.results.frames import Track as Track
    from afss.run.session import Session as Session

# Imported on first use: every actor imports this package, and needs almost none of it.
_EXPORTS = {
    "events.event": "Event",
    "api": "track",
    "engine.errors": "AfssError ModelError SourceError UsageError",
    "engine.interfaces": "Detector Estimator Policy Tracker Warper",
    "engine.records": "Action Decision Detections Evidence Look Motion Observation Region Tracks",
    "engine.video.picture": "Picture",
    "results.formats": "read_results",
    "results.frames": "FrameResult Track",
    "run.session": "Session",
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'afss' has no attribute {name!r}")
    return getattr(import_module(f"afss.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
