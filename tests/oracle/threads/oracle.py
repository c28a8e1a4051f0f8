"""The oracle for threads: execute programs under `sanitize`, and keep what happens apart from what is predicted."""

import math

import numpy as np
from msgspec.structs import replace

from smemcheck.backends.warp.sanitize.session import sanitizing
from smemcheck.config.settings import Settings
from smemcheck.model.gpus import find_gpus
from smemcheck.model.outcome import Outcome
from smemcheck.model.threads import ThreadFacts
from smemcheck.rule_support.rule import Evidence
from smemcheck.rules import diagnose
from tests.oracle.launches import import_case
from tests.oracle.threads.batches import ARCH, compiled_together

SETTINGS = Settings(find_gpus([f"sm_{ARCH}"]), compile="never", cache=False)
DEVICE = "cuda:0"
STEP = 2.0**-8
LONG_STEP = 2.0**-6  # less is lost to rounding where outputs are large. No input is this near to a kink
DIRECTIONS = 8  # a wrong gradient may happen to have the right slope along one


def measure_all(paths, level):
    """Each program's row: its `faults` in their order, the `findings` of the static pass, and a sum of its results."""
    cases, models = {path.name: import_case(path) for path in paths}, []
    session = sanitizing(SETTINGS.gpus[0], SETTINGS, Outcome(), lambda model, _: models.append(model), is_prompt=True)
    rows = {}
    with session, compiled_together({case.kernel: case.BLOCK_DIM for case in cases.values()}, level):
        for name, case in cases.items():
            models.clear()
            rows[name] = _measure(case, models)
    return rows


def _measure(case, models):
    outputs, weights, slopes = case.run(DEVICE)
    launched = list(models)
    passes = {direction: usage for model in launched for direction, usage in model.passes() if usage.execution}
    row = {
        "faults": [_fault(launched[-1], direction, each) for direction, each in _executed(launched)],
        "complete": bool(passes) and all(usage.execution.is_complete for usage in passes.values()),
        "findings": _findings(launched[0]),
        "total": _finite((slopes if case.BACKWARD else outputs).sum(dtype=float)),
        "checksum": _finite(outputs @ np.cos(np.arange(len(outputs)))),
    }
    if stopped := [gap.message for model in launched for gap in model.gaps if gap.stopped_launch]:
        return row | {"failure": stopped[0]}
    if case.BACKWARD and row["complete"] and not any(each["pass"] == "forward" for each in row["faults"]):
        is_suspect = any(each["rule"] == "wrong-gradient" for each in row["findings"])
        directions = range(DIRECTIONS if is_suspect else 1)
        errors = (
            _slope_error(case, weights, case.run(DEVICE, each)[2] if each else slopes, each) for each in directions
        )
        if witness := next(filter(None, errors), None):
            row["faults"].append({"rule": "wrong-gradient", "pass": "backward", "line": 0, "witness": witness})
    return row


def _executed(models):
    found = {(direction, id(each)): each for model in models for direction, each in _faults_of(model)}
    return [(direction, each) for (direction, _), each in found.items()]


def _faults_of(model):
    return [
        (direction, each) for direction, usage in model.passes() if usage.execution for each in usage.execution.faults
    ]


def _fault(model, direction, fault):
    """The rules only name it."""
    passes = {name: replace(usage, threads=ThreadFacts(), execution=None) for name, usage in model.passes()}
    passes[direction] = replace(
        passes[direction], execution=replace(getattr(model, direction).execution, faults=(fault,))
    )
    said = next(each for each in diagnose(Evidence([replace(model, **passes)], SETTINGS)) if each.was_executed)
    return {"rule": said.rule, "pass": direction, "line": said.labels[0].span.line, "witness": said.labels[0].message}


def _findings(model):
    passes = {name: replace(usage, execution=None) for name, usage in model.passes()}
    static = replace(model, **passes, gaps=tuple(gap for gap in model.gaps if not gap.stopped_launch))
    return [
        {
            "rule": each.rule,
            "severity": each.severity,
            "line": each.labels[0].span.line if each.labels else 0,
            "message": each.message,
        }
        for each in diagnose(Evidence([static], SETTINGS))
    ]


def _slope_error(case, weights, slopes, direction):
    """Hold the backward pass against a central difference. The tolerance is for rounding and for curvature."""
    step = LONG_STEP if direction else STEP
    ahead, behind = (case.run(DEVICE, direction, each)[0].astype(float) for each in (step, -step))
    measured, computed = weights @ (ahead - behind) / (2 * step), slopes.sum(dtype=float)
    rounding = np.finfo(np.float32).eps * np.linalg.norm(weights * ahead * (ahead != behind)) / step
    if abs(measured - computed) <= 8 * rounding + 1e-3 * np.linalg.norm(slopes) + 1e-4:
        return None
    return f"the slope is {measured:.5g}, and the backward pass gives {computed:.5g}"


def _finite(number):
    return float(number) if math.isfinite(number) else None
