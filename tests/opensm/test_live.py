"""Real daemons on the live fabric, whose SA is OpenSM."""
import contextlib
import types

import pytest

from acm_client import OK
from harness import Fabric, wait_until
from records import GET, GID_PREFIX, MEMBER, PATH, SET, parse, request
from subnet import Host, OpenSM, Relay, Subnet

HOSTS = [Host(f"h{i}", 0x100001 + 2 * i, 10 * i, i % 2, "4xDDR") for i in range(1, 5)]
GROUP = 0xff154001ffff00030400 << 48


@pytest.fixture
def site(tmp_path, tmp_path_factory):
    # Only OpenSM knows of this SL, so a path that has it can have come from nowhere else.
    subnet = Subnet(HOSTS, ["4xDDR", "4xSDR"], [1, 2, 3], default_sl=6)
    header = Subnet(HOSTS, subnet.uplinks, subnet.switch_lids).header(tmp_path)
    socket = tmp_path_factory.mktemp("sa") / "socket"
    with contextlib.closing(OpenSM(tmp_path, subnet)) as opensm:
        relay = Relay(socket, opensm)
        with Fabric(tmp_path / "live", header, flags=["--sa", socket]) as fabric:
            yield types.SimpleNamespace(opensm=opensm, relay=relay, fabric=fabric)
        relay.join()


def members(opensm):
    """The hosts that OpenSM has in ibacm's group."""
    def joined(host):
        asked = request(GET, MEMBER, mgid=GROUP, port_gid=GID_PREFIX | host.guid)
        return parse(opensm.ask(host.guid, asked))["status"] == 0
    return list(filter(joined, HOSTS))


def answered(relay, attribute, method):
    return [parse(response) for _, asked, response in relay.exchanges if response
            and (parse(asked)["attribute"], parse(asked)["method"]) == (attribute, method)]


def test_daemons_join_and_resolve_through_opensm(site):
    wait_until(lambda: members(site.opensm) == HOSTS, "the joins")
    assert {answer["status"] for answer in answered(site.relay, MEMBER, SET)} == {0}

    near, far = site.fabric.resolve("h1", "h3").path, site.fabric.resolve("h1", "h2").path
    assert (near.slid, near.dlid, near.rate) == (10, 30, 6)
    assert (far.slid, far.dlid, far.rate) == (10, 20, 3)
    assert {30, 20} <= {answer["records"][0]["dlid"] for answer in answered(site.relay, PATH, GET)}
    assert far.sl == 6


def test_daemons_recover_from_a_restart_of_opensm(site):
    assert site.fabric.resolve("h1", "h2").status == OK

    site.opensm.stop()
    assert site.fabric.resolve("h1", "h2").path.dlid == 20
    site.opensm.start()
    assert members(site.opensm) == []

    # ibsim carries no port events, so the fabric passes on the new SM's call to reregister.
    site.fabric.do("sm restart")
    wait_until(lambda: members(site.opensm) == HOSTS, "the joins with the new OpenSM")
    assert site.fabric.resolve("h3", "h4").path.dlid == 40
    assert site.fabric.resolve("h1", "h2").path.dlid == 20


def test_daemons_keep_trying_to_join_while_opensm_is_away(site):
    site.opensm.stop()
    site.fabric.do("sm restart")
    wait_until(lambda: any(not response for _, _, response in site.relay.exchanges), "a lost join")

    site.opensm.start()
    wait_until(lambda: members(site.opensm) == HOSTS, "the joins")
    assert site.fabric.resolve("h4", "h1").path.dlid == 10
