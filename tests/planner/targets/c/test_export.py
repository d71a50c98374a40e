"""The exported files: what they may contain, and how they reach the user's folder."""

import json
import re
import shlex
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import planner
from ir.ops.movement import Gather
from ir.ops.normalisation import Softmax
from passes.plan import PlannedBuffer, Role
from passes.verify import verify
from planner.formats.options import Options
from planner.targets import target_of
from planner.targets.c.generate import model_files
from planner.targets.c.kernel import kernel_for
from planner.targets.c.sources import library_files
from planner.targets.c.syntax import commented, float_literal, identifier
from tests.support.c_programs import WARNINGS, Exported, path_flags, shell
from tests.support.graphs import graph
from tests.support.needs import ROOT, need_program
from tests.support.runs import command
from tests.support.tflm import import_model
from tests.support.tflm_models import small_network

LIBRARY = ROOT / "planner" / "targets" / "c" / "library"

HOSTILE = [
    "*/ #error /*",
    "a\n#error",
    "ends in \\",
    "??/",
    '"; int x; "',
    "größe\u202e",
    "\0",
    "$x",
]


def scaled(factor, name="x", **options):
    builder = planner.Builder()
    weights = builder.constant(np.float32([factor] * 4), name=f"{name}w")
    product = builder.mul(builder.input(name, (4,)), weights, name=f"{name}y")
    return planner.compile(builder.build(product), target="c", **options)


def symbols(folder):
    """Of every object file: its kind, as `nm` gives it, by name."""
    rows = (line.split() for line in shell(f"{need_program('nm')} *.o", folder).splitlines())
    return [(row[-1], row[-2]) for row in rows if len(row) > 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "level"),
    [("portable", "-O0"), ("portable", "-O3"), ("tuned", "-O0"), ("tuned", "-O3"), ("arm", "-Os")],
)
def test_every_kernel_is_clean_c99_with_small_frames_and_no_heap(path, level, tmp_path):
    for name, text in library_files("m", [file.stem for file in LIBRARY.glob("*.c")]).items():
        (tmp_path / name).write_text(text)
    planner.export(planner.compile(import_model(small_network()).graph, target="c"), tmp_path)
    compiler = f"cc {path_flags(path)}" if path != "arm" else need_program("arm-none-eabi-gcc")
    flags = f"-std=c99 {level} {WARNINGS} -Wshadow -fstack-usage -fno-stack-protector"
    shell(f"{compiler} {'-mcpu=cortex-m0 -mthumb' * (path == 'arm')} {flags} -c *.c", tmp_path)

    frames = [row.split("\t") for f in tmp_path.glob("*.su") for row in f.read_text().splitlines()]
    assert len(frames) > 25
    assert [row for row in frames if int(row[1]) > 1024 or row[2] == "dynamic"] == []
    found = symbols(tmp_path)
    assert [name for name, kind in found if kind not in "TtRrUn"] == []
    needed = {name for name, kind in found if kind == "U"} - {n for n, k in found if k in "TR"}
    doubles = r"a?(sin|cos|tan)h?|ceil|erf|expm?1?|fabs|floor|fmod|log(1p)?|nearbyint|pow|sqrt"
    known = (
        rf"mem(cpy|move|set)|{doubles}|[a-z1]+f|__aeabi_\w+|__gnu_thumb\w+|_GLOBAL_OFFSET_TABLE_"
    )
    assert [name for name in needed if not re.fullmatch(known, name) or "print" in name] == []


