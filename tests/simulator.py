"""Running ibway-sim from the suites."""
import json
import subprocess

from project import BUILD


def sim(*arguments, build=BUILD, **options):
    return subprocess.run([build / "sim" / "ibway-sim", *map(str, arguments)],
                          capture_output=True, text=True, **options)


def run_json(*arguments, build=BUILD):
    """The results of scenarios that must pass, one object each."""
    result = sim("run", "--json", *arguments, build=build)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]
