/*
 * Runs a resolver of its own on one port. So that a daemon there is not disturbed, it opens no
 * socket, takes no kernel query, leaves no group, and answers to none of the host's addresses.
 */
#include "hw/check/check.h"
#include "hw/driver/driver.h"
#include "hw/loop/log.h"

#include <errno.h>
#include <stdio.h>

struct run {
    struct check *check;
    struct loop *loop;
    struct driver driver;
    uint32_t port;
    bool listing;
    struct ibway_answer *awaited;
};

static void on_answer(void *context, const struct ibway_answer *answer)
{
    struct run *run = context;

    *g_steal_pointer(&run->awaited) = *answer;
}

static void on_notice(void *context G_GNUC_UNUSED, const struct ibway_action *action)
{
    log_info("%s", ibway_notice_text(action->notice.what));
}

static bool suits(const struct check *check, const struct ibway_port_info *port)
{
    return port->active && (!check->device || g_str_equal(check->device, port->device)) &&
           (!check->port_number || check->port_number == port->number);
}

static void on_adapter_event(void *context, const struct ibway_event *event)
{
    struct run *run = context;

    if (run->listing && event->type == IBWAY_EVENT_PORT) {
        if (!run->port && suits(run->check, event->reading.info))
            run->port = event->port;
        check_print_port(event->reading.info, run->port == event->port);
    }
    if (event->port == run->port)
        driver_step(&run->driver, event);
}

static void on_host_event(void *context, const struct ibway_event *event)
{
    struct run *run = context;

    if (event->type == IBWAY_EVENT_NEIGHBOUR)
        driver_step(&run->driver, event);
}

static void ask(struct run *run, const struct ibway_lookup *lookup, struct ibway_answer *answer)
{
    run->awaited = answer;
    driver_step(&run->driver, &(struct ibway_event){.type = IBWAY_EVENT_LOOKUP, .lookup = lookup});
    while (run->awaited)
        loop_turn(run->loop, true);
}

/* One peer at a time, which no SA will notice. */
static void check_peer(struct run *run, const struct ibway_addr *source, struct check_peer *peer)
{
    struct ibway_lookup lookup = {.source = *source, .target = peer->target};
    struct ibway_lookup direct = {.source = *source, .flags = IBWAY_LOOKUP_QUERY_SA};
    uint64_t start_ns = loop_refresh_now(run->loop);

    ask(run, &lookup, &peer->resolved);
    peer->resolve_ns = loop_refresh_now(run->loop) - start_ns;
    if (peer->resolved.status != IBWAY_OK)
        return;
    direct.hint.sgid = peer->resolved.path.sgid;
    direct.hint.dgid = peer->resolved.path.dgid;
    direct.hint.pkey = peer->resolved.path.pkey;
    direct.hint.reversible = true;
    direct.hint.path_count = 1;
    ask(run, &direct, &peer->direct);
}

static uint64_t random_64(void)
{
    uint64_t high = g_random_int();

    return high << 32 | g_random_int();
}

static void check_peers(struct run *run)
{
    struct ibway_event named = {.type = IBWAY_EVENT_ADDRESS_ADDED, .port = run->port};
    struct ibway_gid made_up = ibway_gid_make(0, random_64());

    /* A new address each time, or ibacm would answer to the queue pair of the last run. */
    named.address.addr = ibway_addr_of_gid(&made_up);
    named.address.pkey = run->check->pkey;
    driver_step(&run->driver, &named);
    for (size_t i = 0; i < run->check->peer_count; i++)
        check_peer(run, &named.address.addr, &run->check->peers[i]);
}

static void use_adapters(struct run *run)
{
    run->listing = true;
    adapters_configure(run->driver.adapters, &run->check->options);
    run->listing = false;
    fflush(stdout);
    if (run->port)
        check_peers(run);
    else if (adapters_counters(run->driver.adapters).ports)
        g_printerr("ibway-check: none of these ports is both active and the one asked for\n");
    else
        g_printerr("ibway-check: no InfiniBand port was found; see what ibv_devinfo says\n");
}

bool check_run(struct check *check)
{
    static const struct driver_calls calls = {on_answer, on_notice, on_adapter_event,
                                              on_host_event};
    struct run run = {.check = check, .loop = loop_new()};
    g_autoptr(GError) error = NULL;

    if (run.loop &&
        driver_start(&run.driver, run.loop, &check->options.resolver, &calls, &run, &error))
        use_adapters(&run);
    else
        g_printerr("ibway-check: %s\n", error ? error->message : g_strerror(errno));
    driver_clear(&run.driver);
    loop_free(run.loop);
    return run.port != 0;
}
