"""Picks the packets that a live camera gives up before they reach its decoder."""

from math import inf

from afss.engine.video.streams.receiver import Arrival


class PacketDropper:
    """After a packet that is dropped or lost, nothing decodes until the next key frame."""

    def __init__(self) -> None:
        self._resume_at = -inf
        self._needs_key_frame = False

    def begin(self, arrivals: list[Arrival], too_old: float) -> None:
        """Then ask `keeps` of each of these in turn. Frames from before `too_old` are unwanted."""
        stale_keys = (a.at for a in arrivals if a.at <= too_old and a.packet.is_keyframe)
        self._resume_at = inf if too_old == inf else max(stale_keys, default=-inf)

    def keeps(self, arrival: Arrival) -> bool:
        can_decode = arrival.packet.is_keyframe or not (
            self._needs_key_frame or arrival.lost_before
        )
        self._needs_key_frame = not (can_decode and arrival.at >= self._resume_at)
        return not self._needs_key_frame
