"""Quadratic sampling, sensing, deconvolution and single-index models."""

import factorflow as ff
import numpy as np
import pytest
from factorflow.synthetic import low_rank, normal
from reference import difference, phase_difference
from scipy.optimize import least_squares
from scipy.sparse.linalg import aslinearoperator
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, PoissonRegressor


@pytest.mark.parametrize("method", ["auto", "gd", "perturbed-gd", "trust-region"])
def test_quadratic_sampling(method, is_complex):
    A, X = normal((900, 25), complex=is_complex), normal((25, 3), complex=is_complex, rng=1)
    Z = ff.quadratic_sampling(A, (abs(A @ X) ** 2).sum(1), 3, method=method).x
    assert difference(Z @ Z.conj().T, X @ X.conj().T) < 1e-8


@pytest.mark.parametrize("psd", [False, True])
@pytest.mark.parametrize("method", ["auto", "gd", "scaled-gd", "trust-region"])
def test_sensing(method, psd, is_complex):
    U, V = low_rank(16, 16 if psd else 12, 2, condition=2, complex=is_complex)
    M = U @ (U if psd else V).conj().T
    A = normal((500, *M.shape), complex=is_complex, rng=1)
    assert (
        difference(
            ff.matrix_sensing(A, np.tensordot(A, M), 2, psd=psd, method=method).to_dense(), M
        )
        < 1e-8
    )


@pytest.mark.parametrize(("condition", "rank", "order"), [(1e4, 3, "C"), (1, 3, "F"), (1, 4, "C")])
def test_sensing_whatever_the_conditioning_or_a_rank_too_high(condition, rank, order, planted):
    M, A = (
        planted(20, 15, 3, condition=condition),
        np.asarray(normal((500, 20, 15), rng=1), order=order),
    )
    assert difference(ff.matrix_sensing(A, np.tensordot(A, M), rank).to_dense(), M) < 1e-8


def test_noisy_sensing_has_calibrated_error_bars(planted):
    M, A = planted(30, 30, 2), 3 * normal((900, 30, 30), rng=1)
    fit = ff.matrix_sensing(A, np.tensordot(A, M) + 2 * normal(900, rng=2), 2)
    value, std = fit.predict(np.arange(30)[:, None], np.arange(30), return_std=True)
    assert fit.noise_std == pytest.approx(2, rel=0.1)
    assert np.mean(((value - M) / std) ** 2) == pytest.approx(1, abs=0.4)


def convolution(A, B, is_complex):
    x, h = (
        normal(A.shape[1], complex=is_complex, rng=2),
        normal(B.shape[1], complex=is_complex, rng=3),
    )
    y = np.fft.ifft(np.fft.fft(A @ x) * np.fft.fft(B @ h))
    return y if is_complex else y.real, np.outer(x, h)


@pytest.mark.parametrize("method", ["auto", "gd"])
@pytest.mark.parametrize("filter_form", [lambda B: 12, np.asarray, aslinearoperator])
def test_deconvolution(method, filter_form, is_complex):
    A, B = normal((401, 20), complex=is_complex), np.eye(401, 12)
    y, outer = convolution(A, B, is_complex)
    fit = ff.blind_deconvolution(A, filter_form(B), y, method=method)
    assert difference(np.outer(fit.x, fit.h), outer) < 1e-8
    assert (np.linalg.norm(fit.h), fit.x.dtype) == (pytest.approx(1), A.dtype)


def test_deconvolution_with_uneven_columns_and_gaps(is_complex):
    A, B = normal((400, 20)) * np.geomspace(1e3, 1, 20), normal((400, 12), rng=1) + 2
    y, outer = convolution(A, B, is_complex)
    fit = ff.blind_deconvolution(A, B, y, observed=np.arange(400) % 9 > 0)
    assert difference(np.outer(fit.x, fit.h), outer) < 1e-6


