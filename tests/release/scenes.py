"""Each scene leaves operations where the fixtures are to catch them.

It gets a `Shop` on an AKS cluster of its own name, whose pool `web` runs an app on two nodes.
"""

from datetime import timedelta

from shared.fleet.inventory import ask_for_refresh
from shared.providers.aks.machine_lists import LONG
from tests.gates.endpoints import metric, webhook
from tests.support.client import UNDRAINED, eventually
from tests.support.fleets import Rollout
from tests.support.shop import QUICK, TIER
from tests.support.shown import Asked
from tools.simulator import Fault
from tools.simulator.kubernetes.manifests import pod

ALWAYS_OPEN = {"cron": "0 * * * *", "minutes": 180, "timeZone": "Europe/Berlin"}
AUTOSCALED = {"enableAutoScaling": True, "minCount": 1, "maxCount": 4}


def refuse(shop, method, path):
    shop.world.simulator.inject(Fault(method, path, times=None, status=503))


def reach(reply, phase):
    return reply.until(lambda operation: operation["phase"] == phase)


async def applying(shop):
    shop.cluster.hold()
    await (await shop.pools.scale("web", 3)).waits_for("BackendWorking")
    held = Asked(shop.pools, "PATCH", {"properties": {"count": 4}})
    await held.send(await held.plan())


async def preflight(shop):
    await shop.pools.names()
    refuse(shop, "GET", "/preflight/agentPools$")
    await (await shop.replace()).waits_for("BackendUnavailable")


async def provisioning(shop):
    shop.cluster.hold()
    await (await shop.replace()).waits_for("BackendWorking")


async def awaiting(shop):
    shop.cluster.nodes_become_ready = False
    await (await shop.replace()).waits_for("NodesNotReady")


async def draining(shop):
    await shop.pause_at_canary(window=ALWAYS_OPEN)


async def removing(shop):
    shop.cluster.hold("web")
    refuse(shop, "DELETE", "/removing/")
    await reach(await shop.replace(keepName=True), "Removing")


async def scheduled(shop):
    await (await shop.replace()).succeeds()


async def finishing(shop):
    shop.cluster.edit_pool("web", **AUTOSCALED)
    await (await shop.replace()).succeeds()
    shop.cluster.hold("web")
    await reach(await shop.pools.post("web", "rollback"), "Finishing")


async def rolling(shop):
    shop.cluster.hold()
    update = await shop.pools.post("web", "rollingUpdate", {"force": True, "rollout": QUICK})
    await update.waits_for("BackendWorking")


async def queued(shop):
    shop.cluster.edit_pool("web", orchestratorVersion="1.34.1")
    refuse(shop, "POST", "/queued/.*/deleteMachines$")
    refuse(shop, "PATCH", "/queued$")
    machines = {"machineNames": list(shop.cluster.pools["web"].machines)[:1]}
    deleting = await shop.pools.post("web", "deleteMachines", machines, headers=UNDRAINED)
    await deleting.waits_for("BackendUnavailable")
    await shop.pools.patch("web", orchestratorVersion="1.34.2")
    await shop.pools.post("web", "upgradeNodeImageVersion")
    tagging = await shop.world.client.send("PATCH", shop.cluster.id, {"tags": {"team": "shop"}})
    await tagging.waits_for("BackendUnavailable")


async def deleting(shop):
    refuse(shop, "DELETE", "/deleting/")
    path = f"{shop.pools.path('web')}?ignore-pod-disruption-budget=true"
    await (await shop.world.client.send("DELETE", path)).waits_for("BackendUnavailable")


async def aborting(shop):
    shop.cluster.occupy("web")
    refuse(shop, "POST", "/aborting/.*/abort$")
    await (await shop.pools.post("web", "abort")).waits_for("BackendUnavailable")


async def blocked(shop):
    node = next(iter(shop.cluster.pools["web"].machines))
    shop.cluster.nodes.apply(pod("bare", node=node))
    assert (await (await shop.replace()).fails())["details"]


