"""On seeded pools and limits, a plan blocks exactly the changes that AKS then refuses.

Each change is planned, and then carried out with its blockers accepted, so that AKS has its say.
"""

from collections import Counter
from random import Random

import pytest

from tests.providers.findings import blockers, warnings
from tests.simulation import virtual_time
from tests.support.client import TERMINAL, eventually
from tests.support.timing import HOUR
from tests.support.virtual_world import virtual_world
from tools.simulator.aks.cluster import OVERLAY
from tools.simulator.kubernetes import Kubernetes
from tools.simulator.sizes import SIZES
from tools.simulator.wire import Refused

pytestmark = pytest.mark.virtual_time

QUOTA, ADDRESSES = "NotEnoughQuota", "NotEnoughAddresses"
FORETOLD_BY = {
    "ErrCode_InsufficientVCPUQuota": QUOTA,
    "InsufficientSubnetSize": ADDRESSES,
    "SubnetIsFull": ADDRESSES,
}
VM_SIZES = ["Standard_D2s_v5", "Standard_D4s_v5", "Standard_E4s_v5"]
NETWORKS = {
    "overlay": OVERLAY,
    "kubenet": {"networkPlugin": "kubenet"},
    "node subnet": {"networkPlugin": "azure"},
    "DynamicIndividual": {"networkPlugin": "azure"},
    "StaticBlock": {"networkPlugin": "azure"},
}
KINDS = ("create", "growth", "upgrade", "replacement", "keepName", "rollingUpdate", "maxSurge")


class Scene:
    def __init__(self, world, seed):
        self.random, self.azure = Random(seed), world.simulator.aks
        self.kind, self.refusals = KINDS[seed % len(KINDS)], []
        self.pools = world.add_aks("shop", nodes=Kubernetes(clock=virtual_time.epoch))
        self._lay_network()
        self.pools.cluster.edit_pool("system", maxPods=10, **self.subnets)
        for name in ("other", "web"):
            self._add_pool(name)
        self._draw_limits()
        self._record_refusals()

    def _lay_network(self):
        mode = self.random.choice(list(NETWORKS))
        self.pools.cluster.network = dict(NETWORKS[mode])
        self.subnets = {"vnetSubnetID": self.azure.add_subnet("nodes", 16)}
        if mode in ("overlay", "kubenet"):
            self.pools.cluster.network["podCidr"] = f"10.0.0.0/{self.random.choice((18, 19, 20))}"
        elif mode != "node subnet":
            pods = self.azure.add_subnet("pods", 16)
            self.subnets |= {"podSubnetID": pods, "podIPAllocationMode": mode}

    def _settings(self):
        count, choice = self.random.randint(1, 4), self.random.choice
        scaling = {"enableAutoScaling": True, "minCount": 1, "maxCount": count + choice((0, 2, 5))}
        return {
            "count": count,
            "vmSize": choice(VM_SIZES),
            "maxPods": choice((10, 15, 16, 30)),
            **choice(({}, {}, {"scaleSetPriority": "Spot"})),
            **choice(({}, scaling)),
            **self.subnets,
        }

    def _add_pool(self, name):
        settings, cluster = self._settings(), self.pools.cluster
        cluster.add_pool(name, orchestratorVersion="1.33.5", **settings)
        may_deallocate = "maxCount" not in settings and self.kind not in (
            "rollingUpdate",
            "maxSurge",
        )
        if may_deallocate and self.random.random() < 0.4:
            cluster.edit_pool(name, scaleDownMode="Deallocate", count=settings["count"] + 2)
            cluster.edit_pool(name, count=settings["count"])

    def _draw_limits(self):
        """Some are a few machines above today's use, so that changes fall on both sides."""
        azure, random, cluster = self.azure, self.random, self.pools.cluster
        used = azure.vcpus_used(cluster.subscription, cluster.location)
        families = dict.fromkeys(SIZES[name.lower()].family for name in VM_SIZES)
        for name in ("cores", "lowPriorityCores", *families):
            if random.random() < 0.4:
                azure.family_quota[name] = used[name] + 2 * random.randint(0, 6)
        azure.vcpu_quota = azure.family_quota.pop("cores", None)
        for subnet in azure.subnets.values():
            if random.random() < 0.5:
                held = azure.addresses_used(subnet)
                subnet.prefix = 32 - (held + 5).bit_length() - random.randint(0, 1)
                free = random.choice((random.randint(0, 4), random.randint(0, 100), subnet.size))
                subnet.others = max(0, subnet.size - held - free)

    def _record_refusals(self):
        check_room = self.azure.check_room

        def recording(*arguments, **options):
            try:
                failure = check_room(*arguments, **options)
            except Refused as refusal:
                self.refusals.append(FORETOLD_BY[refusal.response.json()["code"]])
                raise
            self.refusals += [FORETOLD_BY[failure.code]] if failure else []
            return failure

        self.azure.check_room = recording

    def change(self):
        """The method, the pool and the body."""
        random, web = self.random, self.pools.cluster.pools["web"].fields
        if self.kind == "create":
            return "PUT", "jobs", {"properties": self._settings()}
        if self.kind == "upgrade":
            surge = {"upgradeSettings": {"maxSurge": random.choice(("1", "50%", "100%"))}}
            stated = {} if "scaleSetPriority" in web else surge
            body = {"properties": {"orchestratorVersion": "1.34"} | stated}
            return "PATCH", "web", body | {"rollout": {"strategy": "inPlace"}}
        if self.kind == "rollingUpdate":
            body = {"force": True, "maxSurge": random.choice((1, 2, "50%", "100%"))}
            return "POST", "web/rollingUpdate", body | {"rollout": {"batchSoakSeconds": 0}}
        more = random.randint(1, 4)
        size = {"count": web["count"] + more}
        if web["enableAutoScaling"]:
            size = {
                "minCount": random.randint(1, web["maxCount"]),
                "maxCount": web["maxCount"] + more,
            }
        if self.kind == "growth":  # With a tag, since a mere increase is never blocked.
            return "PATCH", "web", {"properties": size | {"tags": {"a": "b"}}}
        new = {"vmSize": random.choice(VM_SIZES), "maxPods": random.choice((10, 16, 30))}
        rollout = {"force": True, "batchSoakSeconds": 0, "keepName": self.kind == "keepName"}
        if self.kind == "maxSurge":  # A larger one may skip the moment that the plan allows for.
            rollout["maxSurge"] = 1
        return "PATCH", "web", {"properties": new | random.choice(({}, size)), "rollout": rollout}


