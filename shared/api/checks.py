"""What `poolwright doctor` shows: whether all that a cluster's operations need is in place."""

import asyncio
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Literal

from starlette.responses import Response

from shared import names
from shared.api import answers
from shared.api.call import Call
from shared.api.routes import PageOf, Route, cluster_path
from shared.domain.callers import contains
from shared.domain.coordination import Pulse
from shared.domain.gate.policies import Policy, with_policy_gates
from shared.domain.gate.readings import Answer
from shared.domain.model import Model, timestamp
from shared.domain.pool.backend import ApiAccess, Observed
from shared.domain.pool.records import PoolRecord, foreign_to_any
from shared.endpoints import prometheus
from shared.endpoints.client import NamedEndpoint, NoReply
from shared.engine import pulse
from shared.engine.deliver import last_refusal
from shared.engine.services import Services
from shared.kubernetes.errors import KubernetesUnavailable
from shared.kubernetes.rights import APPLY_ROLE, BIND_ROLE
from shared.providers.errors import BackendError, Refused
from shared.providers.protocol import CANNOT_TELL, Cluster, Provider
from shared.settings import Broken

PATIENCE_SECONDS = 20
MISSED_PULSES = 3
KUBERNETES, RIGHTS, QUEUE = "Kubernetes API", "Kubernetes rights", "Queue"
ENDPOINT_PATIENCE_SECONDS = 10
AZURE_MONITOR = "Azure Monitor's Prometheus needs the role Monitoring Data Reader."
GUIDE = "See Networks in docs/operate/deploy.md."


class Check(Model):
    name: str
    status: Literal["Passed", "Warning", "Failed", "Skipped"]
    message: str
    fix: str | None = None


def routes(provider: Provider) -> Iterator[Route]:
    path, summary = f"{cluster_path(provider)}/checks", "Check what the cluster's operations need"
    yield Route("GET", path, summary, _checks, {200: PageOf(Check)}, provider)


async def _checks(call: Call) -> Response:
    backend, cluster = await _backend(call)
    checks = [*_caller(call), *_settings(call), *backend, *await _kubernetes(call, cluster)]
    checks += await _forecasts(call, cluster) if cluster else []
    checks += await _endpoints(call.services, str(call.cluster_id))
    checks += await _triggers(call)
    return answers.page(call, [check.to_json() for check in checks], None)


def _caller(call: Call) -> Iterator[Check]:
    caller = call.caller
    yield Check(name="Sign-in", status="Passed", message=f"You are {caller.name}.")
    if caller.may("Operator", str(call.cluster_id)):
        yield Check(name="Grant", status="Passed", message="You are an Operator of this cluster.")
    else:
        yield Check(
            name="Grant",
            status="Warning",
            message="You are a Reader of this cluster, so you cannot change its pools.",
            fix=f"Give {caller.id} an Operator grant in the setting POOLWRIGHT_GRANTS.",
        )


def _settings(call: Call) -> Iterator[Check]:
    for broken in call.context.broken_settings:
        fix = f"Correct {broken.setting}. Until then, only what needs it is refused."
        yield Check(name="Settings", status="Failed", message=str(broken), fix=fix)
    if not call.context.broken_settings:
        yield Check(name="Settings", status="Passed", message="Every setting can be used.")


async def _backend(call: Call) -> tuple[list[Check], Cluster | None]:
    """Reads the backend itself, since a stored record would hide an outage."""
    id, backend, title = call.cluster_id, call.provider.backend, call.provider.surface.title
    fix = _fix_for_service(call.context.subnet, title)
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            if observed := await backend.read_cluster(id):
                cluster = Cluster(id, observed)
                pools = await backend.list_pools(cluster)
                message = f"{title} answers. The cluster is {observed.detail}; pools: {len(pools)}."
                passed = Check(name="Backend", status="Passed", message=message)
                return [passed, *await _foreign_pools(call, pools)], cluster
        message, fix = f"{title} has no cluster {id}.", "Check the cluster's id."
    except TimeoutError:
        message = f"{title} gave no answer within {PATIENCE_SECONDS} s."
    except BackendError as error:
        message = str(error.problem)
        if error.problem.code == "InvalidSetting":
            fix = "Correct that setting."
        elif isinstance(error, Refused) or error.status in (401, 403):
            fix = "Let Poolwright's identity or token use the cluster: see docs/operate/deploy.md."
    return [Check(name="Backend", status="Failed", message=message, fix=fix)], None


