"""The settings with which release 0.1.0 wrote the kept state folder of format 1."""

from datetime import time
from zoneinfo import ZoneInfo

from gateway.core.specs import CounterSpec
from gateway.core.totals.calendar import Calendar
from tests.support.metering import HOUR, MIDNIGHT

CALENDAR = Calendar(ZoneInfo("Asia/Shanghai"), time(8), (time(8), time(20)))
COUNTER_SPEC = CounterSpec(2**32, "register 5")
STOPPED_AT = MIDNIGHT + 25 * HOUR
