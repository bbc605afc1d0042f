from pathlib import Path

import click

from weftline import options
from weftline.files import Hints
from weftline.files.options import with_hints


@click.command()
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=options.PATH)
@options.model
@options.bins
@with_hints
@options.as_json
def command(paths: tuple[Path, ...], model: Path | None, bins: Path | None, hints: Hints, as_json: bool) -> None:
    """Point spectra or a table to one record per specimen."""
    from weftline.api import identify
    from weftline.terminal import show_records

    show_records(identify(*paths, model=model, bins=bins, hints=hints), as_json)
