"""Python uses the system's SQLite, which is 3.26 on some long-lived servers."""

import re
from pathlib import Path

import gateway

# From 3.33 and 3.35.
TOO_NEW = r"sqlite_schema|RETURNING|ON CONFLICT DO|DROP COLUMN"


def test_no_statement_uses_what_an_old_sqlite_is_known_to_refuse():
    sources = Path(gateway.__file__).parent.rglob("*.py")
    found = {path: re.findall(TOO_NEW, path.read_text(encoding="utf-8")) for path in sources}
    assert not {path: words for path, words in found.items() if words}
