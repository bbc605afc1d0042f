"""The belt path and the starter on captures laid out from measured FX17 swatches.

The swatches are in the starter's training data. With --model and --only, a bundle that was trained without some of
them is scored on just those.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import weftline

SHARED = Path(os.environ.get("WEFTLINE_SHARED", Path(__file__).resolve().parents[2] / "shared"))
BELTS = (0.08, 0.12, 0.3, 0.45, 0.6, 0.9)
PIECES = 15  # each swatch once


def capture(folder: Path, lanes: int, belt: float, seed: int) -> list[dict]:
    table = SHARED / "data/train/deeptextile-fx17.csv"
    options = [f"--lanes={lanes}", f"--belt={belt}", f"--seed={seed}", f"--pieces={PIECES}"]
    command = [sys.executable, SHARED / "tools/make_capture.py", table, folder, *options]
    subprocess.run(command, check=True, capture_output=True)
    return json.loads((folder / "truth.json").read_text())


def offset(record: weftline.Record, truth: dict) -> int:
    return np.abs(np.subtract(record.lines + record.columns, truth["lines"] + truth["columns"])).max()


def report(name: str, pairs: list[tuple[weftline.Record, dict]]) -> None:
    black = [record for record, truth in pairs if truth["masked_fraction"] == 1]
    print(f"{name}: {len(pairs)} pieces")
    print(f"  bounds: at worst {max(offset(*pair) for pair in pairs)} px off")
    print(f"  masked_fraction: at worst {max(abs(r.masked_fraction - t['masked_fraction']) for r, t in pairs):.3f} off")
    print(f"  all black: {sum(record.status == 'masked' for record in black)} of {len(black)} masked")
    for kind, printed in (("plain", False), ("printed", True)):
        pure = [(r, t) for r, t in pairs if t["composition"] and t["masked_fraction"] < 1]
        pure = [(r, t) for r, t in pure if (t["masked_fraction"] > 0) == printed]
        errors = [
            sum(abs(percent - t["composition"][fibre]) for fibre, percent in r.composition.items()) / 2
            for r, t in pure
            if r.composition
        ]
        print(
            f"  pure, {kind}: {len(errors)} of {len(pure)} ok, error mean {np.mean(errors):.2f}, worst {max(errors):.1f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--only", nargs="+", metavar="SPECIMEN", default=[])
    arguments = parser.parse_args()
    models = {"starter": None} | ({"left out": arguments.model} if arguments.model else {})
    pairs = {name: [] for name in models}
    settings = [(lanes, belt) for lanes in (1, 2, 3, 4) for belt in BELTS]
    for seed, (lanes, belt) in enumerate(settings, 100):
        with tempfile.TemporaryDirectory() as scratch:
            truths = capture(Path(scratch), lanes, belt, seed)
            for name, model in models.items():
                records = list(weftline.scan(scratch, model))
                found = [(min(records, key=lambda record: offset(record, truth)), truth) for truth in truths]
                assert len({record.id for record, _ in found}) == len(records) == PIECES, (lanes, belt, seed)
                pairs[name] += [pair for pair in found if model is None or pair[1]["specimen"] in arguments.only]
    print(f"{len(settings)} captures: every piece was found once, and no other")
    for name, found in pairs.items():
        report(name, found)


if __name__ == "__main__":
    main()
