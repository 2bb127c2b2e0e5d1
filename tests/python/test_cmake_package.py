"""`cmake --install` gives the command, and a library that another project can build against."""

import subprocess

from exporting import DEMO, ROOT

import aneroid


def run(*words):
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_cpp_example_builds_against_the_installed_package(tmp_path):
    prefix, build, fixed = tmp_path / "prefix", tmp_path / "build", tmp_path / "fixed.pte"
    run("cmake", "--install", ROOT / "build", "--prefix", prefix)
    run("cmake", "-S", ROOT / "examples/cpp", "-B", build, "-GNinja", f"-Daneroid_ROOT={prefix}")
    run("cmake", "--build", build)

    printed = run(build / "check_and_fix", DEMO, fixed)
    assert aneroid.check(DEMO, device="iphone15pro").findings[0].message in printed
    run(prefix / "bin/aneroid", "check", fixed)
