"""Living with threads, processes, signals, memory limits and other libraries."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import dask.array as da
import factorflow as ff
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from factorflow._base.controls import Settings
from factorflow.sklearn import LowRankImputer, RobustPCA
from factorflow.synthetic import add_outliers, hide_entries
from reference import difference, phase_difference
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

LARGE = ff.synthetic.phase_retrieval(300, 2400, complex=True)
SANITIZED = "ASAN_OPTIONS" in os.environ
LINUX = sys.platform == "linux"


def uses_openmp():
    with open(ff._core.__file__, "rb") as library:
        return b"omp_get_max_threads" in library.read()


with_openmp = pytest.mark.skipif(not uses_openmp(), reason="built without OpenMP")


def solve(threads=2):
    return ff.phase_retrieval(LARGE.A, intensity=LARGE.intensity, threads=threads).x


def python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )


def test_threads_change_only_the_rounding_and_never_the_bits_of_a_repeat():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(solve, [1, 2, 5] * 3))
    for k, x in enumerate(results):
        assert np.array_equal(x, results[k % 3])
        assert phase_difference(x, LARGE.x) < 1e-8


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_solves_after_its_parent():
    expected = solve(3)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(solve, (3,)).get(60), expected)


def test_a_solve_may_start_inside_a_callback():
    inner = []
    ff.phase_retrieval(
        LARGE.A,
        intensity=LARGE.intensity,
        threads=2,
        callback=lambda _: inner.append(solve()) or True,
    )
    assert np.array_equal(inner[0], solve())


def test_a_solve_may_start_inside_a_link_or_a_dask_task(planted):
    A, x, _ = ff.synthetic.phase_retrieval(5, 100)
    link = (lambda u: ff.kernels.matvec(u.reshape(-1, 1), [2.0]), lambda u: 2 + 0 * u)
    assert difference(ff.single_index(A, 2 * A @ x, link).x, x) < 1e-8
    L = planted(40, 30, 1)
    with dask.config.set(scheduler="sync"):
        assert difference(ff.robust_pca(da.from_array(L, (20, -1))).to_dense(), L) < 1e-8


def test_thread_limits_are_obeyed():
    code = "import factorflow as ff; print(ff._base.controls.Settings().threads)"
    assert python(code, OMP_NUM_THREADS="1").stdout == "1\n"


@with_openmp
def test_threadpoolctl_is_obeyed():
    with threadpool_limits(1):
        assert Settings().threads == 1


@with_openmp
@pytest.mark.skipif(not LINUX or len(os.sched_getaffinity(0)) < 2, reason="needs two cores to bind")
def test_bound_threads_get_a_core_each():
    code = """
import os, time, factorflow as ff
A, x, y = ff.synthetic.phase_retrieval(300, 2400, complex=True)
def cores():
    return {min(os.sched_getaffinity(int(thread))) for thread in os.listdir("/proc/self/task")}
for _ in range(200):  # On a busy machine a helper may be late for a whole solve.
    ff.phase_retrieval(A, intensity=y, threads=2)
    if len(cores()) == 2:
        break
print(len(cores()))
"""
    result = python(code, OMP_PROC_BIND="true", OMP_PLACES="threads", OPENBLAS_NUM_THREADS="1")
    assert result.stdout == "2\n", result.stderr


@pytest.mark.parametrize(
    "operand", ["A", "aslinearoperator(A)", "ff.CodedDiffraction(A.reshape(1600, 10, 20)[:8])"]
)
@pytest.mark.parametrize("callback", ["None", "lambda _: time.sleep(1e-3)"])
def test_python_may_exit_while_a_daemon_thread_solves(operand, callback):
    code = f"""
import threading, time, factorflow as ff
from scipy.sparse.linalg import aslinearoperator
A, x, y = ff.synthetic.phase_retrieval(200, 1600)
A = {operand}
y = y.reshape(getattr(A, "data_shape", -1))
endless = dict(method=ff.methods.WF(step=1e-7), max_iter=10**12, threads=2, callback={callback})
solve = lambda: ff.phase_retrieval(A, intensity=y, **endless)
solving = threading.Thread(target=solve, daemon=True)
solving.start()
time.sleep(0.3)
class SlowExit:  # The solver then asks for the GIL while the interpreter is being taken down.
    def __del__(self, sleep=time.sleep):
        sleep(0.25)
ff.slow_exit = SlowExit()
assert solving.is_alive()
"""
    result = python(code)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.fixture
def ctrl_c():
    """Raises KeyboardInterrupt soon, even in a background job, which starts with SIGINT ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    yield timer.start
    timer.cancel()
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("batch", [False, True])
def test_ctrl_c_ends_a_solve_that_would_never_end(batch, ctrl_c):
    solver, y = (
        (ff.phase_retrieval_batch, np.tile(LARGE.intensity, (40, 1)))
        if batch
        else (ff.phase_retrieval, LARGE.intensity)
    )
    ctrl_c()
    with pytest.raises(KeyboardInterrupt):
        solver(LARGE.A, intensity=y, method=ff.methods.WF(step=1e-7), max_iter=10**12, threads=2)


