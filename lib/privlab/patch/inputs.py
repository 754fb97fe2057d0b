"""Reading the user's pairs, edges and texts, in whichever containers they come."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from privlab.errors import InputError
from privlab.tables.containers import fields_of, rows_of

Records: TypeAlias = pd.DataFrame | Iterable[Sequence[str] | Mapping[str, Any]]
EDGE = ("writer", "reader")


class Pair(NamedTuple):
    """A prompt that shows the behaviour, and one of as many tokens that does not.

    With `answer`, the loss is −log p(answer). With `wrong` too, it is logit(wrong) − logit(answer).
    With neither, it is the KL divergence from the clean run's prediction of the next token.
    """

    clean: str
    corrupt: str
    answer: str = ""
    wrong: str = ""


def _pair(record: Any, number: int) -> Pair:
    texts = fields_of(record, Pair._fields[:2])
    if isinstance(texts, dict):
        # An unknown key may be the answer under another name, without which the loss differs.
        if not set(Pair._fields[:2]) <= set(texts) <= set(Pair._fields):
            raise InputError(
                f"pairs[{number}] has the keys {list(texts)}; a pair's are 'clean' and 'corrupt', "
                "and optionally 'answer' and 'wrong'"
            )
        optional = (texts.get(name) for name in Pair._fields[2:])
        answers = ["" if pd.isna(text) is True else text for text in optional]
        texts = [texts["clean"], texts["corrupt"], *answers]
    if not 2 <= len(texts) <= 4 or not all(isinstance(text, str) for text in texts):
        raise InputError(f"pairs[{number}] must be texts: (clean, corrupt[, answer[, wrong]])")
    return Pair(*texts)


def prompts_in(pairs: Records) -> list[Pair]:
    if isinstance(pairs, Mapping) or (records := rows_of(pairs)) is None:
        raise InputError(f"pairs must be a list or table of pairs, not a {type(pairs).__name__}")
    return [_pair(record, number) for number, record in enumerate(records)]


def edges_in(edges: Records) -> list[tuple[str, str] | str]:
    """Each as (writer, reader), or as the name of a whole node."""
    fault = InputError("edges must be a list of (writer, reader) or of nodes, or a table of them")
    records = rows_of(edges)
    tabled = not isinstance(edges, pd.DataFrame) or set(EDGE) <= set(edges) or "node" in edges
    one_edge = isinstance(edges, tuple) and list(map(type, edges)) == [str, str]  # not two nodes
    if records is None or isinstance(edges, Mapping) or one_edge or not tabled:
        raise fault
    found: list[tuple[str, str] | str] = []
    for record in records:
        ends = fields_of(record, EDGE)
        if isinstance(ends, dict):
            record, ends = ends.get("node"), [ends[name] for name in EDGE if name in ends]
        if len(ends) == 2:
            found.append((str(ends[0]), str(ends[1])))
        elif isinstance(record, str) and not ends:
            found.append(record)
        else:
            raise fault
    return found


def texts_in(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str):
        return [texts]
    found = None if isinstance(texts, Mapping) else rows_of(texts)
    if found is None or not all(isinstance(text, str) for text in found):
        raise InputError("texts must be a list of strings, such as one column of a table")
    return found
