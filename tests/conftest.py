import pytest

pytest_plugins = ["tests.postgres.cluster"]


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def location(request, tmp_path):
    """An empty store of each kind, as `Scheduler` takes it."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return str(tmp_path / "jobs.db") if request.param == "sqlite" else None


@pytest.fixture(params=["sqlite", "postgres"])
def shared_location(request, tmp_path):
    """An empty store of each kind that several processes can use."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return str(tmp_path / "jobs.db")
