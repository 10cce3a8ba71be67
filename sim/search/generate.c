/*
 * A seed's scenario: a small fabric with odd options, a storm of lookups and faults, and then a
 * calm in which the checkers expect everything to work. Each seed leaves out some kinds of fault,
 * so that the rest come often enough to meet one another.
 */
#include "engine/base/random.h"
#include "sim/search/search.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_SMALL_HOSTS = 8, FIRST_SPARE_LID = 1024, FLOATING_IPS = 2 };

struct generator {
    struct ibway_random random;
    GString *text;
    uint64_t now_ns;
    unsigned hosts, ports;
    unsigned connects; /* their labels count from c1 */
    unsigned labels, spare_lids, spare_guids;
    unsigned holders[FLOATING_IPS]; /* host numbers; 0 for none */

    /* Drawn before each line, since C leaves the order of a call's arguments open. */
    unsigned host, other, small;
};

static unsigned below(struct generator *g, unsigned bound)
{
    return (unsigned)ibway_random_below(&g->random, bound);
}

static bool one_in(struct generator *g, unsigned n)
{
    return below(g, n) == 0;
}

/* Appends one of the alternatives in "a|b|c". */
static void pick(struct generator *g, const char *alternatives)
{
    g_auto(GStrv) words = g_strsplit(alternatives, "|", -1);

    g_string_append(g->text, words[below(g, g_strv_length(words))]);
}

/* Appends a pattern, with {a|b} as a choice, $h and $o as two hosts, and $n as 1 to 4. */
static void write_pattern(struct generator *g, const char *pattern)
{
    for (const char *at = pattern; *at; at++) {
        if (*at == '{') {
            g_autofree char *alternatives = g_strndup(at + 1, strcspn(at + 1, "}"));

            pick(g, alternatives);
            at += strlen(alternatives) + 1;
        } else if (*at == '$' && *++at == 'n') {
            g_string_append_printf(g->text, "%u", g->small);
        } else if (at > pattern && at[-1] == '$') {
            g_string_append_printf(g->text, "node%u", *at == 'h' ? g->host : g->other);
        } else {
            g_string_append_c(g->text, *at);
        }
    }
}

/* Most of what happens is among the first few hosts, or it would seldom collide. */
static void draw_subjects(struct generator *g)
{
    unsigned among = one_in(g, 3) ? g->hosts : MIN(g->hosts, 3);

    g->host = 1 + below(g, among);
    g->other = 1 + (g->host + below(g, among - 1)) % among;
    g->small = 1 + below(g, 4);
}

static void header_line(struct generator *g, const char *pattern)
{
    draw_subjects(g);
    write_pattern(g, pattern);
    g_string_append_c(g->text, '\n');
}

static void begin_line(struct generator *g)
{
    g_string_append_printf(g->text, "%" PRIu64 "us ", g->now_ns / IBWAY_US);
}

static void timed_line(struct generator *g, const char *pattern)
{
    begin_line(g);
    write_pattern(g, pattern);
    g_string_append_c(g->text, '\n');
}

static const struct {
    unsigned rarity;
    const char *pattern;
} header_lines[] = {
    {3, "set route_prot acm"},
    {8, "set route_prot {sa|acm} on $h"},
    {6, "set reply_route sa"},
    {8, "set loopback_prot none"},
    {5, "set resolve_depth {1|2|4}"},
    {5, "set sa_depth {1|2}"},
    {4, "set send_depth {1|2}"},
    {8, "set recv_depth {1|4}"},
    {2, "set verify_interval {0|1|2|5|20}"},
    {6, "set verify_rate {0|600}"},
    {8, "set multicast_rate {2|20}"},
    {6, "set timeout {1|300|4000}"},
    {8, "set retries {0|1|4}"},
    {8, "set addr_timeout {0|1|-1}"},
    {8, "set route_timeout {0|1}"},
    {8, "set cache_size {4|5}"},
    {12, "set request_limit {1|3}"},
    {8, "set fabric_size {8|50}"},
    {12, "set bulk_fetch no"},
    {3, "set qos_service_ids 100-200"},
    {2, "qos class=1 sl=3"},
    {2, "qos service=150 sl=5"},
    {2, "partition 0x1 full=all"},
    {4, "partition 0x2 full=node1 limited=@2-"},
    {10, "partition 0x7fff full=@1-2 limited=@3-"},
    {6, "link $h speed={SDR|QDR|EDR|NDR}"},
    {8, "sa query={1ms|30ms|300ms} queue={1s|10s}"},
    {10, "stopped $h"},
    {8, "clock {2147480ms|2147483s|4294960s}"},
    {5, "delivery lazy"},
};

