"""AKS as a `Backend`. A handle is the write's `Azure-AsyncOperation` URL, kept whole."""

import base64
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from urllib.parse import quote

from shared.domain.ids import ClusterId
from shared.domain.model import Json
from shared.domain.operation.goals import Act, Apply, Goal, Remove
from shared.domain.operation.next_move import Attempt, Comparison, Write
from shared.domain.operation.outcomes import Finish, Status, Wait
from shared.domain.pool.backend import BackendPool, Observed, State
from shared.domain.pool.edits import edited
from shared.domain.pool.nodes import MachineSize
from shared.providers.aks import observe
from shared.providers.aks.arm_client import ArmClient, error_of
from shared.providers.aks.catalogue import Catalogue
from shared.providers.aks.machine_lists import MachineLists
from shared.providers.aks.schema import MACHINES, SURFACE, VERSIONS
from shared.providers.aks.unasked import newest_image
from shared.providers.aks.writes import put_for
from shared.providers.client import entries_of
from shared.providers.errors import BackendError, Foreign, Missed, Overtaken, Refused
from shared.providers.protocol import Cluster, Lookup, Machine, Tracked
from shared.providers.readings import once

UNTRACKED = "untracked"


class AksBackend:
    def __init__(self, arm: ArmClient, machine_lists: MachineLists, catalogue: Catalogue) -> None:
        self._arm = arm
        self._machine_lists = machine_lists
        self._catalogue = catalogue

    async def read_cluster(self, id: ClusterId) -> Observed | None:
        answer = await self._arm.find(quote(str(id)), partial(_is_resource, id.name))
        return observe.cluster(answer) if answer else None

    async def list_clusters(
        self, subscription: str | None, group: str | None, missed: Missed | None = None
    ) -> list[Cluster]:
        if subscription is None:
            return await self._every_cluster(missed)
        scope = f"/subscriptions/{subscription}" + (f"/resourceGroups/{group}" if group else "")
        return [
            Cluster(ClusterId.parse(answer["id"]), observe.cluster(answer))
            for answer in await self._arm.list(
                quote(f"{scope}/providers/{SURFACE.cluster_type}"), "id"
            )
        ]

    async def _every_cluster(self, missed: Missed | None) -> list[Cluster]:
        clusters, errors = list[Cluster](), Missed()
        for entry in await self._arm.list(
            "/subscriptions?api-version=2022-12-01", "subscriptionId"
        ):
            try:
                clusters += await self.list_clusters(entry["subscriptionId"], None)
            except BackendError as error:  # One subscription must not hide the others.
                if missed is None and not isinstance(error, Refused):
                    raise
                errors[entry["subscriptionId"].lower()] = error
        if errors and not clusters:
            raise next(iter(errors.values()))
        if missed is not None:
            missed |= errors
        return clusters

    async def read_pool(self, cluster: Cluster, name: str) -> Observed | None:
        answer = await self._arm.find(_path(cluster, name), partial(_is_resource, name))
        return observe.pool(answer) if answer else None

    async def list_pools(self, cluster: Cluster) -> list[Observed]:
        return await once(("pools", cluster.id.key), partial(self._list_pools, cluster))

    async def _list_pools(self, cluster: Cluster) -> list[Observed]:
        answers = await self._arm.list(f"{_path(cluster)}/agentPools")
        if not all(map(_has_properties, answers)):
            raise self._arm.unexpected("a list of pools")
        return [observe.pool(answer) for answer in answers]

    async def look(
        self,
        cluster: Cluster,
        target: BackendPool,
        live: Observed | None,
        goal: Goal,
        attempt: Attempt | None,
    ) -> Comparison:
        path = _path(cluster, target.name)
        match goal:
            case Apply():
                return Comparison(live, put_for(path, cluster, target, live, goal, attempt))
            case Remove() if live:
                query = "?ignore-pod-disruption-budget=true" if goal.ignore_budgets else ""
                write = Write("delete", "DELETE", path + query, lacking="it to go", preempts=True)
                return Comparison(live, write)
            case Act() if live:
                return await self._look_at_action(cluster, live, goal, attempt)
        return Comparison(None, None)

    async def _look_at_action(
        self, cluster: Cluster, live: Observed, goal: Act, attempt: Attempt | None
    ) -> Comparison:
        write = Write(goal.action, "POST", f"{_path(cluster, live.name)}/{goal.action}")
        if goal.action == "abort":
            if live.state is not State.BUSY:  # Canceled is what an abort asks for.
                return Comparison(live.model_copy(update={"state": State.READY}), None)
            if live.detail == "Canceling":
                return Comparison(live, None)
            return Comparison(live, replace(write, preempts=True, lacking="the work to stop"))
        if goal.action == "deleteMachines":
            names = goal.arguments["machineNames"]
            if attempt:
                listed = {m.id.lower() for m in await self.machines(cluster, live.name) or ()}
                names = [name for name in names if name.lower() in listed]
            write = replace(write, body={"machineNames": names}, lacking="the machines to go")
            return Comparison(live, write if names else None)
        image = live.body["properties"].get("nodeImageVersion") or ""
        if attempt and (image != attempt.note or image == await newest_image(self, cluster, live)):
            return Comparison(live, None)
        return Comparison(live, replace(write, note=image, lacking="the newest node image"))

    async def look_at_cluster(
        self, cluster: Cluster, goal: Apply, attempt: Attempt | None
    ) -> Comparison:
        live = await self.read_cluster(cluster.id)
        if live is None:
            raise Refused("ResourceNotFound", f"{cluster.id} no longer exists.")
        present = live.body.get("tags") or {}
        tags = edited(live.body, goal.edits).get("tags") or {}
        # Azure Policy may add tags to those that we sent.
        if tags == present or (attempt and attempt.confirmed and tags.items() <= present.items()):
            return Comparison(
                live if attempt else live.model_copy(update={"state": State.READY}), None
            )
        write = Write("tag update", "PATCH", _path(cluster), {"tags": tags}, lacking="the tags")
        return Comparison(live, write)

    async def send(self, cluster: Cluster, write: Write) -> str:
        try:
            reply = await self._arm.call(write.method, write.path, write.body, write.headers)
        except Refused as error:
            is_gone = write.verb == "delete" and self._arm.is_absence(error)
            if not (is_gone or (write.verb, error.status) == ("abort", 409)):
                raise
            return UNTRACKED
        self._catalogue.readings.note_write()
        handle = reply.headers.get("azure-asyncoperation")
        if not (handle or reply.status == 202 or _has_properties(reply.body)):
            # Also a 204 for nothing to do, which anything could say. The next read will tell.
            raise self._arm.unexpected(f"AKS's acceptance of the {write.verb}")
        try:
            self._arm.path_of(handle or "")
        except Foreign:
            return UNTRACKED
        return handle or UNTRACKED

    async def track(self, cluster: Cluster, handle: str) -> Wait | Finish | Tracked:
        if handle == UNTRACKED:
            return Tracked.SILENT
        try:
            reply = await self._arm.call("GET", self._arm.path_of(handle))
        except Refused:  # Its signature has expired, or AKS has forgotten it.
            return Tracked.SILENT
        status = reply.body.get("status")
        if isinstance(status, str) and status.lower() == "succeeded":  # The pool must show it too.
            return Tracked.SUCCEEDED
        if not isinstance(status, str) or not reply.body.keys() & {"name", "id", "startTime"}:
            raise self._arm.unexpected("an operation's status")
        if status.lower() not in ("failed", "canceled"):
            progress = f"{status} {reply.body.get('percentComplete')}"
            return Wait(f"AKS is working on it ({status}).", progress, reply.retry_after)
        unexplained = {"code": status, "message": f"AKS reports the operation as {status}."}
        error = error_of(replace(reply, body=reply.body.get("error") or unexplained))
        if isinstance(error, Overtaken):
            return Tracked.OVERTAKEN
        return Finish(Status(status.capitalize()), error.problem, error.cause)

    async def obstacle(self, cluster: Cluster, target: BackendPool | None) -> str | None:
        live = await self.read_cluster(cluster.id)
        if live and live.state is State.BUSY:
            return f"The cluster {live.name} is busy in AKS ({live.detail})."
        for pool in [] if target else await self.list_pools(cluster):
            if pool.state.is_moving:
                return f"The pool {pool.name} is busy in AKS ({pool.detail})."
        return None

    async def versions(self, cluster: Cluster) -> list[str]:
        return [
            entry["kubernetesVersion"]
            for answer in await self.lookup(VERSIONS, cluster, None)
            for entry in answer["properties"].get("agentPoolVersions") or ()
        ]

    async def lookup(self, lookup: Lookup, cluster: Cluster | None, pool: str | None) -> list[Json]:
        assert cluster, "AKS has no lookup under a location"
        if lookup is MACHINES:  # The only one that is a list.
            return await self._machine_lists.read(cluster.id.key, _path(cluster, pool))
        path = f"{_path(cluster, pool)}/{lookup.path}"
        answer = await once((path,), partial(self._arm.find, path, _has_properties))
        return [answer] if answer else []

    async def machines(
        self, cluster: Cluster, name: str, enough: Callable[[Machine], bool] | None = None
    ) -> list[Machine] | None:
        def is_enough(answer: Json) -> bool:
            return enough is not None and enough(observe.machine(answer))

        answers = await self._machine_lists.read(cluster.id.key, _path(cluster, name), is_enough)
        return [observe.machine(answer) for answer in answers]

    async def machine_size(self, cluster: Cluster, machine_type: str) -> MachineSize | None:
        sizes = await self._catalogue.sizes(self._catalogue.readings.look(), cluster)
        return sizes.get(machine_type.lower())

    async def kubeconfig(self, cluster: Cluster) -> str | None:
        try:
            reply = await self._arm.call("POST", f"{_path(cluster)}/listClusterUserCredential")
        except Refused as error:
            if error.status == 404 and await self.read_cluster(cluster.id):
                return None
            raise
        if (configs := entries_of(reply.body.get("kubeconfigs"), "value")) is None:
            raise self._arm.unexpected("a list of kubeconfigs")
        return next((base64.b64decode(config["value"]).decode() for config in configs), None)


def _has_properties(answer: Json) -> bool:
    return isinstance(answer.get("properties"), dict)


def _is_resource(name: str, answer: Json) -> bool:
    return _has_properties(answer) and str(answer.get("name")).lower() == name.lower()


def _path(cluster: Cluster, pool: str | None = None) -> str:
    return quote(f"{cluster.id}/agentPools/{pool.lower()}" if pool else str(cluster.id))
