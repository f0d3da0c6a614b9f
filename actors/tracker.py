"""One camera's identities."""

from afss.actors.stage import StageActor
from afss.engine.stages.tracking import Tracked, TrackRequest, track


class TrackerActor(StageActor):
    role = "tracker"

    def _work(self, request: TrackRequest) -> Tracked:
        return track(request)
