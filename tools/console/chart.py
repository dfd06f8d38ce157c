"""A gate's readings, placed in a chart with its bounds."""

from dataclasses import dataclass
from datetime import datetime

from tools.cli.documents import Json

WIDTH, HEIGHT, LEFT, MARGIN = 420, 130, 78, 14


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    reading: Json


@dataclass(frozen=True)
class Chart:
    gate: Json
    points: list[Point]
    rules: list[tuple[str, float, bool]]  # Each level's label and height, and if it is a bound.

    @property
    def lines(self) -> list[str]:
        """Broken wherever a reading had no value, so that silence never looks like a level."""
        runs: list[list[str]] = [[]]
        for point in self.points:
            if point.reading.get("value") is None:
                runs.append([])
            else:
                runs[-1].append(f"{point.x},{point.y}")
        return [" ".join(run) for run in runs if len(run) > 1]


def chart_of(gate: Json) -> Chart:
    history = gate.get("history") or []
    bounds = {name: gate[name] for name in ("min", "max") if gate.get(name) is not None}
    values = [each["value"] for each in history if each.get("value") is not None]
    low, high = min([0, *values, *bounds.values()]), max([0, *values, *bounds.values()])
    times = [datetime.fromisoformat(each["time"]).timestamp() for each in history]

    def y_of(value: float | None) -> float:
        if value is None:
            return HEIGHT - MARGIN
        share = (value / 2 - low / 2) / ((high / 2 - low / 2) or 1)  # Halved, lest it overflow.
        return round(HEIGHT - MARGIN - share * (HEIGHT - 2 * MARGIN), 1)

    def x_of(time: float) -> float:
        share = (time - times[0]) / ((times[-1] - times[0]) or 1)
        return round(LEFT + MARGIN + share * (WIDTH - LEFT - 2 * MARGIN), 1)

    rules = [(f"{name} {value:.4g}", y_of(value), True) for name, value in bounds.items()]
    for level in (low, high) if values else ():
        if all(abs(y_of(level) - y) > MARGIN for _, y, _ in rules):
            rules.append((f"{level:.3g}", y_of(level), False))
    pairs = zip(times, history, strict=True)
    return Chart(gate, [Point(x_of(t), y_of(each.get("value")), each) for t, each in pairs], rules)
