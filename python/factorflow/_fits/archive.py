"""The container of a saved fit: an uncompressed `.npz` of plain arrays, one of which holds JSON."""

import json
import math
import os
import shutil
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from .._base.checks import Array

_HEADER = "header"
_PLAIN_KINDS = "biufcmM"  # booleans, numbers and times: nothing that needs pickle


def write_archive(file: IO[bytes], header: dict[str, Any], arrays: dict[str, Array]) -> None:
    text = json.dumps(header, allow_nan=False, separators=(",", ":"))
    members: dict[str, Any] = {_HEADER: np.frombuffer(text.encode(), np.uint8), **arrays}
    np.savez(file, **members)


def replace_file(path: Path, header: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Writes beside `path` and then renames, so that a reader finds the old file or the new."""
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise ValueError(f"path is {str(path)!r}, which is not a regular file")
    draft = path.with_name(f".factorflow-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            write_archive(file, header, arrays)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


class Archive:
    """Reads a file that anyone may have made. Its arrays take no more memory than its own size."""

    def __init__(self, file: IO[bytes]) -> None:
        size = file.seek(0, os.SEEK_END)
        self._zip = zipfile.ZipFile(file)
        members = self._zip.infolist()
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("it is compressed, which a saved fit never is")
        if sum(member.file_size for member in members) > size:
            raise ValueError("its members claim more bytes than it has")
        self._unread = {member.filename: member for member in members}

    def header(self) -> Any:
        return json.loads(self.take(_HEADER).tobytes())

    def take(self, name: str) -> Array:
        """Each array can be had once."""
        member = self._unread.pop(f"{name}.npy", None)
        if member is None:
            raise ValueError(f"it lacks the member {name!r}")
        with self._zip.open(member) as stream:
            if np.lib.format.read_magic(stream) != (1, 0):
                raise ValueError(f"{name!r} is not in version 1.0 of NumPy's format")
            shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
            if dtype.kind not in _PLAIN_KINDS:
                raise ValueError(f"{name!r} has dtype {dtype}; expected numbers or times")
            if math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
                raise ValueError(f"{name!r} does not have the size of its shape {shape}")
            stream.seek(0)
            array: Array = np.lib.format.read_array(stream, allow_pickle=False)
        return array.astype(dtype.newbyteorder("="), copy=False)
