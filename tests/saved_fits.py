"""One small fit of every kind that can be saved, and the questions that each can answer.

Run as a script, it writes those fits that tests/saved/ lacks, with their answers. Files of a
released format version are never written again: they show that users' files still open.
"""

import dataclasses
import functools
import warnings
from pathlib import Path

import factorflow as ff
import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse as sp
import xarray as xr
from factorflow._fits.storage import VERSION
from factorflow.synthetic import hide_entries, low_rank, normal

FOLDER = Path(__file__).parent / "saved"


def table(rows=30, cols=12, noise=0.05, **options):
    U, V = low_rank(rows, cols, 2, **options)
    return hide_entries(U @ V.conj().T + noise * normal((rows, cols), rng=1), 0.2)


def entries():
    M = table()
    i, j = np.nonzero(~np.isnan(M))
    return ff.Entries([f"user {k}" for k in i], np.datetime64("2020-01-01") + j, M[i, j])


def frame():
    days = pd.date_range("2020-03-20", periods=30, tz="Europe/Paris", name="day")
    return pd.DataFrame(table(), days, pd.MultiIndex.from_product([["a", "b"], range(6)]))


def labelled_array():
    coords = {"place": list("abcdefghijkl"), "height": ("place", np.arange(12.0)), "unit": "K"}
    return xr.DataArray(table(), coords, ("day", "place"), "heat")


def with_features():
    U, V = low_rank(30, 12, 2)
    about = pd.DataFrame(hide_entries(U, 0.1), columns=["age", "height"])
    return ff.matrix_completion(table(), row_features=about, col_features=V)


def phase(solver, arrange=np.asarray):
    A, _, y = ff.synthetic.phase_retrieval(6, 60)
    return solver(A, intensity=arrange(y))


def deconvolution():
    A, x, _ = ff.synthetic.phase_retrieval(6, 60)
    return ff.blind_deconvolution(A, 3, A @ x + np.roll(A @ x, 2))


def sensing():
    U, V = low_rank(5, 4, 1)
    A = normal((80, 5, 4))
    return ff.matrix_sensing(A, np.tensordot(A, U @ V.T), 1)


def ptychography():
    scan = ff.synthetic.ptychography(20, 16)
    return ff.ptychography(scan.positions, intensity=scan.intensity)


MAKERS = {
    "ptychography": ptychography,
    "phase": lambda: phase(ff.phase_retrieval),
    "batch": lambda: phase(ff.phase_retrieval_batch, lambda y: np.stack([y, 4 * y])),
    "deconvolution": deconvolution,
    "sensing": sensing,
    "completion": lambda: ff.matrix_completion(table()),
    "completion_complex": lambda: ff.matrix_completion(table(complex=True).astype("F"), 2),
    "completion_exact": lambda: ff.matrix_completion(table(noise=0), 2, method="als"),
    "completion_table": lambda: ff.matrix_completion(hide_entries(normal((200, 6)).cumsum(1), 0.1)),
    "completion_entries": lambda: ff.matrix_completion(entries()),
    "completion_frame": lambda: ff.matrix_completion(frame()),
    "completion_bounded": lambda: ff.matrix_completion(abs(table(noise=0.5))),
    "completion_polars": lambda: ff.matrix_completion(pl.DataFrame(table()), bounds=(-1, None)),
    "completion_xarray": lambda: ff.matrix_completion(labelled_array()),
    "completion_features": with_features,
    "robust": lambda: ff.robust_pca(ff.synthetic.add_outliers(table(60, 30), 0.03, 20)),
    "robust_complex": lambda: ff.robust_pca(table(60, 30, complex=True).astype("F"), 2),
    "robust_table": lambda: ff.robust_pca(hide_entries(normal((200, 6)).cumsum(1), 0.1)),
    "folded_in": lambda: ff.matrix_completion(table()).fold_in(table()[:3]),
    "implicit": lambda: ff.implicit_feedback(table() > 0.2, 3),
    "tensor": lambda: ff.tensor_completion(table(30, 12).reshape(30, 3, 4), 2),
    "tensor_field": lambda: ff.tensor_completion(normal((7, 8, 9)).cumsum(0).cumsum(1).cumsum(2)),
    "approximation": lambda: ff.low_rank_approximation(sp.csr_array(np.triu(normal((9, 7)), 1)), 2),
}


@functools.cache
def small_fit(kind):
    with warnings.catch_warnings(action="ignore", category=ff.ConvergenceWarning):
        return MAKERS[kind]()


def answers(fit):
    """All that a user can learn from the fit, as arrays by name."""
    fields = [field.name for field in dataclasses.fields(fit) if field.name[0] != "_"]
    found = {name: getattr(fit, name) for name in fields} | {"status": fit.status}
    if isinstance(fit, ff.MatrixFit) and _has_unique_labels(fit):
        found |= _matrix_answers(fit)
    elif isinstance(fit, ff.TensorFit):
        found["dense"] = fit.to_dense()
        found["low"], found["high"] = fit.interval(*np.indices(found["dense"].shape))
    elif hasattr(fit, "to_dense"):
        found["dense"] = fit.to_dense()
    elif hasattr(fit, "predict"):
        found["predicted"] = fit.predict()
    arrays = {
        name: value.toarray() if sp.issparse(value) else value for name, value in found.items()
    }
    arrays = {name: np.asarray(value) for name, value in arrays.items()}
    return {name: np.vectorize(str)(a) if a.dtype == object else a for name, a in arrays.items()}


def _has_unique_labels(fit):
    """Those of a frame may repeat, and then cannot be asked for."""
    return all(x is None or len(set(x)) == len(x) for x in (fit.row_labels, fit.col_labels))


def _matrix_answers(fit):
    rows, cols = (
        np.arange(len(factor)) if labels is None else np.asarray(labels)
        for factor, labels in ((fit.left, fit.row_labels), (fit.right, fit.col_labels))
    )
    dense = fit.to_dense()
    rows_again = np.asarray(dense)[:2]
    new = fit.fold_in(abs(rows_again) if isinstance(fit, ff.ImplicitFit) else rows_again)
    found = {"rows": rows, "cols": cols, "dense": dense, "new": new.to_dense()}
    if not isinstance(fit, ff.ImplicitFit):
        found["value"], found["std"] = fit.predict(rows[:, None], cols, return_std=True)
    if not np.iscomplexobj(fit.left):
        best = (_best_unseen(fit, rows[k : k + 1]) for k in range(3))
        found["top"] = np.array(list(best))
    return found


def _best_unseen(fit, row):
    try:
        return fit.top(row, 1)[1].item()
    except ValueError:  # The row has seen every column.
        return 0.0


if __name__ == "__main__":
    folder = FOLDER / f"version_{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for kind in MAKERS:
        if not (folder / f"{kind}.npz").exists():
            small_fit(kind).save(folder / f"{kind}.npz")
            np.savez_compressed(folder / f"{kind}.answers.npz", **answers(small_fit(kind)))
