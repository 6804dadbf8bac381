"""Other packages, at the best settings that we found for these problems. Each may be absent."""

import contextlib
import importlib.util
import io
import warnings

import factorflow as ff
import numpy as np
import scipy.sparse as sp
from measure import Call
from numpy import ndarray
from threadpoolctl import threadpool_limits

THREADS = ff._base.controls.Settings().threads


def installed(**calls: Call) -> dict[str, Call]:
    return {name: call for name, call in calls.items() if importlib.util.find_spec(name)}


def solvephase(A: ndarray, y: ndarray) -> ndarray:
    import solvephase as peer

    operator, data = (
        (peer.MatrixOperator(A), y)
        if A.ndim == 2
        else (peer.CodedDiffractionOperator(A), y / y[0].size)
    )
    return peer.wirtinger(
        operator, data, method="lbfgs", init="weighted", power_iterations=10, tol=1e-9, seed=0
    ).x


def libmf(
    Y: sp.coo_array, rank: int, epochs: int = 12, ridge: float = 0, step: float = 0.3
) -> tuple[ndarray, ndarray]:
    with contextlib.redirect_stdout(io.StringIO()):
        from libmf import mf

    penalties = {"lambda_p1": 0, "lambda_q1": 0}
    if ridge:
        penalties |= {"lambda_p2": ridge, "lambda_q2": ridge}
    model = mf.MF(k=rank, nr_threads=THREADS, nr_iters=epochs, eta=step, quiet=True, **penalties)
    model.fit(np.c_[Y.row, Y.col, Y.data])
    return np.nan_to_num(model.p_factors()), np.nan_to_num(model.q_factors())


def cmfrec(
    Y: sp.coo_array, rank: int, ridge: float, offsets: bool, col_features: ndarray | None = None
) -> tuple[ndarray, ndarray]:
    from cmfrec import CMF

    model = CMF(
        k=rank,
        lambda_=ridge,
        user_bias=offsets,
        item_bias=offsets,
        center=offsets,
        niter=15,
        use_float=False,
        nthreads=THREADS,
        verbose=False,
        precompute_for_predictions=False,
    )
    model.fit(sp.coo_matrix(Y), I=col_features)
    if not offsets:
        return model.A_, model.B_
    return np.c_[model.A_, model.user_bias_ + model.glob_mean_, np.ones(Y.shape[0])], np.c_[
        model.B_, np.ones(Y.shape[1]), model.item_bias_
    ]


def smurff(train: sp.coo_array, test: sp.coo_array, col_features: ndarray | None = None) -> ndarray:
    """Gibbs sampling; returns its predictions for the test entries."""
    import smurff as peer

    mean = train.data.mean()
    session = peer.TrainSession(
        priors=["normal", "normal"],
        num_latent=10,
        burnin=50,
        nsamples=150,
        num_threads=THREADS,
        verbose=0,
    )
    session.addTrainAndTest(
        sp.coo_matrix((train.data - mean, train.coords), train.shape),
        sp.coo_matrix(test),
        peer.FixedNoise(1.5),
    )
    if col_features is not None:
        session.addSideInfo(1, col_features, direct=True)
    session.init()
    while session.step():
        pass
    found = {tuple(item.coords): item.pred_avg for item in session.getTestPredictions()}
    return mean + np.array(
        [found[place] for place in zip(test.row.tolist(), test.col.tolist(), strict=True)]
    )


def iterative_imputer(M: ndarray) -> ndarray:
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    # Two rounds are about as accurate as the default ten.
    with warnings.catch_warnings(action="ignore"):
        return IterativeImputer(max_iter=2).fit_transform(M)


def rpca(M: ndarray, rank: int) -> ndarray:
    import rpca as peer

    # It centres the columns, which takes one more component, and is fastest on one BLAS thread.
    with threadpool_limits(1, "blas"), contextlib.redirect_stdout(io.StringIO()):
        model = peer.RobustPCA(n_components=rank + 1, tol=1e-6, verbose=False).fit(M)
    return model.low_rank_ + model.mean_


def pyrpca(M: ndarray) -> ndarray:
    from pyrpca import rpca_pcp_ialm

    with contextlib.redirect_stdout(io.StringIO()):
        return rpca_pcp_ialm(M, max(M.shape) ** -0.5, tol=1e-6)[0]
