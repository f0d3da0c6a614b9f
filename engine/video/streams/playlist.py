"""Reads an HLS playlist (RFC 8216)."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from afss.engine.errors import SourceError

_ATTRIBUTE = re.compile(r'([A-Z0-9-]+)=(?:"([^"]*)"|([^,]*))')
_AUDIO_CODECS = re.compile(r"((mp4a|opus|[ae]c-3|flac)[^,]*,?\s*)+", re.IGNORECASE)


class Part(NamedTuple):
    """A file, or a range of its bytes."""

    link: str
    start: int = 0
    end: int | None = None


class Key(NamedTuple):
    link: str
    vector: int | None


class Segment(NamedTuple):
    number: int
    seconds: float
    part: Part
    header: Part | None
    """What must be read before it, for MP4."""
    key: Key | None
    follows_break: bool


@dataclass
class Playlist:
    variants: dict[str, int] = field(default_factory=dict)
    """Links to other playlists, each with its bit rate."""
    segments: list[Segment] = field(default_factory=list)
    segment_seconds: float = 1.0
    has_ended: bool = False
    is_declared_whole: bool = False

    @property
    def is_recording(self) -> bool:
        """One that has ended but lost its first segments was live."""
        is_whole = self.is_declared_whole or (self.segments and self.segments[0].number <= 1)
        return self.has_ended and bool(is_whole)


def is_playlist(data: bytes) -> bool:
    return data.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"#EXTM3U")


def parse_playlist(data: bytes) -> Playlist:
    try:
        if is_playlist(data):
            return _parse(data.decode(errors="replace").splitlines())
    except (ValueError, KeyError):
        pass
    raise SourceError("its HLS playlist is malformed; check the server that writes it")


def _parse(lines: list[str]) -> Playlist:
    playlist, number, last_end = Playlist(), 0, 0
    header: Part | None = None
    key: Key | None = None
    tags: dict[str, str] = {}
    for line in filter(None, map(str.strip, lines[1:])):
        name, _, value = line.removeprefix("#EXT-X-").partition(":")
        if not line.startswith("#"):
            if "STREAM-INF" in tags:
                variant = _attributes(tags["STREAM-INF"])
                if not _AUDIO_CODECS.fullmatch(variant.get("CODECS", "")):
                    playlist.variants[line] = int(variant.get("BANDWIDTH", 0))
            elif "#EXTINF" in tags:
                seconds = float(tags["#EXTINF"].partition(",")[0])
                part = _part(line, tags.get("BYTERANGE"), last_end)
                if "GAP" not in tags:
                    segment = Segment(number, seconds, part, header, key, "DISCONTINUITY" in tags)
                    playlist.segments.append(segment)
                number, last_end = number + 1, part.end or 0
            tags = {}
        elif name == "MEDIA-SEQUENCE":
            number = int(value)
        elif name == "TARGETDURATION":
            playlist.segment_seconds = max(float(value), 1)
        elif name == "MAP":
            header = _part(_attributes(value)["URI"], _attributes(value).get("BYTERANGE"), 0)
        elif name == "KEY":
            key = _key(_attributes(value))
        elif name == "ENDLIST":
            playlist.has_ended = True
        elif name == "PLAYLIST-TYPE":
            playlist.is_declared_whole = value == "VOD"
        else:
            tags[name] = value
    return playlist


def _attributes(text: str) -> dict[str, str]:
    return {name: quoted or bare for name, quoted, bare in _ATTRIBUTE.findall(text)}


def _part(link: str, byte_range: str | None, last_end: int) -> Part:
    if not byte_range:
        return Part(link)
    length, _, offset = byte_range.partition("@")
    start = int(offset) if offset else last_end
    return Part(link, start, start + int(length))


def _key(attributes: dict[str, str]) -> Key | None:
    if attributes["METHOD"] == "NONE":
        return None
    if attributes["METHOD"] != "AES-128":
        raise SourceError("its HLS is copy-protected; use the camera's RTSP URL")
    return Key(attributes["URI"], int(attributes["IV"], 16) if "IV" in attributes else None)
