import pytest

from tests.postgres.cluster import Bouncer, Cluster
from tests.postgres.proxy import Proxy
from tests.stores.conftest import open_store  # noqa: F401


@pytest.fixture
def proxy(postgres_cluster):
    with Proxy(postgres_cluster) as proxy:
        yield proxy


@pytest.fixture
def own_cluster():
    """One that the test may crash."""
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def bouncer(postgres_cluster):
    with Bouncer(postgres_cluster) as bouncer:
        yield bouncer
