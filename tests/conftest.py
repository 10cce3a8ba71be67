"""Makes the modules beside this file, such as `project`, importable from every suite."""
import pathlib
import sys

sys.path.insert(0, str(pathlib.Path(__file__).parent))
