"""What `tensor_completion` returns."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from .._base import checks
from .._base.checks import Array, Floats
from .._inputs.axes import Axes
from .fit import Fit
from .storage import require, storable
from .tensor_models import OuterProducts, SeparableField, Transform, normal_quantile

MAX_RANK = 300  # A slice's covariance has rank^2 entries, and solving for it takes rank^3 steps.


@storable("tensor_fit")
@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TensorFit(Fit):
    """A completed tensor.

    It also has the attributes of every `Fit`, and can be saved.

    Attributes
    ----------
    noise_std : float
        The root mean square noise of an entry; 0 for exact data.
    rejected : tuple of ndarray
        The positions of the wild cells that were set aside, as `numpy.nonzero` lists them.

    Examples
    --------
    >>> import numpy as np
    >>> import factorflow as ff
    >>> T = np.einsum("i,j,k->ijk", [1.0, 2, 3], [1, 2, 3, 4], [1, 10, 100])
    >>> T[2, 3, 1] = np.nan
    >>> fit = ff.tensor_completion(T)
    >>> fit.rank, [factor.shape for factor in fit.factors]
    (1, [(3, 1), (4, 1), (3, 1)])
    >>> round(float(fit.predict(2, 3, 1)), 6)
    120.0
    """

    noise_std: float
    rejected: tuple[NDArray[np.int64], ...]

    _axes: Axes
    _is_single: bool
    _transform: Transform
    _model: OuterProducts | SeparableField
    _asked_rank: int | None
    _unseen_variance: float  # of components beyond that rank, on the modelled scale

    @property
    def power(self) -> float:
        """The model is of the values (1), their square roots (0.5) or their logarithms (0)."""
        return self._transform.power

    @property
    def rank(self) -> int | None:
        """The number of outer products; None if the estimate is no plain sum of them."""
        if not isinstance(self._model, OuterProducts) or self.power != 1:
            return None
        return self._asked_rank or self._model.factors.shape[1]

    @property
    def factors(self) -> tuple[Array, ...] | None:
        """For each axis, a matrix with a column for each outer product; None if `rank` is.

        The strongest product comes first, and its columns have the same root mean square on every
        axis. Products that the data do not support are zero.
        """
        if not isinstance(self._model, OuterProducts) or self.rank is None:
            return None
        gain = self._transform.unit ** (1 / len(self._axes.shape))
        padding = (0, 0), (0, self.rank - self._model.factors.shape[1])
        return tuple(self._cast(np.pad(gain * own, padding)) for own in self._model.by_axis())

    def to_dense(self) -> Any:
        """The whole estimate.

        Returns
        -------
        ndarray or xarray.DataArray
            In the shape of the input. A labelled array comes back with its labels.
        """
        checks.room_for("to_dense()", 24 * math.prod(self._axes.shape))
        return self._axes.restore(self._cast(self._transform.inverse(self._model.dense())))

    @overload
    def predict(self, *indices: Any, return_std: Literal[False] = False) -> Array: ...
    @overload
    def predict(self, *indices: Any, return_std: Literal[True]) -> tuple[Array, Array]: ...
    def predict(self, *indices: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Some entries of the estimate.

        Parameters
        ----------
        *indices : array_like
            One for each axis: labels if it had labels, and else positions. They broadcast.
        return_std : bool, default False
            Whether to return the uncertainty too.

        Returns
        -------
        values : ndarray or scalar
        std : ndarray or scalar
            Only with `return_std`: the standard deviation of the estimate, without the noise of a
            new measurement.
        """
        cells, shape = self._cells(indices)
        modelled = self._model.values(cells)
        values = self._shaped(self._transform.inverse(modelled), shape)
        if not checks.flag("return_std", return_std):
            return values
        # The held-out entries may miss the rare large errors, so they never narrow the bars.
        variances = max(1, self._model.calibration.scale) ** 2 * self._model.variances(cells)
        deviation = np.sqrt(
            variances + self._model.untested_variances(cells) + self._unseen_variance
        )
        low, high = (self._transform.inverse(modelled + sign * deviation) for sign in (-1, 1))
        return values, self._shaped(high / 2 - low / 2, shape)

    def interval(self, *indices: Any, level: float = 0.9) -> tuple[Array, Array]:
        """The range in which a new measurement of each of these entries is expected.

        Parameters
        ----------
        *indices : array_like
            As for `predict`. The level may follow them.
        level : float, default 0.9
            The share of new measurements that the intervals hold, as they did of held-out entries.

        Returns
        -------
        low, high : ndarray or scalar
        """
        if len(indices) == len(self._axes.shape) + 1:
            indices, level = indices[:-1], indices[-1]
        if not 0 < checks.scalar("level", level, 0, 1) < 1:
            raise ValueError(f"level is {level}; expected a share between 0 and 1, such as 0.9")
        cells, shape = self._cells(indices)
        model = self._model
        modelled = model.values(cells)
        reach = np.hypot(
            model.calibration.quantile(level) * np.sqrt(model.variances(cells) + model.noise),
            normal_quantile(level) * np.sqrt(model.untested_variances(cells)),
        )
        low, high = (self._transform.inverse(modelled + sign * reach) for sign in (-1, 1))
        return self._shaped(low, shape), self._shaped(high, shape)

    def _cells(self, indices: tuple[Any, ...]) -> tuple[Array, tuple[int, ...]]:
        """A row of positions for each axis, and the shape that the indices broadcast to."""
        count = len(self._axes.shape)
        if len(indices) != count:
            raise TypeError(
                f"there are {len(indices)} indices; expected one for each of {count} axes"
            )
        places = [self._places(axis, wanted) for axis, wanted in enumerate(indices)]
        try:
            cells = np.array(np.broadcast_arrays(*places))
        except ValueError:
            shapes = ", ".join(str(own.shape) for own in places)
            raise ValueError(f"the indices have shapes {shapes}, which do not broadcast") from None
        return cells.reshape(count, -1), cells.shape[1:]

    def _places(self, axis: int, wanted: Any) -> Array:
        places = self._axes.places(f"the index of axis {axis}", axis, wanted)
        if (places < 0).any():
            stranger = np.asarray(wanted, object)[places < 0].flat[0]
            raise ValueError(f"axis {axis} has no label {stranger!r}")
        return places

    def _cast(self, values: Floats) -> Array:
        if not self._is_single:
            return values
        largest = np.finfo(np.float32).max
        return values.clip(-largest, largest).astype(np.float32)

    def _shaped(self, values: Floats, shape: tuple[int, ...]) -> Array:
        return self._cast(values).reshape(shape)[()]

    def _check(self) -> None:
        super()._check()
        require(self._model.shape == self._axes.shape, "a model of the tensor's shape")
        require(self.noise_std >= 0 and self._unseen_variance >= 0, "no negative noise")
        for places, size in zip(self.rejected, self._axes.shape, strict=True):
            checks.indices(
                "rejected", checks.shaped("rejected", places, self.rejected[0].shape), size
            )
        if self._asked_rank is not None:
            found = self._model.factors.shape[1] if isinstance(self._model, OuterProducts) else -1
            require(0 <= found <= self._asked_rank <= MAX_RANK, "no more products than the rank")

    def _summary(self) -> str:
        model = "separable" if isinstance(self._model, SeparableField) else "outer products"
        if self.rank is not None:
            model = f"rank={self.rank}"
        return f"{' x '.join(map(str, self._axes.shape))}, {model}, noise_std={self.noise_std:.3g}"
