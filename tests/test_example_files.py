"""The example scripts read files as people save them, or say what is wrong with them."""

import runpy
import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile

EXAMPLES = Path(__file__).resolve().parent.parent / "docs" / "examples"
STACK = np.random.default_rng(0).integers(256, size=(6, 16, 32), dtype=np.uint8)
COLOUR = np.stack([STACK, STACK // 2, STACK // 3], -1)
READERS = {"video": "read_frames", "pupil": "read_planes"}


def page_by_page(path, stack):
    for page in stack:
        tifffile.imwrite(path, page, append=True)


def channels(path, stack):
    tifffile.imwrite(path, np.stack([0 * stack, stack], 1), imagej=True, metadata={"axes": "ZCYX"})


def script(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize(
    ("write", "channel"),
    [
        (tifffile.imwrite, None),
        (page_by_page, None),
        (lambda path, stack: tifffile.imwrite(path, stack, metadata=None), None),
        (lambda path, stack: tifffile.imwrite(path, stack[:, None], imagej=True), None),
        (lambda path, stack: tifffile.imwrite(path, stack.astype(">u2"), compression="zlib"), None),
        (lambda path, stack: tifffile.imwrite(path, stack, ome=True, bigtiff=True), None),
        (lambda path, stack: tifffile.imwrite(path, COLOUR), 0),
        (lambda path, stack: page_by_page(path, COLOUR), 0),
        (channels, 1),
    ],
)
def test_a_tiff_stack_however_it_was_written(name, write, channel, tmp_path):
    write(tmp_path / "Stack 1.TIF", STACK)
    assert np.array_equal(
        script(name)[READERS[name]](str(tmp_path / "Stack 1.TIF"), channel), STACK
    )


@pytest.mark.parametrize(
    ("suffix", "write"), [("npy", np.save), ("png", iio.imwrite), ("gif", iio.imwrite)]
)
@pytest.mark.parametrize("clip", [STACK, COLOUR])
def test_clips_in_other_formats(suffix, write, clip, tmp_path):
    write(tmp_path / f"clip.{suffix}", clip)
    frames = script("video")["read_frames"](str(tmp_path / f"clip.{suffix}"), None)
    assert np.abs(frames.reshape(*STACK.shape, -1)[..., 0] - STACK.astype(int)).max() < 3


def text(path, data):
    path.write_text("no picture")


@pytest.fixture
def run(tmp_path, monkeypatch):
    def main(name, file):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, file])
        script(name)["main"]()

    return main


@pytest.mark.parametrize(
    ("name", "file", "write", "data", "message"),
    [
        ("video", "a.tif", channels, STACK, "--channel"),
        ("video", "a.png", iio.imwrite, COLOUR[0], "one picture"),
        ("video", "a.npy", np.save, STACK[0], "one picture"),
        ("video", "a.npy", np.save, np.stack([STACK] * 5), "more than one clip"),
        ("video", "a.npy", np.save, STACK * 1j, "real numbers"),
        ("video", "a.tif", text, None, "cannot use a.tif"),
        ("pupil", "a.tif", channels, STACK, "--channel"),
        ("pupil", "a.tif", tifffile.imwrite, COLOUR[0], "in colour"),
        ("pupil", "a.tif", tifffile.imwrite, STACK[0], "planes x rows x columns"),
        ("pupil", "a.tif", text, None, "cannot use a.tif"),
        ("transmission_matrix", "a.npy", np.save, STACK, "pixels x input modes"),
        ("transmission_matrix", "a.npy", np.save, [[1, 2], [3, np.nan]], "row 1 holds NaN"),
        ("transmission_matrix", "a.npy", np.save, np.zeros((2, 2)), "zero"),
        ("transmission_matrix", "a.npy", text, None, "cannot use a.npy"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(
    name, file, write, data, message, run, tmp_path, capsys
):
    write(tmp_path / file, data)
    with pytest.raises(SystemExit):
        run(name, file)
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_a_transmission_matrix_with_a_dead_pixel(run, tmp_path, capsys, rng):
    matrix = rng.normal(size=(9, 32)).view(complex)
    matrix[2] = 0
    np.save(tmp_path / "a.npy", matrix)
    run("transmission_matrix", "a.npy")
    assert "8 of 8 converged" in capsys.readouterr().out
