"""Runs every experiment, and writes the gallery page and its pictures."""

import time
from pathlib import Path

import descent  # noqa: F401
import matplotlib.pyplot as plt
import matrices  # noqa: F401
import spectral  # noqa: F401
from experiment import EXPERIMENTS

DOCS = Path(__file__).resolve().parent.parent

INTRODUCTION = """# Gallery

The experiments of Chen, Chi and Lu's talks on nonconvex estimation, through the public interface.
`uv run docs/gallery/reproduce.py` runs them all and writes this page; small versions are tests.
"""


def main() -> None:
    sections, failures = [INTRODUCTION], 0
    for item in EXPERIMENTS:
        start = time.perf_counter()
        figure, ax = plt.subplots(figsize=(6, 3.8), layout="constrained")
        outcome = item.run(ax, True)
        figure.savefig(DOCS / "images" / f"{item.name}.png", dpi=80)
        plt.close(figure)
        failures += not outcome.holds
        print(
            f"{'holds' if outcome.holds else 'FAILS'}  {item.name} "
            f"({time.perf_counter() - start:.0f} s): {outcome.measured}",
            flush=True,
        )
        sections.append(
            f"## {item.title}\n\n![{item.title}](images/{item.name}.png)\n\n"
            f"**Predicted.** {item.predicted}\n\n**Measured.** {outcome.measured}\n"
        )
    (DOCS / "gallery.md").write_text("\n".join(sections))
    raise SystemExit(failures)


if __name__ == "__main__":
    main()
