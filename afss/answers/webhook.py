"""Events as HTTP POSTs."""

from pathlib import Path
from urllib.parse import urlsplit

import requests

from afss.answers.config import WebhookConfig
from afss.answers.destination import RejectedError, UnreachableError
from afss.answers.parcels import Parcel

# These are about the event itself. Any other failure may be put right at the receiver.
_REJECTIONS = (400, 409, 413, 415, 422)
_MAX_REPLY_BYTES = 1 << 16


class Webhook:
    def __init__(self, config: WebhookConfig, ca_file: Path | None) -> None:
        self._url, self._timeout = config.url.get_secret_value(), config.timeout
        # The path of a webhook is often its secret.
        self.label = f"the webhook at {urlsplit(self._url).netloc.rpartition('@')[2]}"
        self._verify = str(ca_file) if ca_file else True
        self._headers = {"Content-Type": "application/json"}
        self._headers |= {name: text.get_secret_value() for name, text in config.headers.items()}

    def open(self) -> None:
        self._session = requests.Session()
        # Given none, requests would send a login from ~/.netrc, in place of the configured one too.
        login = requests.utils.get_auth_from_url(self._url)
        self._session.auth = login if any(login) else lambda request: request

    def send(self, parcel: Parcel, seconds: float) -> None:
        try:
            with self._session.post(
                self._url,
                parcel.body,
                headers={**self._headers, "Idempotency-Key": parcel.event_id},
                timeout=min(self._timeout, seconds),
                verify=self._verify,
                # A redirect would turn the POST into a GET, and take the headers elsewhere.
                allow_redirects=False,
                stream=True,
            ) as reply:
                # A reply that is read to its end leaves the connection open for the next event.
                if reply.headers.get("Content-Length") or reply.status_code == 204:
                    next(reply.iter_content(_MAX_REPLY_BYTES), None)
        except (OSError, ValueError) as error:
            raise UnreachableError(_cause(error)) from None
        if not 200 <= reply.status_code < 300:
            failure = RejectedError if reply.status_code in _REJECTIONS else UnreachableError
            raise failure(f"it answered {reply.status_code}")

    def close(self) -> None:
        self._session.close()


def _cause(error: BaseException) -> str:
    """From the innermost error, as the messages of the others hold the URL."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return getattr(error, "strerror", None) or type(error).__name__
