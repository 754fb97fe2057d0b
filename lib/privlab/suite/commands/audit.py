"""`privlab audit`: from a model's name and two files to a page, results.json and scores.csv."""

import base64
import io
import math
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from privlab.attacks import Audit, audit, auditing
from privlab.attacks.membership import ATTACKS
from privlab.data.text import checksum, printable
from privlab.errors import InputError, require_numbers
from privlab.lm import loading, revisions
from privlab.patch import Patch
from privlab.suite import environment, files, pages, results, viz
from privlab.tables import Reading, documents, writing

STUDY, SIDES = "audit", ("members", "non_members")
WRITTEN = ("index.html", results.FILE, "scores.csv")
FULL_SURPRISE = 8.0  # nats, at which a token's colour is darkest


def run(given: dict[str, Any], how: Sequence[Reading], out: Path) -> Path:
    """`given` has the command's arguments, which become the results' parameters."""
    started, options = time.perf_counter(), {name: given[name] for name in auditing.LIMITS}
    require_numbers(auditing.LIMITS, **options)
    readings = dict(zip(SIDES, how, strict=True))
    read = [documents.read(Path(given[it]), readings[it], fewest=2, any_label=True) for it in SIDES]
    for side, file in zip(SIDES, read, strict=True):
        print(printable(f"{given[side]}: {len(file.records):,} texts. {' '.join(file.notes)}"))
    try:
        auditing.distinct(*(file.records for file in read))
    except auditing.InBoth as error:
        rows = zip(SIDES, read, error.pairs[0], strict=True)
        places = " and ".join(f"row {file.rows[i]} of {given[side]}" for side, file, i in rows)
        raise InputError(
            f"{len(error.pairs):,} texts are in both files, such as {places}"
        ) from None
    earlier = _earlier_audit(out)
    patch = Patch.load(given["patch"]) if given["patch"] else None
    llm = loading.as_stored(given["model"], given["device"], given["base"])
    if given["reference"]:
        other = loading.as_stored(given["reference"], given["device"])
        options["reference"] = other.network, other.tokenizer
    if patch:
        patch.apply(llm.network)
    files.make_output_folder(out)
    found = audit(llm.network, llm.tokenizer, *(file.records for file in read), **options)

    if earlier:
        print(f"Moved the earlier audit to {files.to_earlier(earlier)}")
    described = environment.describe() | {"model_revisions": dict(revisions.used)}
    outcome = {"outcome": found.outcome, "verdict": found.verdict, "best_attack": found.best}
    record = {
        "study": STUDY,
        "profile": "own",
        "parameters": given
        | {f"{it}.{name}": value for it in SIDES for name, value in readings[it]._asdict().items()},
        "environment": described | {"data_checksum": checksum([file.records for file in read])},
        "seconds": round(time.perf_counter() - started, 1),
        "peak_memory_mb": environment.peak_memory_mb(),
        "stages": [],
        "metrics": [
            {"method": method, "metric": metric, **asdict(estimate)}
            for method, its in found.metrics.items()
            for metric, estimate in its.items()
        ],
        "claims": [],
        "series": outcome | {"notes": found.notes},
    }
    results.write(out, record)
    scores = found.scores.rename(columns={"number": "row"})
    scores["row"] = [
        read[not m].rows[i] for m, i in zip(scores["member"], scores["row"], strict=True)
    ]
    (out / "scores.csv").write_bytes(writing.as_csv(scores))
    page = pages.render(
        "audit.html",
        audit=found,
        given=given,
        attacks={name: it for name, it in ATTACKS.items() if name in found.metrics},
        fprs=auditing.FPRS,
        roc=_png(roc_figure(found)),
        exposed={read[0].rows[i]: _shaded(tokens) for i, tokens in found.exposed.items()},
        counts=[found.scores["member"].eq(side).sum() for side in (True, False)],
    )
    with files.replacing(out / "index.html", private=True) as partial:
        partial.write_text(page, encoding="utf-8")
    print(found.verdict, *found.notes, sep="\n")
    return out / "index.html"


def _earlier_audit(out: Path) -> list[Path]:
    taken = [out / name for name in WRITTEN if (out / name).exists()]
    if taken and not (out / results.FILE in taken and results.read(out)["study"] == STUDY):
        raise InputError(f"{taken[0]} is in the way, and is no audit's; use another --out")
    return taken


def _shaded(tokens: list[tuple[str, float]]) -> list[tuple[str, float | None, float]]:
    """Each token's text, its loss if it has one, and the opacity of its colour."""
    return [
        (text, None, 0) if math.isnan(loss) else (text, loss, min(loss / FULL_SURPRISE, 1))
        for text, loss in tokens
    ]


def roc_figure(found: Audit) -> Figure:
    """Log-log, since an attack matters most where it accuses few outsiders."""
    viz.use_style()
    ax, member = (figure := Figure(figsize=(6.5, 4.4))).subplots(), found.scores["member"]
    least = 1 / max(member.sum(), (~member).sum()) / 2
    ax.plot([least, 1], [least, 1], ":", color=viz.INK, label="chance")
    for number, name in enumerate(name for name in ATTACKS if name in found.scores):
        fpr, tpr, _ = roc_curve(member, found.scores[name])
        look: Any = {"lw": 1, "color": f"C{number}", "ls": "-" if number < 6 else "--"}
        look = {"lw": 2.2, "color": viz.INK, "zorder": 3} if name == found.best else look
        ax.plot(*np.clip([fpr, tpr], least / 2, 1), label=ATTACKS[name].title, **look)
    ax.set(xscale="log", yscale="log", xlim=(least, 1), ylim=(least, 1.15))
    for axis in (ax.xaxis, ax.yaxis):  # the default labels are mathematics, which is turned off
        axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        axis.set_minor_formatter("")
    ax.set(xlabel="false-positive rate", ylabel="true-positive rate (lower is safer)")
    figure.legend(loc="outside right center")
    return figure


def _png(figure: Figure) -> str:
    figure.savefig(buffer := io.BytesIO(), dpi=130)
    return base64.b64encode(buffer.getvalue()).decode()