async def _forecasts(call: Call, cluster: Cluster) -> list[Check]:
    """Without one of these, changes still run, but their plans say less."""
    if not (sources := await call.provider.checks.sources(cluster)):
        return [Check(name="Capacity", status="Skipped", message=CANNOT_TELL)]
    return [
        Check(name=each.name, status="Warning", message=each.trouble, fix=each.fix)
        if each.trouble
        else Check(name=each.name, status="Passed", message="Plans can read this.")
        for each in sources
    ]


async def _foreign_pools(call: Call, pools: Sequence[Observed]) -> list[Check]:
    records = await call.services.store.all(PoolRecord, call.cluster_id.key, [])
    fix = "If Terraform or Bicep made it, see docs/tasks/terraform.md, or they will make it again."
    return [
        Check(name=each.code, status="Warning", message=each.message, fix=fix)
        for each in foreign_to_any(records, pools)
    ]


async def _kubernetes(call: Call, cluster: Cluster | None) -> list[Check]:
    if cluster is None:
        message = "The backend must answer first."
        return [Check(name=n, status="Skipped", message=message) for n in (KUBERNETES, RIGHTS)]
    fix = _fix_for_api_server(call.context.subnet, cluster.observed.api_access)
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            kubernetes = await call.context.kubernetes.of(cluster)
            rights = _rights(await kubernetes.missing_rights())
        return [Check(name=KUBERNETES, status="Passed", message="It answers."), rights]
    except TimeoutError:
        message = f"It gave no answer within {PATIENCE_SECONDS} s."
    except KubernetesUnavailable as error:
        message = str(error)
        if error.refused:
            fix = (
                "Let Poolwright fetch the cluster's user credential, or put a working kubeconfig "
                "in the setting POOLWRIGHT_KUBECONFIGS."
            )
    fix += " Only rollouts and instances need it."
    return [
        Check(name=KUBERNETES, status="Failed", message=message, fix=fix),
        Check(name=RIGHTS, status="Skipped", message="The Kubernetes API must answer first."),
    ]


def _rights(missing: list[str]) -> Check:
    if not missing:
        return Check(name=RIGHTS, status="Passed", message="Poolwright has all that it needs.")
    return Check(
        name=RIGHTS,
        status="Failed",
        message=f"Poolwright may not {', '.join(missing)}.",
        fix=f"Run `{APPLY_ROLE}`, and the first time also `{BIND_ROLE}`.",
    )


async def _triggers(call: Call) -> list[Check]:
    last = await pulse.read(call.services)
    message = "The timer has never run."
    if last:
        age = max(call.services.clock() - last.beat_at, timedelta())
        message = f"Its last pulse, of one a minute, was {age.total_seconds():.0f} s ago."
        if age <= MISSED_PULSES * pulse.PULSE_EVERY + timedelta(seconds=PATIENCE_SECONDS):
            return [Check(name="Timer", status="Passed", message=message), _queue(call, last)]
    fix = (
        "Nothing else makes up for a lost message. "
        "See that the function poll is enabled, and restart the app."
    )
    return [
        Check(name="Timer", status="Failed", message=message, fix=fix),
        Check(
            name=QUEUE, status="Skipped", message="The timer must run first: it sends the probe."
        ),
    ]


def _queue(call: Call, last: Pulse) -> Check:
    now = call.services.clock()
    if last.asked_at and last.is_queue_silent(now, call.services.pace.long_overdue):
        waited = (now - last.asked_at).total_seconds()
        message = f"No probe has reached advance for {waited:.0f} s, so the timer takes the steps."
        fix = (
            "See that the function advance is enabled, and that the app's identity is Azure "
            f"Service Bus Data Owner of the queue {names.WORK_QUEUE}. "
            + _fix_for_service(call.context.subnet, "Service Bus")
        )
        return Check(name=QUEUE, status="Failed", message=message, fix=fix)
    if last.answered_at is None:
        return Check(name=QUEUE, status="Skipped", message="The first probe is on its way.")
    age = max(now - last.answered_at, timedelta()).total_seconds()
    return Check(name=QUEUE, status="Passed", message=f"A probe reached advance {age:.0f} s ago.")


