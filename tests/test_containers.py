"""Frames, labelled arrays, masks and sparse formats give what the plain array gives."""

from decimal import Decimal

import dask.array as da
import factorflow as ff
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import xarray as xr
from factorflow.synthetic import add_outliers, hide_entries, low_rank, normal
from reference import difference
from scipy.io import netcdf_file

pytestmark = pytest.mark.filterwarnings("error::DeprecationWarning", "error::FutureWarning")

NAMES = list("abcdefghijklmnopqrst")
L = np.matmul(low_rank(60, 20, 2)[0], low_rank(60, 20, 2)[1].T)
M = hide_entries(L, 0.2)
FRAMES = {
    "pandas": lambda X, names: pd.DataFrame(X, columns=names),
    "pandas nullable": lambda X, names: pd.DataFrame(X, columns=names).convert_dtypes(),
    "polars": lambda X, names: pl.DataFrame(X, names, orient="row", nan_to_null=True),
    "pyarrow": lambda X, names: pa.table([pa.array(x, from_pandas=True) for x in X.T], names),
    "xarray": lambda X, names: xr.DataArray(X, {"feature": names}, ("sample", "feature")),
}
SOLVERS = [ff.matrix_completion, ff.robust_pca]


@pytest.fixture(params=FRAMES)
def frame(request):
    return FRAMES[request.param]


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_frame_comes_back_in_its_own_type_and_its_columns_go_by_name(solver, frame):
    fit = solver(frame(M, NAMES))
    new = fit.fold_in(frame(np.c_[M[:5, ::-1], np.ones(5)], [*NAMES[::-1], "extra"]))
    assert list(fit.col_labels) == list(new.col_labels) == NAMES
    assert type(fit.to_dense()) is type(new.to_dense()) is type(frame(M, NAMES))
    assert difference(np.asarray(fit.to_dense()), L) < 1e-7
    assert difference(np.asarray(new.to_dense()), L[:5]) < 1e-7
    assert fit.predict(3, "c") == pytest.approx(L[3, 2])


def test_one_kind_of_frame_matches_another(frame):
    first = pl.DataFrame(np.nan_to_num(M), NAMES, orient="row")
    fit = ff.matrix_completion(first, observed=frame(~np.isnan(M[:, ::-1]), NAMES[::-1]))
    assert difference(np.asarray(fit.fold_in(frame(M[:, ::-1], NAMES[::-1])).to_dense()), L) < 1e-7
    again = ff.matrix_completion(frame(M, NAMES), 2, init=frame(L[:, ::-1], NAMES[::-1]))
    assert again.n_iter < fit.n_iter


def test_a_whole_frame_is_approximated(frame):
    dense = ff.low_rank_approximation(frame(L, NAMES), 2).to_dense()
    assert type(dense) is type(frame(L, NAMES))
    assert difference(np.asarray(dense), L) < 1e-9


@pytest.mark.parametrize(
    "wrap",
    [
        lambda table: table.to_batches()[0],
        lambda table: pa.concat_tables([table[:7], table[7:]]),
        nw.from_native,
        lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
        lambda table: table.to_pandas().astype(object),
        lambda table: table.to_pandas().astype("Sparse[float]"),
    ],
)
def test_other_forms_of_a_frame(wrap):
    fit = ff.matrix_completion(wrap(FRAMES["pyarrow"](M, NAMES)))
    new = fit.fold_in(wrap(FRAMES["pyarrow"](M[:, ::-1], NAMES[::-1])))
    assert difference(np.asarray(new.to_dense()), L) < 1e-7


COLUMNS = {
    "small": [1, None, 3],
    "flag": [True, None, False],
    "money": [Decimal("1.5"), None, Decimal(2)],
    "empty": [None] * 3,
    "whole": [4, 5, 6],
}


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(COLUMNS).astype({"small": "Int8", "flag": "boolean"}),
        pd.DataFrame(COLUMNS, dtype=object).replace({None: pd.NA}),
        pl.DataFrame(COLUMNS).cast({"small": pl.Int8, "whole": pl.Int128, "empty": pl.String}),
        pl.DataFrame(COLUMNS),
        pa.table(COLUMNS),
        list(zip(*COLUMNS.values(), strict=True)),
    ],
)
def test_columns_of_any_type_of_number(table):
    values = ff._base.checks.numbers("M", table)
    assert values.dtype == np.float64
    np.testing.assert_equal(values, np.array(list(COLUMNS.values()), float).T)


