"""The `web` section of the config."""

import os
import re
from ipaddress import ip_address
from typing import Annotated

from pydantic import Field, SecretStr

from afss.config.validation import Section, Text
from afss.engine.errors import UsageError

TOKEN_VARIABLE = "AFSS_WEB_TOKEN"


class WebConfig(Section):
    enabled: bool = False
    host: Text = "127.0.0.1"
    port: Annotated[int, Field(ge=1, le=65535)] = 8780
    token: SecretStr | None = None
    read_only: bool = False
    save_changes: bool = True

    @property
    def url(self) -> str:
        return f"http://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"

    def required_token(self) -> str | None:
        """What clients must present. Raises if the settings would leave the server open."""
        token = self.token.get_secret_value() if self.token else os.environ.get(TOKEN_VARIABLE)
        if token and not re.fullmatch(r"[!-~]{16,512}", token):
            raise UsageError("web.token: it must be 16 to 512 ASCII characters with no spaces")
        if not token and not is_loopback(self.host):
            raise UsageError(
                f"web.host: other machines could reach {self.host}, so it needs a token; "
                f"set web.token or {TOKEN_VARIABLE}"
            )
        return token or None


def is_loopback(host: str) -> bool:
    """Names are not resolved: whoever owns one can point it at 127.0.0.1."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
