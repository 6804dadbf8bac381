"""Implicit feedback, against its loss written out in plain NumPy."""

import io

import factorflow as ff
import numpy as np
import pytest
import scipy.sparse as sp

SETTINGS = {"regularization": 3.0, "confidence": 2.5}


def plays(users=150, items=90, tastes=4, each=15, seed=0):
    """Poisson counts from a few tastes, and a second, independent draw of them."""
    rng = np.random.default_rng(seed)
    rates = rng.gamma(0.3, 1, (users, tastes)) @ rng.gamma(0.3, 1, (tastes, items))
    return rng.poisson(rates * each / rates.sum(1).mean(), (2, users, items)).astype(float)


def weights(counts, confidence, exponent=1.0):
    return np.where(counts > 0, confidence * counts**exponent, 1)


def loss(counts, left, right, regularization, **weighting):
    misfit = weights(counts, **weighting) * ((counts > 0) - left @ right.T) ** 2
    return misfit.sum() + regularization * ((left**2).sum() + (right**2).sum())


def best_rows(counts, right, regularization, **weighting):
    c = weights(counts, **weighting)
    systems = np.einsum("ij,ja,jb->iab", c, right, right) + regularization * np.eye(right.shape[1])
    return np.linalg.solve(systems, ((c * (counts > 0)) @ right)[..., None])[..., 0]


def hit_rate(top, later):
    return np.take_along_axis(later > 0, top, 1).mean()


@pytest.mark.parametrize("rank", [1, 5, 16, 17, 50, 70])
def test_the_loss_is_as_low_as_that_of_exact_alternation(rank):
    counts = plays()[0]
    fit = ff.implicit_feedback(sp.csr_array(counts), rank, **SETTINGS, tol=1e-6)
    right = np.random.default_rng(0).normal(size=(90, rank))
    for _ in range(12):
        left = best_rows(counts, right, **SETTINGS)
        right = best_rows(counts.T, left, **SETTINGS)
    found = loss(counts, fit.left, fit.right, **SETTINGS)
    assert fit.converged
    assert fit.left.shape == (150, rank)
    assert found <= 1.001 * loss(counts, left, right, **SETTINGS)
    assert fit.residual**2 == pytest.approx(found / (2.5 * counts.sum()), rel=1e-3)
    assert (np.diff(fit.history) < 1e-5).all()


@pytest.mark.parametrize("exponent", [1.0, 0.3, 0.0])
def test_new_users_minimise_the_loss(exponent):
    counts, later = plays()
    later[3] = 0
    fit = ff.implicit_feedback(counts, 40, regularization=9, confidence=0.8, exponent=exponent)
    new = fit.fold_in(sp.coo_array(later))
    wanted = best_rows(later, fit.right.astype(float), 9, confidence=0.8, exponent=exponent)
    assert np.allclose(new.left, wanted, atol=1e-4)
    assert hit_rate(new.top(np.arange(150), 5)[0], later) == 0
    assert not fit.fold_in(np.zeros(90)).left.any()


def test_chosen_settings_rank_as_well_as_the_best_of_a_grid_and_can_be_given_back():
    counts, later = plays(600, 200, tastes=10)
    counts *= np.random.default_rng(1).lognormal(0, 2, counts.shape)
    users = np.arange(600)

    def quality(*rank, **settings):
        return hit_rate(ff.implicit_feedback(counts, *rank, **settings).top(users, 10)[0], later)

    grid = [
        quality(16, regularization=c * share, confidence=c, exponent=exponent)
        for c in (1, 4)
        for share in (1, 3, 9)
        for exponent in (0, 1)
    ]
    assert quality() > 0.96 * max(grid)
    fit = ff.implicit_feedback(counts)
    settings = {name: getattr(fit, name) for name in ("regularization", "confidence", "exponent")}
    found = loss(counts, fit.left, fit.right, **settings)
    again = ff.implicit_feedback(counts, fit.rank, **settings)
    assert found == pytest.approx(loss(counts, again.left, again.right, **settings), rel=0.01)


@pytest.mark.parametrize("given", [{"rank": 7}, {"regularization": 5.0}, {"confidence": 3.0}])
def test_a_given_setting_is_kept(given):
    fit = ff.implicit_feedback(plays()[0], **given)
    assert fit.converged
    assert all(getattr(fit, name) == value for name, value in given.items())


