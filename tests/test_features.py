"""Features of the rows and columns in matrix completion."""

import io
import warnings

import factorflow as ff
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import xarray as xr
from factorflow.synthetic import hide_entries

COLD = 60  # the first rows, which have no entries


def rms(values):
    return np.sqrt(np.mean(abs(np.asarray(values)) ** 2))


def problem(seed=0, rows=400, cols=60, own=0.3, noise=0.3, hidden=0.85):
    """The truth, its entries, and four features that explain all but `own` of each factor."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(rows, 4))
    U = Z @ np.linalg.qr(rng.normal(size=(4, 3)))[0] + own * rng.normal(size=(rows, 3))
    X = 3 + U[:, :1] + U[:, 1:] @ rng.normal(size=(2, cols))
    M = np.where(rng.random(X.shape) < hidden, np.nan, X + noise * rng.normal(size=X.shape))
    M[:COLD] = np.nan
    return X, M, Z


def error_bars(fit):
    return fit.predict(*np.indices((len(fit.left), len(fit.right))), return_std=True)[1]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("own", [0, 0.3])
def test_lines_without_entries_are_predicted_within_their_error_bars(seed, own):
    X, M, Z = problem(seed, own=own)
    fit, plain = ff.matrix_completion(M, row_features=Z), ff.matrix_completion(M)
    miss = fit.to_dense() - X
    assert fit.converged
    assert rms(miss[:COLD]) < 0.12 + own * np.sqrt(3) * 1.1
    assert rms(miss[COLD:]) < rms((plain.to_dense() - X)[COLD:])
    assert (0.8 if own else 0.4) < rms((miss / error_bars(fit))[:COLD]) < 1.3


def test_a_transposed_problem_gets_the_transposed_fit():
    _, M, Z = problem()
    fit = ff.matrix_completion(M, row_features=Z, bounds=None)
    turned = ff.matrix_completion(M.T, col_features=Z, bounds=None)
    np.testing.assert_allclose(turned.to_dense().T, fit.to_dense(), atol=1e-6)
    np.testing.assert_allclose(error_bars(turned).T, error_bars(fit), atol=1e-6)


@pytest.mark.parametrize("count", [1, 30, 150])
def test_useless_features_do_no_harm(count, rng):
    X, M, _ = problem()
    junk = {"row_features": rng.normal(size=(400, count)), "col_features": rng.random((60, count))}
    miss, plain = (ff.matrix_completion(M, **given).to_dense() - X for given in (junk, {}))
    for rows in (slice(COLD), slice(COLD, None)):
        assert rms(miss[rows]) < 1.03 * rms(plain[rows])


def test_useful_features_are_found_among_useless_ones(rng):
    X, M, Z = problem()
    few, many = (
        rms((ff.matrix_completion(M, row_features=given).to_dense() - X)[:COLD])
        for given in (Z, np.c_[Z, rng.normal(size=(400, 100))])
    )
    assert many < 1.1 * few


def test_units_and_constant_features_do_not_matter():
    _, M, Z = problem()
    raw = np.c_[Z * [1e200, 1e-200, -3, 1] + [0, 0, 5, 1e6], np.ones(400), np.full(400, np.nan)]
    fit, same = (ff.matrix_completion(M, row_features=given) for given in (Z, raw))
    np.testing.assert_allclose(same.to_dense(), fit.to_dense(), atol=1e-5)
    constant = ff.matrix_completion(M, row_features=np.ones(400))
    np.testing.assert_array_equal(constant.to_dense(), ff.matrix_completion(M).to_dense())


def test_gaps_in_the_features_widen_the_error_bars():
    X, M, Z = problem()
    Z[:20] = np.nan
    fit = ff.matrix_completion(M, row_features=Z)
    z = (fit.to_dense() - X) / error_bars(fit)
    assert 0.7 < rms(z[:20]) < 1.3
    assert 0.7 < rms(z[20:COLD]) < 1.3


def test_a_few_lines_without_features_are_not_held_to_the_others_prior():
    X, M, Z = problem(own=0, hidden=0.7)
    Z[-8:] = np.nan
    miss, plain = (ff.matrix_completion(M, row_features=z).to_dense() - X for z in (Z, None))
    assert rms(miss[-8:]) < 1.1 * rms(plain[-8:])
    assert rms(miss[:-8]) < 0.5 * rms(plain[COLD:-8])


def test_features_of_both_sides_make_up_for_very_few_entries(rng):
    Z, W = rng.normal(size=(2, 500, 8))
    X = Z[:, :3] @ W[:, :3].T
    M = hide_entries(X + 0.3 * rng.normal(size=X.shape), 1 - 3 / 500)
    fit = ff.matrix_completion(M, row_features=Z, col_features=W)
    assert fit.rank == 3
    assert rms(fit.to_dense() - X) < 0.1


@pytest.mark.parametrize("turn", [1, 1 + 2j])
def test_exact_data_stay_exact_and_exact_features_give_whole_rows(turn):
    X, M, Z = problem(own=0, noise=0, hidden=0.6)
    fit = ff.matrix_completion(turn * M, row_features=Z)
    assert fit.converged
    assert fit.noise_std == 0
    assert abs(fit.to_dense() - turn * X).max() < 1e-5


def test_a_table_of_full_rank_uses_features(rng):
    Z = rng.normal(size=(600, 2))
    X = rng.normal(size=(600, 5)).cumsum(1) + 3 * Z @ rng.normal(size=(2, 5))
    M = hide_entries(X, 0.15)
    M[:COLD] = np.nan
    fit = ff.matrix_completion(M, row_features=Z, col_features=np.arange(5))
    miss = fit.to_dense() - X
    assert "full covariance" in fit.message
    assert rms(miss[:COLD]) < 1.2 * np.sqrt(3)
    assert rms(miss[COLD:]) < rms((ff.matrix_completion(M).to_dense() - X)[COLD:])
    low, high = fit.interval(*np.indices(M.shape), 0.8)
    assert ((low < X) & (high > X))[np.isnan(M)].mean() == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize("form", ["entries", "frame", "xarray"])
def test_a_frame_is_matched_by_label_and_may_add_lines(form, rng):
    _, M, Z = problem()
    names = np.array([f"user {k:03}" for k in range(400)])
    about = pd.DataFrame(Z, names).iloc[rng.permutation(400)]
    i, j = np.nonzero(~np.isnan(M))
    given = {
        "entries": ff.Entries(names[i], j, M[i, j]),
        "frame": pd.DataFrame(M, names).iloc[COLD:],
        "xarray": xr.DataArray(M, {"user": names, "age": ("user", Z[:, 0])}, ("user", "item"))[
            COLD:
        ],
    }[form]
    fit = ff.matrix_completion(given, row_features=about)
    assert list(fit.row_labels[: 400 - COLD]) == list(names[COLD:])
    assert fit.to_dense().shape == M.shape
    expected = ff.matrix_completion(M, row_features=Z).to_dense()
    assert rms(fit.predict(names[:, None], np.arange(60)) - expected) < 0.02
    fit.save(io.BytesIO())


def test_fold_in_takes_features_also_after_saving():
    X, M, Z = problem()
    about = pd.DataFrame(Z, columns=list("abcd"))
    fit = ff.matrix_completion(M, row_features=about)
    fit.save(file := io.BytesIO())
    file.seek(0)
    new = ff.load(file).fold_in(M[:100], row_features=about.iloc[:100, ::-1])
    assert rms(new.to_dense() - fit.to_dense()[:100]) < 0.02
    assert rms(error_bars(new) / error_bars(fit)[:100] - 1) < 0.1
    one = fit.fold_in(M[0], row_features=Z[0])
    np.testing.assert_allclose(one.to_dense()[0], new.to_dense()[0])
    blind = fit.fold_in(M[:COLD])
    assert 0.7 < rms((blind.to_dense() - X[:COLD]) / error_bars(blind)) < 1.3
    with pytest.raises(ValueError, match="lacks the feature 'd'"):
        fit.fold_in(M, row_features=about.iloc[:, :3])
    with pytest.raises(ValueError, match="has 3 features; the fit has 4"):
        fit.fold_in(M, row_features=Z[:, :3])


def test_sparse_features_count_their_zeros():
    _, M, Z = problem()
    dense, sparse = (
        ff.matrix_completion(M, row_features=f(Z > 0)) for f in (np.array, sp.csr_array)
    )
    np.testing.assert_array_equal(sparse.to_dense(), dense.to_dense())


@pytest.mark.parametrize("seed", range(30))
def test_tiny_and_degenerate_problems_give_finite_answers(seed):
    rng = np.random.default_rng(seed)
    rows, cols, count = rng.integers(1, 9, 3)
    M = rng.normal(size=(rows, cols)) * (seed % 5 > 0) + seed % 2
    M.flat[1:] = np.where(rng.random(M.size - 1) < 0.3, np.nan, M.flat[1:])
    Z = np.where(rng.random((rows, count)) < 0.2, np.nan, rng.integers(3, size=(rows, count)))
    with warnings.catch_warnings(action="ignore", category=ff.ConvergenceWarning):
        fit = ff.matrix_completion(
            M,
            row_features=Z,
            col_features=rng.normal(size=(cols, 2)),
            offsets=[None, False, True][seed % 3],
            max_iter=2 if seed % 7 == 0 else None,
        )
    for found in (fit, fit.fold_in(M, row_features=Z), fit.fold_in(M)):
        assert np.isfinite(found.to_dense()).all()
        assert np.isfinite(error_bars(found)).all()
        found.save(io.BytesIO())


def test_bad_features_are_named():
    M = pd.DataFrame(np.outer([1, 2, 3], [1, 2]), list("abc"))
    entries = ff.Entries(["a", "b"], [0, 0], [1, 2])
    for given, features, error, message in (
        (M, np.ones((4, 2)), ValueError, "4 rows; expected one for each of the 3 rows"),
        (M, [1, np.inf, 2], ValueError, "infinite at"),
        (M, [1j, 2, 3], TypeError, "expected real numbers"),
        (M, np.ones((3, 1001)), ValueError, "at most 1000"),
        (M, pd.Series([1, 2], ["x", "y"]), ValueError, "none of the matrix's labels"),
        (M, pd.Series([1, 2], ["a", "a"]), ValueError, "not unique"),
        (M, pd.DataFrame({"kind": list("xyz")}, list("abc")), TypeError, "column 'kind'"),
        (entries, pl.DataFrame({"age": [1, 2]}), TypeError, "no index"),
    ):
        with pytest.raises(error, match=message):
            ff.matrix_completion(given, row_features=features)
    with pytest.raises(ValueError, match='need method="auto"'):
        ff.matrix_completion(M, 1, row_features=[1, 2, 3], method="als")
    for fit in (ff.matrix_completion(M), ff.low_rank_approximation(M, 1)):
        with pytest.raises(ValueError, match="made without any"):
            fit.fold_in(M, row_features=[1, 2, 3])


def test_a_sentinel_in_a_feature_is_a_gap():
    _, M, Z = problem()
    Z[100, 2] = np.nan
    clean = ff.matrix_completion(M, row_features=Z)
    Z[100, 2] = -999
    assert rms(ff.matrix_completion(M, row_features=Z).to_dense() - clean.to_dense()) < 1e-12


def test_a_new_row_and_its_features_may_be_series():
    _, M, Z = problem()
    table, known = pd.DataFrame(M).add_prefix("r", axis=0), pd.DataFrame(Z, columns=list("abcd"))
    known.index = table.index
    fit = ff.matrix_completion(table, row_features=known)
    lone = fit.fold_in(table.iloc[70], row_features=known.iloc[70, ::-1])
    framed = fit.fold_in(table.iloc[70:71], row_features=known.iloc[70:71])
    pd.testing.assert_frame_equal(lone.to_dense(), framed.to_dense())
