"""`ibway-sim diff` takes short cuts, so it is held to asking the model's SA about every pair."""
import contextlib
import itertools
import json
import random
import re

import pytest

from policies import CLASSES, PKEYS, SERVICES, Policy, small_subnet
from records import GET, PATH, parse, request
from simulator import sim
from subnet import Model


def hosts_in(host_list):
    return {f"h{n}" for part in host_list.strip("h[]").split(",")
            for n in range(int(part.split("-")[0]), int(part.split("-")[-1]) + 1)}


def admits(text, value):
    ranges = [[int(end, 0) for end in part.split("-")] for part in re.findall(r"\d[\w-]*", text)]
    listed = value is not None and any(ends[0] <= value <= ends[-1] for ends in ranges)
    return text == "any" or listed != text.startswith("not")


def answer(model, source, target, pkey, service, qos):
    given = {"pkey": pkey, "qos": qos, "service_high": service and service >> 32,
             "service_low": service and service & 0xffffffff}
    reply = parse(model.ask(source.guid, request(
        GET, PATH, slid=source.lid, dlid=target.lid, reversible=1,
        **{name: value for name, value in given.items() if value is not None})))
    return None if reply["status"] else [reply["records"][0][key] for key in ("sl", "mtu", "rate")]


@pytest.mark.parametrize("seed", range(10))
def test_diff_lists_exactly_what_the_sa_would_answer_differently(tmp_path, seed):
    draw = random.Random(seed)
    subnet, flags = small_subnet(draw), []
    # Only on ibsim's own GUIDs does a file have the MTU that ask-model gives every link.
    for host in subnet.hosts:
        host.guid = host.guid & 0xfffff | 0x100000
    with contextlib.ExitStack() as stack:
        models = []
        for age in ("old", "new"):
            policy, folder = Policy(draw, subnet), tmp_path / age
            subnet.files = {"partitions.conf": policy.partitions or "Default=0x7fff : ALL=full;",
                            "qos.conf": policy.qos or "# no rules"}
            folder.mkdir()
            models.append(stack.enter_context(contextlib.closing(Model(folder, subnet))))
            flags += [f"--{age}-{name}={folder}/{name}.conf" for name in ("partitions", "qos")]
        rows = json.loads(sim("diff", folder / "subnet.topo", "--json", *flags).stdout)["changes"]
        for source, target in list(itertools.permutations(subnet.hosts, 2)) * 10:
            pkey, service, qos = (draw.choice([None, draw.choice(values)])
                                  for values in (PKEYS, SERVICES, CLASSES))
            old, new = (answer(model, source, target, pkey, service, qos) for model in models)
            listed = [row for row in rows
                      if source.name in hosts_in(row["from"]) and target.name in hosts_in(row["to"])
                      and (f"{pkey:#06x}" if pkey else "unnamed") in row["partitions"]
                      and admits(row["service_ids"], service) and admits(row["qos_classes"], qos)]
            expected = "changed" if old and new else "lost" if old else "gained"
            assert [row["change"] for row in listed] == [expected] * (old != new)
            if old and new and listed:
                assert [key in listed[0] for key in ("sl", "mtu", "rate_mbps")] == [
                    before != after for before, after in zip(old, new)]
