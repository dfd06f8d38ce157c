import pytest

from tests.support.shop import running_shop


@pytest.fixture
async def aks(world, small_kube):
    return await running_shop(world, small_kube, "aks", size=4)


@pytest.fixture(params=["aks", "aro"])
async def either(request, world, small_kube):
    return await running_shop(world, small_kube, request.param, size=4)
