"""A shop whose pods are slow to start, for the tests of starting first."""

import asyncio

import pytest

from tests.support.shop import TIER, Shop
from tools.simulator.kubernetes.manifests import (
    deployment,
)

WEB = "Deployment default/web"
SLOW = 20  # Seconds that a pod takes to start.


@pytest.fixture
async def shop(small_kube, world):
    shop = await Shop.open(world, small_kube)
    await shop.add_pool(size=2)
    return shop


def web(replicas=1, **pod):
    return deployment("web", replicas, node_selector=TIER, **{"ready_after": SLOW} | pod)


async def run(shop, *manifests):
    await shop.kube.apply(*manifests)
    return await shop.kube.until_ready("web")


async def in_mid_move(shop, **settings):
    """A replacement that has released a pod, whose successor is not yet Ready."""
    rollout = await shop.replace(**settings)
    await shop.kube.until(shop.released_pods, "a released pod", 100)
    return rollout


async def is_pruned(shop):
    await asyncio.sleep(5)
    return shop.backend_pools() == ["webr2"]


def refuse_successors(shop):
    """As a quota that the plan cannot see: one with scopes, say."""

    def webhook(pod):
        return "one is enough" if len(shop.kube.nodes.objects("Pod")) >= most else None

    most = len(shop.kube.nodes.objects("Pod"))
    shop.kube.nodes.admission.creation_webhook = webhook
