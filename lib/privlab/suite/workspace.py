"""`privlab init`: copies of the notebooks and the example files, for a user to work on."""

from pathlib import Path

from privlab import folders
from privlab.suite import files


def copy_out(folder: Path) -> tuple[list[Path], list[Path]]:
    """The files that were written, and those that were there already and differ."""
    project = folders.project()
    copies = {path: folder / path.name for path in project.glob("notebooks/*.ipynb")}
    copies |= {path: folder / "data" / path.name for path in project.glob("data/example_*")}
    written, kept = [], []
    for original, copy in sorted(copies.items()):
        if not copy.exists():
            with files.replacing(copy) as partial:
                partial.write_bytes(original.read_bytes())
            written.append(copy)
        elif copy.read_bytes() != original.read_bytes():
            kept.append(copy)
    return written, kept
