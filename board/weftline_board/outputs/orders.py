"""What a PLC may ask of the station: to set the input lot, and to close a bale. docs/plc.md has the registers."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

FIRST, RECEIPT_AT, END = 110, 130, 150
# Registers 110 to 129: the lot (16), the ejector, the command, the order's number, spare.
ORDER = struct.Struct(">32s3H2x")
# Registers 130 to 149: the last order's number, whether it was refused, the id of the bale that it closed (8), spare.
RECEIPT = struct.Struct(">2H16s20x")
WRITABLE = ORDER.size // 2
NUMBER = FIRST + WRITABLE - 2
SET_LOT, CLOSE_BALE = 1, 2


@dataclass(frozen=True)
class Order:
    """With neither a lot nor a bin, it is to be refused."""

    number: int
    lot: str | None = None  # "" clears it
    bin: str | None = None

    @classmethod
    def read(cls, registers: Sequence[int], bins: Mapping[int, str]) -> "Order":
        """`bins` is by ejector number."""
        text, ejector, command, number = ORDER.unpack(struct.pack(f">{WRITABLE}H", *registers))
        if command == CLOSE_BALE:
            return cls(number, bin=bins.get(ejector))
        try:
            return cls(number, lot=text.partition(b"\0")[0].decode().strip() if command == SET_LOT else None)
        except UnicodeDecodeError:
            return cls(number)


class Receipt(msgspec.Struct, frozen=True):
    number: int = 0
    refused: bool = False
    bale: str = ""

    def registers(self) -> tuple[int, ...]:
        return struct.unpack(f">{END - RECEIPT_AT}H", RECEIPT.pack(self.number, self.refused, self.bale.encode()))


@dataclass
class Desk:
    """The server leaves the PLC's latest order here, and the station its receipt. Neither waits for the other."""

    order: Order | None = None
    receipt: Receipt = field(default_factory=Receipt)
