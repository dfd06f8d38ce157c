"""The requests of one pool's owner, who sends each again until it is answered, as an SDK does."""

import asyncio
import json
from dataclasses import dataclass

from tests.simulation.sites import SIZES
from tests.simulation.stacks import LARGEST_POOL, LARGEST_SIZE
from tests.simulation.storm import POLL_SECONDS

PAUSES = (0, 0, 1, 5, 20, 45, 90, 200)
WINDOW_EVERY = 4  # Minutes.
WINDOW = {"cron": f"*/{WINDOW_EVERY} * * * *", "minutes": 1}
SHARE_UNDRAINED = 0.2
SHARE_DELETED_UNDRAINED = 0.5  # Without that, most would be blocked.


@dataclass
class Wish:
    """What one request asks of the pool."""

    name: str
    serial: int | None = None
    count: int | None = None
    bounds: tuple[int, int] | None = None
    vm_size: str | None = None
    tag: str | None = None
    at_most: int | None = None  # Of a shrink: the machines to keep,
    machine: str | None = None  # or the one to remove.
    keeps_name: bool = False
    max_surge: int | str | None = None
    power: str | None = None
    is_undrained: bool = False
    has_rollout: bool = False

    @property
    def is_more_than_a_size(self):
        return bool(self.serial or self.vm_size)


