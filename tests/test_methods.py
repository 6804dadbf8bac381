"""The named methods, step for step against plain NumPy."""

import factorflow as ff
import numpy as np
import pytest
import reference
from factorflow.diagnostics import trajectory
from factorflow.synthetic import add_outliers, hide_entries, low_rank, normal
from reference import difference, phase_difference

PHASE = ["wf", "twf", "median-twf", "rwf", "median-rwf", "taf", "raf", "gs"]


def unit_problem(is_complex, n=50):
    A, x, _ = ff.synthetic.phase_retrieval(n, 10 * n, complex=is_complex)
    A /= np.sqrt(np.mean(abs(A) ** 2))
    return A, x, abs(A @ x) ** 2


def iterates(solver, *args, steps=5, **options):
    seen = []
    solver(*args, **options, callback=lambda it: seen.append(it) or len(seen) == steps)
    assert len(seen) == steps
    return seen


@pytest.mark.parametrize("name", [*PHASE, "sparta"])
def test_phase_steps(name, is_complex):
    A, x, y = unit_problem(is_complex)
    z, sparsity = x + 0.3 * x[::-1], 30 if name == "sparta" else 50
    path = trajectory(
        ff.phase_retrieval,
        A,
        intensity=y,
        method=name,
        init=z,
        max_iter=4,
        sparsity=sparsity if name == "sparta" else None,
    )
    z = reference.keep_largest(z, sparsity)
    assert len(path) >= 2
    for found in path:
        z = reference.keep_largest(reference.phase_step(name, A, y, z), sparsity)
        assert difference(found, z) < 1e-10


@pytest.mark.parametrize("name", ["wf", "twf", "median-rwf", "raf", "gs"])
def test_phase_steps_on_masks(name):
    masks = ff.synthetic.octanary_masks(8, (16,))
    masks /= np.sqrt(np.mean(abs(masks) ** 2))
    A, x = (
        np.vstack([np.fft.fft(np.diag(mask), axis=0) for mask in masks]),
        normal(16, complex=True),
    )
    y, z = abs(A @ x) ** 2, x + 0.3 * x[::-1]
    for found in trajectory(
        ff.phase_retrieval,
        ff.CodedDiffraction(masks),
        intensity=y.reshape(8, 16),
        method=name,
        init=z,
        max_iter=3,
    ):
        z = reference.phase_step(name, A, y, z)
        assert difference(found, z) < 1e-10


def test_kaczmarz_projects_on_each_row_in_some_order(is_complex):
    import itertools

    A, x, y = ff.synthetic.phase_retrieval(3, 5, complex=is_complex)

    def sweep(order, z):
        for i in order:
            z = z - (A[i] @ z - np.sqrt(y[i]) * reference.sign(A[i] @ z)) * A[i].conj() / np.vdot(
                A[i], A[i]
            )
        return z

    found = iterates(ff.phase_retrieval, A, intensity=y, method="kaczmarz", init=x[::-1], steps=1)[
        0
    ].x
    assert (
        min(difference(found, sweep(order, x[::-1])) for order in itertools.permutations(range(5)))
        < 1e-12
    )


@pytest.mark.parametrize("name", [*PHASE, "kaczmarz", "perturbed-gd", "trust-region"])
def test_phase_methods_converge_at_any_scale(name, is_complex):
    A, x, y = unit_problem(is_complex)
    assert (
        phase_difference(ff.phase_retrieval(A * 1e-30, intensity=y, method=name).x, x * 1e30) < 1e-8
    )


@pytest.mark.parametrize("name", ["median-twf", "median-rwf"])
def test_median_methods_resist_outliers(name, is_complex):
    A, x, y = unit_problem(is_complex)
    fit = ff.phase_retrieval(
        A, intensity=np.where(np.arange(500) % 25 == 0, 40 * y.mean(), y), method=name
    )
    assert phase_difference(fit.x, x) < 1e-8
    assert fit.rejected.sum() == 20


