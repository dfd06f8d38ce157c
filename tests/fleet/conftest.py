import pytest

from tests.support.fleets import Estate


@pytest.fixture
def estate(world):
    return Estate(world, "aks")


@pytest.fixture(params=["aks", "aro"])
def either_estate(request, world):
    return Estate(world, request.param)
