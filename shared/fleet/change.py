"""What a fleet rollout's change means for one pool."""

from shared.domain.fleet.rollout import Ending, FleetOrder, TargetStart
from shared.domain.fleet.roster import Stage
from shared.domain.model import Json
from shared.domain.operation.document import Kind, Operation
from shared.domain.operation.goals import Apply
from shared.domain.pool.backend import State
from shared.domain.pool.edits import Edit, is_under, keeping_tags, tag_edits, tag_paths
from shared.domain.problems import Rejected
from shared.domain.rollout.machines import RollingUpdate
from shared.domain.rollout.settings import RolloutSettings
from shared.engine import writes
from shared.engine.accept import Acceptance
from shared.engine.fleet_link import note_replaced
from shared.engine.views import View
from shared.engine.writes import Proposal
from shared.fleet.job import Job, is_stopped, require_present, why_gone
from shared.providers.errors import Refused
from shared.providers.protocol import Action
from shared.rollout import requests
from shared.rollout.inventory import unfit_for_rolling

IRREVERSIBLE = {
    "upgradeNodeImageVersion": "A node image is upgraded in place, which cannot be undone.",
    "rollingUpdate": "A rolling update deletes the old machines, which cannot be undone.",
}
# By region and present image, so that a large fleet asks its backend only a few times.
NewestImages = dict[tuple[str | None, str | None], str | None]
UPGRADED_IN_PLACE = "The version is upgraded in place, which cannot be undone."


def patch_for(view: View, change: Json, rollout: Json | None) -> Json:
    return keeping_tags(view.shown, change) | ({} if rollout is None else {"rollout": rollout})


def proposal_for(view: View, order: FleetOrder) -> Proposal | None:
    """None for an action. Raises what the pool's own route would."""
    if order.action == "rollingUpdate":
        _require_rolling(view)
    elif order.action:
        _action_of(view, order.action)
    else:
        proposal = writes.propose(view, patch_for(view, order.change, order.rollout), merge=True)
        if proposal.rollout is None:
            view.provider.rules.refuse_immutable(proposal.changes)
        return proposal
    return None


async def is_unchanged(
    view: View, order: FleetOrder, proposal: Proposal | None, images: NewestImages | None = None
) -> bool:
    """A pool that has failed, or has work ahead, may show values that it does not have."""
    live = view.record.observed
    if live is None or live.state is not State.READY or view.queue:
        return False
    if proposal:
        return proposal.kind is Kind.UPDATE and not proposal.changes
    if order.action != "upgradeNodeImageVersion":
        return False
    image, images = (
        live.body["properties"].get("nodeImageVersion"),
        {} if images is None else images,
    )
    if (key := (view.cluster.observed.body.get("location"), image)) not in images:
        images[key] = await view.provider.checks.newest_image(view.cluster, live)
    return image is not None and image == images[key]


async def will_change(view: View, order: FleetOrder, images: NewestImages) -> bool:
    """As far as can be told at acceptance. One that would be refused counts, as it will fail."""
    if is_stopped(view.cluster) or why_gone(view):
        return False
    try:
        return not await is_unchanged(view, order, proposal_for(view, order), images)
    except (Rejected, Refused):
        return True


def why_irreversible(view: View, order: FleetOrder, proposal: Proposal | None) -> str | None:
    if proposal is None:
        rollout = order.rollout
        replaces = rollout is not None and rollout.get("strategy") != "inPlace"
        is_replaced = replaces and order.action == "upgradeNodeImageVersion"
        return None if is_replaced else IRREVERSIBLE[order.action or ""]
    version_of = view.provider.rules.version_of
    upgrades = version_of(view.shown or proposal.after) != version_of(proposal.after)
    if proposal.kind is Kind.UPGRADE and upgrades:
        return UPGRADED_IN_PLACE
    return None


async def choose_change(job: Job, acceptance: Acceptance, begun: TargetStart) -> Operation | None:
    view, order = acceptance.view, job.order
    require_present(view)
    proposal = proposal_for(view, order)
    if await is_unchanged(view, order, proposal):
        begun.ending = Ending(stage=Stage.UNCHANGED)
        return None
    begun.irreversible = why_irreversible(view, order, proposal)
    if proposal:
        return await write(acceptance, order.change, order.rollout, tag_edits(order.change))
    rollout = None if order.rollout is None else RolloutSettings.model_validate(order.rollout)
    if order.action == "rollingUpdate":
        request = RollingUpdate(rollout=rollout, force=bool(rollout and rollout.force))
        return await requests.rolling_update(acceptance, request)
    return await writes.act(acceptance, _action_of(view, order.action), {}, rollout)


async def write(
    acceptance: Acceptance, change: Json, rollout: Json | None, keys: list[Edit]
) -> Operation:
    """`keys` stand in for their sets, so they merge with what the pool has when they are sent."""
    view, rules = acceptance.view, acceptance.view.provider.rules
    body = patch_for(view, change, rollout)
    proposal = writes.propose(view, body, merge=True)
    operation = await writes.write_pool(acceptance, body, merge=True)
    if operation.overtakes:  # The rollout ahead sends it at once, as a write of its own.
        note_replaced(operation, rules, view.shown or {}, proposal.after)
    elif isinstance(goal := operation.goal, Apply):
        sets = {*tag_paths(change), *(key.path[:-1] for key in keys)}
        goal.edits = [*(edit for edit in goal.edits if not is_under(edit.path, sets)), *keys]
    return operation


def _action_of(view: View, name: str | None) -> Action:
    surface = view.provider.surface
    if action := next((action for action in surface.actions if action.name == name), None):
        return action
    raise Rejected(400, "OperationNotSupported", f"{surface.title} has no action {name}.")


def _require_rolling(view: View) -> None:
    surface, live = view.provider.surface, None if view.queue else view.record.observed
    if not surface.remove_machines:
        raise requests.no_rolling_updates(surface.title)
    if live and (problem := unfit_for_rolling(surface, live)):
        raise Rejected(409, problem.code, problem.message)
