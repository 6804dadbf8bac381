"""scikit-learn transformers. Needs scikit-learn."""

from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    OneToOneFeatureMixin,
    TransformerMixin,
)
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ._base.checks import Array
from ._solvers.completion import matrix_completion
from ._solvers.robust import robust_pca

__all__ = ["LowRankImputer", "RobustPCA"]


class _GapTransformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Takes dense data with NaN for gaps. The parameters are the solver's keywords."""

    def _read(self, X: Any, reset: bool, copy: bool = False) -> Array:
        if not reset:
            check_is_fitted(self)
        data: Array = validate_data(
            self,
            X,
            reset=reset,
            dtype=(np.float64, np.float32),
            ensure_all_finite="allow-nan",
            copy=copy,
        )
        return data

    def _options(self) -> dict[str, Any]:
        options: dict[str, Any] = self.get_params()
        state = options.pop("random_state")
        return options | {
            "rng": None if state is None else int(check_random_state(state).randint(2**31))
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class LowRankImputer(OneToOneFeatureMixin, _GapTransformer):  # type: ignore[misc]
    """Fills NaN by `matrix_completion`, and leaves the observed entries as they are.

    Attributes:
        fit_: The `MatrixFit` of the training data.
        rank_: Its rank.
    """

    def __init__(
        self,
        rank: int | None = None,
        *,
        offsets: bool | None = None,
        noise_std: float | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        random_state: Any = None,
        threads: int | None = None,
    ) -> None:
        self.rank = rank
        self.offsets = offsets
        self.noise_std = noise_std
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.threads = threads

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_ = matrix_completion(self._read(X, reset=True), **self._options())
        self.rank_, self.n_iter_ = self.fit_.rank, self.fit_.n_iter
        return self

    def transform(self, X: Any) -> Array:
        data = self._read(X, reset=False, copy=True)
        gaps = np.isnan(data)
        if (lacking := gaps.any(1)).any():
            rows, cols = np.nonzero(gaps[lacking])
            data[gaps] = self.fit_.fold_in(data[lacking]).predict(rows, cols)
        return data


class RobustPCA(ClassNamePrefixFeaturesOutMixin, _GapTransformer):  # type: ignore[misc]
    """Scores on the components that `robust_pca` finds, untouched by outliers and gaps.

    The data are not centred: a mean is one more component. `inverse_transform` of the scores is the
    low-rank part.

    Attributes:
        fit_: The `RobustFit` of the training data.
        components_: Orthonormal rows, strongest first; one row of zeros if none was found.
        singular_values_: Of the low-rank part.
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
        self.fit_ = robust_pca(self._read(X, reset=True), **self._options())
        right = _at_least_one_column(self.fit_.right)
        norms = np.linalg.norm(right, axis=0)
        self.components_ = (right / np.where(norms > 0, norms, 1)).T
        self.singular_values_ = norms**2
        self.rank_, self.n_iter_ = self.fit_.rank, self.fit_.n_iter
        self.n_components_ = self._n_features_out = len(norms)
        return self

    def transform(self, X: Any) -> Array:
        data = self._read(X, reset=False)
        scores = _at_least_one_column(self.fit_.fold_in(data).left) * np.sqrt(self.singular_values_)
        return np.asarray(scores, data.dtype)

    def inverse_transform(self, X: Any) -> Array:
        check_is_fitted(self)
        return np.asarray(check_array(X) @ self.components_)


def _at_least_one_column(factor: Array) -> Array:
    return factor if factor.shape[1] else np.zeros((len(factor), 1), factor.dtype)
