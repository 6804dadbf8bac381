"""Regression through a known link function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .. import _core, methods
from .._base import checks
from .._base.checks import Floats
from .._base.controls import Callback, Seed, Settings
from .._base.docstrings import solver_docstring
from .._fits.fit import SignalFit, announced, signal_fit
from .._inputs.operators import as_matrix
from ..methods import MethodLike
from .unknown import Unknown

Link: TypeAlias = str | tuple[Callable[[Floats], ArrayLike], Callable[[Floats], ArrayLike]]

_DESCENT: methods.Offered = {methods.GD: {"step": 0.5}}


@solver_docstring
def single_index(
    A: Any,
    y: ArrayLike,
    link: Link = "logistic",
    *,
    observed: ArrayLike | None = None,
    noise: str = "gaussian",
    method: MethodLike = "auto",
    init: Any = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    rng: Seed = None,
    threads: int | None = None,
) -> SignalFit:
    """Finds the real `x` for which the mean of `y` is `link(A @ x)`.

    Parameters
    ----------
    A : array_like, sparse array, LinearOperator or Dask array
        A real matrix. For an intercept, add a column of ones.
    y : array_like
        The outcomes.
    link : {"logistic", "identity", "exp"} or a pair of callables
        A pair is `(function, derivative)`, which work on arrays.
    observed : array_like of bool, optional
        True where a measurement was made. NaN in the data marks a gap too.
    noise : {"gaussian", "bernoulli", "poisson"}
        The likelihood; "gaussian" is the squared loss.
    method : str or Method
        "auto", or "gd", whose step of 0.5 is in units of the inverse curvature at the start.
    init : {"auto", "spectral", "random"}, array_like or SignalFit
        Where to start.
    {controls}

    Returns
    -------
    SignalFit
        With `x`. Its `error_estimate` is of the whole vector, in the units of the columns.

    {warns}

    References
    ----------
    Mei, Bai and Montanari, "The landscape of empirical risk for nonconvex losses", Annals of
    Statistics 46 (2018).

    Examples
    --------
    >>> A = ff.synthetic.normal((300, 2))
    >>> ff.single_index(A, np.exp(A @ [0.5, -0.25]), "exp").x.round(6)
    array([ 0.5 , -0.25])
    """
    operand = as_matrix("A", A)
    if operand.is_complex:
        raise TypeError(
            f"A has dtype {operand.dtype}; a link takes real numbers. For magnitudes, "
            "use phase_retrieval"
        )
    data = checks.without_infinity("y", checks.measurements("y", y, operand.data_shape, observed))
    checks.choice("noise", noise, ("gaussian", "bernoulli", "poisson"))
    if (
        noise != "gaussian"
        and (outside := data[(data < 0) | (data > (1 if noise == "bernoulli" else np.inf))]).size
    ):
        expected = "values from 0 to 1" if noise == "bernoulli" else "counts of 0 or more"
        raise ValueError(f"y holds {outside[0]:g}; noise={noise!r} expects {expected}")
    unknown = Unknown(operand)
    likelihood = _core.Likelihood[noise.upper()]
    options = _core_link(link), likelihood, methods._resolve(method, _DESCENT)[1]
    with Settings(threads, tol, max_iter, callback, progress, rng, unknown) as settings:
        result = _core.single_index(operand.core, data, *options, *unknown.start(init), settings)
    return announced(signal_fit(result, operand.data_shape, x=unknown.unpack(result.x)))


def _core_link(link: Link) -> _core.Link | Callable[[Floats], Floats]:
    if isinstance(link, str):
        return _core.Link[checks.choice("link", link, ("logistic", "identity", "exp")).upper()]
    if not (isinstance(link, tuple | list) and len(link) == 2 and all(map(callable, link))):
        raise TypeError(f"link is {link!r}; expected a name, or a pair (function, derivative)")

    def evaluate(u: Floats) -> Floats:
        with np.errstate(all="ignore"):  # A line search may well try a step that overflows.
            results = (
                checks.numbers("the link's result", function(u.copy()), real=True)
                for function in link
            )
            return np.array([np.broadcast_to(result, u.shape) for result in results], float)

    # A kink or two among the points does not move the median.
    u, step = np.linspace(-2.9, 3.1, 24), 1e-5
    with np.errstate(all="ignore"):
        slope, difference = (
            evaluate(u)[1],
            (evaluate(u + step)[0] - evaluate(u - step)[0]) / (2 * step),
        )
        gaps = abs(slope - difference) / (
            abs(slope) + abs(difference) + 1e-6 * np.nanmax(abs(difference))
        )
    if (wrong := np.flatnonzero(gaps > 1e-2)).size > 3:
        k = wrong[0]
        raise ValueError(
            f"the link's derivative at {u[k]:.3g} is given as {slope[k]:.6g}, "
            f"but its differences give {difference[k]:.6g}"
        )
    return evaluate
