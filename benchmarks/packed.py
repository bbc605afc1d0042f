"""What packed 12-bit lines cost more than unpacked ones, in read floors, on a simulated belt and one thread."""

from floor import cpu_seconds, in_floors, machine  # isort: skip

import numpy as np

import weftline
from weftline.belt.lines import Lines
from weftline.belt.packed import HIGH_BYTE_FIRST, pack
from weftline.belt.sorter import Sorter
from weftline.simulated.belt import SimulatedBelt

TARGET_FLOORS = 3


def main() -> None:
    model = weftline.Model.load()
    belt = SimulatedBelt.of_textiles(model, 16, seed=1)
    counts = np.concatenate([lines.values.copy() for lines in belt])
    results = []

    def cost(values: np.ndarray, packing: str | None, batch: int) -> float:
        sorter = Sorter(belt.wavelengths_nm, belt.references, model, weftline.Bins.load(None, model))
        batches = (Lines(first, values[first : first + batch], packing) for first in range(0, len(values), batch))
        return cpu_seconds(lambda: results.append([piece.record.to_json() for piece in sorter.run(batches)]))

    print(machine())
    print(f"Simulated: {len(counts)} lines, {counts.nbytes / 1e6:.0f} MB unpacked, {len(belt.truth)} pieces\n")
    print(f"{'':14} {'lines a batch':>13} {'floors more':>12}   (target: at most {TARGET_FLOORS})")
    for packing in HIGH_BYTE_FIRST:
        packed = np.stack([pack(line, packing) for line in counts])
        assert packed.nbytes >= 256e6
        for batch in (8, 1):
            more, floor = in_floors(
                counts, lambda v=packed, p=packing, n=batch: cost(v, p, n) - cost(counts, None, n), rounds=11
            )
            print(f"{packing:14} {batch:13} {more / floor:12.2f}")
    assert results[0] and all(records == results[0] for records in results), "packing changed a record"


if __name__ == "__main__":
    main()
