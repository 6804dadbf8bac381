"""Times factorflow beside NumPy, SciPy and any peers that are installed; worst ratios come first.

Each line has the speed-up, our time and error, then the rival's. Set FACTORFLOW_SIMD=avx2 to time
that level.
"""

import argparse
import os
import re
import warnings

# These pin OpenBLAS to older, slower kernels, which would flatter us.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import cases_clicks
import cases_features
import cases_gaps as gaps
import cases_imaging as imaging
import cases_matrices as matrices
import cases_patterns as patterns
import cases_separation as separation
import cases_signals as signals
import cases_tensors
import factorflow as ff
import large
from measure import Comparison, compare
from tqdm import tqdm

GROUPS = {
    group.__name__: group
    for group in (
        signals.dense_kernels,
        signals.phase,
        signals.masks,
        patterns.patterns,
        signals.batch,
        signals.phase_methods,
        signals.models,
        imaging.ptychography,
        matrices.matrix_kernels,
        matrices.completion,
        gaps.bands,
        matrices.ratings,
        cases_features.features,
        matrices.tables,
        matrices.robust,
        separation.separation,
        matrices.approximation,
        matrices.sensing,
        cases_clicks.clicks,
        cases_tensors.tensors,
    )
}
SOLVES = (
    "phase",
    "masks",
    "patterns",
    "batch",
    "models",
    "ptychography",
    "completion",
    "ratings",
    "features",
    "tables",
    "robust",
    "approximation",
    "sensing",
    "clicks",
    "tensors",
)


def draw_chart(rows: list[Comparison], path: str) -> None:
    """Each case against its fastest rival."""
    import matplotlib.pyplot as plt

    closest = {row.case: row for row in sorted(rows, key=lambda row: -row.ratio)}
    shown = sorted(closest.values(), key=lambda row: row.ratio)
    figure, ax = plt.subplots(figsize=(9, 0.9 + 0.23 * len(shown)), layout="constrained")
    bars = ax.barh([row.case for row in shown], [row.ratio for row in shown])
    ax.bar_label(bars, [f" {row.ratio:.1f}x {row.rival}" for row in shown], fontsize=8)
    ax.axvline(1, color="k", linewidth=0.8)
    ax.set(xlabel="speed-up on the fastest rival", xlim=(0, 1.5 * shown[-1].ratio), ymargin=0.01)
    figure.savefig(path, dpi=85)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "groups", nargs="*", help=f"any of {', '.join(GROUPS)} and large; by default all but large"
    )
    parser.add_argument(
        "--wide", action="store_true", help="also odd sizes, every type, Fortran order and noise"
    )
    parser.add_argument(
        "--budget", type=float, default=0.3, help="seconds of repeats for each call"
    )
    parser.add_argument("-k", default="", help="only the cases whose name matches this pattern")
    parser.add_argument("--chart", help="a picture to write of the whole solves")
    args = parser.parse_args()
    if unknown := set(args.groups) - {*GROUPS, "large"}:
        parser.error(f"unknown groups {sorted(unknown)}")
    warnings.simplefilter("ignore", FutureWarning)

    print(f"factorflow {ff.__version__}, {ff.simd_level}, {os.cpu_count()} cores", flush=True)
    results: dict[str, list[Comparison]] = {}
    for name in (name for name in args.groups or GROUPS if name != "large"):
        cases = tqdm(GROUPS[name](args.wide), name, leave=False, disable=None)
        chosen = (case for case in cases if re.search(args.k, case.name))
        results[name] = [row for case in chosen for row in compare(case, args.budget)]
    print(
        *sorted((row for rows in results.values() for row in rows), key=lambda row: row.ratio),
        sep="\n",
    )
    if args.chart:
        draw_chart([row for name in SOLVES for row in results.get(name, [])], args.chart)
    for measurement in (
        (*large.MEASUREMENTS, *imaging.MEASUREMENTS, gaps.completion_growth)
        if "large" in args.groups
        else ()
    ):
        print(*measurement(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
