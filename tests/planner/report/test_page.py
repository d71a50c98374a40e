"""The page, driven in Chromium. Any console message or network request fails a test."""

import pytest

import planner
from planner.formats.sizes import format_size
from planner.report.from_plan import plan_report
from tests.support.needs import ROOT, need_data, need_module, need_program
from tests.support.reports import (
    AWKWARD_NAMES,
    LIFETIMES,
    awkward_plan,
    branching_plan,
    fused_names_plan,
    image_plan,
    rings_in_memories_plan,
    saved,
    skip_plan,
    tiled_plan,
)
from tests.support.runs import command

playwright = need_module("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=20_000)

# The margins of the map's canvas, which hold its axes.
LEFT, RIGHT, TOP, BOTTOM = 74, 4, 8, 20


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=need_program("chromium"))


@pytest.fixture
def visit(browser, tmp_path):
    faults, pages = [], []

    def open_page(source, width=1366, replan=False, **options):
        if isinstance(source, planner.Plan):
            planner.show(source, tmp_path / "report.html", replan=replan)
            source = tmp_path / "report.html"
        page = browser.new_page(viewport={"width": width, "height": 900}, **options)
        pages.append(page)
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        allowed = (source.as_uri(), "data:")
        page.on("request", lambda sent: sent.url.startswith(allowed) or faults.append(sent.url))
        page.goto(source.as_uri())
        settle(page)
        return page

    yield open_page
    for page in pages:
        settle(page)
        page.close()
    assert faults == []


