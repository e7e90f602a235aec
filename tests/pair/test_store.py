"""A standby's folder, written from the active member's frames."""

import pytest

from gateway.core.errors import RunError
from gateway.core.totals.account import Account
from gateway.core.totals.records import Rename
from gateway.store.finding import find
from gateway.store.folder import StateFolder
from gateway.store.offline import viewing
from gateway.store.pair_mark import PairMark
from gateway.store.sharing import PairStore
from gateway.store.store import Changes

UTC = 1_800_000_000.0


def store_in(path, mark):
    folder = StateFolder(path)
    folder.lock()
    store = PairStore(folder, find(folder, thorough=False))
    store.set_mark(mark)
    return folder, store


def test_a_rounded_total_in_the_standbys_database_is_not_taken_for_a_restored_one(tmp_path):
    mark = PairMark(1, "lineage", 1)
    _, active = store_in(tmp_path / "a", mark._replace(was_active=True))
    folder, standby = store_in(tmp_path / "b", mark)
    new = Account.new(UTC)

    def save(**masses):
        accounts = {n: new._replace(totals=new.totals._replace(mass=m)) for n, m in masses.items()}
        active.save(Changes(UTC, accounts), at_once=True)
        frames = active.outgoing(0, anew=False)
        standby.follow(frames.records, frames.totals, mark, UTC, 0)

    save(STOPS=0.0, RUNS=0.0)
    save(STOPS=1000.1, RUNS=1.0)
    standby.confirm(UTC, whole=True)
    save(RUNS=2.0)
    save(RUNS=3.0)
    standby.close()
    active.close()
    found = find(folder, thorough=False)
    assert found.restored == set()
    assert 1000.1 <= found.stored["STOPS"].mass < 1000.1001


def test_no_report_is_made_while_a_rename_waits_for_etcd(tmp_path):
    """The meter's account would have the new name, and its closed periods still the old one."""
    _, store = store_in(tmp_path, PairMark(1, "lineage", 1, was_active=True))
    account = Account.new(1000.0)
    store.save(Changes(1000.0, {"FQ": account}), at_once=True)
    store.confirm(1000.0)
    store.save(Changes(1001.0, {"FQ2": account}, [("FQ2", Rename("FQ"))]), at_once=True)
    with pytest.raises(RunError, match=r'"FQ" is being renamed.*etcd'), viewing(tmp_path):
        pass
    store.confirm(1001.0)
    with viewing(tmp_path) as (_, found):
        assert set(found.stored) == {"FQ2"}