async def releasing(shop):
    await shop.pause_at_canary()
    refuse(shop, "PUT", "/releasing/")
    await (await shop.pools.post("web", "release")).waits_for("BackendUnavailable")


async def undoing(shop):
    rollout = await shop.pause_at_canary()
    await (await shop.pools.scale("web", 3)).succeeds()
    refuse(shop, "PUT", "/undoing/")
    await rollout.order("cancel")
    await rollout.waits_for("BackendUnavailable")


async def shrinking(shop):
    refuse(shop, "POST", "/shrinking/.*/deleteMachines$")
    shrink = await shop.pools.post("web", "shrink", {"count": 1, "rollout": QUICK})
    await shrink.waits_for("BackendUnavailable")


async def retiring(shop):
    shop.pools.add_existing("spare", 1, nodeLabels=TIER)
    rollout = QUICK | {"pauseAfterCanary": True}
    await (await shop.pools.post("web", "retire", {"rollout": rollout})).waits_for("Canary")


async def stopping(shop):
    shop.pools.add_existing("spare", 1, nodeLabels=TIER)
    rollout = QUICK | {"pauseAfterCanary": True}
    stop = await shop.pools.patch("web", powerState={"code": "Stopped"}, rollout=rollout)
    await stop.waits_for("Canary")


async def beside(shop):
    """A DELETE that has yet to pass its checks."""
    shop.pools.add_existing("spare", 1, nodeLabels=TIER)
    await shop.pools.names()
    refuse(shop, "GET", "/beside/agentPools$")
    await (await shop.pools.delete("web")).waits_for("BackendUnavailable")


async def surging(shop):
    await shop.pause_at_canary(maxSurge=1)


async def adopted(shop):
    marks = {"poolwright-pool": "lost", "poolwright-revision": "2"}
    shop.pools.add_existing("lostr2", 1, tags=marks)
    await (await shop.pools.post("lost", "adopt")).succeeds()


async def gated(shop):
    await shop.pause_at_canary(gates=[metric(), webhook()])
    await (await shop.replace()).waits_for("Joined")


async def fleet(shop):
    """One target is done, one runs, and one awaits approval."""
    for name in ("a", "b"):
        shop.pools.add_existing(name, 1)
    shop.cluster.hold("b")
    body = {
        "select": {"clusters": [shop.cluster.id], "not": {"pools": ["system"]}},
        "change": {"properties": {"tags": {"by": "fleet"}}},
        "waves": [{"name": "first", "size": 2}, {"name": "rest", "approval": True}],
    }
    rollout = await Rollout(shop.world.client, "tags").start(body)
    await rollout.until(lambda shown: shown["counts"]["Succeeded"] and shown["counts"]["Running"])
    await eventually(lambda: shop.cluster.pools["b"].busy)
    await ask_for_refresh(shop.world.host.app.services, timedelta())


async def listed(shop):
    """A list of machines that has enough pages to be kept."""
    azure, path = shop.world.simulator.aks, f"{shop.pools.path('wide')}/machines"
    shop.pools.add_existing("wide", LONG)
    usual, azure.page_size = azure.page_size, 1

    async def is_listed():
        return (await shop.world.client.get(path)).status == 200

    await eventually(is_listed)
    azure.page_size = usual


async def soaking(shop):
    # Short, since the test that opens the fixtures waits it out.
    await (await shop.replace(batchSoakSeconds=2)).waits_for("Soak")


SCENES = (
    applying,
    preflight,
    provisioning,
    awaiting,
    draining,
    removing,
    scheduled,
    finishing,
    rolling,
    queued,
    deleting,
    aborting,
    blocked,
    releasing,
    undoing,
    shrinking,
    retiring,
    stopping,
    beside,
    surging,
    adopted,
    gated,
    fleet,
    listed,
    soaking,  # Last, or its soak would be over.
)
