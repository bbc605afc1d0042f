"""From a fitted model to a quantized, verified `.tflite` file."""

from weftline_convert.guard import Exported, Measure, accuracy_measure, composition_measure, export
from weftline_convert.tflite import convert, tensorflow

__all__ = ["Exported", "Measure", "accuracy_measure", "composition_measure", "convert", "export", "tensorflow"]
