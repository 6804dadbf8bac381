"""The keywords and results that all solvers share."""

import dataclasses
import pickle

import factorflow as ff
import numpy as np
import pytest
from factorflow.synthetic import add_outliers, hide_entries, low_rank, normal

A, x, y = ff.synthetic.phase_retrieval(30, 400)
L = np.matmul(low_rank(60, 50, 2)[0], low_rank(60, 50, 2)[1].T)
S = normal((300, 10, 8))
SOLVERS = {
    "phase": lambda **o: ff.phase_retrieval(A, intensity=y, **o),
    "twf": lambda **o: ff.phase_retrieval(A, intensity=y, method="twf", **o),
    "spectral": lambda **o: ff.spectral_estimate(A, intensity=y, **o),
    "quadratic": lambda **o: ff.quadratic_sampling(A, y + A[:, 0] ** 2, 2, **o),
    "deconvolution": lambda **o: ff.blind_deconvolution(A, 3, A @ x + np.roll(A @ x, 2), **o),
    "single index": lambda **o: ff.single_index(A, np.exp(A @ x / 9), "exp", **o),
    "completion": lambda **o: ff.matrix_completion(hide_entries(L, 0.5), **o),
    "robust": lambda **o: ff.robust_pca(add_outliers(L, 0.05, 9), **o),
    "approximation": lambda **o: ff.low_rank_approximation(A, 2, **o),
    "sensing": lambda **o: ff.matrix_sensing(S, np.tensordot(S, L[:10, :8]), 2, **o),
}


@pytest.fixture(params=SOLVERS)
def solve(request):
    return SOLVERS[request.param]


def answer(fit):
    return fit.x if isinstance(fit, ff.SignalFit) else fit.to_dense()


def test_a_call_repeats_and_its_result_is_frozen_and_picklable(solve):
    fit = solve()
    assert np.array_equal(answer(fit), answer(pickle.loads(pickle.dumps(solve()))))
    assert np.allclose(answer(solve(rng=np.random.default_rng(5))), answer(fit), atol=1e-6)
    assert len(repr(fit)) < 120
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.status = "converged"


@pytest.mark.filterwarnings("ignore::factorflow.ConvergenceWarning")
@pytest.mark.parametrize("max_iter", range(4))
def test_a_warm_start_on_noisy_data_may_end_at_any_point(max_iter):
    M = hide_entries(L + 3 + 0.1 * normal(L.shape), 0.2)
    for solver in (ff.matrix_completion, ff.robust_pca):
        fit = solver(M)
        assert np.allclose(
            solver(M, init=fit, max_iter=max_iter).to_dense(), fit.to_dense(), atol=0.1
        )


def test_a_callback_sees_each_iteration_and_can_stop(solve):
    seen = []
    fit = solve(callback=lambda it: seen.append(it) or it.n_iter == 3)
    assert (fit.status, fit.n_iter, [it.n_iter for it in seen]) == ("stopped", 3, [1, 2, 3])
    assert seen[0].residual == fit.history[0]


def test_an_exception_in_a_callback_reaches_the_caller(solve):
    def fail(_):
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        solve(callback=fail)


@pytest.mark.parametrize("limit", [0, 2])
def test_max_iter_warns_at_the_callers_line(solve, limit):
    with pytest.warns(ff.ConvergenceWarning, match=f"max_iter={limit}") as caught:
        fit = solve(max_iter=limit)
    assert (fit.status, fit.n_iter, caught[0].filename) == ("max_iter", limit, __file__)
    assert np.isfinite(answer(fit)).all()


def test_a_looser_tolerance_takes_fewer_iterations(solve):
    assert solve(tol=1e-4).n_iter < solve().n_iter


@pytest.mark.parametrize("name", [name for name in SOLVERS if name != "spectral"])
def test_an_earlier_fit_is_a_good_start(name):
    cold = SOLVERS[name]()
    warm = SOLVERS[name](init=cold)
    assert warm.n_iter < cold.n_iter
    assert np.allclose(answer(warm), answer(cold), atol=1e-6)


def test_a_bar_appears_only_when_asked_for(solve, capsys):
    solve()
    assert not capsys.readouterr().err
    solve(progress=True)
    assert "factorflow" in capsys.readouterr().err
