"""Opens a bus's socket or serial port."""

import asyncio
import errno
import os
import resource
from collections.abc import Callable

from gateway.common.lookup import Lookup
from gateway.core import clock
from gateway.modbus import wording
from gateway.modbus.exchange import STALL
from gateway.modbus.serial_port import SerialTransport
from gateway.modbus.specs import Connection, SerialPort

_MOST_FILES_IN_RESERVE = 512


class Opener:
    __slots__ = ("_connection", "_lookup")

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._lookup: Lookup | None = None

    async def open(
        self, new_protocol: Callable[[], asyncio.Protocol], seconds: float
    ) -> tuple[asyncio.Transport, int]:
        """Give the transport and its file descriptor, or raise LinkDown.

        The lookup and the connecting share the `seconds`.
        """
        connection = self._connection
        if isinstance(connection, SerialPort):
            port = SerialTransport(connection, new_protocol())
            return port, port.fd
        host, tcp_port = connection.endpoint
        self._lookup = self._lookup or Lookup(host)
        deadline = clock.monotonic() + seconds
        addresses = None
        try:
            async with asyncio.timeout(seconds):
                addresses = await self._lookup.addresses()
                return await _connect(new_protocol, addresses, tcp_port)
        except (OSError, UnicodeError) as error:
            if isinstance(error, TimeoutError) and clock.monotonic() > deadline + STALL:
                raise wording.opened_too_late(connection) from None
            if addresses is None:
                raise wording.lookup_failed(connection, host, error) from None
            raise wording.cannot_open(connection, error) from None


async def _connect(
    new_protocol: Callable[[], asyncio.Protocol], addresses: list[str], port: int
) -> tuple[asyncio.Transport, int]:
    """Of several errors the first is raised, because the resolver puts the best address first."""
    errors = []
    for address in addresses:
        try:
            _keep_files_in_reserve()
            transport, _ = await asyncio.get_running_loop().create_connection(
                new_protocol, address, port
            )
        except OSError as error:
            errors.append(error)
        else:
            # A connection that the device closed at once has no socket any more.
            sock = transport.get_extra_info("socket")
            return transport, sock.fileno() if sock else -1
    raise errors[0]


def _keep_files_in_reserve() -> None:
    """The buses must leave open files for saving, for the clients and for a reload."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    # A new file always gets the lowest free number.
    os.close(lowest_free := os.open("/", os.O_PATH))
    if lowest_free >= limit - min(limit // 4, _MOST_FILES_IN_RESERVE):
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
