"""An export in a user's build: names, forms of weights, CMake, shared kernels and timing hooks."""

import json
import shlex

import numpy as np
import pytest

import planner
from tests.support.c_programs import WARNINGS, shell
from tests.support.needs import need_program
from tests.support.runs import command

CC = f"cc -std=c99 {WARNINGS} -DKERNELS_PORTABLE"

PRINT_FIRST_OUTPUT = """
    #include <stdio.h>
    #include "model.h"
    int main(void) {
        static double arena[MODEL_ARENA_BYTES / 8 + 1];
        model_input_0_t *x = model_input(arena, MODEL_INPUT_INDEX_X);
        for (int i = 0; i < MODEL_INPUT_0_ELEMENTS; i++) x[i] = 1;
        int status = model_run(arena, NULL);
        printf("%d %g", status, *(const model_output_0_t *)model_output(arena, 0));
        return 0;
    }
"""


def product(weight, depth=4, columns=4):
    builder = planner.Builder()
    weights = np.full((depth, columns), weight, np.float32)
    graph = builder.build(builder.matmul(builder.input("x", (1, depth)), weights))
    return planner.compile(graph, target="c")


def quantised(seed, columns=5):
    """Each seed has other weights, scales and zero points, as retraining gives."""
    random, builder = np.random.default_rng(seed), planner.Builder()

    def scale(zero):
        return planner.Quantisation((random.uniform(0.01, 0.02),), (zero,))

    x = builder.input("x", (1, 6), "int8", scale(seed))
    values = random.integers(-9, 9, (6, columns), np.int8)
    weights = builder.constant(values, name=f"w{seed}", quantisation=scale(0))
    y = builder.apply(planner.ops.MatMul(), x, weights, quantisation=scale(-seed))
    return planner.compile(builder.build(y), target="c")


@pytest.mark.parametrize(("first", "second"), [("a-b", "a.b"), ("a_b", "a-b"), ("net", "NET")])
def test_a_name_that_c_spells_like_another_is_refused(first, second, tmp_path):
    planner.export(product(2), tmp_path, name=first)
    planner.export(product(3), tmp_path, name=first)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(planner.InputError, match=f"holds the model {first}, and C can't tell"):
        planner.export(product(4), tmp_path, name=second)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_headers_whose_macros_clash_stop_the_build(tmp_path):
    planner.export(product(2), tmp_path / "a", name="net")
    planner.export(product(2), tmp_path / "b", name="NET")
    (tmp_path / "main.c").write_text('#include "a/net.h"\n#include "b/NET.h"\n')
    assert "differ only in case" in shell("! cc -fsyntax-only main.c 2>&1", tmp_path)


def test_a_narrow_int_stops_the_build(tmp_path):
    planner.export(product(2), tmp_path)
    (tmp_path / "limits.h").write_text("#define INT_MAX 32767\n")
    assert "an int of 32 bits" in shell("! cc -I. -E -o model.i model.c 2>&1", tmp_path)


