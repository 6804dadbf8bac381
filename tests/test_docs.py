"""The manual's code runs, and the gallery's claims hold."""

import importlib
import re
import runpy
import sys
from pathlib import Path

import factorflow as ff
import imageio.v3 as iio
import matplotlib.pyplot as plt
import numpy as np
import pytest
import tifffile
from skimage.data import camera

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "docs" / "gallery"))
EXPERIMENTS = importlib.import_module("reproduce").EXPERIMENTS
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_of_a_page_runs_without_a_convergence_warning(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), names)
    assert any(isinstance(value, ff.Fit) and value.converged for value in names.values())


def test_the_reference_lists_every_public_name():
    text = (ROOT / "docs" / "reference.md").read_text()
    modules = [
        importlib.import_module(f"factorflow{name}")
        for name in (
            "",
            ".kernels",
            ".methods",
            ".theory",
            ".diagnostics",
            ".synthetic",
            ".plot",
            ".sklearn",
        )
    ]
    assert [
        name
        for module in modules
        for name in module.__all__
        if not re.search(rf"[`.]{name}\b", text)
    ] == []


@pytest.mark.parametrize("experiment", EXPERIMENTS, ids=lambda experiment: experiment.name)
def test_gallery(experiment):
    figure, ax = plt.subplots()
    outcome = experiment.run(ax, False)
    plt.close(figure)
    assert outcome.holds, outcome.measured


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def example(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(ROOT / "docs" / "examples" / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return example


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("clicks", r"3\d% of the first ten"),
        ("hologram", r"converged(.|\n)*error 0\.00"),
        ("inpainting", r"PSNR (2[5-9]|3\d)"),
        ("photograph", r"converged .* error \d\.\de-1\d"),
        ("ptychography", r"converged .* 2 modes"),
        ("ratings", r"RMSE 0\.86"),
        ("unrated_films", r"with genres and year: RMSE 0\.9[45]"),
        ("tracks", r"converged(.|\n)* right to [01]\.\d pixels"),
        ("transmission_matrix", "400 of 400 converged"),
    ],
)
def test_examples(run, name, expected):
    assert re.search(expected, run(name))


def test_the_pupil_example_finds_a_bead_near_the_edge_beside_a_hot_pixel(run, tmp_path, rng):
    k = np.fft.fftfreq(64, 130)
    k2 = k[:, None] ** 2 + k**2
    fields = (k2 <= (0.85 / 520) ** 2) * np.exp(
        2j * np.pi * np.sqrt(np.maximum(520.0**-2 - k2, 0)) * 300 * np.arange(-5, 6)[:, None, None]
    )
    stack = rng.poisson(np.roll(abs(np.fft.fft2(fields)) ** 2, (25, 40), (1, 2)) / 10 + 20).astype(
        "uint16"
    )
    stack[0, 60, 2] = 65535
    tifffile.imwrite(tmp_path / "bead.tif", stack)
    printed = run("pupil", "bead.tif", "--side", "64")
    assert re.search(r"converged: .* misfit of 0\.[01].* the background is (19|20)", printed)
    assert re.search(r"spherical: [+-]0\.00", printed)


@pytest.mark.parametrize("channels", [(), (3,)])
def test_the_video_example_writes_three_panels(run, tmp_path, channels):
    frames = np.tile(camera()[::16, ::16] // 2 + 9, (30, 1, 1))
    for t, frame in enumerate(frames):
        frame[8:14, t : t + 3] = 255
    tifffile.imwrite(tmp_path / "clip.tif", np.stack([frames] * 3, -1) if channels else frames)
    run("video", "clip.tif", "--output", "out.tif")
    first = iio.imread(tmp_path / "out.tif")[0].reshape(32, 3, 32, -1)[..., 0]
    assert np.array_equal(first[:, 1], camera()[::16, ::16] // 2 + 9)
    assert np.array_equal(first[:, 2] > 0, frames[0] == 255)
