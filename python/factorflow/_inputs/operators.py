"""Every form that a measurement matrix may take, turned into an operand."""

from typing import Any

import numpy as np

from .. import _core
from .._base import checks
from .._base.checks import Array, Floats
from .dense import dense
from .diffraction import Optical
from .operand import Operand


def as_operand(name: str, matrix: Any) -> Operand:
    if type(matrix) is not np.ndarray:
        if isinstance(matrix, Optical):
            return matrix._operand()
        if checks.is_sparse(matrix):
            return _sparse(name, matrix)
        if checks.is_instance(matrix, "dask.array", "Array"):
            from .dask import sharded_operand

            return sharded_operand(name, matrix)
        if hasattr(matrix, "matvec") and hasattr(matrix, "shape"):
            return _external(name, matrix)
    return dense(name, checks.numbers(name, matrix))


def as_matrix(name: str, matrix: Any) -> Operand:
    operand = as_operand(name, matrix)
    if operand.optical is not None:
        raise TypeError(f"{name} is a {type(matrix).__name__}; expected a matrix")
    return operand


def compressed_rows(name: str, matrix: Any) -> tuple[Array, Array, Array, Any]:
    """Row starts, columns and values for the core, and the CSR array that they are of."""
    checks.dimensions(name, matrix.shape, 2)
    if matrix.shape[1] >= 2**31:
        raise ValueError(f"{name} has {matrix.shape[1]} columns; expected fewer than 2**31")
    checks.room_for(name, 64 * sum(matrix.shape))
    matrix, dtype = matrix.tocsr(), checks.computed_dtype(matrix.dtype)
    starts, columns = matrix.indptr.astype(np.int64, copy=False), matrix.indices
    in_order = (
        starts[0] == 0
        and (np.diff(starts) >= 0).all()
        and starts[-1] <= min(len(columns), len(matrix.data))
    )
    if not in_order or (len(columns) and not 0 <= columns.min() <= columns.max() < matrix.shape[1]):
        raise ValueError(f"{name} is not a valid sparse array: its indices are out of range")
    if not matrix.has_canonical_format:
        matrix = matrix.astype(dtype, copy=True)
        matrix.sum_duplicates()
    return (
        np.require(matrix.indptr, np.int64, ["C", "A"]),
        np.require(matrix.indices, np.int32, ["C", "A"]),
        np.require(matrix.data, dtype, ["C", "A"]),
        matrix,
    )


def _sparse(name: str, matrix: Any) -> Operand:
    starts, columns, values, csr = compressed_rows(name, matrix)
    rows, cols = csr.shape
    return Operand(_core.sparse(starts, columns, values, cols), (rows,), (cols,), values.dtype)


def _external(name: str, operator: Any) -> Operand:
    """A SciPy or PyLops LinearOperator."""
    checks.dimensions(name, tuple(operator.shape), 2)
    rows, cols = map(int, operator.shape)
    checks.room_for(name, 64 * (rows + cols))
    dtype = checks.computed_dtype(np.dtype(operator.dtype))

    def apply(vector: Array, adjoint: bool) -> Array:
        result = np.asarray((operator.rmatvec if adjoint else operator.matvec)(vector))
        if result.size != (cols if adjoint else rows):
            raise ValueError(
                f"{name} returned {result.size} entries; expected {cols if adjoint else rows}"
            )
        if result.dtype.kind not in "biufc":
            raise TypeError(f"{name} returned dtype {result.dtype}; expected numbers")
        if result.dtype.kind == "c" and dtype.kind != "c":
            raise TypeError(
                f"{name} has dtype {dtype} but returns {result.dtype}; give it a complex dtype"
            )
        return result.reshape(-1)

    def multiply(vectors: Floats, out: Floats, adjoint: bool) -> None:
        inputs = checks.unflat(vectors, dtype).reshape(-1, rows if adjoint else cols)
        outputs = out.view(np.result_type(dtype, float)).reshape(len(inputs), -1)
        # An operator may reuse its output array, so each result is copied before the next call.
        for vector, output in zip(inputs, outputs, strict=True):
            output[:] = apply(vector, adjoint)

    _check_adjoint(name, multiply, rows, cols, dtype)
    core = _core.external(
        rows=rows,
        cols=cols,
        complex=dtype.kind == "c",
        single=checks.is_single(dtype),
        multiply=multiply,
    )
    return Operand(core, (rows,), (cols,), dtype)


def _check_adjoint(name: str, multiply: Any, rows: int, cols: int, dtype: np.dtype[Any]) -> None:
    """Tests <A x, u> = <x, A^H u>, with u near A x so that the two sides are large."""
    rng = np.random.default_rng(0)
    parts = 1 + (dtype.kind == "c")
    x, image, back = (
        rng.standard_normal(cols * parts),
        np.empty(rows * parts),
        np.empty(cols * parts),
    )
    multiply(x.copy(), image, False)
    scale = abs(checks.finite(f"{name} @ x", image)).max() or 1.0
    image /= scale
    for u in (image, rng.random(image.size) - 0.5):
        try:
            multiply(u.copy(), back, True)
        except NotImplementedError as error:
            raise ValueError(f"{name} has no adjoint; give the operator an rmatvec") from error
        terms = image * u, x * checks.finite(f"{name}.H @ u", back) / scale
        left, right = (side.sum() for side in terms)
        size = np.sqrt(sum(np.einsum("i,i", side, side) for side in terms)) + abs(left)
        if abs(left - right) > 1e-4 * size:
            raise ValueError(
                f"the adjoint of {name} is wrong: <{name} x, u> is {left * scale:.6g} but <x, "
                f"{name}^H u> is "
                f"{right * scale:.6g}; rmatvec must apply the conjugate transpose, "
                "with the same scaling"
            )
