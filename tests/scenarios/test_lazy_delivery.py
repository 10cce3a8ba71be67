"""Eager and lazy delivery give the same answers, on random small fabrics with faults."""
import random

import pytest

from project import BUILD, SANITIZED
from simulator import run_json

FAULTS = [
    "{a} lid {lid}", "{a} swap-lid {b}", "{a} daemon restart", "{a} daemon stop",
    "all daemon start", "{a} qp error", "{a} address add 198.19.0.1", "{a} daemon flush",
    "{a} port down\n+1s {a} port up", "sm restart", "sm restart new-lids", "sm failover",
]
# Seeds with rare cases: a host's newest multicasts have all yet to arrive, or an old one is
# delivered again while its sender is being checked.
BURST_IN_FLIGHT = [943, 1894, 2424]
OLD_NEWS_DURING_A_CHECK = [1106, 3032]


def scenario(seed, delivery):
    dice = random.Random(seed)
    hosts = dice.randint(3, 8)
    lines = [f"fabric fat-tree hosts={hosts} ports={dice.choice([1, 1, 2])}", f"seed {seed}",
             f"delivery {delivery}", f"set route_prot {dice.choice(['sa', 'acm'])}",
             "partition 0x1 full=all"]
    # The two modes draw their jitter differently. So lookups wait until the announcements are over,
    # when those are 2 to 31 s old, plus 41 s for each step, and no interval ends inside that span.
    # Which of several silent peers gets the one check through the SA is a tie, so none does.
    lines += [f"set verify_interval {35 if seed % 2 else 78}", "set verify_rate 0",
              "31s expect multicasts >= 1"]
    for step in range(12):
        a, b = (f"node{n}" for n in dice.sample(range(1, hosts + 1), 2))
        lines.append("+10s " + dice.choice(FAULTS).format(a=a, b=b, lid=1000 + step))
        by = dice.choice(["name", "ipv4", "ipv6", "gid", "lid", "name pkey=0x1"])
        lines += [f"+31s all resolve all by {by} as all{step}",
                  f"+0s all resolve 198.19.0.1 as moving{step}"]
    return "\n".join(lines) + "\n"


def answers(result):
    """Each request's status, path and truth. Latency may differ."""
    return {name: [{key: value for key, value in request.items() if key != "ns"}
                   for request in label["results"]]
            for name, label in result["labels"].items()}


@pytest.mark.parametrize("seeds, build", [
    *((range(first, first + 50), BUILD) for first in range(1, 200, 50)),
    (range(201, 211), SANITIZED), (BURST_IN_FLIGHT + OLD_NEWS_DURING_A_CHECK, BUILD)], ids=str)
def test_same_answers(seeds, build, tmp_path):
    for seed in seeds:
        for delivery in ("eager", "lazy"):
            (tmp_path / f"{delivery}.scn").write_text(scenario(seed, delivery))
        eager, lazy = run_json(tmp_path / "eager.scn", tmp_path / "lazy.scn", build=build)
        assert (eager["delivery"], lazy["delivery"]) == ("eager", "lazy")
        assert lazy["digest"] != eager["digest"], "the same packets were delivered"
        assert answers(lazy) == answers(eager), f"seed {seed}"
