"""Phase retrieval, matrix completion, robust PCA and their relatives, with nothing to tune."""

from . import diagnostics, kernels, methods, synthetic, theory
from ._controls import Iterate
from ._diffraction import CodedDiffraction
from ._entries import Entries
from ._level import simd_level
from ._lowrank import low_rank_approximation, matrix_completion, matrix_sensing
from ._matrix_fit import MatrixFit
from ._models import blind_deconvolution, single_index
from ._phase import phase_retrieval, phase_retrieval_batch, quadratic_sampling, spectral_estimate
from ._results import BatchFit, ConvergenceWarning, Fit, SignalFit
from ._robust import robust_pca
from ._robust_fit import RobustFit

__version__ = "0.1.0"

__all__ = [
    "BatchFit",
    "CodedDiffraction",
    "ConvergenceWarning",
    "Entries",
    "Fit",
    "Iterate",
    "MatrixFit",
    "RobustFit",
    "SignalFit",
    "blind_deconvolution",
    "diagnostics",
    "kernels",
    "low_rank_approximation",
    "matrix_completion",
    "matrix_sensing",
    "methods",
    "phase_retrieval",
    "phase_retrieval_batch",
    "quadratic_sampling",
    "robust_pca",
    "simd_level",
    "single_index",
    "spectral_estimate",
    "synthetic",
    "theory",
]
