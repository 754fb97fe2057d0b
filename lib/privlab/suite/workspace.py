"""`privlab init`: copies of the notebooks, the example files and the manual."""

from pathlib import Path

from privlab import folders
from privlab.suite import files


def copy_out(folder: Path, student: bool = False) -> tuple[list[Path], list[Path]]:
    """The files that were written, and those that were there already and differ."""
    from privlab.suite import marking  # slow, and the command imports this module

    project = folders.project()
    copies = {path: folder / path.name for path in project.glob("notebooks/*.ipynb")}
    for pattern in ("data/example_*", "data/README.md", "docs/*.md"):
        copies |= {path: folder / path.relative_to(project) for path in project.glob(pattern)}
    written, kept = [], []
    for original, copy in sorted(copies.items()):
        content = original.read_bytes().replace(b"](../notebooks/", b"](../")
        if original.suffix == ".ipynb":
            content = content.replace(b"](../docs/", b"](docs/")
            content = marking.for_students(content) if student else content
        if not copy.exists():
            with files.replacing(copy) as partial:
                partial.write_bytes(content)
            written.append(copy)
        elif copy.read_bytes() != content:
            kept.append(copy)
    return written, kept
