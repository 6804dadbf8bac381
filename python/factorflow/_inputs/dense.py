"""A dense matrix as an operand."""

import mmap
from typing import Any

import numpy as np

from .. import _core
from .._base import checks, platform
from .._base.checks import Array
from .operand import Operand


def dense(name: str, array: Array) -> Operand:
    checks.dimensions(name, array.shape, 2)
    array = checks.readable(name, array)
    core = _core.dense(array, may_copy=_room_for_a_copy(array))
    return Operand(core, array.shape[:1], array.shape[1:], checks.computed_dtype(array.dtype))


def _room_for_a_copy(array: Array) -> bool:
    """Whether a 16-bit copy may be made: not of a mapped file, nor when memory is short."""
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if isinstance(owner, mmap.mmap):
        return False
    return array.nbytes < 1 << 28 or 8 * array.size < platform.free_memory()
