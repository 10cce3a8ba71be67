"""Compiles the code in ibway-connect(3)."""
import re
import subprocess

from project import BUILD, ROOT

PAGE = (ROOT / "docs" / "man" / "ibway-connect.3.scd").read_text()
LIBRARY = BUILD / "hw" / "connect"


def code_under(heading):
    code = re.search(rf"^#+ {heading}\n.*?```\n(.*?)```", PAGE, re.M | re.S)[1]
    return code.replace("\\\\", "\\")


def compile_code(code, *flags):
    subprocess.run(["cc", "-Wall", "-Wextra", "-Wno-missing-field-initializers", "-Werror",
                    f"-I{ROOT}/include", "-xc", "-", *flags], input=code, text=True, check=True)


def build_server(program):
    compile_code(code_under("A server"), "-o", program, f"-L{LIBRARY}", f"-Wl,-rpath,{LIBRARY}",
                 "-l:libibway-connect.so", "-libverbs")
