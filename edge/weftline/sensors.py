"""Sensor profiles: what is known about an instrument beyond the axis that it reports. They are in sensors.toml."""

import re
from functools import cache
from pathlib import Path

from weftline import settings


class Profile(settings.Section, frozen=True, kw_only=True):
    names: tuple[str, ...]
    usable_nm: tuple[float, float]


class _Profiles(settings.Section, frozen=True, kw_only=True):
    sensor: tuple[Profile, ...]


@cache
def _profiles() -> tuple[Profile, ...]:
    return settings.load(Path(__file__).with_name("sensors.toml"), _Profiles).sensor


def usable_nm(sensor: str | None) -> tuple[float, float]:
    """The range in which a sensor measures the sample and not itself. One without a profile is trusted throughout."""
    plain = re.sub(r"[\W_]", "", (sensor or "").lower())
    known = (profile.usable_nm for profile in _profiles() if any(name in plain for name in profile.names))
    return next(known, (0.0, float("inf")))
