"""The optical operators: masks, the far field and the near field."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base import checks
from .._base.checks import Array
from .._base.controls import Settings
from . import fourier
from .operand import Operand

_BYTES_PER_DATUM = 32  # of a product, in the core's layout and in NumPy's


class Optical:
    """What the three cases of the core's windowed operator share."""

    __array_ufunc__ = None

    signal_shape: tuple[int, ...]
    detector_shape: tuple[int, ...]
    data_shape: tuple[int, ...]
    dtype: np.dtype[Any] = np.dtype(np.complex128)
    centered: bool = False
    masks: Array | None = None
    transfer: Array | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """Of the matrix that this stands for."""
        return math.prod(self.data_shape), math.prod(self.signal_shape)

    @property
    def H(self) -> _Adjoint:
        """The adjoint: `op.H @ u` has the signal's shape."""
        return _Adjoint(self)

    def __matmul__(self, x: ArrayLike) -> Array:
        signal = checks.shaped("x", checks.numbers("x", x), self.signal_shape)
        return self._operand().forward(signal, Settings())

    def _optics(self) -> _core.Optics:
        return optics_of(self.detector_shape, self.transfer, not checks.is_single(self.dtype))

    def _operand(self) -> Operand:
        shape = _in_three_axes(self.signal_shape)
        core = _core.masked(self._optics(), shape, self.masks, self.centered)
        return Operand(core, self.data_shape, self.signal_shape, self.dtype, optical=self)


class CodedDiffraction(Optical):
    """The map from `x` to `fftn(masks[l] * x)` for every mask.

    The transform is NumPy's, which is unnormalised.

    Parameters
    ----------
    masks : array_like
        Of shape `(count, *signal_shape)`, with 1 to 3 signal dimensions. Single-precision masks
        are computed in single precision. A complex contiguous array is not copied.
    detector_shape : int or tuple of int, optional
        At least the signal's shape. Each masked signal is padded with zeros to it.
    centered : bool, optional
        Whether zero frequency lies in the middle of each frame, as on a camera, or at index 0.

    References
    ----------
    Candes, Li and Soltanolkotabi, "Phase retrieval from coded diffraction patterns", Applied and
    Computational Harmonic Analysis 39 (2015).

    Examples
    --------
    >>> import numpy as np, factorflow as ff
    >>> A = ff.CodedDiffraction(ff.synthetic.octanary_masks(6, (16, 16)))
    >>> (A @ np.ones((16, 16))).shape
    (6, 16, 16)
    """

    masks: Array

    def __init__(
        self,
        masks: ArrayLike,
        detector_shape: int | tuple[int, ...] | None = None,
        centered: bool = False,
    ) -> None:
        array = checks.numbers("masks", masks)
        if not 2 <= array.ndim <= 4:
            raise ValueError(
                f"masks has shape {array.shape}; expected (count, "
                "*signal_shape) with 1 to 3 signal dimensions"
            )
        self.dtype = checks.in_field(checks.computed_dtype(array.dtype), True)
        checks.room_for("masks", array.size * self.dtype.itemsize)
        self.masks = np.require(array, self.dtype, ["C", "A"])
        self.signal_shape = array.shape[1:]
        sides: Any = self.signal_shape if detector_shape is None else detector_shape
        if not np.iterable(sides):
            sides = (sides,)
        if len(sides) != len(self.signal_shape):
            raise ValueError(
                f"detector_shape is {detector_shape}; expected as many sides as {self.signal_shape}"
            )
        self.detector_shape = tuple(
            checks.integer(f"detector_shape[{axis}]", side, least)
            for axis, (side, least) in enumerate(zip(sides, self.signal_shape, strict=True))
        )
        self.data_shape = (len(array), *self.detector_shape)
        self.centered = checks.flag("centered", centered)
        checks.room_for("this detector_shape", _BYTES_PER_DATUM * math.prod(self.data_shape))

    def __repr__(self) -> str:
        return (
            f"CodedDiffraction({len(self.masks)} masks, {self.signal_shape} -> "
            f"{self.detector_shape}, {self.dtype}{', centered' if self.centered else ''})"
        )


class FarField(Optical):
    """The map from `x` to `fftn(x)`: one diffraction pattern of an isolated object.

    Parameters
    ----------
    shape : int or tuple of int
        Of the pattern, and of the field that holds the object, in 1 to 3 dimensions.
    centered : bool, optional
        Whether zero frequency lies in the middle of the pattern, as on a camera, or at index 0.

    Examples
    --------
    >>> import numpy as np, factorflow as ff
    >>> x = np.arange(12.0).reshape(3, 4)
    >>> np.allclose(ff.FarField((3, 4), centered=True) @ x, np.fft.fftshift(np.fft.fftn(x)))
    True
    """

    def __init__(self, shape: int | tuple[int, ...], centered: bool = False) -> None:
        self.signal_shape = self.detector_shape = self.data_shape = _sides(shape)
        self.centered = checks.flag("centered", centered)
        checks.room_for("this shape", _BYTES_PER_DATUM * math.prod(self.data_shape))

    def __repr__(self) -> str:
        return f"FarField({self.signal_shape}, centered={self.centered})"


