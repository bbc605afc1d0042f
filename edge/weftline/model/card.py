"""The model card: what a model was made from, and how good it is."""

from typing import Any

import msgspec


class Table(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    sensor: str | None = None
    specimens: int
    spectra: int
    simulated: bool


class Card(msgspec.Struct, frozen=True, kw_only=True):
    """One for each model in a bundle. A method fills in what it knows, and `train` adds the rest."""

    model: str = "composition"  # or a classifier's name
    method: str = ""
    options: dict[str, Any] = msgspec.field(default_factory=dict)
    data: tuple[Table, ...] = ()
    credit: tuple[str, ...] = ()
    tested_on: str = ""  # where the figures come from
    figures: dict[str, float] = msgspec.field(default_factory=dict)
    limits: tuple[str, ...] = ()  # what the model cannot do
    details: dict[str, Any] = msgspec.field(default_factory=dict)

    @property
    def simulated(self) -> bool:
        return bool(self.data) and all(table.simulated for table in self.data)
