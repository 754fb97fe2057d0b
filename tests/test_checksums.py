"""Checksums, and the seeds that split the records, depend on values and on no name."""

import hashlib
from collections import namedtuple
from dataclasses import make_dataclass

import numpy as np

from privlab.data.text import checksum
from privlab.privmedchat.records import Exchange, keyed


def test_a_checksum_is_of_the_values_as_json():
    expected = hashlib.sha256(b'[["a", 1], {"x": 2, "y": 3}]').hexdigest()
    for make in (namedtuple, make_dataclass):
        for row in (make("Old", ["p", "q"])("a", 1), make("New", ["r", "s"])("a", np.int64(1))):
            assert checksum((row, {"y": 3, "x": 2})) == f"json:{expected}"


def test_a_seed_follows_the_texts_and_where_they_part():
    assert keyed((Exchange("a", "bc"),), np.int64(0)) == keyed([("a", "bc")], 0)
    assert len({keyed(record, 0) for record in [("a", "bc"), ("ab", "c"), ("bc", "a")]}) == 3
