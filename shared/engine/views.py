"""What GET shows: the last reading of the backend, with every open request laid over it."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property

from shared.domain.model import Json
from shared.domain.operation.document import Kind, Operation
from shared.domain.operation.goals import Apply
from shared.domain.operation.view import Standing
from shared.domain.pool.backend import Size
from shared.domain.pool.edits import edited, with_values
from shared.domain.pool.records import PoolRecord, Record
from shared.domain.posture import size_to_show
from shared.domain.problems import conflict
from shared.providers.arm_rules import STATE
from shared.providers.protocol import Cluster, Provider


@dataclass
class View:
    provider: Provider
    cluster: Cluster
    record: Record
    queue: list[Operation]
    foresees: bool = False  # For a plan: it shows a shrink beforehand, which GET never does.

    @property
    def resource_id(self) -> str:
        if isinstance(self.record, PoolRecord):
            return f"{self.cluster.id}/{self.provider.surface.pool_type}/{self.record.name}"
        return str(self.cluster.id)

    @property
    def pool(self) -> PoolRecord:
        assert isinstance(self.record, PoolRecord)
        return self.record

    def open(self, kind: Kind) -> Operation | None:
        return next((operation for operation in self.queue if operation.kind is kind), None)

    @property
    def standing(self) -> Standing | None:
        """What `provisioningState` does not tell, since the backend knows nothing of it."""
        retiring = self.open(Kind.RETIRE)
        if retiring and retiring.rollout and not retiring.rollout.undo:
            return Standing.RETIRING
        return Standing.RETIRED if self.pool.is_retired else None

    def require_staying(self) -> None:
        for kind, fate in ((Kind.DELETE, "deleted"), (Kind.RELEASE, "released")):
            if leaving := self.open(kind):
                message = f"The pool is being {fate} by operation {leaving.id}."
                raise conflict(message, self.resource_id)

    def require_serving(self) -> None:
        name = self.record.name
        if retiring := self.open(Kind.RETIRE):
            message = f"{name} is being retired by operation {retiring.id}; cancel that first."
        elif self.pool.is_retired:
            message = f"{name} is retired; roll it back to return it to service, or prune it."
        else:
            return
        raise conflict(message, self.resource_id)

    @cached_property
    def shown(self) -> Json | None:
        """None when there is no such resource, and none has been asked for."""
        record = self.record
        body = record.observed.body | record.kept if record.observed else None
        for operation in self.queue:
            goal = operation.goal
            if not isinstance(goal, Apply) or (body is None and goal.create == "never"):
                continue
            if isinstance(record, PoolRecord):
                edits = operation.edits + ([] if body else goal.superseded_size)
                body = self.provider.rules.lay_over(body, edits, self.cluster)
                body = self._at_wanted_size(body, operation)
                body = self._shrunk(body, operation) if self.foresees else body
            else:
                body = edited(body or {}, goal.edits)
        return {"properties": {}} if body is None and self.open(Kind.DELETE) else body

    def _at_wanted_size(self, body: Json, operation: Operation) -> Json:
        if not operation.rollout or operation.id not in self.record.queue[:1]:
            return body
        rules = self.provider.rules
        size = size_to_show(self.pool, operation, shown := rules.size_of(body))
        return body if size == shown else rules.lay_over(body, rules.resize(size), self.cluster)

    def _shrunk(self, body: Json, operation: Operation) -> Json:
        state, rules = operation.rollout, self.provider.rules
        if not (state and state.shrink) or state.undo or operation.controls.cancel:
            return body
        size, count = rules.size_of(body), state.shrink.count
        if count is None:
            count = max(0, size.count - len({id.lower() for id in state.shrink.named}))
        return edited(body, rules.resize(Size(count=min(count, size.count), bounds=size.bounds)))

    @cached_property
    def etag(self) -> str:
        """Moves with every accepted write and every change of settings, but not with progress."""
        settings = self.shown or {}
        if isinstance(self.record, PoolRecord):
            settings = self.provider.rules.settings_of(settings)
        content = json.dumps([self.record.generation, settings], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()[:32]

    def body(self) -> Json:
        surface, record = self.provider.surface, self.record
        shown = self.shown or {"properties": {}}
        if self.queue:
            shown = with_values(shown, [(STATE, self._state())])
        kind = surface.cluster_type
        if isinstance(record, PoolRecord):
            kind = f"{kind}/{surface.pool_type}"
            shown = self.provider.rules.present(shown, self.etag)
        body = {"id": self.resource_id, "name": record.name, "type": kind, **shown}
        if isinstance(record, PoolRecord) and self.standing:
            body["standing"] = self.standing
        if record.system_data:
            body["systemData"] = record.system_data.model_dump(mode="json", exclude_none=True)
        return body | {"etag": f'"{self.etag}"'}

    def _state(self) -> str:
        if self.open(Kind.DELETE):
            return "Deleting"
        return self.provider.rules.state_during(self.queue[0], self.record.observed is not None)
