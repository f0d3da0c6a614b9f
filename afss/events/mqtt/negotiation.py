"""Finds the best of MQTT that a broker allows. The run and its check both connect this way."""

from contextlib import suppress

from afss.events.destination import NotTakenError, UnreachableError
from afss.events.mqtt.connection import (
    V5,
    V311,
    BrokerConnection,
    BrokerFeatures,
    BrokerLogin,
    ClosedError,
    ConnectRefusedError,
    NoGreetingError,
    NoSubscribingError,
)

# Best first. A broker that closes the connection does not say which part it dislikes.
_QOS_AND_RETAIN = (1, True), (1, False), (0, True), (0, False)
_FEATURE_REFUSALS = "Retain not supported", "QoS not supported"


def connect(login: BrokerLogin, known: BrokerFeatures | None = None) -> BrokerConnection:
    """Tries features that are `known` to have worked first. Raises `UnreachableError`."""
    try:
        if known:
            with suppress(UnreachableError):
                return _opened(login, known)
        connection = _negotiated(login)
        if connection.features != BrokerFeatures():
            # A broker that was just starting looks like one that refused the better offers.
            connection.leave()
            connection = _negotiated(login)
        return connection
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UnreachableError(f"cannot connect: {cause}") from None


def shortcomings(connection: BrokerConnection) -> list[str]:
    """What the user should know of a broker that works."""
    features, notes = connection.features, []
    if not features.retains:
        notes.append("it retains nothing, so statuses and totals are repeated instead")
    if not features.qos:
        notes.append("it allows only QoS 0, so a subscriber that is away misses events")
    return notes


def _negotiated(login: BrokerLogin) -> BrokerConnection:
    cause = "it does not answer as a broker; check the port and `tls`"
    for version in (V5, V311):
        for qos, retains in _QOS_AND_RETAIN:
            try:
                return _opened(login, BrokerFeatures(version, qos, retains))
            except ConnectRefusedError as error:
                if str(error.reason) in _FEATURE_REFUSALS:
                    continue
                cause = str(error)
            except NoGreetingError as error:
                cause = str(error)
                continue
            except ClosedError:
                continue
            except NotTakenError:
                pass  # It is silent, which no other offer in this version would change.
            break
    raise UnreachableError(cause)


def _opened(login: BrokerLogin, features: BrokerFeatures) -> BrokerConnection:
    connection = BrokerConnection(login, features)
    try:
        connection.open()
    except NoSubscribingError:
        return _opened(login, features._replace(subscribes=False))
    return connection
