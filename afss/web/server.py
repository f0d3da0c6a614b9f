"""Serves the page from a background thread for as long as a run lasts."""

import errno
import logging
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

import uvicorn

from afss.config.web import WebConfig
from afss.engine.errors import UsageError
from afss.run.controls import Controls
from afss.run.site import Site
from afss.web.app import create_app
from afss.web.event_log import EventLog
from afss.web.guard import Guard

MAX_CONNECTIONS = 256

log = logging.getLogger("afss")


@contextmanager
def serving(site: Site, controls: Controls) -> Iterator[None]:
    config = site.config.web
    token = config.required_token()
    with closing(listen(config)) as listener:
        events = EventLog(controls.last_view)
        site.event_sinks.append(events.add)
        settings = uvicorn.Config(
            Guard(create_app(site, controls, events), token, config.read_only),
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=2,
        )
        server = uvicorn.Server(settings)
        thread = threading.Thread(target=server.run, args=([listener],), name="web", daemon=True)
        thread.start()
        log.warning("The live page is at %s", config.url)
        try:
            yield
        finally:
            events.is_closed = server.should_exit = True
            thread.join(5)


def listen(config: WebConfig) -> socket.socket:
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    try:
        listener = socket.create_server((config.host, config.port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            cause = "the port is in use; stop what holds it, or set web.port"
        else:
            cause = os.strerror(number) if (number := error.errno or 0) > 0 else "unknown host"
        raise UsageError(f"cannot serve the page at {config.url}: {cause}") from None
    # Connections inherit this. Without it each reply's body waits for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
