"""Basic and Digest logins (RFC 7617 and 7616), which HTTP and RTSP share."""

import base64
import hashlib
import re
import secrets
from collections.abc import Iterable
from urllib.parse import unquote_to_bytes

from afss.engine.video.streams.causes import RefusedError, status_error

Challenge = dict[str, str]
"""Its parameters, and its kind under `scheme`."""

_HASHES = {"MD5": "md5", "SHA-256": "sha256", "SHA256": "sha256", "SHA-512-256": "sha512_256"}
_WORD = re.compile(r'([\w-]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^,\s]*)))?')


def challenges_in(headers: Iterable[str]) -> list[Challenge]:
    """From the values of `WWW-Authenticate`, each of which may hold several."""
    challenges: list[Challenge] = []
    for word in _WORD.finditer(", ".join(headers)):
        name, quoted, bare = word.groups()
        if quoted is None and bare is None:
            challenges.append({"scheme": name.lower()})
        elif challenges:
            challenges[-1][name.lower()] = bare or re.sub(r"\\(.)", r"\1", quoted or "")
    return challenges


class Login:
    """Answers one server, and never sends again what that has refused."""

    def __init__(self, login: str) -> None:
        """`login` is `user:password`, percent-encoded."""
        self._is_given = bool(login)
        # Headers are Latin-1, which carries any bytes unchanged.
        self._user, _, self._password = (
            unquote_to_bytes(part).decode("latin-1") for part in login.partition(":")
        )
        self._challenge: Challenge | None = None
        self._uses = 0
        self._has_worked = self._was_stale = False

    def accepted(self) -> None:
        self._has_worked, self._was_stale = True, False

    def challenged(self, challenges: list[Challenge]) -> None:
        """Take a 401. Unless this raises, the request is worth sending again."""
        if not self._is_given:
            raise status_error(401, has_login=False)
        usable = sorted(filter(_is_usable, challenges), key=lambda one: one["scheme"] == "basic")
        if challenges and not usable:
            raise RefusedError(
                "it wants a kind of login that AFSS lacks; set it to Digest or Basic"
            )
        if not usable or not self._is_worth_answering(usable[0]):
            raise status_error(401)
        self._was_stale = self._challenge is not None
        self._challenge, self._uses, self._has_worked = usable[0], 0, False

    def _is_worth_answering(self, challenge: Challenge) -> bool:
        """The first is, and so is one that only says that its nonce has expired."""
        if self._challenge is None or not self._uses:
            return True
        has_expired = self._has_worked or challenge.get("stale", "").lower() == "true"
        return challenge["scheme"] == "digest" and has_expired and not self._was_stale

    def headers(self, method: str, uri: str) -> dict[str, str]:
        """Empty until the server has asked, so that a password is not sent in the clear unasked."""
        if (challenge := self._challenge) is None:
            return {}
        self._uses += 1
        if challenge["scheme"] == "digest":
            return {"Authorization": f"Digest {self._digest(challenge, method, uri)}"}
        login = base64.b64encode(f"{self._user}:{self._password}".encode("latin-1"))
        return {"Authorization": f"Basic {login.decode()}"}

    def _digest(self, challenge: Challenge, method: str, uri: str) -> str:
        def hashed(*parts: str) -> str:
            data = ":".join(parts).encode("latin-1")
            return hashlib.new(_HASHES[_algorithm(challenge)], data).hexdigest()

        realm, nonce = challenge.get("realm", ""), challenge.get("nonce", "")
        count, client_nonce = f"{self._uses:08x}", secrets.token_hex(8)
        secret = hashed(self._user, realm, self._password)
        if challenge.get("algorithm", "").upper().endswith("-SESS"):
            secret = hashed(secret, nonce, client_nonce)
        quoted = {"username": self._user, "realm": realm, "nonce": nonce, "uri": uri}
        bare = {"algorithm": challenge["algorithm"]} if "algorithm" in challenge else {}
        if challenge.get("qop"):
            parts = nonce, count, client_nonce, "auth"
            quoted |= {"response": hashed(secret, *parts, hashed(method, uri))}
            quoted |= {"cnonce": client_nonce}
            bare |= {"qop": "auth", "nc": count}
        else:
            quoted["response"] = hashed(secret, nonce, hashed(method, uri))
        if "opaque" in challenge:
            quoted["opaque"] = challenge["opaque"]
        fields = {name: _quoted(value) for name, value in quoted.items()} | bare
        return ", ".join(f"{name}={value}" for name, value in fields.items())


def _algorithm(challenge: Challenge) -> str:
    return challenge.get("algorithm", "MD5").upper().removesuffix("-SESS")


def _is_usable(challenge: Challenge) -> bool:
    protections = re.split(r"[,\s]+", challenge.get("qop") or "auth")
    is_known_digest = _algorithm(challenge) in _HASHES and "auth" in protections
    return challenge["scheme"] == "basic" or (challenge["scheme"] == "digest" and is_known_digest)


def _quoted(text: str) -> str:
    escaped = re.sub(r'["\\]', r"\\\g<0>", re.sub(r"[\r\n]", "", text))
    return f'"{escaped}"'
