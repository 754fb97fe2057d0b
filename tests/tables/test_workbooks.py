from datetime import date

import openpyxl
import pytest

from privlab.errors import InputError
from privlab.tables import Reading, columns, read_table

SHORT = [["name", "pay"], ["Ann", 1], ["Bo", 2]]
LONG = [["name", "pay"], *[["Secret", n] for n in range(9)]]
CODEBOOK = [["column", "meaning"], *[[name, "words"] for name in ("age", "town", "pay", "job")]]


@pytest.fixture
def book(tmp_path):
    def write(change=lambda book: None, **sheets):
        made = openpyxl.Workbook()
        made.remove(made.active)
        for name, rows in sheets.items():
            sheet = made.create_sheet(name)
            for row in rows:
                sheet.append(row)
        change(made)
        made.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return write


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_never_read(book, state):
    def hide(made):
        made["raw"].sheet_state = state

    path = book(hide, shown=SHORT, raw=LONG)
    table = read_table(path, ["name"])
    assert list(table.texts("name")) == ["Ann", "Bo"]
    assert "'raw' (hidden)" in " ".join(table.notes)
    with pytest.raises(InputError, match="'RAW' is hidden"):
        read_table(path, ["name"], how=Reading(sheet="RAW"))
    with pytest.raises(InputError, match="no column 'name'"):
        read_table(book(hide, shown=CODEBOOK, raw=LONG), ["name"])


def test_of_several_sheets_that_fit_one_must_be_named(book):
    path = book(first=SHORT, second=[["A title"], *([row[0]] for row in LONG)])
    with pytest.raises(InputError, match=r"\['first', 'second'\].*-p sheet"):
        read_table(path, ["name", "pay"])
    assert len(read_table(path, ["name"], how=Reading(sheet="Second")).cells) == 9


def test_a_codebook_is_not_the_table(book):
    assert len(read_table(book(codes=CODEBOOK, data=SHORT), optional=["pay"]).cells) == 2


@pytest.mark.parametrize(("kind", "key"), [("row", 3), ("column", "B")])
def test_hidden_rows_and_columns_are_asked_about(book, kind, key):
    def hide(made):
        getattr(made["data"], f"{kind}_dimensions")[key].hidden = True

    with pytest.raises(InputError, match=f"{kind} {key} of the sheet 'data' is hidden"):
        read_table(book(hide, data=SHORT), ["name"])


@pytest.mark.parametrize("corner", ["XFD1048576", "XFD2", "A1048576"])
def test_a_stray_cell_is_left_out_and_reported(book, corner):
    def stray(made):
        made["data"][corner] = "x"

    table = read_table(book(stray, data=LONG), ["name"])
    assert table.cells.shape == (9, 2)
    assert "stray" in " ".join(table.notes)


def test_a_sheet_keeps_its_types(book):
    def pad(made):
        for (cell,) in made["data"]["D2:D41"]:
            cell.number_format = "00000"

    rows = [[1.234, str(10 + n % 3), date(2024, 1, 1 + n % 9), 7030 + n % 2] for n in range(40)]
    table = read_table(book(pad, data=[["ratio", "branch", "seen", "area"], *rows]))
    found = {name: (it.kind, it.values.iloc[0]) for name, it in columns.typed(table, {}).items()}
    assert found == {
        "ratio": ("number", 1.234),
        "branch": ("text", "10"),
        "seen": ("date", "2024-01-01"),
        "area": ("text", "07030"),
    }


def test_merged_cells_and_escapes_read_as_they_show(book):
    rows = [["name", "said"], ["Ann", "a_x000D_\nb"], [None, "c"], ["Bo", "d"], [None, "e"]]
    cells = read_table(
        book(lambda made: made["data"].merge_cells("A2:A3"), data=rows), ["name"]
    ).cells
    assert cells.to_dict("list") == {"name": ["Ann", "Ann", "Bo", ""], "said": ["a\nb", *"cde"]}
