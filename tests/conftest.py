import pytest
from hypothesis import settings

from tests.deployment import Deployment
from vouchline.streams.local.broker import LocalBroker

settings.register_profile("quick", derandomize=True, database=None, deadline=None, max_examples=150)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with LocalBroker(tmp_path_factory.mktemp("kafka")) as kafka:
        yield kafka


@pytest.fixture
def deploy(request, tmp_path):
    """Makes a `Deployment` of an app's source, and stops all that it starts."""
    made = []

    def make(source, bootstrap=None, name=None):
        directory = tmp_path / str(len(made))
        made.append(Deployment(source, directory, bootstrap or request.getfixturevalue("broker").bootstrap, name))
        return made[-1]

    yield make
    for deployment in made:
        deployment.close()
