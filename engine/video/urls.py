"""Splits a camera's URL as people type it, and finds the secrets in it."""

import re
import string
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes, urljoin, urlsplit

from afss.engine.errors import SourceError, UsageError
from afss.engine.video.tokens import is_token

_SCHEME = re.compile(r"([a-z][a-z0-9+.-]*)://", re.IGNORECASE)
_AFTER_LOGIN = re.compile(r"([^/?#]*)([^?#]*)(.*)", re.DOTALL)
_HOST = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::([0-9]{1,5}))?")
# Some cameras take their login in the path or the query. A password's punctuation may come raw,
# so it runs up to the next field if there is one.
_PASSWORD_FIELD = re.compile(
    r"(pass(?:word|wd)?|pwd?|psw|loginpas)=(?:.*?(?=&\w+=|;\w+=)|[^&;/]*(?:[&;][^/]*)?)",
    re.IGNORECASE | re.DOTALL,
)
_TOKEN_FIELD = re.compile(r"(token|secret|key|auth|sig(?:nature)?)=[^&;/]*", re.IGNORECASE)
_FORMER_SECRET_FIELD = re.compile(
    r"(pass(?:word|wd)?|pwd?|loginpas|token|secret|key|auth|sig(?:nature)?)=[^&;/]*", re.IGNORECASE
)
_ANNOUNCED_TOKEN = re.compile(
    r"((?:session|sessionid|\bsid|ticket|jwt)=|/(?:token|secret|password|apikey)/)[^&;/]+",
    re.IGNORECASE,
)
_PIECE = re.compile(r"([^/;&=,?#]+?)(\.[a-z][a-z0-9]{1,4})?(?![^/;&=,?#])")
_PIECE_WITH_AT = re.compile(r"[^/;&=,?#]*@[^/;&=,?#]*")
_DEFAULT_PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443}
_UNIFI_PORTS = (":7441", ":7447")


class Url(NamedTuple):
    scheme: str
    login: str
    host: str
    """With its port."""
    path: str
    query: str
    """With its `?`."""

    @property
    def address(self) -> str:
        """With the login percent-encoded, so that any parser reads it alike."""
        parts = (quote(unquote_to_bytes(part), safe="") for part in self.login.split(":", 1))
        login = f"{':'.join(parts)}@" if self.login else ""
        return f"{self.scheme}://{login}{self.host}{self.path}{self.query}"

    @property
    def public_path(self) -> str:
        if self.host.endswith(_UNIFI_PORTS) and re.fullmatch(r"/[A-Za-z0-9]{16}", self.path):
            return "/***"
        path = _ANNOUNCED_TOKEN.sub(r"\1***", _without_logins(self.path, r"\1=***"))
        return _PIECE.sub(
            lambda piece: f"***{piece[2] or ''}" if is_token(piece[1]) else piece[0], path
        )

    @property
    def identity(self) -> str:
        """What tells this stream from others. It may hold a token, so show only its short hash."""
        rest = _without_logins(self.path, r"\1=***") + _without_logins(self.query, "")
        return f"{self.scheme}://{self.host.lower()}{rest}"

    @property
    def tokens(self) -> list[str]:
        """Those too random to be guessed from a hash, unlike a password."""
        rest = _PASSWORD_FIELD.sub("", self.path + self.query)
        return [piece[1] for piece in _PIECE.finditer(rest) if is_token(piece[1])]

    @property
    def credentials(self) -> str:
        """Its login, wherever that is written. Empty if it has none."""
        fields = _PASSWORD_FIELD.finditer(self.path + self.query)
        return self.login + "".join(field[0] for field in fields)

    @property
    def target(self) -> str:
        """The path and the query as a request carries them."""
        rest = _PASSWORD_FIELD.sub(
            lambda field: field[0].replace("#", "%23"), self.path + self.query
        )
        return quote(rest.partition("#")[0], safe=string.punctuation, errors="surrogateescape")

    @property
    def endpoint(self) -> tuple[str, int]:
        """The host's name or address, and its port."""
        parts = urlsplit(f"//{self.host}")
        return parts.hostname or "", parts.port or _DEFAULT_PORTS[self.scheme]

    @property
    def is_encrypted(self) -> bool:
        return self.scheme in ("https", "rtsps")

    def joined(self, link: str) -> "Url":
        """Where a server's link leads. The login goes along only to the same host."""
        base = f"{self.scheme}://{self.host}{self.target}"
        scheme, netloc, path, query, _ = urlsplit(urljoin(base, link))
        login, _, host = netloc.rpartition("@")
        url = Url(scheme, login, host, path, f"?{query}" if query else "")
        if (
            scheme[:4] != self.scheme[:4]
            or scheme not in _DEFAULT_PORTS
            or not _HOST.fullmatch(host)
        ):
            raise SourceError(
                "it points to an address of another kind; give that one as the source"
            )
        is_same_host = url.endpoint[0] == self.endpoint[0]
        return url._replace(login=self.login) if is_same_host and not login else url

    @property
    def former_path(self) -> str:
        """The path as version 0.1.0 showed it."""
        return _FORMER_SECRET_FIELD.sub(r"\1=***", self.path)

    @property
    def former_identity(self) -> str:
        query = _FORMER_SECRET_FIELD.sub("", self.query)
        return f"{self.scheme}://{self.host.lower()}{self.former_path}{query}"


