"""Phase retrieval with default settings."""

import factorflow as ff
import numpy as np
import pylops
import pytest
import scipy.sparse as sp
from factorflow.synthetic import normal
from reference import difference, phase_difference
from scipy.optimize import minimize
from scipy.sparse.linalg import LinearOperator, aslinearoperator
from skimage.data import camera

IMAGE = camera()[::8, ::8] / 255


def recovers(A, x, error=1e-8, **options):
    fit = ff.phase_retrieval(A, intensity=abs(A @ x) ** 2, **options)
    return fit.converged and phase_difference(fit.x, x) < error


def ambiguous(match, A, y, **options):
    with pytest.warns(ff.ConvergenceWarning, match=match):
        return ff.phase_retrieval(A, intensity=y, **options).status == "ambiguous"


def test_the_fit_describes_itself(problem):
    A, x, y = problem
    fit = ff.phase_retrieval(A, amplitude=np.sqrt(y))
    assert phase_difference(fit.x, x) < 1e-9
    assert fit.residual == pytest.approx(difference(abs(A @ fit.x), np.sqrt(y)), rel=0.01)
    assert (len(fit.history), fit.history[-1], fit.x.dtype) == (fit.n_iter, fit.residual, A.dtype)
    assert not fit.rejected.any()


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        sp.csc_array,
        aslinearoperator,
        lambda A: pylops.MatrixMult(A, dtype=A.dtype),
    ],
)
def test_every_form_of_matrix_gives_the_same_answer(problem, form):
    A, _, y = problem
    assert (
        difference(ff.phase_retrieval(form(A), intensity=y).x, ff.phase_retrieval(A, intensity=y).x)
        < 1e-8
    )


@pytest.mark.parametrize("init", ["spectral", "random"])
def test_starts(problem, init):
    assert recovers(problem.A, problem.x, init=init)


def test_single_precision(problem, is_complex):
    A = problem.A.astype("complex64" if is_complex else "float32")
    fit = ff.phase_retrieval(A, intensity=problem.intensity)
    assert fit.x.dtype == A.dtype
    assert phase_difference(fit.x, problem.x) < 1e-5


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_an_image_comes_back_real_and_positive(dtype):
    operator, x, y = ff.synthetic.coded_diffraction(IMAGE, 8)
    fit = ff.phase_retrieval(ff.CodedDiffraction(operator.masks.astype(dtype)), intensity=y)
    assert difference(fit.x, x) < (1e-5 if dtype == "complex64" else 1e-8)


def test_unlit_pixels_are_zero():
    masks = ff.synthetic.octanary_masks(8, IMAGE.shape) * (np.arange(64) > 5)
    operator = ff.CodedDiffraction(masks)
    assert (
        difference(
            ff.phase_retrieval(operator, intensity=abs(operator @ IMAGE) ** 2).x,
            IMAGE * (np.arange(64) > 5),
        )
        < 1e-8
    )


SPOILED = {
    "hot pixel": lambda y, rng: np.where(np.arange(y.size).reshape(y.shape) == 7, 1e300, y),
    "outliers": lambda y, rng: np.where(
        rng.random(y.shape) < 0.1, rng.uniform(0, 50, y.shape) * y.mean(), y
    ),
    "dead pixels": lambda y, rng: y * (rng.random(y.shape) > 0.05),
    "saturation": lambda y, rng: np.minimum(y, np.quantile(y, 0.9)),
}


@pytest.mark.parametrize("spoil", SPOILED)
@pytest.mark.parametrize("kind", ["real", "complex", "masks"])
def test_spoiled_measurements_are_set_aside(kind, spoil, rng):
    A, x, y = (
        ff.synthetic.coded_diffraction(IMAGE, 8)
        if kind == "masks"
        else ff.synthetic.phase_retrieval(120, 960, complex=kind == "complex")
    )
    data = SPOILED[spoil](y, rng)
    fit = ff.phase_retrieval(A, intensity=data)
    assert phase_difference(fit.x, x) < 1e-6
    assert (fit.rejected != (data != y)).sum() <= 2


