import pytest

from tests.support import objects
from tests.support.cluster import eventually
from tests.support.product import Product
from tests.support.team import Team
from visibility.model import kinds


@pytest.fixture(scope="session")
def product(sandbox):
    """One server in admit mode on the shared control plane."""
    with Product(sandbox) as running:
        yield running
    log = "".join(server.output() for server in running.servers)
    assert "Traceback" not in log
    assert "is forbidden: User" not in log


@pytest.fixture
def make_team(product):
    teams = []

    def make(*arguments, **options):
        teams.append(Team(product, *arguments, **options))
        return teams[-1]

    yield make
    for team in teams:
        team.close()


@pytest.fixture
def team(make_team):
    """A team with a quota of one CPU."""
    return make_team()


@pytest.fixture
def settings(product):
    """Call it to put settings in force until the test ends."""
    yield product.configure
    product.configure("")
    # The webhook's scope follows a moment later, and the next test must not start before it has.
    probe = objects.job("probe", namespace="default")
    path = kinds.JOB.path("default")
    eventually(lambda: product.api.create(path, probe, dryRun="All")["spec"]["suspend"])