async def preflight_outcome(scene, path, body):
    """Of what has no plan. Its preflight's blockers, once accepted, are among its events."""
    body["rollout"]["accept"] = [QUOTA, ADDRESSES]
    reply = await scene.pools.client.send("POST", scene.pools.path(path), body)
    operation = await reply.until(lambda op: scene.refusals or op["status"] in TERMINAL, HOUR)
    waived = [
        code
        for code in (QUOTA, ADDRESSES)
        if f"Warning {code}: Accepted" in str(operation["events"])
    ]
    if scene.refusals:
        assert scene.refusals[0] in waived, operation
        return scene.refusals[0]
    assert (waived, operation["status"]) == ([], "Succeeded"), operation
    return "fits"


async def outcome_of(seed):
    async with virtual_world(poll_seconds=30) as world:
        scene = Scene(world, seed)
        method, name, body = scene.change()
        if method == "POST":
            return scene.kind, await preflight_outcome(scene, name, body)
        planned = (await scene.pools.post(name, f"plan?method={method}", body)).body
        body["rollout"] = body.get("rollout", {}) | {"accept": [QUOTA, ADDRESSES]}
        reply = await world.client.send(method, scene.pools.path(name), body)

        async def is_decided():
            return scene.refusals or (await reply.operation())["status"] in TERMINAL

        await eventually(is_decided, HOUR)
        story = f"seed {seed}: {body}\n{planned}\n{scene.refusals}"
        assert "CapacityUnknown" not in warnings(planned), story
        if scene.refusals:
            assert scene.refusals[0] in blockers(planned), story
        else:
            assert blockers(planned) == [], story
            await reply.succeeds()
        return scene.kind, next(iter(scene.refusals), "fits")


@pytest.mark.parametrize(
    "seeds", [35, pytest.param(1000, marks=[pytest.mark.slow, pytest.mark.timeout(1800)])]
)
async def test_a_plan_blocks_exactly_what_aks_then_refuses(seeds):
    outcomes = Counter([await outcome_of(seed) for seed in range(seeds)])

    print(sorted(outcomes.items()))
    assert {outcome for _, outcome in outcomes} == {"fits", QUOTA, ADDRESSES}
    assert seeds < 500 or len(outcomes) == 3 * len(KINDS)
