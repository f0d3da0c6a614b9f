"""Puts a stream's frames in display order, and decodes each only when its picture is asked for."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from math import inf
from operator import attrgetter
from typing import NamedTuple

import av

from afss.engine.video.bitstream import Role
from afss.engine.video.timing import TimedDecoder

# Until this many packets in a row have each given their frame, all are decoded as they come.
_PACKETS_TO_TRUST = 8
# No more are kept undecoded, or to go back to.
_MAX_PACKETS_KEPT = 600
# More than any decoder holds back.
_MAX_IN_FLIGHT = 32


@dataclass(slots=True, eq=False)
class _Link:
    """A packet in the chain of decoding order. What nothing can go back to is thus freed."""

    index: int
    packet: av.Packet | None = None
    role: Role = Role.REFERENCE
    rank: float = 0.0
    """Its place in display order."""
    is_spared: bool = False
    """It is not decoded on the way to another frame."""
    is_skipped: bool = False
    frame: Callable[[], "CodedFrame | None"] = lambda: None
    """A weak reference, so that the picture of a frame that was passed over is not kept."""
    next: "_Link | None" = None


class _Origin(NamedTuple):
    decoder: "LazyDecoder"
    link: _Link
    entry: _Link | None


_Outputs = list[tuple[_Link | None, av.VideoFrame]]
_by_rank = attrgetter("rank")


@dataclass(slots=True, eq=False, weakref_slot=True)
class CodedFrame:
    """A frame that may not be decoded yet."""

    time: float | None = None
    role: Role = Role.REFERENCE
    is_key: bool = False
    size_in_bytes: int = 0
    image: av.VideoFrame | None = None
    origin: _Origin | None = None

    def decode(self) -> av.VideoFrame | None:
        """Ask in display order. None if it is damaged, or disposable while those are spared."""
        if self.image is None and (origin := self.origin):
            self.image = origin.decoder.decode(origin.link, origin.entry)
        return self.image

    def peek(self) -> av.VideoFrame | None:
        """Decode an entry by itself. The frames before it can still be asked for."""
        if self.image is None and (origin := self.origin):
            self.image = origin.decoder.decode_alone(origin.link)
        return self.image

    def spare_disposable(self, should: bool) -> None:
        """Say whether the stream's disposable frames will go unasked, from its next packet on."""
        if self.origin:
            self.origin.decoder.spares_disposable = should


