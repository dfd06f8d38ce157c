"""One seed's run: a cluster, its callers and a storm; then the calm, and the audit."""

import asyncio
import logging
from collections import Counter
from dataclasses import dataclass
from random import Random
from unittest.mock import patch

from tests.simulation import stacks, virtual_time
from tests.simulation.audit import audit
from tests.simulation.budgets import Budgets
from tests.simulation.callers import Caller
from tests.simulation.capacity import with_removals
from tests.simulation.coverage import Reached
from tests.simulation.deployment import Deployment
from tests.simulation.fleets import FleetWorld
from tests.simulation.hazards import Hazards
from tests.simulation.ledger import Ledger
from tests.simulation.obstacles import Obstacles
from tests.simulation.outsiders import Outsiders
from tests.simulation.referee import Referee
from tests.simulation.signals import Signals
from tests.simulation.sites import TIER, AksSite, AroSite, WatchedKubernetes, is_paused
from tests.simulation.storm import LEASE_SECONDS, POLL_SECONDS, Storm
from tests.simulation.surges import Surges
from tests.simulation.workloads import Workloads
from tools.simulator import Simulator
from tools.simulator.kubernetes import manifests

FLEET_EVERY = 13  # Seeds.
SHARE_WITH_PODS = 0.5
SHARE_LEFT_TO_END = 0.5
SHARE_CALM_MOVE = 0.2  # In a storm, few leave a retained revision while its obstacles still wait.
SHARE_MADE_AGAIN = 0.2
SHARE_SLOW, SLOW_SECONDS = 0.08, 300  # So slow that a write takes over a lease to show.
PATIENCE_SECONDS = 3600  # Below the engine's own deadline, so that this cannot be what ends one.
MOST_ROUNDS = 20  # As many as a queue holds.
# What the operator does about a pause. The last two are only for a rollout with no way back.
ORDERS = ("resume", "resume", "cancel", "resume", "cancel", "resume", "release", "tear_down")
# A name that stands twice is twice as likely.
PLAIN = ["put", "put", "label", "label", "scale", "delete", "cancel", "read", "tag", "again"]
WITH_PODS = [
    *("replace", "rollback", "rollback", "prune", "cancel", "cancel", "pause", "resume"),
    *("scale", "scale", "label", "delete", "read", "wait", "wait", "wait", "tag", "release"),
    *("again", "lower"),
]


@dataclass(frozen=True)
class Result:
    seed: int
    broken: list[tuple[str, str]]  # Each promise, and how.
    trace: list[str]
    reached: Counter  # See coverage.py.
    endings: Counter


def simulate(seed):
    async def main():
        world, reached = (World if seed % FLEET_EVERY else FleetWorld)(seed), Reached()
        reached.watch(world.deployment.database)
        broken, endings = await world.run()
        reached.update({("fault", name): count for name, count in world.storm.struck.items()})
        return Result(seed, broken, list(world.deployment.trace), Counter(reached), endings)

    return virtual_time.run(main())


