"""One far-field pattern of an isolated object, against planted objects and NumPy's transforms."""

import runpy
import sys
import warnings
from pathlib import Path

import factorflow as ff
import numpy as np
import pytest
import tifffile
from scipy.ndimage import binary_dilation, center_of_mass

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "bench"))
from corpus import patterns  # noqa: E402
from corpus.patterns import counts, isolated_error  # noqa: E402

PHOTONS = 1e8


def planted(shape=(48, 45), strain=0.7, seed=0):
    """A crystal whose pattern holds PHOTONS."""
    return at_dose(ff.synthetic.nanocrystal(shape, min(shape) / 4.5, strain=strain, rng=seed))


def at_dose(x):
    return x * np.sqrt(PHOTONS / x.size) / np.linalg.norm(x)


def retrieve(y, support="auto", centered=False, **options):
    operator = ff.FarField(y.shape, centered)
    return ff.phase_retrieval(operator, intensity=y, support=support, **options)


def doubted(y, **options):
    with pytest.warns(ff.ConvergenceWarning):
        fit = retrieve(y, **options)
    assert fit.status == "ambiguous"
    assert np.isfinite(fit.x).all()
    return fit


def assert_right(fit, x, within):
    error = isolated_error(fit.x, x)
    assert fit.converged
    assert error < within
    assert error / 3 < fit.error_estimate < 2 * within


@pytest.fixture
def pattern(rng):
    return counts(rng, planted(), PHOTONS)