def test_too_few_measurements_are_ambiguous(planted):
    with pytest.warns(ff.ConvergenceWarning, match="cannot determine"):
        ff.matrix_sensing(A := normal((40, 20, 15)), np.tensordot(A, planted(20, 15, 2)), 2)
    with pytest.warns(ff.ConvergenceWarning, match="cannot determine"):
        ff.blind_deconvolution(A := np.eye(100, 8), 6, convolution(A, np.eye(100, 6), False)[0])
    with pytest.warns(ff.ConvergenceWarning, match="cannot determine"):
        ff.quadratic_sampling(A := normal((30, 20)), (A[:, :2] ** 2).sum(1), 2)


LINKS = {"identity": lambda u: u, "logistic": expit, "exp": np.exp}


@pytest.mark.parametrize("method", ["auto", "gd"])
@pytest.mark.parametrize("link", LINKS)
def test_single_index_minimises_the_squared_loss(link, method):
    A, x = normal((800, 8)), 0.2 * normal(8, rng=1)
    assert difference(ff.single_index(A, LINKS[link](A @ x), link, method=method).x, x) < 1e-8
    y = LINKS[link](A @ x) + 0.1 * normal(800, rng=2)
    best, fit = (
        least_squares(lambda z: LINKS[link](A @ z) - y, x).x,
        ff.single_index(A, y, link, method=method),
    )
    assert difference(fit.x, best) < 0.05 * difference(best, x)
    assert 0.3 < difference(fit.x, x) / fit.error_estimate < 2


def test_likelihoods_match_scikit_learn_on_unscaled_features(rng):
    A, x = np.c_[normal((3000, 5)) + 2, np.ones(3000)], 0.3 * normal(6, rng=1)
    x[
        0
    ] = -0.5  # In these units it is nearly all of the answer, so it must stand clear of the noise.
    units = np.geomspace(1e-3, 1e3, 6)
    for link, noise, y, peer in (
        (
            "logistic",
            "bernoulli",
            rng.random(3000) < expit(A @ x),
            LogisticRegression(C=1e12, fit_intercept=False, tol=1e-10),
        ),
        (
            "exp",
            "poisson",
            rng.poisson(np.exp(A @ x)),
            PoissonRegressor(alpha=0, fit_intercept=False, tol=1e-10),
        ),
    ):
        best = peer.fit(A, y).coef_.ravel()
        assert difference(
            ff.single_index(A * units, y, link, noise=noise).x * units, best
        ) < 0.1 * difference(best, x)


def test_counts_under_the_identity_link(rng):
    A, x = rng.random((2000, 6)), 1 + 5 * rng.random(6)
    y = rng.poisson(A @ x)
    fit = ff.single_index(A, y, "identity", noise="poisson")
    assert abs(A.T @ (y / (A @ fit.x) - 1)).max() < 0.02 * abs(A.T @ (y / (A @ x) - 1)).max()


@pytest.mark.parametrize(
    "link",
    [
        (np.tanh, lambda u: np.cosh(u) ** -2),
        (np.square, lambda u: 2 * u),
        (lambda u: u + np.sin(2 * u), lambda u: 1 + 2 * np.cos(2 * u)),
    ],
)
def test_the_users_own_link(link):
    A, x = normal((600, 20)), 0.25 * normal(20, rng=1)
    assert phase_difference(ff.single_index(A, link[0](A @ x), link).x, x) < 1e-8


def test_single_index_says_why_it_cannot_answer():
    A, x = normal((200, 5)), normal(5, rng=1)
    with pytest.warns(ff.ConvergenceWarning, match="separates"):
        ff.single_index(A, A @ x > 0, noise="bernoulli")
    with pytest.warns(ff.ConvergenceWarning, match="dependent columns"):
        ff.single_index(np.c_[A, A[:, 0]], A @ x, "identity")
    with pytest.raises(ValueError, match="derivative"):
        ff.single_index(A, A @ x, (np.tanh, np.cos))
    with pytest.raises(ValueError, match="from 0 to 1"):
        ff.single_index(A, A @ x, noise="bernoulli")


def test_a_matrix_beyond_the_range_of_its_type_is_refused():
    with pytest.raises(ValueError, match="range of single precision"):
        ff.matrix_sensing(np.ones((3, 1, 1), "float32"), np.full(3, 1e59), 1)
