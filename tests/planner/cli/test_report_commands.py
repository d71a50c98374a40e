"""`show`, `explain` and `diff`."""

import json
import re

import pytest

import planner
from planner.formats.printable import one_line
from tests.support.graphs import graph
from tests.support.needs import need_data
from tests.support.reports import (
    AWKWARD_NAMES,
    LIFETIMES,
    SKIP,
    awkward_plan,
    branching_plan,
    fused_names_plan,
    image_plan,
    saved,
    skip_plan,
    tiled_plan,
)
from tests.support.runs import command


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(skip_plan(), tmp_path)
    (tmp_path / "m.graph").write_text(SKIP)
    (tmp_path / "solved.csv").write_text(LIFETIMES)
    (tmp_path / "unsolved.csv").write_text("id,lower,upper,size\na,0,1,4\n")
    return tmp_path


def answer(*arguments):
    result = command(*arguments, "--json")
    assert (result.status, result.err) == (0, "")
    record = json.loads(result.out)
    assert {"arena_bytes", "lower_bound_bytes", "optimal", "seconds"} <= set(record)
    return record


def test_show_writes_what_the_name_asks_for(folder):
    starts = {"r.HTML": "<!doctype html>", "r.svg": "<svg", "r.dot": "digraph"}
    for name, start in starts.items():
        assert command("show", "m.graph", "-o", name).out == f"wrote {name}\n"
        assert (folder / name).read_text().startswith(start)
    assert "--without liveness" in (folder / "r.HTML").read_text()
    command("show", "m.plan", "--no-replan")
    assert "--without liveness" not in (folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("show m.plan -o r.png", "with --graph"),
        ("show m.plan -o nowhere/r.svg", "cannot write nowhere/r.svg"),
        ("show missing.onnx", "cannot read missing.onnx"),
        ("show unsolved.csv", "row 2: buffer 'a' has no offset"),
        ("show solved.csv -o r.dot", "no graph"),
        ("show solved.csv --io caller", "Leave out the options"),
        ("explain m.plan wdie", "Did you mean wide?"),
        ("explain m.plan up", "up is a constant of 16.00 KiB"),
        ("explain m.graph c", "With --keep c it is stored"),
        ("explain m.plan --step 6", "from 0 to 5"),
        ("explain m.plan a --step 1", "one at a time"),
        ("diff m.plan m.plan -o d.svg", "End its name with .html"),
    ],
)
def test_refusals_name_the_remedy_and_write_nothing(arguments, message, folder):
    (folder / "m.graph").write_text(SKIP.replace("Sub(c, a)", "Relu(c)"))
    before = set(folder.iterdir())
    result = command(*arguments.split())
    assert (result.status, result.out) == (2, "") and message in result.err
    assert set(folder.iterdir()) == before


def test_explain_the_peak():
    out = command("explain", "m.plan").out
    for text in ("The peak, step 2 (MatMul wide)", "AAAA", "--^--", "--without liveness"):
        assert text in out
    assert "b is not written over a, because a is read later, by Sub d at step 4" in out
    record = answer("explain", "m.plan")
    assert (record["step"], record["operator"]) == (2, "MatMul wide")
    assert record["live_bytes"] == sum(row["bytes"] for row in record["live"])
    assert record["weight_bytes"] == 32768 and record["state_bytes"] == 0
    assert "--io caller" in [row["options"] for row in record["alternatives"]]
    assert "techniques" not in answer("explain", "m.plan", "--no-replan")


def test_explain_a_tensor():
    out = command("explain", "m.plan", "a").out
    assert "last read at step 4, by Sub d" in out and "####" in out
    tensor = answer("explain", "m.plan", "a")["tensor"]
    assert (tensor["dtype"], tensor["shape"], tensor["bytes"]) == ("float32", [8, 32], 1024)
    assert [reader["step"] for reader in tensor["readers"]] == [1, 4]
    assert "x" in tensor["same_buffer"]
    assert [share["tensor"] for share in tensor["refused_shares"]] == ["b"]


def test_explain_finds_nested_tiled_and_abbreviated_names(folder):
    assert "If y: yes" in command("explain", saved(branching_plan(), folder), "inner").out
    assert "a piece of wide" in command("explain", saved(tiled_plan(), folder), "wide").out
    name = "net/Relu;net/BatchNorm;net/Conv2D"
    fused = planner.compile(graph("x: float32[4]", f'"{name}" = Neg(x) return "{name}"'))
    assert "net/Relu;..." in command("explain", saved(fused, folder), "--no-replan").out
    assert answer("explain", "m.plan", "net/Relu;...")["tensor"]["name"] == name


def test_bounded_dimensions_are_spelled_out(folder):
    (folder / "n.graph").write_text("dim n\ngraph g(x: float32[$n,4]) { y = Neg(x) return y }")
    tensor = answer("explain", "n.graph", "y", "--dim", "n=1..8")["tensor"]
    assert tensor["bytes"] == 128 and "n" in tensor["shape"][0]


def test_names_stay_text_in_the_terminal(folder):
    saved(awkward_plan(), folder)
    for name in AWKWARD_NAMES:
        out = command("explain", "m.plan", name).out
        assert out.splitlines()[0].endswith(one_line(name)) and "\x1b" not in out
        assert answer("explain", "m.plan", name)["tensor"]["name"] == name
    assert "\x1b" not in command("explain", "m.plan", "--no-replan").out


def test_a_lifetimes_file_with_gaps():
    record = answer("explain", "solved.csv")
    assert (record["arena_bytes"], record["peak_step"], record["optimal"]) == (96, 12, True)
    assert answer("explain", "solved.csv", "--step", 16)["live_bytes"] == 32