@pytest.mark.parametrize(
    "method", ["trust-region", "perturbed-gd", ff.methods.PerturbedGD(momentum=0.7)]
)
def test_saddles_are_escaped(method, planted):
    A, x, y = unit_problem(False)
    assert (
        phase_difference(ff.phase_retrieval(A, intensity=y, method=method, init=0 * x).x, x) < 1e-8
    )
    M = np.diag([3.0, 2, 1, 0])
    saddle = np.array([[0], [np.sqrt(2)], [0], [0]])
    assert (
        difference(
            ff.low_rank_approximation(M, 1, psd=True, method=method, init=saddle).to_dense(),
            np.diag([3.0, 0, 0, 0]),
        )
        < 1e-5
    )
    L = planted(60, 50, 2)
    assert (
        difference(
            ff.matrix_completion(
                hide_entries(L, 0.4), 2, method=method, init=(np.zeros((60, 2)), np.zeros((50, 2)))
            ).to_dense(),
            L,
        )
        < 1e-7
    )


def test_plain_descent_says_when_it_is_at_a_saddle():
    with pytest.warns(ff.ConvergenceWarning, match="saddle"):
        ff.low_rank_approximation(
            np.diag([3.0, 2, 1]), 1, psd=True, method="gd", init=np.array([[0], [np.sqrt(2)], [0]])
        )


@pytest.mark.parametrize("complex", [False, True])
def test_wirtinger_flow_recovers_from_a_start_that_leans_on_one_row(complex):
    A, x, y = ff.synthetic.phase_retrieval(300, 3000, complex=complex)
    row = A[0].conj() / np.linalg.norm(A[0])
    start = 0.6 * x + 0.8 * np.linalg.norm(x) * row
    with pytest.warns(ff.ConvergenceWarning):
        ff.phase_retrieval(
            A, intensity=y, method=ff.methods.WF(step=0.1 + 0.1 * complex), init=start
        )
    fit = ff.phase_retrieval(A, intensity=y, method="wf", init=start)
    assert ff.diagnostics.relative_error(fit.x, x) < 1e-8


def test_a_step_too_long_diverges_to_a_finite_answer(problem):
    with pytest.warns(ff.ConvergenceWarning, match="diverged"):
        assert np.isfinite(
            ff.phase_retrieval(
                problem.A, intensity=problem.intensity, method=ff.methods.WF(step=50)
            ).x
        ).all()


def test_a_method_that_needs_rows_is_refused_by_name():
    operator, _, y = ff.synthetic.coded_diffraction(np.ones(8), 8)
    with pytest.raises(ValueError, match="kaczmarz"):
        ff.phase_retrieval(operator, intensity=y, method="kaczmarz")


@pytest.mark.parametrize("eigensolver", ["lanczos", "power"])
@pytest.mark.parametrize(
    "name",
    ["identity", "trim", "median", "subset", "mondelli-montanari", "optimal", "poisson", np.tanh],
)
def test_spectral_estimate_is_the_top_eigenvector(name, eigensolver, problem, is_complex):
    A, _, raw = problem
    y, by_median = raw / raw.mean(), raw / np.median(raw) * (np.log(2) if is_complex else 0.455)
    weights = {
        "identity": y,
        "trim": y * (y <= 9),
        "median": by_median * (by_median <= 9),
        "subset": y >= np.sort(y)[-80],
        "mondelli-montanari": (y - 1) / (y + np.sqrt(8 if is_complex else 16) - 1),
        "optimal": 1 - 1 / np.maximum(y, 1 / 11),
        "poisson": (raw - raw.mean()) / (raw + (1 if is_complex else 0.5)),
        np.tanh: np.tanh(y),
    }[name]
    expected = np.linalg.eigh(A.conj().T @ (weights[:, None] * A))[1][:, -1] * np.sqrt(
        raw.mean() / np.mean(abs(A) ** 2)
    )
    assert (
        phase_difference(
            ff.spectral_estimate(A, intensity=raw, preprocess=name, eigensolver=eigensolver).x,
            expected,
        )
        < 1e-6
    )


