"""What other frames need of a frame, which its packet says without being decoded."""

from collections.abc import Iterator
from enum import Enum, auto

import av

_START_CODE = b"\0\0\1"
# No unit holds three zeros in a row, so this is a hole in the file.
_HOLE = bytes(16)
# Unit types, from table 7-1 of H.264 and of H.265.
_H264_SLICE, _H264_IDR, _H264_PARAMETER_SETS = 1, 5, (7, 8)
_H265_NON_REFERENCE, _H265_RANDOM_ACCESS = range(0, 16, 2), range(16, 22)
_H265_SLICES, _H265_PARAMETER_SETS = range(32), (32, 33, 34)
# Where the configuration record of ISO 14496-15 states the size of a unit's length.
_LENGTH_SIZE_AT = {"h264": 4, "hevc": 21}


class Role(Enum):
    ENTRY = auto()
    """Decoding can begin here: no frame that is shown after it needs one that came before."""
    REFERENCE = auto()
    DISPOSABLE = auto()
    """No other frame needs it."""


class RoleReader:
    """Knows H.264, H.265 and codecs whose frames all stand alone."""

    def __init__(self, decoder: av.CodecContext) -> None:
        self._codec, self._is_intra_only = decoder.name, decoder.codec.intra_only
        header, at = decoder.extradata or b"", _LENGTH_SIZE_AT.get(self._codec, 0)
        has_record = len(header) > at and header[0] == 1
        self._length_size = (header[at] & 3) + 1 if has_record else 0
        self._top_layer = 0

    def role_of(self, packet: av.Packet) -> Role | None:
        """None for another codec, and for a packet that looks damaged."""
        if packet.is_corrupt:
            return None
        if self._is_intra_only:
            return Role.ENTRY
        if self._codec not in _LENGTH_SIZE_AT or _HOLE in (data := bytes(packet).rstrip(b"\0")):
            return None
        headers = self._unit_headers(data)
        return _h264_role(headers) if self._codec == "h264" else self._h265_role(headers)

    def _unit_headers(self, data: bytes) -> Iterator[bytes]:
        at, size = 0, self._length_size
        while size and at + size + 2 <= len(data):
            yield data[at + size : at + size + 2]
            at += size + int.from_bytes(data[at : at + size])
        while not size and 0 <= (at := data.find(_START_CODE, at)) <= len(data) - 5:
            at += len(_START_CODE)
            yield data[at : at + 2]

    def _h265_role(self, headers: Iterator[bytes]) -> Role | None:
        has_parameters = False
        for first, second in headers:
            kind, layer = first >> 1 & 63, second & 7
            has_parameters |= kind in _H265_PARAMETER_SETS
            if kind in _H265_RANDOM_ACCESS:
                return Role.ENTRY
            if kind in _H265_SLICES:
                # A "non-reference" picture may still be needed by a higher temporal layer.
                self._top_layer = max(self._top_layer, layer)
                is_unused = kind in _H265_NON_REFERENCE and layer == self._top_layer
                return Role.DISPOSABLE if is_unused and not has_parameters else Role.REFERENCE
        return None


def _h264_role(headers: Iterator[bytes]) -> Role | None:
    has_parameters = False
    for first, _ in headers:
        kind, importance = first & 31, first >> 5
        has_parameters |= kind in _H264_PARAMETER_SETS
        if kind == _H264_IDR:
            return Role.ENTRY
        if kind == _H264_SLICE:
            return Role.REFERENCE if importance or has_parameters else Role.DISPOSABLE
    return None