def test_an_unsafe_placement_is_drawn_with_a_warning(folder):
    (folder / "bad.csv").write_text("id,lower,upper,size,offset\na,0,2,8,0\nb,1,3,8,4\n")
    result = command("show", "bad.csv", "-o", "bad.svg")
    assert result.status == 0 and "not safe" in result.err
    assert "not safe" in (folder / "bad.svg").read_text()


def test_diff_of_a_plan_with_itself():
    record = answer("diff", "m.plan", "m.plan")
    assert record["change_bytes"] == 0
    assert record["peaks"] == record["shares_gained"] == record["shares_lost"] == []
    assert "all have the same size and offset" in command("diff", "m.plan", "m.plan").out


def test_diff_says_why_the_peak_grew(folder):
    saved(planner.compile(skip_plan(), keep=["x"]), folder, "kept.plan")
    record = answer("diff", "m.plan", "kept.plan")
    assert record["change_bytes"] == 1024 and "Options added: --keep x." in record["findings"]
    assert record["peaks"][0]["differences"] == [
        {"name": "x", "before_bytes": 0, "after_bytes": 1024, "reason": "already dead"}
    ]
    (lost,) = record["shares_lost"]
    assert (lost["tensor"], lost["refusal"]) == ("a", "x is read after the run")


def test_diff_follows_the_peak_into_its_pieces(folder):
    saved(planner.compile(tiled_plan().model.graph), folder)
    out = command("diff", "m.plan", saved(tiled_plan(), folder, "tiled.plan")).out
    assert "The arena shrinks" in out and "Tiled regions: 0 before, and 1 now." in out
    assert re.search(r"wide +128.00 KiB +[\d.]+ KiB, in pieces", out)
    assert "wide is now made in pieces" in out and "the untiled time" in out


@pytest.mark.slow
@pytest.mark.parametrize("target", ["numpy", "tflm"])
def test_diff_of_a_real_model_names_what_is_now_in_pieces(target, folder):
    plain = planner.compile(need_data("tflite/vww.tflite"), target=target)
    paths = saved(plain, folder), saved(planner.compile(plain, budget="min"), folder, "min.plan")
    record = answer("diff", *paths)
    largest = record["in_pieces"][0]
    assert largest["name"].startswith("model/activation_2/Relu;")
    assert largest["before_bytes"] == 36_864 > largest["after_bytes"]
    rows = [row for peak in record["peaks"] for row in peak["differences"]]
    assert {row["reason"] for row in rows if row["name"] == largest["name"]} <= {
        "in pieces",
        "in pieces, at other steps",
    }
    assert largest["name"] in [row["name"] for row in rows]


def test_diff_has_a_row_for_a_peak_that_only_overlap_lowered(folder):
    plan = planner.compile(need_data("tflite/kws.tflite"), target="tflm-reference")
    apart = saved(planner.compile(plan, without=["overlap"]), folder, "apart.plan")
    (row, *_) = answer("diff", apart, saved(plan, folder))["peaks"][0]["differences"]
    assert (row["name"], row["before_bytes"]) == ("(less what overlaps)", 0) and row["after_bytes"]


def test_diff_of_unrelated_sources():
    record = answer("diff", "solved.csv", "m.plan")
    assert record["change_bytes"] == skip_plan().arena_bytes - 96


def test_names_that_differ_only_at_their_ends_can_be_asked_for(folder):
    saved(fused_names_plan(), folder)
    for number in (1, 2, 12):
        name = answer("explain", "m.plan", f"split;...Conv2D{number}")["tensor"]["name"]
        assert name.endswith(f"/Conv2D{number}")
    assert "split;...Conv2D" in command("explain", "m.plan", "split;...").err


def test_what_the_caller_holds_is_shown_beside_the_arena(folder):
    plan, ends = image_plan(budget="min", io="caller"), 14_400
    paths = saved(image_plan(budget="min"), folder), saved(plan, folder, "caller.plan")
    for arguments in (
        ["compile", paths[1]],
        ["explain", paths[1], "--no-replan"],
        ["diff", *paths],
    ):
        out = command(*arguments).out
        assert re.search(r"the caller's .*14.06 KiB", out) and "in all" in out
        assert answer(*arguments)["caller_bytes"] == ends
    record = answer("diff", *paths)
    assert record["change_bytes"] < 0 <= record["total_change_bytes"]
    assert record["total_bytes"] == plan.arena_bytes + ends


def test_a_stream_says_what_it_asks_of_its_caller(folder):
    path = saved(image_plan(io="stream"), folder, "stream.plan")
    for arguments in (
        ["compile", path],
        ["explain", path, "--no-replan"],
        ["diff", "m.plan", path],
    ):
        out = " ".join(command(*arguments).out.split())
        assert "image is asked for in" in out and "outputs whole, 14.06 KiB" in out
    record = answer("compile", path)
    assert re.search("kept alive +image is asked for in", command("explain", path, "image").out)
    image, _ = record["streams"]
    assert (record["caller_bytes"], image["direction"], image["bytes"]) == (0, "input", 12_288)
    assert image["piece_bytes"] < image["bytes"] <= image["pieces"] * image["piece_bytes"]


def test_a_tflm_report_shows_head_and_tail():
    arguments = need_data("tflite/kws.tflite"), "--target", "tflm"
    record = answer("compile", *arguments)
    head, tail = record["arena_bytes"], record["overhead_bytes"]
    out = command("explain", *arguments, "--no-replan").out
    assert re.search(rf"head \+ tail .* {head:,} \+ {tail:,} bytes", out)
    assert f"{record['smallest_arena_bytes']:,} bytes to start" in out
