"""Known effects and laws for simulated tables of results, and ways to read their findings."""

import math

import numpy as np
import pandas as pd

EFFECTS = np.array([-0.03, -0.015, 0, 0.012, 0.03, 0.05])


def one(table, **values):
    (row,) = table[(table[list(values)] == pd.Series(values)).all(axis=1)].to_dict("records")
    return row


def following(runs, values):
    return runs["generator"].map({f"g{index}": value for index, value in enumerate(values)})


LAWS = {1: (0.3, -0.25), 0.1: (0.3 + 0.25 * math.log10(7783 / 2727), -0.25), 0.05: (0.45, -0.25), 0: (-0.3, 0.01)}
