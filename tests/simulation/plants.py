"""Bugs to plant in the running product, which show that the simulation can fail."""

from contextlib import ExitStack
from unittest.mock import patch

from shared.domain.next_move import Attempt
from shared.domain.operations import Operation
from shared.engine import catalog, clocks, cluster_end
from shared.engine.converge import _Convergence
from shared.kubernetes.client import Kubernetes
from shared.providers.errors import Unanswered
from shared.rollout import proof, release, removal, run
from tests.simulation.memory import Database


def no_look_before_resend():
    """A write whose reply was lost is sent again as it was."""
    send = _Convergence._send

    async def resend(self, write):
        try:
            return await send(self, write)
        except Unanswered:
            return await send(self, write)

    return patch.object(_Convergence, "_send", resend)


def no_etag_on_save():
    """An operation is saved over whatever is stored."""
    require_etag = Database.require_etag

    def all_but_operations(self, document):
        if not isinstance(document, Operation):
            require_etag(self, document)

    return patch.object(Database, "require_etag", all_but_operations)


def prune_without_proof():
    """Nodes are taken to be empty, with no look at their pods."""

    async def nothing(self, nodes):
        return None

    return patch.object(Kubernetes, "what_remains", nothing)


def no_wait_for_lost_writes():
    """A write that went unanswered is taken to have landed by now, or never to."""
    return patch.object(Attempt, "in_doubt", lambda self, now: False)


def open_nodes_that_are_going():
    """Nobody asks whether a revision's DELETE has been sent."""
    return _everywhere("is_being_removed", lambda *given: False, removal, release)


def proof_that_cannot_see():
    """Whatever cluster answers is believed, and a machine with no Node is taken to be empty."""

    async def believe(*given):
        return None

    patches = _everywhere("require_recorded_cluster", believe, run)
    patches.enter_context(patch.object(proof, "_without_a_node", lambda *given: None))
    return patches


def wait_without_a_clock():
    """A wait's own limit never runs out."""
    return patch.object(clocks, "_within_limit", lambda step, wait, limit: wait)


def cluster_never_ends():
    """A cluster that is made again is taken for the one before it."""
    return _everywhere("has_ended", lambda known, live: False, catalog, cluster_end)


def _everywhere(name, replacement, *modules):
    patches = ExitStack()
    for module in modules:
        patches.enter_context(patch.object(module, name, replacement))
    return patches


PLANTS = {
    "no-look-before-resend": no_look_before_resend,
    "no-etag-on-save": no_etag_on_save,
    "prune-without-proof": prune_without_proof,
    "no-wait-for-lost-writes": no_wait_for_lost_writes,
    "open-nodes-that-are-going": open_nodes_that_are_going,
    "proof-that-cannot-see": proof_that_cannot_see,
    "wait-without-a-clock": wait_without_a_clock,
    "cluster-never-ends": cluster_never_ends,
}
