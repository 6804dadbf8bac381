"""Robust PCA."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from .. import _core, methods
from .._base import checks
from .._base.controls import Callback, Seed, Settings
from .._base.docstrings import solver_docstring
from .._fits.fit import announced
from .._fits.robust import RobustFit, split_fields
from .._inputs.samples import Samples, read_samples
from ..methods import MethodLike
from .question import MAX_RANK, Question

_METHODS: methods.Offered = {methods.GD: {"step": 0.5}}


@solver_docstring
def robust_pca(
    M: Any,
    rank: int | None = None,
    *,
    observed: ArrayLike | None = None,
    video: bool | None = None,
    outlier_fraction: float | None = None,
    noise_std: float | None = None,
    method: MethodLike = "auto",
    init: Any = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    rng: Seed = None,
    threads: int | None = None,
) -> RobustFit:
    """Splits a matrix into a low-rank part and sparse outliers, of any size.

    A narrow table that has no low rank gets its full covariance instead, and each outlying cell is
    repaired from the rest of its row.

    Parameters
    ----------
    M : array_like of shape (samples, ...)
        An array (memory-mapped too), a masked array, a data frame, `Entries`, or a Dask array in
        chunks of samples. NaN marks a gap. In a SciPy sparse array an unstored entry is a zero.
    rank : int, optional
        By default it is found, up to 200.
    observed : array_like of bool, optional
        False where an entry of a dense `M` is a gap.
    video : bool, optional
        Whether a pattern that comes and goes in a part of the columns is foreground, which belongs
        to the outliers. Otherwise it is a sparse component of the low-rank part. By default, data
        of three or more axes are video.
    outlier_fraction : float, optional
        About the share of outliers, up to 0.5. "gd" needs it. "auto" finds the share itself, and
        calls the split ambiguous if that is over twice this. 0 turns rejection off.
    noise_std : float, optional
        The dense noise. By default it is found; 0 declares that there is none.
    method : {"auto", "gd"} or methods.GD
        "gd" (step 0.5) is the descent of [2]_. It needs `rank` and `outlier_fraction`.
    init : {"auto", "spectral", "random"}, fit, pair of factors or array_like
        Where to start.
    {controls}

    Returns
    -------
    RobustFit
        The low-rank part with its error bars, and the outliers.

    {warns}

    References
    ----------
    .. [1] Candes, Li, Ma and Wright, "Robust principal component analysis?", Journal of the ACM
       58(3), 2011.
    .. [2] Yi, Park, Chen and Caramanis, "Fast algorithms for robust PCA via gradient descent",
       NeurIPS, 2016.
    .. [3] Raymaekers and Rousseeuw, "The cellwise minimum covariance determinant estimator",
       Journal of the American Statistical Association 119(548), 2024.

    Examples
    --------
    >>> import factorflow as ff
    >>> U, V = ff.synthetic.low_rank(60, 50, 2)
    >>> M = U @ V.T
    >>> M[3, 7] += 100
    >>> fit = ff.robust_pca(M)
    >>> fit.rank, fit.outliers.nnz, round(float(fit.outliers[3, 7]), 6)
    (2, 1, 100.0)
    """
    samples = _read(M, observed)
    axes = samples.axes
    is_video = len(axes.shape) > 2 if video is None else checks.flag("video", video)
    question = Question(
        axes,
        samples.dtype,
        rank,
        method,
        _METHODS,
        noise_std=noise_std,
        outlier_fraction=outlier_fraction,
    )
    if question.is_named and outlier_fraction is None:
        raise ValueError('method "gd" needs outlier_fraction; give one, or use method="auto"')
    if question.is_named and _is_dask(M):
        raise ValueError(
            'method "gd" needs whole columns, which a Dask array in row chunks does not give; use '
            'method="auto"'
        )
    checks.room_for(
        f"a fit of shape {axes.shape}",
        64 * sum(axes.matrix_shape) * checks.integer("rank", question.rank or 4, 1, MAX_RANK),
    )
    question.start_from(init)
    with Settings(threads, tol, max_iter, callback, progress, rng, question) as settings:
        result = _core.separate(samples.source, question.request, is_video, settings)
    return announced(RobustFit(**question.fields(result), **split_fields(result, samples)))


def _is_dask(M: Any) -> bool:
    return checks.is_instance(M, "dask.array", "Array")


def _read(M: Any, observed: Any) -> Samples:
    if not _is_dask(M):
        return read_samples(M, observed)
    from .._inputs.dask_samples import read_dask_samples

    return read_dask_samples(M, observed)