def settle(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def pixels(page, lane):
    settle(page)
    return page.evaluate("id => document.getElementById(id).toDataURL()", lane)


def point(page, chart, step, offset):
    box = page.locator("#map").bounding_box()
    across = (step + 0.5 - chart.lower) / (chart.upper - chart.lower)
    x = box["x"] + LEFT + across * (box["width"] - LEFT - RIGHT)
    return x, box["y"] + TOP + (1 - offset / chart.arena_bytes) * (box["height"] - TOP - BOTTOM)


def middle_of(page, plan, name, step):
    chart = plan_report(plan).main
    (entry,) = (entry for entry in chart.entries if entry.name == name)
    return point(page, chart, step, entry.offset + entry.nbytes / 2)


def column(page, number):
    return page.locator(f"#live tbody td:nth-child({number})").all_text_contents()


def in_sight(page):
    settle(page)
    return page.locator("#plot").get_attribute("aria-label")


def test_it_opens_on_the_answer(visit):
    plan = skip_plan()
    page = visit(plan, replan=True)
    labels = ["arena", "lower bound", "without reuse", "weights", "state", "peak"]
    expect(page.locator("#headlines dt")).to_have_text(labels)
    expect(page.locator("#headlines")).to_contain_text(f"{plan.arena_bytes:,} bytes")
    expect(page.locator("#panel")).to_contain_text("The peak, step 2 (MatMul wide)")
    expect(page.locator("#panel .refusal")).to_contain_text("because a is read later")
    expect(page.locator("#savings")).to_contain_text("--without liveness")
    expect(page.locator("#savings")).to_contain_text("--budget min")


def test_hovering_and_selecting_on_the_map_light_up_the_graph(visit):
    page = visit(skip_plan())
    plain = pixels(page, "graph")
    page.mouse.move(*middle_of(page, skip_plan(), "b", 2))
    expect(page.locator("#tooltip")).to_contain_text("last read at step 2, by MatMul wide")
    hovered = pixels(page, "graph")
    page.mouse.down()
    page.mouse.up()
    page.mouse.move(0, 0)
    expect(page.locator("#tooltip")).to_be_hidden()
    expect(page.locator("#panel h2")).to_have_text("b")
    for fact in ("float32 [8, 32]", "1,024 bytes", "step 1, Abs b", "b is not written over a"):
        expect(page.locator("#panel")).to_contain_text(fact)
    expect(page.locator("#live .selected td").first).to_have_text("b")
    assert len({plain, hovered, pixels(page, "graph")}) == 3
    page.keyboard.press("Escape")
    assert pixels(page, "graph") == plain


def test_selecting_in_the_graph_lights_up_the_map(visit):
    page = visit(skip_plan())
    plain, box = pixels(page, "map"), page.locator("#graph").bounding_box()
    page.mouse.click(middle_of(page, skip_plan(), "wide", 2)[0], box["y"] + box["height"] - 10)
    page.mouse.move(0, 0)
    expect(page.locator("#panel h2")).to_have_text("wide")
    assert pixels(page, "map") != plain


@pytest.mark.parametrize("make", [skip_plan, tiled_plan, branching_plan])
def test_the_table_agrees_with_explain_at_every_step(make, visit):
    chart, page = plan_report(make()).main, visit(make())
    page.locator("#plot").press("Home")
    for step in range(min(chart.upper, 8)):
        rows = chart.live_at(step)
        assert column(page, 1) == [row.label for row in rows]
        assert column(page, 2) == [f"{row.nbytes:,}" for row in rows]
        assert column(page, 5) == [row.use for row in rows]
        page.keyboard.press("ArrowRight")


def test_searching_and_sorting(visit):
    page = visit(skip_plan())
    page.get_by_role("button", name="Name").click()
    assert column(page, 1)[:2] == ["a", "b"]
    page.keyboard.press("Enter")
    assert column(page, 1)[0] == "wide"
    plain = pixels(page, "map")
    page.keyboard.type("/FLA")
    assert column(page, 1) == ["flat"] and pixels(page, "map") != plain
    page.locator("#search").press("Enter")
    expect(page.locator("#panel")).to_contain_text("flat is a view of d")


def test_zooming_and_panning(visit):
    page = visit(tiled_plan())
    whole, box = in_sight(page), page.locator("#map").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.wheel(0, -240)
    expect(page.locator("#plot")).not_to_have_attribute("aria-label", whole)
    zoomed = in_sight(page)
    page.mouse.down()
    page.mouse.move(x - 200, y + 40, steps=3)
    page.mouse.up()
    assert in_sight(page) not in (whole, zoomed)
    expect(page.locator("#panel h2")).to_contain_text("Why")
    page.get_by_role("button", name="Reset").click()
    assert in_sight(page) == whole
    page.get_by_role("button", name="Zoom in on offsets").click()
    assert in_sight(page).split(" and ")[0] == whole.split(" and ")[0] and in_sight(page) != whole


def test_the_keyboard_alone_is_enough(visit):
    page = visit(skip_plan())
    whole, lowest = in_sight(page), min(plan_report(skip_plan()).main.peak, key=lambda r: r.offset)
    for _ in range(7):
        page.keyboard.press("Tab")
    expect(page.locator("#plot")).to_be_focused()
    page.keyboard.press("ArrowUp")
    expect(page.locator("#panel h2")).to_have_text(lowest.entry.name)
    for key in ("+", "End"):
        page.keyboard.press(key)
    assert in_sight(page).startswith("Memory map of steps 2\u20135")
    for key in ("0", "p"):
        page.keyboard.press(key)
    assert in_sight(page) == whole
    expect(page.locator("#table-title")).to_have_text("Live at step 2")


def test_state_and_sub_graphs_have_maps(visit):
    page = visit(branching_plan())
    expect(page.locator("#state")).to_be_visible()
    page.get_by_role("button", name="Open If y: yes").click()
    expect(page.locator("#state")).to_be_hidden()
    assert "inner" in column(page, 1)
    page.locator("#scope").select_option("whole model")
    expect(page.locator("#legend")).to_contain_text("sub-graph")


def test_names_stay_text(visit):
    page = visit(awkward_plan())
    page.locator("#all-steps").check()
    assert set(AWKWARD_NAMES) <= set(column(page, 1))
    for link in page.locator("#live tbody button").all():
        link.click()
        assert page.locator("#panel h2").text_content() == link.text_content()
    assert page.locator("h1").text_content() == AWKWARD_NAMES[0]
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]


