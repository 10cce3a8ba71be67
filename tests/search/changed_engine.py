"""Builds programs from a changed copy of one file of the engine, and the build's other objects."""
import functools
import itertools
import json
import pathlib
import shlex
import subprocess

ROOT = pathlib.Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "gcc"


@functools.cache
def output_of(*command):
    return subprocess.run(command, cwd=BUILD, check=True, capture_output=True, text=True).stdout


@functools.cache
def compile_commands():
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    return {(BUILD / entry["file"]).resolve(): entry for entry in entries
            if entry["output"].startswith("engine/")}


def build_engine(source, text, folder):
    """Builds folder/libibway.a with `text` in place of `source`. False if it does not compile."""
    entry = compile_commands()[source]
    words = shlex.split(entry["command"])
    flags = [word for word in words if word.startswith(("-I", "-isystem", "-D", "-std"))]
    compiler = itertools.takewhile(lambda word: not word.startswith("-"), words)
    changed = folder / pathlib.Path(entry["output"]).name
    (folder / "changed.c").write_text(text)
    if subprocess.run([*compiler, *flags, "-w", "-c", folder / "changed.c", "-o", changed],
                      cwd=BUILD).returncode:
        return False

    objects = folder / "objects.a"
    members = output_of("ar", "t", "engine/libibway-objects.a").split()
    members[members.index(entry["output"])] = changed
    subprocess.run(["ar", "rcT", objects, *(BUILD / member for member in members)], check=True)
    subprocess.run([ROOT / "engine" / "hide-private-symbols", objects, folder / "libibway.a"],
                   check=True)
    return True


def link(target, folder, *flags):
    """Links one of the build's programs with the engine in `folder`, and returns it."""
    program = folder / pathlib.Path(target).name
    swapped = {target: program, "engine/libibway.a": folder / "libibway.a",
               "engine/libibway-objects.a": folder / "objects.a"}
    words = shlex.split(output_of("ninja", "-t", "commands", "-s", target))
    subprocess.run([*(swapped.get(word, word) for word in words), "-Wl,--strip-debug", *flags],
                   cwd=BUILD, check=True)
    return program
