"""State folders that are locked, newer or beyond repair."""

import os
import subprocess

import pytest

from gateway.core.errors import RunError
from gateway.store import journal, schema
from tests.store.folders import JOURNALS, contents, sql
from tests.support.metering import HOUR, MIDNIGHT, Skid, audit_log


async def mass_at_start(state):
    skid = Skid(MIDNIGHT + HOUR)
    async with skid.bookkeeper(state):
        return pytest.approx(skid.tag("MassTotal").number)


async def refusal(state):
    before = contents(state)
    with pytest.raises(RunError) as refused:
        await mass_at_start(state)
    assert contents(state) == before
    return str(refused.value)


def do_as_told(message):
    commands = "\n".join(line for line in message.splitlines() if line.startswith("  "))
    subprocess.run(["sh", "-ec", commands], check=True)


async def test_with_no_usable_copy_only_a_deliberate_step_starts_from_zero(used_state):
    used_state = used_state.rename(used_state.with_name("it's $here #1?"))
    for name in ("totals.db", "totals-backup.db", *JOURNALS):
        os.truncate(used_state / name, 0)
    message = await refusal(used_state)
    assert "every total starts from zero" in message
    do_as_told(message)
    assert await mass_at_start(used_state) == 0
    assert len([*used_state.glob("damaged-*/*")]) == 4


async def test_a_second_gateway_on_the_same_folder_is_refused(used_state):
    async with Skid(MIDNIGHT + 200).bookkeeper(used_state):
        with pytest.raises(RunError, match="Another rhogate is running"):
            await mass_at_start(used_state)
    assert await mass_at_start(used_state) == 100


async def test_a_folder_that_cannot_be_made_is_explained(tmp_path):
    (tmp_path / "file").touch()
    assert "cannot be opened" in await refusal(tmp_path / "file" / "state")


async def test_a_newer_file_is_refused_untouched(used_state):
    sql(used_state / "totals.db", f"PRAGMA user_version = {len(schema.MIGRATIONS) + 1}")
    assert "Install the newer version" in await refusal(used_state)


async def test_a_newer_journal_is_refused_untouched(used_state, monkeypatch):
    monkeypatch.setattr(journal, "FORMAT", journal.FORMAT - 1)
    assert "Install the newer version" in await refusal(used_state)


def test_a_look_at_a_folder_that_needs_repair_raises_no_false_alarm(used_state, caplog):
    (used_state / "totals.db").unlink()
    assert audit_log(used_state)[-1].event == "stopped"
    assert caplog.messages == []
