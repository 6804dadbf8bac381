"""Tensor completion, against planted tensors and plain NumPy."""

import functools
import io

import factorflow as ff
import numpy as np
import pytest
import scipy.sparse as sp
import xarray as xr
from skimage.data import astronaut


def product_of(factors):
    return sum(
        functools.reduce(np.multiply.outer, [factor[:, k] for factor in factors])
        for k in range(factors[0].shape[1])
    )


def planted(shape, rank, common=0.0, weakest=1.0, seed=0):
    """`common` makes the components alike: at 3 their cosine is 0.9 on each axis."""
    rng = np.random.default_rng(seed)
    factors = [rng.normal(size=(n, rank)) + common * rng.normal(size=(n, 1)) for n in shape]
    factors[0] *= np.geomspace(1, weakest, rank)
    return product_of(factors)


def hidden(T, share_seen, seed=1):
    return np.where(np.random.default_rng(seed).random(T.shape) < share_seen, T, np.nan)


def error(estimate, truth):
    return np.linalg.norm(estimate - truth) / np.linalg.norm(truth)


def field(shape, seed=0):
    """A Gaussian field of no low rank, and the covariance along each axis."""
    lags = [abs(np.subtract.outer(np.arange(n), np.arange(n))) for n in shape]
    covariances = [0.9**lag for lag in lags]
    roots = map(np.linalg.cholesky, covariances)
    normal = np.random.default_rng(seed).normal(size=shape)
    return np.einsum("ia,jb,kc,abc->ijk", *roots, normal, optimize=True), covariances


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize(
    ("shape", "rank", "share", "options"),
    [
        ((40, 40, 40), 3, 0.05, {}),
        ((20, 20, 20), 13, 0.5, {}),
        ((90, 20, 4), 3, 0.4, {}),
        ((10, 11, 12, 9), 4, 0.1, {}),
        ((6, 6, 6, 6, 6), 2, 0.1, {}),
        ((25, 25, 25), 4, 0.2, {"weakest": 1e-3}),
        ((25, 25, 25), 4, 0.2, {"common": 3}),
    ],
)
def test_a_sum_of_outer_products_is_recovered(shape, rank, share, options, given):
    T = planted(shape, rank, **options)
    fit = ff.tensor_completion(hidden(T, share), rank if given else None)
    assert (fit.status, fit.rank, fit.noise_std) == ("converged", rank, 0)
    assert error(fit.to_dense(), T) < 1e-8
    assert error(product_of(fit.factors), T) < 1e-8
    assert np.allclose(fit.predict(*np.indices(shape)), fit.to_dense())


def test_a_rank_is_kept_whether_it_is_too_high_or_too_low():
    T = planted((15, 16, 17), 3, weakest=0.1)
    high, low = (ff.tensor_completion(hidden(T, 0.5), rank) for rank in (5, 2))
    assert [factor.shape for factor in high.factors] == [(15, 5), (16, 5), (17, 5)]
    assert not high.factors[0][:, 3:].any()
    assert error(high.to_dense(), T) < 1e-8
    assert 0.01 < error(product_of(low.factors), T) < 0.2


def test_error_bars_on_noisy_outer_products():
    T = planted((30, 25, 20), 3)
    first, second = T + 0.2 * np.random.default_rng(5).normal(size=(2, *T.shape))
    fit = ff.tensor_completion(hidden(first, 0.3))
    cells = np.indices(T.shape)
    values, std = fit.predict(*cells, return_std=True)
    low, high = fit.interval(*cells, 0.8)
    assert fit.rank == 3
    assert fit.noise_std == pytest.approx(0.2, rel=0.05)
    assert np.mean(((values - T) / std) ** 2) == pytest.approx(1, abs=0.35)
    assert np.mean((low <= second) & (second <= high)) == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize("gaps", [(12, 13, 14), (12, 13, 1)], ids=["cells", "fibres"])
def test_a_field_is_filled_nearly_as_well_as_from_its_true_covariance(gaps):
    T, covariances = field((12, 13, 14))
    seen = np.broadcast_to(np.random.default_rng(1).random(gaps) < 0.5, T.shape)
    whole, known = functools.reduce(np.kron, covariances), seen.ravel()
    best = whole[~known][:, known] @ np.linalg.solve(whole[known][:, known], T[seen])
    fit = ff.tensor_completion(T, observed=seen)
    low, high = fit.interval(*np.nonzero(~seen))
    assert (fit.status, fit.rank, fit.factors) == ("converged", None, None)
    assert error(fit.to_dense()[~seen], T[~seen]) < 1.3 * error(best, T[~seen])
    assert np.mean((low <= T[~seen]) & (T[~seen] <= high)) == pytest.approx(0.9, abs=0.08)


