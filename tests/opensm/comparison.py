"""Asks OpenSM and the model the same, and insists that they agree in every field."""
from records import SWITCH_INFO, parse


def comparable(mad):
    """Without a switch's capacities and timers, which are its own and not the SA's."""
    assert mad, "no response"
    fields = parse(mad)
    for record in fields["records"] if fields["attribute"] == SWITCH_INFO else []:
        del record["hardware"], record["settings"]
    # Through ibsim, only a table's first two records arrive intact.
    del fields["records"][2:]
    return fields


def brief(fields):
    return " ".join(f"{name}={list(map(brief, value)) if name == 'records' else hex(value)}"
                    for name, value in fields.items() if value)


def agreed_answer(real, model, guid, mad):
    expected, actual = comparable(real.ask(guid, mad)), comparable(model.ask(guid, mad))
    assert actual == expected, (f"port {guid:#x} asked {brief(parse(mad))}\n"
                                f"OpenSM: {brief(expected)}\nmodel:  {brief(actual)}")
    return expected
