"""Robust PCA where outliers and signal are not scattered at random, and its verdicts."""

import pickle
import tracemalloc

import dask.array as da
import factorflow as ff
import numpy as np
import pytest
import scipy.sparse as sp
from factorflow.synthetic import add_outliers, hide_entries, normal
from reference import difference
from skimage.data import camera
from sklearn.datasets import load_wine


def rms(values):
    return np.sqrt(np.mean(abs(values) ** 2))


def doubted(*arguments, **options):
    with pytest.warns(ff.ConvergenceWarning):
        return ff.robust_pca(*arguments, **options)


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_a_fit_owns_its_data(gaps, planted):
    L = planted(60, 50, 2)
    M = hide_entries(add_outliers(L, 0.05, 20), gaps, rng=1)
    expected, seen = np.nan_to_num(M - L), ~np.isnan(M)
    fit = ff.robust_pca(M[:50])
    new = fit.fold_in(M[50:])
    M[:] = 0
    assert difference(sp.vstack([fit.outliers, new.outliers]).toarray(), expected) < 1e-8
    assert seen[0, fit.top(0, 3)[0]].tolist() == [gaps == 0] * 3


@pytest.mark.parametrize(
    ("speed", "width", "shade", "flicker"), [(0.4, 10, 240, 0), (0.4, 17, 5, 0), (0, 20, 250, 0.1)]
)
def test_foreground_stays_foreground_however_slowly_it_moves(speed, width, shade, flicker):
    light = 1 + flicker * np.sin(np.arange(100) / 7)
    background = light[:, None, None] * (camera()[::10, ::10] / 2 + 50)
    frames = background + 2 * normal(background.shape)
    for t in range(100 if speed else 40):
        frames[t, 10:40, int(speed * t) :][:, :width] = shade
    frames = frames.round().astype(np.uint8)
    assert rms(ff.robust_pca(frames).to_dense() - background) < 1
    flat = np.asfortranarray(frames.reshape(100, -1))
    assert rms(ff.robust_pca(flat, video=True).to_dense() - background.reshape(100, -1)) < 1


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("share", [0.25, 0.5])
def test_sparse_factors_are_signal(share, noise, rng):
    U, V = (rng.normal(size=(n, 2)) * (rng.random((n, 2)) < share) for n in (240, 160))
    fit = ff.robust_pca(add_outliers(U @ V.T + noise * normal((240, 160), rng=1), 0.03, 20))
    assert difference(fit.to_dense(), U @ V.T) < max(2 * noise, 1e-8)
    new = fit.fold_in(add_outliers(U @ V.T, 0.03, 20, rng=2))
    assert difference(new.to_dense(), U @ V.T) < max(2 * noise, 1e-6)


def test_a_patch_is_signal_in_a_matrix_and_foreground_in_a_video(planted):
    L, patch = planted(100, 120, 2), np.pad(np.full((20, 25), 30.0), ((5, 75), (5, 90)))
    assert difference(ff.robust_pca(L + patch).to_dense(), L + patch) < 1e-8
    assert difference(ff.robust_pca(L + patch, video=True).to_dense(), L) < 1e-8


def test_a_patch_of_junk_is_outliers(planted):
    L = planted(150, 120, 2)
    junk = np.pad(30 * normal((25, 20), rng=3), ((5, 120), (5, 95)))
    assert difference(ff.robust_pca(L + junk).to_dense(), L) < 1e-8


@pytest.mark.parametrize("step", [1, 0.37])
@pytest.mark.parametrize("mean", [0.15, 0.6])
def test_low_counts_are_signal(mean, step, rng):
    L = mean * rng.gamma(2, 0.5, (500, 2)) @ rng.gamma(2, 0.25, (2, 300))
    counts = rng.poisson(L)
    u, s, vh = np.linalg.svd(counts, full_matrices=False)
    fit = ff.robust_pca(step * (counts + 50 * (rng.random(L.shape) < 0.01)))
    assert difference(fit.to_dense() / step, L) < 1.3 * difference(u[:, :2] * s[:2] @ vh[:2], L)


@pytest.mark.parametrize(
    "form", [lambda M: da.from_array(M, (70, -1)), lambda M: M.reshape(200, 8, 5), sp.csr_array]
)
def test_units_in_every_form(form, is_complex, planted):
    L, unit = planted(200, 40, 2, complex=is_complex), np.geomspace(1e-3, 1e3, 40)
    M = add_outliers(L, 0.04, 20)
    fit = ff.robust_pca(form(M * unit))
    assert difference(fit.to_dense().reshape(L.shape) / unit, L) < 1e-8
    assert difference(fit.outliers.toarray() / unit, M - L) < 1e-8


def test_a_sparse_array_is_not_made_dense():
    block = np.outer(np.arange(1.0, 41), np.arange(1.0, 31))
    M = sp.block_diag([block, sp.coo_array((1500, 1500))], "coo")
    tracemalloc.start()
    fit = ff.robust_pca(M)
    new = fit.fold_in(M.tocsr()[:600])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6
    assert difference(fit.to_dense(), M.toarray()) < 1e-8
    assert difference(new.to_dense(), M.toarray()[:600]) < 1e-6


