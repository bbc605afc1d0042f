"""Several bundles as one."""

from collections.abc import Sequence

from weftline.errors import InputError
from weftline.model.bundle import Bundle


def join(bundles: Sequence[Bundle], name: str) -> Bundle:
    """At most one composition model, and classifiers with names of their own."""
    compositions = [bundle for bundle in bundles if bundle.composition]
    if len(compositions) > 1:
        raise InputError(f"{compositions[0].name} and {compositions[1].name} both hold a composition model. Keep one.")
    classifiers = tuple(classifier for bundle in bundles for classifier in bundle.classifiers)
    names = [classifier.name for classifier in classifiers]
    for twice in (one for one in names if names.count(one) > 1):
        raise InputError(f"Two classifiers are named '{twice}'. Train one with another name: --classifier NAME.")
    return Bundle(
        name=name,
        composition=compositions[0].composition if compositions else None,
        classifiers=classifiers,
        cards=tuple(card for bundle in bundles for card in bundle.cards),
        files={path: content for bundle in bundles for path, content in bundle.files.items()},
    )
