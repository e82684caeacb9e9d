"""Error values keep their rows in every format of workbook, and empty rows do not."""

import struct
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlwt

from undercause import InputError, read

E = "#N/A"
ROWS = [["a", "b"], [1, 2.5], [E, E], [], [3, E], [4, 6.5], [7, 8], [5, 9], [E, E]]
VALUES = [[np.nan if cell == E else cell for cell in row] for row in ROWS[1:] if row]


def cells(rows):
    return [(i, j, cell) for i, row in enumerate(rows) for j, cell in enumerate(row)]


def xlsx(path, rows):
    book = openpyxl.Workbook()
    for i, j, cell in cells(rows):
        book.active.cell(i + 1, j + 1, cell)
    book.save(path)


def xls(path, rows):
    book = xlwt.Workbook()
    sheet = book.add_sheet("one")
    for i, j, cell in cells(rows):
        if cell != E:
            sheet.write(i, j, cell)
        elif i == 2:
            sheet.write(i, j, xlwt.Formula("NA()"))
        else:
            sheet.row(i).set_cell_error(j, 0x2A)
    book.save(str(path))
    # The writer leaves a formula's result empty.
    path.write_bytes(path.read_bytes().replace(b"\3\0\0\0\0\0\xff\xff", b"\2\0*\0\0\0\xff\xff"))


def ods(path, rows):
    def element(cell):
        if cell == E:  # As LibreOffice writes it.
            kind = 'table:formula="of:=NA()" office:value-type="string" office:string-value=""'
        elif isinstance(cell, str):
            kind = 'office:value-type="string"'
        else:
            kind = f'office:value-type="float" office:value="{cell}"'
        return f"<table:table-cell {kind}><text:p>{cell}</text:p></table:table-cell>"

    body = "".join(f"<table:table-row>{''.join(map(element, r))}</table:table-row>" for r in rows)
    twice = element(E).replace(" ", ' table:number-columns-repeated="2" ', 1)
    body = body.replace(2 * element(E), twice)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="one">{body}</table:table>')


def xlsb(path, rows):
    def record(kind, body=b""):
        head = [kind] if kind < 128 else [kind % 128 + 128, kind // 128]
        return bytes([*head, len(body)]) + body

    def text(word):
        return struct.pack("<I", len(word)) + word.encode("utf-16-le")

    size = struct.pack("<4I", 0, len(rows) - 1, 0, len(rows[0]) - 1)
    sheet = record(129) + record(148, size) + record(145)
    for i, j, cell in cells(rows):
        sheet += record(0, struct.pack("<I13x", i)) * (j == 0)
        place = struct.pack("<2I", j, 0)
        if cell == E:
            sheet += record(11, place + b"*" + bytes(10)) if i == 2 else record(3, place + b"*")
        elif isinstance(cell, str):
            sheet += record(6, place + text(cell))
        else:
            sheet += record(5, place + struct.pack("<d", cell))
    book = record(156, bytes(8) + text("r1") + text("one")) + record(144) + record(157, bytes(26))
    link = '<Relationships><Relationship Id="r1" Target="worksheets/s.bin"/></Relationships>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("xl/workbook.bin", book)
        archive.writestr("xl/_rels/workbook.bin.rels", link)
        archive.writestr("xl/worksheets/s.bin", sheet + record(146) + record(130))


@pytest.mark.parametrize("save", [xlsx, xls, ods, xlsb])
def test_a_row_of_errors_is_a_missing_row(tmp_path, save):
    save(path := tmp_path / f"a.{save.__name__}", ROWS)
    data = read(path)
    np.testing.assert_array_equal(data.values, VALUES)
    assert "skipped 1 empty row" in data.notes[0]
    save(path, list(zip(*filter(None, ROWS), strict=True)))
    np.testing.assert_array_equal(read(path, transpose=True).values, VALUES)


def test_an_unusable_sheet_does_not_block_the_rest(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx", engine="openpyxl") as writer:
        pd.DataFrame(VALUES, columns=ROWS[0]).dropna().to_excel(writer, index=False)
        stray = writer.book.create_sheet("Stray")
        stray["A1"] = stray["XFD1048576"] = 1
    data = read(path)
    assert len(data) == 4 and "'Stray', which cannot be read" in data.notes[-1]
    with pytest.raises(InputError, match="unpacked bytes"):
        read(path, sheet="Stray")
