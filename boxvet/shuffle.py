"""A seeded order that is the same on every machine and in every release."""

import hashlib

import numpy as np


def shuffle_key(name: str, seed: int | str) -> bytes:
    """Sorting by this is a shuffle in which two items keep their order whatever other items there are."""
    return hashlib.sha256(f"{seed} {name}".encode()).digest()


def is_among(name: str, share: float, seed: int | str) -> bool:
    """Whether a seeded draw of this share of all names picks this one. The answer depends on no other name."""
    return bool(share) and int.from_bytes(shuffle_key(name, seed)[:8]) < share * 2**64


def seeded_random(name: str) -> np.random.Generator:
    return np.random.default_rng(int.from_bytes(shuffle_key(name, 0)))
