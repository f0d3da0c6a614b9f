"""Finds out which user of this machine is at the other end of a loopback connection."""

import socket
import struct

# From linux/sock_diag.h and linux/inet_diag.h. /proc/net/tcp has the same, but reading it walks
# every connection of the machine.
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_TCP_ESTABLISHED, _ANY_STATE, _NO_COOKIE = 1, 0xFFFFFFFF, b"\xff" * 8
_HEADER = struct.Struct("=IHHII")
_QUERY = struct.Struct("=BBBxI")
_ENDS = struct.Struct("!HH16s16s4x8s")
_REPLY = struct.Struct(f"=BB2x{_ENDS.size}x12xII")

Address = tuple[str, int]


def user_of(client: Address, server: Address) -> int | None:
    """The owner of the client's socket. None if it is not an open one on this machine."""
    family = socket.AF_INET6 if ":" in client[0] else socket.AF_INET
    hosts = (socket.inet_pton(family, host) for host, _ in (client, server))
    query = _QUERY.pack(family, socket.IPPROTO_TCP, 0, _ANY_STATE)
    query += _ENDS.pack(client[1], server[1], *hosts, _NO_COOKIE)
    header = _HEADER.pack(_HEADER.size + len(query), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(header + query)
        reply = kernel.recv(4096)
    if _HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    _, state, user, inode = _REPLY.unpack_from(reply, _HEADER.size)
    # A socket that was closed after sending has no owner any more, which reads as root.
    return int(user) if state == _TCP_ESTABLISHED and inode else None
