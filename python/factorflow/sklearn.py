"""scikit-learn transformers. Needs scikit-learn."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    OneToOneFeatureMixin,
    TransformerMixin,
)
from sklearn.impute import MissingIndicator
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import ThreadpoolController

from ._base import checks, containers
from ._base.checks import Array
from ._base.controls import default_threads
from ._fits.bounds import for_each_column
from ._inputs.axes import Axes
from ._solvers.completion import matrix_completion
from ._solvers.robust import robust_pca

__all__ = ["LowRankImputer", "RobustPCA"]

_thread_pools = functools.cache(ThreadpoolController)


class _GapTransformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Takes dense data, in which what is NaN, null or masked is a gap."""

    def _read(self, X: Any, reset: bool, copy: bool = False) -> Array:
        if not reset:
            check_is_fitted(self)
        values = X if checks.is_sparse(X) else _without_mask(X)
        data: Array = check_array(
            values,
            dtype=(np.float64, np.float32),
            ensure_all_finite="allow-nan",
            copy=copy,
            estimator=self,
            input_name="X",
        )
        validate_data(self, X, reset=reset, skip_check_array=True)
        return data

    def _options(self) -> dict[str, Any]:
        """The keywords that both solvers take."""
        state = self.random_state
        shared = ("rank", "noise_std", "tol", "max_iter", "threads")
        return {name: getattr(self, name) for name in shared} | {
            "rng": None if state is None else int(check_random_state(state).randint(2**31))
        }

    @contextmanager
    def _within_threads(self) -> Iterator[None]:
        """Holds the core, and the BLAS behind NumPy, to `threads`."""
        if self.threads is None:
            yield
            return
        threads = checks.integer("threads", self.threads, 1)
        with default_threads(threads), _thread_pools().limit(limits=threads, user_api="blas"):
            yield

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class LowRankImputer(OneToOneFeatureMixin, _GapTransformer):  # type: ignore[misc]
    """Fills gaps by `matrix_completion`, and leaves the observed entries as they are.

    Parameters
    ----------
    rank : int, optional
        By default it is found.
    missing_values : number, default NaN
        A value that marks a gap, such as -999. What is NaN, null or masked always does.
    min_value, max_value : number or array_like of shape (n_features,), optional
        The range of the fills. If neither is given, they keep to what each feature evidently is,
        as under ``bounds="auto"``. ``min_value=-np.inf`` leaves them free.
    add_indicator : bool, default False
        Whether to append, for each feature that had gaps in `fit`, a column that is 1 at its gaps.
    keep_empty_features : bool, default False
        Whether to keep the features that had no value in `fit`. Their gaps are filled with 0, or
        with the nearest value within `min_value` and `max_value`.
    offsets, noise_std, tol, max_iter
        As for `matrix_completion`.
    random_state : int or numpy.random.RandomState, optional
        The source of random starts. The default is fixed, so that a fit repeats.
    threads : int, optional
        The most threads to use, in `fit` and in `transform`.

    Attributes
    ----------
    fit_ : MatrixFit
        Of the training data, without their empty features.
    rank_, n_iter_ : int
        Its rank and its iterations.
    indicator_ : sklearn.impute.MissingIndicator or None
        What makes the columns of `add_indicator`.

    Examples
    --------
    >>> import numpy as np
    >>> from factorflow.sklearn import LowRankImputer
    >>> X = np.outer(np.arange(1, 31), np.arange(1, 6))
    >>> imputer = LowRankImputer(missing_values=-999).fit(X)
    >>> imputer.transform([[2, 4, -999, 8, 10]]).round(6)
    array([[ 2.,  4.,  6.,  8., 10.]])
    """

    def __init__(
        self,
        rank: int | None = None,
        *,
        missing_values: Any = np.nan,
        min_value: Any = None,
        max_value: Any = None,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        offsets: bool | None = None,
        noise_std: float | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        random_state: Any = None,
        threads: int | None = None,
    ) -> None:
        self.rank = rank
        self.missing_values = missing_values
        self.min_value = min_value
        self.max_value = max_value
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features
        self.offsets = offsets
        self.noise_std = noise_std
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.threads = threads

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fits the features of `X` that have any value. `y` is ignored."""
        data = self._with_nan_for_gaps(X, reset=True)
        self._modelled: Array = ~np.asarray(np.isnan(data).all(axis=0))
        if not self._modelled.any():
            raise ValueError("X has no observed entry; expected at least one")
        self._kept = self._modelled | checks.flag("keep_empty_features", self.keep_empty_features)
        self.indicator_ = None
        if checks.flag("add_indicator", self.add_indicator):
            self.indicator_ = MissingIndicator(error_on_new=False).fit(data)

        axes = Axes.of(X, data.shape)
        low = for_each_column("min_value", self.min_value, -np.inf, axes)
        high = for_each_column("max_value", self.max_value, np.inf, axes)
        if (low > high).any():
            raise ValueError(f"min_value exceeds max_value for feature {np.argmax(low > high)}")
        self._defaults = np.clip(0, low, high)
        is_given = self.min_value is not None or self.max_value is not None
        self.fit_ = matrix_completion(
            _columns(data, self._modelled),
            bounds=(low[self._modelled], high[self._modelled]) if is_given else "auto",
            offsets=self.offsets,
            **self._options(),
        )
        self.rank_, self.n_iter_ = self.fit_.rank, self.fit_.n_iter
        return self

    def transform(self, X: Any) -> Array:
        """`X` with its gaps filled, each row by itself and with no refit."""
        data = self._with_nan_for_gaps(X, reset=False)
        gaps = np.isnan(data)
        lacking = np.flatnonzero(_columns(gaps, self._modelled).any(axis=1))
        if lacking.size:
            new_rows = _columns(data[lacking], self._modelled)
            rows, cols = np.nonzero(np.isnan(new_rows))
            with self._within_threads():
                fills = self.fit_.fold_in(new_rows).predict(rows, cols)
            data[lacking[rows], np.flatnonzero(self._modelled)[cols]] = fills
        np.copyto(data, self._defaults, where=gaps & ~self._modelled)
        filled = _columns(data, self._kept)
        if self.indicator_ is None:
            return filled
        return np.hstack([filled, gaps[:, self.indicator_.features_]])

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` gives."""
        check_is_fitted(self)
        names: Array = super().get_feature_names_out(input_features)
        if self.indicator_ is None:
            return names[self._kept]
        return np.concatenate([names[self._kept], self.indicator_.get_feature_names_out(names)])

    def _with_nan_for_gaps(self, X: Any, reset: bool) -> Array:
        """A copy."""
        data = self._read(X, reset, copy=True)
        if not containers.is_missing(self.missing_values):
            code = checks.scalar("missing_values", self.missing_values, -np.inf)
            data[data == code] = np.nan
        return data


