"""Whether "converged" is true: a quick part of the corpus, and a case for each reason of doubt."""

import re
from pathlib import Path

import corpus
import factorflow as ff
import numpy as np
import pytest
from factorflow.synthetic import normal
from reference import difference, phase_difference
from scipy.sparse.linalg import LinearOperator
from skimage.data import camera

pytestmark = pytest.mark.filterwarnings("ignore::factorflow.ConvergenceWarning")
IMAGE = camera()[::16, ::16] / 255


def test_the_corpus_is_mostly_solved_and_rarely_wrong():
    tallies = [corpus.tally(family, range(1000, 1005)) for family in corpus.FAMILIES]
    trials, right, wrong = np.sum([(t.trials, t.right, t.wrong) for t in tallies], axis=0)
    assert right > 0.6 * trials
    assert wrong <= 0.02 * right


def test_every_reason_is_in_the_manual():
    page = (Path(__file__).parent.parent / "docs" / "troubleshooting.md").read_text()
    assert set(re.findall(r"`(\w+)`", page)) >= set(ff._core.Reason.__members__)


@pytest.mark.parametrize(("noise", "most"), [(0, 30), (0.05, 45)])
def test_a_routine_problem_takes_few_passes(noise, most, is_complex):
    A, _, y = ff.synthetic.phase_retrieval(200, 1600, complex=is_complex)
    fit = ff.phase_retrieval(A, intensity=y * (1 + noise * normal(1600, rng=5)))
    assert fit.converged
    assert fit.n_passes <= most


UNRELATED = {
    "sensing": lambda rng: ff.matrix_sensing(normal((400, 8, 8), rng=rng), normal(400, rng=rng), 1),
    "deconvolution": lambda rng: ff.blind_deconvolution(
        normal((400, 9), rng=rng), 6, normal(400, rng=rng)
    ),
    "quadratic": lambda rng: ff.quadratic_sampling(normal((400, 9), rng=rng), rng.random(400), 2),
    "single index": lambda rng: ff.single_index(
        normal((400, 20), rng=rng), normal(400, rng=rng), "identity"
    ),
}


@pytest.mark.parametrize("solver", UNRELATED)
def test_noise_alone_never_converges(solver, rng):
    assert {UNRELATED[solver](rng).status for _ in range(5)} == {"ambiguous"}


def test_as_many_rows_as_unknowns_are_too_few():
    assert ff.single_index(normal((20, 20)), normal(20, rng=1), "identity").reason == "too_few"


def test_a_faint_imaginary_part_is_named():
    A, x = normal((800, 80)), normal(80, rng=1) + 0.02j * normal(80, rng=2)
    assert ff.phase_retrieval(A, amplitude=abs(A @ x)).reason == "complex_signal"


@pytest.mark.parametrize(
    "prior", [{"signal": "real"}, {"support": np.arange(40) > 1}, {"sparsity": 36}]
)
def test_a_wrong_prior_is_named(prior):
    A, x = normal((600, 40), complex=True), 1 + 0.1 * normal(40, complex=True, rng=1)
    assert ff.phase_retrieval(A, amplitude=abs(A @ x), **prior).reason == "wrong_prior"


def test_a_rank_too_low_is_named(planted):
    A, X = normal((600, 15)), normal((15, 3), rng=1) * [1, 1, 0.3]
    assert ff.quadratic_sampling(A, ((A @ X) ** 2).sum(1), 2).reason == "higher_rank"
    A = normal((600, 10, 10))
    assert (
        ff.matrix_sensing(A, np.tensordot(A, planted(10, 10, 3, condition=5)), 2).reason
        == "higher_rank"
    )


def test_intensities_given_as_amplitudes_are_named(problem):
    assert ff.phase_retrieval(problem.A, amplitude=problem.intensity).reason == "intensities"


def test_a_run_of_zeros_splits_a_banded_problem():
    A, x = (
        normal((400, 40)) * (abs(np.arange(400)[:, None] / 10 - np.arange(40)) < 3),
        normal(40, rng=1),
    )
    x[16:24] = 0
    assert ff.phase_retrieval(A, amplitude=abs(A @ x), init=x).reason == "groups"


