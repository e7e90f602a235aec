"""The order of the tests, and which of them one worker runs together."""

from xdist.scheduler import LoadScopeScheduling

# These share what is slow to load: CoolProp and scikit-learn, Chromium, and asyncua's server.
TOGETHER = (
    (
        "tests/training/",
        "tests/density/test_shipped.py",
        "tests/cli/test_check_density.py",
        "tests/cli/test_paper.py",
        "tests/cli/test_train.py",
    ),
    ("tests/web/",),
    ("tests/dcs/",),
)
# Each test here is long.
ONE_BY_ONE = "tests/pair/test_pair.py"
# Long jobs start first, so that no worker is left alone with one at the end.
FIRST = (
    *TOGETHER,
    "tests/pair/",
    "tests/opcua/test_transfer.py",
    "tests/store/test_truth.py",
    "tests/interop/",
    "tests/daemon/",
    "tests/deploy/",
    "tests/store/",
    "tests/opcua/",
    "tests/history/",
)


def _place(nodeid, starts):
    return next((n for n, start in enumerate(starts) if nodeid.startswith(start)), len(starts))


class _Scheduling(LoadScopeScheduling):
    def _split_scope(self, nodeid):
        if (group := _place(nodeid, TOGETHER)) < len(TOGETHER):
            return f"group {group}"
        return nodeid if nodeid.startswith(ONE_BY_ONE) else nodeid.partition("::")[0]


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: _place(item.nodeid, FIRST))


def pytest_xdist_make_scheduler(config, log):
    config.option.loadscopereorder = False
    return _Scheduling(config, log)
