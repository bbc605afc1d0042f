"""`multitask`: fibre fractions and carbon black from one small CNN."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from weftline.model.bundle import Bundle
from weftline.model.card import Card
from weftline.model.composition import CompositionEntry
from weftline.preprocess import Absorbance, Block, Detrend, Rows, Snv
from weftline_convert import accuracy_measure, composition_measure, export

from weftline_training.method import Method, Prediction, Tables, option
from weftline_training.networks import keras_seeded, outputs_of, train_network
from weftline_training.scores import errors_of
from weftline_training.tables import composition_of, features_of, fibres_of, shared_block, specimens_of

HIDDEN = ("elastane", "viscose", "linen")  # fibres that pass for others in a model that lacks them
BLENDS = 20_000


@dataclass(frozen=True, kw_only=True)
class Multitask(Method):
    """Fibre percentages and carbon black, from a 12k-parameter CNN."""

    name = "multitask"
    task = "composition"

    epochs: int = option(30, "Passes through the training spectra.")
    batch: int = option(64, "Spectra in each step.")
    rate: float = option(0.001, "Adam's learning rate.")

    def fit(self, tables: Tables) -> "FittedMultitask":
        fibres, block = fibres_of(tables), shared_block(tables, (1000, 1630))
        values, truth = _blends(features_of(tables, block), composition_of(tables, fibres), self.seed)
        block, features = block.learn([Absorbance(), Detrend(2), Snv()], values)
        keras = keras_seeded(self.seed)
        given = keras.Input((features.shape[1],))
        hidden = keras.layers.Conv1D(3, 3, activation="relu")(keras.ops.reshape(given, (-1, features.shape[1], 1)))
        hidden = keras.layers.Dense(36, "relu")(keras.layers.Flatten()(keras.layers.MaxPooling1D(2)(hidden)))
        heads = {
            "composition": keras.layers.Dense(len(fibres), "softmax")(hidden),
            "carbon_black": keras.layers.Dense(1, "sigmoid")(hidden),
        }
        network = keras.Model(given, heads)

        def loss(outputs: Any, fractions: Any, black: Any) -> Any:
            squared = keras.ops.square(outputs["composition"] - fractions) * (1 - black)
            entropy = keras.losses.binary_crossentropy(black, outputs["carbon_black"])
            return 0.2 * keras.ops.mean(squared) + 0.2 * keras.ops.mean(entropy)

        targets: list[Any] = [np.nan_to_num(truth / 100), np.isnan(truth[:, :1]).astype(np.float32)]
        curves = train_network(
            network, loss, (features, targets), epochs=self.epochs, batch=self.batch, rate=self.rate, seed=self.seed
        )
        return FittedMultitask(fibres, block, network, features, curves)


@dataclass(frozen=True)
class FittedMultitask:
    fibres: tuple[str, ...]
    block: Block
    network: Any
    calibration: Rows
    curves: Mapping[str, Sequence[float]]

    def predict(self, tables: Tables) -> Prediction:
        features = np.nan_to_num(features_of(tables, self.block))
        answer = 100 * outputs_of(self.network, features)["composition"]
        return Prediction(specimens_of(tables), self.fibres, composition_of(tables, self.fibres), answer, features)

    def export(self, held_out: Tables) -> Bundle:
        prediction = self.predict(held_out)
        features = np.nan_to_num(features_of(held_out, self.block))
        fitted = outputs_of(self.network, features)
        measures = [
            composition_measure(prediction.truth),
            accuracy_measure("carbon black", fitted["carbon_black"] >= 0.5, lambda found: found["carbon_black"] >= 0.5),
        ]
        exported = export(self.network, features, fitted, measures, self.calibration)
        entry = CompositionEntry(
            fibres=self.fibres,
            not_measured=tuple(fibre for fibre in HIDDEN if fibre not in self.fibres),
            block=self.block,
            plus_minus=float(np.nanpercentile(errors_of(prediction), 90)),
        )
        card = Card(details={"export": exported.details()})
        return Bundle(composition=entry, cards=(card,), files=exported.files("composition"))


def _blends(values: Rows, truth: Any, seed: int) -> tuple[Rows, Rows]:
    """Pairs of measured spectra mixed in absorbance, with noise. A tenth are darkened, and have no composition."""
    random = np.random.default_rng(seed)
    known = ~np.isnan(truth[:, 0] + values[:, 0])
    values, truth = values[known], truth[known]
    main = truth.argmax(axis=1)
    chance = 1 / np.bincount(main)[main]
    one, other = random.choice(len(values), (2, BLENDS), p=chance / chance.sum())
    share = np.clip(random.uniform(-0.5, 1.5, (BLENDS, 1)), 0, 1)
    mixed = np.abs(values[one]) ** share * np.abs(values[other]) ** (1 - share)
    composition = share * truth[one] + (1 - share) * truth[other]
    black = random.random(BLENDS) < 0.1
    mixed[black], composition[black] = random.uniform(0.02, 0.1, (black.sum(), 1)), np.nan
    mixed += random.normal(0, random.uniform(0, 0.003, (BLENDS, 1)), mixed.shape)
    return mixed.astype(np.float32), composition.astype(np.float32)


METHOD = Multitask
