"""The sections of a library's file."""

import mmap
import struct
from collections.abc import Iterable

_HEADER = struct.Struct("<40xQ10xHHH")  # The table's offset, an entry's size, the count, the names.
_SECTION = struct.Struct("<I20xQQ")  # Its name's offset, and its own offset and size.


class ElfFile:
    """A library that the loader has accepted, so that it is known to be well formed."""

    def __init__(self, path: str) -> None:
        with open(path, "rb") as file:
            self._bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        table, size, count, of_names = _HEADER.unpack_from(self._bytes)
        entries = [_SECTION.unpack_from(self._bytes, table + i * size) for i in range(count)]
        self._sections = {}
        for name, offset, length in entries:
            start = entries[of_names][1] + name
            self._sections[self._bytes[start : self._bytes.find(b"\0", start)]] = (offset, length)

    @property
    def has_kernels(self) -> bool:
        return b".nv_fatbin" in self._sections

    @property
    def has_amd_kernels(self) -> bool:
        return b".hip_fatbin" in self._sections

    def has_any_text(self, texts: Iterable[bytes]) -> bool:
        """Whether one of these is among its string literals."""
        offset, length = self._sections.get(b".rodata", (0, 0))
        return any(self._bytes.find(each, offset, offset + length) >= 0 for each in texts)
