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
from tools.cli.dialects import AKS, ARO
from tools.simulator.kubernetes import Kubernetes, manifests

pytestmark = pytest.mark.virtual_time

WAYS = ("api", "command_line", "saved_plan", "console", "fleet")
SETTINGS = ("vmSize", "osDiskSizeGB", "tags", "nodeLabels", "minCount", "maxCount")
AS_ON_AKS = {
    "platform.vmSize": "vmSize",
    "platform.osDisk.sizeGiB": "osDiskSizeGB",
    "labels": "nodeLabels",
    "replicas": "count",
    "autoScaling.min": "minCount",
    "autoScaling.max": "maxCount",
}
BUDGET_REFILLS = 30
PAUSES = QUICK | {"pauseAfterCanary": True, "retainSeconds": None}
KEPT = QUICK | {"retainSeconds": None}


def change(options, form, rollout=None, **body):
    body |= {"rollout": rollout} if rollout else {}
    return Request("PATCH", body, f"pools update web {options}", form)


def requests(dialect, *, autoscales):
    bigger = f"--vm-size {BIGGER} --soak 0 --retain forever"
    form = {"vm_size": BIGGER, "soak": "0", "retain": "forever"}
    labels = {"colour": "red"} | (TIER if dialect is ARO else {})  # Its list is sent whole.
    yield change("--tag ours=1", {"tag": "ours=1"}, **dialect.body(tags={"ours": "1"}))
    yield change("--label colour=red", {"label": "colour=red"}, **dialect.body(labels=labels))
    yield change(bigger, form, KEPT, **dialect.body(vm_size=BIGGER))
    for count in () if autoscales else (2, 4, 6):
        sized = {"replicas" if dialect is ARO else "count": count}
        yield change(f"--count {count}", {"count": str(count)}, properties=sized)
    yield Request("retire", {"rollout": KEPT}, "pools retire web --soak 0 --retain forever", {})
    yield Request("rollback", form={})  # A script's is not planned.
    yield Request("DELETE", command="pools delete web")
    if dialect is AKS:
        shrink = "pools shrink web --count 2 --soak 0"
        yield Request("shrink", {"count": 2, "rollout": QUICK}, shrink, {"count": 2})
        update = "instances update web --force --soak 0"
        yield Request("rollingUpdate", {"force": True, "rollout": QUICK}, update)
    elif autoscales:
        bounds = {"autoScaling": {"min": 1, "max": 3}}
        yield change("--max-count 3", {"max_count": "3"}, properties=bounds)


def resizes(request):
    return any(word in str(request.body) for word in ("count", "replicas", "autoScaling"))


def bears_on(request, outside):
    stated = str(request.body)
    if outside in ("tag", "label"):
        return outside in stated.lower()
    if outside in ("grows", "autoscaler"):
        return resizes(request) or request.verb == "rollingUpdate"
    is_of_revisions = request.verb in ("retire", "rollback", "DELETE")
    return is_of_revisions or (outside == "cancels" and resizes(request))


class Twin(Shop):
    """On AKS."""

    dialect, ahead = AKS, None

    @classmethod
    async def make(cls, world, name, *, autoscales):
        nodes = Kubernetes(clock=virtual_time.epoch, identity=int(name == "ours"))
        add = world.add_aks if cls.dialect is AKS else world.add_aro
        twin = cls(world, None, add(name, nodes=nodes))
        twin.pools.add_existing("web", 4, **twin.labelled())
        twin.pools.add_existing("spare", 2, **twin.labelled())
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
        has = await self.settings(revision["name"])
        for marked in ("tags", "nodeLabels"):
            has[marked] = {
                k: v for k, v in (has.get(marked) or {}).items() if "poolwright" not in k
            }
        settings = {name: has.get(name) or None for name in SETTINGS}
        machines = self.machines(revision["name"])
        return settings | {
            "count": len(machines),
            "ordinals": sorted(name[-5:] for name in machines),
            "revision": revision["number"],
            "pools": self.backend_pools(),
        }

    async def settings(self, pool):
        return dict(self.cluster.pool_body(pool)["properties"])

    async def new_disks(self, size, rollout):
        disks = self.dialect.body(os_disk_size=size)["properties"]
        return await self.pools.patch("web", rollout=rollout, **disks)

    async def shrink(self):
        return await self.post("shrink", PAUSES, count=3)

    async def open(self, kind):
        if kind == "replaced":
            await (await self.new_disks(140, KEPT)).succeeds(HOUR)
        elif kind:
            self.ahead = await (self.shrink() if kind == "shrink" else self.new_disks(150, PAUSES))
            await self.ahead.pauses()

    async def tag(self, pool):
        tags = self.cluster.pools[pool].fields.get("tags") or {}
        self.cluster.edit_pool(pool, tags=tags | {"theirs": "1"})

    async def meet(self, outside):
        pool = (await self.serving())["name"]
        match outside:
            case "grows":
                self.cluster.edit_pool(pool, **{self.pools.size_field: 7})
            case "autoscaler":
                self.cluster.add_machine(pool)
            case "tag":
                await self.tag(pool)
            case "label":
                (field,) = self.labelled()
                self.cluster.edit_pool(pool, **{field: TIER | {"colour": "blue"}})
            case "replaces":
                await (await self.new_disks(160, KEPT)).succeeds(HOUR)
            case "cancels":
                await self.ahead.order("cancel")
                await self.ahead.ended(HOUR)

    async def settle(self):
        if self.ahead:
            await self.ahead.order("resume")
        await self.all_ended(4 * HOUR)


