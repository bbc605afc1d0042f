"""Figures of merit, from a prediction."""

import numpy as np
from numpy.typing import NDArray

from weftline_training.method import Prediction


def errors_of(prediction: Prediction) -> NDArray[np.float64]:
    """(rows,) NaN where unknown. For compositions the composition error; for classes 1 if wrong and 0 if right."""
    errors: NDArray[np.float64] = np.abs(prediction.answer - prediction.truth).sum(axis=1) / 2
    return errors


def by_specimen(prediction: Prediction) -> Prediction:
    """One row a labelled specimen: the mean of its rows."""
    known = ~np.isnan(prediction.truth).any(axis=1)
    names, owner, counts = np.unique(prediction.specimen[known], return_inverse=True, return_counts=True)
    truth, answer = np.zeros((2, len(names), len(prediction.names)))
    np.add.at(truth, owner, prediction.truth[known])
    np.add.at(answer, owner, prediction.answer[known])
    return Prediction(names, prediction.names, truth / counts[:, None], answer / counts[:, None])


def confusion(prediction: Prediction) -> NDArray[np.int64]:
    """(true class, predicted class) counts of spectra."""
    known = ~np.isnan(prediction.truth).any(axis=1)
    return np.array(prediction.truth[known].T @ prediction.answer[known], np.int64)


def figures(prediction: Prediction, task: str) -> dict[str, float]:
    """The headline first. Compositions count each specimen once, and classes each spectrum, as the papers do."""
    if task == "classes":
        counts = confusion(prediction)
        present = counts.sum(axis=1) > 0
        found = {
            "accuracy %": 100 * np.trace(counts) / counts.sum(),
            "balanced accuracy %": 100 * np.mean(np.diag(counts)[present] / counts.sum(axis=1)[present]),
        }
    else:
        means = by_specimen(prediction)
        absolute = np.abs(means.answer - means.truth).mean(axis=0)
        found = {"composition error": errors_of(means).mean()}
        found |= {f"MAE {fibre}": error for fibre, error in zip(means.names, absolute, strict=True)}
    return {name: round(float(value), 2) for name, value in found.items()}
