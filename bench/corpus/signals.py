"""Families for the solvers that return a signal."""

from functools import partial

import factorflow as ff
import numpy as np
from numpy.random import Generator

from .ingredients import DESIGNS, design, one_of, signal, with_noise, with_outliers
from .trial import Family, Outcome, of_signal

RATIOS = [1.3, 2, 3, 5, 8, 15]  # measurements for each real unknown


def phase(name: str, rng: Generator) -> Outcome:
    is_complex, n = one_of(rng, [False, True]), int(rng.integers(5, 50))
    A = design(rng, name, n * one_of(rng, RATIOS) * (1 + is_complex), n, is_complex)
    x = signal(rng, n, is_complex)
    y = with_outliers(rng, with_noise(rng, abs(A @ x) ** 2), [0, 0, 0.05])
    return of_signal(ff.phase_retrieval(A, intensity=y, threads=1), x)


def masks(count: int, rng: Generator) -> Outcome:
    shape = one_of(rng, [(40,), (9, 7), (12, 12)])
    codes = ff.synthetic.normal((count, *shape), complex=one_of(rng, [False, True]), rng=rng)
    operator = ff.CodedDiffraction(
        one_of(rng, [codes, codes / abs(codes)]), tuple(one_of(rng, [1, 2]) * np.array(shape))
    )
    x = signal(rng, shape, one_of(rng, [False, True]))
    y = with_outliers(rng, with_noise(rng, abs(operator @ x) ** 2), [0, 0, 0.05])
    return of_signal(ff.phase_retrieval(operator, intensity=y, threads=1), x)


def quadratic(name: str, rng: Generator) -> Outcome:
    is_complex, n = one_of(rng, [False, True]), int(rng.integers(6, 20))
    A = design(rng, name, 2 * n * one_of(rng, RATIOS) * (1 + is_complex), n, is_complex)
    X = np.c_[signal(rng, n, is_complex), one_of(rng, [1, 0.3, 0.02]) * signal(rng, n, is_complex)]
    y = with_noise(rng, (abs(A @ X) ** 2).sum(1))
    return of_signal(ff.quadratic_sampling(A, y, 2, threads=1), X, "rotation")


def deconvolution(name: str, rng: Generator) -> Outcome:
    is_complex, (n, taps) = one_of(rng, [False, True]), rng.integers(3, 20, 2)
    A = design(rng, name, (n + taps) * one_of(rng, RATIOS), n, is_complex)
    x, h = signal(rng, n, is_complex), signal(rng, taps, is_complex)
    y = with_noise(rng, sum(tap * np.roll(A @ x, delay) for delay, tap in enumerate(h)))
    fit = ff.blind_deconvolution(A, taps, y, threads=1)
    error = ff.diagnostics.relative_error(np.outer(fit.x, fit.h), np.outer(x, h), "none")
    return Outcome(fit, error, fit.error_estimate)


def single_index(name: str, rng: Generator) -> Outcome:
    n = int(rng.integers(4, 30))
    A, x = design(rng, name, 2 * n * one_of(rng, RATIOS), n, False), signal(rng, n, False)
    x *= one_of(rng, [0.5, 2]) / np.sqrt(np.mean((A @ x) ** 2))
    u = A @ x
    chance, rate = 0.5 + np.tanh(u / 2) / 2, np.exp(np.minimum(u, 30))
    link, noise, y = one_of(
        rng,
        [
            ("identity", "gaussian", with_noise(rng, u)),
            ("logistic", "gaussian", with_noise(rng, chance)),
            ("logistic", "bernoulli", rng.random(len(u)) < chance),
            ("exp", "gaussian", with_noise(rng, rate)),
            ("exp", "poisson", rng.poisson(rate)),
            ((np.abs, np.sign), "gaussian", with_noise(rng, abs(u))),
        ],
    )
    fit = ff.single_index(A, y, link, noise=noise, threads=1)
    return of_signal(fit, x, "none" if isinstance(link, str) else "phase")


FAMILIES: dict[str, Family] = {
    f"{solve.__name__}: {name}": partial(solve, name)
    for solve in (phase, quadratic, deconvolution, single_index)
    for name in DESIGNS
} | {f"masks: {count}": partial(masks, count) for count in (1, 2, 3, 5, 8)}
