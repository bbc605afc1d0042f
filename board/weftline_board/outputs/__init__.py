"""To the machine: a PLC over Modbus TCP, valves on GPIO, or lines on a serial port.

    outputs = Outputs(section, bins.names, line_rate_hz)  # section: an OutputsSection, the [outputs] table
    outputs.advance(camera.position)     # on every turn of the station's loop, with or without lines
    record = outputs.submit(record)      # every piece, stamped, `review` ones too; report the record returned
    outputs.close()

`advance` takes the line under the camera now, or None when that is unknown, which makes the outputs safe. So does
`safe()`, and so does half a second without `advance`. Safe means that valves are shut and that nothing pending will
fire; the next `advance` with a line makes them ready again. While paused, call `advance(None)`.

`submit` gives the record back with the bin `review` and a reason when the piece will not be fired at: it was
decided too late, its bin has no ejector, or the PLC or port is away. `take_missed()` gives the pieces that were
accepted and then not fired at after all, as `Missed(id, bin, reason)`: they too lie in `review`.

`test_fire(bin)` works while safe too. `fault` is None, or what needs a person. `counters` has the totals.
`desk` holds a PLC's latest order for the lot or a bale, and takes the receipt.

No call but `close` waits for a device, and any thread may make them. Making `Outputs` and `test_fire`
raise InputError. With an empty section there are no outputs, and `submit` changes nothing.
"""

from weftline_board.outputs.config import OutputsSection
from weftline_board.outputs.machine import Outputs
from weftline_board.outputs.shots import Counters, Missed

__all__ = ["Counters", "Missed", "Outputs", "OutputsSection"]
