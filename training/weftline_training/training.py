"""One run of a method: hold specimens out, fit, score, export."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec
from weftline.model import Model
from weftline.model.bundle import Bundle
from weftline.model.card import Table

from weftline_training.method import Fitted, Method, Prediction, Tables
from weftline_training.scores import figures
from weftline_training.tables import specimens_of


@dataclass(frozen=True)
class Trained:
    model: Model  # the bundle, loaded as the station would
    fitted: Fitted  # to all but the held-out specimens
    prediction: Prediction | None  # of the held-out specimens


def train(
    tables: Tables, method: Method, name: str = "model", split: str | None = None, credit: Sequence[str] = ()
) -> Trained:
    """A card that has figures of the method's own keeps them. A method that holds nothing out must give those."""
    fitting, held_out = method.split(tables, split)
    fitted = method.fit(fitting)
    prediction = fitted.predict(held_out) if held_out else None
    bundle = fitted.export(held_out)
    (card,) = bundle.cards
    if prediction is not None and not card.figures:
        tested_on = f"{len(set(specimens_of(held_out)))} held-out specimens, without abstaining"
        if method.refit:
            tested_on += "; the model was then fitted to all specimens"
        card = msgspec.structs.replace(card, figures=figures(prediction, method.task), tested_on=tested_on)
    if method.refit and held_out:
        bundle = method.fit(tables).export(held_out)
        (final,) = bundle.cards
        details = final.details | {key: card.details[key] for key in card.details.keys() & {"export"}}
        card = msgspec.structs.replace(final, figures=card.figures, tested_on=card.tested_on, details=details)
    bundle = _signed(replace(bundle, name=name, cards=(card,)), tables, method, credit)
    return Trained(Model.of(bundle), fitted, prediction)


def _signed(bundle: Bundle, tables: Tables, method: Method, credit: Sequence[str]) -> Bundle:
    data = tuple(
        Table(
            name=table.source,
            sensor=table.sensor,
            specimens=len(set(table.specimen)),
            spectra=len(table),
            simulated=table.simulated,
        )
        for table in tables
    )
    (card,) = bundle.cards
    card = msgspec.structs.replace(
        card, method=method.name, options=method.settings(), data=data, credit=(*card.credit, *credit)
    )
    return replace(bundle, cards=(card,))