def test_a_phone_needs_no_sideways_scrolling_and_can_tap(visit):
    page = visit(awkward_plan(), width=360, replan=True, has_touch=True)
    graph = page.locator("#graph")
    graph.tap(position={"x": 70, "y": graph.bounding_box()["height"] - 10})
    expect(page.locator("#panel h2")).to_have_text(AWKWARD_NAMES[1])
    expect(page.locator("#panel h2")).to_be_in_viewport()
    expect(page.locator("#panel .facts dd").first).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_theme_follows_the_system_and_the_button(visit):
    page = visit(skip_plan(), color_scheme="dark")
    dark = pixels(page, "map")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 18, 24)")
    page.get_by_role("button", name="Theme").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(243, 245, 248)")
    assert pixels(page, "map") != dark


def test_a_lifetimes_file(visit, tmp_path):
    (tmp_path / "in.csv").write_text(LIFETIMES)
    command("show", tmp_path / "in.csv", "-o", tmp_path / "trace.html")
    page = visit(tmp_path / "trace.html")
    expect(page.locator("#graph")).to_be_hidden()
    assert column(page, 1) == ["a", "b"]
    page.locator("#step").fill("16")
    page.locator("#step").press("Enter")
    assert [column(page, number) for number in (1, 2, 3)] == [["part of c"], ["32"], ["16"]]


@pytest.mark.parametrize(
    "rows",
    [
        "",
        "a,3,4,0,0",
        "a,1700000000000000000,1700000000000000005,8,0",
        f"a,0,{2**62},{2**61},0\nb,5,9,1,{2**61}",
    ],
    ids=["no buffers", "no bytes", "late steps", "huge"],
)
def test_extreme_lifetimes(rows, visit, tmp_path):
    source = tmp_path / "in.csv"
    source.write_text(f"id,lower,upper,size,offset\n{rows}\n")
    for arguments in (["explain"], ["diff", source], ["show", "-o", tmp_path / "map.svg"]):
        assert command(*arguments, source).status == 0
    command("show", source, "-o", tmp_path / "trace.html")
    page = visit(tmp_path / "trace.html")
    page.locator("#map").dblclick()
    for key in ("+", "ArrowUp", "Enter", "End"):
        page.keyboard.press(key)
    expect(page.locator("#headlines")).to_contain_text("arena")


def test_a_crowd_of_buffers_can_be_searched_and_picked(visit, tmp_path):
    rows = (f"b{n},{n // 100},{n // 100 + 1},64,{n % 100 * 64}" for n in range(5000))
    (tmp_path / "in.csv").write_text("\n".join(["id,lower,upper,size,offset", *rows]))
    command("show", tmp_path / "in.csv", "-o", tmp_path / "trace.html")
    page = visit(tmp_path / "trace.html")
    page.locator("#search").fill("b4321")
    page.locator("#search").press("Enter")
    page.get_by_role("button", name="Zoom to it").click()
    assert in_sight(page) == "Memory map of steps 41\u201345 and offsets 1,325 to 1,427"


def test_a_plan_displays_itself_in_a_notebook(visit, tmp_path):
    cell = f"<!doctype html><meta charset=utf-8>{awkward_plan()._repr_html_()}"
    (tmp_path / "notebook.html").write_text(cell, encoding="utf-8")
    frame = visit(tmp_path / "notebook.html").frame_locator("iframe")
    expect(frame.locator("#panel h2")).to_contain_text("Why")


def test_the_comparison_page(visit, tmp_path):
    other = planner.compile(awkward_plan(), without=["concat"])
    plans = saved(awkward_plan(), tmp_path), saved(other, tmp_path, "<b>.plan")
    command("diff", *plans, "-o", tmp_path / "diff.html")
    page = visit(tmp_path / "diff.html", width=360, color_scheme="dark")
    expect(page.locator("h1")).to_have_text("m.plan and <b>.plan")
    expect(page.locator("body")).to_contain_text(f"{AWKWARD_NAMES[1]} is built inside")
    before, after = (page.frame_locator("iframe").nth(index) for index in (0, 1))
    whole = "Memory map of steps 0\u20134 and offsets 0 to " + f"{other.arena_bytes:,}"
    for frame in (before, after):
        frame.locator("#plot").scroll_into_view_if_needed()
        expect(frame.locator("#plot")).to_have_attribute("aria-label", whole)
        expect(frame.locator("body")).to_have_css("background-color", "rgb(23, 28, 37)")
    after.get_by_role("button", name="Zoom in on offsets").click()
    expect(after.locator("#plot")).not_to_have_attribute("aria-label", whole)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_click_anywhere_in_a_row_selects_it(visit):
    page = visit(skip_plan())
    row = page.locator("#live tbody tr").last
    row.locator("td").nth(1).click()
    expect(row).to_have_class("selected")


