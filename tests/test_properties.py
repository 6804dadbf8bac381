"""Any shape, dtype, layout, gaps and scale: a finite answer that scales, or a plain error."""

import factorflow as ff
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytestmark = pytest.mark.filterwarnings("ignore::factorflow.ConvergenceWarning")

DTYPES = [
    "float64",
    "float32",
    "complex128",
    "complex64",
    ">f8",
    "float16",
    "int64",
    "uint8",
    "int16",
    "bool",
]
LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    lambda a: np.repeat(a, 2, -1)[..., ::2],
    lambda a: a[::-1].copy()[::-1],
]
sizes = st.sampled_from([1, 2, 3, 5, 8, 17, 33, 70])


@st.composite
def arrays(draw, shape, gaps=False, real=False):
    """Read-only, and often degenerate."""
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    dtype = np.dtype(draw(st.sampled_from([d for d in DTYPES if not (real and "complex" in d)])))
    values = ff.synthetic.normal(shape, complex=dtype.kind == "c", rng=rng)
    values = draw(
        st.sampled_from(
            [
                values,
                values,
                values,
                0 * values,
                0 * values + 2,
                values * (rng.random(shape) < 0.1),
                values**7 / 99,
                values[:1] + 0 * values,
            ]
        )
    )
    if dtype.kind in "biu":
        values = np.minimum(abs(3 * values), 100)
    elif dtype.itemsize > 2:
        values = values * 2.0 ** draw(
            st.sampled_from([0, 0, -20, 20] if dtype.char in "fF" else [0, 0, -200, 200])
        )
    if gaps and dtype.kind in "fc":
        values = np.where(rng.random(shape) < draw(st.sampled_from([0, 0.3, 0.95])), np.nan, values)
    array = draw(st.sampled_from(LAYOUTS))(values.astype(dtype))
    array.flags.writeable = False
    return array


def check(solve, data, power=1):
    """Halving the data is exact in floating point, so the answer must scale to within rounding."""
    before = data.copy()
    try:
        fit = solve(data)
    except ValueError as error:
        assert any(cause in str(error) for cause in ("no observed entry", "the range of"))  # noqa: PT017
        return
    assert np.array_equal(data, before, equal_nan=True)
    assert np.isfinite([fit.residual, *fit.history]).all()
    if isinstance(fit, ff.SignalFit):
        answer = fit.x
        assert np.isfinite(fit.error_estimate)
    else:
        answer = fit.to_dense()
        assert np.isfinite([fit.noise_std, *fit.predict(0, 0, return_std=True)]).all()
    assert np.isfinite(answer).all()
    if fit.converged and power and data.dtype == np.float64:
        other = solve(data / 16)
        assert np.allclose(
            (other.x if isinstance(fit, ff.SignalFit) else other.to_dense()) * 16**power,
            answer,
            rtol=0,
            atol=1e-4 * abs(answer).max(),
        )


@given(
    st.data(),
    sizes,
    sizes,
    st.sampled_from(
        ["auto", "auto", "auto", "twf", "median-rwf", "kaczmarz", "gs", "trust-region"]
    ),
    st.sampled_from([None, "real", "complex", "nonnegative"]),
)
def test_phase_retrieval(data, m, n, method, signal):
    A, sparsity = data.draw(arrays((m, n))), data.draw(st.sampled_from([None, None, 1]))
    check(
        lambda y: ff.phase_retrieval(
            A, intensity=y, method=method, signal=signal, sparsity=sparsity, max_iter=500
        ),
        data.draw(arrays((m,), gaps=True, real=True)),
        0.5,
    )


@given(
    st.data(),
    st.lists(st.integers(1, 6), min_size=2, max_size=4),
    st.sampled_from(["auto", "poisson", "gaussian"]),
)
def test_masks_and_batches(data, shape, noise):
    operator = ff.CodedDiffraction(data.draw(arrays(tuple(shape))))
    check(
        lambda y: ff.phase_retrieval_batch(operator, intensity=y, noise=noise, max_iter=300)[1],
        data.draw(arrays((3, *shape), gaps=True, real=True)),
        0.5,
    )


@given(st.data(), sizes, sizes, st.sampled_from(["optimal", "median", "subset", "poisson"]))
def test_spectral_estimate_and_quadratic_sampling(data, m, n, preprocess):
    A, y = data.draw(arrays((m, n))), data.draw(arrays((m,), gaps=True, real=True))
    check(lambda y: ff.spectral_estimate(A, intensity=y, preprocess=preprocess, max_iter=200), y, 0)
    check(lambda y: ff.quadratic_sampling(A, y, min(n, 3), max_iter=300), y, 0.5)


@given(
    st.data(),
    sizes,
    sizes,
    st.sampled_from([None, 1, 4]),
    st.sampled_from([ff.matrix_completion, ff.robust_pca]),
)
def test_completion_and_robust_pca(data, m, n, rank, solver):
    M = data.draw(arrays((m, n), gaps=True))
    check(lambda M: solver(M, rank and min(rank, m, n), max_iter=400), M)
    check(lambda M: solver(M, max_iter=400).fold_in(M), M, 0)


@given(st.data(), sizes, sizes, st.sampled_from(["gd", "als", "scaled-gd", "projected-gd"]))
def test_named_completion(data, m, n, method):
    check(
        lambda M: ff.matrix_completion(M, min(2, m, n), method=method, psd=m == n, max_iter=200),
        data.draw(arrays((m, n), gaps=True)),
    )


@given(st.data(), sizes, sizes, st.integers(1, 9), st.sampled_from(["auto", "gd"]))
def test_approximation(data, m, n, rank, method):
    check(
        lambda M: ff.low_rank_approximation(M, min(rank, m, n), method=method, max_iter=300),
        data.draw(arrays((m, n))),
    )


@given(st.data(), sizes, st.integers(1, 5), st.integers(1, 5), st.sampled_from(["auto", "gd"]))
def test_sensing_and_deconvolution(data, m, p, q, method):
    A, y = data.draw(arrays((m, p, q))), data.draw(arrays((m,), gaps=True))
    check(lambda y: ff.matrix_sensing(A, y, min(2, p, q), method=method, max_iter=300), y)
    check(lambda y: ff.blind_deconvolution(A[:, 0], A[:, :, 0], y, method=method, max_iter=300), y)


@given(st.data(), sizes, sizes, st.sampled_from(["identity", "logistic", "exp", (np.sin, np.cos)]))
def test_single_index(data, m, n, link):
    A = data.draw(arrays((m, n), real=True))
    check(
        lambda y: ff.single_index(A, y, link, max_iter=300),
        data.draw(arrays((m,), gaps=True, real=True)),
        link == "identity",
    )


@given(st.data(), sizes, sizes)
def test_kernels_and_diagnostics_ignore_the_layout(data, m, n):
    A, x, w = data.draw(arrays((m, n))), ff.synthetic.normal(n), np.arange(m)
    clean = np.array(
        A,
        np.result_type(A, np.float32 if A.dtype.char in "efF" else float).newbyteorder("="),
        order="C",
    )
    for function in (
        lambda A: ff.kernels.matvec(A, x),
        lambda A: ff.kernels.weighted_gram(A, w, x),
        lambda A: ff.kernels.hard_threshold(A, 0.3),
        lambda A: ff.kernels.sampled_product(A, A, w, w[::-1]),
        lambda A: ff.diagnostics.align(A, np.ones(A.shape), "scale"),
    ):
        expected = function(clean)
        assert np.allclose(function(A), expected, rtol=0, atol=1e-3 * abs(expected).max())
