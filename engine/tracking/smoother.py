"""A fixed-lag smoother: holds results back, so that the next detection can correct them."""

from bisect import bisect_left
from itertools import pairwise
from typing import Any

import numpy as np

from afss.engine.geometry import Array, areas, clipped, seconds_to_leave, to_corners
from afss.engine.records import Action, FrameInfo, Revision, TrackedFrames, Tracks

_COLUMNS: list[Any] = [
    ("time", float),
    ("id", np.int64),
    ("class", np.intp),
    ("score", float),
    ("seen_at", float),
    ("box", float, 4),
    ("velocity", float, 4),
    ("gain", float, (2, 4)),  # how it moves with the position and velocity at the last sighting
    ("is_first", bool),  # of its track, which has yet to be extended back from it
    ("visible", bool),
    ("between_sightings", bool),
]
_ROW = np.dtype(_COLUMNS, align=True)

# Frames are finalised in groups, so each waits between this share of the delay and all of it.
# Raise it for more smoothing, at more cost.
_LEAST_WAIT_SHARE = 0.8
# How far a track is extended before its first detection, and after its last. Raise them for fewer
# missed boxes at its ends, and more false ones.
_MAX_LEAD_IN_SECONDS = _MAX_LEAD_OUT_SECONDS = 0.6
# It is extended back to the picture's edge if that is this near. Raise it to count more crossings
# close to the edge, and more false ones.
_MAX_ENTERING_SECONDS = 1.2
# An object that comes in close by slows down in the picture, so it was this many times as fast.
_LEAD_IN_SPEED_FACTOR = 1.3
# The longest gap between two detections that is filled. Raise it to show more hidden objects.
_MAX_BRIDGE_SECONDS = 3.0
# These two only bound its memory.
_MAX_PENDING_FRAMES, _PASSES_KEPT = 2000, 16


