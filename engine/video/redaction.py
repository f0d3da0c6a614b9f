"""Takes cameras' secrets out of text that AFSS did not write, such as a user's traceback."""

import re
from base64 import b64encode
from urllib.parse import unquote

from afss.engine.errors import without_logins
from afss.engine.video.sources import Source, SourceKind

# A shorter one would match ordinary text, and so give itself away.
_MIN_SECRET_LENGTH = 4
_MIN_TOKEN_LENGTH = 12
_ADDRESS = re.compile(r".*?://(?:(?P<login>[^/]*)@)?(?P<host>[^/?#]*)(?P<rest>.*)", re.DOTALL)
_SECRET_KEY = re.compile("pas|pw|token|secret|key|auth|sig", re.IGNORECASE)


class Redactor:
    def __init__(self) -> None:
        self._labels: dict[str, str] = {}
        self._secrets: set[str] = set()
        self._pattern: re.Pattern[str] | None = None

    def learn(self, source: Source) -> None:
        url = _ADDRESS.fullmatch(source.address)
        if source.kind is not SourceKind.STREAM or not url:
            return
        self._labels[url["host"] + url["rest"]] = source.label.partition("://")[2]
        secrets = _login_secrets(url["login"] or "") + _tokens(url["rest"], source.label)
        self._secrets |= {secret for secret in secrets if len(secret) >= _MIN_SECRET_LENGTH}
        self._pattern = None

    def redacted(self, text: str) -> str:
        for address in sorted(self._labels, key=len, reverse=True):
            text = text.replace(address, self._labels[address])
        if self._secrets:
            longest_first = sorted(self._secrets, key=len, reverse=True)
            self._pattern = self._pattern or re.compile("|".join(map(_spellings, longest_first)))
            text = self._pattern.sub("***", text)
        return without_logins(text)


def _login_secrets(login: str) -> list[str]:
    """The password, or a token in the user's place, and both as HTTP sends them."""
    user, _, password = login.partition(":")
    return [unquote(password or user), b64encode(unquote(login).encode()).decode()]


def _tokens(path_and_query: str, label: str) -> list[str]:
    """What the label hides, unless it looks like an ordinary option."""
    tokens = []
    for field in re.split("[/?&;#]", path_and_query):
        key, _, value = field.partition("=") if "=" in field else ("", "", field)
        # Some cameras join the fields of a login with underscores.
        for inner in re.finditer("([^_=]*)=([^_=]*)", field):
            tokens += [inner[2]] if _SECRET_KEY.search(inner[1]) else []
        if _SECRET_KEY.search(key) or len(value) >= _MIN_TOKEN_LENGTH:
            tokens.append(value)
    return [unquote(token) for token in tokens if token not in label]


def _spellings(secret: str) -> str:
    """A pattern for it as typed, percent-encoded in any part, or escaped by `repr`."""

    def spellings_of(character: str) -> str:
        encoded = "".join(f"%{byte:02x}" for byte in character.encode(errors="replace"))
        escaped = f"\\{character}" if character in "\\'\"" else ascii(character)[1:-1]
        plain = "|".join(map(re.escape, dict.fromkeys([escaped, character])))
        return f"(?:(?i:{encoded})|{plain})"

    return "".join(map(spellings_of, secret))