def test_one_pattern_has_a_twin_image():
    A = ff.CodedDiffraction(ff.synthetic.octanary_masks(1, (8, 8)), (16, 16))
    x = IMAGE[:8, :8]
    assert ff.phase_retrieval(A, amplitude=abs(A @ x), init=x).reason == "not_unique"


def test_quadratic_sampling_finds_a_weak_mode(rng):
    for _ in range(5):
        A, X = normal((600, 20), rng=rng), normal((20, 2), rng=rng) * [1, 0.01]
        fit = ff.quadratic_sampling(A, ((A @ X) ** 2).sum(1), 2)
        assert fit.converged
        assert ff.diagnostics.relative_error(fit.x, X, "rotation") < 1e-6


def test_error_estimates_allow_for_conditioning_and_uneven_noise(rng):
    ratios = []
    for _ in range(20):
        A, x = (
            normal((300, 10), rng=rng).cumsum(1) * rng.lognormal(0, 1, (300, 1)),
            normal(10, rng=rng),
        )
        fit = ff.single_index(A, A @ x * (1 + 0.02 * normal(300, rng=rng)), "identity")
        ratios.append(difference(fit.x, x) / fit.error_estimate)
    assert 0.4 < np.median(ratios) < 1.3
    assert max(ratios) < 4


def test_sensing_under_smooth_sensors(planted, rng):
    A, M = normal((500, 12, 12)).cumsum(1).cumsum(2), planted(12, 12, 2)
    y = np.tensordot(A, M)
    assert difference(ff.matrix_sensing(A, y, 2).to_dense(), M) < 1e-6
    fit = ff.matrix_sensing(A, y + 0.01 * y.std() * normal(500, rng=rng), 2)
    values, deviations = fit.predict(*np.indices(M.shape), return_std=True)
    assert 0.3 < np.linalg.norm(values - M) / np.linalg.norm(deviations) < 2


@pytest.mark.parametrize("offset", [-0.3, 0.05, 1, 10])
@pytest.mark.parametrize("kind", ["real", "complex", "masks"])
def test_a_background_is_found(kind, offset):
    A, x, y = (
        ff.synthetic.coded_diffraction(IMAGE, 8)
        if kind == "masks"
        else ff.synthetic.phase_retrieval(60, 600, complex=kind == "complex")
    )
    fit = ff.phase_retrieval(A, intensity=y + offset * y.mean())
    assert fit.converged
    assert fit.background == pytest.approx(offset * y.mean(), rel=1e-4)
    assert phase_difference(fit.x, x) < 1e-4


def test_a_background_can_be_fixed_and_is_not_invented(problem, rng):
    A, x, y = problem
    assert phase_difference(ff.phase_retrieval(A, intensity=y + 7, background=7).x, x) < 1e-8
    assert ff.phase_retrieval(A, intensity=rng.poisson(y)).background == 0


@pytest.mark.parametrize("centered", [False, True])
def test_frames_of_the_other_centring_are_named(centered):
    masks = ff.synthetic.octanary_masks(6, IMAGE.shape)
    y = abs(ff.CodedDiffraction(masks, centered=centered) @ IMAGE) ** 2
    fit = ff.phase_retrieval(ff.CodedDiffraction(masks, centered=not centered), intensity=y)
    assert fit.reason == ("centered" if centered else "not_centered")


def test_holograms_start_from_a_plane_wave(rng):
    optics, x = (
        ff.Fresnel(IMAGE.shape, [5e-5, 1.2e-4, 2e-4], 532e-9, 2e-6),
        100 * np.exp(1j * IMAGE),
    )
    fit = ff.phase_retrieval(optics, intensity=rng.poisson(abs(optics @ x) ** 2))
    assert fit.converged
    assert phase_difference(fit.x, x) < min(0.04, 5 * fit.error_estimate)


