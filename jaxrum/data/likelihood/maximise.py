"""Climbing a log-likelihood: Newton's method where it is concave, and otherwise optax's L-BFGS."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import linalg

from jaxrum._util import precision
from jaxrum._util.programs import Effort, call
from jaxrum.data.likelihood.event_sums import Likelihood
from jaxrum.data.likelihood.metric import Factored, Metric
from jaxrum.data.records import Floats

_RESTARTS, _STEPS, _NEWTON_STEPS, _HALVINGS = 12, 25, 200, 30
# Parameters are padded to a multiple of this, so that most fits share one compilation.
_PADDING = 256


class Point(NamedTuple):
    """Parameters, with the log-likelihood and the objective (which adds the prior) there."""

    parameters: Floats
    log_likelihood: float
    objective: float
    gradient: Floats


class Maximum(NamedTuple):
    """Where a climb ended. If the curvature there is not that of a maximum, `metric` is older."""

    point: Point
    metric: Metric
    converged: bool
    curved: bool


class LogPosterior:
    """A log-likelihood, less ``ridge``/2 times the sum of the squared utilities."""

    def __init__(self, likelihood: Likelihood, ridge: float) -> None:
        self.likelihood, self.ridge = likelihood, ridge

    def at(self, parameters: Floats) -> Point:
        with np.errstate(all="ignore"):  # a line search may try impossible utilities
            value, gradient = self.likelihood.value_and_gradient(parameters)
        if not np.isfinite(gradient).all() or np.isnan(value):
            value = -np.inf
        pull = self.ridge * parameters * (np.arange(len(parameters)) < self.likelihood.layout.n)
        return Point(parameters, value, value - float(pull @ parameters) / 2, gradient - pull)

    def metric(self, parameters: Floats) -> Metric | None:
        try:
            with np.errstate(all="ignore"):
                information = self.likelihood.information(parameters)
                return Metric.of(information, self.likelihood.layout.n, self.ridge)
        except linalg.LinAlgError:
            return None


def newton(objective: LogPosterior, point: Point, metric: Metric, accuracy: float) -> Maximum:
    """Until a step is under `accuracy`. A metric is kept for as long as the steps shrink fast."""
    last, is_local = np.inf, False
    for _ in range(_NEWTON_STEPS):
        step = metric.newton_step(point.gradient)
        size = np.abs(step).max()
        if not is_local and not accuracy <= size < last / 4:
            if (local := objective.metric(point.parameters)) is None:
                return Maximum(point, metric, False, False)
            metric, is_local = local, True
            continue
        length, reached = (0, point) if size < accuracy else _search(objective, point, step)
        if not length and is_local:
            break
        point, last, is_local = reached, size * bool(length), False
    return Maximum(point, metric, bool(size < accuracy), True)


def maximise(objective: LogPosterior, point: Point, metric: Metric, accuracy: float) -> Maximum:
    """Climb until Newton's step, by the curvature where it ends, is under `accuracy`."""
    for _ in range(_RESTARTS):
        before, point = point, climb(objective, point, metric, accuracy / 4)
        local = objective.metric(point.parameters)
        metric = local or metric
        converged = bool(np.abs(metric.newton_step(point.gradient)).max() < accuracy)
        if converged or point is before:
            break
    return Maximum(point, metric, converged, local is not None)


def climb(objective: LogPosterior, point: Point, metric: Metric, accuracy: float) -> Point:
    """Some steps of L-BFGS, in coordinates that the metric makes round and of modest size."""
    assert isinstance(metric, Factored)
    n, scale = len(point.parameters), np.sqrt(metric.size)
    position = np.zeros(-(-n // _PADDING) * _PADDING)
    update_of, state = _lbfgs(len(position))
    for _ in range(_STEPS):
        slope = metric.whiten(point.gradient)
        if np.abs(metric.unwhiten(slope)).max() < accuracy:
            break
        with precision.float64():
            downhill = np.pad(-slope / scale, (0, len(position) - n))
            # A step takes microseconds, so optimising its code would only add compile time.
            stepped = call(Effort.QUICK, update_of, downhill, state, position)
            update, state = precision.to_numpy(stepped)
        length, reached = _search(objective, point, metric.unwhiten(-scale * update[:n]))
        if not length:
            break
        position, point = position - length * update, reached
    return point


@functools.cache
def _lbfgs(size: int) -> tuple[Any, Any]:
    """Its update, and what its `init` gives, all zeros, without compiling that."""
    import optax

    method = optax.scale_by_lbfgs()
    with precision.float64():
        shapes = jax.eval_shape(method.init, np.zeros(size))
    return method.update, jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


def _search(objective: LogPosterior, start: Point, direction: Floats) -> tuple[float, Point]:
    """Backtrack until the objective has risen. Bounded noise makes it −∞ beyond some point.

    Near the top a rise is smaller than the value's error, and the slope judges instead, as in
    Hager and Zhang's approximate Wolfe conditions. Optax's searches would need a traced objective.
    """
    slope = float(start.gradient @ direction)
    blur = objective.likelihood.tolerance * abs(start.objective)
    length = 1.0
    for _ in range(_HALVINGS if slope > 0 else 0):
        point = objective.at(start.parameters + length * direction)
        rise = point.objective - start.objective
        if rise > max(1e-4 * length * slope, blur):
            return length, point
        if rise >= -blur and point.gradient @ direction > -0.8 * slope:
            return length, point
        length /= 2
    return 0.0, start
