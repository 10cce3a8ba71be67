// The scenario language: what its lines are read as, and what is said of bad ones.
#include "fabric_support.h"

namespace
{

const char eight_hosts[] = "fabric fat-tree hosts=8 ports=2\n";

std::string error_of(const std::string &text)
{
    GError *error = nullptr;

    scenario_free(scenario_parse(text.data(), text.size(), "x.scn", nullptr, &error));
    return take_message(error);
}

std::vector<uint32_t> numbers(const host_set &set)
{
    std::vector<uint32_t> found;

    for (uint32_t i = 0; i < set.count; i++)
        found.push_back(host_set_at(&set, i) + 1);
    return found;
}

TEST(Scenario, TimesAreAbsoluteOrFollowTheLineAbove)
{
    Subnet subnet(std::string(eight_hosts) +
                  "0s sa down\n+1.5ms sa up\n\n2s  loss 0.25%  # a note\n+0.5m sm failover\n"
                  "+1h sa down\n+7ns sa up\n");
    const statement *lines = subnet.scenario->statements;
    const uint64_t times[] = {0, 1500000, 2000000000, 32000000000, 3632000000000, 3632000000007};

    ASSERT_EQ(subnet.scenario->statement_count, std::size(times));
    for (size_t i = 0; i < std::size(times); i++)
        EXPECT_EQ(lines[i].at_ns, times[i]);
    EXPECT_EQ(lines[2].line, 5U);
    EXPECT_STREQ(lines[2].text, "loss 0.25%");
    scenario_apply(subnet.fabric, &lines[2], nullptr);
    EXPECT_EQ(fabric_impairments(subnet.fabric)->loss_ppm, 2500U);
}

TEST(Scenario, HostsKeepTheirOrderWithoutRepeats)
{
    Subnet subnet(std::string(eight_hosts) + "0s node[6-8],NODE2,node7,@1-2,@20- resolve @7- as a");
    const statement &line = subnet.scenario->statements[0];

    EXPECT_EQ(numbers(line.hosts), (std::vector<uint32_t>{6, 7, 8, 2, 1}));
    EXPECT_EQ(numbers(line.targets.hosts), (std::vector<uint32_t>{7, 8}));
    for (uint32_t index = 0; index < 9; index++)
        EXPECT_EQ(host_set_has(&line.hosts, index), index < 2 || (index >= 5 && index < 8));
    EXPECT_EQ(subnet.scenario->labels[0].requests, 10U);
}

TEST(Scenario, ResolveTakesEverySettingAndKindOfTarget)
{
    Subnet subnet(std::string(eight_hosts) +
                  "0s node1 resolve random 3 window=2 by ipv6 pkey=0x8001 qos=9 service=0x10 "
                  "tclass=96 port=2 nodelay query-sa repeat=4 as a\n"
                  "0s node1 resolve 2001:db8::5 as b\n0s node1 resolve name:Nobody as c\n"
                  "0s node1 resolve lid:77 as d\n0s node1 resolve gid:fe80::9 as e\n");
    const statement *lines = subnet.scenario->statements;
    const auto &resolve = lines[0].resolve;
    const std::pair<int, const char *> literals[] = {{IBWAY_ADDR_IPV6, "2001:db8::5"},
                                                     {IBWAY_ADDR_NAME, "Nobody"},
                                                     {IBWAY_ADDR_LID, "77"},
                                                     {IBWAY_ADDR_GID, "fe80::9"}};
    char text[IBWAY_ADDR_TEXT_SIZE];

    EXPECT_EQ(lines[0].targets.type, TARGETS_RANDOM);
    EXPECT_EQ(std::make_tuple(resolve.by, resolve.window, resolve.repeat, resolve.port),
              std::make_tuple(IBWAY_ADDR_IPV6, 2U, 4U, 2U));
    EXPECT_EQ(
        std::make_tuple(resolve.pkey, resolve.qos_class, resolve.service_id, resolve.traffic_class),
        std::make_tuple(0x8001, 9, 16U, 96));
    EXPECT_EQ(resolve.flags, unsigned(IBWAY_LOOKUP_NODELAY | IBWAY_LOOKUP_QUERY_SA));
    EXPECT_EQ(subnet.scenario->requests, 16U);
    for (size_t i = 0; i < std::size(literals); i++) {
        EXPECT_EQ(lines[i + 1].targets.literal.type, literals[i].first);
        EXPECT_TRUE(
            contains(ibway_addr_format(&lines[i + 1].targets.literal, text), literals[i].second));
    }
}

TEST(Scenario, ExpectationsAreToldApartWhateverTheLabel)
{
    Subnet subnet(std::string(eight_hosts) +
                  "0s node1 resolve node2 as state\n0s node1 resolve node2 as lid\n"
                  "0s expect lid ok at-least 99.9% within 10ms\n0s expect state path dlid=2 sl=0\n"
                  "0s expect all state node3 query_route\n0s expect sa-dropped >= 5\n"
                  "0s expect node2 counter route_hits == 1\n");
    const statement *lines = subnet.scenario->statements + 2;

    EXPECT_EQ(lines[0].label, 1U);
    EXPECT_EQ(lines[0].outcome.at_least_ppm, 999000U);
    EXPECT_EQ(lines[0].outcome.within_ns, 10 * IBWAY_MS);
    EXPECT_EQ(lines[1].path.given, 1U << PATH_DLID | 1U << PATH_SL);
    EXPECT_EQ(lines[2].state, IBWAY_STATE_QUERY_ROUTE);
    EXPECT_EQ(lines[3].counter.which, unsigned(RUN_SA_DROPPED));
    EXPECT_EQ(lines[3].counter.comparison, COMPARE_AT_LEAST);
    EXPECT_EQ(lines[4].counter.which, unsigned(IBWAY_COUNTER_ROUTE_HITS));
    for (int i = 0; i < 5; i++)
        EXPECT_EQ(lines[i].type, STATEMENT_EXPECT_OUTCOME + i);
}

TEST(Scenario, TheLastOptionForAHostWins)
{
    Subnet subnet("set timeout 100 on node[1-3]\nset retries 7\nset timeout 200 on node[3-4]\n" +
                  std::string(eight_hosts));
    const int timeouts[] = {100, 100, 200, 200, 2000};

    for (uint32_t host = 0; host < std::size(timeouts); host++) {
        EXPECT_EQ(scenario_options(subnet.scenario, host)->resolver.timeout_ms, timeouts[host]);
        EXPECT_EQ(scenario_options(subnet.scenario, host)->resolver.retries, 7);
    }
    EXPECT_EQ(scenario_options(subnet.scenario, 4), scenario_options(subnet.scenario, 7));
}

TEST(Scenario, FilesAsPeopleSaveThemReadTheSame)
{
    Subnet subnet("\xef\xbb\xbf"
                  "FABRIC\tFat-Tree HOSTS=4 Speed=ndr # four\r\n\r\n  Seed 7\r\n"
                  "1MS\tNode1  RESOLVE ALL By GID AS first#note\r\n+0S Expect first OK");

    EXPECT_EQ(subnet.scenario->seed, 7U);
    EXPECT_STREQ(subnet.port(4)->speed->name, "NDR");
    ASSERT_EQ(subnet.scenario->statement_count, 2U);
    EXPECT_EQ(subnet.scenario->statements[0].resolve.by, IBWAY_ADDR_GID);
    EXPECT_EQ(subnet.scenario->statements[1].at_ns, IBWAY_MS);
}

TEST(Scenario, ABadLineGetsItsNumberItsCauseAndTheNearestWord)
{
    const std::pair<const char *, const char *> cases[] = {
        {"sead 7", "did you mean 'seed'?"},
        {"set rout_prot sa", "did you mean 'route_prot'?"},
        {"set timeout 2s", "2s"},
        {"fabric fat-tree hosts=4", "already given on line 1"},
        {"partition 0x8000", "not a partition key"},
        {"qos class=1 service=2 sl=3", "one of class= and service="},
        {"qos class=1 sl=16", "from 0 to 15"},
        {"link all speed=HDR width=3", "width"},
        {"node1 port down", "needs a time"},
        {"0s seed 3", "header line"},
        {"5 sa down", "its unit"},
        {"-1s sa down", "not a duration"},
        {"0.5ns sa down", "not a duration"},
        {"99999999999999999999999h sa down", "limit of a year"},
        {"0s", "statement is missing"},
        {"0s nod1 port down", "did you mean 'node1'?"},
        {"0s node[1-9] port down", "unknown host 'node9'"},
        {"0s @0 port down", "counting from 1"},
        {"0s @1-[8-999999] port down", "more than the limit"},
        {"0s node1 resolv node2 as a", "did you mean 'resolve'?"},
        {"0s resolve node2 as a", "needs hosts"},
        {"0s node1 port dwn", "did you mean 'down'?"},
        {"0s node1 port down 3", "node1 has no port 3"},
        {"0s sm restart new-lid", "did you mean 'new-lids'?"},
        {"0s sa dwn", "did you mean 'down'?"},
        {"0s sa down now", "unexpected 'now'"},
        {"0s all lid 9", "must be one host"},
        {"0s node1 lid 49152", "from 1 to 49151"},
        {"0s loss 101%", "percentage"},
        {"0s loss 5", "percentage"},
        {"0s delay 2ms..1ms", "backwards"},
        {"0s drop next 1 cm-rtv", "did you mean 'cm-rtu'?"},
        {"0s node1 address add node2", "not an IP address"},
        {"0s node1 inject abc to node2", "pairs of hexadecimal"},
        {"0s node1 resolve node2", "'as' is missing"},
        {"0s node1 resolve random 8 as a", "from 1 to 7"},
        {"0s node1 resolve node2 windw=1 as a", "did you mean 'window'?"},
        {"0s node1 resolve node2 qos=1 qos=2 as a", "given twice"},
        {"0s all resolve all repeat=1000000 as a", "past the limit of 20000000"},
        {"0s expect nothing ok", "no earlier line has the label"},
        {"0s expect sa-querys <= 1", "did you mean 'sa-queries'?"},
        {"0s expect multicasts < 1", "not a comparison"},
        {"0s expect node1 state node2 REDY", "did you mean 'READY'?"},
    };

    for (const auto &[line, cause] : cases) {
        std::string error = error_of(std::string(eight_hosts) + line);

        EXPECT_EQ(error.substr(0, 9), "x.scn:2: ") << line;
        EXPECT_TRUE(contains(error, cause));
    }
}

TEST(Scenario, LinesAreJudgedAgainstEachOther)
{
    const std::string start = std::string(eight_hosts) + "2s node1 resolve node2 as a\n";

    EXPECT_TRUE(contains(error_of(start + "1s sa down"), ":3: 1s is before"));
    EXPECT_TRUE(contains(error_of(start + "seed 4"), ":3: header lines go before"));
    EXPECT_TRUE(contains(error_of(start + "3s all resolve all as a"), "repeated from line 2"));
    EXPECT_EQ(error_of(start + "3s nobody resolve all as b\n3s expect b ok").find('\n'),
              std::string::npos);
    EXPECT_TRUE(contains(error_of("# nothing\n"), "x.scn:1: there is no fabric line"));
    EXPECT_TRUE(contains(error_of("seed 1\nfabrik fat-tree hosts=4"), ":2: 'fabrik'"));
    EXPECT_TRUE(contains(error_of("fabric file absent.topo"), ":1: there is no topology file"));
    EXPECT_TRUE(contains(error_of("fabric fat-tree"), "hosts= is missing"));
    EXPECT_TRUE(contains(error_of(eight_hosts + std::string(IBWAY_MAX_LINE + 1, 'x')), ":2: "));
}

TEST(Scenario, HeaderLinesThatConflictAreNamed)
{
    const std::pair<const char *, const char *> cases[] = {
        {"virtual node1 of node1", "x.scn:2: node1 cannot share its own LID"},
        {"virtual node2 of node1\nvirtual node3 of node2", "x.scn:3: node2 already has"},
        {"virtual node2 of node1\nremote node1 via node3", "x.scn:3: other hosts already share"},
        {"virtual node2 of node1\nethernet node1 port=1", "x.scn:3: port 1 of node1 shares"},
        {"remote node2 via node1 prefix=0xfe80000000000000", "x.scn:2: a remote host needs"},
        {"alias node1 0x0002c90300000201", "is in use by node2"},
        {"prefix 0xfec0", "x.scn:2: '0xfec0' is not a subnet prefix"},
        {"0s node1 resolve node2 by name kernel as a", "x.scn:2: the kernel asks only by GID"},
    };

    for (const auto &[lines, message] : cases)
        EXPECT_TRUE(contains(error_of(std::string(eight_hosts) + lines), message));
}

} // namespace