def test_models_from_any_folders_link_into_one_program(tmp_path):
    planner.export(scaled(2), tmp_path / "a", name="twice")
    planner.export(scaled(3, io="caller"), tmp_path / "a", name="twice_more")
    planner.export(scaled(5), tmp_path / "b", name="kernel")
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "a/twice.h"
        #include "a/twice_more.h"
        #include "b/kernel.h"
        int main(void) {
            static double arena[16];
            float result[4] = {0}, *x = twice_input(arena, 0);
            const void *inputs[] = {twice_output(arena, 0)};
            void *outputs[] = {result}, *missing[] = {NULL};
            x[3] = 7;
            printf("%d ", twice_run(arena, NULL));
            printf("%d ", twice_more_run_io(NULL, NULL, inputs, outputs) + TWICE_MORE_ARENA_BYTES);
            ((float *)kernel_input(arena, 0))[3] = result[3];
            printf("%d ", kernel_run(arena, NULL));
            printf("%g ", ((const float *)kernel_output(arena, 0))[3]);
            printf("%d %d ", twice_run((char *)arena + 1, NULL), twice_run(NULL, NULL));
            printf("%d ", twice_more_run_io(arena, NULL, inputs, missing));
            printf("%d", !twice_input(arena, 1));
            return 0;
        }
    """)
    printed = shell(f"cc -std=c99 {WARNINGS} main.c a/*.c b/*.c -lm && ./a.out", tmp_path)
    assert printed == "0 0 0 210 2 2 2 1"


def test_kept_tensors_can_be_read_after_a_run(tmp_path):
    body = "a = Neg(x)\nb = Add(a, a)\ny = Mul(b, b)\nreturn y, x"
    plan = planner.compile(graph("x: float32[2]", body), target="c", io="caller", keep=["x", "a"])
    planner.export(plan, tmp_path)
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "model.h"
        int main(void) {
            static double arena[16];
            float x[2] = {1, 3}, y[2], same[2];
            const void *inputs[] = {x};
            void *outputs[] = {y, same};
            int status = model_run_io(arena, NULL, inputs, outputs);
            const float *a = model_kept(arena, 1);
            printf("%d %g %g %g ", status, a[1], y[1], same[1]);
            printf("%d %d ", MODEL_KEPT_COUNT, MODEL_KEPT_1_BYTES);
            printf("%d %d", !model_kept(arena, 0), !model_kept(arena, 2));
            return 0;
        }
    """)
    assert shell(f"cc -std=c99 {WARNINGS} *.c -lm && ./a.out", tmp_path) == "0 -3 36 3 2 8 1 1"


@pytest.mark.parametrize("name", [*HOSTILE, "9lives", "../up", "math", "", "n" * 400])
def test_any_name_gives_valid_c_inside_the_folder(name, tmp_path):
    done = planner.export(scaled(2, name or "x"), tmp_path / "out", name=name)
    assert {path.parent for path in done.files} == {tmp_path / "out"}
    assert done.figures["name"] == identifier(name) and done.notes
    shell(f"cc -std=c99 {WARNINGS} -DKERNELS_PORTABLE -fsyntax-only -Iout out/*.c", tmp_path)


def test_names_in_other_scripts_stay_distinct():
    names = ("猫", "犬", "größe", "my-net")
    assert list(map(identifier, names)) == ["u732b", "u72ac", "gru00f6u00dfe", "my_net"]


@pytest.mark.parametrize("text", [*HOSTILE, "/*/", "**//", "???/", "*" * 300 + "/"])
def test_text_stays_in_its_comment(text):
    assert not re.search(r"\*/|/\*|\?\?|[^ -~]", commented(text))


def test_floats_keep_every_bit():
    for value in np.random.default_rng(0).integers(0, 0x7F800000, 500, np.uint32).view(np.float32):
        assert np.float32(float_literal(float(value))[:-1]) == value
    assert list(map(float_literal, (1e39, -np.inf, np.nan, -0.0, 1e10))) == [
        *("INFINITY", "-INFINITY", "NAN", "-0.0f", "1e+10f")
    ]


def test_only_used_kernels_are_written_and_stale_ones_go(tmp_path):
    planner.export(planner.compile(import_model(small_network()).graph, target="c"), tmp_path)
    (tmp_path / "model_kernel_mine.c").write_text("int mine;")
    planner.export(scaled(2), tmp_path)
    assert sorted(path.stem for path in tmp_path.glob("*.c")) == [
        *("model", "model_kernel_binary_f32", "model_kernel_mine", "model_weights")
    ]


def test_a_users_file_is_never_replaced(tmp_path):
    (tmp_path / "model.c").write_text("int mine;")
    with pytest.raises(planner.InputError, match=r"model\.c exists, and is not from an export"):
        planner.export(scaled(2), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["int mine;"]
    with pytest.raises(planner.InputError, match="cannot write into"):
        planner.export(scaled(2), tmp_path / "model.c")


def test_an_interrupted_export_never_leaves_a_mixture_that_compiles(tmp_path, monkeypatch):
    def contents(folder):
        return {path.name: path.read_text() for path in folder.iterdir()}

    def rename(draft, destination):
        if next(renames) == fatal:
            raise KeyboardInterrupt
        return real_rename(draft, destination)

    old, new, real_rename = scaled(2), scaled(3, io="caller"), Path.replace
    files = planner.export(new, tmp_path / "new").files
    for fatal in range(len(files) + 1):
        planner.export(old, folder := tmp_path / str(fatal))
        before, renames = contents(folder), count()
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Path, "replace", rename)
            planner.export(new, folder)
        if contents(folder) != before:
            assert "Export it again" in shell("! cc -fsyntax-only model.c 2>&1", folder)
        planner.export(new, folder)
        assert contents(folder) == contents(tmp_path / "new")


