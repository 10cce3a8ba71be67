// The fabric model: addresses, events, delivery, and the SA.
#include "engine/base/bytes.h"
#include "engine/wire/acm.h"
#include "fabric_support.h"

#include <sstream>

namespace
{

const char four_hosts[] = "fabric fat-tree hosts=4\n";
const ibway_gid mgid = ibway_acm_mgid(0xffff, 3, 4);

Bytes sa_request(uint8_t method, uint16_t attribute, uint64_t components)
{
    ibway_sa_header header{};
    Bytes mad(IBWAY_MAD_SIZE);

    header.method = method;
    header.attribute = attribute;
    header.components = components;
    ibway_sa_header_encode(&header, mad.data());
    return mad;
}

// With no target, it asks for the whole table.
Bytes path_request(const struct fabric_port *from, const struct fabric_port *to = nullptr)
{
    ibway_path path{};

    path.sgid = from->gid;
    path.dgid = to ? to->gid : ibway_gid{};
    path.path_count = 1;

    Bytes mad = sa_request(to ? IBWAY_SA_GET : IBWAY_SA_GET_TABLE, IBWAY_SA_PATH,
                           ibway_path_components(&path));

    ibway_path_encode(&path, &mad[IBWAY_SA_HEADER_SIZE]);
    return mad;
}

Bytes answer(const Subnet &subnet, const struct fabric_port *requester, const Bytes &request)
{
    GByteArray *response = g_byte_array_new();

    sa_answer(subnet.fabric, requester, request.data(), request.size(), response);

    Bytes bytes(response->data, response->data + response->len);

    g_byte_array_unref(response);
    return bytes;
}

uint16_t join(const Subnet &subnet, const struct fabric_port *port)
{
    Bytes mad = sa_request(IBWAY_SA_SET, IBWAY_SA_MEMBER, 0x1b3f7);
    ibway_member member{mgid, port->gid, IBWAY_QKEY, 0, 0, 0xffff, 0x84, 0x83};

    member.join_state = 1;
    ibway_member_encode(&member, &mad[IBWAY_SA_HEADER_SIZE]);
    ibway_member_decode(&member, &answer(subnet, port, mad)[IBWAY_SA_HEADER_SIZE]);
    return member.mlid;
}

struct Pair {
    fabric_qp *qp;
    std::vector<uint64_t> arrivals;
    std::vector<fabric_completion> completions;
    struct fabric *fabric;
    bool failed = false;

    Pair(const Subnet &subnet, uint32_t host, uint16_t pkey_index = 0) : fabric(subnet.fabric)
    {
        static const fabric_qp_calls calls = {
            [](void *data, const fabric_packet *) {
                auto *self = static_cast<Pair *>(data);

                self->arrivals.push_back(fabric_now(self->fabric));
                return true;
            },
            [](void *data, uint64_t, fabric_completion completion) {
                static_cast<Pair *>(data)->completions.push_back(completion);
            },
            [](void *data) { static_cast<Pair *>(data)->failed = true; },
        };
        fabric_qp_config config = {&calls, this, IBWAY_QKEY, pkey_index, 3};

        qp = fabric_qp_open(fabric, subnet.port(host), &config);
    }

    fabric_send to_me() const
    {
        static const uint8_t payload[4097] = {};

        return {0,  {qp->port->gid, qp->qpn, 0, qp->port->lid}, IBWAY_QKEY, true, false, 0, payload,
                256};
    }

    void send(const fabric_send &what, int times = 1) const
    {
        while (times-- > 0)
            fabric_qp_send(qp, &what);
    }

    // An announcement, or a request for someone else.
    void multicast(uint16_t mlid, bool announcement = false) const
    {
        ibway_acm_message message{};
        uint8_t bytes[IBWAY_MAD_SIZE];

        ibway_addr_parse(&message.source, "me");
        ibway_addr_parse(&message.target, announcement ? "me" : "you");
        ibway_acm_encode(&message, bytes);
        send({0, {mgid, IBWAY_MULTICAST_QPN, 0, mlid}, IBWAY_QKEY, true, false, 0, bytes, 256});
    }

