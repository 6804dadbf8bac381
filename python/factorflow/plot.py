"""Pictures of fits. Needs Matplotlib.

Each function draws on `ax`, or a new figure, and returns it; `ptychography` fills a whole figure.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ._base import checks
from ._base.checks import Array
from ._fits.fit import Fit, SignalFit
from ._fits.matrix import MatrixFit
from ._fits.ptychography import PtychographyFit

__all__ = [
    "completion",
    "complex_image",
    "convergence",
    "ptychography",
    "separation",
    "success_rate",
]


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def convergence(fits: Fit | Mapping[str, Fit], ax: Axes | None = None) -> Axes:
    """The misfit by iteration, of one fit or of several by name."""
    ax = _axes(ax)
    for label, fit in ({"": fits} if isinstance(fits, Fit) else fits).items():
        ax.semilogy(np.arange(1, len(fit.history) + 1), fit.history, label=label)
    ax.set(xlabel="iteration", ylabel="relative misfit")
    if not isinstance(fits, Fit):
        ax.legend()
    return ax


def complex_image(x: SignalFit | ArrayLike, ax: Axes | None = None) -> Axes:
    """Magnitude as brightness and phase as colour.

    Grey where the phase is 0, full colour from a quarter turn.
    """
    image = checks.numbers("x", x.x if isinstance(x, SignalFit) else x)
    checks.dimensions("x", image.shape, 2)
    phase, size = np.angle(image), abs(image)
    brightness = np.minimum(size / (np.quantile(size, 0.995) or size.max() or 1), 1)
    ax = _axes(ax)
    ax.imshow(
        hsv_to_rgb(
            np.stack(
                [
                    (phase / (2 * np.pi) + 0.35) % 1,
                    np.minimum(abs(phase) / (np.pi / 2), 1),
                    brightness,
                ],
                -1,
            )
        )
    )
    ax.set_axis_off()
    return ax


def ptychography(fit: PtychographyFit, figure: Figure | None = None) -> Figure:
    """The object's amplitude and phase, the probe's modes, and the corrections to the positions.

    Parameters
    ----------
    fit : PtychographyFit
        From `ptychography` or `fourier_ptychography`. Parts of the object that had next to no
        light are left blank.
    figure : matplotlib.figure.Figure, optional
        Where to draw. By default, a new one.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import factorflow as ff
    >>> from factorflow import plot
    >>> scan = ff.synthetic.ptychography(frames=100, side=32)
    >>> figure = plot.ptychography(ff.ptychography(scan.positions, intensity=scan.intensity))
    """
    if not isinstance(fit, PtychographyFit):
        raise TypeError(f"fit is of type {type(fit).__name__}; expected a PtychographyFit")
    if figure is None:
        figure = plt.figure(figsize=(10, 8), layout="constrained")
    (amplitude, phase), (modes, moves) = figure.subplots(2, 2, height_ratios=[3, 2])
    shown = np.ones(fit.object.shape, bool)
    if not fit._is_fourier and fit.lit.any():
        shown = fit.illumination > 0.2 * fit.illumination[fit.lit].min()
    _show_lit(amplitude, abs(fit.object), shown, "amplitude", "gray")
    _show_lit(phase, np.angle(fit.object), shown, "phase (radians)", "cividis")

    powers = (abs(fit.probe.astype(complex)) ** 2).sum((1, 2))
    complex_image(np.hstack([mode / (abs(mode).max() or 1) for mode in fit.probe]), modes)
    shares = ", ".join(f"{power / (powers.sum() or 1):.0%}" for power in powers)
    modes.set_title(f"{'pupil' if fit._is_fourier else 'probe'}: power of each mode {shares}")
    _show_corrections(moves, fit)
    figure.suptitle(
        f"{fit.status}: misfit {fit.residual:.3g}, estimated error {fit.error_estimate:.2g}"
    )
    return figure


def _show_lit(ax: Axes, values: Array, shown: Array, title: str, colours: str) -> None:
    low, high = np.quantile(values[shown], [0.005, 0.995])
    picture = ax.imshow(np.where(shown, values, np.nan), cmap=colours, vmin=low, vmax=high)
    rows, cols = np.nonzero(shown)
    ax.set(title=title, xlim=(cols.min(), cols.max() + 1), ylim=(rows.max() + 1, rows.min()))
    ax.figure.colorbar(picture, ax=ax, shrink=0.8)


def _show_corrections(ax: Axes, fit: PtychographyFit) -> None:
    rows, cols = (fit.positions + np.array(fit.background.shape) // 2).T
    kept = fit.gain > 0
    ax.plot(cols[kept], rows[kept], ".", color="0.6", markersize=2)
    ax.plot(cols[~kept], rows[~kept], "x", color="tab:red")
    largest = np.hypot(*fit.corrections.T).max()
    title = "positions, as given"
    if largest > 1e-6:
        step = np.ptp(fit.positions, axis=0).max() / np.sqrt(len(rows))
        zoom = max(1, round(2 * step / largest))
        down, across = zoom * fit.corrections.T
        ax.quiver(cols, rows, across, down, angles="xy", scale_units="xy", scale=1, pivot="tip")
        title = f"position corrections, drawn {zoom}x (largest {largest:.2g} pixels)"
    ax.set(title=title, aspect="equal")
    ax.invert_yaxis()


def completion(M: Any, fit: MatrixFit, ax: Axes | None = None) -> Axes:
    """Dense data with its gaps in white, beside the estimate."""
    estimate = np.real(np.asarray(fit.to_dense()))
    data = np.real(checks.shaped("M", checks.numbers("M", M), estimate.shape))
    return _side_by_side(
        {"observed": data, "completed": estimate},
        np.quantile(estimate, [0.005, 0.995]),
        "viridis",
        "auto",
        ax,
    )


def separation(frames: ArrayLike, fit: MatrixFit, index: int = 0, ax: Axes | None = None) -> Axes:
    """One frame of a grey video, its background, and the size of the difference."""
    video = np.asarray(frames)
    checks.dimensions("frames", video.shape, 3)
    frame = video[checks.integer("index", index, 0, len(video) - 1)].astype(float)
    background = fit.predict(index, np.arange(frame.size)).reshape(frame.shape)
    low, high = np.nanmin(frame), np.nanmax(frame)
    return _side_by_side(
        {"frame": frame, "background": background, "foreground": low + abs(frame - background)},
        [low, high],
        "gray",
        "equal",
        ax,
    )


def _side_by_side(
    panels: dict[str, Array], limits: Any, colours: str, aspect: Any, ax: Axes | None
) -> Axes:
    ax = _axes(ax)
    height, width = next(iter(panels.values())).shape
    gap = np.full((height, max(1, width // 30)), np.nan)
    strip = np.hstack([part for panel in panels.values() for part in (panel, gap)][:-1])
    ax.imshow(
        strip, vmin=limits[0], vmax=limits[1], cmap=colours, aspect=aspect, interpolation="nearest"
    )
    ax.set_xticks(np.arange(len(panels)) * (width + gap.shape[1]) + (width - 1) / 2, list(panels))
    ax.set_yticks([])
    ax.tick_params(length=0)
    ax.set_frame_on(False)
    return ax


def success_rate(
    ratios: Sequence[float], rates: ArrayLike | Mapping[str, ArrayLike], ax: Axes | None = None
) -> Axes:
    """The share of trials that succeeded at each ratio, for one method or several by name."""
    ax = _axes(ax)
    for label, values in (rates if isinstance(rates, Mapping) else {"": rates}).items():
        ax.plot(
            ratios,
            checks.shaped("rates", checks.numbers("rates", values), (len(ratios),)),
            "o-",
            label=label,
        )
    ax.set(xlabel="measurements / unknowns", ylabel="success rate", ylim=(-0.05, 1.05))
    if isinstance(rates, Mapping):
        ax.legend()
    return ax
