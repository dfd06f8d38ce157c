"""What one backend pool, or a cluster's tags, should become."""

import hashlib
import json
from typing import Annotated, Literal

from pydantic import Field

from shared.domain.model import Json, Model
from shared.domain.pool.backend import BackendPool, Mark, Observed
from shared.domain.pool.edits import Edit


class Apply(Model):
    do: Literal["apply"] = "apply"
    edits: list[Edit] = []
    create: Literal["never", "if missing", "only"] = "never"
    marked: bool | None = None  # Set or clear our mark; None leaves it as it is.
    # An earlier write may have been taken, and has not been seen. A backend that shows its writes
    # late must then take one more, even if it changes nothing, so that none is still to come.
    follows_unseen: bool = False
    superseded_size: list[Edit] = []  # It counts only if the pool has to be created.

    def for_a_new_pool(self) -> "Apply":
        return self.model_copy(update={"edits": [*self.edits, *self.superseded_size]})

    def mark_for(self, target: BackendPool, live: Observed | None) -> Mark | None:
        if live is None or self.marked:
            return target.mark
        return live.mark if self.marked is None else None


class Remove(Model):
    do: Literal["remove"] = "remove"
    ignore_budgets: bool = False  # Only ever on the caller's word.


class Act(Model):
    """One of the provider's own actions, by the name in its route."""

    do: Literal["act"] = "act"
    action: str
    arguments: Json = {}


Goal = Annotated[Apply | Remove | Act, Field(discriminator="do")]

ABORT = Act(action="abort")


def digest_of(goal: Goal) -> str:
    content = json.dumps([goal.do, goal.model_dump(exclude_defaults=True)], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()[:16]
