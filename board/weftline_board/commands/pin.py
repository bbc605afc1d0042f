import sys
from pathlib import Path

import click

from weftline import options
from weftline.errors import InputError


@click.command()
@click.argument("config", type=options.PATH, metavar="CONFIG.toml")
def command(config: Path) -> None:
    """Set the PIN that the console asks for before a change, and lift a lock-out.

    The PIN is typed twice, or read from a pipe.
    """
    from weftline_board.console.pin import Pin

    if not config.is_file():
        raise InputError(f"There is no config {config}. Write it first: the PIN is kept beside it.")
    pin = Pin(config)
    pin.set(
        click.prompt("PIN", hide_input=True, confirmation_prompt=True) if sys.stdin.isatty() else sys.stdin.readline()
    )
    click.echo(f"The PIN is stored, hashed, in {pin.path}.")
