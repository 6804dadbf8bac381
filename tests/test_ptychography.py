"""Ptychography on planted scans, against the model in plain NumPy."""

import dataclasses
import pickle

import dask.array as da
import factorflow as ff
import h5py
import matplotlib.pyplot as plt
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster
from factorflow import _core, plot
from factorflow._base.controls import Settings
from factorflow._inputs import frames
from factorflow._inputs.diffraction import optics_of
from factorflow.synthetic import normal
from scans import patterns

SCAN = ff.synthetic.ptychography(120, 32, photons=None)
COUNTS = np.random.default_rng(0).poisson(3e5 * SCAN.intensity).astype(np.uint16)
NEAR = ff.Fresnel((32, 32), 30, 0.5, 1)


def solve(intensity=COUNTS, positions=SCAN.positions, **options):
    return ff.ptychography(positions, intensity=intensity, **options)


def assert_recovers(fit, limit, scan=SCAN):
    error = ff.synthetic.scan_error(fit.object, scan)
    assert fit.converged, fit.message
    assert error < limit
    assert fit.error_estimate / 3 < error < 2 * fit.error_estimate


@pytest.fixture(scope="module")
def fit():
    return solve()


@pytest.mark.parametrize("near", [False, True])
@pytest.mark.parametrize("whole_pixels", [False, True])
def test_a_pass_gives_the_loss_and_its_gradients(near, whole_pixels, rng):
    sides, count = (10, 13), 5
    transfer = ff.Fresnel(sides, 9, 0.5, 1).transfer if near else None
    corners = np.r_[[[0, 0], [4, 5]], rng.integers(0, 5, (count - 2, 2))]
    point = {
        "object": normal((14, 18), complex=True, rng=1),
        "probe": normal((2, *sides), complex=True, rng=2),
        "offsets": rng.uniform(-0.4, 0.4, (count, 2)) * (not whole_pixels),
        "log_gain": rng.normal(0, 0.1, count),
        "haze": rng.uniform(0.5, 1, sides),
    }
    data = rng.exponential(2, (count, *sides))
    observed = rng.random(data.shape) < 0.9

    def loss(object, probe, offsets, log_gain, haze):
        coherent = patterns(object, probe, corners + offsets, transfer)
        model = np.exp(2 * log_gain)[:, None, None] * coherent + haze**2
        return ((np.sqrt(model) - np.sqrt(data))[observed] ** 2).sum() / 2

    scene = _core.Scene(
        point["object"],
        point["probe"].reshape(-1, sides[1]),
        corners + point["offsets"],
        np.exp(2 * point["log_gain"]),
        point["haze"] ** 2,
    )
    job = _core.ChunkPass.__new__(_core.ChunkPass)
    detector = (np.ones(sides, np.uint8), 1.0, np.zeros(2, int))
    wanted = (True, True, not whole_pixels, True)
    job.__setstate__((scene, *detector, *wanted, _core.Stepping.NONE, 0, True, 1e30, 0.0))
    job = pickle.loads(pickle.dumps(job))
    block = _core.FrameBlock(data, observed)
    sums, losses, *_ = _core.sweep_chunk(
        optics_of(sides, transfer), job, block, Settings()
    ).__getstate__()
    image, _, probe, _, offsets, log_gain, haze = sums.__getstate__()
    assert losses.sum() == pytest.approx(loss(**point), rel=1e-12)
    for name, gradient in zip(point, (image, probe, offsets, log_gain, haze), strict=True):
        if name == "offsets" and whole_pixels:
            continue
        step = 1e-6 * normal(point[name].shape, complex=np.iscomplexobj(point[name]), rng=3)
        ahead, behind = (loss(**point | {name: point[name] + s}) for s in (step, -step))
        assert np.vdot(gradient, step).real == pytest.approx((ahead - behind) / 2, rel=1e-5), name


def test_a_plain_scan_needs_no_extras(fit):
    assert_recovers(fit, 0.03)
    assert len(fit.probe) == 1
    assert (fit.gain == 1).all()
    assert not fit.background.any()
    assert not fit.corrections.any()
    assert not fit.rejected.any()
    assert fit.n_iter < 40  # Without the smooth phase among the unknowns it takes over 60.


