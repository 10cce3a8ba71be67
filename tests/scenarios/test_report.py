"""`run --report`, as a browser shows it, and the what-if scenarios on other people's fabrics."""
import json
import re
import shutil
import subprocess
import urllib.parse

import pytest

from project import BUILD, ROOT, cannot_run, reference
from simulator import sim

WHAT_IFS = sorted((ROOT / "scenarios" / "what-if").glob("*.scn"))
MARKUP = "<img%src=x&amp;onerror='document.title=1'>"
TWO_HOSTS = f"""Switch 4 "S"
[1] "A"[1] s=4
[2] "B"[1] s=4
Hca 1 "A" # "{MARKUP} mlx5_0"
[1] "S"[1] s=4
Hca 1 "B" # "<script> mlx5_0"
[1] "S"[2] s=4
"""
# Loads the page in a frame, and reports what the browser made of it.
INSPECTOR = """<iframe width=1040 height=1200 src="report.html" onload="
const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
const size = shape => [shape.getBBox().width, shape.getBBox().height];
const middle = shape => shape.getBBox().y + shape.getBBox().height / 2;
document.body.textContent = encodeURIComponent(JSON.stringify({
  text: page.body.textContent,
  drawn: all('text').map(text => text.textContent),
  tags: all('*').map(element => element.localName),
  references: all('[src],[href]').length,
  overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
  figures: Object.fromEntries(all('dt').map(dt => [dt.textContent, dt.nextSibling.textContent])),
  headline: all('h1').map(h1 => [h1.textContent, h1.className]),
  tables: Object.fromEntries(all('caption').map(caption => [
    caption.textContent.split(':')[0],
    [...caption.parentNode.rows].map(row => [...row.cells].map(c => c.textContent.trim()))])),
  rows: all('.row').map(row => [...row.querySelectorAll('.name, rect')].map(middle)),
  outages: all('figure').map(figure => [...figure.querySelectorAll('.outage')].map(size)),
  latency: all('.latency tr').map(row => [...row.cells].map(cell => cell.textContent.trim())),
  charts: Object.fromEntries(all('figure').map(figure => [
    figure.firstChild.textContent.split(':')[0],
    [...figure.querySelectorAll('.load, .good, .bad')].map(size)])),
}))"></iframe>"""


def simulate(*arguments):
    result = subprocess.run([BUILD / "sim" / "ibway-sim", "run", "--json", *arguments],
                            capture_output=True, text=True, timeout=600)
    assert result.returncode in (0, 1), result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def browse(folder):
    if not shutil.which("chromium"):
        cannot_run("chromium is not installed")
    (folder / "inspector.html").write_text(INSPECTOR)
    dom = subprocess.run(
        ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--no-first-run",
         "--disable-background-networking", "--disable-component-update",
         "--host-resolver-rules=MAP * ~NOTFOUND", "--allow-file-access-from-files",
         f"--user-data-dir={folder / 'profile'}", "--dump-dom",
         (folder / "inspector.html").as_uri()],
        capture_output=True, text=True, check=True, timeout=300).stdout
    return json.loads(urllib.parse.unquote(re.search(r"<body>(.*)</body>", dom, re.S)[1]))


def nanoseconds(text):
    number, unit = text.split()
    return float(number) * {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}[unit]


def test_the_page_shows_the_load_the_latencies_and_the_faults(tmp_path):
    (tmp_path / "run.scn").write_text("""fabric fat-tree hosts=32
        sa query=1ms
        60s     all resolve all window=2 as launch
        +100ms  sa down
        +1s     sm failover
        +0s     sa up
        +1m     expect launch ok""")
    run, = simulate(tmp_path / "run.scn", "--report", tmp_path / "report.html")
    page, launch = browse(tmp_path), run["labels"]["launch"]

    assert page["references"] == 0 and "script" not in page["tags"] and not page["overflows"]
    assert page["figures"]["Requests ok"] == "1,024"
    # The page leaves out the hosts' boot.
    (tmp_path / "boot.scn").write_text("fabric fat-tree hosts=32\nsa query=1ms\n60s sa up")
    boot, = simulate(tmp_path / "boot.scn")
    assert nanoseconds(page["figures"]["SA busy"]) == pytest.approx(
        run["sa"]["busy_ns"] - boot["sa"]["busy_ns"], rel=0.01)
    row = dict(zip(*page["latency"]))
    for column, key in [("p50", "p50_ns"), ("p99", "p99_ns"), ("max", "max_ns")]:
        assert nanoseconds(row[column]) == pytest.approx(launch[key], rel=0.01)
    assert page["headline"] == [["All 1,024 requests succeeded", "passed"]]
    for words in ["sa down came at +100 ms and lasted 1 s", "sm failover", "joins answered in",
                  "1,024 of 1,024 ok", "all have their defaults", "sa query=1ms"]:
        assert words in page["text"]
    assert page["charts"]["SA load"] == [[795, 84]]
    assert page["charts"]["SA queue"][0][1] > 20
    assert len(page["rows"]) == 5
    assert all(name == pytest.approx(bar, abs=1) for name, bar in page["rows"])
    # The one second of the outage, on every chart, whose axis is a little longer than the launch.
    width = 795 * 1e9 / (1.05 * launch["span_ns"])
    assert [[w for w, _ in chart] for chart in page["outages"]] \
        == [[pytest.approx(width, rel=0.03)]] * 4


