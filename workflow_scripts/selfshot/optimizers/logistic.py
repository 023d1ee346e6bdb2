"""Fit a confidence's logistic model to programs whose verdicts are known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np

from selfshot.solvers.confidence import Confidence, Term
from selfshot.solvers.evidence import FEATURES
from selfshot.solvers.solver import Evidence

PENALTY = 2.0  # on the square of a weight, for features of unit variance
STEPS = 20  # of Newton's method
DIGITS = 4


@dataclass(frozen=True)
class Labelled:
    evidence: Evidence
    is_right: bool
    weight: float  # a problem's programs weigh 1 together


def fitted(rate: Confidence, programs: Sequence[Labelled]) -> Confidence:
    """A feature that never varies gets no term."""
    weights, means, columns = np.array([each.weight for each in programs]), {}, []
    for name in FEATURES:
        known = [each for each in programs if name in each.evidence]
        if len({each.evidence[name] for each in known}) > 1:
            means[name] = mean = fmean([e.evidence[name] for e in known], [e.weight for e in known])
            columns.append([each.evidence.get(name, mean) - mean for each in programs])
    if not columns:
        return rate
    features = np.array([[1.0] * len(programs), *columns]).T  # programs by 1 + features
    penalties = PENALTY * np.average(features**2, axis=0, weights=weights)
    penalties[0] = 0.1  # enough to keep the intercept finite where every program is right
    intercept, *found = _regression(programs, features, penalties, 0)
    terms = {n: Term(weight, round(means[n], DIGITS)) for n, weight in zip(means, found, strict=True)}
    return replace(rate, intercept=intercept, terms=terms)


def shifted(confidence: Confidence, programs: Sequence[Labelled]) -> Confidence:
    """Move the intercept toward other programs, which may be too few to fit the terms."""
    offsets = np.array([confidence.log_odds(each.evidence) for each in programs])
    (shift,) = _regression(programs, np.ones((len(programs), 1)), np.array([PENALTY]), offsets)
    return replace(confidence, intercept=round(confidence.intercept + shift, DIGITS))


def _regression(programs: Sequence[Labelled], features: Any, penalties: Any, offsets: Any) -> list[float]:
    right, weights = np.array([(each.is_right, each.weight) for each in programs]).T
    found = np.zeros(len(penalties))
    for _ in range(STEPS):
        chances = 0.5 + np.tanh((offsets + features @ found) / 2) / 2
        gradient = features.T @ (weights * (right - chances)) - penalties * found
        curvature = (features.T * (weights * chances * (1 - chances))) @ features + np.diag(penalties)
        step = np.linalg.solve(curvature, gradient)
        found += step / max(1, np.abs(features @ step).max() / 2)  # a full step can overshoot
    return [round(float(each), DIGITS) for each in found]
