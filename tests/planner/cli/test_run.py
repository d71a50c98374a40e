import io
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.lib import format as npy

from tests.support.runs import command
from tests.support.runtime_cases import X, chain, compiled


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chain().save("chain.plan")
    np.savez("in.npz", x=X)


def test_outputs_and_kept_tensors_are_saved():
    result = command(
        *["run", "chain.plan", "-i", "in.npz", "-o", "out.npz", "--keep", "square", "--check"]
    )
    assert result.status == 0
    assert "float32[4]  0 2 6 12" in result.out
    assert "passed: 2 tensor(s)" in result.out
    with np.load("out.npz") as saved:
        assert {k: v.tolist() for k, v in saved.items()} == {
            "y": [0, 2, 6, 12],
            "square": [1, 4, 9, 16],
        }


def test_seeded_runs_give_the_same_file():
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        assert command("run", "chain.plan", "-o", name, "--seed", seed).status == 0
    assert Path("a").read_bytes() == Path("b").read_bytes() != Path("c").read_bytes()


def test_strings_narrow_floats_and_awkward_names_need_no_pickle():
    body = 'file = Identity(s)\n"a/b:0" = Neg(h)\nreturn file, "a/b:0"'
    compiled("s: string[2], h: bfloat16[4]", body).save("odd.plan")
    np.savez("in.npz", s=["é", ""], h=X.astype(ml_dtypes.bfloat16))
    assert command(*["run", "odd.plan", "-i", "in.npz", "-o", "out.npz"]).status == 0
    with np.load("out.npz") as saved:
        assert saved["file"].tolist() == ["é", ""]
        assert saved["a/b:0"].view(ml_dtypes.bfloat16).tolist() == [-1, -2, -3, -4]


def claiming_a_terabyte(path):
    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (2**38,)})
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.npy", header.getvalue())


@pytest.mark.parametrize(
    ("write", "problem"),
    [
        (lambda path: path.unlink(), "cannot read"),
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_bytes(path.read_bytes()[:100]), "as an .npz file"),
        (lambda path: path.write_text("1,2,3,4"), "as an .npz file"),
        (lambda path: np.savez(path, X), "no input named 'arr_0'"),
        (lambda path: np.savez(path, x=X[:2]), "shape [2]"),
        (lambda path: np.savez(path, x=X.astype(float)), "float64"),
        (lambda path: np.savez(path, x=X.astype(object)), "no objects"),
        (claiming_a_terabyte, "doesn't fit float32[4]"),
    ],
)
def test_bad_inputs_are_refused_and_the_old_output_stays(write, problem):
    write(Path("in.npz"))
    Path("out.npz").write_text("old")
    result = command(*["run", "chain.plan", "-i", "in.npz", "-o", "out.npz"])
    assert (result.status, result.out) == (2, "")
    assert problem in result.err
    assert Path("out.npz").read_text() == "old"


@pytest.mark.parametrize("output", ["chain.plan", "in.npz", "missing/out.npz"])
def test_an_unusable_output_is_refused(output):
    assert command("run", "chain.plan", "-i", "in.npz", "-o", output).status == 2
    assert command("run", "chain.plan", "-i", "in.npz").status == 0