class Fresnel(Optical):
    """Free-space propagation by the angular spectrum: `A @ x` holds one wave for each distance.

    The wave at distance `z` is `ifftn(transfer * fftn(x))`, with the transfer function
    `exp(2j pi z (sqrt(wavelength**-2 - k**2) - 1 / wavelength))`. So the field is periodic, and the
    constant phase is left out. Evanescent waves decay, whichever the sign of `z`.

    Parameters
    ----------
    shape : int or tuple of int
        Of the field.
    distances : float or array_like
        From the object to each plane of measurement. All lengths share one unit.
    wavelength : float
        In the medium.
    pixel : float or array_like
        The spacing of the samples: one number, or one for each axis.

    References
    ----------
    Goodman, "Introduction to Fourier Optics", 3rd edition (2005), section 3.10.

    Examples
    --------
    >>> import numpy as np, factorflow as ff
    >>> A = ff.Fresnel((32, 32), [1e-4, 2e-4], wavelength=532e-9, pixel=2e-6)
    >>> np.allclose(A @ np.ones((32, 32)), np.ones((2, 32, 32)))
    True
    """

    transfer: Array

    def __init__(
        self,
        shape: int | tuple[int, ...],
        distances: ArrayLike,
        wavelength: float,
        pixel: ArrayLike,
    ) -> None:
        self.signal_shape = self.detector_shape = _sides(shape)
        self.distances = _lengths("distances", distances)
        self.wavelength = checks.scalar("wavelength", wavelength)
        spacing = _lengths("pixel", pixel)
        if len(spacing) not in (1, len(self.signal_shape)):
            raise ValueError(f"pixel is {pixel!r}; expected one length, or one for each axis")
        if self.wavelength == 0 or spacing.min() <= 0:
            raise ValueError(
                f"wavelength is {wavelength!r} and pixel is {pixel!r}; expected positive lengths"
            )
        self.pixel = tuple(np.broadcast_to(spacing, len(self.signal_shape)).tolist())
        self.data_shape = (len(self.distances), *self.signal_shape)
        checks.room_for("this shape", 2 * _BYTES_PER_DATUM * math.prod(self.data_shape))
        with np.errstate(all="ignore"):
            self.transfer = self._transfer()
        if not np.isfinite(self.transfer).all():
            raise ValueError("distances, wavelength and pixel are too far apart to share one unit")

    def _transfer(self) -> Array:
        sines = (
            np.fft.fftfreq(side) * (self.wavelength / spacing)
            for side, spacing in zip(self.signal_shape, self.pixel, strict=True)
        )
        sine_squared = sum(s**2 for s in np.meshgrid(*sines, indexing="ij", sparse=True))
        # cos - 1, in a form that does not cancel at the small angles of X-rays.
        lag = -sine_squared / (1 + np.sqrt(1 - sine_squared + 0j))
        turns = np.multiply.outer(self.distances / self.wavelength, lag)
        return np.asarray(np.exp(2 * np.pi * (1j * turns.real - abs(turns.imag))))

    def __repr__(self) -> str:
        return (
            f"Fresnel({self.signal_shape}, distances={self.distances.tolist()}, "
            f"wavelength={self.wavelength}, pixel={self.pixel})"
        )


class _Adjoint:
    def __init__(self, operator: Optical) -> None:
        self.H = operator

    def __matmul__(self, u: ArrayLike) -> Array:
        fields = checks.shaped("u", checks.numbers("u", u), self.H.data_shape)
        return self.H._operand().adjoint(fields, Settings())


def optics_of(shape: tuple[int, ...], transfer: Array | None, double: bool = True) -> _core.Optics:
    """The far field, or the near field with those transfer functions."""
    precise = fourier.plans(shape, False) if double else None
    return _core.Optics(_in_three_axes(shape), fourier.plans(shape, True), precise, transfer)


def _sides(shape: Any) -> tuple[int, ...]:
    sides = tuple(shape) if np.iterable(shape) else (shape,)
    if not 1 <= len(sides) <= 3:
        raise ValueError(f"shape is {shape!r}; expected 1 to 3 sides")
    return tuple(checks.integer(f"shape[{axis}]", side, 1) for axis, side in enumerate(sides))


def _lengths(name: str, value: ArrayLike) -> Array:
    lengths = np.atleast_1d(checks.finite(name, checks.numbers(name, value, real=True)))
    checks.dimensions(name, lengths.shape, 1)
    return lengths.astype(float)


def _in_three_axes(shape: tuple[int, ...]) -> list[int]:
    return [1] * (3 - len(shape)) + list(shape)
