"""A new bundle, on the terminal."""

from pathlib import Path

import click
import msgspec
from rich.console import Console
from weftline.model import Model
from weftline.terminal import plain


def show_bundle(model: Model, path: Path, as_json: bool) -> None:
    if as_json:
        click.echo(msgspec.json.encode({"bundle": str(path), **model.describe()}))
        return
    console = Console(highlight=False)
    console.print(plain(f"Wrote {path}: {model.id}, {path.stat().st_size / 1000:.0f} kB", "bold"))
    for card in model.bundle.cards:
        names = model.classifiers.get(card.model, model.fibres)
        console.print(plain(f"{card.model} ({card.method}): {', '.join(names)}"))
        kind = "simulated" if card.simulated else "measured and simulated"
        kind = kind if any(table.simulated for table in card.data) else "measured"
        console.print(plain(f"  From {kind} data; figures on {card.tested_on}:", "dim"))
        for name, value in card.figures.items():
            console.print(plain(f"  {value:8.2f}  {name}"))
