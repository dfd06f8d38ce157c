"""The promises that must hold at every moment, judged from the backend's and the cluster's side.

It calls no code of the engine's. The store only tells it what is open, and when that ends.
"""

import json
import logging
from collections import defaultdict
from datetime import datetime, timedelta

from tests.simulation.audit import check_release, check_size
from tests.simulation.callers import WINDOW, WINDOW_EVERY
from tests.simulation.sites import TERMINAL, is_deleting, is_paused, public_name
from tests.simulation.storm import LEASE_SECONDS, LONGEST_FLIGHT
from tests.simulation.success import shortfalls
from tests.simulation.virtual_time import seconds

REPEAT_WINDOW = timedelta(minutes=5)
INJECTED = ("StoreUnavailable", "Conflict")


class Referee(logging.Handler):
    def __init__(self, world):
        super().__init__(logging.ERROR)
        self.broken = []
        self._world, self._site, self._deployment = world, world.site, world.deployment
        self._seen = {}  # Each operation, as it last was.
        self._accepted_at = {}
        self._refused_at = {}  # By Delete and backend pool.
        self._last_write = {}
        self._fair_repeats = 0
        self.shows_late_at = {}  # By pool: when a write that the backend has held back shows.
        self._highest_serial = defaultdict(int)
        self._may_lose_pods = {}
        self._removals = {}  # By node: the backend's work that is removing it.
        self.lost = {}  # When each backend pool was deleted from outside.
        self.half_deleted = set()  # The backend has begun to delete these, and takes nothing else.
        self.has_lost_the_cluster = False
        self._deployment.backend = self._backend
        self._deployment.database.listeners.append(self._stored)
        if kubernetes := self._site.kubernetes:
            kubernetes.listeners.append(self._cluster_changed)
            kubernetes.before_removal = self._machine_goes

    def require(self, holds, promise, detail):
        if not holds:
            self.broken.append((promise, detail))
            self._deployment.note(f"BROKEN: {promise}: {detail}")

    def expect_a_repeat(self):
        """A write that failed unseen is rightly sent again."""
        self._fair_repeats += 1

    def edited_from_outside(self, pool):
        """If that undoes part of our last write, the write is rightly sent again."""
        *_, body = self._last_write.get(pool, [b""])
        if f'"{self._site.outsiders_field}"'.encode() in body:
            del self._last_write[pool]

    def deleted_from_outside(self, pool):
        self._may_lose_pods[pool] = True
        self._last_write.pop(pool, None)
        self.lost[pool] = seconds()

    def rollback_accepted(self, id):
        self._world.ledger.rollback_accepted(self._seen[id])

    def check_paused_shrinks(self):
        """Once all else is quiet, and before anyone resumes them."""
        for op in self._world.open():
            if op["kind"] == "Shrink" and is_paused(op):
                entry = self._world.ledger[op]
                holds = entry.is_stopping or not any(each.succeeded for each in entry.yields_to)
                self.require(holds, "stacks add up", f"an increase left Shrink {op['id']} paused")

    def emit(self, record):
        """The engine survives its own exceptions, which would otherwise hide them."""
        entry = json.loads(record.getMessage())
        if entry["event"] == "fault":
            self.require(entry["message"].startswith(INJECTED), "no fault", entry["traceback"])

    def answered(self, request, reply):
        self.require(reply.status < 500, "no fault", f"{request} got {reply.status}")
        if reply.operation:
            self.require(reply.operation in self._seen, "accepted is stored", request)

    def told_there_is_no(self, pool):
        left = self._site.family(pool) + [op["id"] for op in self._world.open(pool)]
        self.require(not left, "no orphan", f"DELETE of {pool} was a 204, despite {left}")

    async def _backend(self, request):
        simulator, site = self._deployment.simulator, self._site
        pool = request.method != "GET" and site.pool_named_in(request)
        if not pool:
            return await simulator.handle(request)
        simulator.tick()
        running = self._world.open(public_name(pool))
        self.require(running, "order", f"{pool} was written with no operation open")
        if site.is_create(request):
            is_new = pool not in site.cluster.pools or site.is_cluster_gone
            self.require(is_new, "nothing twice", f"{pool} created again")
            self._highest_serial.pop(pool, None)
        before = self._may_lose_pods.get(pool)
        asking = self._asking_for(request, running)
        self._may_lose_pods[pool] = any(self._needs_no_drain(request, op) for op in asking)
        if request.method == "DELETE" and not asking:
            others = set(site.cluster.pools) - {pool}
            # Unless the other went between the step's look and the write's landing.
            looked_at = seconds() - LEASE_SECONDS - LONGEST_FLIGHT
            is_recent = any(at >= looked_at for at in self.lost.values())
            is_spare = site.provider == "aks" or others or is_recent
            self.require(is_spare and pool != "system", "a pool stays", f"{pool} was the last")
        live = site.cluster.pools.get(pool)
        if self._world.hazards.before_write(pool, request):
            self._delete_refused(pool, running)
        # AKS takes no count from a write to a stopped pool.
        counts = live and not (site.is_stopped(pool) or self._is_empty_and_unguarded(pool))
        machines = len(live.machines) if counts else 0
        named = (request.json() or {}).get("machineNames", live.machines if live else ())
        has_pods = site.kubernetes and any(map(site.kubernetes.pods_on, named))
        self._world.surges.before_write(pool)
        response = await simulator.handle(request)
        self._deployment.note(
            f"backend {request.method} {request.path.rpartition('/')[2]} "
            f"{request.body.decode()} -> {response.status}"
        )
        if response.status < 300:
            self._write_taken(pool, request, running)
            self._world.surges.after_write(pool, request)
            count = site.most_in(request)
            is_lowered = count is not None and count < machines and not site.is_stop(request)
            holds = not is_lowered or self._may_lose_pods[pool]
            self.require(holds, "never lowered", f"{pool} from {machines} to {count}")
            if has_pods and asking and (is_lowered or count is None or site.is_stop(request)):
                self._world.signals.pods_are_at_stake(asking, pool)
        else:
            self._may_lose_pods[pool] = before
        return response

    def _is_empty_and_unguarded(self, pool):
        """With no etag, a stop of the autoscaler may take back what that has only just added."""
        site = self._site
        if site.provider != "aro" or not (site.kubernetes and site.bounds_of(pool)):
            return False
        return not any(map(site.kubernetes.pods_on, site.cluster.pools[pool].machines))

    def _asking_for(self, request, running):
        """The operations whose caller asked for this very removal, or this size."""
        if request.method == "DELETE":
            return list(filter(is_deleting, running))
        # A queued scale-down has had no turn yet, and one that has failed has had its last.
        turns = [op for op in running if op["status"] == "InProgress" or op["overtakes"]]
        count = self._site.most_in(request)
        if running:
            dropped = self._world.ledger.just_dropped(running[0]["pool"])
            turns += [entry.operation for entry in dropped if entry.has_run]
        named = (request.json() or {}).get("machineNames")

        def asks(wish):
            if wish.power or self._site.is_stop(request):
                return wish.power == "Stopped" and self._site.is_stop(request)
            if named or wish.machine:
                return named == [wish.machine]
            return count is not None and count == (wish.bounds[1] if wish.bounds else wish.count)

        return [op for op in turns if op["kind"] != "Prune" and asks(self._world.wish_of(op))]

    def _needs_no_drain(self, request, operation):
        """Its caller has said so, there is no Kubernetes, or ARO HCP drains what it scales down."""
        wish, site = self._world.wish_of(operation), self._site
        is_backends = site.provider == "aro" and request.method == "PATCH"
        # An increase that has outlasted the rollout ahead of it takes its own turn.
        is_carried_out = operation["overtakes"] and operation["status"] != "InProgress"
        is_plain = not (operation["rollout"] or is_carried_out)
        return wish.is_undrained or not site.kubernetes or (is_backends and is_plain)

    def _delete_refused(self, pool, running):
        """It is rightly sent again if the refusal may not have been heard, or stored."""
        key = next(op["id"] for op in running if is_deleting(op)), pool
        last, self._refused_at[key] = self._refused_at.get(key), seconds()
        is_fair = last is None or self._world.storm.troubled_at >= last - LONGEST_FLIGHT
        self.require(is_fair, "nothing twice", f"the refused DELETE of {pool} was sent again")

    def _write_taken(self, pool, request, running):
        started = [_stage_of(op) for op in running if op["status"] == "InProgress"]
        write = (started, request.method, request.path, request.body)
        # A stated limit: ARO HCP has no etag to refuse a resend whose look was just too early.
        since_shown = seconds() - self.shows_late_at.get(pool, float("inf"))
        if write == self._last_write.get(pool) and not 0 <= since_shown < LEASE_SECONDS / 2:
            self._fair_repeats -= 1
            again = f"{request.method} of {pool} taken again"
            self.require(self._fair_repeats >= 0, "nothing twice", again)
        self._last_write[pool] = write
        self._world.ledger.sent(public_name(pool), request)
        if request.method == "DELETE":
            self.half_deleted.add(pool)
        elif self._site.is_create(request):
            self.half_deleted.discard(pool)
            self.lost.pop(pool, None)
        if live := self._site.cluster.pools.get(pool):
            named = (request.json() or {}).get("machineNames", ())
            takes_all = request.method == "DELETE" or self._site.is_stop(request)
            going = live.machines if takes_all else named
            self._removals |= dict.fromkeys(going, live.work)
        body = request.json() or {}
        labels = body.get("properties", body).get(self._site.labels_field) or {}
        if serial := int(labels.get("serial", 0)):
            highest = self._highest_serial[pool]
            self.require(serial >= highest, "order", f"{pool} got write {serial} after {highest}")
            self._highest_serial[pool] = serial

    def _stored(self, documents):
        operations = [each for each in documents if each["type"] == "operation"]
        self._world.ledger.record(operations)
        ended = []
        for operation in operations:
            id, status = operation["id"], operation["status"]
            before, self._seen[id] = self._seen.get(id), operation
            self._note(operation, before)
            if before is None and operation["kind"] != "Prune" and not operation["follows"]:
                self._accepted(operation)
            if before and operation["rollout"] and before["rollout"]:
                self._batch_starts_in_its_window(operation, before["rollout"]["drain"])
                self._world.budgets.operation_changed(operation, before)
            if before and before["status"] in TERMINAL:
                self.require(status == before["status"], "ends once", f"{id} became {status}")
                continue
            if operation["open"] and is_paused(operation):
                self.require(operation["waitingFor"], "says why", f"{id} is paused with no reason")
                self._only_pauses_if_it_may(operation)
            if operation["joined"]:
                self._shares_their_fate(operation, documents)
            if status in TERMINAL and not self.has_lost_the_cluster:
                ended.append(operation)
        for operation in ended:
            self._ended(operation)

    def _only_pauses_if_it_may(self, operation):
        """The caller of a plain request may only be polling. Going back has no other way out."""
        state, wish = operation["rollout"], self._world.wish_of(operation)
        is_plain = operation["request"]["method"] != "POST" or wish.name == "delete machines"
        is_excused = wish.has_rollout or operation["follows"] or operation["controls"]["paused"]
        if is_plain and not (is_excused or operation["ending"] or (state and state["undo"])):
            detail = f"{operation['kind']} {operation['id']} paused: {operation['waitingFor']}"
            self.require(False, "ends or pauses", detail)

    def _ended(self, operation):
        world, id, kind, pool = self._world, operation["id"], operation["kind"], operation["pool"]
        succeeded = operation["status"] == "Succeeded"
        if operation["status"] == "Failed":
            error = operation["error"] or {}
            self.require(error.get("code") and error.get("message"), "says why", f"{kind} {id}")
        if succeeded and not operation["joined"]:
            for lack in shortfalls(world, operation):
                self.require(False, "success is true", f"{kind} {id} left {lack}")
        if kind == "Prune":
            return
        entry = world.ledger[operation]
        for later in entry.yields_to if succeeded else ():
            detail = f"{kind} {id} went on, though {later.kind} {later.operation['id']} came"
            is_withdrawn = later.operation["status"] == "Canceled"
            holds = kind == "Shrink" and (is_withdrawn or not entry.was_sent)
            self.require(holds, "stacks add up", detail)
        if succeeded and kind == "Release":
            check_release(world, pool, entry.served_before)
            self._site.released |= set(self._site.family(pool)) - {pool}
        if succeeded and kind in ("Release", "Delete"):
            world.ledger.start(pool)
        elif not world.ledger.open(pool):
            check_size(world, pool, world.ledger.serving(pool))

    def _batch_starts_in_its_window(self, operation, before):
        state, drain = operation["rollout"], operation["rollout"]["drain"]
        is_exempt = state["undo"] or state["move"]["isReturning"] or operation["controls"]["hurry"]
        if state["settings"]["window"] and drain["batch"] > before["batch"] and not is_exempt:
            began = datetime.fromisoformat(drain["progressAt"])
            is_open = began.minute % WINDOW_EVERY < WINDOW["minutes"]
            self.require(is_open, "window", f"{operation['id']} began a batch at {began}")

    def _shares_their_fate(self, operation, documents):
        known = self._seen | {each["id"]: each for each in documents}
        theirs = {known[id]["status"] for id in operation["joined"]}
        holds = operation["status"] != "InProgress" and (
            operation["status"] != "Succeeded" or theirs == {"Succeeded"}
        )
        self.require(holds, "success is true", f"{operation['id']} only restated {theirs}")

    def _accepted(self, operation):
        request, start = operation["correlationId"], datetime.fromisoformat(operation["startTime"])
        earlier, self._accepted_at[request] = self._accepted_at.get(request), start
        is_new = earlier is None or start - earlier >= REPEAT_WINDOW
        self.require(is_new, "nothing twice", f"request {request} started a second operation")

    def _note(self, operation, before):
        for event in operation["events"]:
            if not before or event not in before["events"]:
                name = f"{operation['id'][:8]} {operation['kind']} {operation['pool']}"
                self._deployment.note(f"{name}: {event['message']}")

    def _cluster_changed(self, change):
        if change.key[0] == "Node" and change.old and change.new:
            self._node_changed(change.key[2], change.old["spec"], change.new["spec"])
        if change.key[0] == "Pod" and change.old:
            self._world.budgets.pod_changed(change.old, change.new)

    def _node_changed(self, node, old, new):
        is_opened = old.get("unschedulable") and not new.get("unschedulable")
        if is_opened and not self._site.kubernetes.is_outsiders_doing:
            removal = self._removals.get(node)
            self.require(not (removal and removal.stages), "never opened", f"{node} is going")

    def _machine_goes(self, node):
        if self._site.kubernetes.is_outsiders_doing:
            return  # Only its Node goes, and no pod is on it.
        pool = next(name for name in self._site.cluster.pools if f"-{name}-" in node)
        pods = [pod["metadata"]["name"] for pod in self._site.kubernetes.pods_on(node)]
        allowed = not pods or self._may_lose_pods.get(pool)
        self.require(allowed, "no pod lost", f"{node} was removed under {pods}")
        attachments = self._site.kubernetes.objects("VolumeAttachment")
        held = any(a["spec"]["nodeName"] == node and a["status"]["attached"] for a in attachments)
        allowed = not held or self._may_lose_pods.get(pool)
        self.require(allowed, "no pod lost", f"{node} was removed with a volume attached")


def _stage_of(operation):
    """Going back takes the same phases again, with other goals."""
    rollout = operation["rollout"]
    return operation["id"], operation["phase"], bool(rollout and rollout["undo"])
