"""The Cluster Service's errors. One 400 covers bad input and bad timing; only its words differ."""

from shared.providers.client import Reply, by_status
from shared.providers.errors import BackendError, Busy, PoolInError, Refused


class GoesWithCluster(Refused):
    """The cluster is being deleted, and takes the pool with it."""


class PoolFailed(Refused):
    """The pool is in a state from which it can only be deleted."""


# The first row whose fragments are all in the reason wins.
ERRORS: list[tuple[tuple[str, ...], type[BackendError]]] = [
    (("Cannot delete node pool", "Parent cluster state: 'uninstalling'"), GoesWithCluster),
    (("node pool requested is in 'recoverable_error' state",), PoolInError),
    # No amount of waiting ends these states.
    (("node pool requested is in 'error' state",), PoolFailed),
    (("requested is in 'error' state",), Refused),
    (("requested is in 'uninstalling' state",), Refused),
    (("Node pools can only be", "on clusters in an updatable state", "requested is in"), Busy),
    (("Node pool can only be updated in", "the node pool requested is in"), Busy),
    (("Cannot delete node pool: its parent cluster must be in a deletable state",), Busy),
    (("Cluster", "is in state", "can't update"), Busy),
]


def is_own_error(reply: Reply) -> bool:
    return reply.body.get("kind") == "Error" and isinstance(reply.body.get("reason"), str)


def with_status(error: BackendError, status_message: str | None) -> BackendError:
    """The refusal names only the pool's state. Its status says what went wrong."""
    message = (
        f"The pool is in error, and takes no change: {status_message or error.problem.message} "
        'Mend the cause, delete the pool, or replace it with {"rollout": {"force": true}}.'
    )
    return type(error)(
        "ProvisioningFailed", message, status=error.status, request_id=error.cause.request_id
    )


def error_of(reply: Reply) -> BackendError:
    reason = str(reply.body.get("reason") or f"The Cluster Service answered {reply.status}.")
    matches = (kind for words, kind in ERRORS if all(word in reason for word in words))
    kind = by_status(reply.status)
    return (next(matches, kind) if kind is Refused else kind)(
        str(reply.body.get("code") or f"Http{reply.status}"),
        reason,
        status=reply.status,
        request_id=reply.body.get("operation_id") or reply.headers.get("x-operation-id"),
        retry_after=reply.retry_after,
    )