class World:
    def __init__(self, seed):
        self.seed, self.random = seed, Random(seed)
        random = self.random
        simulator = Simulator(seconds=random.choice((0, 5, 25)), clock=virtual_time.epoch)
        has_pods = random.random() < SHARE_WITH_PODS
        kubernetes = WatchedKubernetes(random.choice((0.5, 4))) if has_pods else None
        self.site = random.choice((AksSite, AroSite))(simulator, kubernetes)
        self.storm = Storm(Random(random.getrandbits(64)))
        cluster = self.site.cluster
        self.signals = Signals(seed, has_pods)
        self.deployment = Deployment(
            simulator,
            weather=self.storm,
            seed=random.getrandbits(64),
            instances=random.randint(2, 3),
            poll_seconds=POLL_SECONDS,
            lease_seconds=LEASE_SECONDS,
            kubeconfigs={cluster.id: kubernetes.kubeconfig()} if kubernetes else {},
            **self.signals.settings,
        )
        self.deployment.kubernetes[cluster.id.lower()] = kubernetes
        self.bounds = (1, 4) if has_pods and random.random() < 0.4 else None
        self.is_stacked = has_pods and random.random() < stacks.SHARE
        sizes = (2, stacks.LARGEST_POOL) if self.is_stacked else (1, 2)
        self.first_size = random.randint(*sizes)
        self.callers, self.surges = [], Surges(self)
        self.ledger, self.budgets, self.referee = Ledger(self), Budgets(self), Referee(self)
        self.outsiders, self.hazards = Outsiders(self), Hazards(self)
        self.obstacles, self.workloads = Obstacles(self), Workloads(self)
        self.signals.watch(self)

    def open(self, pool=None):
        operations = self.deployment.operations()
        return [op for op in operations if op["open"] and pool in (None, op["pool"])]

    def running(self, pool=None):
        """Open operations that are neither paused, nor queued behind one that is."""
        paused = {op["pool"] for op in self._paused() if op["kind"] != "Prune"}
        return [op for op in self.open(pool) if not is_paused(op) and op["pool"] not in paused]

    def revisions(self, pool):
        record = self.deployment.database.find(self.site.cluster.id.lower(), f"pool:{pool}")
        return record.body["revisions"] if record else []

    def wish_of(self, operation):
        return self._caller_of(operation).wishes[operation["correlationId"]]

    async def run(self):
        asyncio.get_running_loop().set_exception_handler(self._unhandled)
        logger = logging.getLogger("poolwright")
        with patch.multiple(logger, handlers=[self.referee], propagate=False):
            self.deployment.start()
            usual_seconds = self.site.cluster.seconds
            if self.random.random() < SHARE_SLOW:
                self.site.cluster.seconds = SLOW_SECONDS
                self.storm.struck["slow backend"] += 1
            actors = self._with_pods() if self.site.kubernetes else self._plain()
            await asyncio.gather(*actors, self.outsiders.meddle())
            await self.deployment.until(lambda: not self.running(), self.random.choice((0, 300)))
            self.storm.stop()
            self.signals.calm()
            self.site.cluster.seconds = usual_seconds
            self.deployment.note("the faults stop")
            if not self.referee.broken and await self._settle():
                await self.signals.audit()
                await audit(self)
                if self.revisions("web") and self.random.random() < SHARE_MADE_AGAIN:
                    await self._lose_the_cluster()
        provider, operations = self.site.provider, self.deployment.operations()
        endings = Counter((provider, op["kind"], op["status"]) for op in operations)
        return list(self.referee.broken), endings

    def _plain(self):
        random = self.random
        choices = PLAIN + (["abort"] if self.site.provider == "aks" else [])
        for pool in ("web", "jobs")[: random.choice((1, 1, 2))]:
            requests = random.choices(choices, k=random.randint(2, 5))
            if random.random() < 0.4:
                self.site.add_pool(pool, 2)
            else:
                requests[0] = "put"
            yield self._caller(pool).make(requests)

    def _with_pods(self):
        random, kubernetes = self.random, self.site.kubernetes
        moves = ["replace", "replace"] + (["rolling_update"] * (self.site.provider == "aks"))
        self.site.add_pool("web", self.first_size, self.bounds)
        replicas = self.budgets.replicas["shop"] = random.randint(2, 3)
        app = manifests.deployment("shop", replicas, node_selector=TIER)
        kubernetes.place(app, list(self.site.cluster.pools["web"].machines))
        if random.random() < 0.6:
            kubernetes.apply(manifests.budget("shop", max_unavailable=1))
        if random.random() < 0.25:
            self.outsiders.spoil_new_nodes()
        yield from self.workloads.draw()
        if self.is_stacked:
            yield from self._stacked()
            return
        if random.random() < 0.6:
            yield self.outsiders.reuse_retained_node()
        requests = [random.choice(moves), *random.choices(WITH_PODS, k=random.randint(1, 4))]
        if random.random() < SHARE_LEFT_TO_END:  # Or few would reach what comes after a move.
            requests.insert(1, "wait")
        yield from self.obstacles.draw()
        if random.random() < SHARE_CALM_MOVE:
            self.storm.stop()
            self.site.add_pool("spare", 2)
            requests[:1] = [random.choice(("replace", "retire")), "wait"]
        else:
            requests = with_removals(self, requests)
        yield (caller := self._caller("web")).make(requests)
        yield from self.hazards.draw(caller)
        if random.random() < 0.2:  # A second pool, which competes for the turn to drain.
            self.site.add_pool("jobs", 1, self.bounds)
            yield self._caller("jobs").make([random.choice(moves), random.choice(WITH_PODS)])

    def _stacked(self):
        yield stacks.stack(self, caller := self._caller("web"))
        if self.random.random() < stacks.SHARE_CALM:
            self.storm.stop()
        elif self.random.random() < 0.5:
            yield from self.obstacles.draw()
            yield from self.hazards.draw(caller)

    async def _settle(self):
        """Wait for the end, then act as an operator would on whatever has paused."""
        if not await self._quiet(lambda op: op["kind"] != "Prune"):
            return False
        self.referee.check_paused_shrinks()
        if self.site.kubernetes:
            self.site.kubernetes.never_ready_on = None
        for order in ORDERS[self.random.choice((0, 0, 2)) :]:  # Some cancel at once.
            if not await self._quiet(lambda op: True):
                return False
            await self.workloads.check_none_is_released()
            self.workloads.clear()
            self.hazards.clear()
            self.obstacles.clear()
            await self._order_paused(order)
        await self._await_stalled_workers()
        if not await self._quiet(lambda op: True):
            return False
        await self.workloads.check_none_is_released()
        for op in self.open():
            detail = f"{op['kind']} {op['id']} stays open: {op['waitingFor']}"
            self.referee.require(False, "ends or pauses", detail)
        return not self.open()

    async def _order_paused(self, order):
        """Each that was queued behind one may pause in its turn, and gets the same order."""
        ordered = set()
        for _ in range(MOST_ROUNDS):  # A release that fails schedules a prune, which may pause.
            if not (paused := [op for op in self._paused() if op["id"] not in ordered]):
                return
            for operation in paused:
                ordered.add(operation["id"])
                caller = self._caller_of(operation)
                if order in ("resume", "cancel"):
                    await caller.order(operation["id"], order)
                elif self._has_no_way_back(caller.pool):
                    await getattr(caller, order)()
            await self.deployment.until(lambda: not self.running(), PATIENCE_SECONDS)

    def _has_no_way_back(self, pool):
        """Someone has deleted one of its revisions, or the backend has half deleted one."""
        broken = self.referee.lost.keys() | self.referee.half_deleted
        return any(revision["name"] in broken for revision in self.revisions(pool))

    async def _lose_the_cluster(self):
        if self.random.random() < 0.5:  # With an operation open.
            await self.callers[0].make(["replace"], pauses=(0, 10, 40))
        await self.hazards.make_cluster_again()

    async def _await_stalled_workers(self):
        last = max(instance.frozen_until for instance in self.deployment.instances)
        await asyncio.sleep(max(0, last - virtual_time.seconds()) + LEASE_SECONDS)

    async def _quiet(self, matters):
        def owed():
            ended = [op for op in self.deployment.operations() if not op["open"] and op["dueAt"]]
            return [op for op in self.running() + ended if matters(op)]

        # Each has its hour: one with no `rollout` may take the default drain timeout, in its turn.
        while owed():
            waited_for = {op["id"] for op in owed() if op["open"]}
            await self.deployment.until(lambda: not owed(), PATIENCE_SECONDS)
            if not any(
                op["id"] in waited_for and not op["open"] for op in self.deployment.operations()
            ):
                break
        for op in owed():
            detail = f"{op['kind']} {op['id']} is {op['status']}: {op['waitingFor']}"
            self.referee.require(False, "ends or pauses", detail)
        return not owed()

    def _paused(self):
        return [op for op in self.open() if is_paused(op)]

    def _caller(self, pool):
        self.ledger.start(pool)
        self.callers.append(Caller(self, pool))
        return self.callers[-1]

    def _caller_of(self, operation):
        return next(caller for caller in self.callers if caller.pool == operation["pool"])

    def _unhandled(self, loop, context):
        error = context.get("exception")
        is_injected = type(error).__name__ in ("StoreUnavailable", "CancelledError")
        self.referee.require(is_injected, "no fault", f"{context['message']}: {error!r}")
