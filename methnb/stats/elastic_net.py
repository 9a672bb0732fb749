"""The logistic elastic net by coordinate descent, as glmnet defines it, with two or more classes."""

import numpy as np

from methnb.stats.linalg import vector_kernel

PATH_STEP = 0.7  # Newton steps are safe from the optimum of a penalty this near


class Path:
    """Fits of falling penalty, each started from the last, to CpGs x samples values and samples x classes indicators.

    The objective is -log-likelihood/n + penalty·Σ(alpha·|b| + (1 - alpha)·b²/2), on standardised values. With two
    classes the first has no coefficients, which is the binomial model.
    """

    def __init__(self, values: np.ndarray, indicators: np.ndarray, alpha: float) -> None:
        self.centre, spread = values.mean(axis=1), values.std(axis=1)
        self.spread = np.where(spread > 1e-12, spread, np.inf)
        self.z = np.ascontiguousarray((values - self.centre[:, None]) / self.spread[:, None])
        self.y, self.alpha = np.ascontiguousarray(indicators.T), alpha
        shares = self.y.mean(axis=1)
        self.intercepts, self.slopes = np.log(shares), np.zeros((len(shares), len(values)))
        self.logits = np.repeat(self.intercepts[:, None], len(indicators), axis=1)
        self.penalty = np.abs(self.z @ (indicators - shares)).max() / (len(indicators) * alpha)
        self.floor = self.penalty * (0.01 if len(indicators) < len(values) else 1e-4)  # where glmnet's path ends
        self.converged = True

    def lower(self, penalty: float, tolerance: float) -> None:
        """Go down to this penalty, or to the floor."""
        while self.penalty > (goal := max(penalty, self.floor)):
            self.penalty = max(goal, PATH_STEP * self.penalty)
            lasso, ridge = self.penalty * self.alpha, self.penalty * (1 - self.alpha)
            state = self.intercepts, self.slopes, self.logits
            self.converged = _descend(self.z, self.y, lasso, ridge, *state, tolerance if self.penalty == goal else 1e-6)

    def coefficients(self) -> tuple[np.ndarray, np.ndarray]:
        """Intercepts that sum to 0, and classes x CpGs slopes, on the scale of the values."""
        slopes = self.slopes / self.spread
        intercepts = self.intercepts - slopes @ self.centre
        return intercepts - intercepts.mean(), slopes


@vector_kernel
def _descend(
    z: np.ndarray,
    y: np.ndarray,
    lasso: float,
    ridge: float,
    intercepts: np.ndarray,
    slopes: np.ndarray,
    logits: np.ndarray,
    tolerance: float,
) -> bool:
    """Update the fit in place, one class's quadratic approximation at a time; True once no step gains `tolerance`.

    Rounds visit only the non-zero slopes until these settle, and then all, to see whether another must enter.
    """
    classes, n = y.shape
    weights, residuals, everything = np.empty(n), np.empty(n), True
    for _ in range(20_000):
        gain = 0.0
        for k in range(1 if classes == 2 else 0, classes):
            own, curvature, gradient = logits[k], 0.0, 0.0
            for i in range(n):
                odds = 0.0
                for other in range(classes):
                    odds += np.exp(logits[other, i] - own[i])
                weights[i], residuals[i] = max((1 - 1 / odds) / odds, 1e-5) / n, (y[k, i] - 1 / odds) / n
                curvature, gradient = curvature + weights[i], gradient + residuals[i]
            step = min(max(gradient / curvature, -1.0), 1.0)
            intercepts[k], gain = intercepts[k] + step, max(gain, curvature * step**2)
            for i in range(n):
                residuals[i] -= step * weights[i]
                own[i] += step
            for j in range(len(z)):
                old = slopes[k, j]
                if old == 0.0 and not everything:
                    continue
                curvature = gradient = 0.0
                for i in range(n):
                    gradient += z[j, i] * residuals[i]
                    curvature += z[j, i] * z[j, i] * weights[i]
                pull = gradient + curvature * old
                slopes[k, j] = np.sign(pull) * (abs(pull) - lasso) / (curvature + ridge) if abs(pull) > lasso else 0.0
                step = slopes[k, j] - old
                if step != 0.0:
                    gain = max(gain, (curvature + ridge) * step**2)
                    for i in range(n):
                        residuals[i] -= step * weights[i] * z[j, i]
                        own[i] += step * z[j, i]
        if gain < tolerance and everything:
            return True
        everything = gain < tolerance
    return False
