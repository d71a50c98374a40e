import random

import pytest

from ir.errors import InputError
from passes.placement import Buffer, Gap
from planner.api.solve import solve
from planner.formats.lifetimes import is_lifetimes_file, read_trace

CLEAN = "id,lower,upper,size\na,0,3,8\nb c,2,5,5000000000\nd,4,4,0\n"
BUFFERS = [Buffer("a", 0, 3, 8), Buffer("b c", 2, 5, 5_000_000_000), Buffer("d", 4, 4, 0)]
FULL = (
    "size,buffer,note,start,upper,alignment,offset,hint,gaps\n"
    '32,"x,1",kept,0,12,8,16,-1,7-8 9-10@1:17\n'
    "4,y,,1,2,,,0,\n"
)


@pytest.fixture
def save(tmp_path):
    def save(content):
        path = tmp_path / "buffers.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("id,lower,upper,size", '"Buffer ID",LOWER,Upper,Size'),
        CLEAN.replace("b c", ' "b c"'),
        CLEAN.replace("\n", "\n\n,,,\n  \n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace(",8", ",8.0").replace(",5,", ",0x5,"),
        CLEAN.rstrip(),
        CLEAN + "# the end\n",
        'Sizes; by "id", of my model\nsize\n\n' + CLEAN,
    ],
)
def test_files_as_people_save_them_read_as_the_clean_one(save, text):
    assert is_lifetimes_file(save(text))
    assert read_trace(save(text)).problem.buffers() == BUFFERS


def test_other_files_are_not_taken_for_lifetimes(save):
    assert not is_lifetimes_file(save("graph main(x: f32[2]) {}"))
    assert not is_lifetimes_file(save(b"\0\xff\n" + CLEAN.encode()))


def test_every_column(save):
    assert read_trace(save(FULL)).problem.buffers() == [
        Buffer("x,1", 0, 12, 32, 8, 16, (Gap(7, 8), Gap(9, 10, (1, 17)))),
        Buffer("y", 1, 2, 4),
    ]


def test_end_is_inclusive_and_so_then_are_gaps(save):
    trace = read_trace(save("id,begin,end,size,gaps\na,0,9,8,2-2 5-6@0:4\nb,3,3,1,\n"))
    assert trace.problem.buffers() == [
        Buffer("a", 0, 10, 8, gaps=(Gap(2, 3), Gap(5, 7, (0, 4)))),
        Buffer("b", 3, 4, 1),
    ]


def test_writing_keeps_the_columns_and_fills_in_the_offsets(save, tmp_path):
    out = tmp_path / "out.csv"
    read_trace(save(FULL)).write(out, [16, 0])
    assert out.read_text() == FULL.replace("2,,,0,", "2,,0,0,")
    read_trace(save("title\nID;lower;upper;size\na,b;0;1;2\n")).write(out, [7])
    assert out.read_text() == 'id,lower,upper,size,offset\n"a,b",0,1,2,7\n'
    assert read_trace(out).offsets().tolist() == [7]


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ("z,0,1,-8,", "row 5: buffer 'z' has a negative size"),
        ("z,3,1,8,", "row 5: buffer 'z' ends before it starts"),
        ("a,0,1,8,", "row 5: the id 'a' is also in row 3"),
        (",0,1,8,", "row 5: the id is blank"),
        ("z,0,1,8,4", "row 3 and row 5: buffers 'a' and 'z' are pinned to the same bytes"),
        (f"z,0,1,{2**63 - 2},", "row 5: buffer 'z' takes the total"),
        (f"z,0,1,{2**63},", "row 5: size is past 2"),
        ('"two\r\nlines",0,1,8,\nz,0,1,-8,', "row 7: buffer 'z'"),
        ("\n" * 1000 + "z,0,1,-8,", "row 1005: buffer 'z'"),
        ("z,0,1,8,-1", "row 5: offset is negative"),
        ("z,0,1", "row 5: size is blank"),
        ("z,0,1,1.000,", "row 5: size is '1.000'"),
        ("z,0,1,1.05E+06,", "row 5: size is '1.05E"),
        ("z,0,1,1,048,576", "row 5: there are 6 cells"),
        ('z,0,1,8,"\ny,0,1,8,', "row 5: .*quotation marks"),
    ],
)
def test_a_faulty_row_is_named(save, row, complaint):
    with pytest.raises(InputError, match=complaint):
        solve(save(f"title\nid,lower,upper,size,offset\na,0,3,8,0\n\n{row}\n"))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "is empty"),
        ("a,0,1,8\n", "no column named id or lower or upper or size"),
        ("id,lower,upper,bytes\n", "row 1: the header has no column named size"),
        ("id,lower,upper,end,size\n", "upper and end mean the same"),
        ("id,lower,end,size\na,3,2,8\n", "row 2: .*ends before it starts"),
        ("id,lower,upper,size,gaps\na,0,9,8,3:4\n", "row 2: '3:4' is not a gap"),
        (CLEAN.encode() + b"\xe9,0,1,1\n", "row 5: this is not UTF-8"),
    ],
)
def test_a_faulty_file_is_explained(save, content, complaint):
    with pytest.raises(InputError, match=complaint):
        read_trace(save(content))


def test_mangled_files_are_solved_and_written_faithfully_or_refused(save, tmp_path):
    scraps = [bytes([byte]) for byte in b',;\t"\n\r -@:.#0\0\xff'] + [b"9" * 19, b"end", b""]
    solved = 0
    for seed in range(600):
        rng = random.Random(seed)
        data = bytearray(rng.choice([CLEAN, FULL]).encode())
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data))
            data[at : at + rng.randint(0, 2)] = rng.choice(scraps)
        try:
            solution = solve(save(bytes(data)), nodes=100)
        except InputError:
            continue
        trace = read_trace(save(bytes(data)))
        trace.write(tmp_path / "out.csv", solution.offsets)
        again = read_trace(tmp_path / "out.csv")
        assert again.problem.ids == trace.problem.ids, seed
        assert (again.problem.table[:, :4] == trace.problem.table[:, :4]).all(), seed
        assert tuple(again.offsets().tolist()) == solution.offsets, seed
        solved += 1
    assert 30 < solved < 570


def test_text_that_a_spreadsheet_would_run_is_written_as_text_and_read_back(tmp_path):
    ids = ["=1+1", "+cmd", "-x", "@a", "-1", "it's"]
    rows = [f"{name},0,1,4,=A1" for name in ids]
    (tmp_path / "a.csv").write_text("\n".join(["id,lower,upper,size,=note", *rows]))
    read_trace(tmp_path / "a.csv").write(tmp_path / "b.csv", range(0, 24, 4))
    written = (tmp_path / "b.csv").read_text().splitlines()
    assert written[:2] == ["id,lower,upper,size,'=note,offset", "'=1+1,0,1,4,'=A1,0"]
    assert [row.split(",")[0] for row in written[2:]] == ["'+cmd", "'-x", "'@a", "-1", "it's"]
    assert list(read_trace(tmp_path / "b.csv").problem.ids) == ids


@pytest.mark.parametrize("last", ["Total,1,5,24", "TOTAL,,,24"])
def test_a_row_of_column_sums_is_not_taken_for_a_buffer(tmp_path, last):
    rows = "id,lower,upper,size\na,0,2,8\nb,1,3,16\n"
    (tmp_path / "a.csv").write_text(rows + last)
    with pytest.raises(InputError, match=r"row 4: .* holds the sums"):
        read_trace(tmp_path / "a.csv")
    (tmp_path / "a.csv").write_text(rows + "total,2,4,24")
    assert len(read_trace(tmp_path / "a.csv").problem) == 3
