"""The same requests go to OpenSM and to the model, whose answers must agree in every field."""
import collections
import random
import re

import pytest

from comparison import comparable
from project import CAPTURES
from records import (DELETE, GET, GET_TABLE, GID_PREFIX, LINK, MEMBER, PATH, SET, SWITCH_INFO,
                     request)
from subnet import Host, Subnet

LINKS = ["1xSDR", "4xSDR", "4xDDR", "12xDDR", "1xQDR", "4xQDR", "8xQDR", "4xFDR", "4xEDR", "2xHDR",
         "4xHDR"]
RATE_CODES = [2, 3, 5, 6, 7, 11, 12, 16, 17]
SERVICES = [0x1060000 + 4420, 0x106000000001234]
REQUESTS = 2000


def captured_subnet(lmc):
    """The ports that the capture names, with the GUIDs, LIDs and partitions that it shows."""
    lids = {1: 12, 40: 188} if lmc else {1: 5, 2: 8, 40: 53}
    hosts = [Host(f"H{i}", 0x100001 + 2 * i, lids.get(i, 200 + 4 * i), i // 16) for i in range(64)]
    return Subnet(hosts, ["4xSDR"] * 4, [2, 1, 3, 1000, 1001, 1002], lmc,
                  {1: (hosts[1:3], []), 2: ([], [hosts[1], hosts[3]])})


@pytest.mark.parametrize("lmc", [0, 2])
def test_every_captured_request_gets_the_same_answer_from_both(both, lmc):
    text = (CAPTURES / "opensm-3.3.23.txt").read_text()
    cases = re.findall(r"# (.*) -> .* umad_status=(\d+) .*\nREQ (\w+)\nRSP (\w+)", text)
    assert len(cases) == text.count("\nREQ ")
    compare = both(captured_subnet(lmc))
    for title, lost, asked, recorded in cases:
        if title.startswith("LMC=2") != (lmc == 2):
            continue
        answer = compare(0x100003, bytes.fromhex(asked))
        if lost == "0":
            assert {**answer, "tid": 0} == {**comparable(bytes.fromhex(recorded)), "tid": 0}, title


def mixed_subnet(draw, lmc):
    guids = draw.sample(range(1, 1 << 20), 24)
    lids = draw.sample(range(4, 200), 24)
    hosts = [Host(f"h{i:02}", 0x0002c90300000001 + 2 * guids[i], lids[i] << lmc, i % 4,
                  draw.choice(LINKS)) for i in range(24)]
    partitions = {}
    for pkey, members, full in [(0x7fff, 24, 18), (0x0001, 16, 8), (0x02b4, 12, 3), (0x0100, 9, 9)]:
        chosen = draw.sample(hosts, members)
        partitions[pkey] = (chosen[:full], chosen[full:])
    qos = [("class", 1, 3), ("service", SERVICES[0], 5), ("class", 4095, 7),
           ("service", SERVICES[1], 2)]
    return Subnet(hosts, ["4xHDR", "4xEDR", "4xQDR", "4xDDR"], [1, 2, 3, 2001, 2002, 2003], lmc,
                  partitions, qos if lmc != 1 else [])


class Questions:
    """Mostly requests that make sense, each with a small chance of every kind of mistake."""

    def __init__(self, draw, subnet):
        self.draw, self.subnet = draw, subnet
        self.pkeys = [pkey | bit for pkey in [*subnet.partitions, 5] for bit in (0, 0x8000)]

    def chance(self, percent):
        return self.draw.randrange(100) < percent

    def lid(self, host):
        if self.chance(6):
            return self.draw.choice([0, 5000, *self.subnet.switch_lids, self.subnet.hosts[0].lid])
        return host.lid + self.draw.randrange(1 << self.subnet.lmc)

    def gid(self, host):
        if self.chance(5):
            return self.draw.choice([GID_PREFIX | 0xdead, GID_PREFIX | self.subnet.switch_guid(4),
                                     0xfec0 << 112 | host.guid, GID_PREFIX | 1 << 64 | host.guid])
        return GID_PREFIX | host.guid

    def limits(self, percent):
        fields = {}
        for name, codes in [("mtu", range(7)), ("rate", [0, 40, *RATE_CODES]), ("life", range(24))]:
            if self.chance(percent):
                fields[name] = self.draw.choice(codes)
                fields[name + "_selector"] = self.draw.randrange(4)
        return fields

    def maybe(self, percent, **choices):
        return {name: self.draw.choice(values) for name, values in choices.items()
                if self.chance(percent)}

    def path(self, requester):
        table, fields = self.chance(25), self.limits(10)
        source = requester if self.chance(70) else self.draw.choice(self.subnet.hosts)
        for end, host in [("s", source), ("d", self.draw.choice(self.subnet.hosts))]:
            how = self.draw.choice(["gid"] * 5 + ["lid"] * 3 + ["both", "neither"])
            if how in ("gid", "both"):
                fields[end + "gid"] = self.gid(host)
            if how in ("lid", "both"):
                fields[end + "lid"] = self.lid(host)
        if self.chance(30):
            service = self.draw.choice([*SERVICES, 7])
            fields["service_low"] = service & 0xffffffff
            if self.chance(95):
                fields["service_high"] = service >> 32
        fields.update(self.maybe(30, pkey=self.pkeys, qos=[0, 1, 2, 4095], reversible=[0, 1]))
        fields.update(self.maybe(8, sl=range(8), tclass=[0, 96], hop_limit=[1], flow=[99]))
        fields.update(self.maybe(80 if table else 10, count=[0, 1, 1, 1, 2, 127]))
        return request(GET_TABLE if table else GET, PATH, **fields)

    def member(self, requester):
        pkey = self.draw.choice([0xffff] * 8 + self.pkeys)
        rate = self.draw.choice([2, 3, 3, 7])
        port = requester if self.chance(80) else self.draw.choice(self.subnet.hosts)
        fields = dict(mgid=(0xff154001 << 96 | (pkey | 0x8000) << 80 | rate << 64 | 4 << 56),
                      port_gid=self.gid(port), qkey=0x80010000, mtu_selector=2, mtu=4, tclass=0,
                      pkey=pkey, rate_selector=2, rate=rate, sl=0, flow=0, scope=5, join_state=1)
        fields.update(self.limits(6))
        fields.update(self.maybe(3, qkey=[1], sl=[1], tclass=[8], join_state=[0, 2, 3, 4, 8]))
        for name in [name for name in fields if name != "mgid" and self.chance(2)]:
            del fields[name]
        return request(self.draw.choice([SET] * 5 + [DELETE] * 4 + [GET]), MEMBER, **fields)

    def link(self, requester):
        host = requester if self.chance(60) else self.draw.choice(self.subnet.hosts)
        return request(GET, LINK, from_lid=self.lid(host))

    def switch(self, requester):
        lid = self.draw.choice([*self.subnet.switch_lids, requester.lid, 5000])
        return request(GET, SWITCH_INFO, lid=lid)


@pytest.mark.parametrize("lmc", [0, 1, 2])
def test_seeded_requests_get_the_same_answer_from_both(both, lmc):
    draw = random.Random(lmc)
    subnet = mixed_subnet(draw, lmc)
    compare, questions, seen = both(subnet), Questions(draw, subnet), collections.Counter()
    full, limited = subnet.partitions[0x7fff]
    requesters = full[:5] + limited[:3]
    kinds = [questions.path] * 12 + [questions.member] * 6 + [questions.link, questions.switch]
    for _ in range(REQUESTS):
        requester = draw.choice(requesters)
        answer = compare(requester.guid, draw.choice(kinds)(requester))
        seen[answer["attribute"], answer["method"], answer["status"]] += 1
        if answer["attribute"] == PATH and answer["status"] == 0:
            seen.update(("rate", record["rate"]) for record in answer["records"])
            seen.update(("sl", record["sl"]) for record in answer["records"])

    # Agreeing only on errors would prove little.
    for outcome in [(PATH, 0x81, 0), (PATH, 0x92, 0), (PATH, 0x81, 0x200), (PATH, 0x81, 0x300),
                    (MEMBER, 0x81, 0), (MEMBER, 0x95, 0), (MEMBER, 0x81, 0x200),
                    (MEMBER, 0x81, 0x600), (LINK, 0x81, 0), (SWITCH_INFO, 0x81, 0)]:
        assert seen[outcome] >= 5, (outcome, seen)
    assert sum(key[0] == "rate" for key in seen) >= 5
    assert all(seen["sl", sl] for _, _, sl in subnet.qos)
