"""The pixel formats that Weftline reads."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PixelFormat:
    name: str
    code: int  # from GenICam's pixel format naming convention; its third byte is the bits that a pixel takes up
    depth_bits: int

    @property
    def wire_bits(self) -> int:
        return self.code >> 16 & 0xFF

    @property
    def packing(self) -> str | None:
        return self.name if self.wire_bits == 12 else None

    def frame_bytes(self, bands: int, columns: int) -> int:
        return bands * columns * self.wire_bits // 8


FORMATS = {
    known.name: known
    for known in (
        PixelFormat("Mono8", 0x01080001, 8),
        PixelFormat("Mono10", 0x01100003, 10),
        PixelFormat("Mono12", 0x01100005, 12),
        PixelFormat("Mono12Packed", 0x010C0006, 12),
        PixelFormat("Mono12p", 0x010C0047, 12),
        PixelFormat("Mono16", 0x01100007, 16),
    )
}
