"""A live camera's runs. The camera sets the pace, so what cannot be done in time is dropped."""

import time
from collections import deque
from collections.abc import Generator
from contextlib import closing
from math import inf

import av

from afss.engine.camera import Camera
from afss.engine.clock import STEP_SECONDS, WallClock
from afss.engine.feeds.batch import Batch, Condition, Shedding, State
from afss.engine.feeds.shedding import Shedder
from afss.engine.feeds.turns import Turns
from afss.engine.pace import Pace
from afss.engine.video.decoding import StreamClock, decoded
from afss.engine.video.receiver import Arrival, Connection, Receiver
from afss.engine.video.runs import RUN_SECONDS, Run, Sampler

_IDLE_SECONDS = 0.25
_MAX_BACKLOG_SECONDS = 1.5
_SHEDDING_PERIOD = 0.6
_MAX_KEY_SECONDS = 3.0
_MAX_CLOCK_ERROR_SECONDS = 5.0
_LEAST_RESTART_SECONDS = 1.5
_INTERVAL_WHEN = {Shedding.FRAMES: 0.33, Shedding.DECODING: 0.9}


def live_batches(
    camera: Camera,
    sampler: Sampler,
    after_frame: int,
    after_time: float,
    turns: Turns,
    shedder: Shedder,
) -> Generator[Batch]:
    """Half of `max_delay` goes to gathering a run, and the other half to waiting for the next.
    On a busy box, gathering takes up to all of it.

    Cameras take turns, and hold theirs until the batch is done. Under overload the waiting then
    happens before frames are chosen, where stale ones can still be dropped.
    """
    max_age = min(camera.max_delay / 2, RUN_SECONDS) + _MAX_BACKLOG_SECONDS
    decoder = LiveDecoder(sampler, after_frame, after_time, max_age)
    with (
        closing(Receiver(camera.source, camera.fast_decode)) as receiver,
        shedder.member(camera.name, camera.priority),
    ):
        due, lag, settled_before = time.monotonic(), 0.0, -inf
        while True:
            time.sleep(max(due - time.monotonic(), 0))
            state, is_waiting = receiver.state, decoder.time > settled_before
            has_packets = receiver.wait(0 if is_waiting and camera.max_delay else _IDLE_SECONDS)
            if state is State.FINISHED and not has_packets:
                return
            state, started = State.RUNNING if has_packets else state, time.monotonic()
            with turns:
                now, shedding = time.monotonic(), shedder.level_of(camera.name, camera.priority)
                period = min(camera.max_delay * (1 + shedder.stretch) / 2, RUN_SECONDS)
                run = decoder.decode(receiver.take(), shedding, now)
                error = receiver.error if state is State.OFFLINE else None
                condition = Condition(
                    state, error, decoder.take_dropped(), shedding, receiver.waiting_for
                )
                settled_before = decoder.time_at(now) - (camera.max_delay - period) + 1e-6
                has_work = run.moments or is_waiting
                batch = Batch(run if has_work else None, condition, settled_before, lag)
                yield batch
            due = now + (period if shedding is Shedding.NOTHING else max(period, _SHEDDING_PERIOD))
            if run.moments:
                now = time.monotonic()
                lag = now - started
                # Dropping frames would not make a slow model faster.
                shedder.report(max(lag - batch.detector_seconds, 0), now)