    uint16_t listen(const Subnet &subnet) const
    {
        uint16_t mlid = join(subnet, qp->port);

        fabric_qp_attach(qp, &mgid, mlid);
        return mlid;
    }
};

uint64_t fates(const Subnet &subnet, fabric_fate fate)
{
    subnet.settle();
    return fabric_traffic(subnet.fabric)->fates[fate];
}

std::string owner(const Subnet &subnet, const char *text)
{
    ibway_addr addr;

    ibway_addr_parse(&addr, text);

    const struct fabric_port *port = fabric_owner(subnet.fabric, &addr);

    return port ? std::string(port->host->name) + "/" + std::to_string(port->ordinal) : "none";
}

std::string addresses(const struct fabric_host *host)
{
    std::ostringstream list;
    char text[IBWAY_ADDR_TEXT_SIZE];

    for (uint32_t i = 0; i < host->address_count; i++)
        list << ibway_addr_format(&host->addresses[i].addr, text) << "%" << std::hex
             << host->addresses[i].pkey << " ";
    return list.str();
}

TEST(Fabric, HostsHaveTheirNamesInEveryPartitionAndTheirIpsInTheFirst)
{
    Subnet subnet("fabric fat-tree hosts=300 ports=2\npkeys node2 0x8001,0,0x7fff\n"
                  "ethernet node3 port=1\nshare-guid node4");

    EXPECT_EQ(addresses(subnet.port(2)->host),
              "node2%8001 node2-1%8001 node2%ffff node2-1%ffff node2-2%8001 node2-2%ffff "
              "198.18.0.2%8001 2001:db8::2%8001 ");
    for (const char *address : {"NODE300", "node300-1", "198.18.1.44", "2001:db8::12c"})
        EXPECT_EQ(owner(subnet, address), "node300/1");
    for (const char *address : {"node301", "node1-3", "node1-0", "node1-01", "node3-1"})
        EXPECT_EQ(owner(subnet, address), "none");
    EXPECT_EQ(owner(subnet, "node3"), "node3/2");
    EXPECT_STREQ(subnet.port(4, 2)->device, "mlx5_1");
    EXPECT_EQ(subnet.port(4, 2)->device_guid, subnet.port(4)->device_guid);

    subnet.apply("node2 partition remove 1");
    subnet.apply("node2 partition add 5 limited");
    EXPECT_EQ(subnet.port(2)->pkeys[0], 5);
    EXPECT_EQ(addresses(subnet.port(2)->host).find("node2%8001"), std::string::npos);
    EXPECT_TRUE(contains(addresses(subnet.port(2)->host), "node2%8005"));
}

TEST(Fabric, AnIpMovesInEitherOrder)
{
    Subnet subnet(four_hosts);

    subnet.apply("node3 address add 198.18.0.2");
    subnet.apply("node2 address remove 198.18.0.2");
    EXPECT_EQ(owner(subnet, "198.18.0.2"), "node3/1");
    EXPECT_EQ(subnet.attempt("node1 address remove 198.18.0.2"),
              "node1 does not have the address 198.18.0.2");
    subnet.apply("node3 address remove 198.18.0.2");
    EXPECT_EQ(owner(subnet, "198.18.0.2"), "none");
}

TEST(Fabric, LidsAndGuidsAreNeverShared)
{
    Subnet subnet("fabric fat-tree hosts=4 lmc=1");

    EXPECT_EQ(subnet.attempt("node1 lid 4"), "LID 4 is in use by node2");
    EXPECT_TRUE(contains(subnet.attempt("node1 lid 901"), "multiple of 2"));
    EXPECT_TRUE(contains(subnet.attempt("node1 guid 0x0002c90300000201"), "in use by node2"));
    subnet.apply("node1 lid 900");
    subnet.apply("node2 swap-lid node3");
    subnet.apply("sm restart new-lids");

    const uint16_t lids[] = {6, 4, 8, 900};

    for (uint32_t host = 1; host <= 4; host++)
        EXPECT_EQ(fabric_port_by_lid(subnet.port(1)->subnet, lids[host - 1] + 1),
                  subnet.port(host));
    EXPECT_EQ(fabric_port_by_lid(subnet.port(1)->subnet, 2), nullptr);
}

using Prompts = std::vector<ibway_port_prompt>;

struct fabric_watch *watch(const Subnet &subnet, Prompts &prompts)
{
    static const fabric_watch_calls calls = {
        [](void *data, struct fabric_port *, ibway_port_prompt prompt) {
            static_cast<Prompts *>(data)->push_back(prompt);
        }};

