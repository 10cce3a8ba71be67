// The readers of the daemon's files: options, addresses, hosts and routes.
#include "engine/config/files.h"
#include "support.h"

#include <gtest/gtest.h>

namespace
{

using Lines = std::vector<std::string>;

// Each problem as "LINE:E" or "LINE:W", and all the messages together.
struct Problems : ibway_problems {
    Problems() : ibway_problems{}
    {
    }

    Problems(const Problems &) = delete;

    ~Problems()
    {
        ibway_problems_clear(this);
    }

    Lines places() const
    {
        Lines found;

        for (size_t i = 0; i < count; i++)
            found.push_back(std::to_string(items[i].line) +
                            (items[i].severity == IBWAY_PROBLEM_ERROR ? ":E" : ":W"));
        return found;
    }

    bool mention(const std::string &text) const
    {
        for (size_t i = 0; i < count; i++)
            if (std::string(items[i].message).find(text) != std::string::npos)
                return true;
        return false;
    }
};

std::string replace(const std::string &text, char from, const std::string &to)
{
    std::string result;

    for (char c : text)
        result += c == from ? to : std::string(1, c);
    return result;
}

Lines as_people_save(const std::string &text)
{
    std::string utf16 = "\xff\xfe";

    for (char c : replace(text, '\n', "\r\n"))
        utf16 += {c, '\0'};
    return {text,
            replace(text, '\n', "\r\n"),
            replace(text, '\n', "\r"),
            replace(text, '\n', "\r\r\n"),
            replace(text, '\n', "  # a remark\n"),
            replace(text, ' ', "\t "),
            "\xef\xbb\xbf" + text,
            text.substr(0, text.size() - 1),
            utf16};
}

std::string text_of(const ibway_addr &addr)
{
    char text[IBWAY_ADDR_TEXT_SIZE];

    return ibway_addr_format(&addr, text);
}

std::string text_of(const ibway_gid &gid)
{
    return text_of(ibway_addr_of_gid(&gid));
}

ibway_options options_of(const std::string &text, Problems &problems)
{
    ibway_options options;

    ibway_options_init(&options);
    ibway_options_read(&options, text.data(), text.size(), &problems);
    return options;
}

TEST(Options, NulByteEndsOnlyItsLine)
{
    Problems problems;
    const ibway_options options =
        options_of(std::string("retries 5") + '\0' + "9 junk\r\ntimeout 7\n", problems);

    EXPECT_EQ(options.resolver.retries, 5);
    EXPECT_EQ(options.resolver.timeout_ms, 7);
    EXPECT_EQ(problems.places(), Lines{"1:E"});
    EXPECT_EQ(problems.skippable, 1U);
}

TEST(Options, DefaultsAreIbacmsButForTheDepths)
{
    Problems problems;
    const ibway_options options = options_of("", problems);
    const ibway_resolver_options &resolver = options.resolver;

    EXPECT_EQ((std::vector{resolver.timeout_ms, resolver.retries, resolver.addr_timeout_minutes,
                           resolver.route_timeout_minutes, resolver.min_mtu_code,
                           resolver.min_rate_code, options.server_port}),
              (std::vector{2000, 2, 1440, -1, 4, 3, 6125}));
    EXPECT_EQ((std::vector{resolver.resolve_depth, resolver.sa_depth, resolver.send_depth}),
              (std::vector{32, 4, 32}));
    EXPECT_EQ(options.server_mode, IBWAY_SERVER_UNIX);
    EXPECT_FALSE(options.ethernet_ports);
}

TEST(Options, ReadTheSameHoweverTheyAreSaved)
{
    for (const auto &text : as_people_save("timeout 5\nRoute_Prot ACM\nTIMEOUT 300 # later wins\n"
                                           "qos_service_ids 0x10-0x20,7\nmin_rate 100\n"
                                           "acme_plus_kernel_only TRUE\nlog_file /tmp/Log\n")) {
        Problems problems;
        const ibway_options options = options_of(text, problems);

        EXPECT_EQ(problems.places(), Lines{});
        EXPECT_EQ(options.resolver.timeout_ms, 300);
        EXPECT_EQ(options.resolver.route_prot, IBWAY_ROUTE_ACM);
        EXPECT_EQ(options.resolver.qos_service_ids.count, 2U);
        EXPECT_EQ(options.resolver.qos_service_ids.ranges[0].high, 0x20U);
        EXPECT_EQ(options.resolver.min_rate_code, 16);
        EXPECT_TRUE(options.acme_plus_kernel_only);
        EXPECT_STREQ(options.log_file, "/tmp/Log");
    }
}

TEST(Options, EveryProblemIsNamedAndChangesNothing)
{
    Problems problems;
    const ibway_options options =
        options_of("timeout 2s\ntimout 5\nroute_prot as\nretries\nmin_mtu 1500\nsa_depth 0\n"
                   "provider ssa\nqos_service_ids 9-1\nserver_port 65536\nsa_gid 10.0.0.1\n",
                   problems);

    EXPECT_EQ(problems.places(),
              (Lines{"1:E", "2:W", "3:E", "4:E", "5:E", "6:E", "7:E", "8:E", "9:E", "10:E"}));
    EXPECT_TRUE(problems.mention("milliseconds"));
    EXPECT_TRUE(problems.mention("did you mean 'timeout'"));
    EXPECT_TRUE(problems.mention("'ssa'"));
    EXPECT_EQ(options.resolver.timeout_ms, 2000);
    EXPECT_EQ(problems.skippable, 6U) << "all but sa_depth, the unknown one, and those ibacm lacks";
}

TEST(Options, WhatIbacmReadsAsMeantIsOnlyAWarning)
{
    Problems problems;
    const ibway_options options = options_of("log_level 7\ntimeout 1500ms\nretries -1\n"
                                             "min_rate 40Gb\nsa_depth 99999\naddr_timeout 5;\n",
                                             problems);

    EXPECT_EQ(problems.places(), (Lines{"1:W", "2:W", "3:W", "4:W", "5:W", "6:W"}));
    EXPECT_EQ((std::vector{options.log_level, options.resolver.timeout_ms, options.resolver.retries,
                           options.resolver.min_rate_code, options.resolver.sa_depth,
                           options.resolver.addr_timeout_minutes}),
              (std::vector{2, 1500, 0, 7, 4096, 5}));
}

TEST(Options, WordsAfterAValueAreNamed)
{
    Problems problems;

    EXPECT_EQ(options_of("timeout 20 s\n", problems).resolver.timeout_ms, 20);
    EXPECT_EQ(problems.places(), Lines{"1:W"});
    EXPECT_TRUE(problems.mention("'s' after the value is ignored, so timeout is 20 milliseconds"));
}

TEST(Options, ADepthOfOneGetsAdviceUnlessALaterLineRaisesIt)
{
    Problems problems;

    options_of("resolve_depth 1\nsa_depth 1\nsend_depth 1\nsa_depth 8\n", problems);
    EXPECT_EQ(problems.places(), (Lines{"1:W", "3:W"}));
    EXPECT_EQ(problems.advice, 2U);
}

TEST(Options, ProvidersAreChosenByPrefixAndPortsExcludedByName)
{
    Problems problems;
    const ibway_options options =
        options_of("provider ibacmp default\nprovider ibacmp 0xFEC0000000000000\n"
                   "provider dsap DEFAULT\nexclude_ports mlx5_1,MLX5_0:2\nexclude_ports a:0\n",
                   problems);

    EXPECT_EQ(problems.places(), Lines{"5:E"});
    EXPECT_STREQ(ibway_options_provider(&options, 0xfec0000000000000), "ibacmp");
    EXPECT_STREQ(ibway_options_provider(&options, 0xfe80000000000000), "dsap");
    EXPECT_TRUE(ibway_options_exclude_port(&options, "mlx5_1", 1));
    EXPECT_TRUE(ibway_options_exclude_port(&options, "mlx5_0", 2));
    EXPECT_FALSE(ibway_options_exclude_port(&options, "mlx5_0", 1));
    EXPECT_FALSE(ibway_options_exclude_port(&options, "mlx5_10", 1));
}

TEST(Options, RealFilesHaveNoBadValue)
{
    auto stock = reference_file("config/ibacm_opts-2013.cfg");
    auto forked = reference_file("config/ibacm_opts-ssa.cfg");
    Problems of_stock, of_fork;

    if (!stock || !forked)
        GTEST_SKIP() << "the reference data is absent";
    options_of(stock.value_or(""), of_stock);
    options_of(forked.value_or(""), of_fork);
    EXPECT_EQ(of_stock.count, 3U);
    EXPECT_EQ(of_stock.advice, 3U);
    EXPECT_EQ(of_fork.errors, 0U);
    EXPECT_EQ(of_fork.warnings - of_fork.advice, 11U);
}

Lines describe(const ibway_local_address *locals, size_t count)
{
    Lines found;

    for (size_t i = 0; i < count; i++)
        found.push_back(text_of(locals[i].addr) + " " + locals[i].device + " " +
                        std::to_string(locals[i].port_number) + " " +
                        std::to_string(locals[i].pkey));
    return found;
}

Lines addresses_of(const std::string &text, bool allow_ips, Problems &problems)
{
    ibway_local_address *locals;
    size_t count = ibway_addresses_read(text.data(), text.size(), allow_ips, &locals, &problems);
    Lines found = describe(locals, count);

    free(locals);
    return found;
}

TEST(AddressFile, ReadsTheSameHoweverItIsSaved)
{
    for (const auto &text : as_people_save("# head\n\nNode1 mlx5_0 1 DEFAULT\n"
                                           "10.0.0.1 mlx5_1 2 8001\nfd00::1 mlx5_0 1 0x10 x\n")) {
        Problems problems;

        EXPECT_EQ(addresses_of(text, true, problems),
                  (Lines{"Node1 mlx5_0 1 0", "10.0.0.1 mlx5_1 2 32769", "fd00::1 mlx5_0 1 16"}));
        EXPECT_EQ(problems.places(), Lines{});
    }
}

TEST(AddressFile, BadLinesAreErrorsAndUnwantedIpsWarnings)
{
    Problems problems;
    const std::string text = "a mlx5_0 1\nb mlx5_0 0 default\nc mlx5_0 1 defualt\n"
                             "10.0.0.300 mlx5_0 1 default\n10.0.0.1 mlx5_0 1 default\n"
                             "d mlx5_0 1 0x8000\nfd00::1/64 mlx5_0 1 default\n" +
                             std::string(65, 'x') + " mlx5_0 1 default\ngood mlx5_0 1 default\n";

    EXPECT_EQ(addresses_of(text, false, problems), Lines{"good mlx5_0 1 0"});
    EXPECT_EQ(problems.places(), (Lines{"1:E", "2:E", "3:E", "4:E", "5:W", "6:E", "7:E", "8:E"}));
    EXPECT_TRUE(problems.mention("did you mean 'default'"));
    EXPECT_TRUE(problems.mention("support_ips_in_addr_cfg"));
}

TEST(AddressFile, WithoutOneTheHostNameGoesOnTheFirstActivePort)
{
    const ibway_port_info down = {"mlx5_0", 1, 1, 2, false}, up = {"mlx5_0", 1, 2, 2, true},
                          other = {"mlx5_1", 2, 1, 1, true};
    const ibway_port_info *ports[] = {&down, &up, &other};
    ibway_local_address locals[4];

    EXPECT_EQ(
        describe(locals, ibway_addresses_default("gpu7.example.org", ports, 3, locals)),
        (Lines{"gpu7-1 mlx5_0 1 0", "gpu7 mlx5_0 2 0", "gpu7-2 mlx5_0 2 0", "gpu7-3 mlx5_1 1 0"}));
}

TEST(HostsFile, BadLinesAreReportedAndSkipped)
{
    for (const auto &text : as_people_save("a fe80::1\nb\nc 10.0.0.1\n10.0.0.4 FE80::4\nd ::\n")) {
        Problems problems;
        ibway_host *hosts;
        size_t count = ibway_hosts_read(text.data(), text.size(), &hosts, &problems);
        Lines found;

        for (size_t i = 0; i < count; i++)
            found.push_back(text_of(hosts[i].addr) + " " + text_of(hosts[i].gid));
        free(hosts);
        EXPECT_EQ(found, (Lines{"a fe80::1", "10.0.0.4 fe80::4"}));
        EXPECT_EQ(problems.places(), (Lines{"2:W", "3:W", "5:W"}));
    }
}

TEST(HostsFile, PartitionHeadingsAndExtraColumnsAreRead)
{
    for (const auto &text :
         as_people_save("a fe80::1\n[pkey = 0x8001]\nb fe80::2 0xaabbcc 0x80\n[PKEY=6FFF]\n"
                        "c fe80::3\n[pkey = blue]\nd fe80::4\n[ pkey = 2 ]\ne fe80::5\n")) {
        Problems problems;
        ibway_host *hosts;
        size_t count = ibway_hosts_read(text.data(), text.size(), &hosts, &problems);
        Lines found;

        for (size_t i = 0; i < count; i++)
            found.push_back(text_of(hosts[i].addr) + " " +
                            std::to_string(ibway_host_event(&hosts[i], 1).neighbour.pkey));
        free(hosts);
        EXPECT_EQ(found, (Lines{"a 0", "b 32769", "c 28671", "e 2"}));
        EXPECT_EQ(problems.places(), Lines{"6:W"});
    }
}

Lines routes_of(const std::string &text, uint64_t guid, Problems &problems, size_t piece = 4096,
                bool check_all = false)
{
    ibway_routes *routes = ibway_routes_new(&guid, 1, check_all, &problems);
    const ibway_gid sgid = ibway_gid_make(0xfec0000000000000, guid);
    ibway_path path;
    Lines found;

    for (size_t at = 0; at < text.size(); at += piece)
        ibway_routes_feed(routes, text.data() + at, std::min(piece, text.size() - at));
    ibway_routes_finish(routes);
    for (size_t cursor = 0; ibway_routes_next(routes, &sgid, &cursor, &path);)
        found.push_back(std::to_string(path.slid) + ">" + std::to_string(path.dlid) + " " +
                        text_of(path.dgid) + " " + std::to_string(path.sl) + " " +
                        std::to_string(ibway_code_of(path.mtu)) + " " +
                        std::to_string(ibway_code_of(path.rate)));
    ibway_routes_free(routes);
    return found;
}

const char dump[] = "Switch 0x00000000000000a1, base LID 1, \"a # b, base LID 9\", port 0\n"
                    "0x0002 : 0 : 9 : 3\n"
                    "Channel Adapter 0x00000000000000b2, base LID 2, \"n1 HCA-1\", port 1\n"
                    "# LID : SL : MTU : RATE\n"
                    "0x0001 : 0 : 5 : 7\n"
                    "0x0003 : 2 : 4 : 16\n"
                    "0x0004 : UNREACHABLE\n"
                    "0xffff : 0 : 4 : 3\n"
                    "0x0005 : 0 : 4 : 3\n"
                    "Chanel Adapter 0x00000000000000d4 base, port 1\n"
                    "0x0003 : 7 : 1 : 2\n"
                    "Router 0x00000000000000c3, base LID 3, \"r\", port 1\n";

TEST(RouteFile, ReadsTheSameInPiecesOfAnySizeHoweverItIsSaved)
{
    for (const auto &text : as_people_save(dump)) {
        for (size_t piece : {1, 2, 3, 7, 64, 4096}) {
            Problems problems;

            EXPECT_EQ(routes_of(text, 0xb2, problems, piece),
                      (Lines{"2>1 fec0::a1 0 5 7", "2>3 fec0::c3 2 4 16"}));
            EXPECT_EQ(problems.places(), (Lines{"8:W", "10:W", "9:W"})) << piece << text;
        }
    }
}

TEST(RouteFile, OtherPortsRowsAreCheckedOnRequest)
{
    Problems problems;

    EXPECT_EQ(routes_of(dump, 0xee, problems, 4096, true), Lines{});
    EXPECT_EQ(problems.places(), (Lines{"2:W", "8:W", "10:W"}));
}

TEST(RouteFile, BinaryOrEndlessLineIsRefusedWithItsLine)
{
    for (const auto &tail : {std::string(1, '\0'), std::string(3 * IBWAY_MAX_LINE, 'x')}) {
        Problems problems;

        routes_of("\n\n" + tail, 1, problems);
        EXPECT_EQ(problems.places(), Lines{"3:E"});
    }
}

TEST(RouteFile, RealDumpGivesEveryPathOfAPort)
{
    auto text = reference_file("config/opensm-path-records-sample.dump");
    Problems problems;

    if (!text)
        GTEST_SKIP() << "the reference data is absent";

    const Lines paths = routes_of(text.value_or(""), 0x0008f104039a0169, problems, 100, true);

    ASSERT_EQ(paths.size(), 5U);
    EXPECT_EQ(paths[2], "203>247 fec0::8:f104:39a:18d 0 4 6");
    EXPECT_EQ(problems.places(), Lines{});
}

} // namespace
