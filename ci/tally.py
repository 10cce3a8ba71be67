"""Sums the suites' JUnit files into the last line of ci/test: tally.py DIR [FAILED_SUITE...]."""
import collections
import pathlib
import sys
import xml.etree.ElementTree as ElementTree


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    return "passed" if case.find("skipped") is None else "skipped"


def main(folder: str, failed_suites: list[str]) -> int:
    counts = collections.Counter(
        outcome(case)
        for path in pathlib.Path(folder).glob("*.xml")
        for case in ElementTree.parse(path).iter("testcase"))
    # A suite that crashed wrote no results, and must still count.
    failed = max(counts["failed"], len(failed_suites))
    if failed_suites:
        print("Suites that failed:", " ".join(failed_suites))
    if counts["skipped"]:
        print(f"{counts['skipped']} skipped, for the reasons above")
    print(f"{counts['passed']} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
