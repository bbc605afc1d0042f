import sys
from pathlib import Path

import click

from weftline import options


@click.command()
@click.argument("config", type=options.PATH, metavar="CONFIG.toml")
@options.as_json
def command(config: Path, as_json: bool) -> None:
    """Check a station's camera, references, model, broker and board, running or not. Exits with 1 on a failure."""
    import msgspec
    from rich.console import Console
    from rich.table import Table

    from weftline.terminal import plain
    from weftline_board.doctor import examine

    checks = examine(config)
    if as_json:
        click.echo(msgspec.json.Encoder().encode_lines(checks), nl=False)
    else:
        table = Table.grid(padding=(0, 2))
        for check in checks:
            mark = plain("ok", "green") if check.ok else plain("FAIL", "bold red")
            table.add_row(mark, check.name, plain(" ".join(check.found.split())))
            if check.fix:
                table.add_row("", "", plain(f"Fix: {check.fix}", "yellow"))
        table.columns[2].overflow = "fold"
        Console().print(table)
    sys.exit(not all(check.ok for check in checks))
