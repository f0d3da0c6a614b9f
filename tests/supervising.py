"""Drives a supervisor by hand."""

from contextlib import closing, contextmanager

import afss
from afss.actors.cluster.connection import Cluster
from afss.actors.cluster.supervisor import Supervisor
from tests.support import wait_for


class Supervised:
    """A supervisor, the cameras that it may be given, and all that it has reported."""

    def __init__(self, running, cameras):
        self.supervisor, self.cameras, self.reports = running, cameras, []

    def add(self, *names):
        for name in names:
            self.supervisor.add(self.cameras[name])

    def poll_until(self, status, what):
        wait_for(lambda: self.reports.extend(self.supervisor.poll()) or status(), what, 180)

    def frames(self, name):
        outcomes = [r.outcome for r in self.reports if r.camera == name and r.outcome]
        return [frame.number for outcome in outcomes for frame in outcome.tracked.frames]

    def states(self, name):
        return [report.status.state for report in self.reports if report.camera == name]

    def errors(self, name):
        own = [report for report in self.reports if report.camera == name]
        errors = [report.status.error for report in own]
        errors += [report.outcome.detector_error for report in own if report.outcome]
        return set(filter(None, errors))


@contextmanager
def supervised(cameras, detectors=None, **settings):
    session = afss.track(cameras, **settings)
    with (
        Cluster.joined(None) as cluster,
        closing(Supervisor(cluster, session.model, detectors, None)) as running,
    ):
        yield Supervised(running, session.site.running)
