"""A plant's tags as CSV."""

import csv
import io
from collections.abc import Iterator

from gateway.common.spreadsheet import as_text
from gateway.core.owners import all_owners
from gateway.core.plant import Plant
from gateway.opcua.tags import data_type_name, node_ids, published_scale


def tag_list(plant: Plant, *, numbers_32_bit: bool) -> Iterator[str]:
    """In pieces, since 10,000 meters have a million tags."""
    text = io.StringIO()
    # Quoted, because a spreadsheet may split a row at the semicolon in a node id.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["node_id", "type", "unit", "low", "high", "description"])
    for owner in all_owners(plant):
        for name, node_id in node_ids(owner).items():
            tag = owner.tags[name]
            data_type = data_type_name(tag.kind, numbers_32_bit)
            scale = published_scale(owner, tag, numbers_32_bit)
            measure = (scale.unit.unece_symbol, scale.low, scale.high) if scale else ("", "", "")
            writer.writerow([node_id, data_type, *measure, as_text(owner.describe(tag))])
        yield text.getvalue()
        text.seek(0)
        text.truncate()
