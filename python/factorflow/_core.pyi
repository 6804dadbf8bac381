# Types of the compiled core. Vectors are flat float64, with complex entries interleaved.

from collections.abc import Callable
from typing import Any, TypeAlias

from ._base.checks import Array, Floats
from ._base.controls import Settings
from ._fits.posterior import Beliefs, Side
from ._solvers.question import Question
from ._solvers.unknown import Unknown

_Report: TypeAlias = dict[str, Any]
_Method: TypeAlias = tuple[str, dict[str, float]]
_Plans: TypeAlias = tuple[Any, Any, int]
_Source: TypeAlias = tuple[Any, ...]
_Gains: TypeAlias = tuple[Floats, Floats] | None
_Signal: TypeAlias = tuple[_Report, Floats, float, Array]

class NotFinite(ValueError): ...
class Operand: ...

def supported_levels() -> list[str]: ...
def load_kernels(path: str, /) -> None: ...
def available_threads() -> int: ...

# Operands
def dense(matrix: Array, may_copy: bool, /) -> Operand: ...
def sparse(starts: Array, columns: Array, values: Array, cols: int, /) -> Operand: ...
def diffraction(
    masks: Array, detector: tuple[int, ...], single: _Plans, double: _Plans | None, /
) -> Operand: ...
def external(
    rows: int,
    cols: int,
    is_complex: bool,
    single: bool,
    multiply: Callable[[Floats, bool], Floats],
    /,
) -> Operand: ...
def remote(rows: int, cols: int, is_complex: bool, single: bool, shards: object, /) -> Operand: ...
def first_row_is_full(operand: Operand, /) -> bool: ...
def row_norms(operand: Operand, settings: Settings, /) -> Floats: ...
def sweep(
    operand: Operand,
    x: Floats | None,
    rank: int,
    gain: float,
    adjoint: bool,
    rule: tuple[Any, ...] | None,
    arrays: dict[str, Floats],
    settings: Settings,
    /,
) -> tuple[Floats, float, float]: ...

# Signals
def retrieve_phase(
    operand: Operand,
    data: Floats,
    intensities: bool,
    unknown: Unknown,
    noise: str,
    method: _Method,
    start: str,
    init: Floats | None,
    spectral_weights: Floats | None,
    settings: Settings,
    /,
) -> list[_Signal]: ...
def spectral_estimate(
    operand: Operand,
    data: Floats,
    intensities: bool,
    weights: Floats,
    by_power: bool,
    settings: Settings,
    /,
) -> _Signal: ...
def power_steps(
    operand: Operand, weights: Floats, start: Floats, settings: Settings, /
) -> Floats: ...
def truncated_gradient(
    operand: Operand, intensity: Floats, x: Floats, method: _Method, settings: Settings, /
) -> Floats: ...
def deconvolve(
    a: Operand,
    b: Operand,
    is_complex: bool,
    data: Floats,
    plans: _Plans,
    method: _Method,
    start: str,
    x: Floats | None,
    h: Floats | None,
    settings: Settings,
    /,
) -> tuple[_Report, Floats, Floats, float]: ...
def single_index(
    operand: Operand,
    data: Floats,
    link: Any,
    noise: str,
    method: _Method,
    start: str,
    init: Floats | None,
    settings: Settings,
    /,
) -> tuple[_Report, Floats, float]: ...
def largest_eigenvalue(size: int, multiply: Callable[[Floats], Floats], tol: float, /) -> float: ...

# Matrices
def complete(source: _Source, question: Question, settings: Settings, /) -> dict[str, Any]: ...
def approximate(operand: Operand, question: Question, settings: Settings, /) -> dict[str, Any]: ...
def sense(
    operand: Operand,
    rows: int,
    cols: int,
    by_columns: bool,
    data: Floats,
    question: Question,
    settings: Settings,
    /,
) -> dict[str, Any]: ...
def fold_in(
    source: _Source, beliefs: Beliefs, with_covariances: bool, settings: Settings, /
) -> tuple[dict[str, Any], tuple[Array, Array], float]: ...
def variances(
    rows: Side, cols: Side, parts: int, i: Array, j: Array, settings: Settings, /
) -> Floats: ...
def top(
    right: Floats,
    queries: Floats,
    rows: Array,
    starts: Array,
    seen: Array,
    k: int,
    settings: Settings,
    /,
) -> tuple[Array, Floats]: ...
def sampled_product(
    u: Array, v: Array, rows: Array, cols: Array, out: Array, settings: Settings, /
) -> None: ...
def sampled_gradient(
    u: Floats, v: Floats, starts: Array, columns: Array, values: Array, settings: Settings, /
) -> Floats: ...

# Robust PCA
def separate(
    source: object, feature_axis: int | None, question: Question, settings: Settings, /
) -> dict[str, Any]: ...
def separate_new_rows(
    source: _Source,
    gains: _Gains,
    right: Floats,
    limits: Floats,
    size: float,
    rows_differ_in_units: bool,
    settings: Settings,
    /,
) -> dict[str, Any]: ...
def outliers(
    source: _Source,
    gains: _Gains,
    gain: float,
    left: Floats,
    right: Floats,
    row_limits: Floats,
    col_limits: Floats,
    settings: Settings,
    /,
) -> tuple[Floats, Array, Array]: ...
def trim(
    source: _Source, gain: float, sharp: bool, clip: bool, *arrays_then_settings: Any
) -> tuple[Floats, Floats]: ...
def sample(source: _Source, settings: Settings, /) -> list[float]: ...
def hard_threshold(matrix: Array, fraction: float, out: Array, settings: Settings, /) -> None: ...
