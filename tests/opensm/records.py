"""SA datagrams as named fields, written apart from the codecs that are under test."""
GET, SET, GET_TABLE, DELETE = 0x01, 0x02, 0x12, 0x15
CLASS_PORT_INFO, SWITCH_INFO, LINK, PATH, MEMBER = 0x01, 0x14, 0x20, 0x35, 0x38
HEADER_SIZE, MAD_SIZE = 56, 256
GID_PREFIX = 0xfe80 << 112


def layout(text):
    """Fields as NAME:BITS. Their order is also that of the component mask's bits."""
    return {name: int(bits) for name, bits in (word.split(":") for word in text.split())}


HEADER = layout("base:8 mgmt_class:8 version:8 method:8 status:16 specific:16 tid:64 attribute:16 "
                "reserved:16 modifier:32 rmpp:96 sm_key:64 record_words:16 unused:16 mask:64")
RECORDS = {
    PATH: layout("service_high:32 service_low:32 dgid:128 sgid:128 dlid:16 slid:16 raw:1 "
                 "reserved:3 flow:20 hop_limit:8 tclass:8 reversible:1 count:7 pkey:16 qos:12 sl:4 "
                 "mtu_selector:2 mtu:6 rate_selector:2 rate:6 life_selector:2 life:6 "
                 "preference:8 unused:48"),
    MEMBER: layout("mgid:128 port_gid:128 qkey:32 mlid:16 mtu_selector:2 mtu:6 tclass:8 pkey:16 "
                   "rate_selector:2 rate:6 life_selector:2 life:6 sl:4 flow:20 hop_limit:8 "
                   "scope:4 join_state:4 proxy:1 unused:55"),
    CLASS_PORT_INFO: layout("base:8 version:8 capabilities:16 others:25 qos:1 first:1 "
                            "response_time:5 redirection:512"),
    LINK: layout("from_lid:16 from_port:8 to_port:8 to_lid:16 unused:16"),
    SWITCH_INFO: layout("lid:16 reserved:16 hardware:48 linear_top:16 settings:96"),
}


def pack(fields, values):
    number = 0
    for name, bits in fields.items():
        number = number << bits | values.get(name, 0)
    return number.to_bytes(sum(fields.values()) // 8, "big")


def unpack(fields, data):
    left = sum(fields.values())
    number, values = int.from_bytes(data[:left // 8], "big"), {}
    for name, bits in fields.items():
        left -= bits
        values[name] = number >> left & (1 << bits) - 1
    return values


def request(method, attribute, **values):
    """Asks with a component bit for each field that is given."""
    fields = RECORDS[attribute]
    mask = sum(1 << list(fields).index(name) for name in values)
    header = dict(base=1, mgmt_class=3, version=2, method=method, tid=1, attribute=attribute,
                  mask=mask)
    return (pack(HEADER, header) + pack(fields, values)).ljust(MAD_SIZE, b"\0")


def parse(mad):
    """The header's fields, with `size` and the whole `records`."""
    header = unpack(HEADER, mad)
    fields = RECORDS[header["attribute"]]
    step = sum(fields.values()) // 8
    # A request or an error has one record, whatever its size.
    last = len(mad) - step if header["record_words"] else min(HEADER_SIZE, len(mad) - step)
    records = [unpack(fields, mad[at:]) for at in range(HEADER_SIZE, last + 1, step)]
    return {**header, "size": len(mad), "records": records}
