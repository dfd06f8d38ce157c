"""What GET `/advice` answers, and the documents of the work that finds it."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import ClassVar, Literal

from pydantic import Field

from shared.domain.documents import Document
from shared.domain.model import Json, Model, Time
from shared.domain.pool.capacity import Cost
from shared.domain.pool.nodes import Finding
from shared.domain.pool.versions import numbers

Code = Literal["SizeRetiring", "OsRetiring", "VersionBehind", "ImageBehind", "DrainWouldHurt"]
RANKS: dict[Code, int] = {
    "DrainWouldHurt": 1,
    "SizeRetiring": 2,
    "OsRetiring": 2,
    "VersionBehind": 3,
    "ImageBehind": 4,
}
SOON = timedelta(days=180)  # A date this near comes before all else.
KEPT_SECONDS = 24 * 3600


@dataclass(frozen=True, slots=True)
class Suggestion:
    """A provider's advice on one pool, before anything is planned."""

    code: Code
    message: str
    due: date | None = None
    change: Json | None = None  # A PATCH body with no `rollout`, or `{"action": NAME}`.


def version_behind(running: str | None, control_plane: str, change: Json) -> list[Suggestion]:
    if not running or numbers(running) >= numbers(control_plane):
        return []
    message = f"It runs {running}, and the control plane {control_plane}."
    return [Suggestion("VersionBehind", message, change=change)]


class Advice(Model):
    id: str = Field(description="The pool's.")
    cluster: str = Field(description="The cluster's name. Its id is the start of `id`.")
    name: str
    code: Code
    message: str
    due: date | None = None
    change: Json | None = Field(None, description="A PATCH body, or an `action` and its `rollout`.")
    cost: Cost | None = None
    blockers: list[Finding] = Field([], description="Of the change's plan, or of any drain.")
    observed_at: Time

    def position(self, today: date) -> str:
        """The most urgent sorts first."""
        rank = 0 if self.due and self.due - today <= SOON else RANKS[self.code]
        return f"{rank} {self.due or ''} {self.id.lower()} {self.code}"


class AdvicePage(Model):
    value: list[Advice]
    warnings: list[Finding] = Field(description="What could not be looked at, and why.")
    clusters: int = Field(description="How many might match.")
    unread: int = Field(description="Those of them whose entries are still to come.")
    complete: bool = Field(description="While it is false, ask again, without `refresh`.")
    next_link: str | None = None


class ClusterAdvice(Document):
    """In its cluster's partition."""

    TYPE = "advice"
    ID: ClassVar[str] = "advice"

    id: str = ID
    ttl: int = KEPT_SECONDS
    read_at: Time  # When the reading began.
    pools: dict[str, str] = {}  # By id, a digest of what each one's advice rests on.
    entries: list[Advice] = []
    warnings: list[Finding] = []


class AdviceRefresh(Document):
    """There is one, so advice never takes more than one of the invocations that operations need.

    It is due only after someone has looked.
    """

    TYPE = "adviceRefresh"
    ID: ClassVar[str] = "adviceRefresh"
    PARTITION: ClassVar[str] = "/advice"

    id: str = ID
    partition: str = PARTITION
    due_at: Time | None = None
    began_at: Time
    ended_at: Time | None = None
    wants_list: bool = False
    listed_at: Time | None = None  # When the backends last listed their clusters.
    unlisted: list[Finding] = []
    waiting: dict[str, Time] = {}  # By a cluster's partition, when a reading was asked for.
