from pathlib import Path

import click

from weftline import options
from weftline.errors import InputError


@click.command()
@click.argument("config", type=options.PATH, metavar="CONFIG.toml")
@click.option("--out", type=options.PATH, metavar="FILE.zip", help="[default: weftline-support-TIME.zip]")
@options.as_json
def command(config: Path, out: Path | None, as_json: bool) -> None:
    """Pack a station's config, logs, references and latest `review` spectra into one file, without its secrets."""
    import json
    import time

    from weftline_board import support

    out = out or Path(time.strftime("weftline-support-%Y%m%d-%H%M%S.zip"))
    if out.exists():
        raise InputError(f"{out} exists. Give --out a new name.")
    packed = support.write(config, out)
    said = f"Wrote {out}, with the spectra of {packed['review_pieces']} pieces that went to review."
    click.echo(json.dumps(packed) if as_json else said)
