"""Labels match by value, whatever holds them, and those that cannot match are refused."""

import datetime as dt
from decimal import Decimal
from itertools import product
from zoneinfo import ZoneInfo

import factorflow as ff
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

SMALL = [7, 3, 100]
HUGE = [2**63 + 1, 2**63 + 2, 5]
TEXT = ["4", "é", "007"]
DAYS = [dt.date(2021, 3, 2), dt.date(1969, 1, 1), dt.date(2021, 3, 1)]
SPANS = [dt.timedelta(hours=hours) for hours in (5, -1, 48)]
# In Paris the clocks show the first two of these alike.
INSTANTS = pd.to_datetime(["2021-10-31 00:30Z", "2021-10-31 01:30Z", "2021-01-01 00:00Z"])
IN_PARIS = [moment.astimezone(ZoneInfo("Europe/Paris")) for moment in INSTANTS.to_pydatetime()]


def held(values):
    return [
        values,
        tuple(values),
        pd.Series(values),
        pd.Index(values),
        pl.Series(values),
        pa.array(values),
    ]


# The members of a family are the same three labels.
FAMILIES = {
    "small": [
        *held(SMALL),
        *(np.array(SMALL, dtype) for dtype in ("i1", "u1", ">i4", "u8", "f2", "f8", object)),
        [np.int8(7), np.uint64(3), 100.0],
        list(map(Decimal, SMALL)),
        pd.Series(SMALL, dtype="Int16"),
        pd.Categorical(SMALL),
        pl.Series(SMALL, dtype=pl.Int128),
        xr.DataArray(SMALL),
    ],
    "huge": [HUGE, np.array(HUGE, "u8"), pl.Series(HUGE, dtype=pl.UInt64), np.array(HUGE, object)],
    "fractions": [[0.1, 0.7, 0.2], np.float32([0.1, 0.7, 0.2])],
    "text": [
        *held(TEXT),
        np.array(TEXT),
        np.array(TEXT, "T"),
        list(np.array(TEXT)),
        pd.Categorical(TEXT),
        pl.Series(TEXT, dtype=pl.Categorical),
        pa.array(TEXT).dictionary_encode(),
    ],
    "days": [
        *held(DAYS),
        *(np.array(DAYS, f"M8[{unit}]") for unit in ("D", "s", "ns")),
        list(np.array(DAYS, "M8[ns]")),
        pd.to_datetime(DAYS),
        list(pd.to_datetime(DAYS)),
        list(pd.to_datetime(DAYS).to_pydatetime()),
    ],
    "spans": [*held(SPANS), np.array(SPANS, "m8[h]"), list(pd.to_timedelta(SPANS))],
    "instants": [
        INSTANTS,
        INSTANTS.tz_convert("Asia/Tokyo"),
        IN_PARIS,
        pl.Series(IN_PARIS),
        pa.array(INSTANTS),
    ],
    "pairs": [
        list(zip(SMALL, DAYS, strict=True)),
        pd.MultiIndex.from_arrays([SMALL, pd.to_datetime(DAYS)]),
    ],
}


def fit_of(labels):
    """Its entries are 1, 2 and 4, in the order of the labels."""
    if isinstance(labels, pd.Index):
        return ff.low_rank_approximation(pd.DataFrame([1.0, 2, 4], labels), 1)
    return ff.matrix_completion(ff.Entries(labels, [0] * 3, [1, 2, 4]), 1, method="gd")


pytestmark = pytest.mark.filterwarnings("ignore::factorflow.ConvergenceWarning")


@pytest.mark.parametrize("family", FAMILIES)
def test_the_same_values_match_in_any_container(family):
    for labels in FAMILIES[family]:
        fit = fit_of(labels)
        for wanted in FAMILIES[family]:
            assert fit.predict(wanted, 0) == pytest.approx([1, 2, 4]), (labels, wanted)


KINDS = ["small", "text", "days", "spans", "instants", "pairs"]


@pytest.mark.parametrize(("own", "other"), [(a, b) for a, b in product(KINDS, KINDS) if a != b])
def test_labels_of_another_kind_are_refused(own, other):
    for labels in FAMILIES[own]:
        with pytest.raises(TypeError, match="cannot match"):
            fit_of(labels).predict(FAMILIES[other][0], 0)


