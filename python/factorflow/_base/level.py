"""Chooses the vector level at import: the widest that the processor runs and that was built."""

import os

from .. import _core


def _load() -> str:
    folder = os.path.dirname(_core.__file__)
    paths = {
        name: os.path.join(folder, f"libkernels_{name}.so") for name in _core.supported_levels()
    }
    usable = [name for name, path in paths.items() if os.path.exists(path)]
    level = os.environ.get("FACTORFLOW_SIMD") or usable[-1]
    if level not in usable:
        raise ImportError(f"FACTORFLOW_SIMD is {level!r}; expected one of {usable} on this machine")
    _core.load_kernels(paths[level])
    return level


simd_level = _load()