static void write_header(struct generator *g, uint64_t seed)
{
    /* A table is fetched only after 32 misses. */
    g->hosts = one_in(g, 25) ? 34 + below(g, 4) : 2 + below(g, MAX_SMALL_HOSTS - 1);
    g->ports = g->hosts <= MAX_SMALL_HOSTS && one_in(g, 5) ? 2 : 1;
    g_string_append_printf(g->text, "fabric fat-tree hosts=%u ports=%u", g->hosts, g->ports);
    header_line(g, " lmc={0|0|0|0|1|2} speed={HDR|HDR|QDR|NDR}");
    g_string_append_printf(g->text, "seed %" PRIu64 "\n", seed);
    for (size_t i = 0; i < G_N_ELEMENTS(header_lines); i++)
        if (one_in(g, header_lines[i].rarity))
            header_line(g, header_lines[i].pattern);
}

static void labelled_line(struct generator *g, const char *pattern)
{
    begin_line(g);
    write_pattern(g, pattern);
    g_string_append_printf(g->text, " as r%u\n", ++g->labels);
}

#define BY "by {name|name|ipv4|ipv6|gid|lid}"
#define HOW "{||||| nodelay| qos=1| tclass=8| service=150| service=7| pkey=0x1| pkey=0x2| repeat=2}"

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
    };

    if (g->hosts > MAX_SMALL_HOSTS && one_in(g, 4))
        write_table_fetch(g);
    else
        labelled_line(g, patterns[below(g, G_N_ELEMENTS(patterns))]);
}

#define CM_KIND "cm-{req|req|rep|rep|rtu|rtu|rej|mra|dreq|drep|lap|apr|sidr-req|sidr-rep}"

static void write_connect(struct generator *g, const char *pattern)
{
    begin_line(g);
    write_pattern(g, pattern);
    g_string_append_printf(g->text, " as c%u\n", ++g->connects);
}

/* Mostly on one of the last few connects, as the older ones have seldom anything left to race. */
static void write_on_connection(struct generator *g, const char *verb, const char *pattern)
{
    unsigned back = below(g, one_in(g, 3) ? g->connects : MIN(g->connects, 2));

    begin_line(g);
    write_pattern(g, verb);
    g_string_append_printf(g->text, " c%u", g->connects - back);
    header_line(g, pattern);
}

