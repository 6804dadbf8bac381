"""Pty-Chi and CDTools on the CPU, from the same probe as ours. Each returns the object."""

import logging
import warnings

import numpy as np
from numpy import ndarray


def scaled(probe: ndarray, intensity: ndarray) -> ndarray:
    power = intensity.sum(dtype=float) / len(intensity)
    return (probe * np.sqrt(power) / np.linalg.norm(probe)).astype(np.complex64)


def ptychi(intensity: ndarray, positions: ndarray, probe: ndarray, passes: int) -> ndarray:
    """Least-squares maximum likelihood, the method that the package recommends."""
    from ptychi import api
    from ptychi.api.task import PtychographyTask

    logging.disable(logging.WARNING)
    options = api.LSQMLOptions()
    options.data_options.fft_shift = False
    options.object_options.optimizable = options.probe_options.optimizable = True
    options.probe_position_options.optimizable = False
    options.reconstructor_options.default_device = api.Devices.CPU
    options.reconstructor_options.batch_size = 16
    options.reconstructor_options.num_epochs = passes
    centres = positions - (positions.min(0) + positions.max(0)) // 2
    shape = np.ptp(positions, axis=0).astype(int) + probe.shape + 8
    with warnings.catch_warnings(action="ignore"):
        task = PtychographyTask(
            options,
            diffraction_data=intensity.astype(np.float32),
            object_data=np.ones((1, *shape), np.complex64),
            probe_data=scaled(probe, intensity)[None, None],
            probe_position_y_px=centres[:, 0].astype(np.float32),
            probe_position_x_px=centres[:, 1].astype(np.float32),
        )
        task.run()
    return task.get_data_to_cpu("object", as_numpy=True)[0]


def cdtools(intensity: ndarray, positions: ndarray, probe: ndarray, passes: int) -> ndarray:
    """Adam on the amplitude loss."""
    import cdtools as peer
    import torch

    basis = torch.tensor([[0.0, -1], [-1, 0], [0, 0]])
    corners = torch.as_tensor(positions + 2, dtype=torch.float32)
    dataset = peer.datasets.Ptycho2DDataset(
        peer.tools.interactions.pixel_to_translations(basis, corners),
        torch.as_tensor(np.fft.fftshift(intensity, (1, 2)).astype(np.float32)),
    )
    shape = positions.max(0).astype(int) + probe.shape + 6
    model = peer.models.FancyPtycho(
        1.0,
        {"distance": 1.0, "basis": basis},
        basis,
        torch.as_tensor(scaled(probe, intensity)[None]),
        torch.ones(*shape, dtype=torch.complex64),
        background=torch.full(probe.shape, 1e-6),
    )
    for _ in model.Adam_optimize(passes, dataset, batch_size=16, lr=0.03, thread=False):
        pass
    return model.obj.detach().numpy()