def test_import_loads_no_heavy_package():
    loaded = python("import sys, factorflow; print(*sys.modules)").stdout.split()
    assert "factorflow._core" in loaded
    assert not {"scipy", "pyfftw", "pandas", "tqdm", "matplotlib", "sklearn", "dask"} & set(loaded)


@pytest.mark.parametrize(
    "level", [name for name in ff._core.supported_levels() if name != ff.simd_level]
)
def test_the_other_vector_levels(level):
    if not (Path(ff._core.__file__).parent / f"libkernels_{level}.so").exists():
        pytest.skip("this level was not built")
    files = [
        str(Path(__file__).with_name(f"test_{name}.py"))
        for name in ("kernels", "phase", "completion", "robust", "models")
    ]
    result = python(
        f"import factorflow, pytest; assert factorflow.simd_level == {level!r}; "
        f"exit(pytest.main(['-qx', *{files}]))",
        FACTORFLOW_SIMD=level,
    )
    assert result.returncode == 0, result.stdout[-3000:]


def test_an_unknown_level_is_refused():
    assert "FACTORFLOW_SIMD is 'mmx'" in python("import factorflow", FACTORFLOW_SIMD="mmx").stderr


@pytest.mark.skipif(not LINUX, reason="only Linux enforces a cap on address space")
@pytest.mark.skipif(SANITIZED, reason="AddressSanitizer reserves terabytes of address space")
@pytest.mark.parametrize(
    "call",
    [
        "ff.matrix_completion(sp.coo_array(([1.], ([0], [0])), (10**9, 10**9)))",
        "ff.matrix_completion(sp.coo_array(([1.], ([0], [0])), (4 * 10**7, 10)))",
        "ff.matrix_completion(ff.Entries(np.arange(60_000), np.arange(60_000), "
        "np.zeros(60_000))).to_dense()",
        "ff.robust_pca(sp.coo_array(([1.], ([0], [0])), (10**6, 10**6)))",
        "ff.low_rank_approximation(sp.eye_array(10**6), 10**4)",
        "ff.phase_retrieval(np.broadcast_to(1., (10**6, 10**5)), intensity=np.ones(10**6))",
        "ff.CodedDiffraction(np.ones((2, 4, 4)), (10**6, 10**6))",
        "ff.quadratic_sampling(sp.eye_array(10**6), np.ones(10**6), 10**4)",
    ],
)
def test_sizes_that_cannot_fit_are_refused_under_a_memory_cap(call):
    prelude = (
        "import resource, numpy as np, scipy.sparse as sp, factorflow as ff; "
        "resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))"
    )
    result = python(
        f"{prelude}\ntry: {call}\nexcept (MemoryError, ValueError): print('refused')",
        OPENBLAS_NUM_THREADS="1",
    )
    assert result.stdout == "refused\n", result.stderr


def test_mapped_files_are_streamed(tmp_path, planted):
    np.save(tmp_path / "A.npy", LARGE.A)
    np.save(
        tmp_path / "M.npy", add_outliers(L := planted(900, 800, 2), 0.05, 9).reshape(900, 20, 40)
    )
    A, M = (np.load(tmp_path / name, mmap_mode="r") for name in ("A.npy", "M.npy"))
    assert not ff._inputs.dense._room_for_a_copy(np.asarray(A)[1:])
    tracemalloc.start()
    fits = ff.phase_retrieval(A, intensity=LARGE.intensity), ff.robust_pca(M)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < M.nbytes / 10
    assert phase_difference(fits[0].x, LARGE.x) < 1e-8
    assert difference(fits[1].to_dense().reshape(L.shape), L) < 1e-8


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_dask_matches_the_local_answer(client, planted):
    A, x, y = ff.synthetic.phase_retrieval(20, 400)
    for solver in (
        lambda A: ff.phase_retrieval(A, intensity=np.r_[np.nan, 1e9, y[2:]]),
        lambda A: ff.quadratic_sampling(A, y + (np.asarray(A) @ x[::-1]) ** 2, 2),
        lambda A: ff.single_index(A, np.exp(np.asarray(A) @ x / 9), "exp"),
    ):
        assert difference(solver(da.from_array(A, (250, 12))).x, solver(A).x) < 1e-7
    video = add_outliers(planted(80, 120, 2), 0.05, 9).reshape(80, 10, 12)
    remote, local = ff.robust_pca(da.from_array(video, (50, -1, -1))), ff.robust_pca(video)
    assert difference(remote.to_dense(), local.to_dense()) < 1e-8
    assert abs(remote.outliers - local.outliers).max() < 1e-7


@pytest.mark.parametrize(
    ("change", "error", "text"),
    [
        (lambda chunk: chunk * 1j, TypeError, "dtype complex128, but .* declares float64"),
        (lambda chunk: chunk.astype(str), TypeError, "declares float64"),
        (lambda chunk: chunk.tolist(), TypeError, "is a list"),
        (lambda chunk: chunk[:-1], ValueError, r"shape \(199, 20\), but .* \(200, 20\)"),
        (lambda chunk: np.tile(chunk, 2), ValueError, r"shape \(200, 40\)"),
    ],
)
def test_dask_chunks_must_be_as_declared(change, error, text):
    A, _, y = ff.synthetic.phase_retrieval(20, 400)
    lying = da.from_array(A, (200, -1)).map_blocks(change, meta=np.empty((0, 0)))
    with dask.config.set(scheduler="sync"), pytest.raises(error, match=text):
        ff.phase_retrieval(lying, intensity=y)