class LiveDecoder:
    """Numbers every frame that arrives, so that dropped ones leave gaps."""

    def __init__(
        self, sampler: Sampler, after_frame: int, after_time: float, max_age: float
    ) -> None:
        self._max_age = max_age
        self._sampler, self._number = sampler, after_frame
        self.time = after_time
        self._arrived_at = time.monotonic()
        self._wall_clock, self._stamp = WallClock(), -inf
        self._dropped = 0
        self._connection: Connection | None = None
        self._clock: StreamClock | None = None
        self._clock_lead = 0.0
        self._needs_key_frame = False
        self._pace = Pace(0)
        self._key_at: float | None = None
        self._key_intervals: deque[float] = deque(maxlen=8)

    def time_at(self, now: float) -> float:
        """The stream's time at a moment on the monotonic clock."""
        return self.time + now - self._arrived_at

    def take_dropped(self) -> int:
        dropped, self._dropped = self._dropped, 0
        return dropped

    def decode(self, arrivals: list[Arrival], shedding: Shedding, now: float) -> Run:
        run, too_old = Run(), now - self._max_age
        self._wall_clock.update()
        self._pace.interval = _INTERVAL_WHEN.get(shedding, 0)
        key_frames = [arrival.at for arrival in arrivals if arrival.packet.is_keyframe]
        resume_at = max((at for at in key_frames if at <= too_old), default=-inf)
        for arrival in arrivals:
            self._drop(arrival.lost_before)
            is_key = arrival.packet.is_keyframe
            if is_key:
                if self._key_at is not None:
                    self._key_intervals.append(arrival.at - self._key_at)
                self._key_at = arrival.at
            # A camera with rare key frames would fall silent for too long.
            keys_only = (
                shedding is Shedding.DECODING
                and max(self._key_intervals, default=inf) < _MAX_KEY_SECONDS
            )
            if keys_only:
                is_wanted = is_key and arrival.at >= too_old and self._pace.is_due(arrival.at)
            else:
                is_wanted = is_key or not (self._needs_key_frame or arrival.lost_before)
            self._needs_key_frame = not is_wanted or arrival.at < resume_at
            if self._needs_key_frame:
                self._drop(1)
                continue
            self._needs_key_frame = keys_only
            for frame in self._frames(arrival, alone=keys_only):
                frame_time = self._time_of(frame, arrival)
                is_thinned = not keys_only and not self._pace.is_due(arrival.at)
                if frame.is_corrupt or is_thinned or arrival.at < too_old:
                    self._drop(1)
                else:
                    self._keep(run, frame, frame_time, arrival)
        return run

    def _frames(self, arrival: Arrival, alone: bool) -> list[av.VideoFrame]:
        decoder = arrival.connection.decoder
        try:
            frames = decoder.decode(arrival.packet)
            if alone:
                # A decoder that reorders would hold this frame until more key frames come.
                # What it held from before was already counted as dropped.
                frames = [*frames, *decoder.decode(None)][-1:]
                decoder.flush_buffers()
        except av.FFmpegError:
            frames = []
        if not frames:
            self._drop(1)
        return frames

    def _time_of(self, frame: av.VideoFrame, arrival: Arrival) -> float:
        """The stream's own time, restarted from the arrival wherever it cannot be trusted."""
        connection = arrival.connection
        timestamp = frame.time if connection.has_timestamps else arrival.at
        if self._clock and connection is self._connection:
            frame_time = self._clock.tick(timestamp)
            if abs(frame_time - arrival.at - self._clock_lead) < _MAX_CLOCK_ERROR_SECONDS:
                return frame_time
        if self._clock:
            start = self.time_at(arrival.at)
        else:
            # Unix time carries the clock over to a new process, unless it was stepped back.
            start = max(self._wall_clock.label(arrival.at), self.time + _LEAST_RESTART_SECONDS)
        self._connection = connection
        self._clock = StreamClock(connection.fps, max(start, self.time + 1e-3))
        frame_time = self._clock.tick(timestamp)
        self._clock_lead = frame_time - arrival.at
        if self.time == -inf:
            self.time, self._arrived_at = frame_time - 1e-3, arrival.at
        return frame_time

    def _keep(self, run: Run, frame: av.VideoFrame, frame_time: float, arrival: Arrival) -> None:
        self._number += 1
        self.time, self._arrived_at = frame_time, arrival.at
        stamp = self._wall_clock.label(arrival.at)
        is_stepped_back = stamp < self._stamp - STEP_SECONDS
        self._stamp = stamp if is_stepped_back else max(stamp, self._stamp + 1e-6)
        aspect = arrival.connection.pixel_aspect
        self._sampler.add(run, decoded(frame, self._number, frame_time, self._stamp, aspect))

    def _drop(self, count: int) -> None:
        self._number += count
        self._dropped += count
