"""One line of what `poolwright doctor` shows."""

from typing import Literal

from shared.domain.model import Model


class Check(Model):
    name: str
    status: Literal["Passed", "Warning", "Failed", "Skipped"]
    message: str
    fix: str | None = None