def test_dask_chunks_of_a_narrower_type_are_widened():
    A, x, y = ff.synthetic.phase_retrieval(20, 400)
    wide = da.from_array(A, (200, -1)).map_blocks(lambda b: b, meta=np.empty((0, 0), complex))
    with dask.config.set(scheduler="sync"):
        assert difference(ff.kernels.weighted_gram(wide, y, x), A.T @ (y * (A @ x))) < 1e-12


@pytest.mark.parametrize("result", [np.zeros(3), np.zeros(4, complex), [0.0] * 4, None])
def test_the_core_checks_what_a_callback_returns(result):
    with pytest.raises((TypeError, ValueError), match="the product"):
        ff._core.largest_eigenvalue(4, lambda vector: result, 1e-7)
    layout = {"cols": 4, "complex": False, "single": False}
    remote = ff._core.remote(
        heights=[4], sweep_chunks=lambda *_: [], find_row_norms=lambda: result, **layout
    )
    with pytest.raises((TypeError, ValueError), match="the row norms"):
        ff._core.row_norms(remote, Settings())
    with pytest.raises(ValueError, match="a result for each chunk"):
        ff._core.sweep(remote, ff._core.Loss(), Settings(), x=np.ones(4))


def test_the_core_checks_the_sizes_in_a_sweep():
    def operand(cols):
        return ff._core.dense(np.ones((4, cols)), may_copy=False)

    loss = pickle.loads(pickle.dumps(ff._core.Loss(weight=np.ones((1, 6)))))
    with pytest.raises(ValueError, match="weight: found 6 numbers; expected 4"):
        ff._core.sweep(operand(3), loss, Settings(), x=np.ones(3))
    with pytest.raises(ValueError, match="x: found 3 numbers; expected 2"):
        ff._core.sweep(operand(2), loss.for_rows(1, 5), Settings(), x=np.ones(3))
    other = ff._core.sweep(operand(2), loss.for_rows(1, 5), Settings(), x=np.ones(2))
    remote = ff._core.remote(
        heights=[4],
        cols=3,
        complex=False,
        single=False,
        sweep_chunks=lambda *_: [other],
        find_row_norms=list,
    )
    with pytest.raises(ValueError, match="gradient: found 2 numbers; expected 3"):
        ff._core.sweep(remote, ff._core.Loss(), Settings(), x=np.ones(3))


@pytest.mark.filterwarnings("error:Sending large graph")
def test_long_vectors_draw_no_warning_from_dask(client):
    rows = 1_500_000  # 12 MB of weights
    product = ff.kernels.weighted_gram(da.ones((rows, 2), chunks=(rows, 2)), np.ones(rows), [1, 2])
    assert np.array_equal(product, [3 * rows, 3 * rows])


def test_a_solve_survives_the_loss_of_a_worker(client):
    A, x, y = ff.synthetic.phase_retrieval(20, 400)
    victims = []

    def kill_a_worker_with_data(iterate):
        if iterate.n_iter == 3:
            holder = next(address for address, keys in client.has_what().items() if keys)
            victims.append(client.run(os.getpid, workers=[holder])[holder])
            os.kill(victims[0], getattr(signal, "SIGKILL", signal.SIGTERM))

    fit = ff.phase_retrieval(
        da.from_array(A, (200, -1)), intensity=y, callback=kill_a_worker_with_data
    )
    assert victims
    assert phase_difference(fit.x, x) < 1e-8


@pytest.mark.filterwarnings("ignore::factorflow.ConvergenceWarning")
@parametrize_with_checks([LowRankImputer(), RobustPCA()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_pipelines_and_pandas_output(planted):
    L = planted(200, 60, 3)
    frame = pd.DataFrame(hide_entries(L, 0.3)).add_prefix("feature")
    filled = LowRankImputer().set_output(transform="pandas").fit(frame[:150]).transform(frame[150:])
    assert filled.columns.equals(frame.columns)
    assert difference(filled, L[150:]) < 1e-8
    spoiled = add_outliers(L, 0.05, 20)
    model = make_pipeline(RobustPCA(), LinearRegression()).fit(spoiled[:150], L[:150, 0])
    assert difference(model.predict(spoiled[150:]), L[150:, 0]) < 1e-7
    assert difference(model[0].inverse_transform(model[0].transform(spoiled)), L) < 1e-7


def test_a_factorisation_on_a_thread_of_its_own_gives_the_same_answer(rng):
    M = rng.normal(size=(260, 240))
    u, s, vh = np.linalg.svd(M, full_matrices=False)
    best = u[:, :230] * s[:230] @ vh[:230]
    assert difference(ff.low_rank_approximation(M, 230).to_dense(), best) < 1e-8
