"""Builds the balances, and checks their members."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from gateway.config import schema
from gateway.config.names import clash, report_clash, stems
from gateway.config.section import Section
from gateway.core.balance import BalanceSpec
from gateway.core.totals.membership import Signs


def build_balances(
    top: Section[schema.Top], meters: Mapping[str, Section[schema.Meter]]
) -> Iterator[BalanceSpec]:
    sections = dict(top.named("balances", schema.Balance))
    names = {*meters, *sections}
    dotted = {stem: meter for meter in meters for stem in stems(meter)} if sections else {}
    renamed = {old: new for new, meter in meters.items() if (old := meter.values.formerly)}
    for name, section in sections.items():
        if name in meters:
            section.report(None, "a meter has this name too. Rename the balance")
        elif other := dotted.get(name) or clash(name, names):
            report_clash(section, other)
        publish = section.group("publish", schema.Publish).values
        signs = _signs(section, meters, sections, renamed)
        is_rated = all(meters[meter].has("accuracy") for meter in signs)
        units = publish.mass_flow, publish.total
        yield BalanceSpec(name, signs, section.values.description, *units, is_rated)


def _signs(
    section: Section[schema.Balance],
    meters: Mapping[str, Section[schema.Meter]],
    balances: Collection[str],
    renamed: Mapping[str, str],
) -> Signs:
    signs: Signs = {}
    for setting, sign, names in (("in", 1, section.values.in_), ("out", -1, section.values.out)):
        for name in names:
            if name in signs:
                where = "twice" if signs[name] == sign else 'under both "in" and "out"'
                section.report(setting, f'"{name}" is listed {where}. List each meter once')
            elif name in meters:
                signs[name] = sign
            elif name in balances:
                section.report(setting, f'"{name}" is a balance. List its meters instead')
            else:
                remedy = _remedy(name, meters, renamed, section)
                section.report(setting, f'there is no meter "{name}". {remedy}')
    if not signs and section.sound:
        section.report(None, 'it has no members. Add them, as in "in: [FQ-1]" and "out: [FQ-2]"')
    return signs


def _remedy(
    name: str,
    meters: Mapping[str, Section[schema.Meter]],
    renamed: Mapping[str, str],
    at: Section[Any],
) -> str:
    if later := renamed.get(name):
        return f'It is now "{later}", so write that'
    if "," in name or "，" in name:
        return "Put a list in square brackets, with plain commas, as in [FQ-1, FQ-2]"
    return at.document.guess(name, meters, "Check its name")
