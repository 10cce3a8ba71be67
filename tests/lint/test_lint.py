"""The formatter, the linters and the type checker, over every file of their language."""
import os
import re
import subprocess

import pytest

import call_graph
from project import BUILD, ROOT


def all_files():
    for folder, subfolders, names in os.walk(ROOT):
        if folder == str(ROOT):
            subfolders[:] = [name for name in subfolders
                             if name != ".git" and not name.startswith(("build", "obj-"))]
        yield from (os.path.relpath(os.path.join(folder, name), ROOT) for name in names)


def ending(*suffixes):
    return sorted(name for name in all_files() if name.endswith(suffixes))


def run_by(interpreter):
    def first_line(name):
        with open(ROOT / name, "rb") as file:
            return file.readline(200)
    return [name for name in all_files() if re.match(rb"#!.*\b" + interpreter, first_line(name))]


def python_files():
    return sorted({*ending(".py"), *run_by(rb"python3")})


def check(*command):
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if result.returncode != 0:
        pytest.fail(result.stdout + result.stderr, pytrace=False)


def test_clang_format():
    check("clang-format", "--dry-run", "--Werror", *ending(".c", ".h", ".cc"))


@pytest.mark.parametrize("name", ending(".c", ".cc"))
def test_clang_tidy(name):
    check("clang-tidy", "--quiet", "-p", BUILD, "--extra-arg=-Wno-unknown-warning-option", name)


def test_shellcheck():
    check("shellcheck", "--external-sources", *{*ending(".sh"), *run_by(rb"(ba)?sh\b")})


def test_flake8():
    check("/usr/bin/python3", "-m", "flake8", *python_files())


def test_mypy():
    check("/usr/bin/python3", "-m", "mypy", "--scripts-are-modules",
          *(name for name in python_files() if not name.startswith("tests/")))


@pytest.mark.parametrize("folder, forbidden", [
    ("include", "engine|sim|hw|glib"), ("engine", "sim|hw"), ("hw", "sim"),
    ("sim", "hw")])
def test_layers_keep_apart(folder, forbidden):
    pattern = re.compile(rf'#include [<"](\.\./)*({forbidden})[/.]')
    assert [name for name in ending(".c", ".h")
            if name.startswith(folder + "/") and pattern.search((ROOT / name).read_text())] == []


def test_calls_go_down_the_layers_and_no_cycle_is_long():
    calls = call_graph.read_calls(BUILD)
    assert len(calls) > 500, "the objects were not read"
    assert "\n".join(call_graph.long_cycles(calls) + call_graph.upward_calls(calls)) == ""


def test_call_graph_sees_a_long_cycle_and_an_upward_call():
    ring = [f"engine/cache/{name}.c" for name in "abc"]
    calls = {pair: {"f"} for pair in zip(ring, ring[1:] + ring[:1])}
    assert len(call_graph.long_cycles(calls)) == 1 and not call_graph.upward_calls(calls)
    calls[ring[0], "engine/resolver/d.c"] = {"g"}
    assert len(call_graph.upward_calls(calls)) == 1