@pytest.mark.parametrize("name", ["gd", "regularized-gd", "projected-gd", "scaled-gd", "als"])
def test_completion_steps(name, is_complex, planted):
    M = hide_entries(planted(50, 40, 3, complex=is_complex), 0.4)
    seen, Y = ~np.isnan(M), np.nan_to_num(M)
    left, right = (
        factor * np.geomspace(0.3, 2, len(factor))[:, None]
        for factor in low_rank(50, 40, 3, complex=is_complex, rng=5)
    )
    method = {
        "regularized-gd": ff.methods.RegularizedGD(incoherence=1, weight=0.1),
        "projected-gd": ff.methods.ProjectedGD(incoherence=1),
    }.get(name, name)
    step, limits = (
        0.2 / np.linalg.norm(Y / seen.mean(), 2),
        [np.linalg.norm(f) / np.sqrt(len(f)) for f in (left, right)],
    )
    for found in iterates(ff.matrix_completion, M, 3, method=method, init=(left, right), steps=3):
        error = seen * (left @ right.conj().T - Y) / seen.mean()
        norms = [np.linalg.norm(f, axis=1, keepdims=True) for f in (left, right)]
        if name == "als":
            left = np.array(
                [
                    np.linalg.lstsq(right[s].conj(), y[s], rcond=None)[0]
                    for s, y in zip(seen, Y, strict=True)
                ]
            )
            right = np.array(
                [
                    np.linalg.lstsq(left[s], y[s], rcond=None)[0]
                    for s, y in zip(seen.T, Y.T, strict=True)
                ]
            ).conj()
        elif name == "scaled-gd":
            left, right = (
                a - 0.5 * e @ b @ np.linalg.inv(b.conj().T @ b)
                for a, b, e in ((left, right, error), (right, left, error.conj().T))
            )
        else:
            moved = reference.balanced_step(left, right, error, step)
            if name == "regularized-gd":
                moved = [
                    m - step * 0.4 * np.maximum(n - limit, 0) ** 3 * f / n
                    for m, f, n, limit in zip(moved, (left, right), norms, limits, strict=True)
                ]
            if name == "projected-gd":
                moved = [
                    m * np.minimum(1, limit / np.linalg.norm(m, axis=1, keepdims=True))
                    for m, limit in zip(moved, limits, strict=True)
                ]
            left, right = moved
        assert difference(found.left @ found.right.conj().T, left @ right.conj().T) < 1e-6


@pytest.mark.parametrize("psd", [False, True])
@pytest.mark.parametrize(
    "name", ["gd", "regularized-gd", "projected-gd", "scaled-gd", "als", "trust-region"]
)
def test_completion_methods_converge(name, psd, is_complex):
    U, V = low_rank(80, 80, 2, complex=is_complex)
    L = U @ (U if psd else V).conj().T
    assert (
        difference(
            ff.matrix_completion(
                hide_entries(L, 0.5, symmetric=psd), 2, psd=psd, method=name
            ).to_dense(),
            L,
        )
        < 1e-8
    )


def test_robust_descent_steps_and_converges(planted):
    L = planted(90, 70, 2)
    M = add_outliers(L, 0.03, 20)
    left, right = low_rank(90, 70, 2, rng=5)
    step = 0.5 / np.linalg.norm(M - reference.hard_threshold(M, 0.16), 2)
    for found in iterates(
        ff.robust_pca, M, 2, outlier_fraction=0.08, method="gd", init=(left, right), steps=3
    ):
        residual = M - left @ right.T
        left, right = reference.balanced_step(
            left, right, reference.hard_threshold(residual, 0.16) - residual, step
        )
        assert difference(found.left @ found.right.T, left @ right.T) < 1e-6
    for data in (M, hide_entries(M, 0.3, rng=1)):
        assert (
            difference(ff.robust_pca(data, 2, outlier_fraction=0.08, method="gd").to_dense(), L)
            < 1e-8
        )


def test_quadratic_sampling_steps(is_complex):
    A, X = unit_problem(is_complex, 20)[0], low_rank(20, 20, 2, complex=is_complex)[0] / np.sqrt(20)
    y, Z = (abs(A @ X) ** 2).sum(1), X + 0.3 * X[::-1]
    for found in trajectory(ff.quadratic_sampling, A, y, 2, method="gd", init=Z, max_iter=3):
        Z = Z - 0.03 * 2 / y.sum() * A.conj().T @ (
            ((abs(A @ Z) ** 2).sum(1) - y)[:, None] * (A @ Z)
        )
        assert difference(found, Z) < 1e-10
