import pickle

import factorflow as ff
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from factorflow.synthetic import add_outliers, hide_entries, normal
from reference import difference
from skimage.data import camera


@pytest.fixture
def L(planted):
    return planted(200, 150, 4, condition=3)


@pytest.mark.parametrize(
    ("fraction", "size", "hidden"),
    [(0, 1, 0), (0.1, 0.5, 0), (0.1, 1e200, 0), (0.35, 20, 0), (0.05, 20, 0.6)],
)
def test_the_split_is_exact(L, fraction, size, hidden):
    M = hide_entries(add_outliers(L, fraction, size), hidden, rng=1)
    fit = ff.robust_pca(M)
    assert fit.rank == 4
    assert difference(fit.to_dense(), L) < 1e-8
    np.testing.assert_array_equal(fit.outliers.toarray() != 0, abs(M - L) > 0)
    assert np.allclose(fit.outliers.toarray(), np.nan_to_num(M - L))


@pytest.mark.parametrize(
    ("rows", "cols", "rank", "condition"),
    [(30, 2000, 2, 1), (2000, 40, 2, 1), (300, 300, 15, 2), (200, 200, 4, 1e4)],
)
def test_shapes_and_spectra(rows, cols, rank, condition, planted):
    L = planted(rows, cols, rank, condition=condition)
    fit = ff.robust_pca(add_outliers(L, 0.05, 20))
    assert fit.rank == rank
    assert difference(fit.to_dense(), L) < 1e-8


def test_every_form_gives_the_same_answer(is_complex, planted):
    L = planted(120, 100, 3, complex=is_complex)
    M = hide_entries(add_outliers(L, 0.05, 20), 0.2, rng=1)
    i, j = np.nonzero(~np.isnan(M))
    for form in (
        M,
        np.asfortranarray(M),
        np.ma.masked_invalid(M),
        pd.DataFrame(M),
        ff.Entries(i, j, M[i, j]),
    ):
        fit = ff.robust_pca(form)
        assert fit.rank == 3
        assert difference(fit.to_dense(), L) < 1e-8
        assert difference(fit.outliers.toarray(), np.where(np.isnan(M), 0, M - L)) < 1e-8


def test_unstored_entries_are_zeros(L, rng):
    assert (
        difference(ff.robust_pca(sp.csr_array(L * (rng.random(L.shape) > 0.1))).to_dense(), L)
        < 1e-8
    )


def test_small_integers_give_a_double_precision_answer(rng):
    L = rng.integers(1, 8, (100, 3)) @ rng.integers(1, 8, (3, 300))
    fit = ff.robust_pca(np.where(rng.random(L.shape) < 0.1, 255, L).astype("uint8"))
    assert difference(fit.to_dense(), L) < 1e-8


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("rank", [None, 7])
def test_no_spare_component_latches_on_to_equal_outliers(L, rank, seed):
    M = L + 5 * (np.random.default_rng(seed).random(L.shape) < 0.2)
    assert difference(ff.robust_pca(M, rank).to_dense(), L) < 1e-8


