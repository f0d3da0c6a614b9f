"""The `web` section of the config."""

from afss.config_base import Section


class WebConfig(Section):
    enabled: bool = False
