"""Fibre names: the EU ones, and what people write instead."""

ALIASES = {"nylon": "polyamide", "spandex": "elastane", "lycra": "elastane", "rayon": "viscose", "pet": "polyester"}


def eu_name(name: str) -> str:
    """The name that records use for a fibre. Names without an alias pass through in lower case."""
    plain = " ".join(name.lower().split())
    return ALIASES.get(plain, plain)
