"""Events as HTTP POSTs."""

import re
import socket
import ssl
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import ConnectTimeoutError, HTTPError

from afss.config.events import WebhookConfig
from afss.events.destination import NotTakenError, RejectedError, UnreachableError
from afss.events.messages import EventMessage

# These are about the event itself. Any other failure may be put right at the receiver.
_REJECTIONS = (400, 413, 415, 422)
_MAX_BODY_BYTES, _BODY_SECONDS = 1 << 16, 0.25
# A longer Retry-After is taken for a mistake, such as a time stamp or milliseconds.
_MAX_RETRY_AFTER_SECONDS, _DOUBTED_RETRY_AFTER_SECONDS = 3600.0, 30.0


class _Session(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        """A redirect would turn the POST into a GET, and take the headers elsewhere."""


class _Adapter(HTTPAdapter):
    """Adds a deadline, as the timeout of requests starts again with every byte of a reply."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        super().__init__()
        self._tls = tls
        self._connection: Any = None

    @property
    def open_socket(self) -> socket.socket | None:
        """Requests go one at a time, so the latest connection is the one in use."""
        return self._connection and self._connection.sock

    def build_connection_pool_key_attributes(self, *args: Any, **kwargs: Any) -> Any:
        host, settings = super().build_connection_pool_key_attributes(*args, **kwargs)
        return host, {**settings, "ssl_context": self._tls}

    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **kwargs)

        def new_connection(**settings: Any) -> Any:
            self._connection = type(pool).ConnectionCls(**settings)
            return self._connection

        pool.ConnectionCls = new_connection
        return pool

    @contextmanager
    def deadline(self, seconds: float) -> Iterator[threading.Event]:
        """Cuts the connection when the time is up, and sets the event that it yields."""
        is_done, is_late = threading.Event(), threading.Event()

        def watch() -> None:
            while not is_done.wait(0.1 if is_late.is_set() else seconds):
                is_late.set()
                if connection := self.open_socket:
                    with suppress(OSError):
                        connection.shutdown(socket.SHUT_RDWR)

        threading.Thread(target=watch, name="webhook-deadline", daemon=True).start()
        try:
            yield is_late
        finally:
            is_done.set()


class Webhook:
    def __init__(
        self, config: WebhookConfig, ca_file: Path | None, tls: ssl.SSLContext | None
    ) -> None:
        self._url, self._timeout = config.url.get_secret_value(), config.timeout
        parts = urlsplit(self._url)
        # The path of a webhook is often its secret.
        self.label = f"the webhook at {parts.netloc.rpartition('@')[2]}"
        self._verify = str(ca_file) if ca_file else True
        self._adapter = _Adapter(tls)
        session = self._session = _Session()
        session.mount(f"{parts.scheme}://", self._adapter)
        session.headers["Content-Type"] = "application/json"
        session.headers.update({name: t.get_secret_value() for name, t in config.headers.items()})
        # Given none, requests would send a login from ~/.netrc, in place of the configured one too.
        session.auth = lambda request: request
        if parts.password or (parts.username and "Authorization" not in session.headers):
            login = (unquote_to_bytes(text or "") for text in (parts.username, parts.password))
            session.auth = requests.auth.HTTPBasicAuth(*login)

    def open(self) -> None:
        pass

    def send(self, message: EventMessage, seconds: float) -> None:
        reply = self._post(message, min(self._timeout, seconds))
        status, cause = reply.status_code, f"it answered {reply.status_code}"
        if status in _REJECTIONS:
            raise RejectedError(cause)
        if status in (429, 503) and (wait := retry_after(reply.headers)):
            raise UnreachableError(f"{cause} and asked to wait", wait)
        if not 200 <= status < 300:
            raise NotTakenError(cause)

    def close(self) -> None:
        self._session.close()

    def _post(self, message: EventMessage, timeout: float) -> requests.Response:
        # One timeout is for connecting, and one for the reply.
        with self._adapter.deadline(2 * timeout) as is_late:
            try:
                reply = self._session.post(
                    self._url,
                    message.body,
                    headers={"Idempotency-Key": message.event_id},
                    timeout=timeout,
                    verify=self._verify,
                    stream=True,
                )
            except (OSError, ValueError) as error:
                raise _failure(error, is_late.is_set()) from None
        # Only the status counts, but a reply read to its end leaves the connection open.
        with reply, self._adapter.deadline(_BODY_SECONDS), suppress(OSError, HTTPError):
            if self._adapter.open_socket:
                reply.raw.read(_MAX_BODY_BYTES, decode_content=False)
        return reply


def retry_after(headers: Mapping[str, str]) -> float:
    """A date is read by the receiver's own clock where it gives that, as ours may be wrong."""
    text = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        seconds = float(text)
    else:
        seconds = max(_timestamp(text) - (_timestamp(headers.get("Date", "")) or time.time()), 0)
    return seconds if seconds <= _MAX_RETRY_AFTER_SECONDS else _DOUBTED_RETRY_AFTER_SECONDS


def _timestamp(text: str) -> float:
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(text):
            return mktime_tz(date)
    return 0


def _failure(error: BaseException, is_late: bool) -> UnreachableError:
    """Named from the innermost error, as the messages of the others hold the URL."""
    chain = [error]
    while inner := chain[-1].__cause__ or chain[-1].__context__:
        chain.append(inner)
    if is_late or isinstance(chain[-1], TimeoutError):
        cause = "it did not answer in time"
    else:
        cause = getattr(chain[-1], "strerror", None) or type(chain[-1]).__name__
    # To urllib3, every failure to connect is a kind of timeout.
    before_sending = ConnectTimeoutError, ssl.SSLCertVerificationError
    is_unsent = any(isinstance(link, before_sending) for link in chain)
    return UnreachableError(cause) if is_unsent else NotTakenError(cause)
