"""Commands for the input lot and the bins' bales."""

from weftline_board.console import drawing
from weftline_board.station.bales import Bale, Ledger
from weftline_board.verbs.table import Call, verb


@verb("bales", draw=drawing.ledger)
def bales(call: Call) -> Ledger:
    """Show the input lot, and each bin's bale."""
    return call.station.bales.ledger


@verb("lot set", "NAME", changes=True)
def lot_set(call: Call, name: str, *more: str) -> str:
    """Name the lot that is being fed in."""
    call.station.bales.set_lot(lot := " ".join([name, *more]).strip())
    return f"Pieces now belong to the lot {lot}."


@verb("lot clear", changes=True)
def lot_clear(call: Call) -> str:
    """Go on without a lot."""
    call.station.bales.set_lot(None)
    return "Pieces now belong to no lot."


@verb("bale close", "BIN", changes=True, draw=lambda bale: f"Closed. Label this bale of {bale.bin}: {bale.id}")
def bale_close(call: Call, bin: str, *more: str) -> Bale:
    """Close a bin's bale, and open its next."""
    return call.station.bales.close(" ".join([bin, *more]))
