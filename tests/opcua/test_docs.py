"""The manual's tables say what the code does."""

import re
from pathlib import Path

from gateway.core.owners import BALANCE_TAGS, Owner, OwnerKind, all_owners
from gateway.core.reasons import Reason
from gateway.opcua import limits
from gateway.opcua.tags import data_type_name
from tests.support.opcua import Rig
from tests.support.sites import PLANT

DOCS = Path(__file__).parents[2] / "docs"


def rows(page, heading):
    """The body of the first table under the heading."""
    section = (DOCS / page).read_text(encoding="utf-8").partition(f"## {heading}\n")[2]
    table = re.search(r"(^\|.*\n)+", section, re.MULTILINE)[0].splitlines()[2:]
    return [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in table]


def test_every_tag_is_described(tmp_path):
    rig = Rig(
        tmp_path,
        PLANT.replace("ammonia", "aqueous-ammonia\n    concentration: 25 %")
        + "    pressure: 16 barg\n    density: 610 kg/m3\n"
        + "    accuracy: {flow: 1 %, density: 1 kg/m3}\n"
        + "periods: {shifts: [06:00]}\n",
    )
    meter, device, *_, gateway = all_owners(rig.plant)
    for heading, owner, names in (
        ("Meters", meter, [name for name in meter.tags if "." not in name]),
        ("Periods", meter, [name for name in meter.tags if name.startswith("Day.")]),
        ("Closed periods and batches", meter, _beyond_the_days(meter.tags)),
        ("Devices", device, device.tags),
        ("The gateway", gateway, gateway.tags),
    ):
        assert rows("tags.md", heading) == [tag_row(owner, owner.tags[name]) for name in names]


def test_a_balances_tags_are_described():
    tags = {
        tag.name: tag for tag in BALANCE_TAGS if tag.name.rpartition(".")[0] in ("", "PreviousDay")
    }
    owner = Owner(OwnerKind.BALANCE, "NH3", None, tags)
    assert rows("tags.md", "Balances") == [tag_row(owner, tag) for tag in tags.values()]


def _beyond_the_days(names):
    described = {name.partition(".")[2] for name in names if name.startswith("Day.")}
    last_batch = (name for name in names if name.startswith("PreviousBatch."))
    return [name for name in last_batch if name.partition(".")[2] not in described]


def tag_row(owner, tag):
    types = dict.fromkeys(data_type_name(tag.kind, is_32_bit) for is_32_bit in (False, True))
    unit = owner.unit(tag)
    return [tag.name, " / ".join(types), unit.unece_symbol if unit else "", tag.description]


def test_every_reason_is_described():
    assert [row[:3] for row in rows("tags.md", "Reasons")] == [
        [str(reason.code), reason.status, str(reason.health.value)] for reason in Reason
    ]


def test_the_limits_are_stated():
    stated = dict(rows("opcua.md", "Limits"))
    for what, limit in {
        "Sessions": limits.SESSIONS,
        "Connections without a session": limits.CONNECTIONS_WITHOUT_SESSION,
        "Subscriptions": limits.SUBSCRIPTIONS,
        "Monitored items": limits.MONITORED_ITEMS,
        "Triggers of one item": limits.TRIGGERS_OF_ONE_ITEM,
        "Continuation points": limits.CONTINUATION_POINTS,
        "Queue size": limits.QUEUE_SIZE,
        "Operations in one request": limits.OPERATIONS,
        "Request size": limits.REQUEST_SIZE >> 20,
        "Response size": limits.RESPONSE_SIZE >> 20,
        "Unacknowledged messages": limits.UNACKNOWLEDGED_MESSAGES,
    }.items():
        assert re.match(r"[\d,]*\d", stated[what])[0] == f"{limit:,}"
