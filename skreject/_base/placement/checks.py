"""Refusing a rejector in a place where its thresholds or its promise would be false."""

from typing import Any

from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier

from skreject._base.fitting import routing_enabled
from skreject._base.outside import Outside, look_outside
from skreject._base.parts import parts_of
from skreject._base.placement.oversampling import count_appended
from skreject._base.placement.right_call import can_hold_samplers, write_right_call
from skreject._base.placement.steps import each_step, find_leak, is_sampler
from skreject._base.rejector import Rejector
from skreject._base.unwrapping import is_search
from skreject._utils import folds
from skreject._utils.tables import count_rows, plain
from skreject._utils.training import TrainingSet

# These answer in their own way, from the outputs of the classifiers that they fit. The
# packages may fit them in other processes alone, where no estimator is in sight.
_ANSWERING_PACKAGES = {
    "sklearn.multiclass": "one-vs-rest or one-vs-one",
    "sklearn.ensemble": "an ensemble",
    "imblearn.ensemble": "an ensemble",
    "sklearn.calibration": "calibration",
    "sklearn.semi_supervised": "self-training",
    "sklearn.feature_selection": "a feature selector",
}
_ANSWERING_CLASSES = (
    ClassifierChain,
    FixedThresholdClassifier,
    TunedThresholdClassifierCV,
)


def check_placement(rejector: Rejector, data: TrainingSet) -> None:
    """Refuse what would mislead a rejector that sets thresholds on these rows."""
    outside = look_outside(rejector)
    if _is_part_of_a_rejector(outside):
        return  # That one sets the gate that counts, and has had this check.
    if rejector._promises:
        _refuse_lost_rejections(rejector, outside)
    steps = [step for outer in outside.pipelines for _, step in outer.steps[:-1]]
    fitted = [each for step in steps for each in each_step(step)]
    for step in fitted:
        if is_sampler(step):
            raise _after_a_sampler(rejector, step, outside)
    if rejector._certifies:
        _refuse_unseen_steps(rejector, outside)
        for step in fitted:
            if leak := find_leak(step, len(data.y)):
                raise _after_a_leak(rejector, step, leak, outside)
    refuse_oversampled(data)


def refuse_oversampled(data: TrainingSet) -> None:
    """Refuse rows that an oversampler has added to. It could not have kept groups."""
    if data.groups is None and (n_rows := count_appended(data.y)):
        raise ValueError(
            f"The last {n_rows} rows all have the label {plain(data.y[-1])!r}, and "
            "level the classes, as when SMOTE or another oversampler has added them. "
            "A threshold from such rows does not hold for real ones. Pass the rows "
            "from before the oversampling, and put any sampler inside the wrapper, in "
            "a Pipeline with the classifier. If these are real rows, shuffle them."
        )


def refuse_inner_promise(wrapper: Rejector, estimator: Any) -> None:
    """Refuse to put a gate that promises nothing in the place of one that does."""
    for part in parts_of(estimator):
        if isinstance(part, Rejector) and part._promises:
            raise _rejections_lost(part, type(wrapper).__name__)


def groups_of_the_search(rejector: Rejector, n_rows: int) -> Any:
    """Return the groups of a search that is refitting on all its rows, or None.

    Without metadata routing, a search gives them to nothing but its own folds.
    """
    if routing_enabled():
        return None
    outside = look_outside(rejector)
    for estimator, params in zip(outside.estimators, outside.params, strict=True):
        groups = params.get("groups")
        if groups is not None and is_search(estimator) and count_rows(groups) == n_rows:
            return groups
    return None


def _is_part_of_a_rejector(outside: Outside) -> bool:
    is_in_sight = any(isinstance(each, Rejector) for each in outside.estimators)
    return is_in_sight or outside.is_called_from(folds.__name__)


# What drops rejections.


def _refuse_lost_rejections(rejector: Rejector, outside: Outside) -> None:
    for estimator in reversed(outside.estimators):
        if isinstance(estimator, _ANSWERING_CLASSES):
            raise _rejections_lost(rejector, type(estimator).__name__)
    for package, name in _ANSWERING_PACKAGES.items():
        if not outside.is_called_from(package):
            continue
        error = _rejections_lost(rejector, name)
        if package != "sklearn.multiclass":
            raise error
        raise ValueError(
            f"{error} It takes many classes by itself. For several tags a row, this "
            f"gives each its own promise{write_right_call(rejector, None, outside)}"
        )


def _rejections_lost(rejector: Rejector, outer: str) -> ValueError:
    name = type(rejector).__name__
    return ValueError(
        f"{name} cannot stand inside {outer}, which would drop its rejections and so "
        f"break its promise. Put {name} outermost, with the rest as its estimator."
    )


def _refuse_unseen_steps(rejector: Rejector, outside: Outside) -> None:
    """Unlike a search, this fits nothing in the process that ran the steps."""
    is_in_sight = any(isinstance(e, MultiOutputClassifier) for e in outside.estimators)
    if outside.is_called_from("sklearn.multioutput") and not is_in_sight:
        raise ValueError(
            f"{type(rejector).__name__} must check the steps before it, and cannot see "
            "them from a worker of MultiOutputClassifier. Leave n_jobs out there, and "
            "give it to the classifier instead."
        )


# Steps that belong inside.


def _after_a_sampler(rejector: Rejector, sampler: Any, outside: Outside) -> ValueError:
    way_out = "Leave the sampler out, since the costs say which errors matter"
    if can_hold_samplers(rejector):
        way_out = "Move the steps inside, where they see only the training rows"
    return ValueError(
        f"{type(rejector).__name__} cannot come after {type(sampler).__name__}. It "
        "would set its threshold or calibration on resampled rows, and that would not "
        f"hold for real ones. {way_out}{write_right_call(rejector, sampler, outside)}"
    )


def _after_a_leak(
    rejector: Rejector, step: Any, leak: str, outside: Outside
) -> ValueError:
    return ValueError(
        f"{type(rejector).__name__} cannot come after {type(step).__name__}, which "
        f"{leak} the rows that would certify. They no longer stand for new rows, so "
        "the certificate could be false. Move the steps inside, where they see only "
        f"the training rows{write_right_call(rejector, step, outside)}"
    )
