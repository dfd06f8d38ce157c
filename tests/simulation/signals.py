"""A policy's gate that fails now and then, a receiver that is often down, and their promises."""

import asyncio
import json
from random import Random

from shared.providers.transport import RawReply
from tests.simulation.sites import public_name
from tools.simulator.kubernetes.facts import node_of

SHARE_WITH_GATE, SHARE_WITH_RECEIVER = 0.35, 0.2
GATE_URL, RECEIVER_URL = "http://127.0.0.1:1/gate", "http://127.0.0.1:1/events"  # Only names.
ENDINGS = ["succeeded", "failed", "canceled"]
HANGS = 0


class Signals:
    def __init__(self, seed, has_pods):
        # Its own draws, so that a seed without either runs as it would without this.
        self._random = random = Random(f"signals {seed}")
        self._has_gate = has_pods and random.random() < SHARE_WITH_GATE
        self._has_receiver = random.random() < SHARE_WITH_RECEIVER
        self._trouble = random.choice((0.1, 0.3, 0.5))
        self._failures = {}  # By operation: the message of each since its last pass.
        self._passed, self._told = set(), set()
        self.settings = {"endpoints": {"checks": {"url": GATE_URL}, "bus": {"url": RECEIVER_URL}}}
        if self._has_gate:
            gate = {"name": "smoke", "webhook": {"endpoint": "checks"}, "timeoutSeconds": 5}
            gate |= {"intervalSeconds": random.choice((1, 10)), "failures": random.randint(1, 4)}
            self.settings["policies"] = [{"gates": [gate]}]
        if self._has_receiver:
            on = ["started", "paused", *ENDINGS]
            self.settings["notify"] = [{"endpoint": "bus", "format": "cloudevents", "on": on}]

    def watch(self, world):
        self._world = world
        world.deployment.endpoint = self._answer
        if self._has_gate:
            world.site.kubernetes.before_eviction.append(self._evicts)

    def calm(self):
        self._trouble = 0

    def pods_are_at_stake(self, operations, pool):
        """The backend has taken a removal that these asked for. No consent lifts a policy."""
        holds = not self._has_gate or any(op["id"] in self._passed for op in operations)
        self._world.referee.require(holds, "gates hold", f"{pool} lost machines with no pass")

    async def audit(self):
        deployment, require = self._world.deployment, self._world.referee.require
        for op in deployment.operations() if self._has_gate else ():
            if op["status"] == "Succeeded" and op["gates"]["batch"]:
                require(not self._is_failing(op), "gates hold", f"{op['id']} ended on a failure")
        if self._has_receiver:
            ended = [op for op in deployment.operations() if op["endTime"]]
            owed = {(op["id"], op["status"].lower()) for op in ended}
            await deployment.until(lambda: owed <= self._told, 3600)
            require(owed <= self._told, "every end is told", f"{owed - self._told}")

    async def _answer(self, url, headers, body):
        asked, random = json.loads(body), self._random
        is_troubled = random.random() < self._trouble
        if url == RECEIVER_URL:
            if not is_troubled:
                self._told.add((asked["data"]["name"], asked["type"].rpartition(".")[2]))
            return RawReply(503 if is_troubled else 204, {}, b"")
        id = asked["operation"].rpartition("/")[2]
        is_troubled &= asked["stage"] == "Batch" or random.random() < 0.3
        status = random.choice((409, 409, 409, 202, 500, HANGS)) if is_troubled else 200
        message = f"answer {random.getrandbits(32)}"
        self._world.deployment.note(f"gate of {id}, batch {asked['batch']}: {status}, {message}")
        if status == HANGS:
            await asyncio.Event().wait()
        elif status == 409:
            self._world.storm.struck["gate fails"] += 1
            self._failures.setdefault(id, set()).add(message)
        elif status == 200:
            self._failures.pop(id, None)
            self._passed.add(id)
        return RawReply(status, {}, json.dumps({"message": message}).encode())

    def _is_failing(self, operation):
        """A failure counts once it is stored: a worker may die with one in its hands."""
        record = operation["gates"]["records"].get("smoke")
        history = [point["state"] for point in record["latest"]["history"]] if record else []
        decided = [state for state in history if state != "NoAnswer"]
        return decided[-1:] == ["Failing"] and operation["id"] in self._failures

    def _is_orphan(self, pod):
        """Its workload was deleted while we had it released, and would have taken it along."""
        owner = pod["metadata"].get("annotations", {}).get("poolwright/released")
        replica_sets = self._world.site.kubernetes.objects("ReplicaSet")
        return owner and all(each["metadata"]["name"] != owner for each in replica_sets)

    def _evicts(self, name):
        pods = self._world.site.kubernetes.objects("Pod")
        pod = next((pod for pod in pods if pod["metadata"]["name"] == name), None)
        if pod and self._is_orphan(pod):
            return
        node = pod and node_of(pod)
        pools = self._world.site.cluster.pools.values()
        pool = next((each.name for each in pools if node in each.machines), "")
        movers = [
            op
            for op in self._world.open(public_name(pool))
            if op["status"] == "InProgress" and op["rollout"]
        ]
        is_held = movers and all(
            self._is_failing(op) and not op["rollout"]["undo"] for op in movers
        )
        self._world.referee.require(
            not is_held, "gates hold", f"{name} was evicted on a failing gate"
        )
