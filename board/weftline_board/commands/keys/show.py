from pathlib import Path

import click

from weftline import options


@click.command()
@click.argument("file", type=options.PATH, metavar="FILE.key")
def command(file: Path) -> None:
    """Print the public key of a secret key."""
    from weftline_board.remote.keys import SecretKey, fingerprint

    key = SecretKey.load(file)
    click.echo(f"A station's `changes` calls it key {fingerprint(key.public)}.", err=True)
    click.echo(key.public)