def test_a_long_axis_is_folded():
    T = field((700, 4, 5))[0]
    gaps = np.isnan(M := hidden(T, 0.5))
    assert error(ff.tensor_completion(M).to_dense()[gaps], T[gaps]) < 0.15


def test_a_photograph_beats_its_unfolding():
    T = astronaut()[:256:4, 100:356:4].astype(float)
    M = hidden(T, 0.3)
    filled = ff.tensor_completion(M).to_dense()
    unfolded = ff.matrix_completion(M.reshape(64, -1)).to_dense().reshape(T.shape)
    assert filled.min() >= 0
    assert error(filled, T) < 0.8 * error(unfolded, T)


def test_amounts_with_long_tails_are_modelled_by_their_logarithms():
    T = np.exp(planted((20, 20, 20), 2) / 2)
    fit = ff.tensor_completion(hidden(T, 0.3))
    assert (fit.power, fit.factors) == (0, None)
    assert error(fit.to_dense(), T) < 1e-6


def doubted(T, *rank):
    with pytest.warns(ff.ConvergenceWarning):
        fit = ff.tensor_completion(T, *rank)
    assert np.isfinite(fit.predict(*np.indices(T.shape), return_std=True)).all()
    return fit


NOISE = 0.1 * np.random.default_rng(5).normal(size=(14, 15, 16))


@pytest.mark.filterwarnings("ignore::factorflow.ConvergenceWarning")
@pytest.mark.parametrize(
    ("T", "mention"),
    [
        (planted(NOISE.shape, 2), "axis 1, slice 7"),
        (planted(NOISE.shape, 2) + NOISE, "slices without an entry (1)"),
        (field(NOISE.shape)[0], "slices without an entry (1)"),
    ],
)
def test_an_empty_slice_is_mentioned_and_has_wide_intervals(T, mention):
    M = hidden(T, 0.6)
    M[:, 7] = np.nan
    fit = ff.tensor_completion(M)
    low, high = fit.interval(np.arange(14)[:, None], 7, np.arange(16), level=0.99)
    assert mention in fit.message
    assert fit.converged == (fit.noise_std > 0)
    assert np.mean((low <= T[:, 7]) & (T[:, 7] <= high)) > 0.85


@pytest.mark.parametrize("T", [planted(NOISE.shape, 2) + NOISE, field(NOISE.shape)[0]])
def test_a_sentinel_is_a_gap(T):
    M = hidden(T, 0.6)
    M[3, 4, 5] = np.nan
    clean = ff.tensor_completion(M)
    M[3, 4, 5] = -999
    fit = ff.tensor_completion(M)
    assert M[clean.rejected].size == 0
    assert M[fit.rejected].tolist() == [-999]
    np.testing.assert_array_equal(fit.to_dense(), clean.to_dense())


def test_a_large_value_that_the_rest_predict_is_kept():
    factors = [np.r_[30, np.linspace(1, 2, n - 1)][:, None] for n in NOISE.shape]
    fit = ff.tensor_completion(product_of(factors) + NOISE / 100)
    assert fit.rejected[0].size == 0


def test_gaps_that_the_entries_leave_open_are_doubted():
    T = planted((16, 16, 16), 3)
    i, j, k = np.indices(T.shape)
    panels = np.where((i < 8) == (j < 8), T, np.nan)
    assert doubted(panels).reason == "groups"
    panels[0, 15, 0] = T[0, 15, 0]  # One entry cannot scale three components.
    assert doubted(panels).reason == "not_unique"
    assert doubted(np.where((k > 0) | (i + j == 0), T, np.nan)).reason == "undetermined"
    assert doubted(hidden(T, 0.05), 8).reason == "too_few"
    noise = np.random.default_rng(0).normal(size=T.shape)
    assert doubted(hidden(noise, 0.5)).reason in ("no_better_than_chance", "too_noisy")