@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame({"a": [1, None], "b": [2, 3]}).cast(pl.Int8),
        pl.DataFrame({"a": [1, None], "b": [2, 3]}).cast({"a": pl.UInt64}),
        pa.table({"a": pa.array([1, None], "uint8"), "b": pa.array([2, 3], "uint8")}),
        pd.DataFrame({"a": [1, None], "b": [2, 3]}, dtype="Int8"),
    ],
)
def test_integers_with_nulls_are_read_in_double_precision(table):
    values = ff._base.checks.numbers("M", table)
    np.testing.assert_array_equal(values, np.array([[1, 2], [np.nan, 3]]), strict=True)


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize(
    "column",
    [
        pd.Series(["1", "2", "3"]),
        pd.Series([None, "2", "3"], dtype=object),
        pd.Series(["1", "2", "3"], dtype="category"),
        pd.date_range("2020", periods=3),
        pd.date_range("2020", periods=3).date,
        pd.to_timedelta([1, 2, 3]),
    ],
)
def test_a_column_of_no_numbers_is_named(convert, column):
    with pytest.raises(TypeError, match="column 'zip code' of M"):
        ff.matrix_completion(convert(pd.DataFrame({"age": [1.0, 2, 3], "zip code": column})))


@pytest.mark.parametrize(
    ("value", "match"),
    [
        (pd.DataFrame({"grade": pd.Categorical([1, 2])}), "column 'grade'"),
        (pd.DataFrame({"month": pd.period_range("2020", periods=2)}), "column 'month'"),
        (pd.DataFrame({"mixed": [1.0] * 200 + ["2"]}), "column 'mixed'"),
        (pl.DataFrame({"a": [[1], [2]]}), "column 'a'"),
        (np.array([[1, "2"]], object), "'2'"),
        ([["1", "2"]], "expected numbers"),
        ([[1, 2], [3]], "not an array"),
        (pl.LazyFrame({"a": [1]}), "collect"),
        (xr.Dataset({"a": ("x", [1])}), "to_dataarray"),
    ],
)
def test_what_is_no_table_of_numbers_is_refused(value, match):
    with pytest.raises(TypeError, match=match):
        ff.matrix_completion(value)


def test_repeated_names_and_complex_columns_of_pandas():
    frame = pd.DataFrame(M * (1 + 2j), columns=["a", "b"] * 10)
    new = ff.matrix_completion(frame).fold_in(frame[:4]).to_dense()
    assert new.columns.equals(frame.columns)
    assert difference(new, L[:4] * (1 + 2j)) < 1e-7


def test_single_rows_go_by_label():
    fit = ff.matrix_completion(pd.DataFrame(M, columns=NAMES))
    for row in (
        pd.Series(M[0], NAMES)[::-1],
        xr.DataArray(M[0], {"x": NAMES})[::-1],
        pl.Series(M[0]),
    ):
        assert difference(np.asarray(fit.fold_in(row).to_dense()), L[:1]) < 1e-7


def test_a_labelled_video_keeps_its_coordinates_and_its_dimensions_go_by_name(tmp_path):
    coords = {
        "time": pd.date_range("2020", periods=60),
        "y": [4.0, 3.0, 2.0, 1.0],
        "depth": (("y", "x"), normal((4, 5))),
        "site": "north",
    }
    clean = xr.DataArray(L.reshape(60, 4, 5), coords, ("time", "y", "x"), "heat")
    seen = xr.DataArray([True] * 4, {"y": coords["y"][::-1]})
    fit = ff.robust_pca(clean.copy(data=add_outliers(L, 0.02, 9).reshape(60, 4, 5)), observed=seen)
    xr.testing.assert_allclose(fit.to_dense(), clean, atol=1e-6)
    assert fit.to_dense().name == "heat"
    new = fit.fold_in(clean[:3].sortby("y").transpose("x", "time", "y"))
    xr.testing.assert_allclose(new.to_dense(), clean[:3], atol=1e-6)