    return fabric_watch(subnet.fabric, subnet.port(1)->host, &calls, &prompts);
}

TEST(Fabric, WatchesHearOfChangesLaterAndObserversAtOnce)
{
    Subnet subnet(four_hosts);
    Prompts heard, ended;
    int changes = 0;
    struct fabric_watch *brief = watch(subnet, ended);

    watch(subnet, heard);
    fabric_observe(
        subnet.fabric, [](void *data, const fabric_change *) { ++*static_cast<int *>(data); },
        &changes);
    for (const char *line : {"node1 lid 9", "node1 guid 0x77", "sm failover", "node1 port down",
                             "node1 lid 10", "node1 port up", "node1 port event pkey"})
        subnet.apply(line);
    EXPECT_EQ(changes, 6);
    EXPECT_TRUE(heard.empty());
    fabric_unwatch(brief);
    subnet.settle();
    EXPECT_EQ(heard,
              (Prompts{IBWAY_PROMPT_LID_CHANGE, IBWAY_PROMPT_GID_CHANGE, IBWAY_PROMPT_SM_CHANGE,
                       IBWAY_PROMPT_REREGISTER, IBWAY_PROMPT_PORT_ERROR, IBWAY_PROMPT_PORT_ACTIVE,
                       IBWAY_PROMPT_PKEY_CHANGE}));
    EXPECT_TRUE(ended.empty());
}

TEST(Fabric, EventsCanBeRepeatedAndReordered)
{
    Subnet subnet(four_hosts);
    Prompts heard;

    watch(subnet, heard);
    subnet.apply("events duplicate=100% delay=0s..1ms");
    for (const char *event : {"active", "error", "lid", "gid", "pkey", "sm", "reregister"})
        subnet.apply(std::string("node1 port event ") + event);
    subnet.settle();
    EXPECT_EQ(heard.size(), 14U);
    EXPECT_FALSE(std::is_sorted(heard.begin(), heard.end()));
}

TEST(Datagram, AnyWrongPartOfTheAddressLosesThePacket)
{
    const std::pair<fabric_fate, void (*)(fabric_send &)> mistakes[] = {
        {FABRIC_WRONG_LID, [](fabric_send &send) { send.to.dlid = 77; }},
        {FABRIC_WRONG_GID, [](fabric_send &send) { send.to.dlid = 3; }},
        {FABRIC_WRONG_QPN, [](fabric_send &send) { send.to.qpn++; }},
        {FABRIC_WRONG_QKEY, [](fabric_send &send) { send.qkey++; }},
        {FABRIC_TOO_LONG, [](fabric_send &send) { send.size = 4097; }},
    };
    Subnet subnet(four_hosts);
    Pair a(subnet, 1), b(subnet, 2);

    for (const auto &[fate, spoil] : mistakes) {
        fabric_send send = b.to_me();

        spoil(send);
        a.send(send);
        EXPECT_EQ(fates(subnet, fate), 1U) << fabric_fate_text(fate);
    }
    EXPECT_TRUE(b.arrivals.empty());
    a.send(b.to_me());
    EXPECT_EQ(a.completions.size(), std::size(mistakes));
    EXPECT_EQ(fates(subnet, FABRIC_DELIVERED), 1U);
    EXPECT_EQ(a.completions, std::vector<fabric_completion>(6, FABRIC_SEND_OK));
}

TEST(Datagram, TwoLimitedMembersCannotTalk)
{
    Subnet subnet(std::string(four_hosts) + "partition 0x2b4 full=node1 limited=node[2-3]");
    Pair full(subnet, 1, 1), limited(subnet, 2, 1), other(subnet, 3, 1), outside(subnet, 4);

    limited.send(full.to_me());
    full.send(limited.to_me());
    limited.send(other.to_me());
    outside.send(full.to_me());
    EXPECT_EQ(fates(subnet, FABRIC_WRONG_PKEY), 2U);
    EXPECT_EQ(full.arrivals.size() + limited.arrivals.size(), 2U);
}

TEST(Datagram, AMulticastNeedsBothMembershipAndAttachment)
{
    Subnet subnet(four_hosts);
    Pair sender(subnet, 1), both(subnet, 2), joined(subnet, 3), attached(subnet, 4);
    uint16_t mlid = sender.listen(subnet);

    both.listen(subnet);
    join(subnet, joined.qp->port);
    fabric_qp_attach(attached.qp, &mgid, mlid);
    sender.multicast(mlid);
    attached.multicast(mlid);
    EXPECT_EQ(fates(subnet, FABRIC_DELIVERED), 2U);
    EXPECT_EQ(sender.arrivals, both.arrivals);

    subnet.apply("node2 port down");
    subnet.apply("node2 port up");
    sender.multicast(mlid);
    EXPECT_EQ(fates(subnet, FABRIC_DELIVERED), 3U);
    subnet.apply("sm restart");
    sender.multicast(mlid);
    EXPECT_EQ(fates(subnet, FABRIC_DELIVERED), 3U);
    EXPECT_EQ(fabric_group(subnet.port(1)->subnet, &mgid), nullptr);
}

TEST(Datagram, DropNextCountsPacketsOfItsKindForItsHosts)
{
    Subnet subnet(four_hosts);
    Pair a(subnet, 1), b(subnet, 2);
    uint16_t mlid = a.listen(subnet);

    b.listen(subnet);
    subnet.apply("drop next 2 announcement to node2");
    for (bool announcement : {false, true, true, true})
        a.multicast(mlid, announcement);
    EXPECT_EQ(fates(subnet, FABRIC_DROP_NEXT), 2U);
    EXPECT_EQ(a.arrivals.size(), 4U);

    subnet.apply("drop next all addr-request");
    a.multicast(mlid, true);
    a.multicast(mlid);
    subnet.apply("drop next 0 addr-request");
    a.multicast(mlid);
    subnet.settle();
    EXPECT_EQ(b.arrivals.size(), 3U);
    EXPECT_EQ(fabric_traffic(subnet.fabric)->multicasts, 7U);
}

TEST(Datagram, SendsHandlesAndQueuePairsFailOnRequest)
{
    Subnet subnet(four_hosts);
    Pair a(subnet, 1), b(subnet, 2);

    subnet.apply("node1 send fail 1");
    subnet.apply("node1 handle fail 1");
    EXPECT_FALSE(fabric_make_handle(a.qp->port->host));
    EXPECT_TRUE(fabric_make_handle(a.qp->port->host));
    a.send(b.to_me(), 2);
    subnet.apply("node1 qp error");
    a.send(b.to_me());
    b.send(a.to_me());
    EXPECT_EQ(fates(subnet, FABRIC_QP_IN_ERROR), 1U);
    EXPECT_EQ(a.completions,
              (std::vector{FABRIC_SEND_FAILED, FABRIC_SEND_OK, FABRIC_SEND_FLUSHED}));
    EXPECT_TRUE(a.failed);
    EXPECT_EQ(b.arrivals.size(), 1U);
}

TEST(Datagram, AHeldQueueOverflowsPastItsDepth)
{
    Subnet subnet(four_hosts);
    Pair a(subnet, 1), b(subnet, 2);

    fabric_qp_hold(b.qp, true);
    a.send(b.to_me(), 5);
    EXPECT_EQ(fates(subnet, FABRIC_OVERFLOW), 2U);
    EXPECT_TRUE(b.arrivals.empty());
    fabric_qp_hold(b.qp, false);
    EXPECT_EQ(fates(subnet, FABRIC_DELIVERED), 3U);
}

std::vector<uint64_t> stormy_arrivals(int seed, bool other_traffic)
{
    Subnet subnet(four_hosts + ("seed " + std::to_string(seed)));
    Pair a(subnet, 1), b(subnet, 2), c(subnet, 3);

    for (const char *line : {"loss 20%", "duplicate 50%", "delay 1ms..2ms"})
        subnet.apply(line);
    for (int i = 0; i < 2000; i++) {
        c.send(a.to_me(), other_traffic);
        a.send(b.to_me());
    }
    subnet.settle();
    return b.arrivals;
}

TEST(Datagram, FatesFollowTheSeedAndNotOtherHostsTraffic)
{
    std::vector<uint64_t> arrivals = stormy_arrivals(1, false);

    EXPECT_NEAR(double(arrivals.size()), 2000 * 0.8 * 1.5, 120);
    EXPECT_GE(arrivals.front(), IBWAY_MS);
    EXPECT_LE(arrivals.back(), 2 * IBWAY_MS + FABRIC_LATENCY_NS + 1);
    EXPECT_EQ(arrivals, stormy_arrivals(1, true));
    EXPECT_NE(arrivals, stormy_arrivals(2, false));
}

TEST(Datagram, AskingAfterwardsGivesTheArrivalsOfEagerDelivery)
{
    std::vector<const fabric_packet *> log;
    Subnet subnet(four_hosts);
    Pair sender(subnet, 1), hearer(subnet, 2);
    uint16_t mlid = sender.listen(subnet);
    std::vector<uint64_t> predicted;

    fabric_set_fan_out(
        subnet.fabric,
        [](void *data, const fabric_packet *packet) {
            static_cast<decltype(log) *>(data)->push_back(fabric_packet_keep(packet));
            return false;
        },
        &log);
    for (const char *line : {"loss 30%", "delay 0s..1ms", "node2 port down", "node2 port up",
                             "drop next 5 addr-query to node2", "node2 qp error"}) {
        subnet.apply(line);
        for (int i = 0; i < 20; i++)
            sender.multicast(mlid);
        subnet.settle();
        hearer.listen(subnet);
    }
    for (const fabric_packet *packet : log) {
        if (fabric_arrival(packet, hearer.qp) != IBWAY_NEVER)
            predicted.push_back(fabric_arrival(packet, hearer.qp));
        fabric_packet_release(packet);
    }
    std::sort(predicted.begin(), predicted.end());
    EXPECT_GT(predicted.size(), 15U);
    EXPECT_EQ(predicted, hearer.arrivals);
}

struct Client {
    fabric_sa_client *client;
    struct fabric *fabric;
    std::vector<Bytes> responses;

