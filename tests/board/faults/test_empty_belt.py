import tracemalloc

import numpy as np

from weftline.belt.lines import Lines
from weftline.belt.sorter import Sorter
from weftline.bins import Bins
from weftline.model import Model
from weftline.simulated.camera import SimulatedCamera


def test_an_hour_of_empty_belt_invents_nothing_and_takes_no_memory():
    camera, model = SimulatedCamera(np.linspace(936, 1720, 112), columns=64), Model.load()
    references, rng = camera.references, np.random.default_rng(0)
    belt = references.dark + 0.12 * (references.white - references.dark)
    noisy = rng.normal(belt, 4, (1000, *belt.shape)).astype(np.uint16)
    sorter = Sorter(camera.wavelengths_nm, references, model, Bins.load(None, model))

    def run(thousands):
        assert not [piece for count in thousands for piece in sorter.feed(Lines(1000 * count, noisy))]
        return tracemalloc.get_traced_memory()[0]

    run(range(260))  # at 100 lines a second
    tracemalloc.start()
    try:
        early, late = run(range(260, 270)), run(range(270, 360))
    finally:
        tracemalloc.stop()
    assert late - early < 50_000 and sorter.health.belt_reflectance is not None