def test_dense_noise(L):
    M = add_outliers(L + 0.1 * normal(L.shape, rng=1), 0.1, 20)
    fit = ff.robust_pca(M)
    value, std = fit.predict(np.arange(200)[:, None], np.arange(150), return_std=True)
    assert (fit.rank, fit.noise_std) == (4, pytest.approx(0.1, rel=0.1))
    assert np.mean(((value - L) / std) ** 2) == pytest.approx(1, abs=0.3)
    assert np.mean((fit.outliers.toarray() != 0) != (abs(M - L) > 0.6)) < 0.005


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("noise", [0, 2])
def test_a_slow_object_leaves_no_ghost(dtype, noise):
    background = camera()[::8, ::8] // 2 + 20
    frames = background + noise * normal((120, 64, 64))
    for t, frame in enumerate(frames):
        frame[20:35, t // 2 % 50 : t // 2 % 50 + 8] = 240
    frames = frames.round().astype(dtype)
    fit = ff.robust_pca(frames[:100])
    new = fit.fold_in(frames[100:])
    for part, video in ((fit, frames[:100]), (new, frames[100:])):
        assert abs(part.to_dense() - background).max() < 0.01 + noise
        assert (
            np.mean((part.outliers.toarray() != 0) != (video == 240).reshape(len(video), -1)) < 1e-3
        )


def test_new_rows_are_separated_whatever_their_company(is_complex, planted):
    L = planted(160, 150, 4, complex=is_complex)
    M = hide_entries(add_outliers(L, 0.1, 50), 0.1, rng=1)
    fit = ff.robust_pca(M[:140])
    assert difference(fit.fold_in(M[140:]).to_dense(), L[140:]) < 1e-8
    assert np.allclose(fit.fold_in(M[150]).left, fit.fold_in(M[140:]).left[10], rtol=1e-12)


def test_a_pickle_holds_the_outliers_but_not_the_input(L):
    M = add_outliers(L, 0.02, 20)
    fit = ff.robust_pca(M)
    stored = pickle.dumps(fit)
    assert len(stored) < M.nbytes / 4
    assert (pickle.loads(stored).outliers != fit.outliers).nnz == 0


@pytest.mark.filterwarnings("ignore::factorflow.ConvergenceWarning")
@pytest.mark.parametrize("options", [{}, {"rank": 4, "noise_std": 0}])
@pytest.mark.parametrize("fraction", [0.45, 0.6, 0.8])
def test_a_wrong_split_is_never_converged(L, fraction, options):
    fit = ff.robust_pca(add_outliers(L, fraction, 30), **options)
    assert not fit.converged or difference(fit.to_dense(), L) < 1e-3


def test_bad_input_is_named(L):
    with pytest.raises(ValueError, match="outlier_fraction"):
        ff.robust_pca(L, 4, method="gd")
    L[3, 3] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        ff.robust_pca(L)


def test_fold_in_where_the_observed_entries_hold_the_whole_factor(planted):
    L = np.pad(planted(60, 40, 2), ((0, 0), (0, 160)))
    new = np.where(np.arange(200) < 40, L[50:], np.nan)
    assert difference(ff.robust_pca(L[:50], 2).fold_in(new).to_dense(), L[50:]) < 1e-6


UNITS = {
    "columns": np.geomspace(1e-4, 1e4, 120),
    "one column": np.r_[1e5, np.ones(119)],
    "rows": np.geomspace(1e-2, 1e2, 200)[:, None],
    "both": np.geomspace(1e-2, 1e2, 200)[:, None] * np.geomspace(1e3, 1e-3, 120),
}


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        np.asfortranarray,
        lambda M: M.astype("F" if np.iscomplexobj(M) else "f"),
        lambda M: ff.Entries(*np.indices(M.shape).reshape(2, -1), M.ravel()),
    ],
    ids=["C", "F", "single", "entries"],
)
@pytest.mark.parametrize("units", UNITS)
def test_lines_in_different_units_split_as_well(units, form, is_complex, planted):
    L, unit = planted(200, 120, 3, condition=3, complex=is_complex), UNITS[units]
    M = add_outliers(L, 0.08, 20)
    fit = ff.robust_pca(form(M * unit))
    tolerance = 1e-4 if fit.left.dtype.char in "fF" else 1e-8
    assert fit.rank == 3
    assert difference(fit.to_dense() / unit, L) < tolerance
    assert difference(fit.outliers.toarray() / unit, M - L) < tolerance
    new = fit.fold_in((M * unit)[90:110])
    assert (
        difference(new.to_dense() / np.broadcast_to(unit, L.shape)[90:110], L[90:110]) < tolerance
    )
    assert difference(ff.robust_pca(form(M * unit), init=fit).to_dense() / unit, L) < tolerance


@pytest.mark.parametrize("noise_follows_units", [False, True])
def test_each_column_of_a_noisy_table_is_held_to_its_own_noise(noise_follows_units, planted):
    unit = np.geomspace(0.1, 1e3, 120)
    L, level = planted(400, 120, 3) * unit, 0.02 * (unit if noise_follows_units else np.ones(120))
    spoiled = np.random.default_rng(1).random(L.shape) < 0.05
    fit = ff.robust_pca(L + level * (normal(L.shape, rng=2) + 50 * spoiled))
    assert np.mean((fit.outliers.toarray() != 0) != spoiled) < 0.002
    assert fit.noise_std == pytest.approx(np.sqrt(np.mean(level**2)), rel=0.3)
    value, std = fit.predict(*np.indices(L.shape), return_std=True)
    assert 0.5 < np.sqrt(np.mean(((value - L) / std) ** 2)) < 2


def test_new_rows_in_their_own_units_are_split_as_the_fitted_ones(planted):
    unit = np.geomspace(1e-2, 1e2, 200)[:, None]
    M = add_outliers(planted(200, 40, 3) + 0.05 * normal((200, 40), rng=1), 0.04, 20) * unit
    fit = ff.robust_pca(M)
    assert abs((fit.fold_in(M).to_dense() - fit.to_dense()) / unit).max() < 0.2


@pytest.mark.parametrize("noise", [0, 0.01])
def test_complex_data_with_a_real_left_factor_keeps_its_rank(noise):
    L = normal((200, 3)) @ normal((3, 40), complex=True, rng=1)
    fit = ff.robust_pca(L + noise * normal(L.shape, complex=True, rng=2))
    assert fit.rank == 3
    assert difference(fit.to_dense(), L) < max(noise, 1e-8)
