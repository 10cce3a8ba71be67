"""With switches and cables down in ibsim, OpenSM and the model agree on who can reach whom."""
import contextlib
import itertools

import pytest

from comparison import agreed_answer
from records import GET, PATH, request
from subnet import Host, Model, OpenSM, Subnet

# Leaves 0 to 2 have a host on ports 1 and 2, and spines 3 and 4 on ports 3 and 4. The SM is in 0.
FAULTS = {
    "a leaf": ([(1, None)], 4),
    "a spine": ([(3, None)], 6),
    "both spines": ([(3, None), (4, None)], 2),
    "one uplink": ([(1, 3)], 6),
    "both uplinks": ([(2, 3), (2, 4)], 4),
    "a host's cable": ([(1, 2)], 5),
    "a detour through a leaf": ([(0, 3), (1, 4)], 6),
}


@pytest.mark.parametrize("name", FAULTS)
def test_both_agree_on_who_can_reach_whom(tmp_path, name):
    faults, reached = FAULTS[name]
    hosts = [Host(f"h{i}", 0x100001 + 2 * i, 10 + i, i // 2, "4xEDR") for i in range(6)]
    subnet = Subnet(hosts, ["4xEDR", "4xEDR", "4xDDR"], [1, 2, 3, 4, 5])
    lines = ["sm in switch0"] + [f"0s cable switch{switch} {port} down" if port
                                 else f"0s switch switch{switch} down" for switch, port in faults]
    with contextlib.closing(OpenSM(tmp_path, subnet)) as real, \
            contextlib.closing(Model(tmp_path, subnet, "\n".join(lines))) as model:
        real.unlink(faults)
        answers = [agreed_answer(real, model, hosts[0].guid,
                                 request(GET, PATH, slid=source.lid, dlid=target.lid))
                   for source, target in itertools.permutations(hosts, 2)]
    assert sum(answer["status"] == 0 for answer in answers) == reached * (reached - 1)
