"""`poolwright conformance`: runs the probes in `assumptions`, and reports on each."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated

import typer
from rich.text import Text

from tools.cli.assumptions import PROBES
from tools.cli.commands import Yes, command
from tools.cli.dialects import AKS
from tools.cli.failure import Failure, Misuse
from tools.cli.rollout_options import duration
from tools.cli.scratch import DEFAULT_VM_SIZE, scratch_on
from tools.cli.session import Session
from tools.cli.terminal import hanging, plain, state
from tools.cli.trial import Broken, Skipped, Trial

NODE_SHARE = 1 / 6  # Of a probe's time, how long nodes may lag behind their pool.


@command
async def conformance(
    session: Session,
    vm_size: Annotated[str, typer.Option(metavar="SIZE", help="At first.")] = DEFAULT_VM_SIZE,
    new_vm_size: Annotated[
        str, typer.Option(metavar="SIZE", help="After the replacement.")
    ] = "Standard_D4as_v5",
    seconds: Annotated[
        float, typer.Option("--timeout", parser=duration, metavar="TIME", help="For each probe.")
    ] = 1800,
    yes: Yes = False,
    snapshot: Annotated[
        str | None, typer.Option(metavar="ID", help="An AKS pool snapshot to make a pool from.")
    ] = None,
) -> None:
    """Take a scratch pool through its life, and report which assumptions held."""
    if vm_size.lower() == new_vm_size.lower():
        raise Misuse("--vm-size and --new-vm-size must differ.")
    cluster, screen = await session.cluster(), session.screen
    versions = await session.api.get(f"{cluster.id}/poolVersions")
    is_aks = cluster.dialect is AKS
    async with scratch_on(session, cluster) as scratch:
        scratch.announce(
            f"On {cluster.name}, this creates the tainted pool {scratch.prefix} of up to 2 "
            f"{vm_size} nodes, and a revision of it with 1 {new_vm_size} node. "
            + (f"One more pool at a time, {scratch.prefix}b, has up to 2. " if is_aks else "")
            + "It deletes them all.",
            yes=yes,
        )
        sizes = vm_size, new_vm_size
        trial = Trial(session, cluster, scratch, sizes, versions, seconds * NODE_SHARE)
        trial.snapshot = snapshot
        report, can_go_on = [], True
        for probe in PROBES:
            status, finding = "Skipped", "An earlier step did not finish."
            if can_go_on:
                status, finding = await _outcome(probe, trial, seconds)
                can_go_on = status != "Failed"
            name = probe.__name__.replace("_", "-")
            report.append(
                {"name": name, "assumption": probe.__doc__, "status": status, "finding": finding}
            )
            label = state(status)
            label.align("left", len("Skipped"))
            told = plain(f": {finding}" if finding else "")
            screen.show(hanging(label, Text.assemble((name, "bold"), told)))
        held = sum(entry["status"] == "Held" for entry in report)
        screen.result(report, plain(f"{held} of {len(report)} assumptions held."))
        if bad := [str(e["name"]) for e in report if e["status"] in ("Broken", "Failed")]:
            raise Failure(f"These did not hold: {', '.join(bad)}.")


async def _outcome(
    probe: Callable[[Trial], Awaitable[None]], trial: Trial, seconds: float
) -> tuple[str, str]:
    try:
        async with asyncio.timeout(seconds):
            await probe(trial)
    except (Broken, Skipped) as verdict:
        return type(verdict).__name__, str(verdict)
    except Failure as failure:
        return "Failed", str(failure)
    except TimeoutError:
        query = {"open": "true", "pool": trial.name}
        stuck = await trial.session.api.all(f"{trial.cluster.id}/operations", query)
        reasons = [operation["waitingFor"] or "" for operation in stuck]
        return "Failed", " ".join([f"It did not finish in {seconds:g} s.", *reasons])
    return "Held", ""