class HostedTwin(Twin):
    """On ARO HCP, whose backend holds no tags and cannot delete a named machine."""

    dialect = ARO

    async def settings(self, pool):
        body, (low, high) = self.cluster.pool_body(pool), self.bounds(pool) or (None, None)
        return {
            "vmSize": body["azure_node_pool"]["vm_size"],
            "osDiskSizeGB": body["azure_node_pool"]["os_disk"]["size_gibibytes"],
            "tags": (await self.pools.get("web")).body.get("tags"),
            "nodeLabels": body.get("labels"),
            "minCount": low,
            "maxCount": high,
        }

    async def shrink(self):
        size = self.autoscaling(1, 4) if self.bounds("web") else {"replicas": 3}
        return await self.pools.patch("web", rollout=PAUSES | {"force": True}, **size)

    async def tag(self, pool):
        body = {"tags": {"theirs": "1"}}
        await (await self.pools.client.send("PATCH", self.pools.path("web"), body)).succeeds(HOUR)


def changes_in(plan):
    """From each setting, under AKS's name and in its form, to its two values."""
    found = {}
    for each in plan["changes"]:
        path, ends = each["path"].removeprefix("properties."), (each["from"], each["to"])
        if path == "labels":
            ends = tuple({label["key"]: label["value"] for label in end or ()} for end in ends)
        found[AS_ON_AKS.get(path, path)] = ends
    return found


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
    was, to = (pairs({n: ends[end] for n, ends in changes_in(plan).items()}) for end in (0, 1))
    before, after = (pairs({n: f[n] for n in (*SETTINGS, "count")}) for f in (without, got))
    shown = {key: (was.get(key), to.get(key)) for key in was | to}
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
    kind = (Twin, HostedTwin)[seed % 2]
    every = requests(kind.dialect, autoscales=autoscales)
    request = random.choice([each for each in every if way in Ways.that_can(each)])
    past = ["replaced", "replacement"] if request.verb == "rollback" else [None, None, "shrink"]
    ahead = random.choice([*past, "replaced", "replacement"])
    is_open = ahead in ("shrink", "replacement")
    changes = ["cancels", "cancels"] if is_open else ["replaces", "tag"]
    # A replacement has copied its pool, so it would lose what is edited in the backend meanwhile.
    is_copied = ahead == "replacement" or (is_open and kind is HostedTwin)
    changes += [] if is_copied else ["tag", "label"]
    changes += [] if is_open else ["autoscaler" if autoscales else "grows"] * 2
    # Most changes have nothing to do with most requests, and would test little.
    telling = [each for each in changes if bears_on(request, each)]
    outside = random.choice(telling if telling and random.random() < 0.6 else [None, *changes])
    jumps_the_queue = request.verb in ("rollback", "DELETE") or resizes(request)
    is_late = (
        is_open and random.random() < 0.5 and (request.verb == "shrink" or not jumps_the_queue)
    )
    print(
        seed,
        kind.dialect.title,
        way,
        request.verb,
        request.body,
        autoscales,
        ahead,
        outside,
        is_late,
    )

    twins = [await kind.make(world, name, autoscales=autoscales) for name in ("ours", "other")]
    hosted = [twin.cluster for twin in twins if kind is HostedTwin]
    await world.start(poll_seconds=20, kubeconfigs={c.id: c.nodes.kubeconfig() for c in hosted})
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
        before, after = changes_in(plan).get("count", (0, 0))
        grows = after > before
        went_ahead = is_open and (grows or request.verb == "DELETE")
        assert_as_planned(plan, without, got, autoscales=autoscales, went_ahead=went_ahead)


@pytest.mark.parametrize("seed", range(15))
async def test_a_request_does_what_its_plan_showed_or_nothing(seed, world, monkeypatch, tmp_path):
    await run_seed(seed, world, monkeypatch, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(15, 200))
async def test_so_it_does_for_many_more_seeds(seed, world, monkeypatch, tmp_path):
    await run_seed(seed, world, monkeypatch, tmp_path)
