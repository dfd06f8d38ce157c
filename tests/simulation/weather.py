"""What befalls each call that an instance makes. This is the calm; `Storm` is the rest."""

from enum import Enum, auto

from tools.simulator.foreign import ForeignReply


class Service(Enum):
    STORE = "store"
    BACKEND = "backend"
    KUBERNETES = "kubernetes"
    QUEUE = "queue"
    TOPIC = "topic"
    ARCHIVE = "archive"
    ENDPOINT = "endpoint"


class Fate(Enum):
    FINE = auto()
    DOWN = auto()  # Not applied, and the caller is told so.
    REQUEST_LOST = auto()  # Not applied, and no answer.
    REPLY_LOST = auto()  # Applied, and no answer.
    ERROR_AFTER = auto()  # Applied, and answered with a 500.
    LATE = auto()  # No answer, and applied some time afterwards.
    CUT_OFF = auto()  # The same, but the connection breaks at once.
    THROTTLED = auto()
    FOREIGN = auto()  # Not applied, and answered by a gateway.
    FOREIGN_AFTER = auto()  # Applied, and answered by a gateway.
    CONFLICT = auto()  # A 412 though nothing has changed.


class Weather:
    latency = 0.001  # Of every call. Without it, a loop of calls would stop the clock.

    def fate(self, instance, service, is_write):
        return Fate.FINE

    def mishap(self, instance, is_write):
        """Called on each side of every call: the chance to crash or freeze the instance."""

    def lag(self):
        """The seconds by which a read of the store is behind."""
        return 0

    def flight(self):
        """The seconds that a late write is on its way."""
        return 0

    def foreign_reply(self):
        return ForeignReply.GATEWAY_404.response()

    def deliveries(self):
        """After how many seconds a trigger fires: once, never or several times."""
        return [0.01]
