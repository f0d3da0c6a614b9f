"""One camera's identities."""

from afss.actors.stage import StageActor
from afss.engine.stages.tracking import TrackReply, TrackRequest, track


class TrackerActor(StageActor):
    role = "tracker"

    def _work(self, request: TrackRequest) -> TrackReply:
        return track(request)
