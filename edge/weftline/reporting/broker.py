"""How to reach the plant's MQTT broker, closed by default."""

import ipaddress
import ssl
from pathlib import Path
from urllib.parse import urlsplit

from paho.mqtt.client import Client, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion

from weftline.errors import InputError
from weftline.settings import Section

_PORTS = {"mqtt": 1883, "mqtts": 8883}


class Broker(Section, frozen=True, kw_only=True):
    """The `[mqtt]` table."""

    url: str
    username: str | None = None
    password: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None  # None: the system's authorities
    cert_file: Path | None = None
    key_file: Path | None = None
    allow_plain_text: bool = False

    def __post_init__(self) -> None:
        if "@" in self.url:
            raise ValueError("put the login in 'username' and 'password_file', not in 'url'")
        host, _ = self.address
        has_password = self.password is not None or self.password_file is not None
        if self.password is not None and self.password_file is not None:
            raise ValueError("give 'password' or 'password_file', not both")
        if has_password and not self.username:
            raise ValueError("a password needs a 'username'")
        if self.key_file and not self.cert_file:
            raise ValueError("'key_file' needs a 'cert_file'")
        if not self.uses_tls and (self.ca_file or self.cert_file):
            raise ValueError("certificates are used only with a 'url' that starts with mqtts://")
        if is_loopback(host):
            return
        if not self.uses_tls and not self.allow_plain_text:
            raise ValueError(f"{host} is another machine: use mqtts://, or set allow_plain_text = true")
        if self.uses_tls and not (has_password or self.cert_file):
            raise ValueError(f"{host} is another machine: give 'username' and 'password_file', or 'cert_file'")

    def __repr__(self) -> str:
        return f"Broker({self.url!r})"

    @property
    def uses_tls(self) -> bool:
        return urlsplit(self.url).scheme == "mqtts"

    @property
    def address(self) -> tuple[str, int]:
        try:
            parts = urlsplit(self.url)
            if parts.hostname and parts.path in ("", "/") and not parts.query:
                parts.hostname.encode("idna")
                default = _PORTS[parts.scheme]
                return parts.hostname, parts.port or default
        except (KeyError, ValueError):
            pass
        raise ValueError("'url' should look like mqtts://broker.example:8883 or mqtt://127.0.0.1:1883")

    def client(self, client_id: str = "", *, clean_session: bool = True, reconnect: bool = True) -> Client:
        """A client with the login and TLS set up, not yet connected. The files are read anew each time."""
        client = Client(
            CallbackAPIVersion.VERSION2, client_id, clean_session, protocol=MQTTv311, reconnect_on_failure=reconnect
        )
        for file in (self.password_file, self.ca_file, self.cert_file, self.key_file):
            if file and not file.is_file():
                raise InputError(f"[mqtt] names {file}, which is not a file.")
        try:
            password = self.password_file.read_text("utf-8-sig").strip("\r\n") if self.password_file else self.password
            if self.username:
                client.username_pw_set(self.username, password)
            if self.uses_tls:
                context = ssl.create_default_context(cafile=self.ca_file)
                if self.cert_file:
                    # Without a password, OpenSSL would ask for one on the terminal.
                    context.load_cert_chain(self.cert_file, self.key_file, password="")
                client.tls_set_context(context)
        except UnicodeDecodeError:
            raise InputError(f"{self.password_file} is not UTF-8 text.") from None
        except OSError as error:
            raise InputError(f"Cannot use the password or the PEM files that [mqtt] names: {error}.") from error
        return client


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