static void write_connection_line(struct generator *g)
{
    static const char *const connects[] = {
        "$h connect $o service={7|7|7|8|0x101}{||| alternate| timeout=300ms| pkey=0x1}",
        "@1-3 connect $h service={7|8}",
        "$h connect @1-4 service=7",
        "$h locate $o service={7|7|9}{| timeout=1ms}",
    };
    static const char *const others[] = {
        "$h listen {7|8}{| reject| after=150ms| after=3s| after=80s| after=1s backlog=1| "
        "hand-off=8}",
        "$h {cm restart|cm restart|unlisten 7|listen 0x100 mask=0xff00}",
        "$h cm adapter {delay=0s|delay=10us|delay=400ms|fail=1}",
        "drop next {1|1|2|16|40} " CM_KIND,
        "cm {delay|duplicate} " CM_KIND " {10us|100ms|500ms|2s}",
    };
    unsigned choice = below(g, g->connects ? 12 : 3);

    if (choice < 2) {
        write_connect(g, connects[below(g, G_N_ELEMENTS(connects))]);
    } else if (choice < 3) {
        write_connect(g, "$h connect $o service=9 peer");
        g->now_ns += one_in(g, 2) ? below(g, 500) * IBWAY_MS : 0;
        write_connect(g, "$o connect $h service=9 peer");
    } else if (choice < 5) {
        write_on_connection(g, "disconnect", "{|| passive| both}{|| abrupt| free}");
    } else if (choice < 7) {
        write_on_connection(g, "cm {send|reroute|reroute|migrate}", "");
    } else if (choice < 8) {
        /* The handshake's last step is over in microseconds, unless it is held open. */
        timed_line(
            g, "{drop next 3 cm-rtu|drop next 40 cm-rtu|cm delay cm-rtu 2s|drop next 3 cm-rep}");
        write_connect(g, "$h connect $o service=7");
        g->now_ns += below(g, 600) * IBWAY_MS;
        if (one_in(g, 4))
            timed_line(g, "$h cm restart");
        else
            write_on_connection(g, "{cm send|cm reroute|disconnect}", "");
    } else {
        timed_line(g, others[below(g, G_N_ELEMENTS(others))]);
    }
}

static void write_new_lid(struct generator *g)
{
    begin_line(g);
    g_string_append_printf(g->text, "node%u lid %u\n", g->host,
                           FIRST_SPARE_LID + 4 * g->spare_lids++);
}

static void write_new_guid(struct generator *g)
{
    begin_line(g);
    g_string_append_printf(g->text, "node%u guid 0x%x\n", g->host, 0xabc000 + g->spare_guids++);
}

static void write_moved_address(struct generator *g)
{
    unsigned which = below(g, FLOATING_IPS), port = 1 + below(g, g->ports);
    unsigned *holder = &g->holders[which];

    begin_line(g);
    if (*holder && (*holder == g->host || one_in(g, 3))) {
        g_string_append_printf(g->text, "node%u address remove 198.19.0.%u\n", *holder, which + 1);
        *holder = 0;
    } else {
        g_string_append_printf(g->text, "node%u address add 198.19.0.%u port=%u\n", g->host,
                               which + 1, port);
        *holder = g->host;
    }
}

/* Lookups for addresses that nobody has, which empty the multicast budget. */
static void write_flood(struct generator *g)
{
    if (!one_in(g, 6))
        return;
    for (unsigned i = 0; i < 48; i++) {
        g_autofree char *pattern = g_strdup_printf("$h resolve name:dead%u", i);

        labelled_line(g, pattern);
    }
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
    {"$h daemon pause {1ms|150ms|2s}"},
    {"$h daemon flush"},
    {"$h set {route_prot acm|route_prot sa|resolve_depth 2|sa_depth 1|verify_interval 3}"},
    {"$h inject {00|012c0101|012c018100000001} to $o"},
    {.write = write_flood},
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
    bool connections = one_in(g, 3);

    for (size_t i = 0; i < G_N_ELEMENTS(faults); i++)
        if (one_in(g, rarity))
            chosen[count++] = &faults[i];

    if (connections)
        timed_line(g, "@1-4 listen 7");

    for (unsigned lines = 10 + below(g, 50); lines > 0; lines--) {
        const struct fault *fault =
            count && one_in(g, connections ? 4 : 2) ? chosen[below(g, count)] : NULL;

        pass_time(g);
        if (!fault && connections && !one_in(g, 8))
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

char *search_generate(uint64_t seed)
{
    struct generator g = {.random.seed = seed, .text = g_string_new(NULL)};

    write_header(&g, seed);
    write_storm(&g);
    write_calm(&g);
    return g_string_free(g.text, FALSE);
}
