"""The options by which a workstation's commands name the plant's broker and their login."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from weftline.errors import InputError
from weftline.options import PATH

if TYPE_CHECKING:
    from weftline.reporting.broker import Broker

LOCAL = "mqtt://127.0.0.1:1883"
_KEYS = ("username", "password_file", "ca_file", "cert_file", "key_file", "allow_plain_text")
_OPTIONS = (
    click.option(
        "--broker",
        default=LOCAL,
        envvar="WEFTLINE_BROKER",
        show_default=True,
        show_envvar=True,
        metavar="URL|FILE.toml",
        help="The broker, or a file whose [mqtt] table names it and the login.",
    ),
    click.option("--username", metavar="NAME", help="The login."),
    click.option("--password-file", type=PATH, help="A file that holds its password."),
    click.option("--ca-file", type=PATH, help="The authority that signed the broker's certificate."),
    click.option("--cert-file", type=PATH, help="A client certificate."),
    click.option("--key-file", type=PATH, help="Its key."),
    click.option("--allow-plain-text", is_flag=True, help="Allow mqtt:// to another machine."),
)


def with_broker(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `--broker` and the login's options. It receives them as `broker`, a `Broker`."""

    @functools.wraps(command)
    def wrapped(broker: str, **arguments: Any) -> None:
        login = {key: value for key in _KEYS if (value := arguments.pop(key))}
        command(broker=_resolve(broker, login), **arguments)

    for option in reversed(_OPTIONS):
        option(wrapped)
    return wrapped


def _resolve(named: str, login: dict[str, Any]) -> "Broker":
    import msgspec

    from weftline import settings
    from weftline.reporting.broker import Broker

    try:
        if not named.lower().endswith(".toml"):
            return Broker(url=named, **login)
        table = settings.read(Path(named)).get("mqtt")
        if not isinstance(table, dict):
            raise InputError(f"{named} has no [mqtt] table.")
        from_file = msgspec.structs.asdict(settings.validate(table, Broker, Path(named)))
        if "password_file" in login:
            from_file["password"] = None
        return Broker(**from_file | login)
    except InputError:
        raise
    except ValueError as error:
        reworded = str(error).replace("'url'", "the URL").replace("set allow_plain_text = true", "'allow_plain_text'")
        reworded = re.sub(r"'([a-z_]+)'", lambda key: "--" + key[1].replace("_", "-"), reworded)
        raise InputError(f"--broker: {reworded}.") from None