def test_sizes_round_as_they_do_in_the_terminal(visit):
    sizes = [0, 1023, 1024, 1152, 1408, 16_000, -16_000, (1 << 20) - 1, 9 << 17, 5 << 40]
    script = (ROOT / "planner" / "report" / "assets" / "text.js").read_text()
    shown = visit(skip_plan()).evaluate(f"all => {{{script}; return all.map(formatSize)}}", sizes)
    assert shown == list(map(format_size, sizes))


def search(page, text):
    page.locator("#search").fill(text)
    page.locator("#search").press("Enter")
    return page.locator("#panel h2").text_content()


@pytest.mark.slow
def test_a_name_is_found_as_it_is_printed(visit):
    page = visit(fused_names_plan())
    for label in ("net/Relu;...", "split;...Conv2D12", "split;...Conv2D1", "split;...Conv2D2"):
        assert search(page, label) == label


@pytest.mark.slow
def test_a_piece_is_found_and_not_the_one_that_holds_its_buffer(visit):
    plan = planner.compile(need_data("tflite/vww.tflite"), target="tflm", budget="min")
    page = visit(plan)
    expect(page.locator("#headlines")).to_contain_text("head + tail")
    expect(page.locator("#panel")).to_contain_text("the untiled time")
    piece = next(entry for entry in plan_report(plan).main.entries if entry.kind == "concat")
    assert search(page, piece.label) == piece.label
    ending = piece.name[piece.name.index("[") :]
    assert search(page, ending).endswith(ending)


@pytest.mark.slow
def test_the_panel_has_the_numbers_of_the_row_that_was_clicked(visit):
    page = visit(awkward_plan())
    row = page.locator("#live tbody tr", has_text="buffer of").first
    nbytes = row.locator("td").nth(1).text_content()
    row.locator("button").click()
    expect(page.locator("#panel dt:text('its buffer') + dd")).to_contain_text(f"{nbytes} bytes")


@pytest.mark.slow
def test_a_search_leads_into_a_streams_loop(visit):
    page = visit(image_plan(io="stream"))
    expect(page.locator("#panel")).to_contain_text("image is asked for in")
    assert search(page, "wide") == "wide"
    expect(page.locator("#panel")).to_contain_text("a piece of wide")
    expect(page.locator("#legend")).to_contain_text("ring")
    expect(page.locator("#step-summary")).to_contain_text("trip")
    page.get_by_role("button", name="Back to whole model").click()
    expect(page.locator("#step-summary")).to_contain_text("in a loop of")


@pytest.mark.slow
def test_each_memory_has_a_map_of_its_own(visit):
    plan = rings_in_memories_plan()
    page = visit(plan)
    captions = page.locator(".map").evaluate_all("maps => maps.map(map => map.ariaLabel)")
    for caption, memory in zip(captions, plan.memories, strict=True):
        assert caption.startswith(memory.name)
        assert caption.endswith(f"traffic {format_size(memory.traffic_bytes)}")
    fast, slow = pixels(page, "map"), pixels(page, "map-1")
    assert search(page, "image") == "image"
    expect(page.locator("#panel")).to_contain_text("sram, because its buffer")
    page.get_by_role("button", name="Zoom to it").click()
    assert pixels(page, "map-1") != slow != fast


@pytest.mark.slow
def test_each_point_of_the_curve_gives_its_option(visit):
    page = visit(image_plan(), replan=True)
    options = page.locator("#budgets td code").all_text_contents()
    assert (options[0], options[-1]) == ("no --budget", "--budget min")
    expect(page.locator("#budgets circle")).to_have_count(len(options))
    page.locator("#budgets circle").last.click()
    assert page.evaluate("String(getSelection())") == "--budget min"
    expect(page.locator("#savings tr", has_text="--io caller")).to_contain_text("caller then holds")