class RobustPCA(ClassNamePrefixFeaturesOutMixin, _GapTransformer):  # type: ignore[misc]
    """Scores on the components that `robust_pca` finds, untouched by outliers and gaps.

    The data are not centred: a mean is one more component. `inverse_transform` of the scores is the
    low-rank part.

    Parameters
    ----------
    rank : int, optional
        By default it is found.
    outlier_fraction, noise_std, tol, max_iter
        As for `robust_pca`.
    random_state : int or numpy.random.RandomState, optional
        The source of random starts. The default is fixed, so that a fit repeats.
    threads : int, optional
        The most threads to use, in `fit` and in `transform`.

    Attributes
    ----------
    fit_ : RobustFit
        Of the training data.
    components_ : ndarray of shape (n_components_, n_features)
        Orthonormal rows, strongest first; one row of zeros if none was found.
    singular_values_ : ndarray
        Of the low-rank part.

    Examples
    --------
    >>> import factorflow as ff
    >>> from factorflow.sklearn import RobustPCA
    >>> U, V = ff.synthetic.low_rank(100, 40, 2)
    >>> RobustPCA().fit_transform(ff.synthetic.add_outliers(U @ V.T, 0.05, 20)).shape
    (100, 2)
    """

    def __init__(
        self,
        rank: int | None = None,
        *,
        outlier_fraction: float | None = None,
        noise_std: float | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        random_state: Any = None,
        threads: int | None = None,
    ) -> None:
        self.rank = rank
        self.outlier_fraction = outlier_fraction
        self.noise_std = noise_std
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.threads = threads

    def fit(self, X: Any, y: Any = None) -> Self:
        """Finds the components of `X`. `y` is ignored."""
        data = self._read(X, reset=True)
        self.fit_ = robust_pca(data, outlier_fraction=self.outlier_fraction, **self._options())
        right = _at_least_one_column(self.fit_.right)
        norms = np.linalg.norm(right, axis=0)
        self.components_ = (right / np.where(norms > 0, norms, 1)).T
        self.singular_values_ = norms**2
        self.rank_, self.n_iter_ = self.fit_.rank, self.fit_.n_iter
        self.n_components_ = self._n_features_out = len(norms)
        return self

    def transform(self, X: Any) -> Array:
        """The scores of each row, found robustly and with no refit."""
        data = self._read(X, reset=False)
        with self._within_threads():
            left = self.fit_.fold_in(data).left
        scores = _at_least_one_column(left) * np.sqrt(self.singular_values_)
        return np.asarray(scores, data.dtype)

    def inverse_transform(self, X: Any) -> Array:
        """The low-rank part that has these scores."""
        check_is_fitted(self)
        return np.asarray(check_array(X) @ self.components_)


def _without_mask(X: Any) -> Array:
    """With NaN for gaps, and without text, which scikit-learn would take for numbers."""
    array = X if type(X) is np.ndarray else containers.as_array("X", X)
    if array.dtype.kind in "OSUT" and any(isinstance(item, str | bytes) for item in array.flat):
        raise TypeError("X holds text; expected numbers")
    return checks.numbers("X", array) if np.ma.is_masked(array) else np.asarray(array)


def _columns(data: Array, chosen: Array) -> Array:
    return data if chosen.all() else data[:, chosen]


def _at_least_one_column(factor: Array) -> Array:
    return factor if factor.shape[1] else np.zeros((len(factor), 1), factor.dtype)
