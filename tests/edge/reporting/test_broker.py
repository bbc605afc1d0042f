from pathlib import Path

import pytest

from weftline import settings
from weftline.errors import InputError
from weftline.reporting.broker import Broker


def check(**values):
    return settings.validate(values, Broker, Path("station.toml"))


@pytest.mark.parametrize(
    ("values", "address"),
    [
        ({"url": "mqtt://127.0.0.1:1884"}, ("127.0.0.1", 1884)),
        ({"url": "MQTT://LocalHost/"}, ("localhost", 1883)),
        ({"url": "mqtt://[::1]"}, ("::1", 1883)),
        ({"url": "mqtt://plant.example", "allow_plain_text": True}, ("plant.example", 1883)),
        ({"url": "mqtts://plant.example", "username": "a", "password": "b"}, ("plant.example", 8883)),
        ({"url": "mqtts://plant.example", "cert_file": "a.pem"}, ("plant.example", 8883)),
    ],
)
def test_accepted(values, address):
    assert check(**values).address == address


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"url": "mqtt://plant.example"}, "allow_plain_text"),
        ({"url": "mqtt://127.0.0.1.example"}, "allow_plain_text"),
        ({"url": "mqtts://plant.example"}, "cert_file"),
        ({"url": "mqtt://me:hunter2@127.0.0.1"}, "password_file"),
        ({"url": "mqtt://127.0.0.1", "password": "hunter2"}, "username"),
        ({"url": "mqtt://127.0.0.1", "ca_file": "ca.pem"}, "mqtts://"),
        ({"url": "127.0.0.1:1883"}, "should look like"),
        ({"url": "http://127.0.0.1:1883"}, "should look like"),
        ({"url": "mqtt://127.0.0.1:port"}, "should look like"),
        ({"url": "mqtt://a..b", "allow_plain_text": True}, "should look like"),
    ],
)
def test_refused_without_showing_a_secret(values, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        check(**values)
    assert "hunter2" not in str(refusal.value)


def test_the_password_is_not_in_the_repr():
    assert "hunter2" not in repr(check(url="mqtt://127.0.0.1", username="me", password="hunter2"))
