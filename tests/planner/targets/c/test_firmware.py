"""`planner run --cpu`, the boards that it emulates, and the bare-metal example."""

import json
import shutil
import subprocess

import numpy as np
import pytest

import planner
from ir.errors import LimitError, VerificationError
from planner.runtime.check import board
from planner.targets.c.firmware.emulator import Emulation
from tests.support.boards import BOARDS, need_emulator
from tests.support.needs import ROOT, need_program
from tests.support.runs import command
from tests.support.tflm import model_path, random_inputs, run_tflm

SPIN = """
#include "board.h"
int main(void)
{
    volatile char frame[4000];
    frame[0] = 0;
    board_print_calibration();
    struct board_time start = board_now();
    board_spin(50000);
    board_print_time(start, board_now());
    board_print_sizes();
    return frame[0];
}
"""


def on_boards(*quick):
    return [
        each if each in quick else pytest.param(each, marks=pytest.mark.slow) for each in BOARDS
    ]


@pytest.mark.parametrize("cpu", on_boards("cortex-m4"))
def test_a_board_counts_instructions_and_stack(cpu):
    done = need_emulator(cpu).run({"main.c": SPIN})
    assert 100_000 <= done.instructions[0] < 100_050
    assert 4000 < done.figures["stack"][0] < 4300


def test_a_counter_that_wraps_is_still_read():
    ticks = 3 * 2**32 + 5
    figures = {"ticks": [2**21, ticks % 2**32], "slow": [32, ticks >> 16]}
    assert Emulation(figures, b"").instructions == [ticks]


@pytest.mark.parametrize("cpu", on_boards("cortex-m4"))
def test_run_measures_firmware(cpu, tmp_path):
    need_emulator(cpu)
    runs, path = random_inputs("micro_speech"), model_path("micro_speech")
    np.savez(tmp_path / "in.npz", **dict.fromkeys(planner.compile(path).inputs, runs[0][0]))
    files = ["-i", str(tmp_path / "in.npz"), "-o", str(tmp_path / "out.npz")]
    result = command("run", str(path), "--target", "c", "--cpu", cpu, "--json", *files)
    figures = json.loads(result.out)
    assert figures["ram_bytes"] == figures["arena_bytes"] + figures["stack_bytes"]
    assert 16_000 < figures["flash_bytes"] < 40_000
    assert 20_000 < figures["instructions"] < 5_000_000
    with np.load(tmp_path / "out.npz") as saved:
        assert [each.tolist() for each in saved.values()] == [
            run_tflm("micro_speech", runs)[0][0].tolist()
        ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "cpu", "options"),
    [
        ("svdf_kw", "cortex-m0plus", {}),
        ("magic_wand_f32", "rv32imac", {"io": "caller"}),
        ("magic_wand_f32", "aarch64", {"budget": "min"}),
    ],
)
def test_state_floats_and_the_callers_memory_are_counted(name, cpu, options):
    need_emulator(cpu)
    plan = planner.compile(model_path(name), target="c", cpu=cpu, **options)
    measured = board.run_on_board(plan, planner.seeded_feeds(plan), "-Os").measured
    outside = sum(t.nbytes for t in (*plan.inputs.values(), *plan.outputs.values()))
    least = plan.arena_bytes + plan.state_bytes + outside * ("io" in options)
    assert least <= measured.static_bytes < least + 256
    assert len(measured.results) == (3 if plan.state_bytes else 1)


def test_a_wrong_output_is_refused(monkeypatch):
    need_emulator("cortex-m4")
    plan = planner.compile(model_path("micro_speech"), target="c", cpu="cortex-m4")
    run = board.Runtime.run
    monkeypatch.setattr(
        board.Runtime, "run", lambda *given: {n: a ^ 1 for n, a in run(*given).items()}
    )
    with pytest.raises(VerificationError, match=r"cortex-m4 gives a wrong .*element \[0, 0\]"):
        board.run_on_board(plan, planner.seeded_feeds(plan))


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("__builtin_trap();", VerificationError, "took a fault"),
        ("static char a[8]; char *volatile p = a; p[8] = 1;", VerificationError, "outside its"),
        ("static volatile char a[5 << 20]; a[0] = a[1];", LimitError, "4.00 MiB of RAM"),
    ],
)
def test_firmware_that_fails_says_why(body, error, message):
    with pytest.raises(error, match=message):
        need_emulator("cortex-m4").run({"main.c": f"int main(void) {{ {body} return 0; }}"})


def test_missing_tools_are_named_with_their_packages(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    result = command("run", str(model_path("micro_speech")), "--target", "c", "--cpu", "rv32imac")
    assert result.status != 0
    assert "riscv64-unknown-elf-gcc and qemu-system-riscv32" in result.err
    assert "apt install gcc-riscv64-unknown-elf" in result.err


@pytest.mark.slow
def test_the_example_gives_the_output_of_tflm(tmp_path):
    need_emulator("cortex-m4"), need_program("make")
    folder, runs = tmp_path / "example", random_inputs("kws")
    shutil.copytree(ROOT / "examples" / "cortex_m", folder)
    plan = planner.compile(model_path("kws"), target="c", cpu="cortex-m4", budget="min")
    planner.export(plan, folder / "model")
    (folder / "input.bin").write_bytes(runs[0][0].tobytes())
    make = ["make", "run", f"BOARD={ROOT}/planner/targets/c/firmware/board"]
    done = subprocess.run(make, cwd=folder, capture_output=True, text=True, timeout=300)
    printed = done.stdout + done.stderr
    assert done.returncode == 0 and "warning:" not in printed.replace("warning: nic", ""), printed
    assert (folder / "output.bin").read_bytes() == run_tflm("kws", runs)[0][0].tobytes()
    assert f"statics {plan.arena_bytes}\n" in printed


@pytest.mark.slow
def test_the_camera_example_converts_rows_as_the_model_asks_for_them(tmp_path):
    need_emulator("cortex-m4"), need_program("make")
    for name in ("cortex_m", "camera"):
        shutil.copytree(ROOT / "examples" / name, tmp_path / name)
    folder = tmp_path / "camera"
    plan = planner.compile(model_path("vww"), target="c", cpu="cortex-m4", io="stream")
    planner.export(plan, folder / "model")
    rows, columns = np.mgrid[:96, :96]
    red, green, blue = rows // 3, (rows + columns) // 3, columns * rows % 32
    (folder / "frame.rgb565").write_bytes((red << 11 | green << 5 | blue).astype("<u2").tobytes())
    make = ["make", "run", f"BOARD={ROOT}/planner/targets/c/firmware/board"]
    done = subprocess.run(make, cwd=folder, capture_output=True, text=True, timeout=300)
    printed = done.stdout + done.stderr
    assert done.returncode == 0 and "warning:" not in printed.replace("warning: nic", ""), printed
    colours = (red << 3 | red >> 2, green << 2 | green >> 4, blue << 3 | blue >> 2)
    image = (np.stack(colours, axis=-1)[None] - 128).astype(np.int8)
    assert (folder / "output.bin").read_bytes() == run_tflm("vww", [[image]])[0][0].tobytes()
    assert f"statics {plan.arena_bytes}\n" in printed and plan.arena_bytes < image.nbytes / 2
