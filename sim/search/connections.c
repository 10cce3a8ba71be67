/* Random statements about connections. */
#include "sim/search/connections.h"

#include <ibway/types.h>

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

void write_connection_line(struct generator *g)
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
