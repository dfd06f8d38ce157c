"""`poolwright bench`: the scenarios of PerfKitBenchmarker's `kubernetes_management`."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import partial
from typing import Annotated

import typer
from rich.console import RenderableType
from rich.text import Text

from tools.cli.commands import Yes, command
from tools.cli.dialects import Size
from tools.cli.failure import Failure
from tools.cli.metrics import Timing, samples, series, summary
from tools.cli.scratch import DEFAULT_VM_SIZE, TAINT, scratch_on
from tools.cli.session import Session
from tools.cli.terminal import counted, table
from tools.cli.watch import NotSucceeded, succeed

MOST_AT_ONCE = 50
UPDATE, CREATE = "OverlappingUpdate_ClusterUpdate", "OverlappingUpdate_NodePoolCreate"
MAY_NOT_TAG = "Poolwright may not tag the cluster. allowClusterTags would let it."

Request = Callable[[], Awaitable[str | None]]


@command
async def bench(
    session: Session,
    pools: Annotated[int, typer.Option(min=1, max=1000, help="How many at once.")] = 5,
    nodes: Annotated[int, typer.Option(min=0, help="In each pool.")] = 2,
    vm_size: Annotated[str, typer.Option(metavar="SIZE", help="Of the nodes.")] = DEFAULT_VM_SIZE,
    initial_version: Annotated[
        str | None, typer.Option(metavar="X.Y.Z", help="Else one minor below the control plane.")
    ] = None,
    yes: Yes = False,
) -> None:
    """Time concurrent creates, upgrades and deletes, and a cluster update beside a create."""
    cluster, api, screen = await session.cluster(), session.api, session.screen
    versions, dialect = await api.get(f"{cluster.id}/poolVersions"), cluster.dialect
    initial, target = initial_version or versions["initial"], versions["target"]
    skipped = {}
    if initial in (None, target):
        skipped["ConcurrentOps_Upgrade"] = (
            f"There is no version to upgrade to {target} from. Name one with --initial-version."
        )
    body = dialect.new_pool(
        size=Size(nodes), vm_size=vm_size, version=initial or target, taints=[TAINT]
    )
    timings: dict[str, list[Timing]] = {}

    async with scratch_on(session, cluster) as scratch:
        names = [f"{scratch.prefix}a{number:03}" for number in range(pools)]
        scratch.announce(
            f"On {cluster.name}, this creates {counted(pools, 'pool')} of {nodes} {vm_size} nodes "
            f"at once, then one more, all named {scratch.prefix}*, and adds the cluster tag "
            f"{scratch.tag}. It removes them all afterwards.",
            yes=yes,
        )
        upgrade = dialect.body(version=target)
        steps: dict[str, Callable[[str], Awaitable[str | None]]] = {
            "ConcurrentOps_Create": lambda name: scratch.create(name, body),
            "ConcurrentOps_Upgrade": lambda name: api.start("PATCH", cluster.pool(name), upgrade),
            "ConcurrentOps_Delete": scratch.delete,
        }
        for step, request in steps.items():
            screen.say(f"{step} is skipped. {skipped[step]}" if step in skipped else f"{step}...")
            if step not in skipped:
                timings[step] = await _time(session, {n: partial(request, n) for n in names})
        for name in names:
            scratch.forget(name)

        screen.say("OverlappingUpdate...")
        overlapping = {
            UPDATE: partial(scratch.add_tag, await scratch.cluster_tags()),
            CREATE: partial(scratch.create, f"{scratch.prefix}b", body),
        }
        try:
            timings |= {timing.name: [timing] for timing in await _time(session, overlapping)}
        except NotSucceeded as failure:
            code = (failure.operation.get("error") or {}).get("code")
            if (failure.operation["kind"], code) != ("UpdateCluster", "AuthorizationFailed"):
                raise
            skipped["OverlappingUpdate"] = MAY_NOT_TAG
            screen.say(f"OverlappingUpdate is skipped. {MAY_NOT_TAG}")
        result = {
            "cluster": cluster.id,
            "initialVersion": initial,
            "targetVersion": target,
            "skipped": skipped,
            "samples": [sample for step in timings for sample in samples(step, timings[step])],
        }
        screen.result(result, *_tables(timings), Text())


async def _time(session: Session, requests: Mapping[str, Request]) -> list[Timing]:
    """Run them together. The first failure ends the run."""
    turns = asyncio.Semaphore(MOST_AT_ONCE)

    async def timed(name: str, request: Request) -> Timing:
        async with turns:
            start = time.perf_counter()
            operation = await request()
            accepted = time.perf_counter()
            await succeed(session.api, operation)
            return Timing(name, accepted - start, time.perf_counter() - start)

    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(timed(*entry)) for entry in requests.items()]
    except* Failure as failures:
        failure = failures.exceptions[0]
    else:
        return [task.result() for task in tasks]
    raise failure


def _tables(timings: Mapping[str, list[Timing]]) -> Iterator[RenderableType]:
    """One for each latency, with a column for each step, which fits 80 columns."""
    for latency in series([]):
        values = {step: series(timed)[latency] for step, timed in timings.items()}
        columns = {step: summary(found) for step, found in values.items() if len(found) > 1}
        yield Text(f"\n{latency}, in seconds", "bold")
        if columns:
            rows = [
                (name, *(_figure(column[name]) for column in columns.values()))
                for name in next(iter(columns.values()))
            ]
            yield table(("", *(step.partition("_")[2] for step in columns)), rows)
        yield table((), [(step, _figure(v[0])) for step, v in values.items() if len(v) == 1])


def _figure(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.3f}"
