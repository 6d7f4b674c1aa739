import gc
import os
import signal

import hypothesis
import pytest

from tests.support.cluster import Api, Kubectl, unique
from tests.support.depth import THOROUGH
from visibility.model.kinds import NAMESPACE
from visibility.sandbox import Sandbox

# A shell starts background jobs with Ctrl-C ignored, and programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# The suite is bound by CPU, and the control planes spend much of theirs on collecting garbage.
os.environ.setdefault("GOGC", "300")
hypothesis.settings.register_profile("ours", derandomize=not THOROUGH, deadline=None)
hypothesis.settings.load_profile("ours")


@pytest.fixture(scope="session")
def sandbox():
    """One full control plane for the whole run. Tests that would disturb it start their own."""
    with Sandbox() as running:
        yield running


@pytest.fixture(scope="session")
def api(sandbox):
    """An HTTP client of the shared control plane, as its administrator."""
    with Api.from_kubeconfig(sandbox.kubeconfig) as client:
        yield client


@pytest.fixture(scope="session")
def kubectl(sandbox):
    """Real kubectl on the shared control plane, as its administrator unless given `kubeconfig`."""
    return Kubectl(sandbox)


@pytest.fixture
def namespace(api):
    """The name of a new namespace, which is deleted after the test."""
    name = unique("test")
    api.create(NAMESPACE.path(), {"metadata": {"name": name}})
    yield name
    api.delete(NAMESPACE.path(name=name), missing_ok=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under `-n`, one worker runs all the users of the shared control plane, in order.

    Every other file stays whole, so that a control plane of its own is started only once.
    """
    for item in items:
        group = "shared" if "sandbox" in item.fixturenames else item.path.stem
        # These files share a control plane of their own.
        group = "frameworks" if item.path.parent.name == "frameworks" else group
        # Groups start in order of size, and this one long test would hold up the end.
        group = "test_agreement" if item.path.stem == "test_chaos" else group
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_collection_finish():
    """Spares every later collection the test modules and all that they import."""
    gc.collect()
    gc.freeze()
