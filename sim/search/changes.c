/* New LIDs and GUIDs, addresses that move, and preload files. */
#include "sim/search/changes.h"

void write_new_lid(struct generator *g)
{
    begin_line(g);
    g_string_append_printf(g->text, "node%u lid %u\n", g->host,
                           FIRST_SPARE_LID + 4 * g->spare_lids++);
}

void write_new_guid(struct generator *g)
{
    begin_line(g);
    g_string_append_printf(g->text, "node%u guid 0x%x\n", g->host, 0xabc000 + g->spare_guids++);
}

void write_moved_address(struct generator *g)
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

void write_address_left_behind(struct generator *g)
{
    timed_line(g, "$h address add 198.19.0.9");
    labelled_line(g, "$o resolve 198.19.0.9");
    g->now_ns += IBWAY_SECOND;
    timed_line(g, "$h address remove 198.19.0.9");
    g->now_ns += IBWAY_SECOND;
    write_new_lid(g);
    g->now_ns += IBWAY_SECOND;
    labelled_line(g, "$o resolve 198.19.0.9");
}

void write_silent_failover(struct generator *g)
{
    timed_line(g, "$h,$o daemon stop");
    timed_line(g, "$h address add 198.19.0.8");
    labelled_line(g, "@1-4 resolve 198.19.0.8");
    g->now_ns += below(g, 200) * IBWAY_MS;
    timed_line(g, "$o address add 198.19.0.8");
    g->now_ns += below(g, 200) * IBWAY_MS;
    labelled_line(g, "@1-4 resolve 198.19.0.8");
}

void write_claim(struct generator *g)
{
    char line[64];

    g_snprintf(line, sizeof line, "$h address claim 198.18.0.%u", g->other);
    timed_line(g, line);
    g->now_ns += below(g, 2000) * IBWAY_MS;
    labelled_line(g, "@1-4 resolve $o by ipv4");
    g->now_ns += IBWAY_SECOND;
    labelled_line(g, "@1-4 resolve $o by ipv4");
}

/* Some of the first hosts by name and by IP address. One line in ten gives the wrong GID. */
static void write_hosts_file(struct generator *g)
{
    g_string_append(g->text, "file hosts");
    for (unsigned host = 1; host <= MIN(g->hosts, 4); host++) {
        unsigned owner = one_in(g, 10) ? 1 + host % g->hosts : host;

        if (!one_in(g, 3))
            g_string_append_printf(g->text, " \"node%u fe80::2:c903:0:%x01\"", host, owner);
        if (one_in(g, 3))
            g_string_append_printf(g->text, " \"198.18.0.%u fe80::2:c903:0:%x01\"", host, owner);
    }
    g_string_append_c(g->text, '\n');
}

/* Some paths among the first hosts, with the LIDs that they boot with. */
static void write_route_file(struct generator *g)
{
    g_string_append(g->text, "file routes");
    for (unsigned from = 1; from <= MIN(g->hosts, 3); from++) {
        g_string_append_printf(g->text, " \"Channel Adapter 0x0002c9030000%02x01, base LID %u\"",
                               from, from << g->lmc);
        for (unsigned to = 1; to <= MIN(g->hosts, 3); to++)
            if (!one_in(g, 3))
                g_string_append_printf(g->text, " \"0x%04x : %u : 5 : 17\"", to << g->lmc,
                                       6 * one_in(g, 2));
    }
    g_string_append_c(g->text, '\n');
}

void write_preload_header(struct generator *g)
{
    g->has_files = true;
    header_line(g, "set addr_preload acm_hosts on {all|@1-2}");
    header_line(g, "set addr_data_file hosts");
    /* A route file gives each LID one GUID. */
    if (!g->shares_lids && one_in(g, 2))
        header_line(g, "set route_preload opensm_full_v1 on {all|@1}");
    header_line(g, "set route_data_file routes");
    write_hosts_file(g);
    write_route_file(g);
}

void write_new_files(struct generator *g)
{
    begin_line(g);
    (one_in(g, 2) ? write_hosts_file : write_route_file)(g);
    timed_line(g, "{all|@1} daemon reload");
}
