"""Seeded random policy files go to OpenSM and to the model. POLICIES=N tries more of them."""
import collections
import os
import random

import pytest

from policies import Policy
from records import GET, PATH, request
from subnet import Host, Subnet

POLICIES = int(os.environ.get("POLICIES", 12))
QUERIES = 300
LINKS = ["4xSDR", "4xDDR", "4xQDR", "4xFDR", "4xEDR", "4xHDR"]


def small_subnet(draw):
    hosts = [Host(f"h{i}", 0x0002c90300000001 + 0x2000 * i, 10 + i, i % 2, draw.choice(LINKS))
             for i in range(10)]
    return Subnet(hosts, ["4xHDR", "4xEDR"], [1, 2, 3])


@pytest.mark.parametrize("seed", range(POLICIES))
def test_both_answer_alike_under_a_random_policy(both, tmp_path, seed):
    draw = random.Random(seed)
    subnet = small_subnet(draw)
    policy = Policy(draw, subnet)
    subnet.files = {name: text for name, text in
                    [("partitions.conf", policy.partitions), ("qos.conf", policy.qos)] if text}
    compare, statuses = both(subnet), collections.Counter()
    requesters = draw.sample(subnet.hosts, 4)
    for _ in range(QUERIES):
        requester = draw.choice(requesters)
        source = requester if policy.chance(70) else draw.choice(subnet.hosts)
        answer = compare(requester.guid, request(GET, PATH, **policy.question(source)))
        statuses[answer["status"]] += 1

    # OpenSM drops a file that it cannot read, and the two might then agree by chance.
    log = (tmp_path / "opensm-1.log").read_text(errors="replace")
    assert "PARSE ERROR" not in log and "ERR AC05" not in log
    assert set(statuses) <= {0, 0x300}
    print(f"{statuses[0]} paths")
