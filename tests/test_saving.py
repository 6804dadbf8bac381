"""Fits go through a file unchanged, and no file, however damaged, does harm."""

import datetime as dt
import io
import json
import os
import uuid
import warnings
import zipfile
from decimal import Decimal
from zoneinfo import ZoneInfo

import factorflow as ff
import numpy as np
import pandas as pd
import pytest
from factorflow._fits import storage
from saved_fits import FOLDER, MAKERS, answers, small_fit, table

every_kind = pytest.mark.parametrize("kind", MAKERS)


def saved(fit):
    file = io.BytesIO()
    fit.save(file)
    return file


def members(fit):
    file = saved(fit)
    file.seek(0)
    arrays = dict(np.load(file, allow_pickle=False))
    return json.loads(arrays.pop("header").tobytes()), arrays


def packed(header, arrays, write=np.savez):
    file = io.BytesIO()
    write(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return file


def assert_same(fit, other):
    assert type(fit) is type(other)
    np.testing.assert_equal(answers(fit), answers(other))


@every_kind
def test_a_loaded_fit_gives_the_same_answers(kind, tmp_path):
    small_fit(kind).save(tmp_path / "fit")
    assert_same(ff.load(str(tmp_path / "fit")), small_fit(kind))
    assert os.listdir(tmp_path) == ["fit"]


def test_the_table_of_fits_holds_every_class_of_the_format():
    text = "".join(json.dumps(members(small_fit(kind))[0]) for kind in MAKERS)
    assert [name for name in storage._CLASSES if f'"class": "{name}"' not in text] == []


STORED = [path for path in sorted(FOLDER.glob("*/*.npz")) if "answers" not in path.name]


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_files_of_every_format_version_give_the_answers_that_they_gave(path):
    found = answers(ff.load(path))
    with np.load(path.with_suffix(".answers.npz")) as expected:
        for name, value in expected.items():
            if value.dtype.kind in "fc":  # Another processor rounds differently.
                margin = np.finfo(value.dtype).eps ** 0.5 * abs(value).max(initial=0)
                np.testing.assert_allclose(found[name], value, atol=margin, err_msg=name)
            else:
                np.testing.assert_equal(found[name], value, name)


DAYS = pd.date_range("2021-10-29", periods=4)
PARIS = ZoneInfo("Europe/Paris")
LABELS = [
    np.array([3, -1, 2, 100], np.int8),
    np.array([0, 1, 2**63, 2**64 - 1], np.uint64),
    [-1, 2**70, 2**63, 5],
    np.array([0.1, 0.2, np.inf, 4], np.float32),
    ["a", "é\0", "\ud800", ""],
    [b"a", b"\xff", b"", b"d"],
    [1, "one", 2.5, (1, ("a", None))],
    [Decimal("0.1"), 1j, uuid.UUID(int=7), float("inf")],
    list(DAYS.date),
    list(DAYS.to_pydatetime()),
    list(DAYS.tz_localize(PARIS) + pd.Timedelta(1, "ns")),
    [dt.datetime(2021, 10, 31, hour, tzinfo=PARIS) for hour in (0, 1, 4, 5)],
    [dt.time(1), dt.timedelta(1, 2, 3), np.timedelta64(2, "h"), np.datetime64("2020-01")],
    DAYS.values,
    np.diff(pd.to_datetime([0, 1, 3, 7, 15]).values),
]


@pytest.mark.parametrize("labels", LABELS)
def test_labels_of_entries_come_back(labels):
    M = table(cols=4, noise=0)
    i, j = np.nonzero(~np.isnan(M))
    cols = labels[j] if isinstance(labels, np.ndarray) else [labels[k] for k in j]
    with warnings.catch_warnings(action="ignore", category=ff.ConvergenceWarning):
        fit = ff.matrix_completion(ff.Entries(i, cols, M[i, j]), 2)
    loaded = ff.load(saved(fit))
    assert loaded.col_labels.dtype == fit.col_labels.dtype
    assert list(loaded.col_labels) == list(fit.col_labels)
    assert np.array_equal(loaded.predict(0, labels), fit.predict(0, labels))


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(2, 10, 2),
        pd.Index(["a", "b", None, "a"], name="key"),
        pd.Index([0.5, np.nan, 1, 2], name=("a", 1)),
        DAYS,
        DAYS.tz_localize(ZoneInfo("America/New_York")).as_unit("s"),
        DAYS.tz_localize(dt.timezone(dt.timedelta(hours=-3))),
        DAYS.to_period("D"),
        pd.to_timedelta([1, 2, None, 9], unit="h"),
        pd.interval_range(0, 4),
        pd.CategoricalIndex(list("abca"), list("cbaz"), ordered=True, name="grade"),
        pd.MultiIndex.from_product([DAYS[:2], ["x", "y"]], names=["day", None]),
    ],
)
def test_the_index_of_a_frame_comes_back(index):
    fit = ff.low_rank_approximation(pd.DataFrame(np.eye(4) + 1, index, index), 1)
    pd.testing.assert_frame_equal(ff.load(saved(fit)).to_dense(), fit.to_dense())


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "fit.npz"
    small_fit("phase").save(path)
    odd = ff.low_rank_approximation(pd.DataFrame(np.ones((2, 2)), [object(), object()]), 1)
    with pytest.raises(TypeError, match="type object, which cannot be saved"):
        odd.save(path)

    def fill_the_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_the_disk)
    with pytest.raises(OSError, match=r"No space.*fit\.npz"):
        small_fit("completion").save(path)
    assert os.listdir(tmp_path) == ["fit.npz"]
    assert_same(ff.load(path), small_fit("phase"))


