import subprocess
from pathlib import Path

import pytest

from tests.support.needs import ROOT, need_program

NATIVE = ROOT / "passes" / "placement" / "native"
ROUNDS = 1500


@pytest.mark.slow
def test_each_algorithm_is_sound_and_complete_under_sanitizers(tmp_path):
    sources = [path for path in sorted(NATIVE.glob("*.cpp")) if path.name != "module.cpp"]
    sources.append(Path(__file__).with_name("native_check.cpp"))
    # One translation unit compiles several times faster than many.
    (tmp_path / "all.cpp").write_text("".join(f'#include "{path}"\n' for path in sources))
    flags = ["-std=c++17", "-Og", "-D_GLIBCXX_ASSERTIONS", f"-I{NATIVE}"]
    flags += ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    subprocess.run(
        [need_program("c++"), *flags, "all.cpp", "-o", "check"], cwd=tmp_path, check=True
    )

    result = subprocess.run([tmp_path / "check", str(ROUNDS)], capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    decided, above_bound, plain_above_bound = map(int, result.stdout.split())
    assert decided > 0.97 * ROUNDS
    assert above_bound > 0.25 * ROUNDS
    assert plain_above_bound > 0
