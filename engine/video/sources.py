"""What a source is, what it is called, and how to speak of it without its secrets."""

import hashlib
import os
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from afss.engine.errors import UsageError

SCHEMES = ("rtsp", "rtsps", "http", "https")
MAX_NAME_BYTES = 100
IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"}
VIDEO_SUFFIXES = {
    *(".3gp", ".asf", ".avi", ".dav", ".flv", ".h264", ".h265", ".m2ts", ".m4v", ".mkv"),
    *(".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ts", ".webm", ".wmv"),
}

# A password may hold any punctuation as typed, so the credentials run to the last "@".
_URL = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+.-]*)://(?:(?P<login>.*)@)?(?P<host>[^/?#]*)"
    r"(?P<path>[^?#]*)(?P<query>.*)",
    re.IGNORECASE | re.DOTALL,
)
# Some cameras take their login in the path or the query.
_SECRET_FIELD = re.compile(
    r"(pass(?:word|wd)?|pwd?|loginpas|token|secret|key|auth|sig(?:nature)?)=[^&;/]*", re.IGNORECASE
)
_WEBCAM = re.compile(r"(?:/dev/video)?([0-9]{1,3})|/dev/v4l/.+")
_UNSAFE_IN_NAME = re.compile(r"[^\w .()@,=-]|^[ .]+|[ .]+$")
_RESERVED_NAMES = {"summary.json", "events.jsonl"}


class Kind(Enum):
    RECORDING = "recording"
    REPLAY = "replay"
    LOOP = "loop"
    STREAM = "stream"
    WEBCAM = "webcam"


@dataclass(frozen=True, slots=True)
class Source:
    kind: Kind
    address: str = field(repr=False)
    """What FFmpeg opens. It may hold a password: show `label` instead."""
    label: str
    default_name: str
    fps: float | None = None
    """The frame rate of an image folder."""

    @property
    def is_live(self) -> bool:
        return self.kind is not Kind.RECORDING

    @property
    def is_local(self) -> bool:
        """Whether it exists on one machine only."""
        return self.kind is not Kind.STREAM


def is_path(text: str, folder: Path) -> bool:
    """Whether it names a file or a folder, and not a URL, a mistyped one or a webcam."""
    if _URL.fullmatch(text.strip()) or (text.startswith("/dev/") and _WEBCAM.fullmatch(text)):
        return False
    return os.path.exists(folder / text) or not (_WEBCAM.fullmatch(text) or re.search(":.*@", text))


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


def parse_source(text: str, kind: Kind = Kind.RECORDING, fps: float | None = None) -> Source:
    """`kind` says how to play it if it is a file."""
    if url := _URL.fullmatch(text.strip()):
        return _stream(url)
    if not is_path(text, Path()):
        if webcam := _WEBCAM.fullmatch(text):
            device = f"/dev/video{webcam[1]}" if webcam[1] else text
            return Source(Kind.WEBCAM, device, device, safe_name(Path(device).name))
        raise UsageError(f"the source ending in @{text.rpartition('@')[2]} must start with rtsp://")
    path = Path(text).expanduser().absolute()
    if os.path.isdir(path):
        folder = path.resolve()
        stem = folder.parent.name if folder.name == "img1" else folder.name
    else:
        stem = path.stem
    return Source(kind, str(path), printable(str(path)), safe_name(stem), fps)


def _stream(url: re.Match[str]) -> Source:
    scheme, host = url["scheme"].lower(), url["host"]
    public_path = _SECRET_FIELD.sub(r"\1=***", url["path"])
    identity = f"{scheme}://{host.lower()}{public_path}{_SECRET_FIELD.sub('', url['query'])}"
    # Any query value may be a token, whatever its name.
    label = f"{scheme}://{host}{public_path}{'?***' if url['query'] else ''}"
    if scheme not in SCHEMES:
        raise UsageError(f"cannot read {label}: the scheme must be one of {', '.join(SCHEMES)}")
    if not re.fullmatch(r"(\[[0-9a-fA-F:.]+\]|[^\s:\[\]]+)(:[0-9]{1,5})?", host):
        raise UsageError(f"a {scheme} source has no valid host and port")
    login = ""
    if url["login"]:
        parts = url["login"].split(":", 1)
        login = ":".join(quote(unquote_to_bytes(part), safe="") for part in parts) + "@"
    segment = public_path.rstrip("/").rpartition("/")[2]
    words = re.sub(r"[^\w.-]+", "-", f"{re.sub(r':[0-9]+$', '', host.lower())}-{segment}")
    name = safe_name(f"{words.strip('-')[:60]}-{short_hash(identity)}")
    return Source(Kind.STREAM, f"{scheme}://{login}{host}{url['path']}{url['query']}", label, name)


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