def test_stacked_dimensions_of_xarray():
    stacked = xr.DataArray(M.reshape(60, 4, 5), dims=("t", "y", "x")).stack(pixel=("y", "x"))
    xr.testing.assert_allclose(ff.matrix_completion(stacked).to_dense(), stacked.copy(data=L))


def test_a_symmetric_frame_needs_one_order():
    frame = pd.DataFrame(L.T @ L, NAMES, NAMES)
    with pytest.raises(ValueError, match="different orders"):
        ff.matrix_completion(frame[::-1], psd=True)


class MasksOnlyWhenSliced:
    def __init__(self, masked):
        self.masked, self.shape = masked, masked.shape

    def __getitem__(self, index):
        return self.masked[index]

    def __array__(self, dtype=None, copy=None):
        return self.masked.data


def in_netcdf(masked, path):
    with netcdf_file(path, "w") as file:
        for axis, size in enumerate(masked.shape):
            file.createDimension(str(axis), size)
        variable = file.createVariable("v", "d", tuple(map(str, range(masked.ndim))))
        variable[:], variable._FillValue = masked.data, -999.0
    with netcdf_file(path, mmap=False, maskandscale=True) as file:
        return file.variables["v"]


MASKED = {
    "array": lambda masked, path: masked,
    "rows": lambda masked, path: list(masked),
    "cells": lambda masked, path: [list(row) if row.shape else row for row in masked],
    "objects": lambda masked, path: masked.astype(object),
    "sliced": lambda masked, path: MasksOnlyWhenSliced(masked),
    "netcdf": in_netcdf,
}


@pytest.fixture(params=MASKED)
def masked(request, tmp_path):
    def hold(array):
        coded = np.ma.masked_equal(np.nan_to_num(array, nan=-999), -999)
        return MASKED[request.param](coded, tmp_path / "data.nc")

    return hold


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_mask_is_kept_wherever_it_comes_from(solver, masked):
    fit = solver(masked(M))
    assert difference(fit.to_dense(), L) < 1e-7
    assert difference(fit.fold_in(masked(M[0])).to_dense(), L[:1]) < 1e-7


def test_masked_measurements_and_entries(masked):
    A, _, y = ff.synthetic.phase_retrieval(10, 100)
    y[::3] = np.nan
    assert np.array_equal(
        ff.phase_retrieval(A, intensity=masked(y)).x, ff.phase_retrieval(A, intensity=y).x
    )
    entries = ff.Entries(*np.indices(M.shape).reshape(2, -1), masked(M.ravel()))
    assert difference(ff.matrix_completion(entries).to_dense(), L) < 1e-7
    with pytest.raises(ValueError, match="NaN"):
        ff.low_rank_approximation(masked(M), 2)


def test_masks_in_dask_in_observed_and_in_positions():
    coded = np.ma.masked_equal(np.nan_to_num(M, nan=-999), -999)
    assert difference(ff.matrix_completion(da.from_array(coded, 20)).to_dense(), L) < 1e-7
    fit = ff.matrix_completion(
        coded.data, observed=np.ma.array(np.ones(M.shape, bool), mask=coded.mask)
    )
    assert difference(fit.to_dense(), L) < 1e-7
    with pytest.raises(ValueError, match="masked"):
        fit.predict(np.ma.masked_equal([0, 1], 1), 0)


def test_padding_is_not_taken_for_observed_zeros():
    stored = sp.csr_array(np.nan_to_num(M))
    blocks = sp.bsr_array(stored, blocksize=(2, 2))
    with pytest.raises(TypeError, match=r"BSR.*padding"):
        ff.matrix_completion(blocks)
    with pytest.raises(TypeError, match=r"BSR.*padding"):
        ff.kernels.sampled_gradient(np.ones((60, 1)), np.ones((20, 1)), blocks)
    with pytest.raises(TypeError, match=r"DIA.*padding"):
        ff.matrix_completion(stored.todia())
    best = [ff.low_rank_approximation(form, 2).top(0, 1)[0] for form in (stored, blocks)]
    assert best[0] == best[1]
    whole_blocks = L * hide_entries(np.ones((30, 10)), 0.2).repeat(2, 0).repeat(2, 1)
    fit = ff.matrix_completion(sp.bsr_array(np.nan_to_num(whole_blocks), blocksize=(2, 2)))
    assert difference(fit.to_dense(), L) < 1e-7