def test_the_fit_is_the_documented_model_in_a_canonical_form(fit):
    expected = patterns(fit.object, fit.probe, fit.positions)
    np.testing.assert_allclose(fit.predict(), expected, atol=1e-4 * expected.max())
    misfit = np.linalg.norm(np.sqrt(expected) - np.sqrt(COUNTS)) / np.sqrt(COUNTS.sum())
    assert fit.residual == pytest.approx(misfit, rel=0.02)
    lit = fit.object * fit.lit
    assert (abs(lit) ** 2).sum() == pytest.approx(fit.lit.sum(), rel=1e-2)
    assert abs(np.angle(lit.sum())) < 1e-2
    assert abs(np.angle(np.vdot(lit[:-1], fit.object[1:]))) < 1e-3


def test_less_light_gives_a_larger_error_and_a_coarser_resolution(fit, rng):
    dim = solve(rng.poisson(3e3 * SCAN.intensity))
    assert_recovers(dim, 0.25)
    assert dim.resolution > 1.2 * fit.resolution >= 1.2


def test_exact_patterns_are_fitted_to_the_tolerance():
    scan = ff.synthetic.ptychography(60, 16, photons=None, overlap=0.8, whole_pixels=True)
    fit = solve(scan.intensity, scan.positions, probe=scan.probe, modes=1, tol=1e-8)
    assert fit.converged
    assert fit.residual < 1e-8
    assert fit.object.dtype == np.complex128


@pytest.mark.parametrize(
    ("turn", "said"),
    [(lambda p: p[:, ::-1], "swapped"), (lambda p: p * [1, -1] - 500.3, "reversed")],
)
def test_centred_frames_and_turned_axes_are_found(turn, said):
    centred = np.fft.fftshift(COUNTS, (1, 2))
    fit = solve(centred, turn(SCAN.positions))
    assert_recovers(fit, 0.03)
    assert fit.centered
    assert said in fit.message
    assert "centred" in fit.message
    assert np.linalg.norm(fit.predict() - centred) < 0.1 * np.linalg.norm(centred)


def test_positions_are_corrected(rng):
    errors = rng.normal(0, 0.5, SCAN.positions.shape)
    fit = solve(positions=SCAN.positions + errors)
    assert fit.converged
    assert np.std(fit.corrections + errors, 0).max() < 0.15


def test_a_second_mode_is_found():
    scan = ff.synthetic.ptychography(120, 32, photons=1e7, modes=2)
    fit = solve(scan.intensity, scan.positions)
    assert_recovers(fit, 0.04, scan)
    gram = fit.probe.reshape(len(fit.probe), -1) @ fit.probe.reshape(len(fit.probe), -1).conj().T
    np.testing.assert_allclose(gram / gram.trace(), np.diag([0.8, 0.2]), atol=0.03)


@pytest.mark.parametrize("modes", [1, 2])
def test_a_mode_that_the_first_can_mimic_is_found_and_none_is_invented(modes):
    scan = ff.synthetic.ptychography(modes=modes, rng=1)
    fit = solve(scan.intensity, scan.positions)
    assert len(fit.probe) == modes
    assert_recovers(fit, 0.03, scan)


def test_gains_and_a_background_are_found(rng):
    gain = rng.normal(1, 0.1, len(COUNTS))
    fit = solve(rng.poisson(3e5 * gain[:, None, None] * SCAN.intensity + 15))
    assert_recovers(fit, 0.06)
    assert np.std(fit.gain - gain) < 0.03
    assert np.median(fit.background) == pytest.approx(15, rel=0.1)


