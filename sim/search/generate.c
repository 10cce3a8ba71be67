/*
 * A seed's scenario: a small fabric with odd options, a storm of lookups and faults, and then a
 * calm in which the checkers expect everything to work. Each seed leaves out some kinds of fault,
 * so that the rest come often enough to meet one another.
 */
#include "sim/search/changes.h"
#include "sim/search/connections.h"
#include "sim/search/search.h"

#include <inttypes.h>

static const struct {
    unsigned rarity;
    const char *pattern;
} header_lines[] = {
    {4, "set route_prot acm"},
    {8, "set route_prot {sa|acm|auto} on $h"},
    {6, "set reply_route sa"},
    {8, "set loopback_prot none"},
    {5, "set resolve_depth {1|2|4}"},
    {5, "set sa_depth {1|2}"},
    {4, "set send_depth {1|2}"},
    {8, "set recv_depth {1|4}"},
    {2, "set verify_interval {1|2|5|20}"},
    {50, "set verify_interval 0"},
    {12, "set verify_rate {6|600}"},
    {8, "set multicast_rate {2|20}"},
    {6, "set timeout {1|300|4000}"},
    {8, "set retries {0|1|4}"},
    {8, "set addr_timeout {0|1|-1}"},
    {8, "set route_timeout {0|1}"},
    {8, "set cache_size {4|5}"},
    {12, "set request_limit {1|3}"},
    {8, "set fabric_size {8|50}"},
    {12, "set bulk_fetch no"},
    {6, "set qos_service_ids {100-200|100-200|none}"},
    {2, "qos class=1 sl=3"},
    {2, "qos service=150 sl=5"},
    {2, "partition 0x1 full=all"},
    {4, "partition 0x2 full=node1 limited=@2-"},
    {8, "partition 0x7fff {full=@1-2 limited=@3-|limited=all}"},
    {6, "link $h speed={SDR|QDR|EDR|NDR}"},
    {8, "sa query={1ms|30ms|300ms} queue={1s|10s}"},
    {4, "stopped {@1|@2|@2|@2-3|@2-}"},
    {6, "prefix 0xfec0000000000001"},
    {4, "alias node1 0xa11a5001"},
    {6, "alias node2 0xa11a5002"},
    {8, "clock {2147480ms|2147483s|4294960s}"},
    {5, "delivery lazy"},
};

static void write_fabric(struct generator *g, bool derives)
{
    /* A table is fetched only after 32 misses, and a path derived only after seven samples. */
    g->hosts = one_in(g, 25) ? 34 + below(g, 4)
               : derives     ? 11 + below(g, 4)
                             : 2 + below(g, MAX_SMALL_HOSTS - 1);
    g->ports = g->hosts <= MAX_SMALL_HOSTS && one_in(g, 5) ? 2 : 1;
    g->lmc = one_in(g, 3) ? 1 + below(g, 2) : 0;
    g->has_subnets = g->ports == 2 && one_in(g, 2);

    unsigned ports = g->has_subnets ? 1 : g->ports;

    /* Small switches put two hosts on a leaf, under one or two more levels. */
    g->has_uplinks = g->hosts * ports <= 16 && g->hosts * ports > 4 && one_in(g, 2);
    g_string_append_printf(g->text, "fabric fat-tree hosts=%u ports=%u lmc=%u%s%s", g->hosts, ports,
                           g->lmc, g->has_uplinks ? " radix=4" : "",
                           g->has_subnets ? " subnet=a" : "");
    header_line(g, " speed={HDR|HDR|QDR|NDR}");
    if (!g->has_subnets)
        return;
    /* A host more is in the second subnet alone. */
    g_string_append_printf(g->text, "fabric fat-tree hosts=%u", g->hosts + below(g, 2));
    header_line(g, " subnet=b speed={HDR|QDR} lmc={0|0|1}{|| prefix=0xfec0000000000002}");
}

static void write_header(struct generator *g, uint64_t seed)
{
    bool derives = one_in(g, 16);

    write_fabric(g, derives);
    g_string_append_printf(g->text, "seed %" PRIu64 "\n", seed);
    for (size_t i = 0; i < G_N_ELEMENTS(header_lines); i++)
        if (one_in(g, header_lines[i].rarity))
            header_line(g, header_lines[i].pattern);
    if (derives)
        header_line(g, "set route_prot auto{||| on @1-8}");
    if (derives && one_in(g, 8))
        header_line(g, "qos pairs=16");
    g->has_router = one_in(g, 12) && !g->has_subnets;
    g->shares_lids = g->has_router || (one_in(g, 5) && !g->has_subnets);
    if (g->has_router)
        header_line(g, "remote {@2|@2-3|@3-4} via node1");
    else if (g->shares_lids)
        header_line(g, "virtual {@2 of node1|@2-3 of node1|@1 of node2|@1,@3 of node2}");
    if (one_in(g, 6))
        write_preload_header(g);
}

/* Enough misses at once to fetch a table, which may then go wrong. */
static void write_table_fetch(struct generator *g)
{
    if (one_in(g, 2))
        timed_line(g, "{truncate|truncate|drop} next 1 table-response");
    timed_line(g, "$h daemon flush");
    labelled_line(g, "$h resolve all by {gid|lid|name}");
}

