import pytest

from tests.gates.endpoints import Endpoints
from tests.support.timing import is_virtual


@pytest.fixture
async def endpoints(world):
    endpoints = Endpoints(world.clock)
    if is_virtual():
        world.deployment.endpoint = endpoints.answer
        await world.start(endpoints=endpoints.setting)
        yield endpoints
        return
    async with endpoints.serve():
        await world.start(endpoints=endpoints.setting)
        yield endpoints
        await world.stop()
