import errno
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

import planner
from planner.formats.files import atomic_writer, write_atomically
from planner.formats.sizes import parse_size
from tests.support.needs import ROOT
from tests.support.onnx_graphs import parsed


@pytest.mark.parametrize(
    ("failure", "raised"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt),
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), planner.InputError),
    ],
)
def test_a_failed_write_leaves_the_previous_file_and_nothing_else(tmp_path, failure, raised):
    path = tmp_path / "a.plan"
    path.write_text("before")
    with pytest.raises(raised), atomic_writer(path) as file:
        file.write(b"half")
        raise failure
    assert path.read_text() == "before" and list(tmp_path.iterdir()) == [path]


def test_a_killed_write_leaves_the_previous_file(tmp_path):
    path = tmp_path / "a.plan"
    path.write_text("before")
    code = f"""import os
from planner.formats.files import atomic_writer
with atomic_writer({str(path)!r}) as file:
    file.write(bytes(1 << 20)); file.flush(); os.kill(os.getpid(), 9)"""
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == -9
    assert path.read_text() == "before"


def test_a_write_goes_through_a_link(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    write_atomically(tmp_path / "link", "text")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").read_text() == "text"


@pytest.mark.parametrize(
    ("text", "nbytes"),
    [("4096", 4096), ("256KiB", 262144), ("1.5 MB", 1500000), ("64k", 65536), ("2 gib", 2 << 30)],
)
def test_sizes(text, nbytes):
    assert parse_size(text) == nbytes


@pytest.mark.parametrize("text", ["", "-1", "1.5", "12 parsecs", "1,5MB"])
def test_what_is_not_a_size(text):
    with pytest.raises(planner.InputError, match="not a size"):
        parse_size(text)


@pytest.mark.parametrize("path", [None, 3, b"a.plan", "", "a\0b"])
def test_what_is_not_a_path(path):
    for use in (planner.load, lambda path: write_atomically(path, "text")):
        with pytest.raises(planner.PlannerError, match="is not a path"):
            use(path)


def test_a_name_meant_as_a_folder_is_not_made_a_file(tmp_path):
    with pytest.raises(planner.PlannerError, match="is a folder"):
        write_atomically(f"{tmp_path}/new/", "text")
    assert not list(tmp_path.iterdir())


def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "file").touch(0o600)
    write_atomically(tmp_path / "file", "text")
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("is_external", [False, True])
def test_a_plan_outlives_a_rewrite_of_its_model(tmp_path, is_external):
    model = parsed("g (float[4096] x) => (float[4096] y) { y = Add(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(4096, np.float32), "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=is_external)
    plan = planner.compile(tmp_path / "m.onnx")
    for path in tmp_path.iterdir():
        path.write_bytes(bytes(path.stat().st_size))
    assert planner.Runtime(plan).run({"x": np.ones(4096, np.float32)})["y"].min() == 2


@pytest.mark.parametrize(("size", "cause"), [(2**40 + 1, "limit"), (2**38, "ulimit -v")])
def test_a_file_too_large_to_map_is_not_blamed_on_its_path(tmp_path, size, cause):
    with (tmp_path / "huge.onnx").open("wb") as file:
        file.truncate(size)
    command = f"ulimit -v 8000000; '{sys.executable}' -m planner compile '{tmp_path}/huge.onnx'"
    done = subprocess.run(command, shell=True, capture_output=True, text=True, cwd=ROOT)
    assert cause in done.stderr and "Check the path" not in done.stderr
