"""Completion of tables with many records and few features."""

import factorflow as ff
import numpy as np
import pytest
from factorflow.synthetic import hide_entries, normal
from reference import difference
from sklearn.datasets import load_breast_cancer, load_digits


@pytest.fixture
def gaussian():
    """Records of full rank, with gaps, and what their true distribution says of those."""
    mixing = normal((24, 24), rng=1) * 0.85 ** np.arange(24) + 0.05 * np.eye(24)
    mean, covariance = 5 * normal(24, rng=2), mixing @ mixing.T
    truth = normal((3000, 24), rng=3) @ mixing.T + mean
    M = hide_entries(truth, 0.2, rng=4)
    best = M.copy()
    for row in best:
        gaps = np.isnan(row)
        pull = np.linalg.solve(covariance[~gaps][:, ~gaps], (row - mean)[~gaps])
        row[gaps] = mean[gaps] + covariance[gaps][:, ~gaps] @ pull
    return M, truth, best


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_gaps_get_their_conditional_means_and_honest_error_bars(turn, gaussian):
    M, truth, best = map(turn, gaussian)
    fit, gaps = ff.matrix_completion(M), np.nonzero(np.isnan(M))
    assert "full covariance" in fit.message
    value, std = fit.predict(*gaps, return_std=True)
    assert np.linalg.norm(value - truth[gaps]) < 1.02 * np.linalg.norm((best - truth)[gaps])
    assert np.mean(abs(value - truth[gaps]) < 1.645 * std) == pytest.approx(0.9, abs=0.03)


def test_new_records_and_warm_starts_agree_with_the_fit(gaussian):
    M = gaussian[0]
    fit = ff.matrix_completion(M)
    assert difference(fit.fold_in(M[:50]).to_dense(), fit.to_dense()[:50]) < 1e-6
    assert difference(ff.matrix_completion(M, init=fit).to_dense(), fit.to_dense()) < 1e-6


def test_repeated_entries_and_empty_lines(gaussian):
    M = np.pad(gaussian[0], (0, 1), constant_values=np.nan)
    fit = ff.matrix_completion(M)
    assert difference(fit.to_dense()[-1, :-1], gaussian[1].mean(0)) < 0.01
    assert fit.predict(0, 24, return_std=True)[1] > 1
    i, j = (np.tile(places, 2) for places in np.nonzero(~np.isnan(M)))
    twice = ff.matrix_completion(ff.Entries(i, j, M[i, j]))
    assert difference(twice.to_dense(), fit.to_dense()[:-1, :-1]) < 0.01


# scikit-learn's IterativeImputer errs by 0.447 and 0.417 on the same gaps.
@pytest.mark.parametrize(
    ("load", "axis", "limit"), [(load_digits, None, 0.42), (load_breast_cancer, 0, 0.39)]
)
def test_real_tables(load, axis, limit):
    truth = load().data
    gaps = np.random.default_rng(0).random(truth.shape) < 0.2
    filled = ff.matrix_completion(np.where(gaps, np.nan, truth), max_iter=60).to_dense()
    assert np.sqrt(np.mean(((filled - truth) / truth.std(axis))[gaps] ** 2)) < limit


@pytest.mark.parametrize(
    ("shape", "rank", "condition", "noise"),
    [
        ((2000, 12), 3, 3, 0.1),
        ((2000, 12), 8, 1, 0),
        ((1000, 30), 14, 100, 0),
        ((3000, 100), 20, 3, 0.1),
        ((40, 1500), 16, 3, 0.1),
    ],
)
def test_a_table_of_low_rank_keeps_it(shape, rank, condition, noise, planted):
    L = planted(*shape, rank, condition=condition, rng=rank)
    M = hide_entries(L + noise * normal(shape, rng=99), 0.2, rng=5)
    assert ff.matrix_completion(M, max_iter=200).rank == rank


@pytest.mark.parametrize(("cols", "rank", "share"), [(10, 7, 0.2), (6, 4, 0.2), (5, 4, 0.1)])
def test_gaps_that_exact_relations_determine_are_filled_exactly(cols, rank, share, planted):
    L = planted(500, cols, rank, condition=3)
    M = hide_entries(L, share, rng=1)
    fit, determined = ff.matrix_completion(M), np.isnan(M).sum(1) <= cols - rank
    assert fit.rank == rank
    assert np.median(abs(fit.to_dense() - L)[np.isnan(M) & determined[:, None]]) < 1e-8


def decaying(rows, cols, rate):
    return normal((rows, cols), rng=1) @ (normal((cols, cols), rng=2) * rate ** np.c_[:cols])


@pytest.mark.parametrize(
    ("shift", "turn", "options"),
    [
        (1e4, np.asarray, {"offsets": False}),
        (1e6 * np.arange(10), np.transpose, {}),
        (1e8 * np.arange(10), np.transpose, {}),
    ],
)
def test_large_means_do_not_hide_the_rest(shift, turn, options):
    M, truth = hide_entries(decaying(600, 10, 0.75), 0.2), decaying(600, 10, 0.75)
    plain = difference(ff.matrix_completion(M).to_dense(), truth)
    shifted = turn(ff.matrix_completion(turn(M + shift), **options).to_dense()) - shift
    assert difference(shifted, truth) < 1.6 * plain


def test_close_relations_between_columns_are_not_blurred():
    truth = decaying(600, 20, 0.6)
    assert difference(ff.matrix_completion(hide_entries(truth, 0.2)).to_dense(), truth) < 3e-3


def test_error_bars_of_many_records_in_any_order():
    truth = decaying(9000, 6, 0.75)
    M = hide_entries(truth, 0.2)
    fit = ff.matrix_completion(M)
    rows, cols = np.random.default_rng(0).permutation(np.argwhere(np.isnan(M))).T
    std = fit.predict(rows, cols, return_std=True)[1]
    covariance = np.cov(truth.T)
    for k in range(0, len(rows), 500):
        gaps = np.flatnonzero(np.isnan(M[rows[k]]))
        doubt = np.linalg.inv(np.linalg.inv(covariance)[np.ix_(gaps, gaps)]).diagonal()
        assert np.hypot(std[k], fit.noise_std) == pytest.approx(
            doubt[gaps == cols[k]][0] ** 0.5, rel=0.1
        )