def test_faults_of_the_detector_and_bad_frames_are_set_aside(rng):
    spoiled = COUNTS.astype(np.int32)
    spoiled[:, 9, 20] = rng.poisson(50_000, len(COUNTS))
    spoiled[:, 3] = -1
    spoiled[:, 1, 2] = 0
    spoiled[::40] = 0
    spoiled[7] = spoiled[90]
    spoiled[11, 16, 16] = 10**6
    fit = solve(spoiled)
    assert_recovers(fit, 0.04)
    assert np.flatnonzero(fit.gain == 0).tolist() == [0, 7, 11, 40, 80]
    assert fit.rejected[1, 9, 20]
    assert fit.rejected[1, 1, 2]
    assert fit.rejected[1, 3, :4].all()


def test_an_oblong_detector_with_odd_sides(rng):
    probe = SCAN.probe[:, 2:-3, 1:]
    counts = rng.poisson(3e5 * patterns(SCAN.object, probe, SCAN.positions))
    assert_recovers(solve(np.fft.fftshift(counts, (1, 2))), 0.04)


def test_the_near_field(rng):
    y, x = np.indices((32, 32)) - 16
    probe = np.exp(-(((y**2 + x**2) / 130) ** 2) + 1j * np.sin(y / 1.5) * np.cos(x / 2))[None]
    counts = rng.poisson(2e3 * patterns(SCAN.object, probe, SCAN.positions, NEAR.transfer))
    fit = solve(counts, -SCAN.positions, propagator=NEAR)
    assert_recovers(fit, 0.04)
    assert np.linalg.norm(fit.predict() - counts) < 0.05 * np.linalg.norm(counts)


def test_fourier_ptychography_finds_the_image_and_the_pupil():
    scan = ff.synthetic.fourier_ptychography(60, 32)
    fit = ff.fourier_ptychography(
        scan.positions, intensity=scan.intensity, pupil=7, shape=scan.object.shape
    )
    assert fit.converged
    assert ff.diagnostics.relative_error(fit.object, scan.object) < 0.05
    assert ff.diagnostics.relative_error(fit.probe[0], scan.probe[0]) < 0.15
    assert np.linalg.norm(fit.predict() - scan.intensity) < 0.02 * np.linalg.norm(scan.intensity)
    again = ff.fourier_ptychography(scan.positions, intensity=scan.intensity, pupil=7, init=fit)
    assert again.history[0] < 1.05 * fit.residual
    assert 1 <= again.resolution < 3


HOPELESS = {
    "shuffled": lambda rng: (COUNTS, rng.permutation(SCAN.positions)),
    "no overlap": lambda rng: ff.synthetic.ptychography(16, 32, overlap=0)[1::-1],
    "next to no light": lambda rng: (rng.poisson(2 * SCAN.intensity), SCAN.positions),
    "no light": lambda rng: (0 * COUNTS, SCAN.positions),
    "all gaps": lambda rng: (np.nan * COUNTS, SCAN.positions),
    "one frame": lambda rng: (COUNTS[:1], SCAN.positions[:1]),
    "two islands": lambda rng: (
        np.r_[COUNTS[:50], COUNTS[:50]],
        np.r_[SCAN.positions[:50], SCAN.positions[:50] + 120],
    ),
}


@pytest.mark.parametrize("name", HOPELESS)
def test_a_hopeless_scan_is_not_converged(name, rng):
    with pytest.warns(ff.ConvergenceWarning):
        fit = solve(*HOPELESS[name](rng))
    assert fit.status == "ambiguous"
    assert fit.reason is not None
    assert np.isfinite(fit.object).all()
    assert np.isfinite(fit.predict()).all()
    assert fit.resolution >= 1
    plt.close(plot.ptychography(fit))


def test_a_halted_fit_goes_on_from_init(fit):
    seen = []
    early = solve(callback=lambda step: seen.append(step) or step.n_iter == 5)
    assert early.status == "stopped"
    assert seen[-1].h.shape == (1, 32, 32)
    assert seen[-1].x.shape == early.object.shape
    assert_recovers(solve(init=early), 0.03)
    with pytest.warns(ff.ConvergenceWarning, match="max_iter"):
        assert solve(max_iter=2).n_iter == 2
    with pytest.raises(ValueError, match="other positions"):
        solve(positions=2 * SCAN.positions, init=fit)