class FixedLagSmoother:
    """Turns the tracker's beliefs at sampled frames into final boxes for every frame.

    No result depends on a frame more than `max_delay` seconds after it. Within that time a
    detection straightens the path that led to it, bridges a gap and shows a confirmed track from
    its start, and a miss takes back the boxes of an object that had gone.
    """

    def __init__(self, max_delay: float) -> None:
        self._max_delay = max_delay
        self._frames: list[FrameInfo] = []
        self._actions: list[Action] = []
        self._sample_times: list[float] = []
        self._rows: Array = np.zeros(0, _ROW)
        self._pass_times: list[float] = []
        self._size, self._last_id = (0, 0), 0

    def add(
        self, frame: FrameInfo, action: Action, tracks: Tracks | None, into: TrackedFrames
    ) -> None:
        """Take the next frame, with the tracker's belief if the frame was sampled."""
        if tracks is not None:
            pending = self._frames
            if frame.size != self._size or len(pending) > _MAX_PENDING_FRAMES:
                self.finalise(frame.time, into)
                self._rows, self._sample_times, self._size = self._rows[:0], [], frame.size
            elif pending and pending[0].time < frame.time - self._max_delay:
                self.finalise(frame.time - self._max_delay * _LEAST_WAIT_SHARE, into)
            self._take(tracks, action is Action.FULL)
        self._frames.append(frame)
        self._actions.append(action)

    @property
    def is_empty(self) -> bool:
        return not (self._frames or len(self._rows))

    @property
    def first_pending_time(self) -> float:
        """Of the frames that were added, the earliest whose result may still change."""
        return self._frames[0].time

    def _take(self, tracks: Tracks, is_pass: bool) -> None:
        if is_pass:
            self._pass_times = [*self._pass_times[1 - _PASSES_KEPT :], tracks.time]
            if self._frames and len(self._rows):
                self._revise(tracks)
        self._sample_times.append(tracks.time)
        if not len(tracks):
            return
        rows = np.empty(len(tracks), _ROW)
        rows["time"], rows["id"], rows["class"] = tracks.time, tracks.ids, tracks.classes
        rows["score"], rows["seen_at"], rows["box"] = tracks.scores, tracks.seen_at, tracks.boxes
        rows["velocity"], rows["visible"] = tracks.velocities, tracks.visible
        rows["between_sightings"], rows["gain"] = tracks.seen_at == tracks.time, ((1,), (0,))
        rows["is_first"] = tracks.ids > self._last_id
        self._last_id = max(self._last_id, int(tracks.ids[-1]))
        self._rows = np.concatenate([self._rows, rows], dtype=_ROW)

    def _revise(self, tracks: Tracks) -> None:
        if not len(tracks):
            return
        if tracks.revision:
            for young_id, lost_id in tracks.revision.joined.items():
                self._join(young_id, lost_id)
        rows, now = self._rows, tracks.time
        owner = np.minimum(np.searchsorted(tracks.ids, rows["id"]), len(tracks) - 1)
        alive = tracks.ids[owner] == rows["id"]
        rows["class"][alive] = tracks.classes[owner[alive]]
        latest = rows["time"] == self._sample_times[-1]
        before = np.full(len(tracks), np.inf)
        before[owner[latest & alive]] = rows["seen_at"][latest & alive]
        since = alive & (rows["seen_at"] == before[owner])

        found = since & (tracks.seen_at == now)[owner]
        gap, age = now - rows["seen_at"], rows["time"] - rows["seen_at"]
        progress = np.divide(age, gap, out=np.zeros(len(rows)), where=found & (gap > 0))
        rows["box"] += tracks.corrections[owner] * progress[:, None]
        if tracks.revision and len(tracks.revision.ids):
            self._smooth(tracks.revision, progress, tracks.boxes[owner], now)
        rows["between_sightings"] |= found & (gap <= _MAX_BRIDGE_SECONDS)
        confirmed = alive & tracks.visible[owner] & rows["between_sightings"]
        rows["visible"] |= confirmed

        # An object that is missed now left, on average, half way since it was seen.
        gone = since & ~tracks.visible[owner]
        rows["visible"] &= ~(gone & (age > np.minimum(gap / 2, _MAX_LEAD_OUT_SECONDS)))
        self._lead_in(confirmed & (tracks.seen_at == now)[owner], tracks.boxes[owner], now)

    def _smooth(self, revision: Revision, progress: Array, boxes_now: Array, now: float) -> None:
        """Carry a pass's news back through earlier sightings.

        `progress` is each row's share of the way from the last sighting to this one, or 0.
        """
        rows = self._rows
        revised, source = np.nonzero(rows["id"][:, None] == revision.ids)
        progress = progress[revised, None]
        straight = revision.was_hidden[source] & (progress[:, 0] > 0)
        if straight.any():
            hidden = revised[straight]
            travel = revision.mean_velocities[source[straight]] * (now - rows["time"][hidden, None])
            rows["box"][hidden] = boxes_now[hidden] - travel
        gains = np.einsum("rie,rije->rje", rows["gain"][revised], revision.gains[source])
        gains *= 1 - progress[:, None]
        rows["box"][revised] += to_corners(
            np.einsum("rje,rje->re", gains, revision.surprises[source])
        )
        gains[:, 0] += progress
        rows["gain"][revised] = gains

    def _join(self, young_id: int, lost_id: int) -> None:
        """Give a young track the ID of a lost one, and bridge the gap between them."""
        rows = self._rows
        is_young, is_lost = rows["id"] == young_id, rows["id"] == lost_id
        sighted = np.flatnonzero(is_young & (rows["seen_at"] > -np.inf))
        if not len(sighted):
            return
        born, first_box = rows["time"][sighted[0]], rows["box"][sighted[0]]
        is_earlier = rows["time"] < born
        if len(earlier := np.flatnonzero(is_lost & is_earlier)):
            gap = earlier[rows["seen_at"][earlier] == rows["seen_at"][earlier[-1]]]
            start, last_box = rows["time"][gap[0]], rows["box"][gap[0]]
            progress = (rows["time"][gap, None] - start) / (born - start)
            rows["box"][gap] = last_box + progress * (first_box - last_box)
            rows["between_sightings"][gap] |= born - rows["seen_at"][gap] <= _MAX_BRIDGE_SECONDS
            rows["gain"][earlier] = 0
        rows["id"][is_young], rows["is_first"][is_young] = lost_id, False
        rows = rows[~(is_lost & ~is_earlier | is_young & is_earlier)]
        self._rows = rows[np.lexsort((rows["id"], rows["time"]))]

    def _lead_in(self, sightings: Array, boxes_now: Array, now: float) -> None:
        """Extend new tracks back in time, as they entered before the pass that found them."""
        rows, added = self._rows, []
        sightings &= rows["is_first"] & (rows["time"] > self._sample_times[0])
        for index in np.flatnonzero(sightings):
            rows["is_first"][index] = False
            born, box = rows["time"][index], rows["box"][index]
            velocity = (boxes_now[index] - box) / (now - born) * _LEAD_IN_SPEED_FACTOR
            previous_pass = max((time for time in self._pass_times if time < born), default=born)
            seconds = min((born - previous_pass) / 2, _MAX_LEAD_IN_SECONDS)
            to_edge = seconds_to_leave(box, -velocity, self._size)
            # One that came over the picture's edge was there since, whatever a pass made of it.
            if to_edge <= _MAX_ENTERING_SECONDS:
                seconds = max(seconds, to_edge)
            samples = self._sample_times
            # A row stands for the frames up to the next sample, so the middle of those decides.
            times = np.array(
                [a for a, b in pairwise(samples) if born - seconds <= (a + b) / 2 < born]
            )
            earlier = np.repeat(rows[index : index + 1], len(times))
            earlier["time"], earlier["seen_at"] = times, -np.inf
            earlier["box"] += (times - born)[:, None] * velocity
            added.append(earlier)
        if added:
            rows = np.concatenate([rows, *added], dtype=_ROW)
            self._rows = rows[np.lexsort((rows["id"], rows["time"]))]

    def finalise(self, before: float, into: TrackedFrames) -> None:
        """Make final the results of all frames earlier than `before`."""
        count = bisect_left(self._frames, before, key=lambda frame: frame.time)
        if not count:
            return
        frames = self._frames[:count]
        into.frames += frames
        into.actions += self._actions[:count]
        del self._frames[:count], self._actions[:count]
        times = np.array([frame.time for frame in frames])
        sample_times = np.array(self._sample_times or [-np.inf])
        anchors = sample_times[np.maximum(np.searchsorted(sample_times, times, "right") - 1, 0)]
        if len(self._rows):
            self._render(times, anchors, np.array([m.shake * 2 for m in frames]), into)
        else:
            into.counts += [0] * count
        self._sample_times = [time for time in self._sample_times if time >= anchors[-1]]
        self._rows = self._rows[self._rows["time"] >= anchors[-1]]

    def _render(self, times: Array, anchors: Array, shakes: Array, into: TrackedFrames) -> None:
        """Carry each frame's latest sample on: toward the next sample if that is known."""
        rows = self._rows
        order = np.argsort(rows["id"], kind="stable")
        continues = rows["id"][order[1:]] == rows["id"][order[:-1]]
        this, following = order[:-1][continues], order[1:][continues]
        elapsed = rows["time"][following] - rows["time"][this]
        rows["velocity"][this] = (rows["box"][following] - rows["box"][this]) / elapsed[:, None]

        shown = rows[rows["visible"] & (rows["time"] <= anchors[-1])]
        frame, row = np.nonzero(anchors[:, None] == shown["time"])
        shown = shown[row]
        moved = shown["box"] + shown["velocity"] * (times[frame] - shown["time"])[:, None]
        boxes = clipped(moved + shakes[frame], self._size).round(1)
        keep = (areas(boxes) > 0) & (boxes[:, 2] > boxes[:, 0])
        into.counts += np.bincount(frame[keep], minlength=len(times)).tolist()
        into.ids += shown["id"][keep].tolist()
        into.classes += shown["class"][keep].tolist()
        into.scores += shown["score"][keep].round(3).tolist()
        into.boxes += boxes[keep].tolist()
