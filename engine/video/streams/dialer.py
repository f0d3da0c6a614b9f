"""Connects to a camera, and checks its certificate before anything is sent.

FFmpeg is not left to do this. Its wheels look for authorities only where Red Hat keeps them, and
it cannot trust a certificate whose name or dates are wrong, as those of most cameras are.
"""

import re
import shlex
import socket
import ssl
from functools import cached_property

from afss.engine.errors import SourceError
from afss.engine.video.sources import Trust
from afss.engine.video.streams.packets import TIMEOUT_SECONDS
from afss.engine.video.urls import Url

MAX_REDIRECTS = 5
_OP_LEGACY_SERVER_CONNECT = 0x4
# By OpenSSL's codes.
_FAULTS = {
    9: "is not valid yet",
    10: "has expired",
    **dict.fromkeys((62, 64), "is for another name or address"),
}


class CertificateError(SourceError):
    """The server may not be the camera."""


class Dialer:
    def __init__(self, trust: Trust) -> None:
        self._trust = trust
        blocks = re.findall(
            "-----BEGIN.+?END CERTIFICATE-----", trust.certificates or "", re.DOTALL
        )
        self._pinned = set(map(ssl.PEM_cert_to_DER_cert, blocks))
        self._shows_pinned: tuple[str, int] | None = None

    def follow(self, url: Url, link: str) -> Url:
        """Where a redirect or a playlist leads, unless that would get round the check."""
        target = url.joined(link)
        if url.is_encrypted and not target.is_encrypted and self._trust.is_checked:
            raise CertificateError(
                f"it points to an unencrypted address; use {target.scheme}:// for this camera, "
                "or set `verify_certificate: false`"
            )
        return target

    def connect(self, url: Url) -> socket.socket:
        if not url.is_encrypted:
            return _connect(url)
        if not self._trust.is_checked:
            return _handshake(self._lenient, url)
        if self._shows_pinned == url.endpoint and (connection := self._connect_pinned(url)):
            return connection
        try:
            return _handshake(self._strict, url)
        except ssl.SSLError as error:
            if self._pinned and (connection := self._connect_pinned(url)):
                return connection
            if isinstance(error, ssl.SSLCertVerificationError):
                raise self._distrusted(url, error.verify_code) from None
            # This raises too if the port speaks no TLS at all.
            _handshake(self._lenient, url).close()
            raise self._distrusted(url, None) from None

    def _connect_pinned(self, url: Url) -> socket.socket | None:
        """The very certificate that the user named proves the camera, whatever else it says."""
        connection = _handshake(self._lenient, url)
        if connection.getpeercert(binary_form=True) in self._pinned:
            self._shows_pinned = url.endpoint
            return connection
        connection.close()
        return None

    def _distrusted(self, url: Url, code: int | None) -> CertificateError:
        fault = "is not trusted by `ca_file`" if self._pinned else "is not trusted"
        fault = _FAULTS.get(code, fault) if code else "comes with outdated encryption"
        host, port = url.endpoint
        endpoint = shlex.quote(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
        return CertificateError(
            f"its certificate {fault}. To trust this camera's own, save it with "
            f"`openssl s_client -connect {endpoint} </dev/null | openssl x509 >camera.pem` "
            "and set `ca_file: camera.pem` in the config; "
            "`verify_certificate: false` turns the check off"
        )

    @cached_property
    def _strict(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # Python's own choice leaves out the RSA key exchange, which is all that some cameras have.
        context.set_ciphers("DEFAULT")
        if self._trust.certificates:
            context.load_verify_locations(cadata=self._trust.certificates)
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        else:
            context.load_default_certs()
        return context

    @cached_property
    def _lenient(self) -> ssl.SSLContext:
        """Checks nothing, and speaks to old firmware too."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED
        context.set_ciphers("DEFAULT:@SECLEVEL=0")
        context.options |= _OP_LEGACY_SERVER_CONNECT
        return context


def _connect(url: Url) -> socket.socket:
    connection = socket.create_connection(url.endpoint, TIMEOUT_SECONDS)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _handshake(context: ssl.SSLContext, url: Url) -> ssl.SSLSocket:
    return context.wrap_socket(_connect(url), server_hostname=url.endpoint[0])
