"""Ports for servers that must be told where to listen."""

import socket
from contextlib import suppress

# Above the simulator's default ports. Below the kernel's ephemeral range, so that no outgoing
# connection takes one in the meantime.
_FIRST, _END, _BLOCK = 16_000, 32_000, 200


def _own_ports():
    """From blocks that no other test process uses while this one lives."""
    claims = []
    for first in range(_FIRST, _END, _BLOCK):
        claims.append(claim := socket.socket(socket.AF_UNIX))
        try:
            claim.bind(f"\0rhogate-test-ports-{first}")
        except OSError:
            claims.pop().close()
        else:
            yield from range(first, first + _BLOCK)


_ports = _own_ports()


def free_port():
    for port in _ports:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise RuntimeError(f"All ports from {_FIRST} to {_END} are taken. End the other test runs.")