AWKWARD = {
    "uneven rows": lambda A, rng: A * rng.lognormal(0, 1.5, (len(A), 1)),
    "uneven columns": lambda A, rng: A * np.geomspace(1, 1e-6, A.shape[1]),
    "correlated columns": lambda A, rng: (
        A
        @ (normal((60, 60)) * np.geomspace(1, 1e-3, 60) @ np.linalg.qr(normal((60, 60), rng=1))[0])
    ),
    "non-zero mean": lambda A, rng: A + 3,
    "tiny": lambda A, rng: A * 1e-120,
    "huge": lambda A, rng: A * 1e120,
}


@pytest.mark.parametrize("change", AWKWARD)
def test_awkward_matrices(problem, change, rng):
    assert recovers(AWKWARD[change](problem.A, rng), problem.x, 1e-6)


@pytest.mark.parametrize("n", [40, 500])
@pytest.mark.parametrize("positive", [False, True])
def test_binary_patterns(n, positive, rng):
    x = normal(n)
    assert recovers(rng.random((8 * n, n)) < 0.5, abs(x) if positive else x)


def test_masks_of_uneven_brightness():
    masks = ff.synthetic.octanary_masks(8, IMAGE.shape) * np.geomspace(1, 1e-3, 8)[:, None, None]
    assert recovers(ff.CodedDiffraction(masks), IMAGE)


def test_a_through_focus_stack_rejects_nothing():
    k = np.fft.fftfreq(64)
    radius2 = k[:, None] ** 2 + k**2
    operator = ff.CodedDiffraction(
        (radius2 < 0.045) * np.exp(1j * np.linspace(-200, 200, 5)[:, None, None] * radius2)
    )
    pupil = (radius2 < 0.045) * np.exp(1j * (60 * k[:, None] * k + 400 * k**3))
    fit = ff.phase_retrieval(operator, intensity=abs(operator @ pupil) ** 2)
    assert phase_difference(fit.x, pupil) < 1e-8
    assert not fit.rejected.any()


def test_gaps_in_any_form_agree(problem, rng):
    A, x, y = problem
    seen = rng.random(len(y)) < 0.85
    junk = np.where(seen, y, np.inf)
    forms = (
        {"intensity": np.where(seen, y, np.nan)},
        {"intensity": junk, "observed": seen},
        {"intensity": np.ma.array(junk, mask=~seen)},
    )
    first, *others = (ff.phase_retrieval(A, **form).x for form in forms)
    assert phase_difference(first, x) < 1e-8
    assert all(np.array_equal(first, other) for other in others)


def test_few_measurements(is_complex):
    ratio = 2.6 if is_complex else 1.9
    assert all(
        recovers(
            *ff.synthetic.phase_retrieval(200, int(200 * ratio), complex=is_complex, rng=seed)[:2]
        )
        for seed in range(3)
    )


def test_four_masks_and_a_padded_detector():
    masks = ff.synthetic.octanary_masks(4, IMAGE.shape)
    assert recovers(ff.CodedDiffraction(masks), IMAGE)
    assert recovers(ff.CodedDiffraction(masks[:2], (128, 128)), IMAGE)


def test_prior_knowledge_saves_measurements(is_complex, rng):
    A, x, _ = ff.synthetic.phase_retrieval(300, 220, complex=is_complex)
    support = rng.permutation(300) < 30
    assert recovers(A, x * support, support=support)
    assert recovers(A, x * (rng.permutation(300) < 6), sparsity=6)
    positive = np.maximum(x.real[:120], 0)
    assert (
        difference(
            ff.phase_retrieval(
                A[:, :120], intensity=abs(A[:, :120] @ positive) ** 2, signal="nonnegative"
            ).x,
            positive,
        )
        < 1e-8
    )


