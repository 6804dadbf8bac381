"""The named algorithms, with their constants.

Pass one as `method=`, or just its name for the published constants. A constant left at None takes
the published value for the problem at hand, which may differ between real and complex data.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import ClassVar, TypeAlias

from . import _core
from ._base import checks
from ._inputs import preprocessing
from ._inputs.preprocessing import Preprocess

__all__ = [
    "ALS",
    "GD",
    "GS",
    "RAF",
    "RWF",
    "SPARTA",
    "TAF",
    "TWF",
    "WF",
    "Kaczmarz",
    "MedianRWF",
    "MedianTWF",
    "Method",
    "PerturbedGD",
    "ProjectedGD",
    "RegularizedGD",
    "ScaledGD",
    "TrustRegion",
]


@dataclass(frozen=True)
class Method:
    """The base of all methods."""

    name: ClassVar[str]

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name == "preprocess":
                preprocessing.check(value)
            elif value is not None:
                checks.scalar(
                    field.name, value, 0, 0.9999 if field.name == "momentum" else float("inf")
                )
                if value == 0 and field.name in ("step", "radius"):
                    raise ValueError(f"{field.name} is 0; expected a positive number")


@dataclass(frozen=True)
class WF(Method):
    """Wirtinger flow: gradient descent on intensities.

    The default step is 0.1 for real data and 0.2 for complex, shortened while it would raise the
    loss. A given step is taken as it is.
    """

    name = "wf"
    step: float | None = None
    preprocess: Preprocess = "identity"


@dataclass(frozen=True)
class TWF(Method):
    """Truncated Wirtinger flow, on the Poisson likelihood.

    With `s = abs(A @ x) / norm(x)`, a row counts if `lower <= s <= upper` and its intensity misfit
    is at most `threshold * s` times the mean one.
    """

    name = "twf"
    step: float = 0.2
    lower: float = 0.3
    upper: float = 5.0
    threshold: float = 5.0
    preprocess: Preprocess = "trim"


@dataclass(frozen=True)
class MedianTWF(TWF):
    """TWF with the median misfit in place of the mean, which resists outliers."""

    name = "median-twf"
    threshold: float = 12.5
    preprocess: Preprocess = "median"


@dataclass(frozen=True)
class RWF(Method):
    """Reshaped Wirtinger flow: gradient descent on amplitudes. Step 0.8 real, 1.2 complex."""

    name = "rwf"
    step: float | None = None
    preprocess: Preprocess = "trim"


@dataclass(frozen=True)
class MedianRWF(Method):
    """RWF on the rows whose amplitude misfit is at most `threshold` times the median one."""

    name = "median-rwf"
    step: float = 0.8
    threshold: float = 5.0
    preprocess: Preprocess = "median"


@dataclass(frozen=True)
class TAF(Method):
    """Truncated amplitude flow, on rows with `abs(A @ x) >= b / (1 + gamma)`. Step 0.6 or 1."""

    name = "taf"
    step: float | None = None
    gamma: float = 0.7
    preprocess: Preprocess = "subset"


@dataclass(frozen=True)
class RAF(Method):
    """Reweighted amplitude flow, by `a / (a + beta * b)`. Step, beta: 2, 10 real; 6, 5 complex."""

    name = "raf"
    step: float | None = None
    beta: float | None = None
    preprocess: Preprocess = "subset"


@dataclass(frozen=True)
class SPARTA(TAF):
    """Sparse TAF: each step is followed by keeping the largest entries. Needs `sparsity=`."""

    name = "sparta"
    step: float | None = 1.0
    gamma: float = 1.0


@dataclass(frozen=True)
class Kaczmarz(Method):
    """Projects on one measurement at a time. An iteration is a pass in a new random order."""

    name = "kaczmarz"
    preprocess: Preprocess = "trim"


@dataclass(frozen=True)
class GS(Method):
    """Gerchberg-Saxton: alternates between taking the phases of `A @ x` and least squares."""

    name = "gs"
    preprocess: Preprocess = "trim"


@dataclass(frozen=True)
class GD(Method):
    """Gradient descent from the spectral start; each solver's docstring gives the step."""

    name = "gd"
    step: float | None = None


@dataclass(frozen=True)
class PerturbedGD(Method):
    """Gradient descent with a random kick, of relative size `radius`, when the gradient is small.

    A `momentum` such as 0.7 gives the accelerated version.
    """

    name = "perturbed-gd"
    step: float | None = None
    radius: float = 0.01
    momentum: float = 0.0


@dataclass(frozen=True)
class TrustRegion(Method):
    """Truncated conjugate gradients on Hessian products. `radius` is the first, relative, one."""

    name = "trust-region"
    radius: float = 0.25


@dataclass(frozen=True)
class RegularizedGD(Method):
    """Completion by descent with a penalty `weight * max(row norm - limit, 0)**4` on each row.

    The limit is `incoherence` times the root mean square row norm at the start.
    """

    name = "regularized-gd"
    step: float | None = None
    incoherence: float = 3.0
    weight: float = 1.0


@dataclass(frozen=True)
class ProjectedGD(Method):
    """Completion by descent that clips row norms to the limit of `RegularizedGD`."""

    name = "projected-gd"
    step: float | None = None
    incoherence: float = 3.0


@dataclass(frozen=True)
class ScaledGD(Method):
    """Completion by descent scaled by the inverse Gram matrix of the other factor."""

    name = "scaled-gd"
    step: float = 0.5


@dataclass(frozen=True)
class ALS(Method):
    """Completion by alternating least squares."""

    name = "als"


MethodLike: TypeAlias = str | Method
Offered: TypeAlias = Mapping[type[Method], Mapping[str, float]]

_AUTOMATIC = _core.Method(_core.Algorithm.AUTO, {})


def _resolve(method: MethodLike, offered: Offered) -> tuple[Method | None, _core.Method]:
    """The method, or None for "auto", and the same for the core, with its blanks filled in."""
    if isinstance(method, str) and method == "auto":
        return None, _AUTOMATIC
    by_name = {kind.name: kind for kind in offered}
    name = checks.choice(
        "method", method.name if isinstance(method, Method) else method, ["auto", *by_name]
    )
    chosen = method if isinstance(method, Method) else by_name[name]()
    given = {
        key: value
        for key, value in vars(chosen).items()
        if key != "preprocess" and value is not None
    }
    algorithm = _core.Algorithm[name.upper().replace("-", "_")]
    return chosen, _core.Method(algorithm, {**offered[by_name[name]], **given})
