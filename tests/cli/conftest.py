import pytest

from tests.cli.application import running


@pytest.fixture
def store(shared_location):
    return shared_location


@pytest.fixture
def jobs(store):
    """The management calls of an application that is running on `store`."""
    with running(store) as jobs:
        yield jobs
