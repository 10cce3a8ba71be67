"""What the resolver's rules rest on, held to OpenSM: the prefix, the QoS bit and the partition."""
import contextlib

import pytest

from records import CLASS_PORT_INFO, GET, GET_TABLE, GID_PREFIX, MEMBER, PATH, SET, parse, request
from subnet import Host, Model, OpenSM, Subnet

HOSTS = [Host(f"h{i}", 0x0002c90300000101 + 0x100 * i, 10 + i, 0) for i in range(4)]
PREFIX = 0xfec0000000000001


def small_subnet(**settings):
    return Subnet(HOSTS, ["4xSDR"], [1, 2], **settings)


def test_paths_and_joins_have_the_subnets_prefix(both):
    compare, (near, far) = both(small_subnet(prefix=PREFIX)), HOSTS[:2]
    own, other = PREFIX << 64, PREFIX + 1 << 64
    for method in (GET, GET_TABLE):
        for source in (own, GID_PREFIX, other):
            for target in (own, GID_PREFIX, other):
                records = compare(near.guid, request(method, PATH, sgid=source | near.guid,
                                                     dgid=target | far.guid))
                found = not records["status"] and records["records"]
                assert bool(found) == (other not in (source, target))
                if found:
                    assert found[0]["dgid"] == own | far.guid
                    assert found[0]["sgid"] == source | near.guid
    by_lid, = compare(near.guid, request(GET, PATH, slid=near.lid, dlid=far.lid))["records"]
    assert (by_lid["sgid"], by_lid["dgid"]) == (own | near.guid, own | far.guid)

    group = dict(mgid=0xff154001ffff0003 << 64 | 4 << 56, qkey=0x80010000, tclass=0, pkey=0xffff,
                 sl=0, flow=0, scope=5, join_state=1, mtu_selector=2, mtu=4, rate_selector=2,
                 rate=3)
    statuses = [compare(near.guid, request(SET, MEMBER, port_gid=prefix | near.guid, **group))
                ["status"] for prefix in (own, GID_PREFIX)]
    assert statuses[0] == 0 != statuses[1]


@pytest.mark.parametrize("qos", [[], [("class", 1, 3)]], ids=["off", "on"])
def test_class_port_info_says_whether_there_is_qos(qos, tmp_path):
    for kind in (OpenSM, Model):
        with contextlib.closing(kind(tmp_path, small_subnet(qos=qos))) as sa:
            answer = parse(sa.ask(HOSTS[0].guid, request(GET, CLASS_PORT_INFO)))
        info, = answer["records"]
        assert (answer["status"], answer["size"], info["version"]) == (0, 256, 2), kind
        assert info["qos"] == bool(qos), kind


def test_with_no_partition_named_the_sa_finds_one_that_joins_the_two(both):
    first, second, third, outsider = HOSTS
    compare = both(small_subnet(partitions={
        0x7fff: ([], HOSTS), 0x42: ([first, second], []), 0x141: ([first], [second, third])}))

    def partition(source, target):
        answer = compare(source.guid, request(GET, PATH, sgid=GID_PREFIX | source.guid,
                                              dgid=GID_PREFIX | target.guid))
        return None if answer["status"] else answer["records"][0]["pkey"]

    assert partition(first, second) == 0x8141
    assert partition(third, first) == 0x0141
    assert partition(second, third) is None
    assert partition(first, outsider) is None
