"""The documentation of the controls that all solvers share, written once."""

import inspect
from collections.abc import Callable
from typing import TypeVar

_CONTROLS = """\
tol : float, optional
    About the relative error to leave on exact data: 1e-10, or 1e-6 in single precision.
max_iter : int, optional
    A limit on the iterations, over all stages and starts.
callback : callable, optional
    Called with an `Iterate` after each iteration. It returns True to stop.
progress : bool, optional
    Whether to show a bar. By default only a long solve in a terminal or a notebook does.
rng : int or numpy.random.Generator, optional
    The source of random starts. The default is fixed, so that a call repeats.
threads : int, optional
    The most threads to use. By default, the cores that the process may use."""

_WARNS = """\
Warns
-----
ConvergenceWarning
    If the answer cannot be trusted. The text says why, and what to change."""

Function = TypeVar("Function", bound=Callable[..., object])


def solver_docstring(function: Function) -> Function:
    """Fills the lines ``{controls}`` and ``{warns}`` of a solver's docstring."""
    text = inspect.getdoc(function) or ""  # There is none under python -OO.
    function.__doc__ = text.replace("{controls}", _CONTROLS).replace("{warns}", _WARNS)
    return function