def test_files_of_other_kinds_are_refused(tmp_path):
    header, arrays = members(small_fit("phase"))
    with pytest.raises(ValueError, match=r"version 2.*upgrade"):
        ff.load(packed(header | {"version": 2}, arrays))
    with pytest.raises(ValueError, match="compressed"):
        ff.load(packed(header, arrays, np.savez_compressed))
    with pytest.raises(ValueError, match="dtype object"):
        ff.load(packed(header, arrays | {"fit.x": np.array([print])}))
    with pytest.raises(ValueError, match="unknown item"):
        ff.load(packed(header | {"fit": {"class": "builtins.print", "fields": {}}}, arrays))
    np.savez(tmp_path / "other.npz", x=np.ones(3))
    with pytest.raises(ValueError, match=r"other\.npz.*not a saved fit"):
        ff.load(tmp_path / "other.npz")
    with pytest.raises(FileNotFoundError):
        ff.load(tmp_path / "absent.npz")


def test_an_array_cannot_claim_more_memory_than_the_file_has():
    header, arrays = members(small_fit("phase"))
    del arrays["fit.x"]
    file = packed(header, arrays)
    with zipfile.ZipFile(file, "a") as archive, archive.open("fit.x.npy", "w") as member:
        claim = {"descr": "<f8", "fortran_order": False, "shape": (2**40,)}
        np.lib.format.write_array_header_1_0(member, claim)
    with pytest.raises(ValueError, match="size of its shape"):
        ff.load(file)


def load_or_refuse(file):
    try:
        return ff.load(file)
    except ValueError as error:
        message = str(error)
    assert "is damaged" in message or "upgrade" in message
    return None


@every_kind
def test_damaged_bytes_are_noticed(kind, rng):
    data = saved(small_fit(kind)).getvalue()
    for end in rng.integers(len(data), size=10):
        assert load_or_refuse(io.BytesIO(data[:end])) is None
    for place in rng.integers(len(data), size=30):
        damaged = bytearray(data)
        damaged[place] ^= 1 << rng.integers(8)
        if (fit := load_or_refuse(io.BytesIO(damaged))) is not None:  # A time stamp, say, was hit.
            assert_same(fit, small_fit(kind))


def changed_arrays(array, rng):
    yield array[None]
    yield array.astype(np.int8 if array.dtype.kind == "b" else bool)
    if array.ndim:
        yield from (array[1:], array[:0], array[..., 1:], np.concatenate([array, array]))
        yield from (array.T, array[::-1])
    if array.size and array.dtype.kind in "ifc":
        yield array.real.astype(np.float16 if array.dtype.kind != "i" else float)
        for value in (-1, 0, 127) if array.dtype.kind == "i" else (np.nan, np.inf, -1, 0):
            changed = array.copy()
            changed.flat[rng.integers(array.size)] = value
            yield changed


def slots(node):
    """Each container in the header, with each of its keys."""
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(min(len(node), 4)):
            yield node, key
            yield from slots(node[key])


def changed_files(fit, rng):
    header, arrays = members(fit)
    for name, array in arrays.items():
        for changed in changed_arrays(array, rng):
            yield packed(header, arrays | {name: changed})
    values = [None, -1, 0, 2**40, 0.5, float("nan"), True, False, "text", [], {"array": "header"}]
    for node, key in slots(header):
        kept = node[key]
        for choice in rng.choice(len(values), 2, replace=False):
            node[key] = values[choice]
            yield packed(header, arrays)
        node[key] = kept


@every_kind
def test_an_edited_file_is_refused_or_is_a_fit_that_works(kind, rng):
    with np.errstate(all="ignore"):
        fits = [load_or_refuse(file) for file in changed_files(small_fit(kind), rng)]
    assert fits.count(None) > len(fits) / 3
    for fit in filter(None, fits):
        for name, value in answers(fit).items():
            assert value.dtype.kind not in "fc" or not np.isnan(value).any(), name