def test_a_sparse_tensor_lists_its_entries_once():
    pytest.importorskip("scipy", "1.15")  # the first with more than two axes
    T = planted((9, 10, 11), 2)
    seen = ~np.isnan(hidden(T, 0.5))
    fit = ff.tensor_completion(sp.coo_array((T[seen], np.nonzero(seen)), T.shape))
    assert error(fit.to_dense(), T) < 1e-8
    with pytest.raises(ValueError, match=r"\(0, 1, 2\) twice"):
        ff.tensor_completion(sp.coo_array(([1, 2], ([0, 0], [1, 1], [2, 2])), (3, 3, 3)))


def test_every_form_of_the_data_gives_the_same_fit():
    T = planted((9, 10, 11), 2)
    seen = ~np.isnan(M := hidden(T, 0.5))
    for form, options in (
        (np.asfortranarray(M), {}),
        (np.ma.array(np.where(seen, T, 99), mask=~seen), {}),
        (np.where(seen, T, np.inf), {"observed": seen}),
    ):
        assert error(ff.tensor_completion(form, **options).to_dense(), T) < 1e-8
    for scale in (1e-200, 1e200):
        assert error(ff.tensor_completion(scale * M).to_dense() / scale, T) < 1e-8
    single = ff.tensor_completion(M.astype(np.float32))
    assert (single.rank, single.to_dense().dtype) == (2, np.float32)
    assert error(single.to_dense(), T) < 1e-5


@pytest.mark.filterwarnings("ignore::factorflow.ConvergenceWarning")
@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 1, 1), (1, 5, 2), (3, 3, 3)])
@pytest.mark.parametrize("fill", [np.zeros, np.ones, np.random.default_rng(0).random])
def test_tiny_and_constant_tensors(shape, fill):
    T = fill(shape)
    fit = ff.tensor_completion(T)
    assert np.isfinite(fit.interval(*np.indices(shape))).all()
    if fit.converged and np.ptp(T) == 0:
        assert np.allclose(fit.to_dense(), T)


@pytest.mark.parametrize("T", [planted((9, 10, 11), 2), field((9, 10, 11))[0]])
def test_labels_survive_and_a_saved_fit_answers_alike(T):
    coords = {"place": list("abcdefghi"), "year": 2000 + np.arange(10)}
    fit = ff.tensor_completion(xr.DataArray(hidden(T, 0.7), coords, ["place", "year", "hour"]))
    file = io.BytesIO()
    fit.save(file)
    again = ff.load(file)
    assert again.to_dense().identical(fit.to_dense())
    assert fit.predict("c", 2004, 5) == pytest.approx(fit.to_dense().loc["c", 2004, 5].item())
    assert again.interval("c", 2004, 5) == fit.interval("c", 2004, 5)
    with pytest.raises(ValueError, match="axis 1 has no label 1999"):
        fit.predict("c", [2000, 1999], 5)
    with pytest.raises(TypeError, match="each of 3 axes"):
        fit.predict("c", 2000)


def test_a_solve_may_end_at_any_point():
    M, seen = hidden(field((9, 10, 11))[0] ** 2, 0.5), []
    whole = ff.tensor_completion(M, callback=seen.append)
    assert [it.n_iter for it in seen] == list(range(1, whole.n_iter + 1))
    assert [len(factor) for factor in seen[0].factors] == [9, 10, 11]
    assert np.array_equal(seen[-1].x, whole.to_dense())
    assert np.array_equal(ff.tensor_completion(M).to_dense(), whole.to_dense())
    assert ff.tensor_completion(M, callback=lambda it: it.n_iter == 3).status == "stopped"
    for limit in range(0, whole.n_iter, 7):
        with pytest.warns(ff.ConvergenceWarning, match="max_iter"):
            fit = ff.tensor_completion(M, max_iter=limit)
        assert fit.n_iter == limit
        assert np.isfinite(fit.predict(*np.indices(M.shape), return_std=True)).all()


@pytest.mark.parametrize(
    ("T", "words"),
    [
        (np.ones((3, 3)), "use matrix_completion"),
        (np.ones((2, 2, 2), complex), "real numbers"),
        (np.full((2, 2, 2), np.nan), "no observed entry"),
        (np.full((2, 2, 2), np.inf), "infinity"),
    ],
)
def test_errors_name_the_cause(T, words):
    with pytest.raises((TypeError, ValueError), match=words):
        ff.tensor_completion(T)
