"""Checks how a device's points lie in its registers, taken together."""

from collections.abc import Mapping

from gateway.config import schema
from gateway.config.parts import share_bits
from gateway.config.section import Section
from gateway.core.units import TOTALS
from gateway.modbus.address import Address
from gateway.modbus.plan import longest_gap, span, whole_read
from gateway.modbus.specs import DeviceSpec, Part, PointSpec


def check_layout(
    device: DeviceSpec, section: Section[schema.Device], points: Mapping[str, Section[schema.Point]]
) -> None:
    """`points` says where in the file each point stands."""
    for point in device.points:
        if any(part.count > device.max_registers for part in point.parts):
            section.report("max_registers", f"{point.name} is longer than this. Raise it")
        elif len(point.parts) > 1 and (remedy := _remedy_for_tearing(point, device)):
            points[point.name].report(
                "plus",
                "the parts must come in one reply, because this value may change between two. "
                + remedy,
            )
    if any(status.word.count > device.max_registers for status in device.status):
        section.report("max_registers", "a status is longer than this. Raise it")
    if len(device.points) > 1:
        _warn_of_overlaps(device, points)
    if device.status:
        _warn_of_a_status_in_a_float(device, points)


def _remedy_for_tearing(point: PointSpec, device: DeviceSpec) -> str:
    """Only a total can be read in pieces: see modbus/scattered.py."""
    if point.signal.unit.dimension in TOTALS or whole_read(point, device):
        return ""
    if not (block := span(point)):
        return "No request can read them all, so check their registers"
    if block.count > device.max_registers:
        return f"Raise the device's max_registers to {block.count}"
    return f"Set the device's max_gap to {longest_gap(block, device)}"


def _warn_of_overlaps(device: DeviceSpec, sections: Mapping[str, Section[schema.Point]]) -> None:
    users: dict[Address, list[tuple[PointSpec, Part]]] = {}
    for point in device.points:
        earlier = (
            (other, address)
            for part in point.parts
            for address in part.addresses
            for other, others_part in users.get(address, ())
            if share_bits(part, others_part)
        )
        if found := next(earlier, None):
            other, address = found
            advice = ". If each address of this device holds 32 bits, set register_bits: 32"
            sections[point.name].warn(
                "register",
                f"overlaps {other.name} in register {address.reference}, so one of the two is "
                "probably wrong. Check their registers and types"
                + (advice if other.address != point.address else ""),
            )
        for part in point.parts:
            for address in part.addresses:
                users.setdefault(address, []).append((point, part))


def _warn_of_a_status_in_a_float(
    device: DeviceSpec, sections: Mapping[str, Section[schema.Point]]
) -> None:
    """A whole number may leave some of its bits to a status, but a float has none to spare."""
    words = [status.word for status in device.status if not status.word.type.is_float]
    in_status = {address for word in words for address in word.addresses}
    for point in device.points:
        floats = (
            address for part in point.parts if part.type.is_float for address in part.addresses
        )
        if address := next(filter(in_status.__contains__, floats), None):
            sections[point.name].warn(
                "register",
                f"overlaps a status of this device in register {address.reference}, so one of the "
                "two is probably wrong. Check their registers",
            )
