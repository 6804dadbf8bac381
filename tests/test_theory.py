"""Theory, diagnostics and plots."""

import factorflow as ff
import matplotlib.pyplot as plt
import numpy as np
import pytest
from factorflow import diagnostics, plot, theory
from factorflow.synthetic import normal
from scipy.stats import poisson


@pytest.mark.parametrize(("is_complex", "threshold"), [(False, 0.5), (True, 1.0)])
def test_the_optimal_preprocessing_reaches_the_published_threshold(is_complex, threshold):
    assert theory.phase_transition(theory.optimal_preprocess(), is_complex) == pytest.approx(
        threshold, rel=0.05
    )
    assert theory.phase_transition("mondelli-montanari", is_complex) == pytest.approx(
        threshold, rel=0.05
    )
    assert theory.phase_transition("identity", is_complex) == np.inf


def test_the_prediction_matches_simulation_for_counts(is_complex, rng):
    A, x, y = ff.synthetic.phase_retrieval(500, 5000, complex=is_complex)
    z = ff.spectral_estimate(
        A, intensity=rng.poisson(3 * y / y.mean()), preprocess="poisson", tol=1e-4
    ).x
    found = abs(np.vdot(z, x) / np.linalg.norm(z) / np.linalg.norm(x)) ** 2
    assert theory.spectral_cosine2("poisson", 10, is_complex, mean_count=3) == pytest.approx(
        found, abs=0.04
    )


def test_the_optimal_preprocessing_for_counts_has_a_closed_form(is_complex):
    counts = np.arange(12.0)
    found = theory.optimal_preprocess(
        lambda y, power: poisson.pmf(np.round(3 * y), 3 * power), is_complex
    )(counts / 3)
    assert np.allclose(found, (counts - 3) / (counts + (1 if is_complex else 0.5)), atol=1e-2)


def test_errors_are_blind_to_their_symmetry_alone(is_complex):
    X, Q = (
        normal((30, 3), complex=is_complex),
        np.linalg.qr(normal((3, 3), complex=is_complex, rng=1))[0],
    )
    versions = {
        "none": X,
        "sign": -X,
        "phase": X * (1j if is_complex else -1),
        "scale": 3 * X,
        "rotation": X @ Q,
    }
    for up_to, version in versions.items():
        assert diagnostics.relative_error(version, X, up_to) < 1e-14
    assert diagnostics.relative_error(3 * X, X) == pytest.approx(2)
    assert diagnostics.relative_error(X @ Q, X, "scale") > 0.1


@pytest.mark.parametrize(
    ("norm", "expected"),
    [("frobenius", 5 / 200**0.5), ("spectral", 0.4), ("row", 0.4), ("entry", 0.4)],
)
def test_norms(norm, expected):
    assert diagnostics.relative_error(
        np.diag([13, 14]), 10 * np.eye(2), norm=norm
    ) == pytest.approx(expected)


def test_incoherence_runs_from_flat_to_spiked():
    assert diagnostics.incoherence(np.ones((20, 1))) == pytest.approx(1)
    assert diagnostics.incoherence(np.eye(20, 2) * [1, 5]) == pytest.approx(10)


def test_curvature_matches_the_explicit_hessian():
    A, x, y = ff.synthetic.phase_retrieval(30, 300)
    for point, kind in ((x, "minimum"), (0 * x, "strict saddle"), (2 * x, "not critical")):
        values = np.linalg.eigvalsh(A.T @ ((3 * (A @ point) ** 2 - y)[:, None] * A) / 300)
        found = diagnostics.phase_curvature(A, y, point)
        assert (found.smallest, found.largest, found.kind) == (
            pytest.approx(values[0], rel=1e-5),
            pytest.approx(values[-1], rel=1e-5),
            kind,
        )


def test_each_plot_draws_on_the_axes_given(problem, planted):
    fit = ff.phase_retrieval(problem.A, intensity=problem.intensity)
    M = ff.synthetic.hide_entries(planted(40, 36, 1), 0.2)
    figure, axes = plt.subplots(1, 5)
    assert np.array_equal(
        plot.convergence({"auto": fit}, axes[0]).lines[0].get_ydata(), fit.history
    )
    assert plot.complex_image(fit.x.reshape(6, 10), axes[1]).images[0].get_array().shape == (
        6,
        10,
        3,
    )
    assert plot.completion(M, ff.matrix_completion(M), axes[2]).images[0].get_array().shape == (
        40,
        73,
    )
    assert plot.separation(video := M.reshape(40, 6, 6), ff.robust_pca(video), 3, axes[3]).images[
        0
    ].get_array().shape == (6, 20)
    assert plot.success_rate([1, 2], [0, 1], axes[4]) is axes[4]
    plt.close(figure)