def test_real_and_complex_signals_under_the_other_kind_of_matrix():
    A, x, _ = ff.synthetic.phase_retrieval(60, 600, complex=True)
    fit = ff.phase_retrieval(A, intensity=abs(A @ x.real) ** 2, signal="real")
    assert fit.x.dtype == float
    assert phase_difference(fit.x, x.real) < 1e-8
    found = ff.phase_retrieval(A.real, intensity=abs(A.real @ x) ** 2, signal="complex").x
    assert min(phase_difference(found, x), phase_difference(found.conj(), x)) < 1e-8


@pytest.mark.parametrize("noise", ["amplitude", "gaussian", "poisson"])
def test_each_likelihood_is_minimised(noise, rng):
    A, x, y = ff.synthetic.phase_retrieval(12, 300, complex=True)
    counts = rng.poisson(y)
    loss = {
        "amplitude": lambda a: ((a - np.sqrt(counts)) ** 2).sum(),
        "gaussian": lambda a: ((a**2 - counts) ** 2).sum(),
        "poisson": lambda a: (a**2 - counts * np.log(a**2)).sum(),
    }[noise]
    best = minimize(lambda z: loss(abs(A @ z.view(complex))), x.view(float)).x.view(complex)
    assert phase_difference(
        ff.phase_retrieval(A, intensity=counts, noise=noise).x, best
    ) < 0.05 * phase_difference(best, x)


@pytest.mark.parametrize("on_amplitudes", [False, True])
def test_the_error_estimate_is_calibrated_and_noise_is_not_rejected(is_complex, on_amplitudes, rng):
    A, x, y = ff.synthetic.phase_retrieval(200, 1600, complex=is_complex)
    noise = 0.03 * rng.standard_normal(len(y))
    fit = ff.phase_retrieval(
        A,
        intensity=(np.sqrt(y) + noise * y.mean() ** 0.5) ** 2
        if on_amplitudes
        else y + noise * y.mean(),
    )
    assert 0.7 < phase_difference(fit.x, x) / fit.error_estimate < 1.4
    assert fit.rejected.sum() <= 2


@pytest.mark.filterwarnings("ignore::factorflow.ConvergenceWarning")
@pytest.mark.parametrize("n", [8, 20, 60])
def test_a_wrong_answer_is_never_converged(n, is_complex):
    for seed, ratio in enumerate(np.repeat([0.8, 1.2, 1.4, 1.8, 2.1, 2.5, 4], 4)):
        A, x, y = ff.synthetic.phase_retrieval(n, int(ratio * n), complex=is_complex, rng=seed)
        fit = ff.phase_retrieval(A, intensity=y)
        assert not fit.converged or phase_difference(fit.x, x) < max(3 * fit.error_estimate, 1e-8)
        assert fit.converged or ratio < 4


@pytest.mark.parametrize(
    ("flaw", "match"),
    [
        ("twin columns", "different answers"),
        ("repeated rows", "different answers"),
        ("zero column", "column 1"),
        ("blocks", "2 groups"),
    ],
)
def test_a_matrix_that_cannot_pin_the_answer(problem, flaw, match):
    A = problem.A.copy()
    if flaw == "repeated rows":
        A = np.tile(np.linalg.qr(A[:60])[0], (8, 1))
    elif flaw == "blocks":
        A[:240, :30] = A[240:, 30:] = 0
    else:
        A[:, 1] = A[:, 0] * (flaw == "twin columns")
    assert ambiguous(match, A, abs(A @ problem.x) ** 2)


def test_identical_masks_are_ambiguous():
    operator = ff.CodedDiffraction(np.repeat(ff.synthetic.octanary_masks(1, IMAGE.shape), 8, 0))
    assert ambiguous("different answers", operator, abs(operator @ IMAGE) ** 2)


@pytest.mark.parametrize("imaginary", [1, 0.05])
def test_a_complex_signal_under_a_real_matrix_is_named(imaginary):
    A, x, _ = ff.synthetic.phase_retrieval(100, 800)
    assert ambiguous('signal="complex"', A, abs(A @ (x + 1j * imaginary * x[::-1])) ** 2)


