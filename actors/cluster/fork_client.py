"""What a private Ray runs in place of a new worker: `python -I -S fork_client.py SOCKET COMMAND...`

It has the fork server start the worker, and ends. It imports next to nothing, to be quick.
"""

import marshal
import os
import socket
import sys

if __name__ == "__main__":
    address, *command = sys.argv[1:]
    with socket.socket(socket.AF_UNIX) as server:
        try:
            server.connect(address)
            socket.send_fds(server, [b"\0"], [0, 1, 2])
            server.sendall(marshal.dumps((command, dict(os.environ))))
            server.shutdown(socket.SHUT_WR)
            is_started = bool(server.recv(1))
        except OSError:
            is_started = False
    # The server may have been killed, and a crashed actor must still come back.
    if not is_started:
        os.execv(command[0], command)
