"""What a run shows of its connections: in JSON, the trace, the report and the pcap."""
import json
import re
import shutil
import subprocess

import pytest

from project import BUILD, cannot_run

SIM = BUILD / "sim" / "ibway-sim"
KINDS = ["req", "mra", "rej", "rep", "rtu", "dreq", "drep", "sidr-req", "sidr-rep", "lap", "apr"]
EVERY_MESSAGE = """
fabric fat-tree hosts=2
1s   node2 listen 0x1234 after=200ms
+0s  node1 connect node2 service=0x1234 alternate as link
+1s  node1 connect node2 service=9 as refused
+0s  node1 locate node2 service=0x1234 as where
+1s  cm reroute link
+1s  disconnect link
+1s  cm expect connected == 0
"""


@pytest.fixture
def run(tmp_path):
    def run(text, *flags):
        (tmp_path / "it.scn").write_text(text)
        return subprocess.run([SIM, "run", "it.scn", *flags], cwd=tmp_path, capture_output=True,
                              text=True)
    return run


def test_a_label_is_reported_like_a_lookups(run):
    result = json.loads(run(EVERY_MESSAGE, "--json").stdout)
    link, refused = (result["labels"][name]["results"][0] for name in ("link", "refused"))
    assert result["passed"] and result["virtual_ns"] == 5 * 10**9
    assert (link["status"], link["slid"], link["dlid"]) == ("ok", 1, 2)
    assert 200 * 10**6 < link["ns"] < 201 * 10**6
    assert refused["status"] == "rejected"


def test_a_run_lasts_until_its_connects_are_settled(run):
    result = json.loads(run("fabric fat-tree hosts=2\n1s node2 listen 7 after=1h\n"
                            "+0s node1 connect node2 service=7 as link\n", "--json").stdout)
    assert result["passed"] and result["labels"]["link"]["results"][0]["status"] == "timeout"


def test_the_trace_and_the_report_show_every_message(run, tmp_path):
    trace = run(EVERY_MESSAGE, "--trace", "-", "--report", "it.html").stdout
    report = (tmp_path / "it.html").read_text()
    for kind in KINDS:
        assert f"sends cm-{kind} (" in trace and f"<td>cm-{kind}<td>" in report
    assert "reason 8: nothing listens on that service ID" in trace
    assert "connection with node2, service 0x1234: established" in trace


def test_tshark_decodes_our_messages(run, tmp_path):
    if not shutil.which("tshark"):
        cannot_run("tshark is not installed")
    assert run(EVERY_MESSAGE, "--pcap", "it.pcap").returncode == 0
    packets = json.loads(subprocess.check_output(
        ["tshark", "-r", tmp_path / "it.pcap", "-Y", "infiniband.mad.mgmtclass == 7", "-T", "json",
         "-e", "_ws.malformed", "-e", "infiniband.mad.attributeid",
         *(word for field in """
             req req.serviceid req.localqpn req.startpsn req.pkey req.pppmtu req.maxcmretr
             req.prim_locallid req.prim_remotelid req.prim_localacktout req.alt_remotelid req.alt_sl
             rep rep.remotecommid rep.localqpn rep.rnrretrcount rtu.localcommid rtu.remotecommid
             rej.reason dreq.localcommid drsp.localcommid""".split()
           for word in ("-e", f"infiniband.cm.{field}"))], stderr=subprocess.DEVNULL))
    seen, attributes = {}, set()
    for packet in reversed(packets):
        fields = packet["_source"]["layers"]
        assert "_ws.malformed" not in fields
        attributes.add(int(fields["infiniband.mad.attributeid"][0], 0))
        seen.update({name.removeprefix("infiniband.cm."): int(values[0], 0)
                     for name, values in fields.items()})
    assert attributes == set(range(0x10, 0x1b))
    expected = {
        "req.serviceid": 0x1234, "req.localqpn": 0x10000, "req.pkey": 0xffff, "req.maxcmretr": 15,
        "req.prim_locallid": 1, "req.prim_remotelid": 2, "req.prim_localacktout": 19,
        "req.alt_remotelid": 2, "req.alt_sl": 15, "rep.localqpn": 0x10000, "rep.rnrretrcount": 7,
        "rej.reason": 8, "rep.remotecommid": seen["req"], "rtu.localcommid": seen["req"],
        "rtu.remotecommid": seen["rep"], "dreq.localcommid": seen["req"],
        "drsp.localcommid": seen["rep"]}
    assert {name: seen[name] for name in expected} == expected


def test_a_false_expectation_gives_its_line_and_both_values(run):
    result = run(EVERY_MESSAGE.replace("connected == 0", "connected == 5"))
    assert result.returncode == 1
    assert "it.scn:9: expected connected == 5, but it is 0" in result.stderr


@pytest.mark.parametrize("line, words", [
    ("node1 connect node2 as x", "service"),
    ("node1 listen 7 aftr=1s", "did you mean 'after"),
    ("node1 listen 7 after=1", "unit"),
    ("node1 locate node2 service=7 peer as x", "peer"),
    ("disconnect nothing", "nothing"),
    ("disconnect looked", "not that of a connect"),
    ("cm delay cm-rtv 1s", "did you mean 'cm-rtu'"),
    ("cm expect conected == 1", "did you mean 'connected'"),
    ("node1 listen 0x1234", "already listens")])
def test_bad_statements_name_their_line(run, line, words):
    result = run("fabric fat-tree hosts=2\n0s node1 resolve node2 as looked\n"
                 f"0s node1 listen 0x1200 mask=0xff00\n1s {line}\n")
    assert result.returncode == 2
    assert re.match(rf"it.scn:4: .*{words}", result.stderr), result.stderr
