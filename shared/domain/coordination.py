"""Small documents through which workers share what no single operation owns."""

from typing import ClassVar

from shared.domain.documents import Document
from shared.domain.model import Time


class ReadBudget(Document):
    """A token bucket for one of a backend's request limits."""

    TYPE = "budget"

    tokens: float
    counted_at: Time


class Pulse(Document):
    """When the timer last ran."""

    TYPE = "pulse"

    id: str = "pulse"
    partition: str = "poolwright"
    beat_at: Time


class DrainTurn(Document):
    """Which operation may drain in a cluster. It counts only while that one still wants to."""

    TYPE = "turn"
    ID: ClassVar[str] = "turn"

    holder: str | None = None
    urgent: list[str] = []  # Operations that are going back, to which any other gives way.
