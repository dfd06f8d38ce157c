"""`terraform plan`: the request that the apply will send, and Poolwright's own plan of it.

Terraform plans each change again just before it applies it, from the state that the first plan
had, and passes on only the second answer. So both make the request from the pool as it was read,
and the API holds both to that reading. Terraform also refuses a known attribute that has changed
between the two, so the digest is one: `plan_digest`.
"""

from dataclasses import dataclass

from shared.domain.pool.capacity import CONTROL_PLANE
from shared.domain.pool.nodes import ACCEPTED
from tools.cli.client import Api
from tools.cli.dialects import Cluster
from tools.cli.documents import Json
from tools.cli.failure import Failure, Refusal
from tools.cli.plans import remarks
from tools.cli.terminal import counted
from tools.terraform import pool as pools
from tools.terraform import requests
from tools.terraform.configuration import other_properties
from tools.terraform.diagnostics import Diagnostics, import_hint
from tools.terraform.requests import Private, Request
from tools.terraform.values import UNKNOWN, is_known


@dataclass
class Planner:
    api: Api
    private: Private
    said: Diagnostics

    async def create(self, planned: Json) -> None:
        self.private.write = None  # Under `-replace`, an update has been planned first.
        if not is_known([planned["cluster_id"], planned["name"], planned["vm_size"]]):
            return
        cluster, name = Cluster.parse(planned["cluster_id"]), planned["name"]
        if await self.api.find(cluster.id) is None:
            self.said.warn("has no cluster yet", "It is planned during the apply.")
        elif await pools.read(self.api, cluster, name):
            self.said.warn("exists already", import_hint(cluster.pool(name)))
        else:
            self.private.write = await requests.creation(self.api, planned)
            self._show(await self.private.write.plan(self.api))

    async def update(self, prior: Json, planned: Json) -> Json:
        """The planned state, with its digest."""
        if (pool := self.private.read) is None:
            if planned != prior:
                raise Failure("Its state may be out of date. Plan again, with a refresh.")
            return planned
        if not is_known([planned["cluster_id"], planned["name"]]):
            detail = "If it turns out to be another, the apply fails and destroys nothing."
            self.said.warn("is taken to stay the same pool", detail)
        request = requests.update(pool, prior, planned)
        if prior["provisioning_state"] in (pools.RETIRED, "Deleting"):
            self._without_plan(pool, request, is_retired=prior["provisioning_state"] != "Deleting")
            return planned
        plan = await self._plan(request, set(other_properties(prior)))
        is_failed = prior["provisioning_state"] in ("Failed", "Canceled")
        if is_failed or not requests.asks_for_nothing(request):
            self.private.write = request
        awaited = pool.operation("Replace" if requests.is_forced(prior, planned) else "Create")
        self.private.awaits = awaited["id"] if awaited else None
        if plan["action"] == "Replace" and planned["rollout"] is None:
            fields = ", ".join(each["path"] for each in plan["changes"] if each["needsNewNodes"])
            detail = f"{fields} cannot change in place. To move its pods, add: rollout = {{}}"
            self.said.fail("needs new nodes", detail, "rollout")
        self._show(plan)
        is_final = is_known(planned | {"provisioning_state": None, "plan_digest": None})
        is_held = is_final and planned["plan_digest"] == UNKNOWN
        return planned | {"plan_digest": plan["digest"]} if is_held else planned

    async def destroy(self, state: Json) -> None:
        if await pools.read(self.api, *pools.split_id(state["id"])):
            self.private.removal = requests.removal(state)
            self._show(await self.private.removal.plan(self.api))

    def _without_plan(self, pool: pools.Pool, request: Request, *, is_retired: bool) -> None:
        """Not an error, since a destroy begins with the plan of an update too."""
        if is_retired:
            way_back = self.said.command("pools", "rollback", pool.shown["name"])
            self.said.warn("is retired, so an apply will fail", f"To keep it: {way_back}")
        else:
            self.said.warn("is being deleted, so a change will fail", "A destroy joins that.")
        if is_retired or not requests.asks_for_nothing(request):
            request.headers["If-Match"] = pool.shown["etag"]  # It may be back by the apply.
            self.private.write = request

    async def _plan(self, request: Request, had: set[str]) -> Json:
        """A property that is no longer stated, and cannot be cleared, keeps its value."""
        try:
            return await request.plan(self.api, self.private.read)
        except Refusal as refusal:
            name = (refusal.target or "").removeprefix("properties.")
            properties = (request.body or {})["properties"]
            if name not in had or properties.get(name, True) is not None:
                raise
        del properties[name]
        return await self._plan(request, had)

    def _show(self, plan: Json) -> None:
        lines = remarks(plan)
        if plan["action"] == "Replace":
            lines.insert(0, f"It takes {counted(plan['extraNodes'], 'extra node')}.")
        if plan["question"] and not plan["reversible"]:
            lines.append("This cannot be undone.")
        if opening := plan["nextOpening"]:
            lines.append(f"It waits for its window, which opens at {opening}.")
        if plan["action"] != "None" and (lines or plan["action"] not in ("Create", "Update")):
            self.said.warn(plan["summary"].partition(" ")[2].removesuffix("."), *lines)
        self.said.block(plan["blockers"], plan.get("consent"), destroys=plan["action"] == "Delete")
        for each in plan["warnings"]:
            if each["object"] == CONTROL_PLANE:
                why = each["message"].removeprefix(ACCEPTED)
                self.said.warn("fails unless this apply first upgrades its control plane", why)
            # A block's `rollout` is there for the changes that need it.
            elif each["code"] != "RolloutMemberUnused" or plan["action"] == "Replace":
                self.said.warn(f"has {each['code']} ({each['object']})", each["message"])
        for each in plan["pending"]:
            standing = "paused" if each["paused"] else "open"
            self.said.warn(
                f"has the {standing} operation {each['kind']} {each['name']}",
                each["waitingFor"] or "",
                "An apply may have to wait for it, and what it changes will show as drift.",
            )