    Client(const Subnet &subnet, uint32_t host) : fabric(subnet.fabric)
    {
        client = fabric_sa_open(
            fabric, subnet.port(host),
            [](void *data, const uint8_t *bytes, size_t size) {
                static_cast<Client *>(data)->responses.emplace_back(bytes, bytes + size);
            },
            this);
    }

    void ask(const Bytes &mad, int times = 1, uint16_t pkey_index = 0) const
    {
        while (times-- > 0)
            fabric_sa_send(client, fabric_subnet(fabric, 0)->sm_lid, pkey_index, mad.data(),
                           mad.size());
    }
};

TEST(SaModel, RequestsTakeTheirTimeInTurnAndATableCostsMore)
{
    Subnet subnet("fabric fat-tree hosts=24");
    Client client(subnet, 1);
    const sa_stats *stats = fabric_sa_stats(subnet.fabric);

    client.ask(path_request(subnet.port(1), subnet.port(2)), 3);
    subnet.settle();
    EXPECT_EQ(fabric_now(subnet.fabric), 3 * UINT64_C(20600) + 2 * FABRIC_LATENCY_NS);
    client.ask(path_request(subnet.port(1)));
    subnet.settle();
    EXPECT_EQ(client.responses.back().size(), 56U + 25 * 64);
    EXPECT_EQ(stats->busy_ns, 3 * 20600U + 20000 + 25 * 600 + 8 * 5000);
    EXPECT_EQ(std::make_tuple(stats->path_queries, stats->tables, stats->records),
              std::make_tuple(4U, 1U, 28U));

    subnet.apply("truncate next 1 table-response");
    subnet.apply("node2 port down");
    client.ask(path_request(subnet.port(1)), 2);
    subnet.settle();
    EXPECT_EQ(client.responses[4].size(), 56U + 12 * 64 + 32);
    EXPECT_EQ(client.responses[5].size(), 56U + 24 * 64);
}

TEST(SaModel, WhatWaitsTooLongIsDroppedSilently)
{
    Subnet subnet(std::string(four_hosts) + "sa query=1s record=0s queue=2500ms");
    Client client(subnet, 1);

    client.ask(path_request(subnet.port(1), subnet.port(2)), 10);
    while (fabric_run_one(subnet.fabric, 2 * IBWAY_SECOND))
        continue;
    EXPECT_EQ(fabric_sa_stats(subnet.fabric)->queued, 8U);
    EXPECT_GE(fabric_sa_backlog_ns(subnet.fabric), IBWAY_SECOND);
    subnet.settle();
    EXPECT_EQ(client.responses.size(), 3U);
    EXPECT_EQ(fabric_sa_stats(subnet.fabric)->dropped, 7U);
}

TEST(SaModel, IsReachedOnlyAtItsLidOnTheDefaultPartitionWhileUp)
{
    Subnet subnet(std::string(four_hosts) + "pkeys node1 0x8001,0,0x7fff");
    Client client(subnet, 1);
    Bytes mad = path_request(subnet.port(1), subnet.port(2));

    client.ask(mad, 1, 0);
    client.ask(mad, 1, 1);
    EXPECT_EQ(fates(subnet, FABRIC_WRONG_PKEY), 2U);
    client.ask(mad, 1, 2);
    subnet.apply("sm failover");
    EXPECT_EQ(fates(subnet, FABRIC_WRONG_LID), 1U);
    subnet.apply("sa down");
    client.ask(mad, 1, 2);
    EXPECT_EQ(fates(subnet, FABRIC_SA_DOWN), 1U);
    subnet.apply("sa up");
    client.ask(mad, 1, 2);
    subnet.settle();
    EXPECT_EQ(client.responses.size(), 1U);
}

TEST(SaModel, APathHasTheRateOfItsSlowestLinkAndTheSlOfItsPolicy)
{
    // The short way from A to C is slow, though the long way round is not.
    Subnet subnet("qos class=5 sl=3\nqos service=0x99 sl=4",
                  "Switch 4 \"S1\"\n[1] \"A\"[1] s=4\n[2] \"S2\"[2] s=4\n[3] \"S3\"[2]\n"
                  "Switch 4 \"S2\"\n[1] \"B\"[1] s=4\n[2] \"S1\"[2] s=4\n[3] \"S3\"[3] s=2\n"
                  "Switch 4 \"S3\"\n[1] \"C\"[1] s=4\n[2] \"S1\"[3]\n[3] \"S2\"[3] s=2\n"
                  "Hca 1 \"A\"\n[1] \"S1\"[1] s=4\nHca 1 \"B\"\n[1] \"S2\"[1] s=4\n"
                  "Hca 1 \"C\"\n[1] \"S3\"[1] s=4\n");
    auto path = [&](uint32_t from, uint32_t to, path_question question = {}) {
        ibway_path found{};

        EXPECT_TRUE(
            fabric_true_path(subnet.fabric, subnet.port(from), subnet.port(to), &question, &found));
        return std::make_pair(ibway_rate_mbps(ibway_code_of(found.rate)), int(found.sl));
    };

    EXPECT_EQ(path(1, 2), std::make_pair(40000U, 0));
    EXPECT_EQ(path(2, 3, {0, 5, 0}), std::make_pair(20000U, 3));
    EXPECT_EQ(path(1, 3, {0xffff, 6, 0x99}), std::make_pair(10000U, 4));
    EXPECT_EQ(path(3, 3), std::make_pair(40000U, 0));
}

// The capture's fabric, as far as it shows: ibsim's GUIDs, and the LIDs that OpenSM gave.
std::string captured_topology(int lmc)
{
    std::ostringstream leaf, hosts;

    leaf << "Switch 64 \"S\" # \"S\" lid 2\n";
    for (int i = 0; i <= 40; i++) {
        int lid = i == 1 ? (lmc ? 12 : 5) : i == 2 ? 8 : i == 40 ? (lmc ? 188 : 53) : 200 + 4 * i;

        leaf << "[" << i + 1 << "] \"H" << i << "\"[1]\n";
        hosts << "Hca 1 \"H" << i << "\"\n[1] \"S\"[" << i + 1 << "] # lid " << lid << " lmc "
              << lmc << "\n";
    }
    return leaf.str() + hosts.str();
}

TEST(SaModel, GivesOpenSmsBytesForEveryCapturedRequest)
{
    std::string capture = capture_file("opensm-3.3.23.txt");

    const char partitions[] = "partition 1 full=H1,H2\npartition 2 limited=H1,H3";
    Subnet plain(partitions, captured_topology(0)), ranged("", captured_topology(2));
    std::istringstream lines(capture);
    std::string title, request;
    int cases = 0;

    for (std::string line; std::getline(lines, line);) {
        title = line[0] == '#' ? line : title;
        request = line.rfind("REQ ", 0) == 0 ? line.substr(4) : request;
        if (line.rfind("RSP ", 0) != 0)
            continue;
        SCOPED_TRACE(title);

        const Subnet &subnet = contains(title, "LMC=2") ? ranged : plain;
        Client client(subnet, fabric_find_host(subnet.fabric, "H1")->index + 1);
        Bytes mad = from_hex(request), expected = from_hex(line.substr(4));
        bool lost = contains(title, "umad_status=110");
        uint16_t dlid = !lost ? 2 : contains(title, "(H40)") ? 53 : 5000;

        cases++;
        fabric_sa_send(client.client, dlid, 0, mad.data(), mad.size());
        subnet.settle();
        ASSERT_EQ(client.responses.size(), lost ? 0U : 1U);
        if (lost)
            continue;

        Bytes actual = client.responses[0];

        // ibsim writes the top of the transaction id, and damages the end of a long MAD.
        ibway_put32(&expected[8], 0);
        EXPECT_EQ(actual.size(), contains(title, "GetTable") ? 56 + 4 * 64 : expected.size());
        actual.resize(56 + 2 * 64);
        expected.resize(actual.size());
        EXPECT_EQ(actual, expected);
    }
    EXPECT_EQ(cases, 39);
}

TEST(SaModel, APortLearnsTheHighestLidFromItsSwitch)
{
    Subnet subnet("fabric fat-tree hosts=100");
    Bytes link = sa_request(IBWAY_SA_GET, IBWAY_SA_LINK, IBWAY_LINK_COMPONENT_FROM_LID);
    Bytes info = sa_request(IBWAY_SA_GET, IBWAY_SA_SWITCH_INFO, IBWAY_SWITCH_INFO_COMPONENT_LID);
    auto field = [&](const Bytes &request, size_t at) {
        return ibway_get16(&answer(subnet, subnet.port(40), request)[IBWAY_SA_HEADER_SIZE + at]);
    };

    ibway_put16(&link[IBWAY_SA_HEADER_SIZE], 40);
    EXPECT_EQ(field(link, IBWAY_LINK_TO_LID_AT), 102);
    ibway_put16(&info[IBWAY_SA_HEADER_SIZE], 102);
    EXPECT_EQ(field(info, IBWAY_SWITCH_INFO_LINEAR_TOP_AT), 106);
    subnet.apply("node1 lid 900");
    EXPECT_EQ(field(info, IBWAY_SWITCH_INFO_LINEAR_TOP_AT), 900);
}

TEST(VirtualFunction, SharesALidAndIsToldApartByItsGrh)
{
    Subnet subnet("fabric fat-tree hosts=4\nvirtual node[2-3] of node1");
    Pair physical(subnet, 1), guest(subnet, 2), other(subnet, 4);
    fabric_send bare = guest.to_me();

    bare.grh = false;
    other.send(guest.to_me());
    other.send(bare, 2);
    guest.send(bare);
    subnet.settle();
    EXPECT_EQ(guest.arrivals.size(), 1U);
    EXPECT_EQ(physical.arrivals.size(), 2U);
    EXPECT_EQ(fabric_traffic(subnet.fabric)->fates[FABRIC_NO_GRH], 1U);

    subnet.apply("node3 lid 900");
    EXPECT_EQ(subnet.port(1)->lid, 900);
    EXPECT_EQ(subnet.port(2)->lid, 900);
    subnet.apply("node2 port down");
    subnet.apply("node1 port down");
    EXPECT_FALSE(subnet.port(3)->active);
    subnet.apply("node1 port up");
    EXPECT_TRUE(subnet.port(3)->active);
    EXPECT_FALSE(subnet.port(2)->active);
}

TEST(Link, RetrainsAndComesBackUnlessItsPortIsDown)
{
    Subnet subnet("fabric fat-tree hosts=4");

    subnet.apply("link node[1-2] speed=QDR width=1");
    EXPECT_FALSE(subnet.port(1)->active);
    subnet.apply("node2 port down");
    subnet.settle();
    EXPECT_TRUE(subnet.port(1)->active);
    EXPECT_FALSE(subnet.port(2)->active);
    EXPECT_EQ(ibway_rate_mbps(subnet.port(1)->rate_code), 10000U);
}

} // namespace
