"""What a source is, what it is called, and how to speak of it without its secrets."""

import hashlib
import os
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from afss.engine.errors import UsageError
from afss.engine.video.urls import Url, is_url, split_url

SCHEMES = ("rtsp", "rtsps", "http", "https")
MAX_NAME_BYTES = 100
IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"}
VIDEO_SUFFIXES = {
    *(".3gp", ".asf", ".avi", ".dav", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4"),
    *(".mpeg", ".mpg", ".mts", ".ts", ".webm", ".wmv"),
    *(".264", ".265", ".h264", ".h265", ".hevc", ".mjpeg", ".mjpg"),
}

_WEBCAM = re.compile(r"(?:/dev/video)?([0-9]{1,3})|/dev/v4l/.+")
_MISTYPED_URL = re.compile(
    r":.*@|^(rtsps?|https?)[:;/]|[?&](pass(word|wd)?|pwd|token)=|^[0-9.]{7,15}:[0-9]+/",
    re.IGNORECASE,
)
_UNSAFE_IN_NAME = re.compile(r"[^\w .()@,=-]|^[ .]+|[ .]+$")
_RESERVED_NAMES = {"summary.json", "events.jsonl"}


class SourceKind(Enum):
    RECORDING = "recording"
    REPLAY = "replay"
    LOOP = "loop"
    STREAM = "stream"
    WEBCAM = "webcam"


@dataclass(frozen=True, slots=True)
class Trust:
    """Which certificates a camera may show."""

    certificates: str | None = None
    """In place of the system's. PEM text and no path, as another node may read the camera."""
    is_checked: bool = True


@dataclass(frozen=True, slots=True)
class Source:
    kind: SourceKind
    address: str = field(repr=False)
    """A path or a URL. It may hold a password: show `label` instead."""
    label: str
    default_name: str
    """For a stream, a fingerprint that holds no secret and outlasts a change of password."""
    fps: float | None = None
    """The frame rate of a source that has no timing of its own."""
    former_name: str | None = field(default=None, repr=False)
    """The default name under which version 0.1.0 stored it, if that showed a secret."""
    former_label: str | None = field(default=None, repr=False)
    """The same for its label."""
    trust: Trust = field(default=Trust(), repr=False)

    @property
    def is_live(self) -> bool:
        return self.kind is not SourceKind.RECORDING

    @property
    def is_local(self) -> bool:
        """Whether it exists on one machine only."""
        return self.kind is not SourceKind.STREAM


def is_path(text: str, folder: Path) -> bool:
    """Whether it names a file or a folder, and not a URL, a mistyped one or a webcam."""
    if is_url(text) or (text.startswith("/dev/") and _WEBCAM.fullmatch(text)):
        return False
    return os.path.exists(folder / text) or not (
        _WEBCAM.fullmatch(text) or _MISTYPED_URL.search(text)
    )


def files_in(folder: Path, suffixes: set[str]) -> list[Path]:
    """Less hidden ones, such as those that macOS leaves beside each file on a memory card."""
    named = (path for path in folder.iterdir() if path.suffix.lower() in suffixes)
    return sorted(path for path in named if not path.name.startswith("."))


def videos_in(source: str) -> list[str]:
    """The videos of a folder. None for any other source, a sequence of images among them."""
    with suppress(OSError, RuntimeError):
        folder = Path(source).expanduser()
        if not (files_in(folder, IMAGE_SUFFIXES) or (folder / "img1").is_dir()):
            return list(map(str, files_in(folder, VIDEO_SUFFIXES)))
    return []


def parse_source(
    text: str, kind: SourceKind = SourceKind.RECORDING, fps: float | None = None
) -> Source:
    """`kind` says how to play it if it is a file."""
    if is_url(text):
        return _stream(split_url(text), fps)
    if not is_path(text, Path()):
        if webcam := _WEBCAM.fullmatch(text):
            device = f"/dev/video{webcam[1]}" if webcam[1] else text
            return Source(SourceKind.WEBCAM, device, device, safe_name(Path(device).name))
        raise UsageError("a camera's URL must start with rtsp://, rtsps://, http:// or https://")
    path = Path(text).expanduser().absolute()
    if os.path.isdir(path):
        folder = path.resolve()
        stem = folder.parent.name if folder.name == "img1" else folder.name
    else:
        stem = path.stem
    return Source(kind, str(path), printable(str(path)), safe_name(stem), fps)


def _stream(url: Url, fps: float | None) -> Source:
    label = _label(url, url.public_path)
    if url.scheme not in SCHEMES:
        raise UsageError(f"cannot read {label}: the scheme must be one of {', '.join(SCHEMES)}")
    name = _name(url, url.public_path, url.identity)
    former_label = _label(url, url.former_path)
    former_name = _name(url, url.former_path, url.former_identity)
    return Source(
        SourceKind.STREAM,
        url.address,
        label,
        name,
        fps,
        former_name if former_name != name else None,
        former_label if former_label != label else None,
    )


def _label(url: Url, path: str) -> str:
    # Any query value may be a token, whatever its name.
    return f"{url.scheme}://{url.host}{path}{'?***' if url.query else ''}"


def _name(url: Url, path: str, identity: str) -> str:
    segment = path.rstrip("/").rpartition("/")[2]
    words = re.sub(r"[^\w.-]+", "-", f"{re.sub(r':[0-9]+$', '', url.host.lower())}-{segment}")
    return safe_name(f"{words.strip('-')[:60]}-{short_hash(identity)}")


def printable(text: str) -> str:
    """A path may hold bytes that are no text."""
    return text.encode(errors="replace").decode()


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]


def safe_name(text: str) -> str:
    """The nearest name that is safe for a folder, a topic and a label."""
    name = _UNSAFE_IN_NAME.sub("_", unicodedata.normalize("NFC", text))
    name = name.encode()[:MAX_NAME_BYTES].decode(errors="ignore") or "camera"
    return f"{name}_" if name.lower() in _RESERVED_NAMES else name
