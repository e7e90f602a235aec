"""What all tests share. A gateway that runs as a process of its own has none of these shortcuts."""

import gc
import itertools
import signal
from functools import cache

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from hypothesis import settings

from gateway.density import modelfile
from gateway.opcua.access import users

pytest_plugins = ["tests.support.order"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=100
)
settings.register_profile("long", settings.get_profile("seeded"), max_examples=2000)
settings.load_profile("seeded")

_generate_key = rsa.generate_private_key
_load_key = cache(serialization.load_pem_private_key)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The modules and tests live to the end, so the garbage collector need never visit them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@cache
def _nth_key(_, *kind):
    return _generate_key(*kind)


@pytest.fixture(autouse=True)
def _reused_keys():
    """Making an RSA key takes 0.1 s, and so does checking one that was read.

    The keys of one test all differ, and the next test gets the same ones again.
    """
    made = itertools.count()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rsa, "generate_private_key", lambda *kind: _nth_key(next(made), *kind))
        patch.setattr(serialization, "load_pem_private_key", _load_key)
        yield


@pytest.fixture(autouse=True, scope="session")
def _each_model_is_verified_once():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(modelfile, "_parse", cache(modelfile._parse))
        yield


@pytest.fixture(autouse=True)
def _cheap_hashes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(users, "_COST", (2**4, 8, 1))
        yield


@pytest.fixture(autouse=True)
def _undo_the_start_of_a_daemon():
    """`rhogate run` turns these off while it starts, and some tests run it in this process."""
    on_hangup = signal.getsignal(signal.SIGHUP)
    yield
    gc.enable()
    signal.signal(signal.SIGHUP, on_hangup)
