"""Several meters with flows of their own, and a balance of them, on a virtual clock."""

import math
from datetime import time
from zoneinfo import ZoneInfo

from gateway.core.balance import BalanceSpec
from gateway.core.field import Bus
from gateway.core.owners import balance_owner
from gateway.core.totals.calendar import Calendar
from gateway.store.offline import viewing
from gateway.store.queries import Queries
from tests.support.metering import COUNTER, HOUR, TEMP, Skid, meter_spec, wired

BERLIN = Calendar(ZoneInfo("Europe/Berlin"), time(6), (time(6), time(18)))
POLL = 1800
SIGNS = {"A": 1, "B": -1, "C": -1}


class Yard(Skid):
    """At 1 m³/h a meter passes a tonne an hour. The balance is NH3."""

    def __init__(self, start, calendar=BERLIN, **settings):
        super().__init__(start, calendar, **settings)

    def configure(self, names="ABC", signs=SIGNS, formerly=None, is_rated=False, **settings):
        """A meter reads the point of its name's first letter. `formerly` is by new name."""
        specs = [
            meter_spec(
                name,
                2 * HOUR,
                flow=wired(f"FT.{name[0]}", 2 * HOUR),
                formerly=(formerly or {}).get(name),
                **settings,
            )
            for name in names
        ]
        balances = [BalanceSpec("NH3", signs, is_rated=is_rated)] if signs else []
        self.plant.configure([Bus("bus", "", 1, ("FT", "TT"))], specs, self.now, (), balances)

    def poll(self, temperature=20, counter=None, **flows):
        readings = {f"FT.{name}": flow for name, flow in flows.items()}
        self.read(readings | {TEMP: temperature} | ({COUNTER: counter} if counter else {}))

    def flow(self, hours, **flows):
        """From now on, in m³/h."""
        self.wait(1e-6)
        self.poll(**flows)
        self.run(hours * HOUR, every=POLL, **flows)

    def sum(self, tag):
        balance = self.plant.balances["NH3"]
        return balance_owner(balance, self.plant.calendar).tags[tag].read(balance)


def stored(state, name, kind, calendar=BERLIN):
    """All the periods or batches of a meter or balance, as `rhogate report` finds them."""
    with viewing(state) as (reader, found):
        accounts = {meter: found.account(meter) for meter in found.stored}
        queries = Queries(reader, accounts.get, found.memberships, calendar)
        return [*queries.spans(name, kind, 0, math.inf)]
