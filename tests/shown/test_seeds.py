"""Whatever the way in, a request does exactly what its plan showed, or is PlanOutdated and nothing.

Two clusters meet the same open operations and the same outside change, and only one of them the
request. So the other tells what the request did, with no help from the code that planned it.
"""

import asyncio
from random import Random

import pytest

from tests.shown.ways import Request, Ways
from tests.simulation import virtual_time
from tests.support.client import TERMINAL
from tests.support.shop import BIGGER, QUICK, TIER, Shop
from tests.support.timing import HOUR
from tools.simulator.kubernetes import Kubernetes, manifests

pytestmark = pytest.mark.virtual_time

WAYS = ("api", "command_line", "saved_plan", "console", "fleet")
SETTINGS = ("vmSize", "maxPods", "tags", "nodeLabels", "minCount", "maxCount")
BUDGET_REFILLS = 30
PAUSES = QUICK | {"pauseAfterCanary": True, "retainSeconds": None}
KEPT = QUICK | {"retainSeconds": None}


def change(options, form, rollout=None, **properties):
    body = {"properties": properties} | ({"rollout": rollout} if rollout else {})
    return Request("PATCH", body, f"pools update web {options}", form)


def requests(*, autoscales):
    bigger = f"--vm-size {BIGGER} --soak 0 --retain forever"
    yield change("--tag ours=1", {"tag": "ours=1"}, tags={"ours": "1"})
    yield change("--label colour=red", {"label": "colour=red"}, nodeLabels={"colour": "red"})
    yield change(bigger, {"vm_size": BIGGER, "soak": "0", "retain": "forever"}, KEPT, vmSize=BIGGER)
    for count in () if autoscales else (2, 4, 6):
        yield change(f"--count {count}", {"count": str(count)}, count=count)
    shrink = "pools shrink web --count 2 --soak 0"
    yield Request("shrink", {"count": 2, "rollout": QUICK}, shrink, {"count": 2})
    yield Request("retire", {"rollout": KEPT}, "pools retire web --soak 0 --retain forever", {})
    update = "instances update web --force --soak 0"
    yield Request("rollingUpdate", {"force": True, "rollout": QUICK}, update)
    yield Request("rollback", form={})  # A script's is not planned.
    yield Request("DELETE", command="pools delete web")


def bears_on(request, outside):
    stated = str(request.body)
    if outside in ("tag", "label"):
        return outside in stated.lower()
    if outside in ("grows", "autoscaler"):
        return "count" in stated or request.verb == "rollingUpdate"
    is_of_revisions = request.verb in ("retire", "rollback", "DELETE")
    return is_of_revisions or (outside == "cancels" and "count" in stated)


class Twin(Shop):
    ahead = None

    @classmethod
    async def make(cls, world, name, *, autoscales):
        nodes = Kubernetes(clock=virtual_time.epoch, identity=int(name == "ours"))
        twin = cls(world, None, world.add_aks(name, nodes=nodes))
        twin.pools.add_existing("web", 4, nodeLabels=TIER)
        twin.pools.add_existing("spare", 2, nodeLabels=TIER)
        nodes.place(manifests.deployment("web", 4, node_selector=TIER), twin.machines())
        if autoscales:
            twin.autoscale(1, 9)
        return twin

    async def serving(self):
        revisions = (await self.pools.client.get(f"{self.pools.path('web')}/revisions")).body
        active = [each for each in revisions.get("value", ()) if each["state"] == "Active"]
        return active[0] if active else None

    async def facts(self):
        """From the backend."""
        if (revision := await self.serving()) is None:
            return {"pools": self.backend_pools()}
        pool = self.cluster.pool_body(revision["name"])["properties"]
        tags = {k: v for k, v in (pool.get("tags") or {}).items() if "poolwright" not in k}
        settings = {name: (pool | {"tags": tags}).get(name) or None for name in SETTINGS}
        machines = self.machines(revision["name"])
        return settings | {
            "count": len(machines),
            "ordinals": sorted(name.rpartition("vmss")[2] for name in machines),
            "revision": revision["number"],
            "pools": self.backend_pools(),
        }

    async def open(self, kind):
        if kind == "replaced":
            await (await self.pools.patch("web", maxPods=40, rollout=KEPT)).succeeds(HOUR)
            return
        if kind == "shrink":
            self.ahead = await self.post("shrink", PAUSES, count=3)
        elif kind:
            self.ahead = await self.pools.patch("web", maxPods=50, rollout=PAUSES)
        if self.ahead:
            await self.ahead.pauses()

    async def meet(self, outside):
        pool = (await self.serving())["name"]
        fields = self.cluster.pools[pool].fields
        match outside:
            case "grows":
                self.cluster.edit_pool(pool, count=7)
            case "autoscaler":
                self.cluster.add_machine(pool)
            case "tag":
                self.cluster.edit_pool(pool, tags=(fields.get("tags") or {}) | {"theirs": "1"})
            case "label":
                self.cluster.edit_pool(pool, nodeLabels=TIER | {"colour": "blue"})
            case "replaces":
                await (await self.pools.patch("web", maxPods=60, rollout=KEPT)).succeeds(HOUR)
            case "cancels":
                await self.ahead.order("cancel")
                await self.ahead.ended(HOUR)

    async def settle(self):
        if self.ahead:
            await self.ahead.order("resume")
        await self.all_ended(4 * HOUR)


