"""Small trained networks as versioned `.npz` files, which hold numbers and never code."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from afss.engine.geometry import Array
from afss.engine.system.files import write_atomically

FORMAT_VERSION = 1
MAX_BYTES = 1 << 20

Shapes = Mapping[str, tuple[int, ...]]


def save_weights(path: Path, kind: str, arrays: Mapping[str, Array]) -> None:
    data = io.BytesIO()
    numbers = {name: np.asarray(array, np.float32) for name, array in arrays.items()}
    np.savez(data, allow_pickle=False, version=FORMAT_VERSION, kind=kind, **numbers)
    write_atomically(path, data.getvalue())


def load_weights(path: Path, kind: str, shapes: Shapes) -> dict[str, Array]:
    """The named arrays. Raises `ValueError` with a line for the user."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError("it is over 1 MiB")
        with np.load(path, allow_pickle=False) as stored:
            if (version := stored["version"].item()) != FORMAT_VERSION:
                raise ValueError(f"its format is {version!r}, and this AFSS reads {FORMAT_VERSION}")
            if stored["kind"].item() != kind:
                raise ValueError("it holds another kind of network")
            arrays = {name: stored[name].astype(np.float32) for name in shapes}
        for name, array in arrays.items():
            if array.shape != shapes[name] or not np.isfinite(array).all():
                raise ValueError(f"its {name} is damaged")
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror or error}") from None
    except Exception as error:
        raise ValueError(f"{path} is not a {kind} file ({error})") from None
    return arrays
