"""Probes of AKS's habits that no source settles. None needs the one before it to have held."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import wraps

from tools.cli.dialects import AKS, Size
from tools.cli.documents import Json, at, put
from tools.cli.failure import Failure
from tools.cli.scratch import TAINT
from tools.cli.trial import ROLLOUT, Broken, Skipped, Trial, expect
from tools.cli.watch import succeed

Probe = Callable[[Trial], Awaitable[None]]
POWER, SNAPSHOT = "properties.powerState.code", "properties.creationData.sourceResourceId"


def on_aks(probe: Probe) -> Probe:
    @wraps(probe)
    async def run(trial: Trial) -> None:
        if trial.cluster.dialect is not AKS:
            raise Skipped("It is a habit of AKS alone.")
        try:
            await probe(trial)
        except Failure as failure:  # Here a refusal is an answer, and the run can go on.
            raise Broken(str(failure)) from None

    return run


@asynccontextmanager
async def _second_pool(trial: Trial, properties: Json) -> AsyncIterator[str]:
    """Gives its path. Should the probe time out, the run's own clean-up deletes it."""
    api, name = trial.session.api, f"{trial.name}b"
    body = AKS.new_pool(size=Size(1), vm_size=trial.vm_sizes[0], taints=[TAINT])
    body["properties"] |= properties
    started, problem = await trial.scratch.create(name, body), None
    try:
        await succeed(api, started)
        yield trial.cluster.pool(name)
    except (Failure, Broken) as error:
        problem = error
    await succeed(api, await trial.scratch.delete(name))
    trial.scratch.forget(name)
    if problem:
        raise problem


async def _write(trial: Trial, method: str, path: str, body: Json) -> Json:
    api = trial.session.api
    await succeed(api, await api.start(method, path, body))
    return await api.get(path)


@on_aks
async def marks_are_allowed(trial: Trial) -> None:
    """Admission policies such as Deployment Safeguards let a rolling update replace a machine."""
    api = trial.session.api
    before = {found["id"] for found in await api.all(f"{trial.path}/instances")}
    await trial.send("POST", "/rollingUpdate", {"force": True, "rollout": {"batchSoakSeconds": 0}})
    await trial.expect_nodes("old instances", 0, lambda found: found["id"] in before)
    await trial.expect_nodes("open nodes", 1, lambda i: i["ready"] and not i["cordoned"])


@on_aks
async def start_restores_count(trial: Trial) -> None:
    """A pool that is asked for as Stopped ends with a count of 0, and starts at its own size."""
    async with _second_pool(trial, {"powerState": {"code": "Stopped"}}) as path:
        pool = await trial.session.api.get(path)
        expect("the stopped pool", (at(pool, POWER), AKS.size(pool).count), ("Stopped", 0))
        put(pool, POWER, "Running")
        pool = await _write(trial, "PUT", path, pool)
        expect("the started pool", (at(pool, POWER), AKS.size(pool).count), ("Running", 1))


@on_aks
async def deallocated_machines_are_listed(trial: Trial) -> None:
    """A deallocated VM is left out of the count, and stays among the machines with its Node."""
    api = trial.session.api
    settings = {"count": 2, "scaleDownMode": "Deallocate", "osDiskType": "Managed"}
    async with _second_pool(trial, settings) as path:
        pool = await _write(trial, "PATCH", path, {"properties": {"count": 1}})
        expect("the count", AKS.size(pool).count, 1)
        expect("the number of machines", len(await api.all(f"{path}/machines")), 2)
        joined = [found for found in await api.all(f"{path}/instances") if found["joined"]]
        expect("the number of Nodes", len(joined), 2)


@on_aks
async def ephemeral_disk_is_refused(trial: Trial) -> None:
    """AKS refuses an ephemeral OS disk for which the list of VM sizes shows no room."""
    disk = {"vmSize": trial.vm_sizes[1], "osDiskType": "Ephemeral", "osDiskSizeGB": 2048}
    plan = (await trial.session.api.send("POST", f"{trial.path}/plan", {"properties": disk})).body
    if "EphemeralDiskDoesNotFit" not in [blocker["code"] for blocker in plan["blockers"]]:
        raise Skipped(f"The list does not show that {trial.vm_sizes[1]} lacks room for one.")
    try:
        async with _second_pool(trial, disk):
            raise Broken(f"AKS made a {trial.vm_sizes[1]} with an ephemeral disk of 2048 GB.")
    except Failure as failure:
        if "ephemeral" not in str(failure).lower():
            raise


@on_aks
async def local_dns_state_follows_mode(trial: Trial) -> None:
    """LocalDNS can be turned off by a PUT that leaves out its read-only state."""
    async with _second_pool(trial, {"localDNSProfile": {"mode": "Required"}}) as path:
        pool = await trial.session.api.get(path)
        expect("the state", at(pool, "properties.localDNSProfile.state"), "Enabled")
        put(pool, "properties.localDNSProfile.mode", "Disabled")
        pool = await _write(trial, "PUT", path, pool)
        expect("the state", at(pool, "properties.localDNSProfile.state"), "Disabled")


@on_aks
async def snapshot_is_left_behind(trial: Trial) -> None:
    """A pool from a snapshot can be copied with it, and upgraded in place without it."""
    if trial.snapshot is None:
        raise Skipped("Name a snapshot of a pool with --snapshot.")
    settings = {"creationData": {"sourceResourceId": trial.snapshot}}
    async with _second_pool(trial, settings) as path:
        pool = await _write(trial, "PATCH", path, {"rollout": ROLLOUT | {"force": True}})
        expect("the copy's snapshot", str(at(pool, SNAPSHOT)).lower(), trial.snapshot.lower())
        is_behind = AKS.get(pool, "version") != trial.versions["target"]
        if is_behind:
            pool = await _write(trial, "PATCH", path, AKS.body(version=trial.versions["target"]))
            expect("the upgraded pool's snapshot", at(pool, SNAPSHOT), None)
    if not is_behind:
        raise Skipped("The copy held, but only a snapshot of an earlier version can be upgraded.")


PROBES: tuple[Probe, ...] = (
    marks_are_allowed,
    start_restores_count,
    deallocated_machines_are_listed,
    ephemeral_disk_is_refused,
    local_dns_state_follows_mode,
    snapshot_is_left_behind,
)
