"""Which columns a model relies on: how much its loss on held-out rows rises when one is shuffled."""

from __future__ import annotations

from functools import partial

import numpy as np

from zerodl.lab.answers.statistics import standard_error, t_quantile
from zerodl.lab.assessment.held_out import HeldOut, Part
from zerodl.lab.results.score import Reliance
from zerodl.networks.saved import SavedModel

FEWEST_ROWS, USUAL_ROWS, MOST_ROWS, SAMPLED_SHARE = 10, 1000, 10_000, 1 / 20
MOST_TRIED, MOST_NAMED = 24, 10
SCREENINGS, SCREENED_SHARE = 8, 0.1
LUCK = 0.1  # How often a model that relies on nothing may have a column named.
LEAST_PROBABILITY = 1e-6


def _shuffled(part: Part, swapped: np.ndarray) -> np.ndarray:
    """Where `swapped` says so, a row gets its neighbour's value. Places are in a random order."""
    order = np.argsort(part.places)
    neighbours = np.empty_like(order)
    neighbours[order] = np.roll(order, 1)
    return np.where(swapped[part.places], part.x[neighbours], part.x)


def _outputs(rows: HeldOut, swapped: np.ndarray) -> np.ndarray:
    """`swapped` has a truth value for each feature, or a row of them for each row."""
    return rows.outputs(partial(_shuffled, swapped=np.broadcast_to(swapped, (len(rows), swapped.shape[-1]))))


def _suspects(rows: HeldOut, owners: np.ndarray, scale: np.ndarray, rng: np.random.Generator) -> list[int]:
    """Of many columns, those worth a turn of their own. Each row has some shuffled at random, and a column is
    suspected if the rows in which it was among them moved most."""
    count, plain = int(owners.max()) + 1, rows.outputs()
    if count <= MOST_TRIED:
        return list(range(count))
    effects = np.zeros(count)
    for _ in range(SCREENINGS):
        chosen = rng.random((len(rows), count), np.float32) < SCREENED_SHARE
        moves = np.linalg.norm((_outputs(rows, chosen[:, owners]) - plain) / scale, axis=1)
        effects += (moves - moves.mean()) @ chosen
    return np.argsort(-effects)[:MOST_TRIED].tolist()


def _losses(model: SavedModel, outputs: np.ndarray, truth: np.ndarray, scale: np.ndarray) -> np.ndarray:
    if not model.classes:
        return np.square((outputs - truth) / scale).mean(1)
    return -np.log(np.maximum(model.calibrated(outputs)[np.arange(len(truth)), truth], LEAST_PROBABILITY))


def relied_on(model: SavedModel, every_row: HeldOut) -> list[Reliance] | None:
    """The columns whose rise is too large to be luck, the largest first. None if the rows are too few to tell."""
    if len(every_row) < FEWEST_ROWS:
        return None
    rng, encoder = np.random.default_rng(0), model.encoder
    rows = every_row.sample(int(np.clip(SAMPLED_SHARE * len(every_row), USUAL_ROWS, MOST_ROWS)), rng)
    names, owners = encoder.origins()
    scale = np.array(encoder.targets.scale if encoder.targets else 1.0)
    plain = _losses(model, rows.outputs(), rows.truth, scale)
    suspects, found = _suspects(rows, owners, scale, rng), []
    for column in suspects:
        rises = _losses(model, _outputs(rows, owners == column), rows.truth, scale) - plain
        if rises.mean() > t_quantile(len(rows) - 1, LUCK / len(suspects)) * standard_error(rises):
            found.append(Reliance(names[column], float(rises.mean() / max(plain.mean(), LEAST_PROBABILITY))))
    return sorted(found, key=lambda own: -own.rise)[:MOST_NAMED]