def test_amplitudes_given_as_intensities_are_named(problem):
    assert ambiguous("pass them as amplitude=", problem.A, np.sqrt(problem.intensity))


def test_zero_data_gives_zero(problem):
    fit = ff.phase_retrieval(problem.A, intensity=0 * problem.intensity)
    assert fit.converged
    assert not fit.x.any()


@pytest.mark.parametrize("binary", [False, True])
def test_each_signal_of_a_batch_has_its_own_fate(binary, rng):
    A = rng.random((400, 40)) < 0.5 if binary else normal((400, 40), complex=True)
    X = normal((50, 40), complex=not binary, rng=1)
    Y = abs(X @ A.T) ** 2
    Y[3], X[3] = 0, 0
    Y[5, 9], Y[6, ::5], Y[7, 20:] = 1e9, np.nan, np.nan
    with pytest.warns(ff.ConvergenceWarning, match="1 of 50 signals.*Signal 7"):
        fits = ff.phase_retrieval_batch(A, intensity=Y)
    assert list(np.flatnonzero(~fits.converged)) == [7]
    assert np.argwhere(fits.rejected).tolist() == [[5, 9]]
    assert max(phase_difference(fits.x[k], X[k]) for k in range(50) if k not in (3, 7)) < 1e-8
    assert not fits[3].x.any()


def test_a_wrong_adjoint_is_refused():
    A, _, y = ff.synthetic.phase_retrieval(20, 160, complex=True)
    with pytest.raises(ValueError, match="adjoint of A is wrong"):
        ff.phase_retrieval(LinearOperator(A.shape, A.dot, A.T.dot, dtype=complex), intensity=y)


def test_an_exception_in_an_operator_reaches_the_caller(problem):
    A, _, y = problem
    calls = iter(range(30))
    with pytest.raises(StopIteration):
        ff.phase_retrieval(
            LinearOperator(
                A.shape, lambda v: next(calls) * 0 + A @ v, A.conj().T.dot, dtype=A.dtype
            ),
            intensity=y,
        )


@pytest.mark.parametrize(
    ("change", "error", "match"),
    [
        ({"amplitude": np.ones(8)}, ValueError, "found both"),
        ({"intensity": None}, ValueError, "found neither"),
        ({"intensity": np.ones(7)}, ValueError, r"shape \(7,\); expected \(8,\)"),
        ({"intensity": np.full(8, np.inf)}, ValueError, "intensity holds inf"),
        ({"intensity": np.ones(8, complex)}, TypeError, "real numbers"),
        ({"intensity": None, "amplitude": -np.ones(8)}, ValueError, "amplitude holds -1"),
        ({"A": np.full((8, 2), np.nan)}, ValueError, "NaN or infinity"),
        ({"A": np.ones((0, 2))}, ValueError, "empty"),
        ({"A": "matrix"}, TypeError, "A has dtype"),
        ({"init": np.ones(3)}, ValueError, "init has shape"),
        ({"method": "best"}, ValueError, "'twf'"),
        ({"method": "sparta"}, ValueError, "sparsity"),
        ({"method": "wf", "noise": "poisson"}, ValueError, "noise is"),
        ({"observed": np.ones(8)}, TypeError, "booleans"),
        ({"tol": -1}, ValueError, "tol"),
        ({"threads": 0}, ValueError, "threads"),
    ],
)
def test_bad_input_is_named(change, error, match):
    with pytest.raises(error, match=match):
        ff.phase_retrieval(**{"A": normal((8, 2)), "intensity": np.ones(8)} | change)


@pytest.mark.parametrize("ratio", [4, 8, 32])
def test_data_unrelated_to_the_matrix_are_ambiguous(ratio, is_complex, rng):
    A, _, y = ff.synthetic.phase_retrieval(40, 40 * ratio, complex=is_complex)
    for _ in range(3):
        with pytest.warns(ff.ConvergenceWarning, match="A matches the data"):
            ff.phase_retrieval(A, intensity=rng.permutation(y))


