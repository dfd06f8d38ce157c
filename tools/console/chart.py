"""A gate's readings, placed in a chart with its bounds."""

from dataclasses import dataclass
from datetime import datetime

from tools.cli.documents import Json

WIDTH, HEIGHT, LEFT, MARGIN = 420, 130, 78, 14
LABEL_HEIGHT = 11


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    reading: Json


@dataclass(frozen=True)
class Rule:
    label: str
    y: float
    label_y: float
    is_bound: bool


@dataclass(frozen=True)
class Chart:
    gate: Json
    points: list[Point]
    rules: list[Rule]
    value: str | None  # The latest.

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
    levels = [*values, *bounds.values()]
    low, high = min(levels, default=0), max(levels, default=0)
    times = [datetime.fromisoformat(each["time"]).timestamp() for each in history]

    def y_of(value: float | None) -> float:
        if value is None:
            return HEIGHT - MARGIN
        span = high / 2 - low / 2  # Halved, lest it overflow.
        share = (value / 2 - low / 2) / span if span else 0.5
        return round(HEIGHT - MARGIN - share * (HEIGHT - 2 * MARGIN), 1)

    def x_of(time: float) -> float:
        share = (time - times[0]) / ((times[-1] - times[0]) or 1)
        return round(LEFT + MARGIN + share * (WIDTH - LEFT - 2 * MARGIN), 1)

    def text_of(value: float) -> str:
        """With the digits that tell it from each bound."""
        others = set(bounds.values()) - {value}
        telling = (n for n in range(4, 17) if all(f"{value:.{n}g}" != f"{b:.{n}g}" for b in others))
        return f"{value:.{next(telling, 17)}g}"

    rules: list[Rule] = []
    for name, value in bounds.items():  # The lower comes first, and the upper's label makes way.
        label_y = min([y_of(value), *(each.label_y - LABEL_HEIGHT for each in rules)])
        rules.append(Rule(f"{name} {value:.10g}", y_of(value), label_y, is_bound=True))
    for level in (low, high) if values else ():
        if all(abs(y_of(level) - each.label_y) >= LABEL_HEIGHT for each in rules):
            rules.append(Rule(text_of(level), y_of(level), y_of(level), is_bound=False))
    pairs = zip(times, history, strict=True)
    points = [Point(x_of(time), y_of(each.get("value")), each) for time, each in pairs]
    return Chart(gate, points, rules, None if gate.get("value") is None else text_of(gate["value"]))
