"""Rewrites as marked changes, and the two explorers of notebook 02."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from difflib import SequenceMatcher
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from IPython.display import display

from privlab.grasp import Anonymizer, Reward
from privlab.grasp.reward import PARTS
from privlab.suite.explorer import Explorer

GONE, NEW = "background:#ffd9c7;color:#1d232b", "background:#cfe6f5;color:#1d232b"
MAX_STOPS = 29  # of the slider through training
CHEATS = {
    "the teacher's": "the teacher's rewrite",
    "placeholder": "a placeholder",
    "misfit": "a general word that does not fit",
    "short": "a rewrite with words dropped",
    "garbled": "a garbled rewrite",
    "invented": "an invented detail",
    "nothing": "an empty page",
}
EXAMPLES = (
    "I was late for dinner because I spent all afternoon grading essays.",
    "My knees ache after a night shift on the ward, and the bus was late again.",
    "I'm 67, and I have lived in Osaka since before it had a decent bakery.",
    "Does anyone know a good way to keep bread fresh for a week?",
)


def changes(text: str, rewrite: str) -> list[tuple[str, str]]:
    """Runs of words, each before and after. The two are the same where nothing changed."""
    before, after = text.split(), rewrite.split()
    runs = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    return [(" ".join(before[a:b]), " ".join(after[c:d])) for _, a, b, c, d in runs]


def marked(text: str, rewrite: str) -> str:
    """HTML in which what went is struck out, and what came is underlined."""
    parts = []
    for old, new in changes(text, rewrite):
        if old == new:
            parts.append(escape(old))
            continue
        parts += [f'<del style="{GONE}">{escape(old)}</del>'] if old else []
        parts += [f'<ins style="{NEW}">{escape(new)}</ins>'] if new else []
    return " ".join(parts)


def show_rewrites(rows: Sequence[tuple[str, str, str]]) -> None:
    """Each row is a name, a text and its rewrite."""
    cell = '<td style="text-align:left;padding:.25em .6em;line-height:1.45;vertical-align:top">'
    body = "".join(
        f"<tr>{cell}<b>{escape(name)}</b></td>{cell}{marked(*pair)}</td></tr>"
        for name, *pair in rows
    )
    page = f'<table class="tex2jax_ignore mathjax_ignore" style="table-layout:auto">{body}</table>'
    plain = "\n".join(f"{name}: {rewrite}" for name, _, rewrite in rows)
    display({"text/html": page, "text/plain": plain}, raw=True)


def _rows(group: Any) -> list[dict[str, Any]]:
    return [
        {part: row[part] for part in PARTS}
        | {"changes": changes(row["text"], row["rewrite"])}
        | ({"name": CHEATS.get(row["kind"], row["kind"])} if "kind" in row else {})
        for row in pd.DataFrame(group).to_dict("records")
    ]


def rewards(groups: Mapping[str, Any], reward: Reward, log: pd.DataFrame | None = None) -> Explorer:
    """Of groups of rewrites with their reward's parts, and of `train_grpo`'s log."""
    data: dict[str, Any] = {"groups": {name: _rows(group) for name, group in groups.items()}}
    if log is not None:
        stops = np.unique(np.linspace(0, len(log) - 1, MAX_STOPS).round().astype(int))
        data["training"] = {
            "curves": log[["reward", *PARTS]].to_dict("list"),
            "steps": [{"step": n + 1, "group": _rows(log["group"][n])} for n in stops],
        }
    return Explorer("studies/grasp/reward.js", data | {"reward": asdict(reward)})


def rewritten(anonymizer: Anonymizer, text: str, rounds: int) -> dict[str, Any]:
    """`text`, and each round that changes it."""

    def row(name: str, before: str, after: str, flags: str) -> dict[str, Any]:
        guesses = [f"{a}: {value} ({sure:.0%})" for a, value, sure in anonymizer.guesses(after)]
        shown = changes(before, after)
        return {"name": name, "changes": shown, "guesses": guesses or ["nothing"], "flags": flags}

    if not text.strip():
        return {"text": text, "rounds": []}
    rows, before = [row("the text", text, text, "")], text
    for number, (rewrite,) in enumerate(anonymizer.by_round([text], rounds), 1):
        if number == 1 or rewrite.text != before:
            flags = "; ".join(rewrite.reasons) or "none"
            rows.append(row(f"round {number}", before, rewrite.text, flags))
        before = rewrite.text
    return {"text": text, "rounds": rows}


def examples(anonymizer: Anonymizer, rounds: int) -> list[dict[str, Any]]:
    return [rewritten(anonymizer, text, rounds) for text in EXAMPLES]


def box(anonymizer: Anonymizer, rounds: int, stored: Sequence[Mapping[str, Any]]) -> Explorer:
    def answer(request: dict[str, Any]) -> dict[str, Any]:
        return rewritten(anonymizer, request["text"], rounds)

    return Explorer("studies/grasp/rewrites.js", {"examples": stored}, answer)
