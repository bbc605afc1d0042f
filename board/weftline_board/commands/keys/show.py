from pathlib import Path

import click

from weftline import options


@click.command()
@click.argument("file", type=options.PATH, metavar="FILE.key")
@click.option("--toml", is_flag=True, help="As a [remote] table, to append to a station's config.")
def command(file: Path, toml: bool) -> None:
    """Print the public key of a secret key."""
    from weftline_board.remote.keys import SecretKey, fingerprint

    key = SecretKey.load(file)
    click.echo(f"A station's `changes` calls it key {fingerprint(key.public)}.", err=True)
    click.echo(f'\n[remote]\npublic_key = "{key.public}"' if toml else key.public)