async def _endpoints(services: Services, cluster: str) -> list[Check]:
    """A setting that is broken has been named already."""
    every = () if isinstance(services.policies, Broken) else services.policies
    policies = [p for p in every if contains(p.scope, cluster) or contains(cluster, p.scope)]
    uses = {name: set[str]() for name in services.endpoints.names_for(cluster)}
    for gate in (gate for policy in policies for gate in policy.gates):
        uses.setdefault(gate.endpoint, set()).add("prometheus" if gate.prometheus else "webhook")
    for each in services.subscriptions:
        is_elsewhere = each.endpoint not in uses and services.endpoints.get(each.endpoint)
        if not is_elsewhere:
            uses.setdefault(each.endpoint, set()).add(each.format)
    checks = await asyncio.gather(*(_endpoint(services, cluster, *use) for use in uses.items()))
    return [*_policies(policies), *checks]


def _policies(policies: list[Policy]) -> list[Check]:
    if not policies:
        return []
    gates = ", ".join(gate.name for gate in with_policy_gates(policies, ())) or "none"
    second = "is" if any(policy.second_approver for policy in policies) else "is not"
    message = f"Gates that no caller can leave out: {gates}. A second approver {second} needed."
    return [Check(name="Policies", status="Passed", message=message)]


async def _endpoint(services: Services, cluster: str, name: str, uses: set[str]) -> Check:
    """Only Prometheus is called: a POST to a chat or a webhook would be an act."""
    title, fix = f"Endpoint {name}", "Correct it in the setting POOLWRIGHT_ENDPOINTS."
    endpoint = services.endpoints.get(name)
    is_for_pool = isinstance(endpoint, NamedEndpoint) and contains(cluster, endpoint.scope)
    try:
        endpoint = services.endpoints.require(name, *(() if is_for_pool else (cluster,)))
        async with asyncio.timeout(ENDPOINT_PATIENCE_SECONDS + 1):
            await endpoint.bearer()
        if "prometheus" in uses:
            fix = f"{fix} {AZURE_MONITOR}"
            reading = await prometheus.probe(endpoint, ENDPOINT_PATIENCE_SECONDS)
            if reading.answer is not Answer.PASS:
                raise NoReply(reading.message)
    except TimeoutError:
        return Check(name=title, status="Failed", message="No token came for it in time.", fix=fix)
    except NoReply as error:
        return Check(name=title, status="Failed", message=str(error), fix=fix)
    if last := await last_refusal(services, name):
        return Check(
            name=title,
            status="Failed" if last.is_gone else "Warning",
            message=f"It refused a notification at {timestamp(last.time)}: {last.trouble}",
            fix=f"{fix} Then run: poolwright notifications test",
        )
    done = "It answers queries." if "prometheus" in uses else "Nothing was sent to it."
    return Check(name=title, status="Passed", message=f"Its settings can be used. {done}")


def _fix_for_service(subnet: str | None, service: str) -> str:
    if not subnet:
        return f"Check the address of {service} in the app's settings, and the network route to it."
    return (
        f"All of the app's outbound traffic leaves through {subnet}. Its security group, routes, "
        f"firewall and DNS must let it reach {service}. {GUIDE}"
    )


def _fix_for_api_server(subnet: str | None, access: ApiAccess | None) -> str:
    if access is ApiAccess.PRIVATE:
        fix = (
            f"Peer the network of {subnet} with the cluster's"
            if subnet
            else "Deploy with a subnetId in the cluster's network, or in one peered with it"
        )
        return f"The cluster is private. {fix}, and link its private DNS zone there. {GUIDE}"
    if access is ApiAccess.AUTHORIZED_RANGES:
        fix = (
            f"Give {subnet} a NAT gateway"
            if subnet
            else "The app's own addresses change, so deploy with a subnetId that has a NAT gateway"
        )
        return (
            f"The cluster admits only authorized IP ranges. {fix}, "
            f"and add the gateway's address to them. {GUIDE}"
        )
    if subnet:
        return _fix_for_service(subnet, "the cluster's API server")
    return "Give the app a network route to the cluster's API server."
