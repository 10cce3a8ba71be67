"""Runs those of rdma-core's tests in a folder that belong to no vendor, and prints the tally."""
import json
import pathlib
import sys
import unittest

if __name__ == "__main__":
    folder = pathlib.Path(sys.argv[1])
    sys.path[:0] = [str(folder), str(folder / "tests")]
    sys.argv[1:] = ["--dev", "mlx5_0"]
    __import__("args_parser").parser.parse_args()
    names = [f"tests.{file.stem}" for file in sorted((folder / "tests").glob("test_*.py"))
             if not any(vendor in file.name for vendor in ("mlx5", "efa", "cuda"))]
    result = unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromNames(names))
    failed = [test.id() for test, _ in result.failures + result.errors]
    print(json.dumps({"ran": result.testsRun, "failed": failed, "skipped": len(result.skipped),
                      "passed": result.testsRun - len(failed) - len(result.skipped)}))
