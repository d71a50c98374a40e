"""The static map, and the graph for graphviz."""

import re
from xml.etree import ElementTree

import pytest

import planner
from planner.formats.printable import one_line
from tests.support.graphs import graph
from tests.support.needs import need_program
from tests.support.reports import AWKWARD_NAMES, awkward_plan, branching_plan, skip_plan, tiled_plan

SVG = "{http://www.w3.org/2000/svg}"


def drawn(plan, path, **options):
    planner.show(plan, path, **options)
    return ElementTree.parse(path).getroot()


def texts(root, tag="text"):
    return [each.text for each in root.iter(SVG + tag)]


def test_shapes_are_to_scale(tmp_path):
    root = drawn(skip_plan(), tmp_path / "map.svg")
    sizes = {}
    for path in root.iter(SVG + "path"):
        if (title := path.find(SVG + "title")) is not None:
            numbers = list(map(float, re.findall(r"[\d.]+", path.get("d"))))
            sizes[title.text] = [max(each) - min(each) for each in (numbers[::2], numbers[1::2])]
    (wide_steps, wide_bytes), (a_steps, a_bytes) = (
        sizes["wide: 4,096 bytes"],
        sizes["a: 1,024 bytes"],
    )
    assert (wide_bytes / a_bytes, wide_steps / a_steps) == pytest.approx((4, 2 / 5), rel=1e-3)
    assert {"peak: step 2 (MatMul wide)", "in place", "view", "step"} <= set(texts(root))


def test_the_legend_has_only_what_is_drawn(tmp_path):
    assert "tiled" in texts(drawn(tiled_plan(), tmp_path / "map.svg"))
    labels = texts(drawn(branching_plan(), tmp_path / "map.svg"))
    assert {"state", "sub-graph"} <= set(labels) and "tiled" not in labels


def test_names_stay_text_in_the_map(tmp_path):
    root = drawn(awkward_plan(), tmp_path / "map.svg")
    titles = [title.rpartition(": ")[0] for title in texts(root, "title")]
    assert set(map(one_line, AWKWARD_NAMES)) <= set(titles)
    assert not [each for each in root.iter() if each.tag.endswith(("script", "img"))]


def test_names_stay_text_through_graphviz(tmp_path):
    need_program("dot")
    root = drawn(awkward_plan(), tmp_path / "graph.svg", graph=True)
    assert set(map(one_line, AWKWARD_NAMES)) <= set(texts(root))


def test_the_graph_marks_shared_buffers_and_the_peak(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    planner.show(skip_plan(), tmp_path / "graph.dot")
    lines = (tmp_path / "graph.dot").read_text().splitlines()
    labels = {found[1]: line for line in lines if (found := re.search(r'label="(\w+)\\n', line))}
    buffers = {name: re.findall(r"buffer (\d+)", line) for name, line in labels.items()}
    assert buffers["x"] == buffers["a"] != [] and buffers["d"] == buffers["flat"] != []
    assert buffers["wide"] == []
    assert {name for name, line in labels.items() if "penwidth=2.5" in line} == {"a", "b", "wide"}
    assert any(r"2: MatMul\npeak" in line for line in lines)


def test_a_missing_dot_gets_an_install_hint(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(planner.MissingToolError, match="apt install graphviz"):
        planner.show(skip_plan(), tmp_path / "graph.png", graph=True)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("suffix", ["html", "svg", "dot"])
@pytest.mark.parametrize("shape", ["4", "0"])
def test_a_model_without_operators(suffix, shape, tmp_path):
    plan = planner.compile(graph(f"lonely: float32[{shape}]", "return lonely"))
    planner.show(plan, tmp_path / f"out.{suffix}")
    assert "arena" in (tmp_path / f"out.{suffix}").read_text()


def test_only_a_plan_is_shown(tmp_path):
    with pytest.raises(planner.InputError, match="a str is not a plan"):
        planner.show("model.onnx", tmp_path / "report.html")
