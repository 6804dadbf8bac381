"""Estimates keep to what the quantity can be, and a bound that is not real does no harm."""

import factorflow as ff
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from factorflow.synthetic import hide_entries, normal
from reference import difference

SCORES = normal((300, 3), rng=1) @ normal((3, 30), rng=2)
NOISE = normal(SCORES.shape, rng=3)
STARS = np.clip(np.round(3.3 + 0.8 * SCORES + 0.4 * NOISE), 1, 5)
AMOUNTS = np.exp(SCORES / 3 + 0.2 * NOISE)


def unbounded(fit):
    return fit.left @ fit.right.T + fit.row_offset[:, None] + fit.col_offset


def listed(M):
    return ff.Entries(*np.indices(M.shape).reshape(2, -1), M.ravel())


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        np.asfortranarray,
        np.float32,
        listed,
        lambda M: sp.csr_array(np.nan_to_num(M)),
        lambda M: np.ma.masked_equal(np.nan_to_num(M).astype(np.uint8), 0),
    ],
)
def test_every_answer_keeps_to_the_ends_of_a_scale(form):
    M = hide_entries(STARS, 0.5)
    fit = ff.matrix_completion(form(M))
    low, high = fit.bounds
    assert (np.median(low), low.min(), np.median(high), high.max()) == (1, 1, 5, 5)
    for each in (fit, fit.fold_in(form(M[:50]))):
        free = unbounded(each)
        assert free.min() < 1 < 5 < free.max()
        assert np.allclose(each.to_dense(), free.clip(low, high), atol=1e-5)
        assert np.allclose(each.predict(*np.indices(free.shape)), free.clip(low, high), atol=1e-5)
        columns, values = each.top(np.arange(50), 4)
        assert np.array_equal(
            columns, np.argsort(-np.where(np.isnan(M[:50]), free[:50], -9))[:, :4]
        )
        assert np.allclose(values, each.predict(np.arange(50)[:, None], columns), atol=1e-5)
    assert difference(fit.to_dense(), STARS) < difference(unbounded(fit), STARS)


@pytest.mark.parametrize("scale", [1, 1e-100, 1e100])
def test_each_column_has_the_bounds_of_its_own_quantity(scale):
    signed, flags = SCORES + 0.3 * NOISE, SCORES + NOISE > 0
    table = np.c_[signed[:, :8], AMOUNTS[:, 8:16], flags[:, 16:20]]
    low, high = ff.matrix_completion(scale * hide_entries(table, 0.2)).bounds
    assert np.array_equal(low, np.repeat([-np.inf, 0], [8, 12]))
    assert np.array_equal(high, scale * np.repeat([np.inf, 1], [16, 4]))


@pytest.mark.parametrize("noise", [0, 1e-6, 1e-3])
def test_a_precise_fit_may_be_negative_where_no_entry_is(noise):
    truth = SCORES + 4
    M = hide_entries(np.where(truth < 0.01, np.nan, truth + noise * NOISE), 0.2)
    fit = ff.matrix_completion(M)
    assert fit.bounds is None
    assert fit.to_dense().min() == pytest.approx(truth.min(), abs=0.01)


def test_exact_data_that_pile_up_have_no_bounds(rng):
    counts = rng.integers(2, size=(100, 2)) @ rng.integers(1, 3, size=(2, 60))
    assert ff.matrix_completion(hide_entries(counts, 0.3)).bounds is None


def test_noisy_signed_complex_and_semidefinite_data_have_none():
    M = hide_entries(SCORES + 0.3 * NOISE, 0.3)
    assert ff.matrix_completion(M).bounds is None
    assert ff.matrix_completion(hide_entries(AMOUNTS, 0.3), bounds=None).bounds is None
    assert ff.matrix_completion(hide_entries(STARS * (1 + 1j), 0.3), 3).bounds is None
    assert ff.matrix_completion(AMOUNTS.T @ AMOUNTS, 2, psd=True).bounds is None


def test_a_new_row_that_passes_an_inferred_bound_is_not_held_to_it():
    M = hide_entries(STARS, 0.3)
    rows = np.r_[M[:20], 3 * M[:1]]
    new = ff.matrix_completion(M).fold_in(rows).to_dense()
    assert new[:20].max() == 5 < new[20].max()
    assert ff.matrix_completion(M, bounds=(1, 5)).fold_in(rows).to_dense().max() == 5


def test_given_bounds_go_by_label_and_hold_for_strangers():
    frame = pd.DataFrame(hide_entries(SCORES, 0.3)).add_prefix("x")
    high = pd.Series(np.arange(30) / 10, frame.columns)
    fit = ff.matrix_completion(frame, bounds=(None, high[::-1]))
    assert difference(fit.to_dense(), np.minimum(SCORES, high.to_numpy())) < 1e-8
    assert ff.matrix_completion(frame, bounds=[7, 8]).predict([0, -1], "unknown").tolist() == [7, 7]


@pytest.mark.parametrize(
    "bounds",
    ["none", 5, (1, 2, 3), (2, 1), (np.nan, 1), (np.inf, None), (0, [1, 2]), ("0", "1"), (0, 1j)],
)
def test_bad_bounds_are_named(bounds):
    with pytest.raises((TypeError, ValueError), match="bounds"):
        ff.matrix_completion(STARS, bounds=bounds)


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_an_inferred_bound_gives_way_to_a_gap_that_subtotals_determine(turn):
    parts = np.exp(normal((600, 1), rng=4) / 3 + normal((600, 8), rng=5) / 3)
    parts[0, 0] = -2
    X = np.c_[parts, parts[:, :4].sum(1), parts[:, 4:].sum(1)]
    M = hide_entries(X, 0.2)
    M[0] = np.r_[np.nan, X[0, 1:]]
    fit = ff.matrix_completion(turn(M))
    assert fit.bounds[0][0] == 0
    for found in (fit, fit.fold_in(turn(M))):
        assert found.to_dense()[0, 0] == pytest.approx(-2, abs=1e-3)
        assert found.predict(0, 0) == pytest.approx(-2, abs=1e-3)
        assert found.interval(0, 0) == pytest.approx((-2, -2), abs=1e-2)
    assert ff.matrix_completion(turn(M), bounds=(0, None)).predict(0, 0) == 0


def test_a_sentinel_does_not_cost_a_column_its_bound():
    M = hide_entries(AMOUNTS, 0.2)
    M[5, 2] = -999
    assert (ff.matrix_completion(M).bounds[0] == 0).all()