def test_logarithms_are_not_taken_for_a_dark_signal():
    A, _, y = ff.synthetic.phase_retrieval(20, 160)
    with pytest.warns(ff.ConvergenceWarning, match="logarithms"):
        ff.phase_retrieval(A, intensity=np.log(y / y.max()))


@pytest.mark.parametrize(("rest", "second"), [(0.03, 0), (0.15, 0), (0.3, 0), (0.6, 0), (0.1, 0.3)])
def test_mostly_one_entry_under_phase_only_patterns(rest, second, is_complex, rng):
    turns = rng.random((480, 60))
    A = np.exp(2j * np.pi * turns) if is_complex else np.sign(turns - 0.5)
    X = np.eye(60)[:8] + rest * ff.synthetic.normal((8, 60), complex=is_complex) / 60**0.5
    X[:, -1] += second
    fits = ff.phase_retrieval_batch(A, amplitude=abs(X @ A.T))
    assert max(map(ff.diagnostics.relative_error, fits.x, X)) < 1e-7


@pytest.mark.filterwarnings("ignore::factorflow.ConvergenceWarning")
@pytest.mark.parametrize("noise", ["auto", "poisson"])
def test_light_only_where_the_masks_are_dark_gives_a_finite_fit(noise):
    mask, y = np.zeros((5, 5)), np.zeros((5, 5))
    mask[4, 3], y[2, 1], y[3, 0], y[3, 2] = 0.35, 1, 3, 4
    fits = ff.phase_retrieval_batch(ff.CodedDiffraction(mask), intensity=[y] * 3, noise=noise)
    assert np.isfinite([[fits[k].residual, *fits.x[k]] for k in range(3)]).all()


def two_bright_entries(rest, seed, is_complex):
    """Under entries of one modulus, which cannot tell the two apart."""
    rng = np.random.default_rng(seed)
    A = 1j ** rng.integers(4, size=(240, 30)) if is_complex else rng.choice([-1.0, 1], (240, 30))
    x = rest * ff.synthetic.normal(30, complex=is_complex, rng=rng)
    x[:2] += 1, 0.6
    return A, x


@pytest.mark.parametrize("rest", [0.002, 0.01])
def test_faint_entries_decide_between_a_signal_and_its_swapped_twin(rest, is_complex):
    for seed in range(16):
        A, x = two_bright_entries(rest, seed, is_complex)
        assert phase_difference(ff.phase_retrieval(A, amplitude=abs(A @ x)).x, x) < 1e-6


@pytest.mark.parametrize("options", [{}, {"sparsity": 2}, {"method": "rwf"}])
def test_without_faint_entries_the_twins_are_ambiguous(options, is_complex):
    A, x = two_bright_entries(0, 0, is_complex)
    with pytest.warns(ff.ConvergenceWarning, match="ambiguous"):
        ff.phase_retrieval(A, amplitude=abs(A @ x), init=x, **options)


def test_twins_are_found_whatever_the_scale_of_the_columns():
    for seed in range(10):
        A, x = two_bright_entries(0, seed, True)
        A[:, 1] *= 0.5 + seed
        with pytest.warns(ff.ConvergenceWarning, match="ambiguous"):
            ff.phase_retrieval(A, amplitude=abs(A @ x))


@pytest.mark.parametrize("seed", [18, 108, 166])
def test_a_fit_that_replaces_its_twin_is_checked_in_turn(seed):
    A = np.random.default_rng(seed).choice([-1.0, 1], (100, 8))
    with pytest.warns(ff.ConvergenceWarning, match="ambiguous"):
        ff.phase_retrieval(A, amplitude=abs(A[:, 0] + 0.6 * A[:, 1]))


def test_short_signals_under_gaussian_rows_have_no_twins(rng):
    for _ in range(50):
        A, x = rng.normal(size=(12, 2)), rng.normal(size=2)
        y = abs(abs(A @ x) + 0.05 * np.linalg.norm(x) * rng.normal(size=12))
        assert ff.phase_retrieval(A, amplitude=y).converged