def test_the_header_describes_each_tensor(tmp_path):
    builder = planner.Builder()
    a, b = builder.input("image:0", (2, 3), "int8"), builder.input("image/0", (), "int64")
    planner.export(planner.compile(builder.build([a, b]), target="c"), tmp_path)
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "model.h"
        int main(void) {
            int shape[] = MODEL_INPUT_0_SHAPE;
            printf("%d %d ", MODEL_INPUT_INDEX_IMAGE_0, MODEL_INPUT_INDEX_IMAGE_0_1);
            printf("%d %d %d ", MODEL_INPUT_0_RANK, shape[0], MODEL_INPUT_0_DIM_1);
            printf("%s %d", MODEL_OUTPUT_1_TYPE, (int)sizeof(model_output_1_t));
            return 0;
        }
    """)
    assert shell(f"{CC} main.c && ./a.out", tmp_path) == "0 1 2 2 3 int64 8"


def test_large_weights_are_binary_and_build_from_any_folder(tmp_path):
    folder = tmp_path / "two words"
    done = planner.export(product(2, 1024, 1024), folder)
    assert done.figures["weights"] == "binary"
    assert sum(path.stat().st_size for path in folder.glob("*.[ch]")) < 300_000
    (folder / "main.c").write_text(PRINT_FIRST_OUTPUT)
    assert shell(f"{CC} 'two words'/*.c -lm && ./a.out", tmp_path) == "0 2048"
    shell(f"{CC} -c model_weights.c", folder)
    assert planner.export(product(2), folder).figures["weights"] == "source"
    assert not list(folder.glob("*.bin"))


@pytest.mark.parametrize("form", ["source", "binary"])
@pytest.mark.parametrize("compiler", ["cc", "arm-none-eabi-gcc", "riscv64-unknown-elf-gcc"])
def test_weights_go_into_the_section_that_is_named(form, compiler, tmp_path):
    planner.export(product(2), tmp_path, weights=form, weights_section=".slow_flash")
    flags = "--specs=picolibc.specs" * compiler.startswith("riscv")
    shell(f"{need_program(compiler)} {flags} {WARNINGS} -c model_weights.c", tmp_path)
    table = shell(f"{need_program('readelf')} -SW model_weights.o", tmp_path)
    (row,) = (line.partition("]")[2].split() for line in table.splitlines() if " .slow_" in line)
    assert (row[0], row[6]) == (".slow_flash", "A") and int(row[4], 16) >= 4 * 4 * 4


def test_external_weights_are_updated_without_a_new_build(tmp_path):
    plans = {"first": quantised(1), "retrained": quantised(2), "wider": quantised(1, columns=7)}
    for name, plan in plans.items():
        planner.export(plan, tmp_path / name, weights="external")
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "first/model.h"
        int main(void) {
            static double arena[MODEL_ARENA_BYTES / 8 + 1], blob[1000];
            size_t nbytes = fread(blob, 1, sizeof blob, stdin);
            int8_t *x = model_input(arena, 0);
            for (int i = 0; i < 6; i++) x[i] = (int8_t)(20 * i);
            printf("%d %d ", model_check_weights(blob, nbytes), model_reset(NULL, blob));
            printf("%d %d ", model_run(arena, NULL, blob), (int)MODEL_OUTPUT_0_ZERO_POINT(blob));
            for (int i = 0; i < 5; i++) printf("%d ", ((const int8_t *)model_output(arena, 0))[i]);
            return 0;
        }
    """)
    shell(f"{CC} main.c first/*.c -lm", tmp_path)

    def printed(source):
        return list(map(int, shell(f"{source} | ./a.out", tmp_path).split()))

    for name, zero_point in (("first", -1), ("retrained", -2)):
        reference = planner.Runtime(planner.compile(plans[name], target="numpy"))
        (right,) = reference.run({"x": np.int8([range(0, 120, 20)])}).values()
        assert printed(f"cat {name}/model_weights.bin") == [0, 0, 0, zero_point, *right[0]]
    assert printed("cat wider/model_weights.bin")[:3] == [4, 4, 4]
    assert printed("head -c 100 first/model_weights.bin")[0] == 4
    damaged = bytearray((tmp_path / "first" / "model_weights.bin").read_bytes())
    damaged[-1] ^= 1
    (tmp_path / "damaged").write_bytes(damaged)
    assert printed("cat damaged")[0] == 4


def test_models_share_one_copy_of_the_kernels(tmp_path):
    for folder, name in (("a", "one"), ("a", "two"), ("b", "three")):
        planner.export(product(len(name)), tmp_path / folder, name=name, shared_kernels=True)
    (tmp_path / "main.c").write_text("""
        #include "a/one.h"
        #include "a/two.h"
        #include "b/three.h"
        int main(void) {
            static double arena[64];
            return one_run(arena, NULL) + two_run(arena, NULL) + three_run(arena, NULL);
        }
    """)
    listed = shell(f"{CC} main.c a/*.c b/*.c -lm && ./a.out && nm -g a.out", tmp_path)
    assert listed.count("_kernel_") == len(list(tmp_path.glob("a/*_kernel_*.c"))) > 0
    planner.export(product(1), tmp_path / "a", name="one")
    assert list(tmp_path.glob("a/shared_*"))
    planner.export(product(1), tmp_path / "a", name="two")
    assert not list(tmp_path.glob("a/shared_*"))


