"""The arithmetic of a move with `maxSurge`, in which the target grows as the source's machines go.

All of it follows from how many the source has left, so no crash can make it surge twice. Where the
two counts differ, the target grows in proportion.
"""

from shared.domain.model import Model


class SurgeState(Model):
    most: int  # How many of the target's machines may be ahead of those that have gone.
    old: int  # So many of the source's machines
    new: int  # give way to so many of the target's.
    left: int  # That the source had when it was last counted, the batch's included.
    has_removed: bool = False  # Some machine may have been deleted, in either direction.
    batch: list[str] = []  # The ids of those being drained,
    removing: list[str] = []  # and of those that the delete names.

    @classmethod
    def at_start(cls, most: int, old: int, new: int) -> "SurgeState":
        return cls(most=most, old=old, new=new, left=old)

    @property
    def is_last(self) -> bool:
        """The target may be whole, and what is left of the source goes with its pool."""
        return not self._lacking()

    def count_for(self, wanted: int) -> int:
        """How many machines the target should have now. An increase reaches it in full."""
        return max(wanted - self._lacking(), min(wanted, self.most))

    def batch_size(self) -> int:
        """How many of the source's machines the surge makes room for."""
        return max(1, self.left - _rounded_up(self._lacking() * self.old, self.new))

    def stages(self) -> list["SurgeState"]:
        """Each that it may come to before the source goes, whatever the size of its batches."""
        stages = [self]
        while not stages[-1].is_last:
            stages.append(self.model_copy(update={"left": stages[-1].left - 1}))
        return stages

    def most_extra(self) -> int:
        """By how many machines the two pools together exceed the source, at the peak."""
        return max(each.left + each.count_for(self.new) for each in self.stages()) - self.old

    def reversed(self, left: int) -> "SurgeState":
        """With the two exchanged. Its surge takes the room that this one's took."""
        most = max(1, self.most * self.old // max(1, self.new))
        return SurgeState(
            most=most, old=self.new, new=self.old, left=left, has_removed=self.has_removed
        )

    def _lacking(self) -> int:
        if self.left <= 1:  # A System pool cannot give up its last machine.
            return 0
        return max(0, _rounded_up(self.left * self.new, self.old) - self.most)


def _rounded_up(dividend: int, divisor: int) -> int:
    return -(-dividend // max(1, divisor))
