"""Where the classes and functions that old pickles name are today."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

#: Each old module, the module that replaced it, and the names that pickles ask it for.
_MOVES = [
    ("_core.calibration", "_migrations.retired", ["Calibrated"]),
    ("_core.calibration", "calibration.classifier", ["CalibratedClassifier"]),
    ("_core.calibration", "calibration.fitting", ["_Logits"]),
    ("_core.decision", "_base.decision", ["Decision"]),
    ("_core.logit_map", "calibration.logit_map", ["LogitMap"]),
    ("_core.precomputed", "outputs.precomputed", ["PrecomputedClassifier"]),
    ("_core.precomputed", "outputs.precomputed", ["chance_of_right"]),
    ("_core.precomputed", "outputs.precomputed", ["stated_confidence"]),
    ("_gates.debt", "monitoring._debt", ["Ledger"]),
    ("_gates.recent", "monitoring._recent", ["Recent"]),
    ("explore._cells", "purchases.cells", ["Category"]),
    ("explore._store", "purchases._store", ["CachedOracle"]),
    ("explore._values", "purchases.orders", ["PurchaseError"]),
    ("metrics._evidence", "monitoring._evidence", ["Gambler"]),
    ("metrics._monitor", "monitoring._monitor", ["RiskMonitor"]),
    ("wrappers._adaptive", "monitoring._adaptive", ["AdaptiveThresholdWrapper"]),
    ("wrappers._certificate", "guarantee._certificate", ["Certificate"]),
    ("wrappers._history", "monitoring._history", ["History"]),
    ("wrappers._plan", "guarantee._plan", ["LabelPlan"]),
    ("wrappers._risk", "guarantee._wrapper", ["RiskThresholdWrapper"]),
]
#: The same by full name, such as "skreject._core.decision.Decision".
NEW_NAMES = {
    f"skreject.{old}.{name}": f"skreject.{new}.{name}"
    for old, new, names in _MOVES
    for name in names
}


def provide_old_names() -> None:
    """Let pickle, joblib and skops import the old names.

    Each imports `skreject` on its way to one, and then looks in `sys.modules`.
    """
    for old, new in NEW_NAMES.items():
        module, _, name = old.rpartition(".")
        setattr(_find_or_make(module), name, _look_up(new))


def _find_or_make(module: str) -> ModuleType:
    if module not in sys.modules:
        _find_or_make(module.rpartition(".")[0])
        sys.modules[module] = ModuleType(module)
    return sys.modules[module]


def _look_up(full_name: str) -> Any:
    module, _, name = full_name.rpartition(".")
    return getattr(import_module(module), name)