def pairs(settings):
    """Labels and tags count key by key."""
    return {
        (name, key): each
        for name, value in settings.items()
        for key, each in (value.items() if isinstance(value, dict) else [(None, value)])
        if each is not None
    }


def assert_as_planned(plan, without, got, *, autoscales, went_ahead):
    action, removes = plan["action"], plan["removes"]
    if removes["pool"]:
        named = {each["number"] for each in removes["revisions"]}
        assert "revision" not in got
        assert without["revision"] in named or (action == "Delete" and went_ahead)
        assert (got["pools"] == ["spare"]) == (action == "Delete")
        return
    ends = {
        end: pairs({c["path"].removeprefix("properties."): c[end] for c in plan["changes"]})
        for end in ("from", "to")
    }
    before, after = (pairs({n: f[n] for n in (*SETTINGS, "count")}) for f in (without, got))
    shown = {k: (ends["from"].get(k), ends["to"].get(k)) for k in ends["from"] | ends["to"]}
    done = {key: (before.get(key), after.get(key)) for key in before | after}
    shown, done = ({k: v for k, v in each.items() if v[0] != v[1]} for each in (shown, done))
    count = ("count", None)
    if autoscales or went_ahead:  # How many it had is not promised, but how many it has is.
        done.pop(count, None)
        if asked := shown.pop(count, None):
            assert after[count] == asked[1]
    assert done == shown
    if action in ("Replace", "Rollback"):
        assert got["revision"] == plan["revision"] or got["revision"] > without["revision"]
        return
    assert (got["revision"], got["pools"]) == (without["revision"], without["pools"])
    if not (autoscales or went_ahead):
        assert len({*without["ordinals"]} - {*got["ordinals"]}) == removes["machines"]


async def ending_of(sent):
    """None for success."""
    if sent.fleet:
        await sent.fleet.until(lambda fleet: fleet["status"] in TERMINAL or fleet["paused"], HOUR)
        return (await sent.fleet.errors())[0]
    if sent.reply:
        return ((await sent.reply.ended()).get("error") or {}).get("code")
    return sent.refusal or "NotSent"


async def run_seed(seed, world, monkeypatch, folder):
    random, way = Random(seed), WAYS[seed % len(WAYS)]
    autoscales = random.random() < 0.25
    request = random.choice([r for r in requests(autoscales=autoscales) if way in Ways.that_can(r)])
    past = ["replaced", "replacement"] if request.verb == "rollback" else [None, None, "shrink"]
    ahead = random.choice([*past, "replaced", "replacement"])
    is_open = ahead in ("shrink", "replacement")
    changes = ["cancels", "cancels"] if is_open else ["replaces", "tag"]
    # A replacement has copied its pool, so it would lose what is edited in the backend meanwhile.
    changes += [] if ahead == "replacement" else ["tag", "label"]
    changes += [] if is_open else ["autoscaler" if autoscales else "grows"] * 2
    # Most changes have nothing to do with most requests, and would test little.
    telling = [each for each in changes if bears_on(request, each)]
    outside = random.choice(telling if telling and random.random() < 0.6 else [None, *changes])
    jumps_the_queue = request.verb in ("rollback", "DELETE") or "count" in str(request.body)
    is_late = (
        is_open and random.random() < 0.5 and (request.verb == "shrink" or not jumps_the_queue)
    )
    print(seed, way, request.verb, request.body, autoscales, ahead, outside, is_late)

    await world.start(poll_seconds=20)
    twins = [await Twin.make(world, name, autoscales=autoscales) for name in ("ours", "other")]
    await asyncio.gather(*(twin.open(ahead) for twin in twins))
    await asyncio.sleep(BUDGET_REFILLS)
    met = []

    async def meet():
        if outside and not met:
            met.extend(await asyncio.gather(*(twin.meet(outside) for twin in twins)))
            await asyncio.sleep(BUDGET_REFILLS)

    async def meanwhile():
        if not is_late:
            await meet()

    sent = await getattr(Ways(twins[0].pools, meanwhile, monkeypatch, folder), way)(request)
    await meet()
    await asyncio.gather(*(twin.settle() for twin in twins))
    ending = await ending_of(sent)
    got, without = [await twin.facts() for twin in twins]

    plan = sent.plan
    print(ending, plan["digest"], plan["changes"], plan["removes"], plan["blockers"])
    if ending == "NotSent":  # The console offers no button for these.
        assert plan["blockers"] or plan["action"] == "None"
    elif ending:
        assert ending == "PlanOutdated"
        assert outside not in (None, "autoscaler")
    if ending:
        assert got == without
    else:
        grows = any(
            c["path"] == "properties.count" and c["to"] > c["from"] for c in plan["changes"]
        )
        went_ahead = is_open and (grows or request.verb == "DELETE")
        assert_as_planned(plan, without, got, autoscales=autoscales, went_ahead=went_ahead)


@pytest.mark.parametrize("seed", range(15))
async def test_a_request_does_what_its_plan_showed_or_nothing(seed, world, monkeypatch, tmp_path):
    await run_seed(seed, world, monkeypatch, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(15, 200))
async def test_so_it_does_for_many_more_seeds(seed, world, monkeypatch, tmp_path):
    await run_seed(seed, world, monkeypatch, tmp_path)
