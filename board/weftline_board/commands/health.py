import sys
from pathlib import Path

import click

from weftline import options
from weftline.errors import InputError

WELL = ("sorting", "review_only", "paused")


@click.command()
@click.argument("config", type=options.PATH, metavar="CONFIG.toml")
@options.as_json
def command(config: Path, as_json: bool) -> None:
    """Ask a running station how it is, for a container's health check.

    Exits with 0 if it is sorting, sending everything to review or paused, and with 1 otherwise.
    """
    import json

    from weftline_board.console.client import ask

    try:
        health = ask(config, "status", timeout_s=5)
    except InputError as error:
        health = {"state": "offline", "fault": str(error)}
    causes = [alarm["name"] for alarm in health.get("alarms", [])] or filter(None, [health.get("fault")])
    click.echo(json.dumps(health) if as_json else f"{health['state']}: {', '.join(causes) or 'no alarms'}")
    sys.exit(health["state"] not in WELL)
