"""The scikit-learn imputer takes the options and the input that the library's own take."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import threadpoolctl
from factorflow import _core
from factorflow.sklearn import LowRankImputer, RobustPCA
from factorflow.synthetic import hide_entries, normal
from reference import difference
from sklearn.impute import SimpleImputer

L = normal((80, 2), rng=1) @ normal((2, 16), rng=2)
M = hide_entries(L, 0.15)
CODED = np.nan_to_num(M, nan=-999.9)


@pytest.mark.parametrize(
    ("X", "code"),
    [
        (CODED, -999.9),
        (CODED.astype(np.float32), -999.9),
        (np.r_[CODED[:40], M[40:]], -999.9),
        (np.ma.masked_equal(CODED, -999.9), np.nan),
        (list(np.ma.masked_equal(CODED, -999.9)), np.nan),
        (pd.DataFrame(M).convert_dtypes(), pd.NA),
        (pl.DataFrame(M, nan_to_null=True), None),
    ],
)
def test_gaps_in_any_form(X, code):
    before = repr(X)
    assert difference(LowRankImputer(missing_values=code).fit_transform(X), L) < 1e-4
    assert repr(X) == before


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("indicate", [False, True])
@pytest.mark.parametrize("output", ["pandas", "polars"])
@pytest.mark.filterwarnings("ignore:Skipping features")
def test_columns_come_and_go_as_in_the_imputers_of_the_library(keep, indicate, output):
    frame = pd.DataFrame(M).add_prefix("x").assign(x0=L[:, 0], x3=np.nan)
    new = frame[:9].assign(x0=np.nan)
    ours, theirs = (
        kind(keep_empty_features=keep, add_indicator=indicate)
        .set_output(transform=output)
        .fit(frame)
        .transform(new)
        for kind in (LowRankImputer, SimpleImputer)
    )
    assert type(ours) is type(theirs)
    assert list(ours.columns) == list(theirs.columns)
    for name in ours.columns:
        is_filled = name[0] == "x" and name != "x3"
        expected = L[:9, int(name[1:])] if is_filled else theirs[name]
        assert np.allclose(ours[name], expected, atol=1e-6)


def test_the_range_binds_the_fills_and_not_the_data():
    high = np.arange(1, 18) / 10
    X = np.c_[M, np.full(80, np.nan)]
    filled = LowRankImputer(min_value=0.05, max_value=high, keep_empty_features=True).fit_transform(
        X
    )
    assert np.allclose(filled, np.where(np.isnan(X), np.c_[L, np.zeros(80)].clip(0.05, high), X))
    with pytest.raises(ValueError, match="min_value exceeds max_value"):
        LowRankImputer(min_value=1, max_value=0).fit(M)


def test_amounts_are_not_negative_unless_that_is_allowed():
    X = hide_entries(np.exp(L + 0.3 * normal(L.shape)), 0.15)
    assert LowRankImputer().fit_transform(X).min() == 0
    assert LowRankImputer(min_value=-np.inf).fit_transform(X).min() < 0


@pytest.mark.parametrize("kind", [LowRankImputer, RobustPCA])
@pytest.mark.parametrize(
    "X", [M.astype(str), M.astype(str).astype(object), pd.DataFrame(M).astype({2: str})]
)
def test_text_is_not_taken_for_numbers(kind, X):
    with pytest.raises(TypeError, match="expected numbers"):
        kind().fit(X)


@pytest.mark.parametrize("kind", [LowRankImputer, RobustPCA])
def test_threads_hold_in_transform(kind, monkeypatch):
    model, counts, start = kind(threads=1).fit(M), [], _core.Settings.__init__

    def record(self, threads, *others):
        pools = threadpoolctl.threadpool_info()
        counts.extend([threads, *(p["num_threads"] for p in pools if p["user_api"] == "blas")])
        start(self, threads, *others)

    monkeypatch.setattr(_core.Settings, "__init__", record)
    with threadpoolctl.threadpool_limits(2):
        model.transform(M)
    assert set(counts) == {1}
