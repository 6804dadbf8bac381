import factorflow as ff
import numpy as np
import pytest
import reference
import scipy.sparse as sp
from factorflow.synthetic import normal
from reference import difference

DTYPES = [
    "float32",
    "float64",
    "complex64",
    "complex128",
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int64",
    "bool",
]
LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda A: np.repeat(A, 2, 1)[:, ::2],
    "sparse": sp.csr_array,
}


def matrix(shape, dtype):
    values = normal(shape, complex="complex" in dtype)
    return (
        values
        if dtype[0] in "fc"
        else values > 0
        if dtype == "bool"
        else values * 20
        if dtype[0] == "i"
        else abs(values) * 20
    ).astype(dtype)


def tolerance(dtype):
    return 1e-4 if dtype in ("float32", "complex64") else 1e-12


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(3, 1), (37, 19), (1301, 707), (9001, 5)])
@pytest.mark.parametrize("dtype", DTYPES)
def test_dense_kernels_match_numpy(dtype, shape, layout, is_complex):
    A = matrix(shape, dtype)
    exact, given = A.astype(np.result_type(A, float)), LAYOUTS[layout](A)
    x, w = normal(shape[1], complex=is_complex, rng=1), normal(shape[0], rng=2)
    assert difference(ff.kernels.matvec(given, x), exact @ x) < tolerance(dtype)
    assert difference(
        ff.kernels.weighted_gram(given, w, x), exact.conj().T @ (w * (exact @ x))
    ) < tolerance(dtype)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_truncated_gradient_is_exact_despite_its_guessed_threshold(layout, is_complex):
    A, _, y = ff.synthetic.phase_retrieval(150, 4001, complex=is_complex)
    x = normal(150, complex=is_complex, rng=1)
    expected = A.conj().T @ reference.truncated_residual(A @ x, y, x) / len(y)
    assert difference(ff.kernels.truncated_gradient(LAYOUTS[layout](A), y, x), expected) < 1e-12


def test_power_iteration(problem):
    A, x, y = problem
    v = x[::-1]
    for _ in range(4):
        v = A.conj().T @ (y * (A @ v))
    assert difference(ff.kernels.power_iteration(A, y, x[::-1], 4), v / np.linalg.norm(v)) < 1e-12


@pytest.mark.parametrize("rank", [1, 7, 10, 33])
@pytest.mark.parametrize("dtype", DTYPES[:4])
def test_sampled_kernels(dtype, rank, rng):
    U, V = matrix((300, rank), dtype), matrix((201, rank), dtype)[::-1]
    Y = sp.coo_array(matrix((300, 201), dtype) * (rng.random((300, 201)) < 0.8))
    whole = U @ V.conj().T
    assert difference(
        ff.kernels.sampled_product(U, V, Y.row, Y.col), whole[Y.row, Y.col]
    ) < tolerance(dtype)
    expected = ((whole - Y.toarray()) * (Y.toarray() != 0)) @ V
    assert difference(ff.kernels.sampled_gradient(U, V, Y), expected) < tolerance(dtype)


@pytest.mark.parametrize("fraction", [0, 0.013, 0.1, 0.5, 1])
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128", "int8"])
@pytest.mark.parametrize("shape", [(1, 9), (45, 130), (700, 333)])
def test_hard_threshold_matches_sorting_even_with_ties(shape, dtype, fraction):
    M = matrix(shape, dtype)
    expected = reference.hard_threshold(M.astype(np.result_type(M, np.float32)), fraction)
    for given in (M, np.asfortranarray(M)):
        np.testing.assert_array_equal(ff.kernels.hard_threshold(given, fraction), expected)


def test_hard_threshold_over_many_orders_of_magnitude(rng):
    M = 10.0 ** rng.uniform(-300, 300, (60, 70)) * (rng.random((60, 70)) < 0.5)
    for fraction in (0.05, 0.45, 0.7):
        np.testing.assert_array_equal(
            ff.kernels.hard_threshold(M, fraction), reference.hard_threshold(M, fraction)
        )


@pytest.mark.parametrize("index", [-1, 5])
def test_positions_out_of_range_are_refused(index):
    with pytest.raises(ValueError, match="expected positions"):
        ff.kernels.sampled_product(np.ones((5, 2)), np.ones((5, 2)), [0] * 40 + [index], [0] * 41)


def test_a_matrix_that_is_not_finite_is_refused():
    with pytest.raises(ValueError, match="NaN or infinity"):
        ff.kernels.matvec(np.array([[1, np.inf]]), [1, 1])


@pytest.mark.parametrize(
    ("shape", "detector"),
    [((17,), None), ((9,), 20), ((12, 10), None), ((5, 7), (8, 300)), ((3, 4, 5), (4, 4, 9))],
)
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_coded_diffraction_is_numpys_fft_with_its_adjoint(shape, detector, dtype):
    masks, x = normal((3, *shape), complex=True).astype(dtype), normal(shape, complex=True, rng=1)
    operator = ff.CodedDiffraction(masks, detector)
    expected = np.fft.fftn(masks * x, operator.detector_shape, axes=range(1, masks.ndim))
    assert difference(operator @ x, expected) < tolerance(dtype)
    u = normal(expected.shape, complex=True, rng=2)
    assert np.vdot(operator.H @ u, x) == pytest.approx(
        np.vdot(u, expected), rel=100 * tolerance(dtype)
    )