@pytest.mark.parametrize(
    ("labels", "strangers"),
    [
        (np.int8([-1, 0, 44]), np.array([255, 256, 300])),
        (np.int64([-1, 2**53, 2**62]), np.uint64([2**64 - 1, 2**53 + 1, 2**62 + 1])),
        (np.uint64([2**64 - 1, 0, 1]), [-1, 2**64, 2**70]),
        (np.int64([2**53 + 1, 0, 1]), [2.0**53, 0.5, np.nan]),
        (np.float64([2**53, 0, 1]), [2**53 + 1]),
        (np.array(DAYS, "M8[D]"), np.array(["2021-03-02T01", "NaT"], "M8[h]")),
        (np.array(DAYS, "M8[ns]"), np.array(["9999-01-01"], "M8[D]")),
        (np.float64([1e9 + 1, 1e9 + 2, 0]), np.float32([1e9])),
        (TEXT, ["7", None]),
        (SMALL, np.ma.masked_equal([7], 7)),
    ],
)
def test_no_rounding_or_overflow_makes_a_stranger_known(labels, strangers):
    assert fit_of(labels).predict(strangers, 0) == pytest.approx(7 / 3)


def test_single_and_nested_labels():
    assert fit_of(DAYS).predict(np.datetime64("1969"), 0) == pytest.approx(2)
    assert fit_of(FAMILIES["pairs"][1]).predict((3, DAYS[1]), 0) == pytest.approx(2)
    assert fit_of(TEXT).predict([["4"], ["007"]], [0, 0]).round().tolist() == [[1, 1], [4, 4]]
    assert fit_of(TEXT).predict([], 0).shape == (0,)


def test_text_stands_for_the_dates_of_a_pandas_index():
    fit = fit_of(pd.to_datetime(DAYS))
    assert fit.predict(["2021-03-01", "2000-01-01"], 0) == pytest.approx([4, 7 / 3])
    assert fit.predict("2000-01-01", 0) == pytest.approx(7 / 3)
    assert fit_of(pd.period_range("2020-01", periods=3, freq="M")).predict(
        "2020-02", 0
    ) == pytest.approx(2)


def test_every_question_refuses_numbers_for_text():
    frame = pd.DataFrame(np.outer([1, 2, 3], [1.0, 2, 4]), ["0", "1", "2"], ["0", "1", "2"])
    fit, numbered = ff.matrix_completion(frame, 1), pd.DataFrame(frame.to_numpy())
    for ask in (
        lambda: fit.predict(["0", 1], "0"),
        lambda: fit.top(0, 1),
        lambda: fit.fold_in(numbered),
        lambda: fit.fold_in(frame.rename(columns={"1": 1})),
        lambda: fit.fold_in(ff.Entries(["new"], [1], [2.0])),
        lambda: ff.matrix_completion(numbered, init=fit),
        lambda: fit_of([0, 1, 2]).predict([False], 0),
    ):
        with pytest.raises(TypeError, match="cannot match"):
            ask()


def test_entries_with_one_label_in_two_forms():
    with pytest.raises(TypeError, match="4 both as text and not"):
        fit_of([4, "4", 5])
    assert len(fit_of([DAYS[0], np.datetime64(DAYS[0]), pd.Timestamp(DAYS[0])]).row_labels) == 1
    rows, cols = np.uint64([2**60, 2**60 + 1, 2**60]), np.int64([2**60, 2**60 + 1, 2**60 + 1])
    assert len(ff.matrix_completion(ff.Entries(rows, cols, [1, 4, 2]), psd=True).row_labels) == 2


@pytest.mark.parametrize(
    "labels",
    [
        [1, None, 2],
        [1.0, np.nan, 2.0],
        np.ma.masked_equal(SMALL, 3),
        pl.Series([1, None, 2]),
        pd.Series(["a", None, "b"], dtype="string"),
        pd.to_datetime(["2020", None, "2021"]).to_numpy(),
    ],
)
def test_a_missing_label_is_refused(labels):
    with pytest.raises(ValueError, match="missing label"):
        fit_of(labels)
