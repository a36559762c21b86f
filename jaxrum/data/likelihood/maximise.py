"""Optax's L-BFGS, in coordinates that the information matrix makes round."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from scipy import linalg

from jaxrum._util import precision
from jaxrum._util.programs import Effort, program
from jaxrum.data.likelihood.event_sums import Likelihood
from jaxrum.data.records import Floats

_LBFGS = optax.scale_by_lbfgs()

_RESTARTS, _STEPS, _HALVINGS = 12, 25, 30
_SHORT_CLIMBS = (2, 3)
# Parameters are padded to a multiple of this, so that most fits share one compilation.
_PADDING = 256


@functools.cache
def _fresh_state(size: int) -> Any:
    """What `init` gives, all zeros, without compiling it."""
    with precision.float64():
        shapes = jax.eval_shape(_LBFGS.init, np.zeros(size))
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


class Point(NamedTuple):
    """Utilities, with the log-likelihood and the objective (which adds the prior) there."""

    utilities: Floats
    log_likelihood: float
    objective: float
    gradient: Floats


class Metric:
    """An information matrix, factored. The mean utility, which no data can tell, is pinned."""

    def __init__(self, information: Floats, ridge: float) -> None:
        n = len(information)
        information[np.diag_indices(n)] += ridge
        self.size = float(np.trace(information))
        if not (np.isfinite(information).all() and self.size > 0):
            raise linalg.LinAlgError("the information is not positive definite")
        information += self.size / n**2
        self._factor = linalg.cholesky(information, lower=True, overwrite_a=True)

    def whiten(self, gradient: Floats) -> Floats:
        return linalg.solve_triangular(self._factor, gradient, lower=True, check_finite=False)

    def unwhiten(self, step: Floats) -> Floats:
        moved = linalg.solve_triangular(self._factor, step, lower=True, trans=1, check_finite=False)
        return moved - moved.mean()

    def newton_step(self, gradient: Floats) -> Floats:
        return self.unwhiten(self.whiten(gradient))

    def covariance(self) -> Floats:
        """Of the utilities, once they are centred."""
        inverse = np.tril(linalg.lapack.dpotri(self._factor, lower=True)[0])
        inverse += np.tril(inverse, -1).T
        inverse -= inverse.mean(axis=0)
        inverse -= inverse.mean(axis=1, keepdims=True)
        return inverse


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

    def at(self, utilities: Floats) -> Point:
        with np.errstate(all="ignore"):  # a line search may try impossible utilities
            value, gradient = self.likelihood.value_and_gradient(utilities)
        if not np.isfinite(gradient).all() or np.isnan(value):
            value = -np.inf
        penalty = self.ridge * float(utilities @ utilities) / 2
        return Point(utilities, value, value - penalty, gradient - self.ridge * utilities)

    def metric(self, utilities: Floats) -> Metric | None:
        try:
            with np.errstate(all="ignore"):
                return Metric(self.likelihood.information(utilities), self.ridge)
        except linalg.LinAlgError:
            return None


def maximise(objective: LogPosterior, point: Point, metric: Metric, accuracy: float) -> Maximum:
    """Climb until Newton's step, by the curvature where it ends, is under `accuracy`."""
    # Far from the top the curvature soon goes stale, so it is renewed early where that is cheap.
    short = _SHORT_CLIMBS if objective.likelihood.information_is_cheap else ()
    for steps in (*short, *[_STEPS] * _RESTARTS):
        before, point = point, climb(objective, point, metric, accuracy / 4, steps)
        local = objective.metric(point.utilities)
        metric = local or metric
        converged = bool(np.abs(metric.newton_step(point.gradient)).max() < accuracy)
        if converged or point is before:
            break
    return Maximum(point, metric, converged, local is not None)


def climb(
    objective: LogPosterior, point: Point, metric: Metric, accuracy: float, steps: int = _STEPS
) -> Point:
    """Some steps of L-BFGS. Scaled by the metric's size, a step of length 1 is a modest one."""
    n = len(point.utilities)
    scale = np.sqrt(metric.size)
    position = np.zeros(-(-n // _PADDING) * _PADDING)
    state = _fresh_state(len(position))
    for _ in range(steps):
        slope = metric.whiten(point.gradient)
        if np.abs(metric.unwhiten(slope)).max() < accuracy:
            break
        with precision.float64():
            downhill = np.pad(-slope / scale, (0, len(position) - n))
            # A step takes microseconds, so optimising its code would only add compile time.
            step = program(Effort.QUICK)(_LBFGS.update)
            update, state = precision.to_numpy(step(downhill, state, position))
        length, reached = _search(objective, point, metric.unwhiten(-scale * update[:n]))
        if not length:
            break
        position, point = position - length * update, reached
    return point


def _search(objective: LogPosterior, start: Point, direction: Floats) -> tuple[float, Point]:
    """Backtrack until the objective has risen. Bounded noise makes it −∞ beyond some point.

    Near the top a rise is smaller than the value's error, and the slope judges instead, as in
    Hager and Zhang's approximate Wolfe conditions.
    """
    slope = float(start.gradient @ direction)
    blur = objective.likelihood.tolerance * abs(start.objective)
    length = 1.0
    for _ in range(_HALVINGS if slope > 0 else 0):
        point = objective.at(start.utilities + length * direction)
        rise = point.objective - start.objective
        if rise > max(1e-4 * length * slope, blur):
            return length, point
        if rise >= -blur and point.gradient @ direction > -0.8 * slope:
            return length, point
        length /= 2
    return 0.0, start
