"""What a caller asked for, as it was accepted. Nothing rewrites it."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import Field

from shared.domain.model import Json, Model, Time
from shared.domain.pool.backend import Change

MAX_REASON = 500
# A full queue must fit one transaction, and an operation one Service Bus message.
MAX_CHANGES_BYTES = 24 * 1024


class RequestedChange(Model):
    path: str
    before: Any = Field(alias="from")
    after: Any = Field(alias="to")

    @classmethod
    def of(cls, change: Change) -> "RequestedChange":
        return cls.model_validate({"path": change.field, "from": change.before, "to": change.after})


class AcceptedRequest(Model):
    method: str
    changes: list[RequestedChange] = []
    changes_omitted: int = Field(
        default=0, exclude_if=lambda count: not count, description="Those too large to record."
    )
    rollout: Json | None = Field(default=None, description="The members that the caller stated.")
    reason: str | None = Field(default=None, description="The `Poolwright-Reason` header.")
    accept: list[str] = Field(
        default=[], exclude_if=lambda each: not each, description="The `Poolwright-Accept` header."
    )

    def with_changes(self, changes: Sequence[Change]) -> "AcceptedRequest":
        """The largest are left out whole, so that no recorded value is a part of the real one."""
        every = [RequestedChange.of(change) for change in changes]
        whole = self.model_copy(update={"changes": every, "changes_omitted": 0})
        if len(json.dumps(whole.to_json())) <= MAX_CHANGES_BYTES:
            return whole
        sizes = [len(json.dumps(change.to_json())) for change in every]
        room, fitting = MAX_CHANGES_BYTES, set()
        for index in sorted(range(len(every)), key=sizes.__getitem__):
            if (room := room - sizes[index]) >= 0:
                fitting.add(index)
        kept = [every[index] for index in sorted(fitting)]
        return self.model_copy(update={"changes": kept, "changes_omitted": len(every) - len(kept)})


class Ask(Model):
    """A request to a pool, as much of it as its plan rests on."""

    verb: str  # PUT, PATCH, DELETE, or the name of an action.
    body: Json = {}
    accept: list[str] = []
    keeps_tags: bool = False  # A fleet's change, whose tags merge key by key.

    @property
    def machines(self) -> list[str]:
        """Those that it names. Only for a body that has been found valid."""
        return self.body.get("instances") or self.body.get("machineNames") or []


class HeldPlan(Model):
    """A request may do only what the plan with this digest showed."""

    digest: str
    ask: Ask
    may_go_ahead: bool = False  # An increase, of operations that its plan counted on.
    same_at: Time | None = None  # When a step last found it so.


def with_reason(sentence: str, reason: str | None) -> str:
    """Quoted and escaped, so that no part of it reads as our own words."""
    return f"{sentence} Reason: {json.dumps(reason, ensure_ascii=False)}" if reason else sentence
