"""Shows whether two builds of the simulator behave alike, as they must after a pure refactoring.

    python3 tests/digests.py OLD/sim/ibway-sim NEW/sim/ibway-sim

It runs every scenario and the first 2,000 seeds of the search with both, and lists those whose
digests differ. With one program it prints the digests. A file of such output may stand for OLD.
"""
import json
import os
import pathlib
import subprocess
import sys
import tempfile

ROOT = pathlib.Path(__file__).resolve().parent.parent
SEEDS = range(1, 2001)


def digest(program, scenario):
    result = subprocess.run([program, "run", "--json", scenario], stdout=subprocess.PIPE,
                            timeout=300)
    return json.loads(result.stdout)["digest"] if result.stdout else "none"


def digests(program):
    if not os.access(program, os.X_OK):
        return dict(line.split() for line in pathlib.Path(program).read_text().splitlines())
    found = {str(path.relative_to(ROOT)): digest(program, path)
             for path in sorted(ROOT.glob("scenarios/**/*.scn"))}
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "seed.scn")
        for seed in SEEDS:
            path.write_bytes(subprocess.check_output(
                [program, "search", "--seeds", str(seed), "--print"]))
            found[f"seed-{seed}"] = digest(program, path)
    return found


def main(programs):
    if len(programs) not in (1, 2):
        sys.exit(__doc__)
    old, *new = map(digests, programs)
    if not new:
        print("\n".join(f"{name} {digest}" for name, digest in old.items()))
        return 0
    differing = [name for name in old if old[name] != new[0].get(name)]
    print("\n".join([*differing, f"{len(differing)} of {len(old)} digests differ"]))
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
