"""Sorting rules. The first rule that a piece meets names its bin; a piece that meets none goes to `review`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
from msgspec import Meta

from weftline import settings
from weftline.errors import InputError, suggest
from weftline.fibres import eu_name
from weftline.records import REVIEW, Composition, Fraction

if TYPE_CHECKING:
    from weftline.model import Model

PURE_PERCENT = 95.0


class Rule(settings.Section, frozen=True, kw_only=True):
    name: Annotated[str, Meta(min_length=1, max_length=64)]
    min: Composition = msgspec.field(default_factory=dict)
    max: Composition = msgspec.field(default_factory=dict)
    min_readable: Fraction = 0.0
    labels: dict[str, str | list[str]] = msgspec.field(default_factory=dict)
    whole_interval: bool = False  # the limits must hold for all of composition plus or minus

    def classes(self, classifier: str) -> list[str]:
        wanted = self.labels[classifier]
        return [wanted] if isinstance(wanted, str) else wanted


class BinsFile(settings.Section, frozen=True, kw_only=True):
    version: Literal[1] = 1
    bin: Annotated[list[Rule], Meta(min_length=1)]


@dataclass(frozen=True)
class Bins:
    rules: Sequence[Rule]

    @classmethod
    def load(cls, path: str | Path | None, model: Model) -> Bins:
        """Read rules and check them against what the model measures. Without a path, the model's default bins."""
        if path is None:
            return cls(_default_rules(model))
        rules = settings.load(Path(path), BinsFile).bin
        limits = [percent for rule in rules for percent in (*rule.min.values(), *rule.max.values())]
        if 0 < max(limits, default=0) <= 1 and any(rule.min for rule in rules):
            raise InputError(f"{path}: no limit is above 1, but limits are in percent. Write 95, not 0.95.")
        return cls([_checked(rule, model, f"{path}: bin {rule.name!r}") for rule in rules])

    @property
    def names(self) -> list[str]:
        """Every bin once, in the order of the rules, with `review` last."""
        return [*dict.fromkeys(rule.name for rule in self.rules if rule.name != REVIEW), REVIEW]

    def choose(
        self, composition: Mapping[str, float], plus_minus: float, readable: float, labels: Mapping[str, str]
    ) -> str:
        for rule in self.rules:
            margin = plus_minus if rule.whole_interval else 0.0
            if (
                readable < rule.min_readable
                or any(max(composition[fibre] - margin, 0) < low for fibre, low in rule.min.items())
                or any(min(composition[fibre] + margin, 100) > high for fibre, high in rule.max.items())
                or any(name in labels and labels[name] not in rule.classes(name) for name in rule.labels)
            ):
                continue
            # Where a classifier abstained this rule may apply, so a later one must not take the piece.
            return rule.name if rule.labels.keys() <= labels.keys() else REVIEW
        return REVIEW


def is_clean(label: str) -> bool:
    return "clean" in re.split(r"[\W_]+", label.lower())


@cache
def knows_stains(classes: tuple[str, ...]) -> bool:
    """A classifier with a clean class looks for stains: its other classes count even where they cover little."""
    return any(map(is_clean, classes))


def _checked(rule: Rule, model: Model, where: str) -> Rule:
    """The rule with EU fibre names, if the model can tell whether a piece meets it."""
    low, high = ({eu_name(fibre): percent for fibre, percent in side.items()} for side in (rule.min, rule.max))
    if len(low) + len(high) < len(rule.min) + len(rule.max):
        raise InputError(f"{where} names one fibre twice, in two spellings.")
    for fibre in low | high:
        if fibre not in model.fibres:
            measured = ", ".join(model.fibres) or "no fibres"
            raise InputError(f"{where} has a rule on {fibre!r}, which {model.id} does not measure (only {measured}).")
        if low.get(fibre, 0) > high.get(fibre, 100):
            raise InputError(f"{where} can never match: its min for {fibre} is above its max.")
    if sum(low.values()) > 100:
        raise InputError(f"{where} can never match: its minimums add up to more than 100.")
    for name in rule.labels:
        if name not in model.classifiers:
            present = ", ".join(model.classifiers) or "none"
            raise InputError(f"{where} needs the classifier {name!r}. Classifiers in {model.id}: {present}.")
        for label in rule.classes(name):
            if label not in model.classifiers[name]:
                raise InputError(f"{where}: {name} has no class {label!r}. {suggest(label, model.classifiers[name])}")
    name = REVIEW if rule.name.strip().lower() == REVIEW else rule.name
    return msgspec.structs.replace(rule, name=name, min=low, max=high)


def _default_rules(model: Model) -> list[Rule]:
    if not model.fibres:
        name, classes = next(iter(model.classifiers.items()))
        return [Rule(name=label, labels={name: label}) for label in classes]
    rules = [
        Rule(name="stained", labels={name: [label for label in classes if not is_clean(label)]})
        for name, classes in model.classifiers.items()
        if knows_stains(classes)
    ]
    for fibre in model.fibres:
        may_be_other_cellulose = fibre == "cotton" and not {"viscose", "linen"} <= set(model.fibres)
        rules.append(Rule(name="cellulosic" if may_be_other_cellulose else fibre, min={fibre: PURE_PERCENT}))
    pair = ("cotton", "polyester")
    if set(pair) <= set(model.fibres):
        others = {fibre: 100 - PURE_PERCENT for fibre in model.fibres if fibre not in pair}
        rules.append(Rule(name="polycotton", min=dict.fromkeys(pair, 10.0), max=others))
    return rules