class Caller:
    def __init__(self, world, pool):
        self.pool = pool
        self.wishes = {}  # By correlation id, which the operation shows.
        self.accepted = []  # The ids of operations.
        self.share_with_canary = 0.1
        self._world, self._site, self._random = world, world.site, world.random
        self._path = world.site.path(pool)
        self._last_write = None

    async def make(self, requests, pauses=PAUSES):
        for request in requests:
            await getattr(self, request)()
            await asyncio.sleep(self._random.choice(pauses) * self._random.uniform(0.5, 1))

    async def put(self):
        wish = Wish("put", serial=len(self.wishes) + 1, count=self._random.randint(1, 3))
        await self._write("PUT", wish, self._site.required)

    async def label(self):
        await self._write("PATCH", Wish("label", serial=len(self.wishes) + 1))

    async def tag(self):
        wish = Wish("tag", tag=str(len(self.wishes) + 1))
        await self._send("PATCH", self._path, wish, self._site.tagged({"owner": wish.tag}))

    async def scale(self):
        await self._resize(1, max(3, self._world.first_size))

    async def failing_scale(self):
        await self._world.outsiders.break_next_operation(self.pool)
        await self.scale()

    async def grow(self):
        await self._resize(self._world.first_size + 1, LARGEST_SIZE)

    async def lower(self):
        """A plain write of a count or a maximum that is mostly below the pool's size."""
        most = self._random.randint(1, max(1, self._world.first_size - 1))
        wish = Wish("lower", bounds=(1, most)) if self._world.bounds else Wish("lower", count=most)
        if self._random.random() < 0.25:
            wish.serial = len(self.wishes) + 1
        await self._write("PATCH", self._maybe_undrained(wish))

    async def delete_machines(self):
        if machines := self._machines():
            wish = self._maybe_undrained(
                Wish("delete machines", machine=self._random.choice(machines))
            )
            body = {"machineNames": [wish.machine]}
            await self._send("POST", f"{self._path}/deleteMachines", wish, body)

    async def stop(self):
        await self._write("PATCH", self._maybe_undrained(Wish("stop", power="Stopped")))

    async def start(self):
        await self._write("PATCH", Wish("start", power="Running"))

    async def again(self):
        """A job that is run twice."""
        if self._last_write:
            await self._send(*self._last_write)

    async def delete(self, name="delete", share=SHARE_DELETED_UNDRAINED):
        reply = await self._send("DELETE", self._path, self._maybe_undrained(Wish(name), share))
        if reply.status == 204:
            self._world.referee.told_there_is_no(self.pool)

    async def drained_delete(self):
        await self.delete(share=0)

    async def tear_down(self):
        await self.delete(share=1)

    async def refused_delete(self):
        """The hazards see to that, as they do for the next."""
        await self.delete("refused delete")

    async def failing_delete(self):
        await self.delete("failing delete")

    async def replace(self):
        rollout = self._rollout() | {
            "retainSeconds": self._random.choice((0, 120, 120, 600, None)),
            "keepName": self._random.random() < 0.15,
        }
        wish = Wish("replace", vm_size=self._random.choice(SIZES[1:]))
        wish.keeps_name = rollout["keepName"]
        wish.max_surge = rollout["maxSurge"] = self._world.surges.draw()
        if self._world.is_stacked and not self._world.bounds and self._random.random() < 0.15:
            wish.count = self._random.randint(1, LARGEST_POOL)
        await self._write("PATCH", wish, rollout=rollout)

    async def rolling_update(self):
        body = {"force": True, "maxSurge": self._random.randint(0, 2), "rollout": self._rollout()}
        await self._post("rollingUpdate", body)

    async def shrink(self):
        machines = self._machines()
        if machines and self._random.random() < 0.3:
            wish = Wish("shrink", machine=self._random.choice(machines))
            body = {"instances": [wish.machine]}
        else:
            counts = (0, 1, 1, 1, 2, *range(2, self._world.first_size))
            wish = Wish("shrink", at_most=self._random.choice(counts))
            body = {"count": wish.at_most}
        await self._send("POST", f"{self._path}/shrink", wish, body | {"rollout": self._rollout()})

    async def retire(self):
        retain = {"retainSeconds": self._random.choice((0, 120, 120, 600, None))}
        await self._post("retire", {"rollout": self._rollout() | retain})

    async def rollback(self):
        if (reply := await self._post("rollback")).operation:
            self._world.referee.rollback_accepted(reply.operation)

    async def prune(self):
        await self._post("prune")

    async def release(self):
        await self._post("release")

    async def abort(self):
        await self._post("abort")

    async def cancel(self):
        await self._order_recent("cancel")

    async def pause(self):
        await self._order_recent("pause")

    async def resume(self):
        await self._order_recent("resume")

    async def read(self):
        await self._send("GET", self._random.choice((self._path, self._site.path())), Wish("read"))

    async def wait(self):
        """For the pool's operations to end, though not for ever."""
        await self._world.deployment.until(lambda: not self._world.running(self.pool), 400)

    async def order(self, operation, name):
        path = f"{self._site.cluster.id}/operations/{operation}/{name}"
        await self._send("POST", path, Wish(name))

    def _machines(self):
        pools = map(self._site.cluster.pools.get, self._site.family(self.pool))
        return [machine for pool in pools for machine in pool.machines]

    def _maybe_undrained(self, wish, share=SHARE_UNDRAINED):
        wish.is_undrained = self._random.random() < share
        return wish

    def _rollout(self):
        return {
            "batchSize": self._random.choice((1, "100%")),
            "batchSoakSeconds": self._random.choice((0, 0, 5)),
            "healthTimeoutSeconds": 40,
            "drainTimeoutSeconds": 60,
            "finishSeconds": 30,
            "pauseAfterCanary": self._random.random() < self.share_with_canary,
            "onFailure": self._random.choice(("rollback", "rollback", "pause")),
            "window": WINDOW if self._random.random() < 0.15 else None,
            **self._world.workloads.settings(),
        }

    async def _order_recent(self, name):
        if self.accepted:
            await self.order(self._random.choice(self.accepted[-2:]), name)

    async def _resize(self, least, most):
        if self._world.bounds:
            wish = Wish("scale", bounds=(1, self._random.randint(LARGEST_POOL, LARGEST_SIZE)))
        else:
            wish = Wish("scale", count=self._random.randint(least, most))
        await self._write("PATCH", wish)

    async def _post(self, action, body=None):
        return await self._send("POST", f"{self._path}/{action}", Wish(action), body)

    async def _write(self, method, wish, required=None, **members):
        site, properties = self._site, dict(required or {})
        properties |= site.serial(wish.serial) if wish.serial else {}
        properties |= site.count(wish.count) if wish.count else {}
        properties |= site.bounds(*wish.bounds) if wish.bounds else {}
        properties |= site.vm_size(wish.vm_size) if wish.vm_size else {}
        properties |= {"powerState": {"code": wish.power}} if wish.power else {}
        if not members and self._random.random() < 0.1:
            members = {"rollout": {"window": WINDOW}}
        self._last_write = method, self._path, wish, {"properties": properties, **members}
        await self._send(*self._last_write)

    async def _send(self, method, path, wish, body=None):
        deployment, id = self._world.deployment, f"{self.pool}-{len(self.wishes) + 1}"
        self.wishes[id] = wish
        headers = {"x-ms-client-request-id": id, "x-ms-correlation-request-id": id}
        headers |= {"Poolwright-Accept": "Undrained"} if wish.is_undrained else {}
        wish.has_rollout, what = "rollout" in (body or ()), wish.name
        what += " (Undrained)" if wish.is_undrained else ""
        while True:
            deployment.note(f"caller {id}: {what} {json.dumps(body) if body else ''}")
            reply = await deployment.send(method, path, body, headers)
            if reply and reply.status not in (429, 503):
                break
            await asyncio.sleep(self._random.uniform(0.1, POLL_SECONDS / 2))
        error = reply.body["error"]["message"] if reply.status >= 400 else ""
        deployment.note(f"caller {id}: {reply.status} {reply.operation or error}")
        self._world.referee.answered(id, reply)
        if reply.operation:
            self.accepted.append(reply.operation)
        return reply
