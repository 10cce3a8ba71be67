"""Measures the tests by blind one-line changes to the resolver. Build build/gcc first.

    python3 tests/search/mutants.py [FIRST-LAST] [--seed N]

Every comparison, logical operator and call statement of the resolver's files gives one mutant.
They are shuffled, and those of the range (by default 1-200) are each built and tested until
something fails. Read the survivors: each is a missing test or dead code, or is harmless.
"""
import argparse
import collections
import functools
import pathlib
import random
import re
import resource
import subprocess
import sys
import tempfile

from changed_engine import BUILD, ROOT, build_engine, link

FOLDERS = ["cache", "query", "resolver"]
FLIPS = {"==": "!=", "!=": "==", "<": ">=", "<=": ">", ">": "<=", ">=": "<", "&&": "||", "||": "&&"}
OPERATOR = re.compile(r"(?<= )(==|!=|<=|>=|<|>|&&|\|\|)(?= |$)")
CALL = re.compile(r" +(?!return|if|for|while|switch|g_auto)\w+\(.*\);$")
UNFINISHED = re.compile(r".*[=,?:&|+(]$")
COMMENT = re.compile(r"\s*(/\*|\*|#)")
SCENARIOS = sorted(path for path in ROOT.glob("scenarios/**/*.scn")
                   if path.parent.name not in ("scale", "what-if")
                   and path.stem != "all-to-all-with-loss")
# The simulator is linked with LeakSanitizer, as it is for the suites.
ENVIRONMENT = {"G_SLICE": "always-malloc", "LSAN_OPTIONS": "hard_rss_limit_mb=4096"}
QUICK_S = 0.05


def is_continued(line):
    return UNFINISHED.match(line) and not line.lstrip().startswith(("case ", "default:"))


def changes_of(line, previous):
    if COMMENT.match(line) or "assert" in line.lower():
        return
    for match in OPERATOR.finditer(line):
        yield line[:match.start()] + FLIPS[match[0]] + line[match.end():]
    if CALL.match(line) and line.count("(") == line.count(")") and not is_continued(previous):
        yield ";"


def all_mutants():
    for folder in FOLDERS:
        for source in sorted((ROOT / "engine" / folder).glob("*.c")):
            lines = source.read_text().split("\n")
            for index, line in enumerate(lines):
                yield from ((source, index, new) for new in changes_of(line, lines[index - 1]))


def fails(*command):
    def limit():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (40, 40))
    return subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                          env=ENVIRONMENT, preexec_fn=limit).returncode != 0


@functools.cache
def is_quick(scenario):
    began = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    fails(BUILD / "sim/ibway-sim", "run", scenario)
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - began < QUICK_S


def any_fails(simulator, scenarios, at_once):
    return any(fails(simulator, "run", *scenarios[at:at + at_once])
               for at in range(0, len(scenarios), at_once))


def caught_by(folder):
    """The first kind of test that fails, the cheapest being tried first."""
    simulator = link("sim/ibway-sim", folder, "-fsanitize=leak")
    if any_fails(simulator, list(filter(is_quick, SCENARIOS)), 25):
        return "scenarios"
    if fails(link("tests/unit/unit-tests", folder), "--gtest_fail_fast"):
        return "unit tests"
    if any_fails(simulator, [path for path in SCENARIOS if not is_quick(path)], 1):
        return "scenarios"
    if fails(simulator, "search", "--seeds", "1-2000", "--jobs", "1", "--max-failures", "1",
             "--probes", "--out", folder):
        return "search"
    return None


def outcome(source, lines):
    with tempfile.TemporaryDirectory() as name:
        if not build_engine(source, "\n".join(lines), pathlib.Path(name)):
            return "not compiled"
        return caught_by(pathlib.Path(name)) or "SURVIVED"


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("range", nargs="?", default="1-200")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    first, last = map(int, arguments.range.split("-"))
    mutants, counts = list(all_mutants()), collections.Counter()
    random.Random(arguments.seed).shuffle(mutants)
    if outcome(mutants[0][0], mutants[0][0].read_text().split("\n")) != "SURVIVED":
        sys.exit("the tests fail with no mutant")

    for number, (source, index, changed) in enumerate(mutants[first - 1:last], first):
        lines = source.read_text().split("\n")
        result = outcome(source, [*lines[:index], changed, *lines[index + 1:]])
        counts[result] += 1
        print(f"{number} {result}: {source.relative_to(ROOT)}:{index + 1}", flush=True)
        if result == "SURVIVED":
            print(f"    - {lines[index].strip()}\n    + {changed.strip()}", flush=True)

    built = counts.total() - counts["not compiled"]
    caught = built - counts["SURVIVED"]
    print(f"{caught} of {built} caught, of {len(mutants)} possible: {dict(counts)}")
    return 0 if caught >= 0.9 * built else 1


if __name__ == "__main__":
    sys.exit(main())
