"""The input lot, and the bale that each bin is filling."""

import logging
import secrets
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from weftline.errors import InputError, suggest
from weftline.records import Record, now
from weftline.reporting.alarms import Alarms
from weftline.reporting.outbox import Outbox
from weftline.whole_file import write_whole
from weftline_board.changes import Changes
from weftline_board.outputs.orders import Order, Receipt

log = logging.getLogger(__name__)

LONGEST_LOT = 64
_LETTERS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"  # none that is misread from a label
_KEPT_CLOSED = 20
_MARK = "bales closed"


class Bale(msgspec.Struct, frozen=True, kw_only=True):
    """Once closed, the payload of the topic `bale`."""

    id: str
    station: str
    bin: str
    opened: str
    closed: str | None = None


class Ledger(msgspec.Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    lot: str | None = None
    filling: dict[str, Bale] = {}  # by bin
    closed: tuple[Bale, ...] = ()  # the latest
    closings: int = 0
    receipt: Receipt = msgspec.field(default_factory=Receipt)  # of the PLC's last order


class Bales:
    """A change is on the card before it shows in a record, and a closed bale follows its last piece in the outbox."""

    def __init__(self, folder: Path, station: str, outbox: Outbox, alarms: Alarms, changes: Changes) -> None:
        self.ledger = Ledger()
        self._path, self._station = folder / "bales.json", station
        self._outbox, self._alarms, self._changes = outbox, alarms, changes
        self._unsaved = False
        self._changing = threading.RLock()
        self._stamping = threading.Lock()  # the loop takes it, so it is never held over a write
        try:
            self.ledger = msgspec.json.decode(self._path.read_bytes(), type=Ledger)
        except FileNotFoundError:
            pass
        except (OSError, UnicodeDecodeError, msgspec.DecodeError) as error:
            message = f"{self._path.name} cannot be read ({error}), so the bins have new bales. Set the lot again."
            alarms.set("bales_lost", message)
        self._queue_unsent()

    @property
    def receipt(self) -> Receipt:
        return self.ledger.receipt

    def file(self, record: Record, marks: Mapping[str, str] | None) -> Record:
        """Give a record its lot and bale, and put it in the outbox."""
        with self._stamping:
            bale = self.ledger.filling.get(record.bin)
            record = msgspec.structs.replace(record, lot=self.ledger.lot, bale=bale.id if bale else None)
            self._outbox.add(record.to_json(), marks)
        return record

    def open_for(self, bins: Iterable[str]) -> None:
        """Bales under another station's name came with a copied card, and are not this station's."""
        with self._changing:
            own = {name: bale for name, bale in self.ledger.filling.items() if bale.station == self._station}
            if (filling := own | {name: self._new(name) for name in bins if name not in own}) != self.ledger.filling:
                self._adopt(msgspec.structs.replace(self.ledger, filling=filling))

    def set_lot(self, lot: str | None, order: int | None = None) -> None:
        if lot is not None and not (0 < len(lot) <= LONGEST_LOT and lot.isprintable()):
            raise InputError(f"A lot's name has 1 to {LONGEST_LOT} visible characters.")
        with self._changing:
            receipt = self.receipt if order is None else Receipt(order)
            self._adopt(msgspec.structs.replace(self.ledger, lot=lot, receipt=receipt))

    def close(self, bin: str, order: int | None = None) -> Bale:
        """Close a bin's bale, and open its next."""
        with self._changing:
            old = self.ledger
            if bin not in old.filling:
                raise InputError(f"There is no bin {bin[:64]!r}. {suggest(bin[:64], old.filling)}")
            bale = msgspec.structs.replace(old.filling[bin], closed=now())
            ledger = Ledger(
                lot=old.lot,
                filling=old.filling | {bin: self._new(bin)},
                closed=(*old.closed, bale)[-_KEPT_CLOSED:],
                closings=old.closings + 1,
                receipt=old.receipt if order is None else Receipt(order, bale=bale.id),
            )
            self._adopt(ledger, bale)
            return bale

    def obey(self, order: Order) -> None:
        """The receipt is stored with what it is for, so that a restart carries no order out twice."""
        try:
            if order.bin is not None:
                self._changes.note("the PLC", f"bale close {order.bin}")
                self.close(order.bin, order.number)
            elif order.lot is not None:
                self._changes.note("the PLC", f"lot set {order.lot}" if order.lot else "lot clear")
                self.set_lot(order.lot or None, order.number)
            else:
                raise InputError("Its command, ejector or text is not valid.")
        except InputError as refusal:
            log.warning("The PLC's order %d is refused. %s", order.number, refusal)
            with self._changing:
                self._adopt(msgspec.structs.replace(self.ledger, receipt=Receipt(order.number, refused=True)))

    def look_after(self) -> None:
        if self._unsaved:
            with self._changing:
                self._adopt(self.ledger)

    def _new(self, bin: str) -> Bale:
        """60 random bits, so that no station, clock or lost file repeats an id."""
        id = "-".join("".join(secrets.choice(_LETTERS) for _ in range(4)) for _ in range(3))
        return Bale(id=id, station=self._station, bin=bin, opened=now())

    def _adopt(self, ledger: Ledger, closed: Bale | None = None) -> None:
        """Also when it cannot be stored: the bale on the floor has changed either way."""
        problem = None
        try:
            write_whole(self._path, msgspec.json.encode(ledger))
        except OSError as error:
            problem = (
                f"The lot and bales cannot be stored ({error.strerror}), and a restart would lose them. Free space."
            )
        self._unsaved = problem is not None
        self._alarms.set("bales", problem)
        with self._stamping:
            self.ledger = ledger
            if closed:
                self._queue(closed, ledger.closings)

    def _queue(self, bale: Bale, number: int) -> None:
        self._outbox.add(msgspec.json.encode(bale), {_MARK: f"{number} {bale.id}"}, topic="bale")

    def _queue_unsent(self) -> None:
        """Those that a kill kept from the outbox. In doubt all go again, and the collector drops repeats."""
        numbered = list(enumerate(self.ledger.closed, self.ledger.closings - len(self.ledger.closed) + 1))
        marks, sent = [f"{number} {bale.id}" for number, bale in numbered], 0
        with suppress(OSError, ValueError):
            sent = marks.index(self._outbox.mark(_MARK) or "") + 1 if marks else 0
        for number, bale in numbered[sent:]:
            if bale.station == self._station:
                self._queue(bale, number)
