import math

import pytest

from gateway.common.span_table import SPAN_COLUMNS, span_rows
from gateway.core.totals.amounts import Totals
from gateway.core.totals.calendar import Calendar
from gateway.core.totals.spans import Span, SpanKind


@pytest.mark.parametrize("volume", [2.0**1023, math.inf, math.nan])
def test_a_damaged_number_does_not_end_a_report(volume):
    """Rows of the first release have no checksum. One flipped bit turns 0.5 into the first."""
    span = Span(SpanKind.HOUR, 0.0, 3600.0, Totals(mass=305.1234567, volume=volume))
    [row] = span_rows("FQ-101", [span], Calendar())
    cells = dict(zip(SPAN_COLUMNS, map(str, row), strict=True))
    assert (cells["mass (kg)"], cells["volume (m3)"]) == ("305.123457", str(volume))
