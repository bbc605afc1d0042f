"""Writes lines as a Lumo folder, which `open_capture` and other ENVI readers open."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from weftline.belt.lines import BeltSettings, References
from weftline.capture.envi import write_header
from weftline.errors import InputError


class LumoWriter:
    """A context manager. The capture's header is written on closing, when the number of lines is known."""

    def __init__(
        self,
        folder: Path,
        wavelengths_nm: NDArray[np.float64],
        references: References,
        belt: BeltSettings | None = None,
        **fields: object,
    ) -> None:
        """`fields` go into every header, such as `tint` for the exposure in ms."""
        inner, name = folder / "capture", folder.resolve().name
        if inner.exists():
            raise InputError(f"{folder} already holds a capture. Choose another folder.")
        inner.mkdir(parents=True)
        tile = {"tile_reflectance": references.tile_reflectance}
        for kind, line, more in (("DARK", references.dark, {}), ("WHITE", references.white, tile)):
            line.astype("<f4").tofile(inner / f"{kind}REF_{name}.raw")
            header = inner / f"{kind}REF_{name}.hdr"
            write_header(header, (1, *line.shape), np.dtype("<f4"), wavelengths_nm, **fields, **more)
        self.lines = 0
        self.lost: list[int] = []  # lines that were written only to fill their place
        if belt:
            fields |= {f"belt_{key}": value for key, value in msgspec.structs.asdict(belt).items() if value}
        self._header, self._fields, self._wavelengths_nm = inner / f"{name}.hdr", fields, wavelengths_nm
        self._line_shape: tuple[int, int] = references.white.shape
        self._dtype: np.dtype[Any] = np.dtype("<u2")
        self._file = (inner / f"{name}.raw").open("wb")

    def write(self, values: NDArray[Any]) -> None:
        """Append lines, (lines, bands, columns)."""
        self._dtype = values.dtype.newbyteorder("<")
        self._file.write(np.ascontiguousarray(values, self._dtype).data)
        self.lines += len(values)

    def close(self) -> None:
        self._file.close()
        fields = self._fields | ({"lost_lines": self.lost} if self.lost else {})
        write_header(self._header, (self.lines, *self._line_shape), self._dtype, self._wavelengths_nm, **fields)

    def __enter__(self) -> "LumoWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
