"""A device as a user describes it, beside the two of the small site."""

from gateway.modbus.address import Address
from gateway.modbus.tcp import TcpFraming
from gateway.modbus.visit import PolledDevice, Visit
from tests.support.sites import PLANT, edited, read_site

LINE = 5
"""Of the device in the file."""


def site_text(settings):
    device = f"      X: {{unit_id: 9, {settings}}}\n"
    return edited(PLANT, ("    devices:\n", f"    devices:\n{device}"))


def described(folder, settings):
    return read_site(folder, site_text(settings)).buses[0].devices[0]


def put(device, register, words):
    """Write words such as `0003 2134` straight into a simulated device."""
    device.set_words(Address.parse(str(register)), [int(word, 16) for word in words.split()])


def poll_of(simulated, spec, bus, now):
    """What a visit makes of a simulated device, with no wire between them."""
    visit = Visit(PolledDevice(spec, bus, TcpFraming()))
    while not (poll := visit.take((simulated.answer(visit.request.pdu), now, 0.01))):
        pass
    return poll
