import pytest
from capped import Rig, build_client


@pytest.fixture
def rig():
    with Rig(gpus=2) as made:
        yield made


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    """programs/client.c, with the hollow driver beside it."""
    return build_client(tmp_path_factory.mktemp("hollow"), "gcc")
