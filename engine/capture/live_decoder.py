"""Decodes a live camera's packets, and gives each frame its number and its time."""

import time
from math import inf

from afss.engine.capture.batch import FrameBatch
from afss.engine.capture.sampler import Sampler
from afss.engine.overload.dropping import PacketDropper
from afss.engine.system.clock import STEP_SECONDS, WallClock
from afss.engine.video.decoding import StreamClock
from afss.engine.video.frames import SourceFrame
from afss.engine.video.lazy import CodedFrame, LazyDecoder
from afss.engine.video.streams.packets import Connection
from afss.engine.video.streams.receiver import Arrival

_MAX_CLOCK_ERROR_SECONDS = 5.0
_LEAST_RESTART_SECONDS = 1.5


class LiveDecoder:
    """Numbers every frame that arrives, so that dropped ones leave gaps."""

    def __init__(self, sampler: Sampler, after_frame: int, after_time: float) -> None:
        self._dropper, self._too_old = PacketDropper(), -inf
        self._decoder: LazyDecoder | None = None
        self._last: Arrival | None = None
        self._sampler, self._number = sampler, after_frame
        self.time = after_time
        self._arrived_at = time.monotonic()
        self._wall_clock, self._stamp = WallClock(), -inf
        self._dropped = 0
        self._connection: Connection | None = None
        self._clock: StreamClock | None = None
        self._clock_lead = 0.0

    def time_at(self, now: float) -> float:
        """The stream's time at a moment on the monotonic clock."""
        return self.time + now - self._arrived_at

    def take_dropped(self) -> int:
        dropped, self._dropped = self._dropped, 0
        return dropped

    def decode(self, arrivals: list[Arrival], too_old: float) -> FrameBatch:
        """Frames that arrived before `too_old`, on the monotonic clock, are dropped."""
        batch, self._too_old = FrameBatch(), too_old
        self._wall_clock.update()
        self._dropper.begin(arrivals, too_old)
        for arrival in arrivals:
            if self._last is None or arrival.connection is not self._last.connection:
                self.finish(batch)
                self._decoder = LazyDecoder(arrival.connection.decoder, keeps_corrupt=False)
            assert self._decoder
            is_kept, self._last = self._dropper.keeps(arrival), arrival
            if arrival.lost_before or not is_kept:
                self._sampler.wake(batch)
                self._decoder.interrupt()
                self._drop(arrival.lost_before + (not is_kept))
            self._take(batch, self._decoder.add(arrival.packet) if is_kept else [])
        return batch

    def finish(self, batch: FrameBatch) -> None:
        """Add the frames that are still held, as their connection has ended."""
        if self._decoder:
            self._take(batch, self._decoder.finish())
            self._sampler.wake(batch)

    def _take(self, batch: FrameBatch, frames: list[CodedFrame]) -> None:
        decoder, arrival = self._decoder, self._last
        assert decoder and arrival
        if decoder.lost > 0:
            self._drop(decoder.lost)
            decoder.lost = 0
        for frame in frames:
            frame_time = self._time_of(frame, arrival)
            if arrival.at >= self._too_old:
                self._keep(batch, frame, frame_time, arrival)
            else:
                self._drop(1)

    def _time_of(self, frame: CodedFrame, arrival: Arrival) -> float:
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

    def _keep(
        self, batch: FrameBatch, frame: CodedFrame, frame_time: float, arrival: Arrival
    ) -> None:
        self._number += 1
        self.time, self._arrived_at = frame_time, arrival.at
        stamp = self._wall_clock.label(arrival.at)
        is_stepped_back = stamp < self._stamp - STEP_SECONDS
        self._stamp = stamp if is_stepped_back else max(stamp, self._stamp + 1e-6)
        aspect = arrival.connection.pixel_aspect
        self._sampler.add(
            batch, SourceFrame.of(frame, self._number, frame_time, self._stamp, aspect)
        )

    def _drop(self, count: int) -> None:
        self._number += count
        self._dropped += count
