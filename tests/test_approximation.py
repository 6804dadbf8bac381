import factorflow as ff
import numpy as np
import pytest
import scipy.sparse as sp
from factorflow.synthetic import normal
from reference import best_approximation, difference


def with_values(values, rank, rows=150, cols=120, is_complex=False):
    """A matrix with these singular values, and its best approximation."""
    U, V = (
        np.linalg.qr(normal((size, len(values)), complex=is_complex, rng=size))[0]
        for size in (rows, cols)
    )
    return (U * values) @ V.conj().T, (U * values)[:, :rank] @ V[:, :rank].conj().T


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize(
    ("shape", "rank"), [((1, 5), 1), ((30, 20), 20), ((200, 150), 7), ((20, 900), 3)]
)
def test_approximation_is_the_truncated_svd(shape, rank, form, is_complex):
    M = normal(shape, complex=is_complex)
    fit = ff.low_rank_approximation(form(M), rank)
    assert difference(fit.to_dense(), best_approximation(M, rank)) < 1e-8
    assert fit.residual == pytest.approx(difference(fit.to_dense(), M), abs=1e-9)
    assert difference(fit.fold_in(form(M[:4])).to_dense(), fit.to_dense()[:4]) < 1e-7


@pytest.mark.parametrize("method", ["auto", "gd"])
def test_psd_approximation_takes_the_largest_eigenvalues_not_the_largest_magnitudes(method):
    Q = np.linalg.qr(normal((40, 40)))[0]
    values = np.r_[3, 2, np.linspace(1, -4, 38)]
    assert (
        difference(
            ff.low_rank_approximation(Q * values @ Q.T, 2, psd=True, method=method).to_dense(),
            Q[:, :2] * values[:2] @ Q[:, :2].T,
        )
        < 1e-7
    )


@pytest.mark.parametrize("psd", [False, True])
@pytest.mark.parametrize("split", [0, 1e-13, 1e-10, 1e-7])
@pytest.mark.parametrize("copies", [2, 3, 7])
def test_every_copy_of_a_repeated_value_is_found(copies, split, psd, is_complex):
    values = np.r_[3, 2 - split * np.arange(copies), 1.2, 0.1 * 0.7 ** np.arange(40)]
    M, best = with_values(values, copies + 2, 120 if psd else 150, 120, is_complex)
    assert difference(ff.low_rank_approximation(M, copies + 2, psd=psd).to_dense(), best) < 1e-9


@pytest.mark.parametrize(
    ("dtype", "top"), [("float32", 300), ("float32", 1e4), ("complex64", 1e4), ("float64", 1e9)]
)
def test_a_dominant_component_does_not_hide_the_weak_ones(dtype, top):
    values = np.r_[top, 1 / np.arange(1, 60)]
    M, best = with_values(values, 6, is_complex=dtype == "complex64")
    fit = ff.low_rank_approximation(M.astype(dtype), 6)
    assert (abs(fit.left) ** 2).sum(0) == pytest.approx(values[:6], rel=5e-3)
    assert difference(fit.to_dense(), best) < (1e-10 if dtype == "float64" else 2e-6)


@pytest.mark.parametrize(
    "values",
    [
        np.r_[5, 4, 3, 2.5, 2, np.full(40, 0.1)],
        np.r_[5, 5, 5, 2, 2, np.full(40, 0.1)],
        np.r_[1e3, 0.9 ** np.arange(40)],
        np.linspace(2, 1, 100),
        np.r_[3.0, 2, 1],
    ],
    ids=["gap", "repeats", "graded", "no gap", "lower rank"],
)
def test_a_matrix_beyond_the_cache_is_as_accurate(values):
    M, best = with_values(values, 5, 2100, 1500)
    assert difference(ff.low_rank_approximation(M, 5).to_dense(), best) < 1e-9


def test_a_start_on_other_singular_vectors_is_left():
    start = np.eye(50)[:, 5:8]
    fit = ff.low_rank_approximation(np.diag(np.arange(50.0, 0, -1)), 3, init=(start, start))
    assert (fit.left**2).sum(0) == pytest.approx([50, 49, 48])
