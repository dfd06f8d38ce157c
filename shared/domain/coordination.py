"""Small documents through which workers share what no single operation owns."""

from typing import ClassVar

from shared.domain.documents import Document
from shared.domain.model import Model, Time


class Loan(Model):
    """Tokens that one worker has taken ahead."""

    tokens: int
    until: Time


class Share(Model):
    """What one cluster or caller has lately spent."""

    used: float = 0
    last_turn: Time | None = None


class ReadBudget(Document):
    """A token bucket for one of a backend's request limits."""

    TYPE = "budget"

    tokens: float
    counted_at: Time
    loans: dict[str, Loan] = {}  # By worker.
    shares: dict[str, Share] = {}  # By account.
    last_turn: Time | None = None  # The latest time that a refused operation was told to come back.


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
