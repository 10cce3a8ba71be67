"""Seeded random partitions.conf and qos-policy.conf files, from the whole of each grammar."""
from subnet import Host, Subnet

PKEYS = [0x0001, 0x0002, 0x0003, 0x0010, 0x0100, 0x02b4, 0x7ffe, 0x7fff]
NAMES = ["Default", "storage", "Storage", "lab", "mpi_1", ""]
RDMA_CM, SDP = 0x1060000, 0x10000
PORTS = [0, 5, 987, 3260, 4420, 18634, 65535]
SERVICES = [base + port for base in (0, SDP, RDMA_CM) for port in PORTS] + [1 << 56]
CLASSES = [0, 1, 2, 5, 6, 4095]
LINKS = ["4xSDR", "4xDDR", "4xQDR", "4xFDR", "4xEDR", "4xHDR"]


def small_subnet(draw):
    hosts = [Host(f"h{i}", 0x0002c90300000001 + 0x2000 * i, 10 + i, i % 2, draw.choice(LINKS))
             for i in range(10)]
    return Subnet(hosts, ["4xHDR", "4xEDR"], [1, 2, 3])


class Policy:
    def __init__(self, draw, subnet):
        self.draw, self.subnet = draw, subnet
        self.guids = [host.guid for host in subnet.hosts]
        self.has_ipoib = self.chance(50)
        self.partitions = self.partitions_conf() if self.chance(92) else None
        self.qos = self.draw.choices([self.qos_conf(), "# no rules\n", None], [8, 1, 1])[0]

    def chance(self, percent):
        return self.draw.randrange(100) < percent

    def some(self, make, low, high):
        return [make() for _ in range(self.draw.randint(low, high))]

    def number(self, value):
        return self.draw.choice(["{:#x}", "{:#x}", "0x{:016X}", "{}", "0{:o}"]).format(value)

    def pkey(self):
        return self.draw.choice(PKEYS) | self.draw.choice([0, 0x8000])

    def guid(self):
        return self.draw.choice([*self.guids * 4, 0xdead, self.subnet.switch_guid(1)])

    def joined(self, items):
        return "".join(item + self.draw.choice([",", ", ", " , ", ",\n\t", ", # a note\n  "])
                       for item in items[:-1]) + items[-1]

    def member(self):
        keywords = ["ALL", "ALL_CAS", "ALL_SWITCHES", "ALL_ROUTERS", "SELF", "NONE", "ALL_"]
        name = self.draw.choice(keywords) if self.chance(20) else self.number(self.guid())
        return name + self.draw.choice(["", "", "", "=full", " = full", "=full", "=limited",
                                        "=both", "=f", "=lim", "=FULL"])

    def definition(self):
        name = self.draw.choice(NAMES)
        pkey = self.number(self.pkey())
        # OpenSM would give a partition with neither name nor pkey a new pkey at each sweep.
        head = pkey if not name else name if self.chance(12) else f"{name}={pkey}"
        flags = ["ipoib", "indx0", "defmember=full", "defmember=limited", "defmember = both",
                 "mtu=4", "rate=3", "scope=2", "TClass=8", "Q_Key=0x1b", "FlowLabel=5", "s=2",
                 f"sl={self.draw.randrange(16)}", f"sl = {self.draw.randrange(18)}", "mystery=1"]
        head = ", ".join([head, *self.draw.sample(flags, self.draw.randrange(4))])
        group = "\n  mgid=ff12:601b::16,sl=1 # a group\n  " if self.chance(15) else " "
        return f"{head} :{group}{self.joined(self.some(self.member, 1, 10))} ;"

    def partitions_conf(self):
        lines = self.some(self.definition, 1, 8)
        if self.chance(60):
            lines.insert(0, "Default=0x7fff, ipoib : ALL=full;")
        if self.has_ipoib:
            lines.append(f"Default=0x7fff : {self.guids[0]:#x}=full, {self.guids[1]:#x}=full;")
        return "\n".join(lines) + "\n"

    def ranges(self, pick, widest=2):
        def one():
            low = pick()
            ends = self.draw.sample([low, low + self.draw.randint(1, widest)], 2)
            return "-".join(map(self.number, ends)) if self.chance(30) else self.number(low)
        return self.joined(self.some(one, 1, 4))

    def pkeys(self):
        """OpenSM walks a range one by one, so none wraps round at 0x7fff."""
        return self.ranges(lambda: self.draw.choice(PKEYS[:-2]) | self.draw.choice([0, 0x8000])) + \
            self.draw.choice(["", ", 0x7fff", ", 0xffff"])

    def values(self, values):
        return self.ranges(lambda: self.draw.choice(values))

    def port_name(self):
        name = self.draw.choice(self.subnet.hosts).name
        return self.draw.choice([f'"{name} mlx5_0/P1"', f'"{name} mlx5_0"/p1', f"{name} mlx5_0/P1",
                                 "switch1/P2"])

    def block(self, kind, lines, shuffled=True):
        lines = self.draw.sample(lines, len(lines)) if shuffled else lines
        return "\n".join([kind, *(f"\t{line}" for line in lines), f"end-{kind}"])

    def maybe(self, **makers):
        return [f"{key.replace('_', '-')}{self.draw.choice([': ', ':', ' : '])}{make()}"
                for key, (percent, make) in makers.items() if self.chance(percent)]

    def group(self, name):
        def names(choices):
            return lambda: ", ".join(self.draw.sample(choices, self.draw.randint(1, 2)))
        return self.block("port-group", [f"name: {name}", *self.maybe(
            use=(30, lambda: "the sl: 3 of end-port-group, 1-2"),
            port_guid=(60, lambda: self.ranges(self.guid, 40000)),
            port_name=(30, lambda: ", ".join(self.some(self.port_name, 1, 5))),
            partition=(25, names([*NAMES[:-1], "0010"])), pkey=(15, self.pkeys),
            node_type=(20, names(["CA", "switch", "ROUTER", "Self", "ALL"])))])

    def level(self, name):
        return self.block("qos-level", [
            f"name: {name}", f"sl: {self.number(self.draw.randrange(16))}", *self.maybe(
                mtu_limit=(35, lambda: self.draw.randint(1, 5)),
                rate_limit=(35, lambda: self.draw.randint(2, 22)),
                packet_life=(25, lambda: self.draw.randrange(24)),
                pkey=(20, self.pkeys), path_bits=(15, lambda: "0-1"))])

    def rule(self, groups, levels):
        def named():
            return ", ".join(self.some(lambda: self.draw.choice(groups).upper(), 1, 2))
        return self.block("qos-match-rule", [
            f"qos-level-name: {self.draw.choice(levels)}", *self.maybe(
                source=(40, named), destination=(40, named), pkey=(25, self.pkeys),
                qos_class=(35, lambda: self.values(CLASSES)),
                service_id=(35, lambda: self.values(SERVICES))),
            *self.maybe(source=(8, named), qos_class=(8, lambda: self.values(CLASSES)))])

    def ulp(self):
        guids = self.ranges(self.guid, 40000)
        ports = self.values(PORTS[:-1])
        kinds = [f"any, service-id {self.values(SERVICES)}", f"ANY,pkey {self.pkeys()}",
                 f"any, target-port-guid {guids}", f"any , source-port-guid {guids}",
                 f"any, source-target-port-guid {guids}", f"srp, target-port-guid {guids}",
                 "sdp", "RDS", "iSER", f"sdp, port-num {ports}", f"rds, port-num {ports}",
                 f"iser, port-num {ports}", "default"]
        kinds += ["ipoib", "ipoib, pkey 0xffff"] if self.has_ipoib else []
        return f"{self.draw.choice(kinds)} : {self.draw.randrange(16)}"

    def qos_conf(self):
        groups = self.some(lambda: f"Group {self.draw.randrange(6)}", 1, 4)
        levels = self.some(lambda: f"level-{self.draw.randrange(6)}", 1, 4)
        ulps = self.some(self.ulp, 0, 6)
        if self.chance(60):
            levels.append(self.draw.choice(["DEFAULT", "default"]))
        else:
            ulps.append(f"default : {self.draw.randrange(16)}")
        drop_all = ",".join(["15"] * 16)
        setup = self.block("qos-setup", [self.block("sl2vl-tables", [self.block("sl2vl-scope", [
            f"group: {groups[0]}", "from: *", "to: *", f"sl2vl-table: {drop_all}"])]),
            self.block("vlarb-tables", [self.block("vlarb-scope", [
                f"across: {groups[0]}", "vlarb-high: 0:255,1:127", "vl-high-limit: 10"])])])
        sections = [
            self.block("port-groups", [self.group(name) for name in groups]),
            self.block("qos-levels", [self.level(name) for name in levels]),
            self.block("qos-match-rules", self.some(lambda: self.rule(groups, levels), 0, 6)),
            self.block("qos-ulps", ulps) if ulps else "", setup if self.chance(25) else ""]
        return "\n\n".join(self.draw.sample(sections, len(sections))) + "\n"

    def question(self, source):
        """The fields of a PathRecord query."""
        fields = dict(slid=source.lid, dlid=self.draw.choice(self.subnet.hosts).lid)
        if self.chance(3):
            fields["dlid"] = self.draw.choice(self.subnet.switch_lids)
        if self.chance(50):
            service = self.draw.choice(SERVICES) + self.draw.choice([0, 0, 0, 1])
            fields.update(service_high=service >> 32, service_low=service & 0xffffffff)
        for name, percent, value in [("pkey", 45, self.pkey()), ("reversible", 50, 1),
                                     ("qos", 45, self.draw.choice(CLASSES)),
                                     ("sl", 4, self.draw.randrange(16))]:
            if self.chance(percent):
                fields[name] = value
        for name, codes in [("mtu", range(1, 6)), ("rate", range(2, 8)), ("life", range(24))]:
            if self.chance(4):
                fields.update({name: self.draw.choice(codes),
                               f"{name}_selector": self.draw.randrange(4)})
        return fields
