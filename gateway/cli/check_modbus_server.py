"""The Modbus server in the report of `rhogate check`."""

from collections.abc import Iterator

from gateway.common.networks import as_typed, is_loopback
from gateway.modbus.server.settings import REGISTERS_IN_BLOCK, ModbusServerSettings


def rows(settings: ModbusServerSettings | None, most_blocks: float) -> Iterator[tuple[str, str]]:
    if not settings:
        return
    order = settings.byte_order.name
    yield "Modbus TCP", f"listens on {settings.listen}; read-only, byte order {order}"
    if is_loopback(settings.listen.host):
        yield "", "only this computer can connect; for a DCS, set listen to 0.0.0.0, and allow"
    else:
        yield "", f"lets in {', '.join(map(as_typed, settings.allow))}"
    if len(settings.blocks) > most_blocks:
        yield "", f"{len(settings.blocks)} blocks. Add --details to see each"
        return
    for name, start in sorted(settings.blocks.items(), key=lambda block: block[1]):
        yield "", f"{name}: wire addresses {start} to {start + REGISTERS_IN_BLOCK - 1}"