@pytest.mark.parametrize("shape", [(48, 48), (45, 57), (24, 27, 25), (40, 1, 42)])
def test_a_crystal_is_found_in_the_middle_of_the_field(shape, rng):
    x = planted(tuple(side for side in shape if side > 1)).reshape(shape)
    y = counts(rng, x, PHOTONS)
    fit = retrieve(y)
    assert_right(fit, x, 0.04)
    assert np.allclose(center_of_mass(abs(fit.x)), np.array(shape) // 2, atol=0.7)
    assert np.array_equal(fit.support, fit.x != 0)
    assert 0.8 < fit.support.sum() / np.count_nonzero(x) < 1.3
    misfit = np.linalg.norm(abs(np.fft.fftn(fit.x)) - np.sqrt(y)) / np.sqrt(y.sum())
    assert fit.residual == pytest.approx(misfit, rel=1e-3)
    assert fit.background == 0


def three_particles(rng):
    return sum(
        weight * np.roll(ff.synthetic.nanocrystal((72, 80), 6, rng=rng).round() != 0, shift, (0, 1))
        for weight, shift in ((1, (-9, 0)), (0.8j, (6, 9)), (0.5, (5, -10)))
    )


@pytest.mark.parametrize("plant", [three_particles, patterns.texture])
def test_other_objects(plant, rng):
    x = at_dose(plant(rng))
    assert_right(retrieve(counts(rng, x, PHOTONS)), x, 0.04)


@pytest.mark.parametrize("signal", ["complex", "real", "nonnegative"])
def test_an_exact_pattern_is_fitted_to_the_tolerance(signal, rng):
    x = np.pad(rng.uniform(0.3, 1, (12, 13)), 10)
    fit = retrieve(abs(np.fft.fftn(x)) ** 2, signal=signal)
    assert fit.converged
    assert fit.x.dtype == (complex if signal == "complex" else float)
    found = fit.x[fit.support]
    assert min(abs(found - x[x > 0][::step]).max() for step in (1, -1)) < 1e-8
    assert fit.error_estimate < 1e-8


def test_a_loose_support_holds_the_object_in_place_behind_a_beam_stop(rng):
    x = np.roll(planted(), (9, -7), (0, 1))
    loose = binary_dilation(x != 0, iterations=3)
    y = np.fft.fftshift(counts(rng, x, PHOTONS))
    observed = rng.random(y.shape) > 0.02
    observed[23:26, 21:24] = False
    fit = retrieve(np.where(observed, y, 1e9), loose, centered=True, observed=observed)
    assert_right(fit, x, 0.04)
    assert not fit.support[~loose].any()
    assert fit.support.sum() < 0.8 * loose.sum()
    assert np.array_equal(fit.x, retrieve(np.where(observed, y, np.nan), loose, centered=True).x)


def test_modes_hidden_by_a_wide_beam_stop_count_in_the_error(rng):
    x = planted((48, 48), strain=0.3)
    y = counts(rng, x, PHOTONS)
    y[np.fft.ifftshift(np.hypot(*(np.indices(y.shape) - 24)) < 7)] = np.nan
    with warnings.catch_warnings(action="ignore"):
        fit = retrieve(y, x != 0)
    assert isolated_error(fit.x, x) < 3 * fit.error_estimate


def test_a_background_is_fitted_or_fixed(rng):
    x = planted((64, 61))
    y = counts(rng, x, PHOTONS, background=500)
    fit = retrieve(y)
    assert_right(fit, x, 0.08)
    assert fit.background == pytest.approx(500, rel=0.05)
    for offset in (500, -300):
        fit = retrieve(y - 500 + offset, background=offset)
        assert fit.converged
        assert fit.background == offset
        assert isolated_error(fit.x, x) < 0.08


@pytest.mark.parametrize("scale", [1e-140, 1e140])
def test_amplitudes_of_any_scale(pattern, scale):
    operator = ff.FarField(pattern.shape)
    fit = ff.phase_retrieval(operator, amplitude=scale * np.sqrt(pattern), support="auto")
    assert fit.converged
    assert isolated_error(fit.x / scale, planted()) < 0.04


def test_a_pattern_centred_otherwise_than_declared_is_named(pattern):
    fit = doubted(np.fft.fftshift(pattern))
    assert "centered=True" in fit.message
    fit = doubted(pattern, centered=True)
    assert "centered=False" in fit.message


def test_patterns_that_determine_no_object_are_doubted(rng):
    small = counts(rng, planted((24, 24)), PHOTONS)
    doubted(rng.permuted(small))
    doubted(counts(rng, rng.uniform(0.3, 1, (20, 20)) * np.exp(3j * rng.random((20, 20))), PHOTONS))
    doubted(abs(np.fft.fft(np.pad(rng.uniform(0.3, 1, 15), 25))) ** 2, signal="nonnegative")
    doubted(counts(rng, planted((24, 24)), 15))


@pytest.mark.filterwarnings("ignore::factorflow.ConvergenceWarning")
@pytest.mark.parametrize("shape", [(1,), (2,), (1, 3), (2, 2, 2), (5, 4)])
@pytest.mark.parametrize("value", [0.0, 1.0, -1.0])
def test_degenerate_patterns_give_finite_fits(shape, value):
    fit = retrieve(np.full(shape, value))
    assert np.isfinite([*fit.x.flat, fit.error_estimate, fit.residual, fit.background]).all()
    assert value > 0 or not fit.x.any()


def test_the_controls(pattern):
    seen = []
    fit = retrieve(pattern, callback=seen.append, progress=False, threads=1)
    assert [step.n_iter for step in seen] == list(range(1, fit.n_iter + 1))
    assert np.array_equal(seen[-1].x, fit.x)
    assert np.array_equal(retrieve(pattern, threads=2).x, fit.x)
    assert not np.array_equal(retrieve(pattern, rng=1).x, fit.x)
    stopped = retrieve(pattern, callback=lambda step: step.n_iter == 3)
    assert (stopped.status, stopped.n_iter) == ("stopped", 3)
    for limit in (0, 5):
        with pytest.warns(ff.ConvergenceWarning):
            short = retrieve(pattern, max_iter=limit)
        assert (short.status, short.n_iter, short.error_estimate) == ("max_iter", limit, 1)


def test_a_given_start_is_refined_at_once(pattern, rng):
    start = 1e-9 * planted() * rng.uniform(0.8, 1.2, pattern.shape)
    fit = retrieve(pattern, init=start, callback=lambda step: step.n_iter == 2)
    assert isolated_error(fit.x, planted()) < 0.04
    assert_right(retrieve(pattern, init=fit), planted(), 0.04)


def test_a_batch_and_its_file(rng, tmp_path):
    objects = [planted(seed=seed) for seed in (0, 1)]
    y = np.stack([counts(rng, x, PHOTONS) for x in objects])
    batch = ff.phase_retrieval_batch(ff.FarField(y.shape[1:]), intensity=y, support="auto")
    batch.save(tmp_path / "fits.npz")
    for fit, x in zip(ff.load(tmp_path / "fits.npz"), objects, strict=True):
        assert_right(fit, x, 0.04)
        assert np.array_equal(fit.support, fit.x != 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"support": None}, "FarField needs support="),
        ({"support": "tight"}, "expected one of 'auto'"),
        ({"support": np.zeros((48, 45), bool)}, "False everywhere"),
        ({"support": np.ones((3, 3), bool)}, "support has shape"),
        ({"method": "wf"}, "FarField"),
        ({"sparsity": 3}, "FarField"),
        ({"noise": "gaussian"}, "FarField"),
        ({"init": "spectral"}, "init is"),
        ({"init": np.ones(3)}, "init has shape"),
    ],
)
def test_options_that_do_not_apply_are_named(pattern, options, message):
    with pytest.raises(ValueError, match=message):
        retrieve(pattern, **options)


def test_the_example_reads_a_peak_and_refuses_what_is_ambiguous(
    pattern, tmp_path, monkeypatch, capsys
):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["nanocrystal", *arguments])
        runpy.run_path(str(ROOT / "docs" / "examples" / "nanocrystal.py"), run_name="__main__")
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("peak.tif", np.fft.fftshift(pattern).astype("uint32"))
    np.savez("two.npz", peak=np.fft.fftshift(pattern), dark=0 * pattern)
    for arguments in ((), ("peak.tif",), ("two.npz", "--key", "peak")):
        assert run(*arguments).startswith("converged")
    with pytest.raises(SystemExit):
        run("two.npz")
    assert "--key" in capsys.readouterr().err
