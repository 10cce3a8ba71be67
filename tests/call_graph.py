"""Which source file uses which, read from the symbols of the built objects.

Run it to list the call cycles and the calls that go up the layers:

    python3 tests/call_graph.py BUILD [FOLDER...]
"""
import collections
import itertools
import json
import os
import pathlib
import subprocess
import sys

# The most files that one cycle may span, by top-level folder.
LONGEST_CYCLE = {"engine": 2, "hw": 4, "sim": 4}
# It defines functions of the C library, and nothing is linked against it.
PRELOAD = "sim/live/preload/"

# Each top-level folder's layers, lowest first. A file may use its own folder and the layers below
# it, but no other folder of its layer. A folder that is not named belongs with its parent.
LAYERS = {
    "engine": ["base", "wire config", "cache", "query", "resolver", "record", "driver cm",
               "connect"],
    "hw": ["loop", "rdma host", "driver provider connect", "daemon", "ctl", "check"],
    "sim": [".", "topology", "policy", "fabric", "scenario changes", "record",
            "report check connect", "run", "search live", "cli"],
}


def sources_of_objects(build):
    entries = json.loads((build / "compile_commands.json").read_text())
    root = json.loads((build / "meson-info/meson-info.json").read_text())["directories"]["source"]
    sources = {entry["output"]: os.path.relpath((build / entry["file"]).resolve(), root)
               for entry in entries}
    return {output: source for output, source in sources.items()
            if top_of(source) in LONGEST_CYCLE and top_of(output) != "tests"}


def top_of(source):
    return source.split("/")[0]


def read_calls(build):
    """Maps (user, definer) to the functions and variables that the one takes from the other."""
    sources = sources_of_objects(build)
    listing = subprocess.run(["nm", "--extern-only", "--portability", "--print-file-name",
                              *sources], cwd=build, check=True, stdout=subprocess.PIPE, text=True)
    definers, uses = collections.defaultdict(set), set()
    for line in listing.stdout.splitlines():
        output, symbol, kind = line.split()[:3]
        if kind in "Uw":
            uses.add((sources[output[:-1]], symbol))
        else:
            definers[symbol].add(sources[output[:-1]])

    calls = collections.defaultdict(set)
    for user, symbol in uses:
        # Separate programs may define the same name, and the linker gives each the nearest.
        linked = [name for name in definers[symbol] if top_of(name) in (top_of(user), "engine")
                  and (user.startswith(PRELOAD) or not name.startswith(PRELOAD))]
        if linked:
            nearest = max(sorted(linked), key=lambda name: len(os.path.commonpath([name, user])))
            calls[user, nearest].add(symbol)
    return calls


def cycles(calls):
    """The sets of two or more files in which each reaches every other."""
    reach = collections.defaultdict(set)
    for user, definer in calls:
        reach[user].add(definer)
    for middle, start in itertools.product(list(reach), repeat=2):
        if middle in reach[start]:
            reach[start] |= reach[middle]
    groups = {frozenset(other for other in reached if start in reach.get(other, ()))
              for start, reached in reach.items()}
    return sorted(sorted(group) for group in groups if len(group) > 1)


def describe(calls, user, definer):
    return f"{user} -> {definer}: {', '.join(sorted(calls[user, definer]))}"


def long_cycles(calls):
    return [f"a cycle of {len(group)} files:\n" + "\n".join(
                "    " + describe(calls, *pair)
                for pair in itertools.product(group, repeat=2) if pair in calls)
            for group in cycles(calls) if len(group) > LONGEST_CYCLE[top_of(group[0])]]


def layer_of(source, layers):
    """The height and the name of the source's folder, or None. "." is the top-level folder."""
    heights = {name: height for height, names in enumerate(layers.get(top_of(source), []))
               for name in names.split()}
    folder = pathlib.PurePath(source).relative_to(top_of(source)).parent
    names = [str(name) for name in [folder, *list(folder.parents)[:-1]] if str(name) in heights]
    return (heights[names[0]], names[0]) if names else None


def upward_calls(calls, layers=LAYERS):
    files = {name for pair in calls for name in pair if top_of(name) in layers}
    faults = [f"{name} is in no layer: add its folder to LAYERS in tests/call_graph.py"
              for name in sorted(files) if not layer_of(name, layers)]
    for user, definer in sorted(calls):
        upper, lower = layer_of(user, layers), layer_of(definer, layers)
        if upper and lower and top_of(user) == top_of(definer) and upper != lower and \
                upper[0] <= lower[0]:
            faults.append("a call that does not go down: " + describe(calls, user, definer))
    return faults


def main(build, *folders):
    calls = read_calls(pathlib.Path(build))
    faults = [fault for fault in long_cycles(calls) + upward_calls(calls)
              if not folders or any(folder in fault for folder in folders)]
    print("\n".join(faults) or "No long cycle, and every call goes down.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
