"""Import paths of earlier releases, and where each leads now. mypy sees none of them.

tests/release/test_imports_promise.py fails for a released module or name that moves without a line
here. Nothing is imported for an alias until someone asks for it.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from importlib.abc import Loader

# A released module, and the one that has its names now. The first may live on as a package.
MODULES = {
    "shared.domain.ledgers": "shared.domain.coordination",
    "shared.engine.batch": "shared.engine.transaction",
    "shared.engine.orders": "shared.engine.controls",
    "shared.rollout.begin": "shared.rollout.replace.begin",
    "shared.rollout.drain": "shared.rollout.drain.loop",
    "shared.rollout.draining": "shared.rollout.drain.step",
    "shared.rollout.finish": "shared.rollout.replace.finish",
    "shared.rollout.move": "shared.rollout.replace.move",
    "shared.rollout.replacement": "shared.rollout.replace.phases",
    "shared.rollout.rolling": "shared.rollout.rolling.phases",
    "shared.rollout.rolling_decide": "shared.rollout.rolling.decide",
    "shared.rollout.rolling_moves": "shared.rollout.rolling.moves",
    "shared.rollout.rolling_run": "shared.rollout.rolling.run",
    "shared.rollout.rolling_start": "shared.rollout.rolling.begin",
    "shared.rollout.salvage": "shared.rollout.failed_delete",
    "shared.rollout.strays": "shared.domain.foreign_pools",
    "shared.rollout.turn": "shared.rollout.drain.turn",
    "shared.workloads.budget_findings": "shared.workloads.preflight.budgets",
    "shared.workloads.cautions": "shared.workloads.preflight.cautions",
    "shared.workloads.census": "shared.workloads.drain.index",
    "shared.workloads.drain_board": "shared.workloads.drain.tracker",
    "shared.workloads.drain_notes": "shared.workloads.drain.notes",
    "shared.workloads.drain_order": "shared.workloads.drain.spec",
    "shared.workloads.drain_plan": "shared.workloads.drain.plan",
    "shared.workloads.eviction_queue": "shared.workloads.drain.eviction_queue",
    "shared.workloads.health": "shared.workloads.drain.health",
    "shared.workloads.planned_nodes": "shared.workloads.preflight.planned_nodes",
    "shared.workloads.preflight": "shared.workloads.preflight.findings",
    "shared.workloads.room": "shared.workloads.preflight.room",
}

# By released module: each name that has changed, or has gone elsewhere, as "module:name".
# A module that has left nothing behind still imports if it stands here.
NAMES = {
    "shared.api.operations": {"ORDERS": "CONTROLS", "FILTERS": "shared.api.filters:FILTERS"},
    "shared.domain.rollout_state": {"FREEZE": "STOP_AUTOSCALER"},
    "shared.engine.procedures": {"WRITES": "shared.retired:WRITES"},
    "shared.rollout.checks": {"MAX_NOTED_WARNINGS": "shared.engine.findings:MAX_NOTED_WARNINGS"},
    "shared.rollout.prune": {
        "step": "shared.retired:prune_step",
        "give_up": "shared.retired:prune_give_up",
    },
    "shared.rollout.release": {"step": "shared.retired:release_step"},
    "shared.rollout.removal": {
        "is_empty": "shared.rollout.proof:is_empty",
        "what_remains": "shared.retired:what_remains",
    },
    **{
        f"shared.rollout.{module}": {
            name: f"shared.retired:{module}_{name.lower()}"
            for name in ("PHASES", "step", "give_up")
        }
        for module in ("replacement", "rolling")
    },
    "shared.rollout.sizes": {
        "INCREASE": "shared.rollout.increases:INCREASE",
        "SHOWS_WITHIN": "shared.domain.pace:SHOWS_WITHIN",
        "THAW": "shared.rollout.autoscaler:RESTORE_AUTOSCALER",
        "apply_increase": "shared.rollout.increases:apply_increase",
        "await_freeze": "shared.rollout.autoscaler:await_autoscaler_stop",
        "freeze_source": "shared.rollout.autoscaler:stop_source_autoscaler",
    },
    "shared.workloads.drain_plan": {"Save": "shared.retired:Save"},
    "tools.cli.pool_file": {
        name: f"tools.cli.files:{name}" for name in ("MAX_BYTES", "MAX_VALUES")
    },
    "tools.local.listener": {"OWN_HOST": "tools.local.loopback:OWN_HOST"},
    "shared.domain.next_move": {"Sight": "Comparison"},
    "shared.domain.operations": {
        "Orders": "Controls",
        "AWAITING_WORKER": "shared.retired:AWAITING_WORKER",
    },
    "shared.domain.pools": {"Target": "BackendPool"},
    "shared.engine.batch": {"Batch": "Transaction"},
    "shared.engine.catalog": {"Sighting": "PoolReading"},
    "shared.engine.orders": {"Order": "Control"},
    "shared.engine.worker": {
        "MAX_PATIENCE_SECONDS": "shared.retired:MAX_PATIENCE_SECONDS",
        "PULSE_EVERY": "shared.engine.pulse:PULSE_EVERY",
    },
    "shared.providers.aro.validation": {"DNS_LABEL": "shared.domain.nodes:DNS_LABEL"},
    "shared.rollout.procedures": {
        name: f"shared.retired:{name}" for name in ("STEPPERS", "Stepper", "procedure")
    },
    "shared.rollout.drain": {"HEED_ORDERS_WITHIN": "HEED_CONTROLS_WITHIN"},
    "shared.rollout.draining": {
        "order_for": "spec_for",
        "drain_a_while": "shared.retired:drain_a_while",
    },
    "shared.rollout.rolling_run": {
        "NAMED_IN_A_MESSAGE": "shared.rollout.machines:NAMED_IN_A_MESSAGE",
        "some_of": "shared.rollout.machines:some_of",
    },
    "shared.rollout.salvage": {"salvage": "reopen_after_failed_delete"},
    "shared.rollout.strays": {"strays": "foreign_pools"},
    "shared.timer_schedule": {"schedule_for": "shared.retired:schedule_for"},
    "shared.workloads.census": {"Census": "ClusterIndex"},
    "shared.workloads.drain_board": {"DrainBoard": "DrainTracker"},
    "shared.workloads.drain_order": {"DrainOrder": "DrainSpec"},
}


def _look_up(module: str, name: str) -> object:
    """What a module's `__getattr__` gives for a name that it does not have."""
    renamed = NAMES.get(module, {})
    home, _, new_name = renamed.get(name, name).rpartition(":")
    home = home or MODULES.get(module, module)
    if name == "__all__":  # For `import *`.
        return [each for each in (*vars(import_module(home)), *renamed) if each[0] != "_"]
    if name in renamed or (home != module and name[0] != "_" and not _is_submodule(module, name)):
        return getattr(import_module(home), new_name)
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def _is_submodule(package: str, name: str) -> bool:
    """`from package import submodule` asks for an attribute first."""
    path = vars(sys.modules[package]).get("__path__", [])
    return PathFinder.find_spec(f"{package}.{name}", path) is not None


class _Importer:
    """Runs a module's own file, if it still has one, and then adds its aliases."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in MODULES and name not in NAMES:
            return None
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, None)
        spec.loader, spec.loader_state = cast("Loader", self), spec.loader
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        spec = cast("ModuleSpec", module.__spec__)
        if own_loader := spec.loader_state:
            module.__loader__ = spec.loader = own_loader
            own_loader.exec_module(module)
        vars(module)["__getattr__"] = lambda name: _look_up(spec.name, name)


def install() -> None:
    sys.meta_path.insert(0, _Importer())