def _without_logins(text: str, replacement: str) -> str:
    text = _TOKEN_FIELD.sub(replacement, _PASSWORD_FIELD.sub(replacement, text))
    return _PIECE_WITH_AT.sub("***", text)


def is_url(text: str) -> bool:
    return bool(_SCHEME.match(text.strip()))


def split_url(text: str) -> Url:
    """A password may hold any punctuation, before the host or after it. No error shows a part."""
    scheme, _, rest = text.strip().partition("://")
    readings = _readings(scheme.lower(), rest)
    if not readings:
        raise UsageError(f"a {scheme.lower()} source has no valid host and port")
    if len(readings) == 1:
        return readings[0]
    if len(numeric := [url for url in readings if _is_numeric(url.host)]) == 1:
        return numeric[0]
    *earlier, last = readings
    if _is_qualified(last.host) and not any(_is_qualified(url.host) for url in earlier):
        return last
    raise UsageError(
        f"it is unclear which @ of a {last.scheme} source ends its login; "
        "in a password or a path write @ as %40, and in a password write / as %2F and ? as %3F"
    )


def _readings(scheme: str, rest: str) -> list[Url]:
    """With no login, and with a login that ends at each `@`, wherever a host can follow."""
    readings: list[Url] = []
    for end in (-1, *(at.start() for at in re.finditer("@", rest))):
        login = rest[: max(end, 0)]
        parts = _AFTER_LOGIN.match(rest, end + 1)
        assert parts
        url = Url(scheme, login, *parts.groups())
        host = _HOST.fullmatch(url.host)
        after_host = url.path + url.query
        is_user_a_path = re.search("[/?]", login.partition(":")[0]) and readings
        is_cut_password = after_host.startswith("#") and "@" in after_host
        if not host or int(host[2] or 0) > 65535 or is_user_a_path or is_cut_password:
            continue
        readings.append(url)
        if _FORMER_SECRET_FIELD.search(after_host.partition("@")[0]):
            # Any further @ is in the value of a field such as `password=`.
            break
    # What precedes an @ is no host only because what follows it is mistyped.
    is_cut = len(readings) == 1 and "@" in readings[0].path + readings[0].query
    return [] if is_cut and not _is_surely_a_host(readings[0]) else readings


def _is_surely_a_host(url: Url) -> bool:
    has_no_colon = not url.login and ":" not in url.host
    has_field = "=" in (url.path + url.query).partition("@")[0]
    return has_no_colon or has_field or _is_numeric(url.host)


def _is_numeric(host: str) -> bool:
    name = re.sub(r":[0-9]+$", "", host).strip("[]")
    try:
        ip_address(name)
    except ValueError:
        return name == "localhost"
    return True


def _is_qualified(host: str) -> bool:
    return "." in host or ":" in host
