// Host lists, topology files and fat trees.
#include "engine/config/hostlist.h"
#include "fabric_support.h"

#include <memory>

namespace
{

using Topology = std::unique_ptr<struct topology, decltype(&topology_free)>;

std::string take_problems(ibway_problems &problems)
{
    std::string text;

    for (size_t i = 0; i < problems.count; i++)
        text += std::to_string(problems.items[i].line) + ": " + problems.items[i].message + "\n";
    ibway_problems_clear(&problems);
    return text;
}

std::string expand(const std::string &text)
{
    ibway_problems problems{};
    ibway_hostlist list{};
    std::string names;

    ibway_hostlist_parse(&list, text.c_str(), 3, &problems);
    for (size_t i = 0; i < list.count; i++)
        names += (i ? " " : "") + std::string(list.names[i]);
    ibway_hostlist_clear(&list);
    return names + take_problems(problems);
}

TEST(HostList, ExpandsAsSlurmDoes)
{
    EXPECT_EQ(expand("node[1-3,12],gpu[09-11],login"),
              "node1 node2 node3 node12 gpu09 gpu10 gpu11 login");
    EXPECT_EQ(expand("r[1-2]-n[8,9]ib"), "r1-n8ib r1-n9ib r2-n8ib r2-n9ib");
    EXPECT_EQ(expand("n[9-10],n[001-2]"), "n9 n10 n001 n002");
}

TEST(HostList, NamesWhatIsWrong)
{
    const std::pair<std::string, const char *> cases[] = {
        {"n[1-3", "not closed"},   {"n1]", "has no '['"},
        {"n[3-1]", "backwards"},   {"n[a-c]", "numbers"},
        {"n[1,]", "numbers"},      {"n[[1]]", "numbers"},
        {"a,,b", "empty"},         {"", "empty"},
        {"a b", "commas"},         {std::string(62, 'n') + "[9-10]", "63 bytes"},
        {"n[1-1048577]", "limit"}, {"a[1-999999999999999999]b[1-999999999999999999]", "limit"},
    };

    for (const auto &[text, cause] : cases) {
        EXPECT_TRUE(contains(expand(text), "3: bad host list"));
        EXPECT_TRUE(contains(expand(text), cause));
    }
}

Topology read(const std::string &text, std::string *error = nullptr)
{
    ibway_problems problems{};
    Topology topology(topology_parse(text.data(), text.size(), &problems), topology_free);
    std::string message = take_problems(problems);

    EXPECT_EQ(message.empty(), topology != nullptr);
    if (error)
        *error = message;
    else
        EXPECT_EQ(message, "");
    return topology;
}

// Each host's ports, as "NAME DEVICE/PORT LID GUID LINK".
std::string describe(const Topology &topology)
{
    std::string text;

    for (uint32_t i = 0; topology && i < topology->host_count; i++) {
        const topology_host &host = topology->hosts[i];

        for (guint j = 0; j < host.ports->len; j++) {
            const auto *port = static_cast<const topology_port *>(host.ports->pdata[j]);
            char line[200];

            snprintf(line, sizeof line, "%s %s/%u %u %lx %ux%s\n", host.name, port->node->device,
                     port->number, port->lid, port->guid, port->lanes, port->speed->name);
            text += line;
        }
    }
    return text;
}

std::string with(std::string text, const std::string &from, const std::string &to)
{
    EXPECT_TRUE(contains(text, from));
    for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
        text.replace(at, from.size(), to);
    return text;
}

const char records[] = "# A small site\n"
                       "switchguid=0xa0(a0)\n"
                       "Switch\t8 \"S-a0\"\t# \"leaf #1\" base port 0 lid 1 lmc 0\n"
                       "[1]\t\"H-10\"[1](11)\t# \"gpu2 mlx5_1\" lid 7 4xHDR\n"
                       "[2]\t\"H-20\"[2](22)\t# \"gpu2 mlx5_0\" lid 8 2xHDR\n"
                       "[3]\t\"H-30\"[1](31)\t# \"MT4123 ConnectX6\" lid 65535 4xEDR\n"
                       "[4]\t\"H-40\"[1](41)\t# \"Vendor Aggregation Node\" lid 9 4xHDR\n"
                       "[5]\t\"H-50\"[1](51)\t# \"gpu10 HCA-1\" lid 7 4xFDR\n"
                       "\n"
                       "caguid=0x10\n"
                       "Ca\t1 \"H-10\"\t# \"gpu2 mlx5_1\"\n"
                       "[1](11)\t\"S-a0\"[1]\t# lid 7 lmc 0 \"leaf #1\" lid 1 4xHDR\n"
                       "caguid=0x20\n"
                       "Ca\t2 \"H-20\"\t# \"gpu2 mlx5_0\"\n"
                       "[2](22)\t\"S-a0\"[2]\t# lid 8 lmc 0 \"leaf #1\" lid 1 2xHDR\n"
                       "caguid=0x30\n"
                       "Ca\t1 \"H-30\"\t# \"MT4123 ConnectX6\"\n"
                       "[1](31)\t\"S-a0\"[3]\t# lid 65535 lmc 0 \"leaf #1\" lid 1 4xEDR\n"
                       "caguid=0x40\n"
                       "Ca\t1 \"H-40\"\t# \"Vendor Aggregation Node\"\n"
                       "[1](41)\t\"S-a0\"[4]\t# lid 9 lmc 0 \"leaf #1\" lid 1 4xHDR\n"
                       "caguid=0x50\n"
                       "Ca\t1 \"H-50\"\t# \"gpu10 HCA-1\"\n"
                       "[1](51)\t\"S-a0\"[5]\t# lid 7 lmc 0 \"leaf #1\" lid 1 4xFDR\n";

const char records_hosts[] = "gpu10 HCA-1/1 3 51 4xFDR\n"
                             "gpu2 mlx5_0/2 8 22 2xHDR\n"
                             "gpu2 mlx5_1/1 7 11 4xHDR\n"
                             "h-0000000000000030 mlx5_0/1 2 31 4xEDR\n";

const char port_list[] = "CA 5 2 0x12 4x QDR - SW 1 3 0xa0 ( 'oss1 HCA-1' - 'edge # 1' )\n"
                         "CA 4 1 0x11 4x QDR - SW 1 2 0xa0 ( 'oss1 HCA-1' - 'edge # 1' )\n"
                         "SW 1 4 0xa0 4x ??? 'edge # 1'\n"
                         "SW 1 3 0xa0 4x QDR - CA 5 2 0x12 ( 'edge # 1' - 'oss1 HCA-1' )\n"
                         "SW 1 2 0xa0 4x QDR - CA 4 1 0x11 ( 'edge # 1' - 'oss1 HCA-1' )\n"
                         "SW 1 1 0xa0 4x DDR - CA 6 1 0x21 ( 'edge # 1' - 'mds HCA-1' )\n"
                         "CA 6 1 0x21 4x DDR - SW 1 1 0xa0 ( 'mds HCA-1' - 'edge # 1' )\n";

const char short_form[] = "Switch 8 \"Edge\"\n[1] \"A\"[1] w=12\n[2] \"B\"[2] s=7\n\n"
                          "Hca 1 \"A\"\n[1] \"Edge\"[1] w=12\n\nHca 2 \"B\"\n[2] \"Edge\"[2] s=7\n";

TEST(Topology, MakesHostsOfAdaptersAndMendsTheirLids)
{
    Topology topology = read(records);

    EXPECT_EQ(describe(topology), records_hosts);
    EXPECT_EQ(topology->adapter_count, 5U);
    EXPECT_EQ(topology->reassigned_lids, 2U);
    EXPECT_EQ(topology_find_host(topology.get(), "GPU2"), 2U);
}

TEST(Topology, ReadsPortListsAndIbsimsShortForm)
{
    EXPECT_EQ(describe(read(port_list)),
              "mds HCA-1/1 6 21 4xDDR\noss1 HCA-1/1 4 11 4xQDR\noss1 HCA-1/2 5 12 4xQDR\n");
    EXPECT_EQ(describe(read(short_form)),
              "A mlx5_0/1 1 100001 12xSDR\nB mlx5_0/2 2 100004 4xQDR\n");
}

TEST(Topology, RepeatedOrUnusableDescriptionsNameNoHost)
{
    std::string hosts = describe(read(with(records, "gpu2 mlx5_1", "gpu2 mlx5_0")));

    EXPECT_TRUE(contains(hosts, "h-0000000000000010 mlx5_0/1 7"));
    EXPECT_TRUE(contains(hosts, "h-0000000000000020 mlx5_0/2 8"));
    for (const char *name : {"../etc", "a,b", "10.0.0.1", "all"})
        EXPECT_TRUE(contains(describe(read(with(records, "gpu10", name))), "h-0000000000000050"));
}

TEST(Topology, FilesAsPeopleSaveThemReadTheSame)
{
    for (std::string clean : {records, port_list, short_form}) {
        const std::string variants[] = {
            with(clean, "\n", "\r\n"),
            "\xef\xbb\xbf" + clean,
            clean.substr(0, clean.size() - 1),
            with(clean, "\n", "  # a \"note\"\n\n"),
            with(clean, "\n", " \n\t"),
            "$ ibnetdiscover\nibwarn: [7] no answer\n" + clean + "switch01 [standalone] # ",
        };

        for (const std::string &variant : variants)
            EXPECT_EQ(describe(read(variant)), describe(read(clean))) << variant;
    }
    EXPECT_EQ(describe(read(with(records, "\t", ""))), records_hosts);
    EXPECT_EQ(describe(read(with(records, "\t", "    "))), records_hosts);
    EXPECT_EQ(describe(read(
                  with(with(with(with(records, "Ca\t", "CA\t"), "Switch", "SWITCH"), "lid", "LID"),
                       "xHDR", "Xhdr"))),
              records_hosts);
}

TEST(Topology, ACutAtAnyByteIsNamedAsSuch)
{
    for (std::string whole : {records, port_list}) {
        for (size_t size = 0; size < whole.size() - 1; size++) {
            std::string error;

            EXPECT_FALSE(read(whole.substr(0, size), &error)) << size;
            EXPECT_TRUE(contains(error, "cut off")) << size;
        }
    }
}

TEST(Topology, NamesTheLineAndTheCause)
{
    const std::string cases[][3] = {
        {"\"H-50\"[1](51)", "\"H-60\"[1](51)", "8: dangling link: \"H-60\" is never described"},
        {"[1](11)\t\"S-a0\"[1]", "[1](11)\t\"S-a0\"[2]", "4: dangling link: its far end"},
        {"[2]\t\"H-20\"", "[1]\t\"H-20\"", "5: port 1 was already cabled on line 4"},
        {"[5]\t", "[9]\t", "8: port 9 is past the 8"},
        {"1 \"H-30\"", "1 \"H-10\"", "17: the node \"H-10\" was already described on line 11"},
        {"[1](31)\t", "[1](11)\t", "18: the GUID 0x0000000000000011 is also on line 12"},
        {"lid 9 4xHDR", "lid 9 4xHRD", "7: unknown link speed 'HRD'"},
        {"Switch\t", "Swich\t", "3: this line, starting 'Swich', is not a node"},
        {"Switch\t", "Swich\t", "did you mean 'Switch'?"},
        {"caguid=0x20", "what is this", "13: this line, starting 'what'"},
        {"caguid=0x20", "include \"more.net\"", "13: ibsim's 'include' lines are not read"},
        {"lid 8 lmc 0", "lid 8 lmc 8", "15: an LMC is at most 7"},
    };
    std::string error;

    for (const auto &[from, to, message] : cases) {
        EXPECT_FALSE(read(with(records, from, to), &error));
        EXPECT_TRUE(contains(error, message));
    }
    EXPECT_FALSE(read(std::string(records) + short_form, &error));
    EXPECT_TRUE(contains(error, "a file holds one subnet"));
}

struct Site {
    const char *file;
    unsigned switches, adapters, ports;
    const char *sample;
};

const Site sites[] = {
    {"stage-qdr-2014.topo", 8, 144, 145, "stage114 mlx4_0/1 105 24be05ffff980031 4xQDR"},
    {"dgx-ndr.topo", 40, 582, 582, "a08-p1-dgx-04-c01 mlx5_5/1 647 e09d7303007a4bd8 4xNDR"},
    {"director-hdr-puttylog.topo", 400, 2328, 2328, "SAT111092710037 ibp11s0f0/1 4049"},
    {"lab-loopcables-stderr.topo", 2, 6, 6, "r-ufm111 HCA-1/2 3 2c903003421b2 4xFDR"},
    {"manpage-2007-grouped.topo", 2, 4, 5, "h-0008f10403960558 mlx5_0/1 10 8f10403960559 1xSDR"},
    {"plafrim-ports.txt", 9, 125, 125, "devel08 HCA-1/1 120 3048ffffcb285d 4xDDR"},
    {"ibsim-2sw2path4hca2port.net", 2, 2, 4, "Hca2 mlx5_0/2 4 100005 4xSDR"},
};

TEST(Topology, RealFilesGiveTheirCountsAndNeverLessWhenCut)
{
    for (const Site &site : sites) {
        auto text = reference_file(std::string("topologies/") + site.file);

        if (!text)
            GTEST_SKIP() << "the reference topologies are not beside the checkout";
        SCOPED_TRACE(site.file);

        Topology topology = read(*text);

        ASSERT_TRUE(topology);
        EXPECT_EQ(topology->switches->len, site.switches);
        EXPECT_EQ(topology->adapter_count, site.adapters);
        EXPECT_EQ(topology->adapter_ports, site.ports);
        EXPECT_TRUE(contains(describe(topology), site.sample));

        size_t end = text->find_last_of("])"), cuts = text->size() > 100000 ? 7 : 97;

        for (size_t cut = 0; cut < cuts; cut++) {
            std::string error;

            EXPECT_FALSE(read(text->substr(0, (end - 200) * cut / cuts), &error));
            EXPECT_TRUE(contains(error, "cut off"));
        }
    }
}

Topology tree(uint32_t hosts, uint8_t ports = 1, uint8_t lmc = 0, std::string *error = nullptr)
{
    fat_tree shape = {hosts, ports, lmc, link_speed_find("HDR", nullptr)};
    ibway_problems problems{};
    Topology topology(topology_fat_tree(&shape, 1, &problems), topology_free);
    std::string message = take_problems(problems);

    if (error)
        *error = message;
    return topology;
}

TEST(FatTree, HasTheSwitchesThatItsSizeNeedsAndNoneOverfull)
{
    const std::pair<uint32_t, unsigned> sizes[] = {{1, 1},        {64, 1},      {65, 5},
                                                   {1024, 48},    {2048, 96},   {2049, 225},
                                                   {32768, 2560}, {46000, 2209}};

    for (const auto &[hosts, switches] : sizes) {
        Topology topology = tree(hosts);

        EXPECT_EQ(topology->switches->len, switches) << hosts;
        EXPECT_EQ(topology_find_host(topology.get(), ("node" + std::to_string(hosts)).c_str()),
                  hosts);
        for (guint i = 0; i < topology->switches->len; i++) {
            guint cabled = static_cast<topology_node *>(topology->switches->pdata[i])->ports->len;

            EXPECT_TRUE(cabled >= 1 && cabled <= 64) << hosts;
        }
    }
}

TEST(FatTree, GivesEachPortItsRangeOfLids)
{
    EXPECT_EQ(describe(tree(2, 2, 2)),
              "node1 mlx5_0/1 4 2c90300000101 4xHDR\nnode1 mlx5_0/2 12 2c90300000102 4xHDR\n"
              "node2 mlx5_0/1 8 2c90300000201 4xHDR\nnode2 mlx5_0/2 16 2c90300000202 4xHDR\n");
}

TEST(FatTree, RefusesMoreLidsThanASubnetHas)
{
    std::string error;

    EXPECT_TRUE(tree(383, 1, 7));
    EXPECT_FALSE(tree(384, 1, 7));
    EXPECT_FALSE(tree(24000, 2));
    EXPECT_FALSE(tree(UINT32_MAX, 16, 7));
    EXPECT_FALSE(tree(47000, 1, 0, &error));
    EXPECT_TRUE(contains(error, "only 49151"));
}

} // namespace