def test_every_form_and_scale_of_the_clicks_gives_the_same_fit():
    counts = plays()[0]
    counts[~counts.any(1), 0] = counts[0, ~counts.any(0)] = 1
    i, j = np.nonzero(counts)
    each = counts[i, j].astype(int)
    log = np.ones(each.sum()), (i.repeat(each), j.repeat(each))
    every_cell = counts.ravel(), np.indices(counts.shape).reshape(2, -1)
    wanted = ff.implicit_feedback(counts).to_dense()
    for form in (
        sp.csr_matrix(counts.astype(np.float32)),
        sp.coo_array(log),
        sp.coo_array(every_cell),
        ff.Entries(*log[1], log[0]),
        np.where(counts > 0, counts, np.nan),
        counts.astype(np.uint8),
        counts * 2.0**-200,
    ):
        assert np.allclose(ff.implicit_feedback(form).to_dense(), wanted, atol=1e-4)


def test_labels_strangers_and_saving():
    counts = plays()[0]
    i, j = np.nonzero(counts)
    fit = ff.implicit_feedback(ff.Entries([f"u{k}" for k in i], 1000 + j, counts[i, j]))
    file = io.BytesIO()
    fit.save(file)
    for one in (fit, ff.load(file)):
        items, scores = one.top([f"u{i[0]}", "stranger"], 4)
        assert not counts[i[0], items[0] - 1000].any()
        assert np.allclose(scores[0], fit.predict(f"u{i[0]}", items[0]), atol=1e-6)
        assert (counts > 0).sum(0)[items[1] - 1000].min() > np.median((counts > 0).sum(0))
        new = one.fold_in(ff.Entries(["new"] * 2, [1000 + j[0], 5], [1, 1]))
        assert 1000 + j[0] not in new.top("new", 20)[0]
    with pytest.raises(TypeError, match="no error bars"):
        fit.predict("u1", 1001, return_std=True)


def test_a_user_without_clicks_gets_popular_items():
    counts = plays()[0]
    counts[0] = 0
    popularity = (counts > 0).sum(0)
    assert popularity[ff.implicit_feedback(counts).top(0, 5)[0]].min() > np.median(popularity)


@pytest.mark.parametrize(
    ("clicks", "settings"),
    [
        (np.random.default_rng(0).random((300, 200)) < 0.05, {}),
        (np.eye(30), {}),
        (np.ones((1, 1)), {}),
        (np.ones((20, 10)), {}),
        (plays()[0], {"rank": 4, "regularization": 1e6, "confidence": 1}),
    ],
)
def test_clicks_that_predict_nothing_are_not_converged(clicks, settings):
    with pytest.warns(ff.ConvergenceWarning):
        fit = ff.implicit_feedback(clicks, **settings)
    assert fit.reason == "no_better_than_chance"
    assert np.isfinite(fit.to_dense()).all()


def test_the_controls():
    counts, seen = plays()[0], []
    fit = ff.implicit_feedback(counts, callback=lambda it: seen.append(it) or it.n_iter == 3)
    assert (fit.status, fit.n_iter, len(seen[-1].left)) == ("stopped", 3, 150)
    for limit in (0, 1, 7):
        with pytest.warns(ff.ConvergenceWarning, match="max_iter"):
            assert ff.implicit_feedback(counts, max_iter=limit).n_iter == limit
    first, second = (ff.implicit_feedback(counts, rng=4, threads=2) for _ in range(2))
    assert np.array_equal(first.left, second.left)


@pytest.mark.parametrize(
    ("clicks", "settings", "words"),
    [
        (-np.eye(3), {}, "0 or more"),
        (np.zeros((3, 3)), {}, "no positive count"),
        (np.diag([1, np.inf]), {}, "infinity"),
        (1j * np.eye(3), {}, "real counts"),
        (np.eye(3), {"rank": 4}, "rank is 4"),
        (np.eye(3), {"confidence": 0}, "positive"),
        (1e9 * np.eye(3), {"confidence": 1}, "lower confidence"),
    ],
)
def test_errors_name_the_cause(clicks, settings, words):
    with pytest.raises((TypeError, ValueError), match=words):
        ff.implicit_feedback(clicks, **settings)


def test_completion_sends_clicks_here_unless_a_constant_is_meant():
    clicks = sp.csr_array((np.random.default_rng(0).random((40, 30)) < 0.4).astype(float))
    with pytest.raises(ValueError, match="implicit_feedback"):
        ff.matrix_completion(clicks)
    assert np.allclose(ff.matrix_completion(clicks, rank=1).to_dense(), 1)