def test_keywords_fix_the_extras():
    fit = solve(COUNTS + 5, probe=SCAN.probe, modes=2, refine_positions=True, gain=2, background=5)
    assert fit.converged
    assert len(fit.probe) == 2
    assert fit.corrections.any()
    assert np.allclose(fit.gain, 2)
    assert np.allclose(fit.background, 5)


@pytest.mark.parametrize(
    "recast",
    [
        lambda y: y.astype(">i8"),
        lambda y: np.asfortranarray(y, np.float32),
        lambda y: np.ma.masked_less(y, 0),
        lambda y: y * 2.0**-200,
    ],
)
def test_the_type_layout_and_scale_of_frames_do_not_matter(fit, recast):
    other = solve(recast(COUNTS))
    difference = ff.diagnostics.relative_error(other.object[fit.lit], fit.object[fit.lit])
    assert difference < fit.error_estimate
    assert other.predict().sum() == pytest.approx(recast(COUNTS).sum(), rel=0.01, abs=0)


@pytest.mark.parametrize("store", ["memmap", "h5py", "zarr"])
def test_files_are_streamed(store, tmp_path, monkeypatch, rng):
    monkeypatch.setattr(frames, "_BATCH_BYTES", COUNTS[:70].nbytes)
    with h5py.File(tmp_path / "scan.h5", "w") as file:
        np.save(tmp_path / "scan.npy", COUNTS)
        stored = {
            "memmap": lambda: np.load(tmp_path / "scan.npy", "r"),
            "h5py": lambda: file.create_dataset("data", data=COUNTS),
            "zarr": lambda: zarr.array(COUNTS, chunks=(70, 32, 32)),
        }[store]()
        assert_recovers(solve(stored, observed=rng.random(COUNTS.shape) < 0.95), 0.035)


def test_dask_works_on_chunks_where_they_are():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
        assert_recovers(solve(da.from_array(COUNTS, (50, 32, 32))), 0.03)


def test_a_saved_fit_is_checked(fit, tmp_path):
    with pytest.raises(ValueError, match="positions within the object"):
        dataclasses.replace(fit, positions=fit.positions + 1e9).save(tmp_path / "fit.npz")


@pytest.mark.parametrize(
    ("change", "error", "complaint"),
    [
        ({"positions": SCAN.positions[1:]}, ValueError, r"expected \(120, 2\)"),
        ({"positions": SCAN.positions * np.nan}, ValueError, "positions holds nan"),
        ({"positions": SCAN.positions * 1e-8}, ValueError, "divide lengths by the pixel"),
        ({"positions": SCAN.positions * 80}, (ValueError, MemoryError), "positions span"),
        ({"positions": SCAN.positions * 1e6}, MemoryError, "an object of that size"),
        ({"intensity": COUNTS[0]}, ValueError, "frames, rows, columns"),
        ({"intensity": COUNTS * 1j}, TypeError, "real numbers"),
        ({"probe": np.ones((8, 8))}, ValueError, "the shape of a frame"),
        ({"probe": np.zeros((32, 32))}, ValueError, "some light"),
        ({"propagator": ff.Fresnel((32, 32), [1, 2], 1, 1)}, ValueError, "one distance"),
        ({"background": -1}, ValueError, "no negative value"),
        ({"gain": True}, TypeError, "None to have it fitted"),
        ({"modes": 0}, ValueError, "modes is 0"),
        ({"init": "random"}, TypeError, "an earlier fit"),
    ],
)
def test_bad_input_is_refused(change, error, complaint):
    with pytest.raises(error, match=complaint):
        solve(**change)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"shape": (32, 32)}, "holds all windows"),
        ({"pupil": 0.1}, "pupil is 0.1"),
        ({"pupil": np.fft.ifftshift(np.pad(np.ones((8, 8)), 12))}, "fftshift"),
    ],
)
def test_a_bad_microscope_is_refused(change, complaint):
    with pytest.raises(ValueError, match=complaint):
        ff.fourier_ptychography(SCAN.positions - 30, intensity=COUNTS, **{"pupil": 7} | change)