def test_a_run_that_passes_with_failed_lookups_leads_with_them(tmp_path):
    (tmp_path / "run.scn").write_text("""fabric fat-tree hosts=16
        set retries 1 on node3
        60s  node1 resolve node2 as early
        +0s  node[15-16] port down
        +1s  node2 daemon stop
        +0s  node[3-5] resolve node[14-16] as job
        +0s  node2 resolve node1 as orphan
        +10s node15 port up
        +10s node16 port up
        +10m sa down
        +0s  node1 resolve node2 by gid as late""")
    run, = simulate(tmp_path / "run.scn", "--compare", "--report", tmp_path / "report.html")
    page = browse(tmp_path)

    assert run["passed"] and page["headline"] == [["7 of 12 requests failed", "failed"]]
    assert (page["figures"]["Failed"], page["figures"]["Of them unverified"]) == ("7", "1")
    tables = page["tables"]
    assert [count for _, count in tables["Failures by cause"]] == ["6", "1"]
    assert tables["By the host that asked"] == [["node3", "2"], ["node4", "2"], ["node5", "2"],
                                                ["node2", "1"]]
    assert tables["By the host asked for"] == [["node15", "3"], ["node16", "3"], ["node1", "1"]]
    assert ["orphan: failed", "0", "1"] in [row[:3] for row in tables["What the daemon buys"]]
    for words in ["port down came at 0 and lasted 21 s", "stop came at +1 s and lasted to the end",
                  "set retries 1 on node3"]:
        assert words in page["text"]


def test_names_from_a_topology_stay_text_and_each_run_has_a_section(tmp_path):
    (tmp_path / "site.net").write_text(TWO_HOSTS)
    (tmp_path / "<b>.scn").write_text(f"""fabric file site.net
        1s  <script> port down
        +0s {MARKUP} resolve <script> as <i>label
        +1m expect <i>label ok""")
    (tmp_path / "idle.scn").write_text("fabric file site.net")
    simulate(tmp_path / "<b>.scn", tmp_path / "idle.scn", "--report", tmp_path / "report.html")
    page = browse(tmp_path)

    assert not {"script", "img", "b", "i"} & set(page["tags"])
    assert page["tags"].count("section") == 2 and page["tags"].count("li") == 1
    for words in [f"({MARKUP} to <script>)", "<script> port down", "<i>label took",
                  "<b>.scn: 2 hosts", "The one request failed", "No request was made"]:
        assert words in page["text"]


def test_the_what_ifs_fit_a_fabric_of_two_hosts(tmp_path):
    (tmp_path / "site.net").write_text(TWO_HOSTS)
    without_uplinks = [path for path in WHAT_IFS if "uplink" not in path.name]
    runs = simulate(*without_uplinks, "--fabric", tmp_path / "site.net")
    assert [(run["passed"], run["hosts"]) for run in runs] == [(True, 2)] * len(without_uplinks)


@pytest.mark.parametrize("name", ["stage-qdr-2014.topo", "lab-loopcables-stderr.topo",
                                  "manpage-2007-grouped.topo"])
def test_the_what_ifs_pass_on_real_fabrics(name):
    runs = simulate(*WHAT_IFS, "--fabric", reference(f"topologies/{name}"))
    assert [run["failures"] for run in runs] == [[]] * len(WHAT_IFS)


def test_the_degraded_uplink_shows_the_rates_that_paths_get(tmp_path):
    scenario = ROOT / "scenarios" / "what-if" / "degraded-uplink.scn"
    run, = simulate(scenario, "--report", tmp_path / "report.html")
    assert [label["rates_mbps"] for label in run["labels"].values()] == [
        {"200000": 256}, {"200000": 256}, {"50000": 224, "200000": 32}]
    assert browse(tmp_path)["tables"]["Paths by their rate"] == [
        ["label", "50 Gb/s", "200 Gb/s"], ["before", "0", "256"], ["routed-round", "0", "256"],
        ["only-that-link", "224", "32"]]
    assert "\n    paths: 224 at 50 Gb/s, 32 at 200 Gb/s\n" in sim("run", scenario).stdout
    assert "Gb/s" not in sim("run", ROOT / "scenarios" / "first.scn").stdout


def test_a_dead_leaf_names_its_hosts_and_a_long_statement_is_shown_whole(tmp_path):
    (tmp_path / "run.scn").write_text("""fabric fat-tree hosts=24 radix=16
        60s  switch leaf:node1 down
        +0s  cable leaf:node9 uplink speed=QDR
        +1s  all resolve all as job""")
    simulate(tmp_path / "run.scn", "--report", tmp_path / "report.html")
    page = browse(tmp_path)

    assert page["tables"]["By the host that asked"] == [["node[1-8]", "24 each"],
                                                        ["node[9-24]", "8 each"]]
    assert "cable leaf:node9 uplink speed=QDR" in page["drawn"]
