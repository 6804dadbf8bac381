"""Completion with gaps in a pattern, uneven or dependent lines, and wild cells."""

import io

import factorflow as ff
import numpy as np
import pytest
from factorflow.synthetic import hide_entries, normal
from reference import difference
from scipy.spatial.distance import cdist
from sklearn.datasets import load_breast_cancer

either_way = pytest.mark.parametrize("turn", [np.asarray, np.transpose], ids=["tall", "wide"])


def band(shape, width):
    i, j = np.indices(shape)
    return abs(i / shape[0] - j / shape[1]) < width


def error_bars(fit, shape):
    return fit.predict(*np.indices(shape), return_std=True)[1]


@either_way
@pytest.mark.parametrize("method", ["auto", "varpro"])
def test_a_band_is_completed_exactly(method, turn, is_complex, planted):
    L = planted(150, 50, 3, condition=10, complex=is_complex)
    M = turn(np.where(band(L.shape, 0.15), L, np.nan))
    fit = ff.matrix_completion(M, 3, method=method, max_iter=500)
    assert difference(fit.to_dense(), turn(L)) < 1e-6


def test_varpro_descends_to_the_minimum_of_least_squares(planted):
    M = hide_entries(planted(60, 40, 3) + 0.05 * normal((60, 40), rng=1), 0.4)
    fit = ff.matrix_completion(M, 3, method="varpro", init="random")
    residual = np.nan_to_num(fit.to_dense() - M)
    assert (np.diff(fit.history) < 1e-12).all()
    assert abs(residual @ fit.right).max() < 1e-5
    assert abs(residual.T @ fit.left).max() < 1e-3


def test_varpro_needs_few_steps_where_the_short_side_is_long(planted):
    L = planted(1500, 1400, 3, condition=2)
    fit = ff.matrix_completion(hide_entries(L, 0.97), 3, method="varpro", max_iter=40)
    assert difference(fit.to_dense(), L) < 1e-8


def test_spare_components_do_not_settle_on_the_observed_entries(planted):
    for seed in range(3):
        L = planted(1500, 1500, 5, condition=1000, rng=seed)
        fit = ff.matrix_completion(hide_entries(L, 1 - 40 / 1500, rng=9 + seed), max_iter=150)
        assert fit.rank == 5
        assert difference(fit.to_dense(), L) < 1e-8


@pytest.mark.parametrize("seed", range(3))
def test_distances_between_near_points_give_the_rest(seed):
    points = np.random.default_rng(seed).random((120, 2))
    D = cdist(points, points, "sqeuclidean")
    fit = ff.matrix_completion(D, observed=np.quantile(D, 0.35) > D)
    assert difference(fit.to_dense(), D) < 1e-6


def test_error_bars_allow_for_the_bending_of_a_band(planted):
    ratios = []
    for seed in range(6):
        L = planted(200, 100, 2, rng=seed)
        M = np.where(band(L.shape, 0.06), L + 0.02 * normal(L.shape, rng=50 + seed), np.nan)
        fit, far = ff.matrix_completion(M, 2), ~band(L.shape, 0.5)
        miss, std = (fit.to_dense() - L)[far], error_bars(fit, L.shape)[far]
        ratios.append(np.mean(miss**2) / np.mean(std**2))
    assert 0.3 < np.mean(ratios) < 3


def test_blocks_that_share_too_little_are_not_unique(planted):
    L = planted(80, 80, 3)
    seen = np.kron(np.eye(2), np.ones((40, 40))) > 0
    seen[:2] = True
    with pytest.warns(ff.ConvergenceWarning):
        fit = ff.matrix_completion(L, 3, observed=seen, offsets=False)
    std = error_bars(fit, L.shape)
    assert fit.reason == "not_unique"
    assert np.median(std[seen]) < 1e-4 < 0.05 < np.median(std[~seen])


def test_a_tiny_noisy_matrix_cannot_show_its_noise():
    M = normal((4, 4))
    M[0, 0] = np.nan
    with pytest.warns(ff.ConvergenceWarning):
        assert ff.matrix_completion(M, 1).reason == "noise_unknown"


@pytest.mark.parametrize("units", [1, np.geomspace(1e-3, 1e3, 40)], ids=["one", "many"])
def test_a_transposed_matrix_has_the_transposed_fit(units, is_complex, planted):
    L = planted(90, 40, 3, complex=is_complex) + 2
    M = hide_entries((L + 0.1 * normal(L.shape, complex=is_complex, rng=1)) * units, 0.3)
    tall, wide = ff.matrix_completion(M), ff.matrix_completion(M.T)
    assert np.allclose(wide.to_dense().T, tall.to_dense(), 1e-7, 0)
    assert np.allclose(error_bars(wide, M.T.shape).T, error_bars(tall, M.shape), 1e-7, 0)


@pytest.mark.parametrize("units", [1, np.geomspace(1e-3, 1e3, 50)[:, None]], ids=["one", "many"])
@pytest.mark.parametrize("step", [0, 100])
def test_new_rows_of_a_wide_matrix_find_their_own_units(units, step, planted):
    L = planted(50, 200, 3) + 5 + step * np.arange(50)[:, None]
    M = hide_entries(L * units, 0.3)
    new = ff.matrix_completion(M[::2]).fold_in(M[1::2])
    assert np.allclose(new.to_dense() / np.broadcast_to(units, L.shape)[1::2], L[1::2], 0, 1e-6)


