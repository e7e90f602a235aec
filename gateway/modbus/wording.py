"""Each fault in words: its cause, then its remedy."""

import errno
import os
import socket

from gateway.common.errnos import explained
from gateway.modbus.faults import BusFault, LinkDown
from gateway.modbus.plan import Block
from gateway.modbus.specs import Connection, SerialPort, Tcp

OTHER_MASTER = (
    "another master sends requests on the line. A line can have only one: "
    "stop the other, or let it read from this gateway."
)
GATEWAY_LATE = (
    "the gateway was overloaded or stopped for a moment. This is no fault of the bus. "
    "Check this computer's load, and how much its clients ask for."
)

_OF_A_READ = {
    BusFault.NO_ANSWER: (
        "does not answer. Check its power, wiring, unit_id, line settings, framing and timeout."
    ),
    BusFault.GARBLED: (
        "sends garbled replies. Check baud rate, parity and framing, the line's termination "
        "and bias, and that no other device has this unit id."
    ),
    BusFault.WRONG_LENGTH: (
        "answers with the wrong length when asked for {block}. "
        "Check the point's type and register_bits, or lower max_registers."
    ),
    BusFault.MISMATCHED: (
        "answers with another unit id or function than was asked. Check unit_id, "
        "and the Modbus gateway's settings."
    ),
    BusFault.SWAPPED_ID: (
        "answers with the two bytes of the transaction id swapped, so its replies cannot be "
        "matched to their requests. Update its firmware, or read it over its serial port."
    ),
    BusFault.NOT_MODBUS_TCP: (
        "sends something that is not Modbus TCP. Check the port; "
        "behind a transparent serial converter, use rtu_over_tcp."
    ),
    BusFault.NO_ECHO: "answers, but the adapter does not echo the request. Remove local_echo.",
    BusFault.EXTRA_REPLY: (
        "sends more replies than it is asked for. Check that no other device has this unit id, "
        "and that the line has no other master and no repeater that sends twice."
    ),
    BusFault.OTHER_MASTER: f"was not read, because {OTHER_MASTER}",
    BusFault.CONNECTION_LOST: (
        "lost its connection, {connection}. Check the cable, and whether "
        "another client takes the connection over."
    ),
    BusFault.GATEWAY_LATE: f"was not read, because {GATEWAY_LATE}",
}
_NO_ANSWER_ON_TCP = (
    "does not answer. Check its power and unit_id, and the timeout. "
    "Behind a transparent serial converter, use rtu_over_tcp."
)

_SHORTAGES = errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM, errno.EADDRNOTAVAIL
_NO_PORT = (
    "This computer has no free port or no address to connect from. "
    "Check that its network has an address, and net.ipv4.ip_local_port_range"
)

_FORBIDDEN = "this computer forbids it. Check its own firewall, and the service's restrictions"
_NO_ROUTE = "this computer has no route there. Check the address, and this computer's network"
_OF_A_SOCKET = {
    errno.ECONNREFUSED: (
        "connection refused. Check the port, and that the device's Modbus server is on"
    ),
    errno.EACCES: _FORBIDDEN,
    errno.EPERM: _FORBIDDEN,
    errno.ENETUNREACH: _NO_ROUTE,
    errno.ENETDOWN: _NO_ROUTE,
    errno.EAFNOSUPPORT: "this computer has IPv6 switched off. Give an IPv4 address",
}
_CHECK_THE_PATH = "Check the address, the device's power, the network and any firewall"

_IN_USE = "another program has it open. Stop that program; it may be another rhogate"
_NO_ADAPTER = "its adapter is gone. Plug the adapter in again"
_OF_A_PORT = {
    errno.ENOENT: "there is no such port. Plug the adapter in, and look in /dev/serial/by-id",
    errno.EACCES: "permission denied. Add this user to the port's group, usually dialout",
    errno.EPERM: "the service or container may not use it. Allow it with DeviceAllow or --device",
    errno.EAGAIN: _IN_USE,
    errno.EBUSY: _IN_USE,
    errno.ENXIO: _NO_ADAPTER,
    errno.ENODEV: _NO_ADAPTER,
}
_NO_RS485 = (
    "its driver cannot switch the direction of an RS-485 line. "
    "Remove rs485; a USB adapter switches by itself"
)
_WRONG_PORT = (
    "it does not take these line settings. Check that the path is a serial port; "
    "a virtual one may take only 8N1"
)


def of_a_read(fault: BusFault, block: Block, connection: Connection) -> str:
    """To be put after a device's name."""
    if fault is BusFault.NO_ANSWER and isinstance(connection, Tcp):
        return _NO_ANSWER_ON_TCP
    return _OF_A_READ[fault].format(block=block, connection=connection)


def torn(point: str) -> str:
    """To be put after a device's name."""
    return (
        f"keeps changing {point} between the reads of its parts. "
        "Raise max_gap, so that one request reads them all."
    )


def cannot_open(connection: Connection, error: Exception) -> LinkDown:
    code = getattr(error, "errno", None) or 0
    if code in _SHORTAGES:
        return _short_of(code, connection)
    if isinstance(connection, SerialPort):
        # pyserial gives this failure no errno of its own.
        otherwise = _NO_RS485 if "RS485 mode" in str(error) else _WRONG_PORT
        return _down(BusFault.CANNOT_OPEN, connection, _OF_A_PORT.get(code, otherwise))
    plainly = os.strerror(code).lower() if code else "no answer"
    cause = _OF_A_SOCKET.get(code, f"{plainly}. {_CHECK_THE_PATH}")
    return _down(BusFault.CANNOT_OPEN, connection, cause)


def lookup_failed(connection: Connection, host: str, error: Exception) -> LinkDown:
    code = getattr(error, "errno", None)
    if code in _SHORTAGES:
        return cannot_open(connection, error)
    if code == socket.EAI_MEMORY:
        return _short_of(errno.ENOMEM, connection)
    if isinstance(error, TimeoutError) or code == socket.EAI_AGAIN:
        cause = f'the lookup of the name "{host}" gets no answer. Check the DNS server'
    else:
        cause = f'the name "{host}" is not known. Check its spelling'
    return _down(BusFault.NAME_LOOKUP, connection, f"{cause}, or give the IP address")


def opened_too_late(connection: Connection) -> LinkDown:
    return _down(BusFault.GATEWAY_LATE, connection, GATEWAY_LATE.removesuffix("."))


def closes_at_once(connection: Connection) -> LinkDown:
    return LinkDown(
        BusFault.CLOSES_AT_ONCE,
        f"{connection} closes each connection without answering. Check the port, and "
        "whether the device limits its clients by number or by address.",
    )


def internal_error(error: Exception) -> LinkDown:
    return LinkDown(
        BusFault.INTERNAL_ERROR,
        f"The gateway met an error of its own on this bus ({error!r}), and tries again. "
        "Please report it, with the log.",
    )


def _short_of(code: int, connection: Connection) -> LinkDown:
    cause = explained(OSError(code, ""), _NO_PORT).removesuffix(".")
    return _down(BusFault.OUT_OF_RESOURCES, connection, cause)


def _down(fault: BusFault, connection: Connection, cause: str) -> LinkDown:
    verb = "open" if isinstance(connection, SerialPort) else "connect to"
    return LinkDown(fault, f"Cannot {verb} {connection}: {cause}.")
