"""Masks, the far field and the near field, against NumPy."""

import subprocess
import sys

import factorflow as ff
import numpy as np
import pytest
from factorflow._inputs import fourier


def normal(shape, seed=0):
    return np.random.default_rng(seed).normal(size=(*shape, 2)) @ [1, 1j]


def assert_is_the_map(operator, reference):
    x = normal(operator.signal_shape)
    expected = reference(x)
    np.testing.assert_allclose(operator @ x, expected, atol=1e-11 * abs(expected).max())
    u = normal(expected.shape, 1)
    assert np.vdot(operator.H @ u, x) == pytest.approx(np.vdot(u, expected), rel=1e-9)


# The last two are large enough for threads to share one transform.
@pytest.mark.parametrize("shape", [(17,), (1, 6), (12, 7), (3, 4, 5), (301, 270), (33, 40, 70)])
@pytest.mark.parametrize("centered", [False, True])
def test_the_far_field_is_numpys_transform(shape, centered):
    arrange = np.fft.fftshift if centered else np.asarray
    assert_is_the_map(ff.FarField(shape, centered), lambda x: arrange(np.fft.fftn(x)))


def test_centred_masks_give_shifted_frames():
    masks = normal((3, 5, 6))
    assert_is_the_map(
        ff.CodedDiffraction(masks, (7, 9), centered=True),
        lambda x: np.fft.fftshift(np.fft.fft2(masks * x, (7, 9)), (1, 2)),
    )


@pytest.mark.parametrize(("shape", "distances"), [((12, 9), [30, -7, 0]), ((300, 260), [40])])
def test_fresnel_is_the_angular_spectrum(shape, distances):
    k2 = np.add.outer(np.fft.fftfreq(shape[0], 2) ** 2, np.fft.fftfreq(shape[1], 3) ** 2)
    transfer = np.exp(2j * np.pi * np.multiply.outer(distances, np.sqrt(4 - k2) - 2))
    assert_is_the_map(
        ff.Fresnel(shape, distances, 0.5, (2, 3)), lambda x: np.fft.ifft2(transfer * np.fft.fft2(x))
    )


def test_evanescent_waves_decay_in_both_directions():
    finest = (-1.0) ** np.arange(8)
    assert abs(ff.Fresnel(8, [5, -5], 1, 0.1) @ finest).max() < 1e-12


def test_phase_retrieval_refines_a_hologram():
    operator = ff.Fresnel((16, 16), [10, 25, 70, 160], 0.5, 1)
    x = 1 + 0.2 * normal((16, 16))
    fit = ff.phase_retrieval(operator, intensity=abs(operator @ x) ** 2, init=np.ones((16, 16)))
    assert abs(np.vdot(fit.x, x)) == pytest.approx(np.vdot(x, x).real, rel=1e-8)


def test_mixed_states_are_recovered_through_masks():
    operator = ff.CodedDiffraction(ff.synthetic.octanary_masks(24, (6, 5)))
    states = normal((2, 6, 5))
    fit = ff.quadratic_sampling(operator, sum(abs(operator @ x) ** 2 for x in states), 2)
    found, planted = fit.x.reshape(30, 2), states.reshape(2, 30).T
    assert fit.converged
    np.testing.assert_allclose(found @ found.conj().T, planted @ planted.conj().T, atol=1e-6)


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: ff.FarField((2, 2, 2, 2)), "1 to 3 sides"),
        (lambda: ff.FarField((4, 0)), r"shape\[1\] is 0"),
        (lambda: ff.Fresnel((4, 4), [np.nan], 1, 1), "distances holds nan"),
        (lambda: ff.Fresnel((4, 4), [1], 0, 1), "positive lengths"),
        (lambda: ff.Fresnel((4, 4), [1], 1, (1, 2, 3)), "one for each axis"),
    ],
)
def test_impossible_optics_are_refused(make, complaint):
    with pytest.raises(ValueError, match=complaint):
        make()


def test_an_unknown_pyfftw_is_refused_before_it_is_called(monkeypatch):
    monkeypatch.setattr("pyfftw.__version__", "0.99.0")
    with pytest.raises(ImportError, match=r"pyFFTW 0\.99\.0"):
        fourier.plans.__wrapped__((8,), True)


def test_a_measured_plan_of_the_users_changes_no_bit_and_is_kept():
    script = """
import numpy as np, pyfftw, factorflow as ff
from factorflow._inputs import fourier
x = np.random.default_rng(0).normal(size=1920)
before = ff.FarField(1920) @ x
fourier.plans.cache_clear()
a, b = (pyfftw.empty_aligned(1920, complex, n=64) for _ in range(2))
pyfftw.FFTW(a, b, flags=("FFTW_MEASURE", "FFTW_DESTROY_INPUT"))
assert (ff.FarField(1920) @ x == before).all()
pyfftw.FFTW(a, b, flags=("FFTW_MEASURE", "FFTW_DESTROY_INPUT", "FFTW_WISDOM_ONLY"))
"""
    subprocess.run([sys.executable, "-c", script], check=True)
