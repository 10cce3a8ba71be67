"""A fixed range of seeds passes and reaches every probe, and the search catches planted bugs."""
import json
import subprocess

import pytest

from project import BUILD, SANITIZED
from search.planted_bugs import BUGS, build_with, hunt
from simulator import run_json, sim


def test_seeds_pass_and_hit_every_probe(tmp_path):
    result = sim("search", "--seeds", "1-8000", "--probes", "--out", tmp_path)
    found = "".join(path.read_text() for path in tmp_path.iterdir())
    assert result.returncode == 0, result.stdout + result.stderr + found
    assert "never hit" not in result.stdout


def test_seeds_pass_under_the_sanitizers(tmp_path):
    result = sim("search", "--seeds", "8001-8400", "--out", tmp_path, build=SANITIZED)
    assert result.returncode == 0, result.stdout + result.stderr


def test_seeds_pass_when_restarts_keep_the_cache(tmp_path):
    paths = []
    for seed in range(1, 601):
        text = sim("search", "--seeds", seed, "--print").stdout
        if "daemon restart" in text:
            paths.append(tmp_path / f"{seed}.scn")
            paths[-1].write_text(text.replace("daemon restart", "daemon upgrade"))
    result = sim("run", *paths)
    assert len(paths) > 20 and result.returncode == 0, result.stdout[-3000:] + result.stderr


def test_ranges_are_independent():
    def hits(seeds, jobs):
        lines = sim("search", "--seeds", seeds, "--jobs", jobs, "--probes").stdout.splitlines()
        return [int(line.split()[0]) for line in lines[:-1]]

    whole = hits("1-40", 3)
    assert sum(whole) > 0
    assert whole == [a + b for a, b in zip(hits("1-15", 1), hits("16-40", 2))]


def test_seed_is_an_ordinary_scenario_with_one_digest(tmp_path):
    paths = []
    for seed in range(1, 31):
        text = sim("search", "--seeds", seed, "--print").stdout
        assert text == sim("search", "--seeds", seed, "--print", build=SANITIZED).stdout
        paths.append(tmp_path / f"{seed}.scn")
        paths[-1].write_text(text)
    assert run_json(*paths, build=BUILD) == run_json(*paths, build=SANITIZED)


@pytest.mark.parametrize("arguments", [
    [], ["--seeds", "9-1"], ["--seeds", "x"], ["--seeds", "1", "--jobs", "-1"],
    ["--seeds", "1", "--out", "/dev/null/failures"]])
def test_bad_usage(arguments):
    assert sim("search", *arguments).returncode == 2


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.name)
def test_planted_bug_is_caught_and_shrunk(bug, tmp_path):
    program = build_with(bug, tmp_path)
    result, found = hunt(program, tmp_path)
    assert result.returncode == 1 and found, result.stdout

    replay = subprocess.run([program, "run", "--json", found], capture_output=True, text=True)
    rule = "crash" if replay.returncode < 0 else json.loads(replay.stdout)["failures"][0]["rule"]
    assert replay.returncode != 0 and rule in bug.rules.split(), found.read_text()
    assert len(found.read_text().splitlines()) <= 20
    assert sim("run", found).returncode == 0, "the scenario fails without the bug too"
