"""Seeded random policy files go to OpenSM and to the model. POLICIES=N tries more of them."""
import collections
import os
import random

import pytest

from policies import Policy, small_subnet
from records import GET, PATH, request

POLICIES = int(os.environ.get("POLICIES", 12))
QUERIES = 300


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
