from pathlib import Path

import click

from weftline import options


@click.command()
@click.argument("config", type=options.PATH, metavar="CONFIG.toml")
def command(config: Path) -> None:
    """Open the console of the station that runs with this config, or in this state folder."""
    from contextlib import suppress

    from weftline_board.console.client import converse

    with suppress(ConnectionError):  # the station has ended the session
        converse(config)
