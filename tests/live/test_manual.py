"""The prototypes and the examples in ibway-connect(3) are real."""
import re

from harness import wait_until
from manual import build_server, code_under, compile_code
from project import ROOT


def test_synopsis_declares_every_call_as_the_header_does():
    def calls(text):
        return set(re.findall(r"\b(ibway_agent_\w+)\(", text))
    assert calls(code_under("SYNOPSIS")) == calls((ROOT / "include/ibway/agent.h").read_text())
    compile_code(code_under("SYNOPSIS"), "-fsyntax-only")


def test_client_example_compiles():
    compile_code(code_under("A client"), "-fsyntax-only")


def test_server_example_builds_and_listens(live, tmp_path):
    build_server(tmp_path / "server")
    fabric = live("fabric fat-tree hosts=2")
    server = fabric.spawn("node2", tmp_path / "server")
    wait_until(lambda: f"listening at gid:{fabric.gid('node2')}@" in server.output())
