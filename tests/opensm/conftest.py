"""Makes the modules here, and the live fabric's harness, importable."""
import pathlib
import sys

HERE = pathlib.Path(__file__).parent
sys.path[:0] = [str(HERE), str(HERE.parent / "live")]
