"""The cached build behind the runtime."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import planner
from planner.targets.c.build import Compiler
from planner.targets.c.generate import host_files
from planner.targets.c.sources import library_files
from tests.support.graphs import graph
from tests.support.needs import ROOT

FILES = {"a.c": '#include "a.h"\nint answer(void) { return N; }\n', "a.h": "#define N 42\n"}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PLANNER_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def negation():
    return planner.compile(graph("x: int32[2]", "y = Neg(x)\nreturn y"), target="c")


def run(plan):
    return planner.Runtime(plan).run({"x": np.int32([1, -2])})["y"].tolist()


def use_script(monkeypatch, folder, line):
    """A compiler that runs this line of shell first."""
    script = folder / "compiler"
    script.write_text(f'#!/bin/sh\n{line}\nexec {shutil.which("cc")} "$@"\n')
    script.chmod(0o700)
    monkeypatch.setenv("CC", str(script))


def test_a_missing_compiler_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    plan = negation()
    planner.export(plan, tmp_path)
    with pytest.raises(planner.MissingToolError, match="apt install gcc"):
        run(plan)


@pytest.mark.parametrize(("flags", "problem"), [("-fno-such", "no-such"), ("'", "quotes")])
def test_bad_flags_are_named(flags, problem, monkeypatch):
    monkeypatch.setenv("PLANNER_CFLAGS", flags)
    with pytest.raises(planner.PlannerError, match=problem):
        run(negation())


def test_a_cache_that_cannot_be_written_is_named(cache):
    cache.write_text("a file")
    with pytest.raises(planner.InputError, match="Set PLANNER_CACHE"):
        run(negation())


def test_a_second_build_compiles_nothing(cache, monkeypatch, tmp_path):
    use_script(monkeypatch, tmp_path, f'echo "$@" >> {tmp_path}/log')
    assert run(negation()) == [-1, 2]
    log = (tmp_path / "log").read_text()
    assert "-O3 -march=native" in log
    assert run(negation()) == [-1, 2]
    assert (tmp_path / "log").read_text() == log


def test_flags_and_headers_are_part_of_the_key(cache):
    builds = [("-O0", FILES), ("-O1", FILES), ("-O0", {**FILES, "a.h": "#define N 43\n"})]
    made = [Compiler.find(flags).link(files, ["-shared"]) for flags, files in builds]
    assert len({path.read_bytes() for path in made}) == 3


@pytest.mark.parametrize("output", ["object", "linked"])
def test_an_interrupted_build_leaves_nothing_bad(output, cache, monkeypatch, tmp_path):
    once = f"[ ! -e {tmp_path}/done ] && touch {tmp_path}/done"
    dies = f"{once} && echo half > {output} && kill -9 $$"
    use_script(monkeypatch, tmp_path, f'case "$*" in *"-o {output}") {dies};; esac')
    with pytest.raises(planner.MissingToolError, match="failed"):
        run(negation())
    assert run(negation()) == [-1, 2]


def test_concurrent_builds_agree(cache):
    with ThreadPoolExecutor(4) as pool:
        made = set(pool.map(lambda _: Compiler.find().link(FILES, ["-shared"]), range(4)))
    assert len(made) == 1
    assert sorted(path.suffix for path in cache.iterdir()) == [".bin", ".o"]


def test_weights_bypass_the_compiler_on_the_host():
    builder = planner.Builder()
    product = builder.matmul(builder.input("x", (1, 1024)), np.ones((1024, 1024), np.float32))
    files, weights = host_files(planner.compile(builder.build(product), target="c").memory)
    assert sum(map(len, files.values())) < 100_000
    assert 4 << 20 <= weights.nbytes < (4 << 20) + 1024


def test_any_kernels_can_serve_one_model(tmp_path):
    """Its tables include all their headers, so no two may declare one name."""
    kernels = sorted(each.stem for each in (ROOT / "planner/targets/c/library").glob("*.c"))
    for name, text in library_files("m", kernels).items():
        (tmp_path / name).write_text(text)
    (tmp_path / "all.c").write_text("".join(f'#include "m_kernel_{k}.h"\n' for k in kernels))
    assert not Compiler.find().run(["-fsyntax-only", "all.c"], tmp_path)
