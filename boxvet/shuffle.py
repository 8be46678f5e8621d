"""A seeded order that is the same on every machine and in every release."""

import hashlib


def shuffle_key(name: str, seed: int | str) -> bytes:
    """Sorting by this is a shuffle in which two items keep their order whatever other items there are."""
    return hashlib.sha256(f"{seed} {name}".encode()).digest()
