"""What a write can do to a pool's pods. That decides its checks, whichever route it came by."""

from enum import Flag, auto


class Disturbance(Flag):
    """One write can have several. Policies hold any that has one."""

    NONE = 0
    UNKNOWN = auto()  # We cannot tell, as of a property that we know nothing of.
    RESELECTS = auto()  # The nodes lose a label, or gain a taint.
    REIMAGES = auto()  # The backend drains every node, a few at a time.
    SCALES_DOWN = auto()  # The backend picks some nodes, and drains them.
    SHRINKS = auto()  # Machines go that we can pick and drain.
    STOPS = auto()
    DELETES = auto()


BACKEND_DRAINS = Disturbance.REIMAGES | Disturbance.SCALES_DOWN
WE_DRAIN = Disturbance.SHRINKS | Disturbance.STOPS | Disturbance.DELETES
