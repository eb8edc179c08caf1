"""Writing a misplaced rejector's model as it should be, for the error to show."""

from typing import Any, NamedTuple

from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline

from skreject._base.outside import Outside
from skreject._base.parts import own_veto
from skreject._base.placement.script import Script
from skreject._base.placement.steps import each_step, is_sampler
from skreject._base.rejector import Rejector
from skreject._base.stand_in import is_frozen


class _PlacedStep(NamedTuple):
    """A step before a rejector, and where it is in the outermost Pipeline."""

    estimator: Any
    place: str


def can_hold_samplers(rejector: Any) -> bool:
    """Tell whether it is a wrapper whose classifier has yet to be trained."""
    return hasattr(rejector, "veto") and not is_frozen(rejector.estimator)


def _reads_columns(rejector: Any) -> bool:
    """Tell whether a wrapper's settings rely on what the steps before it make of X."""
    names = "by", "cost", "cost_matrix", "confidence"
    by, *others = (getattr(rejector, name, None) for name in names)
    return (
        by is not None or own_veto(rejector) is not None or any(map(callable, others))
    )


def write_right_call(rejector: Any, culprit: Any, outside: Outside) -> str:
    """Write the model with its steps inside, and for tags if none is at fault."""
    steps, place = _locate(rejector, outside)
    n_outside = 0
    if not hasattr(rejector, "veto"):  # It is no wrapper.
        n_outside = len(steps)
    elif _reads_columns(rejector):
        is_culprit = [culprit in each_step(step.estimator) for step in steps]
        n_outside = [*is_culprit, True].index(True)
    before = [step for step in steps[:n_outside] if not is_sampler(step.estimator)]
    inside = steps[n_outside:]
    if not can_hold_samplers(rejector):
        inside = [step for step in inside if not is_sampler(step.estimator)]

    script = Script()
    written = {}
    if inside:
        classifier = script.write(rejector.estimator, f"{place}.estimator")
        written["estimator"] = _write_pipeline(script, inside, classifier)
    call = script.call(rejector, place, **written)
    if culprit is None or outside.is_called_from("sklearn.multioutput"):
        call = f"{script.name(MultiOutputClassifier)}({call})"
    if before:
        call = _write_pipeline(script, before, call)

    notes = []
    if script.uses_places:
        notes.append(f"Here `{_root(outside)}` is the one that you had")
    if _reads_columns(rejector) and any(not is_sampler(s.estimator) for s in inside):
        notes.append("Its by, veto and functions then get X from before those steps")
    if outside.is_called_from("sklearn.model_selection"):
        notes.append("Any search can go round this model, or round its estimator")
    return f"{'. '.join(['', *notes])}:\n\n{script.with_imports(call)}\n"


def _write_pipeline(script: Script, steps: list[_PlacedStep], last: str) -> str:
    if any(is_sampler(step.estimator) for step in steps):
        script.modules["make_pipeline"] = "imblearn.pipeline"
    script.name(make_pipeline)
    written = [script.write(*step) for step in steps]
    return f"make_pipeline({', '.join([*written, last])})"


def _root(outside: Outside) -> str:
    """Return what a printed call names the outermost object that it refers to."""
    return "pipeline" if outside.pipelines else "wrapper"


def _locate(rejector: Rejector, outside: Outside) -> tuple[list[_PlacedStep], str]:
    """Return the steps before a rejector, and its own place."""
    steps = []
    place = _root(outside)
    chain = [*outside.pipelines, rejector]
    for pipeline, inner in zip(outside.pipelines, chain[1:], strict=True):
        for position, (_, step) in enumerate(pipeline.steps[:-1]):
            if not (step is None or isinstance(step, str)):
                steps.append(_PlacedStep(step, f"{place}[{position}]"))
        is_next = pipeline.steps[-1][1] is inner
        place += "[-1]" if is_next else "[-1].estimator"
    return steps, place
