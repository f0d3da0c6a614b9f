"""The supervisor with real actors: pausing, trying again, and growing."""

from contextlib import closing, contextmanager

import pytest

import afss
from afss.actors.cluster import Cluster
from afss.actors.supervisor import Supervisor
from afss.engine.feeds.batch import State
from tests.support import actors_of, wait_for

pytestmark = pytest.mark.usefixtures("running_ray")


class Site:
    """A supervisor, the cameras that it may be given, and all that it has reported."""

    def __init__(self, supervisor, cameras):
        self.supervisor, self.cameras, self.reports = supervisor, cameras, []

    def add(self, *names):
        for name in names:
            self.supervisor.add(self.cameras[name])

    def poll_until(self, condition, what):
        wait_for(lambda: self.reports.extend(self.supervisor.poll()) or condition(), what, 180)

    def frames(self, name):
        outcomes = [r.outcome for r in self.reports if r.camera == name and r.outcome]
        return [moment.number for outcome in outcomes for moment in outcome.settled.moments]

    def states(self, name):
        return [report.condition.state for report in self.reports if report.camera == name]


@contextmanager
def supervised(cameras, detectors=None, **settings):
    session = afss.track(cameras, **settings)
    with (
        Cluster.joined(None) as cluster,
        closing(Supervisor(cluster, session.model, detectors, None)) as supervisor,
    ):
        yield Site(supervisor, session.running)


def test_paused_recordings_wait_even_in_a_new_capture_actor_while_live_cameras_go_on(
    demo_model, scene_videos
):
    video = scene_videos["low"]
    cameras = {"live": {"source": video, "loop": True}, "kept": video, "stopped": video}
    with supervised(cameras, detectors=1, model=demo_model) as site:
        site.supervisor.pause_recordings(True)
        site.add(*cameras)
        site.poll_until(lambda: len(site.frames("live")) > 25, "live results")
        for capture in actors_of("capture"):
            capture.kill()
        before = len(site.frames("live"))
        site.poll_until(lambda: len(site.frames("live")) > before + 50, "more live results")
        site.supervisor.stop(["stopped"])
        site.poll_until(lambda: State.STOPPED in site.states("stopped"), "the stop")
        assert not site.frames("kept") and not site.frames("stopped")
        site.supervisor.pause_recordings(False)
        site.poll_until(lambda: State.FINISHED in site.states("kept"), "the end")
        assert site.frames("kept") == list(range(1, 151))
