"""A tensor from some of its entries."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base import checks
from .._base.checks import Floats
from .._base.controls import Callback, Seed, Settings
from .._base.docstrings import solver_docstring
from .._fits.fit import announced, report_fields
from .._fits.tensor import MAX_RANK, TensorFit
from .._fits.tensor_models import OuterProducts, SeparableField, Transform
from .._inputs.tensor import TensorEntries, read_tensor


@dataclass
class _SoughtTensor:
    shape: tuple[int, ...]
    is_single: bool
    default_max_iter: int = 20_000

    def named(self, parts: list[Floats]) -> dict[str, Any]:
        if len(parts) == 1:
            return {"x": parts[0].reshape(self.shape)}
        by_axis = zip(parts, self.shape, strict=True)
        return {"factors": tuple(part.reshape(size, -1) for part, size in by_axis)}


@solver_docstring
def tensor_completion(
    T: Any,
    rank: int | None = None,
    *,
    observed: ArrayLike | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    rng: Seed = None,
    threads: int | None = None,
) -> TensorFit:
    """Fills in the gaps of an array with three or more axes.

    A sum of a few outer products is recovered exactly. Measured tensors are seldom that, so without
    a `rank` it also tries a Gaussian field with a learnt covariance along each axis, and for values
    that are not negative their square roots and logarithms. Held-out entries decide.

    Parameters
    ----------
    T : array_like or sparse array
        Real numbers with NaN for gaps, a masked array, an xarray.DataArray, or a SciPy COO array,
        whose stored entries (zeros too) are the observed ones. Gaps may be single cells, whole
        fibres or whole slices.
    rank : int, optional
        Fits that many outer products, up to 300, to the values as they are.
    observed : array_like of bool, optional
        For dense input, True where an entry was measured. It broadcasts.
    {controls}

    Returns
    -------
    TensorFit
        With `to_dense`, `predict`, `interval` and `factors`.

    {warns}

    References
    ----------
    Zhao, Zhang and Cichocki, "Bayesian CP factorization of incomplete tensors with automatic rank
    determination", IEEE Transactions on Pattern Analysis and Machine Intelligence 37, 2015.

    Hoff, "Separable covariance arrays via the Tucker product", Bayesian Analysis 6, 2011.

    Examples
    --------
    >>> import numpy as np
    >>> import factorflow as ff
    >>> rng = np.random.default_rng(0)
    >>> T = np.einsum("ir,jr,kr->ijk", *rng.normal(size=(3, 20, 2)))
    >>> fit = ff.tensor_completion(T, observed=rng.random(T.shape) < 0.2)
    >>> fit.rank, np.allclose(fit.to_dense(), T)
    (2, True)
    """
    entries = read_tensor("T", T, observed)
    shape = entries.axes.shape
    if rank is not None:
        rank = checks.integer("rank", rank, 1, MAX_RANK)
    # Two sets of beliefs while a trial runs, and the entries sorted along each axis.
    beliefs = 16 * sum(shape) * ((rank or 4) + 8) ** 2
    checks.room_for(f"a fit of shape {shape}", beliefs + 8 * entries.indices.size * len(shape))

    sought = _SoughtTensor(shape, entries.is_single)
    with Settings(threads, tol, max_iter, callback, progress, rng, sought) as settings:
        answer = _core.complete_tensor(
            shape, entries.indices, entries.values, entries.is_single, rank, settings
        )
    scale = answer.transform
    return announced(
        TensorFit(
            **report_fields(answer.report),
            noise_std=answer.noise_std,
            rejected=tuple(answer.rejected_cells),
            _axes=entries.axes,
            _is_single=entries.is_single,
            _transform=Transform(scale.power, scale.unit, scale.shift, scale.nonnegative),
            _model=_model_of(answer, entries),
            _asked_rank=rank,
            _unseen_variance=answer.unseen_variance,
        )
    )


def _model_of(answer: _core.TensorAnswer, entries: TensorEntries) -> OuterProducts | SeparableField:
    shape = entries.axes.shape
    if answer.dense is None:
        assert answer.factors is not None
        assert answer.covariances is not None
        return OuterProducts(
            shape,
            answer.factors,
            answer.covariances,
            answer.noise,
            answer.held_out_errors,
            answer.held_out_variances,
        )
    training = np.zeros(shape, bool)
    training[tuple(entries.indices)] = True
    training[tuple(answer.held_out_cells)] = False
    training[tuple(answer.rejected_cells)] = False
    return SeparableField(
        answer.dense.reshape(shape),
        tuple(answer.axis_covariances),
        answer.noise,
        training,
        answer.held_out_cells,
        answer.held_out_errors,
    )
