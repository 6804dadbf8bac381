"""Phase retrieval, matrix completion, robust PCA and their relatives, with nothing to tune."""

from . import kernels, methods
from ._controls import Iterate
from ._diffraction import CodedDiffraction
from ._level import simd_level
from ._phase import phase_retrieval, phase_retrieval_batch, quadratic_sampling, spectral_estimate
from ._results import BatchFit, ConvergenceWarning, Fit, SignalFit

__version__ = "0.1.0"