@pytest.mark.slow
def test_cmake_builds_each_model_as_a_library(tmp_path):
    planner.export(product(2), tmp_path / "the models", weights="binary", shared_kernels=True)
    planner.export(product(3), tmp_path / "the models", name="other", shared_kernels=True)
    (tmp_path / "main.c").write_text(PRINT_FIRST_OUTPUT)
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.13)
        project(firmware C)
        set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
        add_compile_options("-ffile-prefix-map=${CMAKE_SOURCE_DIR}=/elsewhere")
        add_subdirectory("the models")
        add_executable(firmware main.c)
        target_link_libraries(firmware model other)
    """)
    cmake = shlex.quote(need_program("cmake"))
    shell(f"{cmake} -B build && {cmake} --build build", tmp_path)
    assert shell("build/firmware", tmp_path) == "0 8"


STAND_INS = {
    "ESP-IDF": """
        set(ESP_PLATFORM 1)
        macro(idf_component_register)
            cmake_parse_arguments(given "" "" "SRCS;INCLUDE_DIRS" ${ARGN})
            set(COMPONENT_LIB model)
            add_library(model STATIC ${given_SRCS})
            target_include_directories(model PUBLIC ${given_INCLUDE_DIRS})
        endmacro()
    """,
    "Zephyr": """
        set(ZEPHYR_CURRENT_MODULE_DIR out)
        macro(zephyr_library_named name)
            set(current ${name})
            add_library(${name} STATIC "")
        endmacro()
        function(zephyr_library_sources)
            target_sources(${current} PRIVATE ${ARGN})
        endfunction()
        function(zephyr_include_directories)
        endfunction()
    """,
}


@pytest.mark.slow
@pytest.mark.parametrize("system", STAND_INS)
def test_cmake_takes_the_part_of_a_component_or_a_module(system, tmp_path):
    planner.export(product(2), tmp_path / "out", weights="binary")
    (tmp_path / "main.c").write_text(PRINT_FIRST_OUTPUT)
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.13)
        project(firmware C)
        {STAND_INS[system]}
        add_subdirectory(out)
        add_executable(firmware main.c)
        target_link_libraries(firmware model m)
    """)
    cmake = shlex.quote(need_program("cmake"))
    shell(f"{cmake} -B build && {cmake} --build build", tmp_path)
    assert shell("build/firmware", tmp_path) == "0 8"


def test_a_users_cmake_lists_stay(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("mine")
    assert "CMakeLists.txt is your own" in planner.export(product(2), tmp_path).notes[0]
    assert (tmp_path / "CMakeLists.txt").read_text() == "mine"


def test_hooks_time_each_operator_only_when_asked(tmp_path):
    builder = planner.Builder()
    soft = builder.softmax(builder.input("x", (4,)), name='a "b"??/')
    planner.export(
        planner.compile(builder.build(builder.relu(soft, name="y")), target="c"), tmp_path
    )
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "model.h"
        void model_operator_begin(int index) { printf("<%s", model_operator_name(index)); }
        void model_operator_end(int index) { printf(" %d/%d>", index, MODEL_OPERATOR_COUNT); }
        int main(void) {
            static double arena[8];
            return model_run(arena, NULL);
        }
    """)
    printed = shell(f"{CC} -DMODEL_PROFILE *.c -lm && ./a.out", tmp_path)
    assert printed == '<0: Softmax a "b"??/ 0/2><1: Relu y 1/2>'
    assert "operator" not in shell(f"{CC} -c model.c && nm model.o", tmp_path)


def test_the_command_takes_and_checks_the_options(tmp_path):
    product(2).save(plan := tmp_path / "net.plan")
    done = command("export", plan, "-o", tmp_path / "out", "--weights", "binary", "--json")
    assert json.loads(done.out)["weights"] == "binary"
    for options, cause in (
        (["--weights", "text"], "Use one of: source, binary, external"),
        (["--weights-section", 'a"b'], "can't name a linker section"),
        (["--weights", "external", "--weights-section", ".a"], "have no section"),
    ):
        refused = command("export", plan, "-o", tmp_path / "none", *options)
        assert refused.status == 2 and cause in refused.err
    assert not (tmp_path / "none").exists()