static void write_lookup(struct generator *g)
{
    static const char *const patterns[] = {
        "$h resolve $o " BY HOW,
        "$h resolve $o " BY HOW,
        "$o resolve $h " BY,
        "@1-8 resolve $h " BY HOW,
        "$h resolve all " BY HOW "{|| window=1| window=3}",
        "$h resolve all " BY,
        "@1-4 resolve @1-4 " BY HOW,
        "@1-3 resolve 198.19.0.{1|2}",
        "$h resolve {name:ghost|name:NODE1|name:node2-1|lid:1024|lid:1025|lid:5|gid:fe80::dead}",
        "$h resolve $o by {gid|lid} query-sa",
        "$h resolve {all|@1-3} kernel{||| qos=1| service=150| pkey=0x1| gid-index=1}",
        "@1-3 resolve gid:{fe80::|fe80::|fec0:0:0:1:}{0:0:a11a:5001|0:0:a11a:5002|2:c903:0:201}",
    };

    if (g->hosts > MAX_SMALL_HOSTS && one_in(g, 4))
        write_table_fetch(g);
    else
        labelled_line(g, patterns[below(g, G_N_ELEMENTS(patterns))]);
}

/* One user empties the multicast budget or fills the SA's queue, and then others ask. */
static void write_flood(struct generator *g)
{
    if (!one_in(g, 4))
        return;
    if (one_in(g, 2))
        timed_line(g, "$h daemon flush");
    labelled_line(g, "$h resolve unknown 48 by {name|name|ipv4|gid} user={0|1000|1000}");
    if (one_in(g, 3))
        labelled_line(g, "$h resolve @1-8 by {name|gid} user=1000");
    labelled_line(g, "$h resolve $o " BY " user=1001");
    g->now_ns += below(g, 3000) * IBWAY_US;
    labelled_line(g, "$h resolve @$n {kernel|user=1002|by gid user=1002}");
}

static void write_cabling_fault(struct generator *g)
{
    if (!g->has_uplinks || one_in(g, 4))
        timed_line(g, "switch leaf:$h {down|up|up}");
    else if (one_in(g, 4))
        timed_line(g, "switch switch{4|5} {down|up}");
    else
        timed_line(g, "cable leaf:$h {uplink down|uplinks down|uplinks up|uplinks up|"
                      "uplink width=1|uplinks width=2|uplinks width=4|uplinks speed=SDR}");
}

/* Each subnet has an SM of its own. */
static void write_subnet_fault(struct generator *g)
{
    if (g->has_subnets)
        timed_line(g, "{sa down|sa up|sa up|sm restart new-lids|sm failover} subnet={a|b}");
}

static const struct fault {
    const char *pattern;
    void (*write)(struct generator *g); /* where a pattern will not do */
    const char *cure;
} faults[] = {
    {"$h port {down|up|up}{|| 1}", .cure = "all port up"},
    {"$h daemon {stop|start|restart|restart}", .cure = "all daemon start"},
    {"$h qp error"},
    {.write = write_new_lid},
    {"$h swap-lid $o"},
    {.write = write_new_guid},
    {.write = write_silent_failover, .cure = "all daemon start"},
    {.write = write_address_left_behind},
    {.write = write_moved_address},
    {.write = write_moved_address},
    {"$h partition {add 0x1|add 0x1 limited|remove 0x1|add 0x2}"},
    {"sa {down|up|up}", .cure = "sa up"},
    {"sm {restart|restart new-lids|failover}"},
    {"$h port event {active|error|lid|gid|pkey|sm|reregister}"},
    {"loss {0|0|5|30|100}%", .cure = "loss 0%"},
    {"duplicate {0|20|100}%", .cure = "duplicate 0%"},
    {"delay {0s..0s|0s..100us|0s..30ms|1ms..300ms}", .cure = "delay 0s..0s"},
    {"events duplicate={0|50}% delay={0s..0s|0s..1ms|0s..200ms}"},
    {"drop next {1|3|all|all|0} announcement", .cure = "drop next 0 announcement"},
    {"drop next $n {addr-request|addr-response|path-query|path-response|join|join-response|"
     "table-response}"},
    {"$h {send|handle} fail $n"},
    {"$h umad fail {1|3|all|all|0}", .cure = "all umad fail 0"},
    {.write = write_claim},
    {"$h daemon pause {1ms|150ms|2s}"},
    {"$h daemon flush"},
    {"$h set {route_prot acm|route_prot sa|route_prot auto|resolve_depth 2|sa_depth "
     "1|verify_interval 3}"},
    {"$h inject {00|012c0101|012c018100000001} to $o"},
    {.write = write_flood},
    {"qos {class=1|service=150} sl=$n"},
    {"link $h speed={SDR|QDR|HDR|NDR}{|| width=2}"},
    {.write = write_cabling_fault, .cure = "switch leaf:node1 up"},
    {.write = write_subnet_fault, .cure = "sa up"},
};

