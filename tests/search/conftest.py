"""Makes the modules here importable, as they are for the scripts that are run by hand."""
import pathlib
import sys

sys.path.insert(0, str(pathlib.Path(__file__).parent))
