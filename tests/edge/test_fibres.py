import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weftline.errors import InputError
from weftline.fibres import ALIASES, FIBRES, eu_name, parse_composition


@pytest.mark.parametrize(
    "text",
    [
        "65% polyester, 35% cotton",
        "65 % Polyester 35 % Cotton.",
        "cotton 35%; polyester 65%",
        "Polyester: 65, Cotton: 35",
        "65/35 polyester/cotton",
        "poly-cotton 65/35",
        "PES/CO 65/35",
        "PES65CO35",
        "65PES 35CO",
        "0.65 PET + 0.35 cotton",
        "65,0% Polyester,35,0% Baumwolle",
        "65% poliéster / 35% algodón",
        "40% recycled polyester, 25% polyester and 35% organic cotton",
        "\uff16\uff15\uff05 polyester\n35\u00a0% cotton",
    ],
)
def test_spellings_of_one_blend(text):
    assert parse_composition(text) == {"polyester": 65, "cotton": 35}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Wool", {"wool": 100}),
        ("pure new merino wool", {"wool": 100}),
        ("100% cashmere wool", {"cashmere": 100}),
        ("95% rayon 5% elastane (Lycra®)", {"viscose": 95, "elastane": 5}),
        ("100% nylon 6.6", {"polyamide": 100}),
        ("PA66", {"polyamide": 100}),
        ("nylon 66, cotton 34", {"polyamide": 66, "cotton": 34}),
        ("cotton 94 PA 6", {"cotton": 94, "polyamide": 6}),
        ("99.5% cotton, 0.5% spandex", {"cotton": 99.5, "elastane": 0.5}),
        ("95% wool, 5% other fibres", {"wool": 95, "other": 5}),
        ("33% wool 33% silk 33% linen", dict.fromkeys(["wool", "silk", "linen"], 100 / 3)),
    ],
)
def test_compositions(text, expected):
    assert parse_composition(text) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cotton/polyester", "one share for each"),
        ("60% cotton", "adds up to 60"),
        ("1% cotton", "adds up to 1"),
        ("100% cotton; 100% polyester", "adds up to 200"),
        ("Shell: 100% cotton", "'shell'"),
        ("100% cottn", "Did you mean 'cotton'"),
        ("100% PE", "'pe'"),  # polyethylene to some, polyester to others
        ("", "one share for each"),
    ],
)
def test_doubtful_compositions_are_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_composition(text)


@settings(derandomize=True, deadline=None)
@given(
    st.dictionaries(st.sampled_from([*FIBRES, *ALIASES]), st.integers(1, 99), min_size=1, max_size=5),
    st.sampled_from(["{share}% {name}", "{name} {share}", "{name}: {share} %", "{share}{name}"]),
    st.sampled_from([", ", " / ", "; ", " ", " and "]),
    st.sampled_from([str.upper, str.title, str]),
)
def test_any_typed_composition(weights, form, joint, case):
    shares = {name: round(100 * weight / sum(weights.values()), 1) for name, weight in weights.items()}
    expected = {}
    for name, share in shares.items():
        expected[eu_name(name)] = expected.get(eu_name(name), 0) + share
    text = case(joint.join(form.format(name=name, share=share) for name, share in shares.items()))
    assert parse_composition(text) == pytest.approx(expected, abs=0.3)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(["cotton", "PA", "6", "50", "%", ",", ".", " ", "100"]) | st.text(max_size=2)))
def test_any_text_is_a_whole_composition_or_refused(parts):
    try:
        composition = parse_composition("".join(parts))
    except InputError:
        return
    assert sum(composition.values()) == pytest.approx(100)