/* Gaps of every scale: within one exchange, within a check, within a backoff, past an interval. */
static void pass_time(struct generator *g)
{
    static const unsigned longest_us[] = {1,      12,      12,      60,       1000,    30000,
                                          150000, 1000000, 6000000, 25000000, 90000000};

    g->now_ns += below(g, longest_us[below(g, G_N_ELEMENTS(longest_us))]) * IBWAY_US;
    draw_subjects(g);
}

static void write_storm(struct generator *g)
{
    const struct fault *chosen[G_N_ELEMENTS(faults)];
    unsigned count = 0, rarity = 2 + below(g, 5);
    bool connections = one_in(g, 3) && !g->has_router;

    for (size_t i = 0; i < G_N_ELEMENTS(faults); i++)
        if (one_in(g, rarity))
            chosen[count++] = &faults[i];

    if (connections)
        timed_line(g, "@1-4 listen 7");

    for (unsigned lines = 10 + below(g, 50); lines > 0; lines--) {
        const struct fault *fault =
            count && one_in(g, connections ? 4 : 2) ? chosen[below(g, count)] : NULL;

        pass_time(g);
        if (g->has_files && one_in(g, 12))
            write_new_files(g);
        else if (!fault && connections && !one_in(g, 8))
            write_connection_line(g);
        else if (!fault)
            write_lookup(g);
        else if (fault->write)
            fault->write(g);
        else
            timed_line(g, fault->pattern);
    }

    pass_time(g);
    for (unsigned i = 0; i < count; i++)
        if (chosen[i]->cure)
            timed_line(g, chosen[i]->cure);
}

/* Twice: before most verify intervals have passed, and after them all. */
static void write_calm(struct generator *g)
{
    for (int round = 0; round < 2; round++) {
        g->now_ns += (round ? 70 : 25) * IBWAY_SECOND;
        labelled_line(g, "@1-4 resolve @1-6 " BY "{| window=1}");
        g->now_ns += IBWAY_SECOND;
        labelled_line(g, "@1-3 resolve 198.19.0.{1|2}");
        labelled_line(g, "@1-4 resolve @1-4 " BY HOW " window=1");
    }
}

/* One change on a calm fabric, which must be known everywhere a second later. */
static void write_lone_change(struct generator *g)
{
    static const char *const patterns[] = {"$h swap-lid $o", "sm restart new-lids",
                                           "link $h speed={QDR|EDR}"};
    unsigned choice = below(g, G_N_ELEMENTS(patterns) + 2);

    g->now_ns += 10 * IBWAY_SECOND;
    draw_subjects(g);
    if (choice < G_N_ELEMENTS(patterns))
        timed_line(g, patterns[choice]);
    else
        (choice == G_N_ELEMENTS(patterns) ? write_new_lid : write_moved_address)(g);
    g->now_ns += IBWAY_SECOND + (one_in(g, 2) ? 12 : 900) * IBWAY_MS;
    labelled_line(g, "@1-3 resolve @1-3 {by name|by ipv4|by gid|by lid|kernel}");
    labelled_line(g, "@1-3 resolve 198.19.0.1");
    labelled_line(g, "@1-3 resolve 198.19.0.2");
}

/* On a calm fabric, a second host claims an address, or one host cannot send to the SA. */
static void write_lone_mistake(struct generator *g)
{
    g->now_ns += 10 * IBWAY_SECOND;
    draw_subjects(g);
    if (one_in(g, 2)) {
        write_claim(g);
        return;
    }
    timed_line(g, "$h umad fail all");
    g->now_ns += 5 * IBWAY_SECOND;
    if (one_in(g, 2))
        timed_line(g, "$h daemon flush");
    labelled_line(g, "$h resolve @1-3 " BY "{||| query-sa| qos=1| window=1}");
    labelled_line(g, "$h resolve $o kernel");
    g->now_ns += 15 * IBWAY_SECOND;
    timed_line(g, "$h umad fail 0");
}

/* A few paths stay in use while the policy changes under some of them, which audits must find. */
static void write_quiet_policy_change(struct generator *g)
{
    draw_subjects(g);
    g->now_ns += 40 * IBWAY_SECOND;
    timed_line(g, "$h daemon flush");
    for (int round = 0; round < 8; round++) {
        labelled_line(g, "$h resolve $o by gid");
        labelled_line(g, "$h resolve @1-2 by gid qos=1");
        g->now_ns += IBWAY_SECOND;
        labelled_line(g, "$h resolve @1-2 by gid qos=1");
        g->now_ns += 62 * IBWAY_SECOND;
        if (round == 0)
            timed_line(g, "qos class=1 sl=9");
    }
}

char *search_generate(uint64_t seed)
{
    struct generator g = {.random.seed = seed, .text = g_string_new(NULL)};

    write_header(&g, seed);
    write_storm(&g);
    write_calm(&g);
    write_lone_change(&g);
    if (one_in(&g, 6))
        write_lone_mistake(&g);
    if (one_in(&g, 8))
        write_quiet_policy_change(&g);
    return g_string_free(g.text, FALSE);
}
