"""One self-contained page for every study in a run."""

import base64
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from privlab.errors import InputError
from privlab.suite import pages, results, seeds, studies
from privlab.suite.files import replacing


def _tally(claims: Sequence[Mapping[str, str]]) -> Counter[str]:
    return Counter(claim["verdict"] for claim in claims)


def _section(folder: Path) -> dict[str, Any]:
    found = results.read(folder) if (folder / results.FILE).exists() else None
    name = found["study"] if found else folder.name
    study = next((study for study in studies.STUDIES if study.name == name), None)
    captions = found["series"].get("figures", {}) if found else {}
    on_disk = {path.stem: path for path in folder.glob("figures/*.png")}
    figures = [
        {
            "png": base64.b64encode(on_disk[stem].read_bytes()).decode(),
            "caption": caption,
            "key": not study or stem in study.key_figures,
        }
        for stem, caption in captions.items()
        if stem in on_disk
    ]
    return {
        "name": folder.name,
        "title": study.title if study else name,
        "order": study.notebook_name if study else folder.name,
        "results": found,
        "verdicts": _tally(found["claims"] if found else []),
        "demonstration": bool(
            found and study and found["parameters"].get("data") == "builtin" != study.verdict_data
        ),
        "spread": seeds.spread(found) if found else None,
        "figures": figures,
        "linked": (folder / "notebook.html").exists(),
    }


def write(run: Path, name: str = "index.html") -> Path:
    if (run / results.FILE).exists():
        raise InputError(f"{run} is an audit or one study, and has its page; name a run's folder")
    sections = sorted(map(_section, results.study_folders(run)), key=lambda it: it["order"])
    # The page shows each study's figures, so it is as private as the most private of them.
    private = any(not folder.stat().st_mode & 0o077 for folder in results.study_folders(run))
    with replacing(run / name, private) as partial:
        partial.write_text(
            pages.render("report.html", sections=sections, in_site=name != "index.html"),
            encoding="utf-8",
        )
    return run / name


def reference_claims(names: Sequence[str]) -> dict[str, str]:
    """For a notebook to display: each study's tally of verdicts, which unfolds into its claims."""
    rows = [
        (studies.find(it["study"]), it["claims"], _tally(it["claims"]), seeds.spread(it))
        for it in (results.reference(name, studies.find(name).verdict_data) for name in names)
    ]
    plain = "\n".join(f"{study.name}: {dict(tally)}" for study, _, tally, _ in rows)
    return {"text/html": pages.render("verdicts.html", studies=rows), "text/plain": plain}
