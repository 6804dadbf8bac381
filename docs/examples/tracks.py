"""Recovers the shape of a turning object from points that are each tracked for only a few frames.

Under an affine camera the tracks form a matrix of rank 4, with two rows for each frame and a column
for each point. Its gaps lie in a band. Once they are filled, the rigidity of the camera gives the
shape (Tomasi and Kanade, IJCV 9, 1992).
"""

import argparse

import factorflow as ff
import matplotlib.pyplot as plt
import numpy as np
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.transform import Rotation


def film_a_vase(frames: int = 36, points: int = 1200) -> tuple[np.ndarray, np.ndarray]:
    """Its points, and their pixel coordinates for as long as they face the camera."""
    rng = np.random.default_rng(0)
    height, angle = rng.uniform(-1, 1, points), rng.uniform(0, 2 * np.pi, points)
    radius = 0.45 - 0.22 * np.sin(3.3 * height + 0.4)
    shape = 200 * np.c_[radius * np.cos(angle), radius * np.sin(angle), height]
    tracks = np.empty((frames, 2, points))
    for frame, turn in enumerate(np.linspace(0, 2 * np.pi, frames, endpoint=False)):
        camera = Rotation.from_euler("zx", [-turn, 0.4 * np.sin(2 * turn)]).as_matrix()[[0, 2]]
        pixels = camera @ shape.T + rng.normal(300, 10, (2, 1)) + rng.normal(0, 0.5, (2, points))
        tracks[frame] = np.where(np.sin(angle - turn) < -0.55, pixels, np.nan)
    return shape, tracks.reshape(-1, points)


def rigid_shape(tracks: np.ndarray) -> np.ndarray:
    """From complete tracks. Each frame's two axes must be orthonormal."""
    fit = ff.low_rank_approximation(tracks - tracks.mean(1, keepdims=True), 3)
    x, y = fit.left[::2], fit.left[1::2]
    products = [np.einsum("fi,fj->fij", *pair) for pair in ((x, x), (y, y), (x, y), (y, x))]
    wanted = np.repeat([1, 1, 0, 0], len(x))
    metric = np.linalg.lstsq(np.reshape(products, (-1, 9)), wanted)[0].reshape(3, 3)
    return np.linalg.solve(np.linalg.cholesky(metric), fit.right.T).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", default="tracks.png")
    output = parser.parse_args().output

    truth, tracks = film_a_vase()
    fit = ff.matrix_completion(tracks, 4, offsets=False)
    shape = rigid_shape(fit.to_dense())
    truth -= truth.mean(0)
    shape = shape @ orthogonal_procrustes(shape, truth)[0]  # No film shows which way is up.
    miss = np.sqrt(np.mean((shape - truth) ** 2))
    print(f"{fit}\n{np.isnan(tracks).mean():.0%} unseen; the shape is right to {miss:.1f} pixels")

    figure = plt.figure(figsize=(10, 3.4), layout="constrained")
    order = np.argsort(np.arctan2(truth[:, 1], truth[:, 0]))
    for place, (title, matrix) in enumerate(
        {"tracked": tracks, "completed": fit.to_dense()}.items()
    ):
        ax = figure.add_subplot(
            1, 3, place + 1, title=f"x as {title}", xlabel="point", ylabel="frame"
        )
        ax.imshow(matrix[::2, order], aspect="auto", interpolation="nearest", vmin=150, vmax=450)
    ax = figure.add_subplot(1, 3, 3, projection="3d", title="the shape recovered")
    ax.scatter(*shape.T, c=shape[:, 2], s=3)
    ax.set_box_aspect(np.ptp(shape, axis=0), zoom=1.25)
    ax.view_init(elev=12)
    ax.set_axis_off()
    figure.savefig(output, dpi=85)


if __name__ == "__main__":
    main()