class LazyDecoder:
    """Decodes everything while a stream is new, damaged or badly timed, or of another codec."""

    def __init__(self, decoder: TimedDecoder, keeps_corrupt: bool) -> None:
        self._decoder, self._keeps_corrupt = decoder, keeps_corrupt
        self.spares_disposable = False
        self.damage: str | None = None
        """The first that was found since this was cleared."""
        self.lost = 0
        """Packets that gave no frame to hand out, since this was cleared."""
        self._newest = self._cursor = _Link(0)
        self._is_interrupted = False
        self._run_start: float = 0
        """The index at which the decoder last began afresh."""
        self._entries: list[_Link] = []
        self._pending: dict[_Link, CodedFrame] = {}
        """Those that were not handed out yet."""
        self._in_flight: dict[object, _Link] = {}
        self._last_rank, self._trust = -inf, 0

    def add(self, packet: av.Packet) -> list[CodedFrame]:
        """Returns the frames whose turn in display order has come."""
        decoder, index = self._decoder, self._newest.index + 1
        role, rank = decoder.roles.role_of(packet), decoder.rank_of(packet, index)
        link = _Link(index, packet, role or Role.REFERENCE, -inf if rank is None else rank)
        if self._is_interrupted:
            self._newest, self._is_interrupted = self._restart(index), False
        self._newest.next = link
        self._newest = link
        frame = CodedFrame(decoder.time_of(packet), link.role, packet.is_keyframe, packet.size)
        frame.origin, link.frame = _Origin(self, link, self._entry_for(link)), weakref.ref(frame)
        self._pending[link] = frame
        is_doubtful = role is None or link.rank <= self._last_rank or packet.is_discard
        if is_doubtful or index - self._cursor.index > _MAX_PACKETS_KEPT:
            self._trust = 0
        if self._trust < _PACKETS_TO_TRUST:
            self._trust += 1
            return self._decode_all()
        link.is_spared = self.spares_disposable and role is Role.DISPOSABLE
        return self._due()

    def finish(self) -> list[CodedFrame]:
        """The frames that are left at the end of the stream."""
        frames = self._decode_all() + self._handed_out(self._feed(None))
        self.interrupt()
        return frames

    def interrupt(self) -> None:
        """Give up the frames that were not handed out. The next packet is a key frame."""
        self.lost += len(self._pending)
        self._pending, self._entries, self._is_interrupted = {}, [], True
        self._last_rank, self._trust, self._run_start = -inf, 0, inf

    def decode(self, link: _Link, entry: _Link | None) -> av.VideoFrame | None:
        if link.is_spared and self._decoder.reorder_depth:
            return None
        is_on_the_way = link.index > self._cursor.index or link.index in self._in_flight
        if entry and not (is_on_the_way and self._run_start <= entry.index <= self._cursor.index):
            self._restart(entry.index).next = entry
        found = None
        while found is None and (step := self._cursor.next):
            self._cursor = step
            is_wanted = step is link or (step.rank > link.rank and not step.is_spared)
            step.is_skipped = step.role is Role.DISPOSABLE and not is_wanted
            for source, image in () if step.is_skipped else self._feed(step):
                if source is link:
                    found = image
                elif source and source.rank > link.rank and (later := source.frame()):
                    later.image = image
        if found is None:
            self._trust = 0
        return found

    def decode_alone(self, entry: _Link) -> av.VideoFrame | None:
        self._restart(entry.index)
        outputs = self._feed(entry) or self._feed(None)
        self._restart(entry.index).next = entry
        return outputs[0][1] if outputs else None

    def _entry_for(self, link: _Link) -> _Link | None:
        """A frame that follows an entry and is shown before it needs the entry before that."""
        entries = [link, *self._entries[:1]] if link.role is Role.ENTRY else self._entries
        if entries and link.index - entries[-1].index > _MAX_PACKETS_KEPT:
            entries.pop()
        self._entries = entries
        return next((entry for entry in entries if entry.rank <= link.rank), None)

    def _restart(self, index: int) -> _Link:
        """Empty the decoder. Returns the link that stands before the packet of this index."""
        self._decoder.flush_buffers()
        self._in_flight.clear()
        self._run_start, self._cursor = index, _Link(index - 1)
        return self._cursor

    def _due(self) -> list[CodedFrame]:
        """A decoder lets a frame out once it has so many that are shown later."""
        links, due = sorted(self._pending, key=_by_rank), []
        depth = self._decoder.reorder_depth
        while links and sum(not link.is_spared for link in links[1:]) >= depth:
            self._last_rank = links[0].rank
            due.append(self._pending[links.pop(0)])
        self._pending = {link: self._pending[link] for link in links}
        return due

    def _decode_all(self) -> list[CodedFrame]:
        frames = self._settled()
        while step := self._cursor.next:
            self._cursor, step.is_skipped = step, False
            frames += self._handed_out(self._feed(step))
        awaited = sorted((link for link in self._pending if not link.is_skipped), key=_by_rank)
        for link in awaited[: max(len(awaited) - self._decoder.reorder_depth, 0)]:
            del self._pending[link]
            self._in_flight.pop(link.index, None)
            self.lost, self._trust = self.lost + 1, 0
        return frames

    def _settled(self) -> list[CodedFrame]:
        """The first pending frames, if they were dealt with on the way to an earlier one."""
        links = list(
            takewhile(lambda link: link.is_skipped or self._pending[link].image, self._pending)
        )
        return [self._pending.pop(link) for link in links]

    def _handed_out(self, outputs: _Outputs) -> list[CodedFrame]:
        """The decoder's own order and times hold here."""
        frames = []
        for link, image in outputs:
            if link is None:
                # Its packet held several frames, or was given up too soon.
                frame, self.lost, self._trust = CodedFrame(), self.lost - 1, 0
            elif link in self._pending:
                frame, self._last_rank = self._pending.pop(link), link.rank
            else:
                continue
            frame.image, frame.time, frame.is_key = image, image.time, image.key_frame
            frames += [frame, *self._settled()]
        return frames

    def _feed(self, link: _Link | None) -> _Outputs:
        """None drains the decoder."""
        packet, tag = (link.packet, link.index) if link else (None, None)
        if link:
            self._in_flight[link.index] = link
            if len(self._in_flight) > _MAX_IN_FLIGHT:
                del self._in_flight[next(iter(self._in_flight))]
        try:
            images = self._decoder.decode(packet, tag)
        except av.FFmpegError as error:
            self.damage, self._trust = self.damage or str(error.strerror), 0
            return []
        outputs = []
        for image in images:
            # Each field of an interlaced frame may have a packet of its own.
            if image.is_corrupt or image.interlaced_frame:
                self._trust = 0
            if image.is_corrupt:
                self.damage = self.damage or "a frame is incomplete"
            if self._keeps_corrupt or not image.is_corrupt:
                outputs.append((self._in_flight.pop(image.opaque, None), image))
        return outputs
