"""The first difference: each band less the one before it."""

from weftline.preprocess.step import Axis, Stage, Step


class Difference(Step, frozen=True, tag="difference"):
    def stages(self, axis: Axis) -> list[Stage]:
        return [Stage(lambda values: values[:, 1:] - values[:, :-1], linear=True)]

    def axis_after(self, axis: Axis) -> Axis:
        return (axis[1:] + axis[:-1]) / 2
