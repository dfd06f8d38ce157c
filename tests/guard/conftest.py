import pytest

from tests.gates.conftest import endpoints  # noqa: F401


@pytest.fixture
async def shop(small_shop):
    await small_shop.add_pool("spare", 1)
    return small_shop
