"""Phase retrieval, matrix completion, robust PCA and their relatives, with nothing to tune."""

from . import diagnostics, kernels, methods, synthetic, theory
from ._base.controls import Iterate
from ._base.level import simd_level
from ._fits.fit import BatchFit, ConvergenceWarning, Fit, SignalFit
from ._fits.implicit import ImplicitFit
from ._fits.matrix import MatrixFit
from ._fits.ptychography import PtychographyFit
from ._fits.robust import RobustFit
from ._fits.storage import load
from ._fits.tensor import TensorFit
from ._inputs.diffraction import CodedDiffraction, FarField, Fresnel
from ._inputs.entries import Entries
from ._solvers.approximation import low_rank_approximation
from ._solvers.completion import matrix_completion
from ._solvers.deconvolution import blind_deconvolution
from ._solvers.implicit import implicit_feedback
from ._solvers.phase import (
    phase_retrieval,
    phase_retrieval_batch,
    quadratic_sampling,
    spectral_estimate,
)
from ._solvers.ptychography import fourier_ptychography, ptychography
from ._solvers.robust import robust_pca
from ._solvers.sensing import matrix_sensing
from ._solvers.single_index import single_index
from ._solvers.tensor import tensor_completion

__version__ = "0.2.0"

__all__ = [
    "BatchFit",
    "CodedDiffraction",
    "ConvergenceWarning",
    "Entries",
    "FarField",
    "Fit",
    "Fresnel",
    "ImplicitFit",
    "Iterate",
    "MatrixFit",
    "PtychographyFit",
    "RobustFit",
    "SignalFit",
    "TensorFit",
    "blind_deconvolution",
    "diagnostics",
    "fourier_ptychography",
    "implicit_feedback",
    "kernels",
    "load",
    "low_rank_approximation",
    "matrix_completion",
    "matrix_sensing",
    "methods",
    "phase_retrieval",
    "phase_retrieval_batch",
    "ptychography",
    "quadratic_sampling",
    "robust_pca",
    "simd_level",
    "single_index",
    "spectral_estimate",
    "synthetic",
    "tensor_completion",
    "theory",
]
