"""Command-line options that several commands share."""

from pathlib import Path

import click

PATH = click.Path(path_type=Path)

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line, and nothing else.")
model = click.option("--model", type=PATH, metavar="BUNDLE", help="A model bundle. [default: the starter]")
bins = click.option("--bins", type=PATH, metavar="FILE.toml", help="Sorting rules. [default: one bin a fibre]")
dark = click.option("--dark", type=PATH, help="The dark reference, where it is not beside the capture.")
white = click.option("--white", type=PATH, help="The white reference, where it is not beside the capture.")