def test_an_operator_is_solved_without_a_survey():
    A, x, y = ff.synthetic.phase_retrieval(100, 1600, complex=True)
    calls = []
    operator = LinearOperator(
        A.shape, lambda v: calls.append(1) or A @ v, A.conj().T.dot, dtype=complex
    )
    assert phase_difference(ff.phase_retrieval(operator, intensity=y).x, x) < 1e-8
    assert len(calls) < 75


@pytest.mark.parametrize("offset", [0.3, 1])
def test_a_background_is_found_in_holograms(offset):
    optics, x = ff.Fresnel(IMAGE.shape, [1e-4, 3e-4, 7e-4], 532e-9, 2e-6), np.exp(0.5j * IMAGE)
    fit = ff.phase_retrieval(optics, intensity=abs(optics @ x) ** 2 + offset)
    assert fit.background == pytest.approx(offset, rel=0.01)
    assert phase_difference(fit.x, x) < 1e-4


def test_a_background_is_found_under_a_sparse_signal():
    A, x = normal((200, 40), complex=True), np.r_[1, 2, 1j, np.zeros(37)]
    fit = ff.phase_retrieval(A, intensity=abs(A @ x) ** 2 + 5, sparsity=3)
    assert fit.background == pytest.approx(5, rel=1e-3)


def test_a_background_above_all_the_data_is_named(problem):
    fit = ff.phase_retrieval(problem.A, intensity=problem.intensity, background=1e6)
    assert fit.reason == "all_negative"


def test_centred_frames_of_a_rough_image_are_named(rng):
    A = ff.CodedDiffraction(ff.synthetic.octanary_masks(6, (16, 16)))
    y = np.fft.fftshift(abs(A @ rng.random((16, 16))) ** 2, (1, 2))
    assert ff.phase_retrieval(A, intensity=y).reason == "centered"


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("solve", [ff.matrix_completion, ff.robust_pca, ff.tensor_completion])
def test_error_bars_cover_what_a_given_rank_leaves_out(solve, noise):
    shape = (30, 30, 30) if solve is ff.tensor_completion else (200, 150)
    factors = [normal((side, 5), rng=axis) for axis, side in enumerate(shape)]
    truth = np.einsum("ir,jr,kr->ijk" if len(shape) == 3 else "ir,jr->ij", *factors)
    data = truth + noise * normal(shape, rng=9)
    data[normal(shape, rng=8) > 0.5] = np.nan
    values, std = solve(data, 3).predict(*np.indices(shape), return_std=True)
    assert 0.6 < np.linalg.norm(values - truth) / np.linalg.norm(std) < 1.5


def test_masks_inside_a_linear_operator_are_whitened():
    masks = ff.CodedDiffraction(normal((8, *IMAGE.shape), complex=True) * np.geomspace(0.01, 1, 32))
    y = abs(masks @ IMAGE) ** 2
    operator = LinearOperator(
        (y.size, IMAGE.size),
        lambda v: (masks @ v.reshape(IMAGE.shape)).ravel(),
        lambda u: (masks.H @ u.reshape(y.shape)).ravel(),
        dtype=complex,
    )
    fit = ff.phase_retrieval(operator, intensity=y.ravel())
    assert phase_difference(fit.x, IMAGE.ravel()) < 1e-8
    assert fit.n_passes < 100


def test_a_category_that_was_never_counted_has_no_coefficient():
    A = np.c_[np.ones(1000), normal((1000, 4)), np.arange(1000) < 5]
    for seed in range(30):
        counts = np.random.default_rng(seed).poisson(np.exp(A @ [-1, 0.3, 0.1, 0, 0.3, -1]))
        counts[:5] = 0
        assert not ff.single_index(A, counts, "exp", noise="poisson").converged


def test_sensing_with_very_uneven_gains_avoids_the_minima_of_its_factors():
    for seed in range(60):
        A = normal((400, 12, 12), rng=seed) * np.exp(2.5 * normal((12, 12), rng=100 + seed))
        M = normal((12, 2), rng=200 + seed) @ normal((2, 12), rng=300 + seed)
        assert difference(ff.matrix_sensing(A, np.tensordot(A, M), 2).to_dense(), M) < 1e-4