@either_way
def test_intervals_hold_for_quiet_and_for_noisy_lines(turn, planted):
    L = planted(300, 120, 3)
    noise = 0.1 * np.outer(np.geomspace(0.3, 3, 300), np.geomspace(0.3, 3, 120))
    fit = ff.matrix_completion(turn(hide_entries(L + noise * normal(L.shape, rng=1), 0.4)))
    again = turn(L + noise * normal(L.shape, rng=2))
    low, high = fit.interval(*np.indices(again.shape), 0.9)
    held = (low < again) & (again < high)
    for part in (*np.array_split(held, 4, axis=0), *np.array_split(held, 4, axis=1)):
        assert part.mean() == pytest.approx(0.9, abs=0.03)


def test_intervals_of_a_table_hold_for_small_and_for_large_records():
    mixing = normal((20, 20), rng=1) * 0.85 ** np.arange(20)
    X = np.tile(np.geomspace(0.4, 2.5, 1500), 2)[:, None] * (normal((3000, 20), rng=2) @ mixing.T)
    M = hide_entries(X, 0.2)
    fit = ff.matrix_completion(M[:1500])
    assert "full covariance" in fit.message
    for found, rows in ((fit, slice(1500)), (fit.fold_in(M[1500:]), slice(1500, None))):
        gaps = np.nonzero(np.isnan(M[rows]))
        low, high = found.interval(*gaps, 0.8)
        for part in np.array_split((low < X[rows][gaps]) & (X[rows][gaps] < high), 3):
            assert part.mean() == pytest.approx(0.8, abs=0.08)


def test_interval_names_bad_input(planted):
    with pytest.raises(ValueError, match="level is 90"):
        ff.matrix_completion(planted(20, 20, 1)).interval(0, 0, 90)
    with pytest.raises(TypeError, match="complex"):
        ff.matrix_completion(planted(20, 20, 1, complex=True)).interval(0, 0)


@either_way
def test_subtotals_give_the_gaps_that_they_determine(turn, rng):
    parts = (50 + 10 * (rng.normal(size=(600, 1)) + rng.normal(size=(600, 8)))).round()
    X = np.c_[parts, parts[:, :4].sum(1), parts[:, 4:].sum(1)]
    M = hide_entries(X, 0.2)
    fit, gaps = ff.matrix_completion(turn(M)), np.isnan(M)
    miss, std = turn(fit.to_dense()) - X, turn(error_bars(fit, turn(M).shape))
    alone = gaps & (gaps.sum(1) == 1)[:, None]
    assert abs(miss[alone]).max() < 1e-3
    assert (abs(miss) < 5 * std + 1e-3).all()


def test_an_empty_column_has_honest_error_bars_and_spoils_no_new_row(planted):
    X = planted(300, 10, 3) + 0.05 * normal((300, 10), rng=1) + 10 * np.arange(10)
    M = hide_entries(X, 0.2)
    M[:200, 9] = np.nan
    fit = ff.matrix_completion(M[:200])
    value, std = fit.predict(np.arange(200), 9, return_std=True)
    assert (abs(value - X[:200, 9]) < 3 * std).all()
    without = np.where(np.arange(10) == 9, np.nan, M[200:])
    assert np.array_equal(fit.fold_in(M[200:]).left, fit.fold_in(without).left)


@either_way
def test_wild_cells_are_set_aside_and_marked(turn):
    X = load_breast_cancer().data
    M = hide_entries(X, 0.1)
    M[7, 4] = M[300, 4] = M[9, 2] = np.nan
    clean = ff.matrix_completion(turn(M))
    M[7, 4], M[300, 4], M[9, 2] = -999, -999, 100 * X[9, 2]
    fit = ff.matrix_completion(turn(M))
    assert clean.rejected.nnz == 0
    assert np.argwhere(turn(fit.rejected.toarray())).tolist() == [[7, 4], [9, 2], [300, 4]]
    assert np.allclose(fit.to_dense(), clean.to_dense())


def test_wild_cells_of_new_rows_are_set_aside_and_saved(planted):
    L = planted(210, 30, 3)
    new = L[200:].copy()
    new[4, 5] = -999
    fit = ff.matrix_completion(hide_entries(L[:200], 0.3)).fold_in(new)
    assert difference(fit.to_dense(), L[200:]) < 1e-8
    fit.save(file := io.BytesIO())
    assert np.argwhere(ff.load(file).rejected.toarray()).tolist() == [[4, 5]]


def test_a_long_tail_is_not_wild():
    amounts = np.exp(1.5 * normal((500, 20)))
    assert ff.matrix_completion(hide_entries(amounts, 0.2)).rejected.nnz == 0


def test_a_large_value_that_the_others_predict_is_not_wild():
    U, V = ff.synthetic.low_rank(200, 40, 2)
    U, V = np.c_[U, np.zeros(200)], np.c_[V, normal(40, rng=1) / 20]
    U[:, 2], V[0] = normal(200, rng=2), [0, 0, 1]
    U[0, 2] = 40
    fit = ff.matrix_completion(U @ V.T)
    assert fit.rejected.nnz == 0
    assert difference(fit.to_dense(), U @ V.T) < 1e-8


def test_sentinels_in_every_column_are_set_aside(planted, rng):
    M = planted(400, 40, 3)
    M += 0.05 * M.std() * rng.standard_normal(M.shape)
    M[np.arange(40), np.arange(40)] = -999 * M.std()
    assert ff.matrix_completion(M).rejected.nnz == 40


def test_real_numbers_in_a_complex_type_are_real(planted):
    M = planted(100, 80, 3) + 0.1 * normal((100, 80), rng=1)
    M[normal(M.shape, rng=2) > 0] = np.nan
    real, held = ff.matrix_completion(M), ff.matrix_completion(M.astype(complex))
    np.testing.assert_array_equal(held.to_dense(), real.to_dense())
    np.testing.assert_array_equal(held.fold_in(M + 0j).left, real.fold_in(M).left)
