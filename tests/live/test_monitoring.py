"""What watches a host: `ibwayctl health`, the metrics timer, and the alert rules."""
import json
import os
import re
import shlex
import subprocess

import pytest

from daemon_tools import ctl, ctl_json
from harness import peer, wait_until
from project import BUILD, ROOT

RULES = ROOT / "hw" / "monitoring" / "ibway-alerts.yml"
QUICK = "\nset timeout 100\nset retries 0"


def problems(run_dir):
    return [problem["problem"] for problem in ctl_json(run_dir, "health")["problems"]]


def test_health_names_each_problem_and_recovers(live):
    fabric = live("fabric fat-tree hosts=3 ports=2" + QUICK, start="node[1-2]")
    run_dir = fabric.run_dir("node1")
    wait_until(lambda: problems(run_dir) == [])
    result = ctl(run_dir, "health")
    assert (result.returncode, result.stdout) == (0, "")

    fabric.do("node1 port down")
    wait_until(lambda: "port-down" in problems(run_dir))
    result = ctl(run_dir, "health")
    assert result.returncode == 1 and "mlx5_0 port 1: the port is down\n" in result.stdout
    fabric.do("sa down", "node1 port up")
    wait_until(lambda: {"not-joined", "sa-silent"} <= set(problems(run_dir)))
    fabric.do("sa up")
    wait_until(lambda: problems(run_dir) == [])

    fabric.do("node1 daemon stop")
    assert problems(run_dir) == ["no-daemon"] and ctl(run_dir, "health").returncode == 1


def test_an_idle_host_sees_the_sa_return(live):
    fabric = live("fabric fat-tree hosts=2\nset timeout 1500\nset retries 0", start="node1")
    run_dir = fabric.run_dir("node1")
    wait_until(lambda: problems(run_dir) == [])
    fabric.do("sa down")
    wait_until(lambda: ctl(run_dir, "resolve", "lid:2").returncode and problems(run_dir))
    assert 'ibway_sa_silent{device="mlx5_0",port="1"} 1' in ctl(run_dir, "metrics").stdout
    fabric.do("sa up")
    wait_until(lambda: problems(run_dir) == [])


def test_a_second_port_with_no_cable_is_healthy(live, tmp_path):
    topology = tmp_path / "fabric.net"
    topology.write_text('Switch 8 "s"\n[1] "a"[1]\n\nHca 2 "a"\n[1] "s"[1]\n')
    run_dir = live(f"fabric file {topology}").run_dir("a")
    assert [port["active"] for port in ctl_json(run_dir, "status")["ports"]] == [True, False]
    wait_until(lambda: problems(run_dir) == [])


def test_a_port_that_has_an_ip_address_is_missed_even_if_it_was_down_from_the_start(live):
    fabric = live("fabric fat-tree hosts=2 ports=2", start="none")
    fabric.do("node1 port down 1")
    fabric.ibwayd("node1")
    wait_until(lambda: problems(fabric.run_dir("node1")) == ["port-down"], patience=10)


def run_metrics_unit(run_dir, folder):
    """Runs the unit's commands as systemd would, on the ibwayctl of the build."""
    unit = (BUILD / "hw" / "monitoring" / "ibway-metrics.service").read_text()
    program = f"{BUILD}/hw/ibwayctl --run-dir {run_dir} --timeout 1"
    for line in re.findall(r"(?m)^ExecStart=(.*)", unit):
        line = re.sub(r'"\S*/ibwayctl"', program, line)
        line = line.replace("${TEXTFILE_DIRECTORY}", str(folder)).replace("$$", "$")
        subprocess.run(shlex.split(line), check=True,
                       env={**os.environ, "TEXTFILE_DIRECTORY": str(folder)})
    assert [path.name for path in folder.iterdir()] == ["ibway.prom"]
    return (folder / "ibway.prom").read_text()


def test_the_timers_unit_publishes_whether_the_daemon_is_up(live, tmp_path):
    fabric = live("fabric fat-tree hosts=2", start="node1")
    run_dir, folder = fabric.run_dir("node1"), tmp_path / "textfiles"
    text = run_metrics_unit(run_dir, folder)
    assert "\nibway_up 1\n" in text
    for name in set(re.findall(r"ibway_\w+", RULES.read_text())):
        assert re.search(rf"(?m)^{name}\b", text), f"an alert rule reads {name}"

    fabric.do("node1 daemon pause 5s")
    assert run_metrics_unit(run_dir, folder).endswith("\nibway_up 0\n")
    assert run_metrics_unit(tmp_path, folder).endswith("\nibway_up 0\n")
    assert ctl(tmp_path, "metrics").returncode == 0


ON_PORT = 'device="mlx5_0",port="1"'
# A sample a minute, for 40 minutes. The second port has no cable.
HEALTHY = {
    "ibway_up{}": "1x40",
    'node_textfile_mtime_seconds{file="/var/lib/prometheus/node-exporter/ibway.prom"}': "0+60x40",
    f"ibway_port_active{{{ON_PORT}}}": "1x40",
    'ibway_port_active{device="mlx5_0",port="2"}': "0x40",
    'ibway_group_joined{device="mlx5_0",port="2",pkey="0xffff"}': "0x40",
    f"ibway_sa_silent{{{ON_PORT}}}": "0x20 1 0x19",
    f'ibway_group_joined{{{ON_PORT},pkey="0xffff"}}': "1x40",
    'ibway_lookup_duration_seconds_count{result="ok"}': "0+100x40",
    'ibway_lookup_duration_seconds_count{result="failed"}': "0+1x40",
    "ibway_clients_refused_total{}": "3x40",
    "ibway_failed_reloads_total{}": "0x40",
}


@pytest.mark.parametrize("series, values, alerts", [
    ("ibway_up", "1x40", []),
    ("ibway_up", "1x10 0x30", ["IbwayDown"]),
    ("node_textfile", "0+60x10 600x30", ["IbwayMetricsStale"]),
    ("ibway_port_active", "1x10 0x30", ["IbwayNoActivePort", "IbwayPortDown"]),
    ("ibway_sa_silent", "0x10 1x30", ["IbwaySaSilent"]),
    (f"ibway_group_joined{{{ON_PORT}", "1x10 0x30", ["IbwayGroupNotJoined"]),
    ('ibway_lookup_duration_seconds_count{result="failed"', "0+50x40", ["IbwayLookupsFailing"]),
    ("ibway_clients_refused", "0x35 1x5", ["IbwayClientsRefused"]),
    ("ibway_failed_reloads", "0x35 1x5", ["IbwayReloadFailed"])])
def test_each_fault_raises_its_own_alerts(tmp_path, series, values, alerts):
    changed = next(name for name in HEALTHY if name.startswith(series))
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [{
        "interval": "1m",
        "input_series": [{"series": name, "values": samples}
                         for name, samples in {**HEALTHY, changed: values}.items()],
        "promql_expr_test": [{
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "39m",
            "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1}
                            for name in alerts]}]}]}))
    result = subprocess.run([peer("usr/bin/promtool"), "test", "rules", tmp_path / "test.yml"],
                            capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
