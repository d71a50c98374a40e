import json

import pytest

from planner.cli import main

BUFFERS = "id,lower,upper,size,alignment\na,0,2,8,4\nb,1,3,4,4\nc,2,4,8,4\n"


@pytest.fixture
def planner(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text(BUFFERS)

    def run(command):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        return stop.value.code, *capsys.readouterr()

    return run


def test_a_solved_file_verifies(planner):
    status, out, _ = planner("solve in.csv -o out.csv")
    assert status == 0
    assert "12 bytes: the placement is optimal" in out
    assert planner("verify out.csv") == (
        0,
        "out.csv is safe: 3 buffers in an arena of 12 bytes\n",
        "",
    )
    assert planner("verify out.csv --capacity 11")[0] == 1


def test_json_is_all_that_is_printed(planner):
    figures = json.loads(planner("solve in.csv --json --capacity 1KiB")[1])
    assert figures.pop("seconds") >= 0
    assert figures == {
        "buffers": 3,
        "arena_bytes": 12,
        "lower_bound_bytes": 12,
        "optimal": True,
        "capacity_bytes": 1024,
        "fits": True,
        "infeasible": False,
        "nodes": 0,
    }


def test_what_does_not_fit_is_status_1_and_no_file(planner, tmp_path):
    status, out, err = planner("solve in.csv -o out.csv --capacity 11 --json")
    assert (status, json.loads(out)["fits"], json.loads(out)["infeasible"]) == (1, False, True)
    assert "at least 12 bytes" in err
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(
    ("rows", "status", "complaint"),
    [
        (
            "a,0,2,8,4,0\nb,1,3,4,4,4",
            1,
            "row 2 and row 3: buffers 'a' and 'b' both take bytes [4, 8)",
        ),
        ("a,0,2,8,4,0\nb,1,3,4,4,9", 1, "row 3: buffer 'b' is at an offset that breaks"),
        ("a,0,2,8,4,0\nb,1,3,4,4,", 2, "row 3: buffer 'b' has no offset"),
    ],
)
def test_verify_names_the_rows_at_fault(planner, tmp_path, rows, status, complaint):
    (tmp_path / "other.csv").write_text(f"id,lower,upper,size,alignment,offset\n{rows}\n")
    result = planner("verify other.csv")
    assert result[0] == status
    assert complaint in result[2]


@pytest.mark.parametrize(
    "options", ["-o in.csv", "--capacity big", "--time-limit -1", "--nodes -1", "-o no/out.csv"]
)
def test_bad_usage_is_status_2_and_the_input_survives(planner, tmp_path, options):
    status, _, err = planner(f"solve in.csv {options}")
    assert status == 2
    assert err.startswith("error: ")
    assert (tmp_path / "in.csv").read_text() == BUFFERS
