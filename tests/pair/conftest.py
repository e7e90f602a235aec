import pytest


@pytest.fixture(autouse=True)
def _etcd_does_not_wait_for_the_disk(monkeypatch):
    """Other tests keep the disk busy. Only a power cut would show the difference."""
    monkeypatch.setenv("ETCD_UNSAFE_NO_FSYNC", "true")
