"""Completion from so many entries that sweeps take their shortcuts."""

import factorflow as ff
import numpy as np
import pytest
import scipy.sparse as sp


def planted(rows, cols, rank, count, tail=0.0):
    """Places, with row counts as uneven as `tail` makes them, and the true values there."""
    rng = np.random.default_rng(rank)
    activity = np.exp(tail * rng.standard_normal(rows))
    i = np.repeat(np.arange(rows), rng.multinomial(count, activity / activity.sum()))
    places = np.sort(i * cols + rng.integers(cols, size=count))
    i, j = np.divmod(rng.permutation(places[np.diff(places, prepend=-1) > 0]), cols)
    U, V = rng.standard_normal((rows, rank)), rng.standard_normal((cols, rank))
    return i, j, np.einsum("ij,ij->i", U[i], V[j]) / np.sqrt(rank), rng


@pytest.mark.parametrize(("rank", "noise"), [(1, 0), (6, 0), (13, 0), (4, 2e-3)])
def test_sweeps_in_single_precision_leave_no_trace(rank, noise):
    i, j, truth, rng = planted(2500, 2000, rank, 600_000)
    values = truth + noise * rng.standard_normal(len(i))
    fit = ff.matrix_completion(sp.coo_array((values[1000:], (i[1000:], j[1000:]))), rank)
    error = fit.predict(i[:1000], j[:1000]) - truth[:1000]
    assert fit.converged
    assert np.sqrt(np.mean(error**2)) < 1e-8 + 0.25 * noise


def test_noisy_long_tailed_data_take_few_sweeps_and_keep_honest_intervals():
    i, j, truth, rng = planted(5000, 2000, 3, 1_200_000, tail=1.5)
    noise = np.exp(0.3 * rng.standard_normal(5000))[i]
    values = 3 + truth + noise * rng.standard_normal(len(i))
    seen, hidden = slice(20_000, None), slice(20_000)
    fit = ff.matrix_completion(sp.coo_array((values[seen], (i[seen], j[seen])), (5000, 2000)))
    error = fit.predict(i[hidden], j[hidden]) - 3 - truth[hidden]
    low, high = fit.interval(i[hidden], j[hidden], 0.9)
    is_inside = (low < values[hidden]) & (values[hidden] < high)
    assert fit.converged
    assert fit.rank == 3
    assert fit.n_iter < 25
    # Least squares leaves the noise times the root of unknowns / entries, which is 0.18.
    assert np.sqrt(np.mean(error**2)) < 0.2
    for lines in (noise[hidden] < 0.8, noise[hidden] > 1.25):
        assert is_inside[lines].mean() == pytest.approx(0.9, abs=0.03)
