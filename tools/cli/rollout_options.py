"""The options that become a request's `rollout` member."""

import re
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import typer

from tools.cli.documents import Json
from tools.cli.failure import Misuse
from tools.cli.files import gates_in, read_file

UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
PANEL = "When pods move"


def duration(text: str | float) -> float:
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhd]?)", str(text).strip().lower())
    if not match:
        raise typer.BadParameter(f"{text!r} is not a time, such as 90, 90s, 10m, 2h or 1d.")
    return float(match[1]) * UNITS[match[2]]


def retention(text: str) -> float:
    return float("inf") if text.lower() == "forever" else duration(text)


def _option(help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=PANEL, **more)


def _time(help: str) -> Any:
    return _option(help, parser=duration, metavar="TIME")


def _consent(text: str) -> str:
    if not (text.isascii() and text.isprintable()):
        raise typer.BadParameter("give a blocker's code, or its code and object.")
    return text


Accept = Annotated[
    list[str] | None,
    _option(
        "Go on despite this blocker. Repeat for more.", metavar="CODE[:OBJECT]", parser=_consent
    ),
]


class OnFailure(StrEnum):
    rollback = "rollback"
    pause = "pause"


@dataclass(frozen=True)
class RolloutOptions:
    batch_size: Annotated[str | None, _option("Nodes at a time: 2, or 25%.", metavar="N")] = None
    soak: Annotated[float | None, _time("Healthy time after each batch.")] = None
    health_timeout: Annotated[float | None, _time("Time to become Ready.")] = None
    drain_timeout: Annotated[float | None, _time("Pause after this long stuck.")] = None
    finish: Annotated[float | None, _time("Time for Jobs to finish.")] = None
    no_start_first: Annotated[
        bool, _option("Evict each pod before its successor starts.", "--no-start-first")
    ] = False
    load_balancer_seconds: Annotated[
        float | None, _time("Keep a machine this long after it left the load balancer.")
    ] = None
    accept: Accept = None  # Not of the member: a header carries it, as on any write.
    gates: Annotated[
        Path | None, _option("Judge it by the gates in this file.", metavar="FILE")
    ] = None
    pause_after_canary: Annotated[
        bool, _option("Pause after the first node.", "--pause-after-canary")
    ] = False
    on_failure: Annotated[
        OnFailure | None, _option("rollback, or pause.", metavar="WHAT", case_sensitive=False)
    ] = None
    retain: Annotated[
        float | None, _option("Keep old nodes, or: forever.", parser=retention, metavar="TIME")
    ] = None
    keep_name: Annotated[bool, _option("End on the same backend name.", "--keep-name")] = False
    max_surge: Annotated[
        str | None, _option("Extra nodes at most: 1, or 25%. Retains none.", metavar="N")
    ] = None
    evict_unmanaged_pods: Annotated[
        bool, _option("Allow the loss of bare pods.", "--evict-unmanaged-pods")
    ] = False
    in_place: Annotated[
        bool, _option("Let the backend upgrade in place, with no way back.", "--in-place")
    ] = False
    window: Annotated[str | None, _option("When a window opens.", metavar="CRON")] = None
    window_length: Annotated[float | None, _time("How long it stays open.")] = None
    time_zone: Annotated[str | None, _option("The window's; else UTC.", metavar="ZONE")] = None

    def member(self) -> Json:
        """Only what was given, so that the API's defaults, or the last rollout's, hold."""
        stated = {
            "batchSize": self.batch_size,
            "batchSoakSeconds": self.soak,
            "healthTimeoutSeconds": self.health_timeout,
            "drainTimeoutSeconds": self.drain_timeout,
            "finishSeconds": self.finish,
            "startFirst": False if self.no_start_first else None,
            "loadBalancerSeconds": self.load_balancer_seconds,
            "gates": self._gates,
            "strategy": "inPlace" if self.in_place else None,
            "pauseAfterCanary": self.pause_after_canary or None,
            "onFailure": self.on_failure,
            "retainSeconds": self.retain,
            "keepName": self.keep_name or None,
            "maxSurge": self.max_surge,
            "evictUnmanagedPods": self.evict_unmanaged_pods or None,
            "window": self._window(),
        }
        member: Json = {name: value for name, value in stated.items() if value is not None}
        return member | ({"retainSeconds": None} if self.retain == float("inf") else {})

    @cached_property
    def _gates(self) -> list[Json] | None:
        return read_file(self.gates, gates_in) if self.gates else None

    def _window(self) -> Json | None:
        if (self.window, self.window_length, self.time_zone) == (None, None, None):
            return None
        if self.window is None or self.window_length is None or self.window_length % 60:
            raise Misuse("A window needs --window, and --window-length in whole minutes, as 90m.")
        minutes = int(self.window_length // 60)
        return {"cron": self.window, "minutes": minutes, "timeZone": self.time_zone or "UTC"}