def test_no_name_makes_a_public_function_clash_with_a_private_one():
    folders = (LIBRARY.glob("*.h"), LIBRARY.with_name("templates").iterdir())
    text = "".join(file.read_text() for folder in folders for file in folder)
    assert re.findall(r"\b[a-z]\w*_(?:run|run_io|reset|input|output|kept|weights)\(", text) == []


def test_a_saved_plan_exports_the_same_files(tmp_path):
    (source := tmp_path / "net.tflite").write_bytes(small_network())
    options = ("--target", "c", "--budget", "min")
    assert command("compile", source, *options, "-o", tmp_path / "net.plan").status == 0
    direct = command("export", source, *options, "-o", tmp_path / "a", "--json")
    assert command("export", tmp_path / "net.plan", "-o", tmp_path / "b").status == 0
    shell("diff -r a b", tmp_path)
    arena = json.loads(direct.out)["arena_bytes"]
    assert f"#define MODEL_ARENA_BYTES {arena}\n" in (tmp_path / "a" / "model.h").read_text()


def test_every_missing_kernel_is_listed_at_once():
    source = graph("x: float32[4], h: uint64[4]", "a = Abs(h)\nb = Add(h, h)\nreturn a, b")
    with pytest.raises(planner.UnsupportedError, match=r"(?s)Abs a: .*Add b: .*uint64.*--target"):
        planner.compile(source, target="c")


@pytest.mark.parametrize("index", [3, -4, 1 << 32, -(1 << 63)])
def test_an_index_out_of_range_fails_the_run(index):
    builder = planner.Builder()
    rows = builder.apply(Gather(), builder.input("x", (3, 2)), builder.input("i", (2,), "int64"))
    plan = planner.compile(builder.build(rows), target="c")
    feeds = {"x": np.ones((3, 2), np.float32), "i": np.int64([0, index])}
    done = Exported(plan).start([feeds.values()], "portable")
    assert (done.returncode, done.stderr) == (10 + 1, b"")
    with pytest.raises(planner.InputError, match="out of range"):
        planner.Runtime(plan).run(feeds)


@pytest.mark.parametrize(
    "change", [{"byte_offset": 4}, {"byte_offset": -4}, {"byte_strides": (8,)}]
)
@pytest.mark.parametrize("io", ["arena", "caller"])
def test_no_code_is_made_for_a_view_that_leaves_its_memory(change, io):
    memory = scaled(2, io=io).memory
    edited = replace(memory, views={**memory.views, "xy": replace(memory.views["xy"], **change)})
    with pytest.raises(planner.VerificationError, match="xy is misaligned, or reaches outside"):
        model_files(edited, "model")


def test_scratch_that_a_kernel_never_asked_for_is_left_alone():
    source = graph("a: float32[2,8], b: float32[8,8]", "y = MatMul(a, b)\nreturn y")
    plan = planner.compile(source, target="c")
    memory, end = plan.memory, plan.arena_bytes
    edited = replace(
        memory,
        arena_bytes=end + 8,
        buffers=(*memory.buffers, PlannedBuffer("spare", Role.ARENA, 8, end, 0, 1)),
        steps=(replace(memory.steps[0], scratch=len(memory.buffers)),),
    )
    verify(edited, target_of(Options("c")))
    assert model_files(edited, "model")["model.c"] == model_files(memory, "model")["model.c"]


def test_the_api_needs_inputs_and_outputs_on_the_same_side():
    memory = scaled(2).memory
    edited = replace(memory, boundary=replace(memory.boundary, caller_inputs=True))
    with pytest.raises(planner.VerificationError, match="only its inputs or only its outputs"):
        model_files(edited, "model")


def test_a_result_narrower_than_its_kernel_stores_is_refused():
    builder, scale = planner.Builder(), planner.Quantisation((2.0**-15,), (0,))
    x = builder.input("x", (4,), "int16", scale)
    y = builder.apply(Softmax(0, dtype=planner.DType.INT8), x, quantisation=scale)
    with pytest.raises(planner.UnsupportedError, match="no C kernel for int8"):
        kernel_for(builder.build(y).nodes[0])


def test_the_header_is_cpp_too(tmp_path):
    planner.export(scaled(2), tmp_path)
    shell(f"{shlex.quote(need_program('c++'))} {WARNINGS} -fsyntax-only -x c++ model.h", tmp_path)