@pytest.mark.parametrize(
    "spoil", [lambda chunk: chunk * 1j, lambda chunk: chunk[1:], lambda chunk: chunk[:, 1:], list]
)
def test_dask_chunks_that_are_not_as_declared(spoil, planted):
    M = da.from_array(planted(40, 30, 2), (20, -1)).map_blocks(spoil, meta=np.empty((0, 0)))
    with pytest.raises((TypeError, ValueError), match="a chunk of M"):
        ff.robust_pca(M)


def test_queries_and_replies_are_checked_by_the_core():
    core, queries = ff._core, []
    settings = ff._base.controls.Settings()
    source = core.ResidualSource.observed(core.Observations.dense(normal((5, 4)), None))

    def half(query):
        queries.append(pickle.loads(pickle.dumps(query)))
        return [pickle.loads(pickle.dumps(source.answer(query.for_rows(0, 5), settings)))]

    remote = core.ResidualSource.remote((10, 4), False, False, False, half)
    with pytest.raises(ValueError, match="the rows of its array"):
        core.separate(remote, core.MatrixRequest(), False, settings)
    with pytest.raises(ValueError, match="the shape and type"):
        source.answer(queries[0], settings)


@pytest.mark.parametrize("order", "CF")
def test_a_table_is_repaired_almost_as_well_as_if_its_covariance_were_known(order, rng):
    covariance = 0.85 ** abs(np.subtract.outer(np.arange(10), np.arange(10)))
    X = rng.multivariate_normal(np.zeros(10), covariance, 700)
    spoiled = np.zeros(X.shape, bool)
    spoiled[np.arange(0, 700, 3), rng.integers(10, size=234)] = True
    precision = np.linalg.inv(covariance)
    best = rms((X @ precision / precision.diagonal())[spoiled])
    unit = np.geomspace(1e-2, 1e3, 10)
    M = np.asarray((X + 5 * spoiled + 3) * unit, order=order)
    fit = ff.robust_pca(M[:500])
    for part, rows in ((fit, slice(500)), (fit.fold_in(M[500:]), slice(500, None))):
        value, std = part.predict(*np.indices(M[rows].shape), return_std=True)
        miss = (value / unit - 3 - X[rows])[spoiled[rows]]
        assert rms(miss) < 1.3 * best
        assert rms(miss / (std / unit)[spoiled[rows]]) == pytest.approx(1, abs=0.3)
        assert np.mean((part.outliers.toarray() != 0) != spoiled[rows]) < 0.005
        assert difference(value + part.outliers.toarray(), M[rows]) < 1e-8


def test_repairs_of_a_real_table_beat_the_median(rng):
    X = load_wine().data
    spoiled = rng.random(X.shape) < 0.03
    fit = ff.robust_pca(hide_entries(X + 6 * X.std(0) * spoiled, 0.05))
    ours, median = (rms(((x - X) / X.std(0))[spoiled]) for x in (fit.to_dense(), np.median(X, 0)))
    assert ours < 0.9 * median


def test_error_bars_follow_each_line(planted):
    L = planted(200, 150, 3)
    M = add_outliers(L + 0.05 * normal(L.shape, rng=1), 0.05, 20)
    M[:40, 20:] = np.nan
    M[40, 2:] = np.nan
    value, std = ff.robust_pca(M).predict(*np.indices(L.shape), return_std=True)
    for rows in (slice(40), slice(41, None)):
        assert rms((value - L)[rows] / std[rows]) == pytest.approx(1, abs=0.3)
    assert rms(std[40]) > 0.5 * rms(L)


def test_intervals_hold_new_measurements_in_lines_of_any_noise(planted):
    L, level = planted(300, 120, 3), np.geomspace(0.02, 0.1, 120)
    fit = ff.robust_pca(add_outliers(L + level * normal(L.shape, rng=1), 0.05, 20))
    low, high = fit.interval(*np.indices(L.shape), 0.9)
    again = L + level * normal(L.shape, rng=2)
    inside = (low <= again) & (again <= high)
    assert [inside[:, :30].mean(), inside[:, -30:].mean()] == pytest.approx([0.9, 0.9], abs=0.04)


def test_without_rejection_it_is_plain_pca(planted):
    M = planted(80, 60, 3) + 0.05 * normal((80, 60), rng=1)
    u, s, vh = np.linalg.svd(M, full_matrices=False)
    fit = ff.robust_pca(M, outlier_fraction=0)
    assert difference(fit.to_dense(), u[:, :3] * s[:3] @ vh[:3]) < 1e-3


def test_reasons(planted, rng):
    L = planted(200, 150, 4)
    M = add_outliers(L, 0.2, 20)
    assert doubted(normal((60, 50))).reason == "no_better_than_chance"
    assert doubted(M, outlier_fraction=0.02).reason == "too_many_outliers"
    assert doubted(M, 4, outlier_fraction=0.05, method="gd").reason == "outliers_in_misfit"
    assert doubted(L + 0.1 * normal(L.shape), noise_std=0).reason == "more_noise_than_declared"
    patch = np.pad(rng.uniform(10, 1000, (30, 30)), ((0, 170), (0, 120)))
    assert doubted(L + patch, 4).reason == "outliers_in_patch"
    L[5] = 20 * normal(150)
    lone = doubted(np.asfortranarray(L), 5, outlier_fraction=0)
    assert (lone.reason, lone.message[:6]) == ("component_of_one_line", "row 5 ")
    junk = doubted(L, 4)
    assert junk.reason == "line_of_outliers"
    assert "row 5 " in junk.message
