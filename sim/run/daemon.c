/* A simulated daemon's life, its ports and its clock. */
#include "sim/run/daemon.h"

#include "engine/base/random.h"
#include "engine/driver/saved_cache.h"
#include "sim/check/check.h"
#include "sim/run/neighbours.h"
#include "sim/run/preload.h"
#include "sim/run/queue_pairs.h"

#include <string.h>

/* An event that waits for a paused daemon, with a copy of what it points to. */
struct deferred {
    struct ibway_event event;
    struct ibway_lookup lookup;
    uint8_t bytes[];
};

uint64_t daemon_now(const struct daemon *daemon)
{
    return daemon->run->scenario->clock_ns + fabric_now(daemon->run->fabric);
}

bool daemon_is_paused(const struct daemon *daemon)
{
    return ibway_timer_running(&daemon->pause_timer.timer);
}

static void on_notice(struct daemon_port *port, const struct ibway_action *action)
{
    journal_trace(&port->daemon->run->journal, port->daemon->host->name, "port %u: %s",
                  action->port, ibway_notice_text(action->notice.what));
    for (unsigned i = 0; action->notice.what == IBWAY_NOTICE_JOINED && i < port->qps->len; i++) {
        struct daemon_qp *qp = port->qps->pdata[i];

        if (qp->qp && ibway_same_partition(qp->pkey, action->notice.pkey))
            daemon_qp_set_listening(qp, true);
    }
}

static void send_to_sa(struct daemon_port *port, const struct ibway_action *action)
{
    struct daemon *daemon = port->daemon;

    if (fabric_write_mad(daemon->host)) {
        fabric_sa_send_to(port->sa, &action->sa.to, action->sa.pkey_index, action->sa.bytes,
                          sizeof(action->sa.bytes));
        return;
    }
    journal_trace(&daemon->run->journal, daemon->host->name,
                  "port %u: a request to the SA cannot be sent", action->port);
    daemon_step(daemon, &(struct ibway_event){IBWAY_EVENT_SA_FAILED, action->port,
                                              .mad = {action->sa.bytes, sizeof(action->sa.bytes)}});
}

static void perform(struct ibway_driver *driver, const struct ibway_action *action)
{
    struct daemon *daemon = IBWAY_OWNER(driver, struct daemon, driver);

    if (action->type == IBWAY_ACTION_ANSWER) {
        daemon->run->on_answer(daemon, &action->answer);
        return;
    }

    struct daemon_port *port = &daemon->ports[action->port - 1];

    check_action(daemon->run->checker, daemon->host, action);
    switch (action->type) {
    case IBWAY_ACTION_OPEN_QP:
        daemon_qp_open(port, action);
        break;
    case IBWAY_ACTION_SEND_SA:
        send_to_sa(port, action);
        break;
    case IBWAY_ACTION_FIND_NEIGHBOUR:
        neighbour_probe(port, &action->neighbour.addr, action->neighbour.pkey,
                        action->neighbour.route_only);
        break;
    case IBWAY_ACTION_NOTICE:
        on_notice(port, action);
        break;
    default:
        daemon_qp_perform(daemon_qp_find(port, action->qp), action);
    }
}

static void wake_at(struct ibway_driver *driver, uint64_t at_ns)
{
    struct daemon *daemon = IBWAY_OWNER(driver, struct daemon, driver);

    fabric_timer_set(daemon->run->fabric, &daemon->timer,
                     at_ns == IBWAY_NEVER ? at_ns : at_ns - daemon->run->scenario->clock_ns);
}

static void defer(struct daemon *daemon, const struct ibway_event *event)
{
    bool has_mad = event->type == IBWAY_EVENT_SA_RESPONSE || event->type == IBWAY_EVENT_SA_FAILED;
    size_t size = has_mad ? event->mad.size : 0;
    struct deferred *deferred = g_malloc(sizeof(*deferred) + size);

    deferred->event = *event;
    if (event->type == IBWAY_EVENT_LOOKUP) {
        deferred->lookup = *event->lookup;
        deferred->event.lookup = &deferred->lookup;
    } else if (has_mad) {
        deferred->event.mad.bytes = memcpy(deferred->bytes, event->mad.bytes, size);
    }
    g_queue_push_tail(&daemon->backlog, deferred);
}

void daemon_step(struct daemon *daemon, const struct ibway_event *event)
{
    struct ibway_event reading;
    struct ibway_port_info info;

    /* Packets wait in their queue pairs instead. Only what is delivered lazily gets this far. */
    if (daemon_is_paused(daemon) && event->type != IBWAY_EVENT_PACKET) {
        defer(daemon, event);
        return;
    }
    if (event->type == IBWAY_EVENT_PORT) {
        fabric_read_port(daemon->run->fabric, daemon->ports[event->port - 1].port, &info);
        info.active &= !daemon->stopping;
        reading = *event;
        reading.reading.info = &info;
        event = &reading;
    }
    check_step(daemon->run->checker, daemon->host, event);
    ibway_driver_step(&daemon->driver, daemon_now(daemon), event);
}

static void on_timer(struct fabric_timer *timer)
{
    struct daemon *daemon = IBWAY_OWNER(timer, struct daemon, timer);

    ibway_driver_woke(&daemon->driver);
    daemon_step(daemon, &(struct ibway_event){.type = IBWAY_EVENT_TICK});
}

static void hold_queue_pairs(struct daemon *daemon, bool held)
{
    for (uint32_t p = 0; p < daemon->host->port_count; p++) {
        for (unsigned i = 0; i < daemon->ports[p].qps->len; i++) {
            struct daemon_qp *qp = daemon->ports[p].qps->pdata[i];

            if (qp->qp)
                fabric_qp_hold(qp->qp, held);
        }
    }
}

static void on_pause_over(struct fabric_timer *timer)
{
    struct daemon *daemon = IBWAY_OWNER(timer, struct daemon, pause_timer);

    for (struct deferred *deferred; (deferred = g_queue_pop_head(&daemon->backlog));) {
        daemon_step(daemon, &deferred->event);
        g_free(deferred);
    }
    hold_queue_pairs(daemon, false);
    for (uint32_t i = 0; i < daemon->host->port_count; i++)
        daemon_preload(&daemon->ports[i], NULL);
}

void daemon_suspend(struct daemon *daemon, uint64_t duration_ns)
{
    struct fabric *fabric = daemon->run->fabric;

    if (!daemon->resolver)
        return;
    hold_queue_pairs(daemon, true);
    fabric_timer_set(fabric, &daemon->pause_timer, fabric_now(fabric) + duration_ns);
}

static void on_port_event(void *data, struct fabric_port *port, enum ibway_port_prompt prompt)
{
    struct daemon *daemon = data;

    if (port->ethernet)
        return;
    daemon_step(daemon,
                &(struct ibway_event){IBWAY_EVENT_PORT, port->ordinal, .reading.prompt = prompt});
    /* Any fault in the files was reported at the start. */
    if (prompt != IBWAY_PROMPT_NONE && !daemon->stopping)
        daemon_preload(&daemon->ports[port->ordinal - 1], NULL);
}

static void on_address(void *data, const struct fabric_address *address, bool added)
{
    daemon_step(data, &(struct ibway_event){
                          .type = added ? IBWAY_EVENT_ADDRESS_ADDED : IBWAY_EVENT_ADDRESS_REMOVED,
                          .port = address->port->ordinal,
                          .address = {address->addr, address->pkey},
                      });
}

static void on_sa_response(void *data, const uint8_t *bytes, size_t size)
{
    struct daemon_port *port = data;

    daemon_step(port->daemon, &(struct ibway_event){IBWAY_EVENT_SA_RESPONSE, port->port->ordinal,
                                                    .mad = {bytes, size}});
}

void daemon_init(struct daemon *daemon, struct run *run, struct fabric_host *host)
{
    *daemon = (struct daemon){
        .run = run,
        .host = host,
        .options = scenario_options(run->scenario, host->index),
        .timer.fire = on_timer,
        .pause_timer.fire = on_pause_over,
    };
}

bool daemon_launch(struct daemon *daemon, GError **error)
{
    static const struct fabric_watch_calls calls = {on_port_event, on_address};
    struct fabric *fabric = daemon->run->fabric;
    struct fabric_host *host = daemon->host;
    uint64_t seed = ibway_mix(ibway_mix(daemon->run->scenario->seed, host->index), daemon->starts);

    /* A host behind a router is in another subnet, and so is any daemon that it has. */
    if (daemon->resolver || host->ports->remote)
        return true;
    daemon->starts++;
    daemon->resolver = ibway_resolver_new(&daemon->options->resolver, seed);
    daemon->driver = (struct ibway_driver){daemon->resolver, perform, wake_at};
    check_started(daemon->run->checker, host, daemon->resolver);
    daemon->watch = fabric_watch(fabric, host, &calls, daemon);
    daemon->ports = g_new0(struct daemon_port, host->port_count);
    for (uint32_t i = 0; i < host->port_count; i++) {
        struct daemon_port *port = &daemon->ports[i];

        *port = (struct daemon_port){daemon, &host->ports[i],
                                     .qps = g_ptr_array_new_full(0, daemon_qp_free)};
        port->sa = fabric_sa_open(fabric, port->port, on_sa_response, port);
    }

    for (uint32_t i = 0; i < host->port_count; i++)
        on_port_event(daemon, &host->ports[i], IBWAY_PROMPT_NONE);
    for (uint32_t i = 0; i < host->address_count; i++)
        on_address(daemon, &host->addresses[i], true);
    for (uint32_t i = 0; fabric_claim(fabric, i); i++)
        if (fabric_claim(fabric, i)->port->host == host)
            on_address(daemon, fabric_claim(fabric, i), true);
    for (uint32_t i = 0; i < host->port_count; i++)
        if (!daemon_preload(&daemon->ports[i], error))
            return false;
    return true;
}

/*
 * Its clients lose their connections. Its ports are reported down first, so that the checkers can
 * see whether the resolver keeps anything that it should have released.
 */
static void wind_down(struct daemon *daemon)
{
    daemon->stopping = true;
    check_stopping(daemon->run->checker, daemon->host);
    fabric_timer_set(daemon->run->fabric, &daemon->pause_timer, IBWAY_NEVER);
    for (struct deferred *deferred; (deferred = g_queue_pop_head(&daemon->backlog));) {
        if (deferred->event.type == IBWAY_EVENT_LOOKUP)
            daemon->run->on_answer(daemon,
                                   &(struct ibway_answer){.cookie = deferred->lookup.cookie});
        g_free(deferred);
    }
    for (uint32_t i = 0; i < daemon->host->port_count; i++)
        on_port_event(daemon, &daemon->host->ports[i], IBWAY_PROMPT_PORT_ERROR);
    check_stopped(daemon->run->checker, daemon->host);
    daemon->stopping = false;
}

void daemon_halt(struct daemon *daemon)
{
    struct run *run = daemon->run;

    if (!daemon->resolver)
        return;
    for (size_t i = 0; i < ibway_resolver_probe_count(); i++)
        run->probes[i] += ibway_resolver_probe_hits(daemon->resolver, i);
    wind_down(daemon);

    for (uint32_t i = 0; i < daemon->host->port_count; i++) {
        struct daemon_port *port = &daemon->ports[i];

        g_ptr_array_free(port->qps, TRUE);
        fabric_sa_close(port->sa);
    }
    fabric_unwatch(daemon->watch);
    fabric_timer_set(run->fabric, &daemon->timer, IBWAY_NEVER);
    g_clear_pointer(&daemon->ports, g_free);
    g_clear_pointer(&daemon->resolver, ibway_resolver_free);
}

/* A paused daemon has not heard of what happened to its ports, so it is killed instead. */
bool daemon_upgrade(struct daemon *daemon, GError **error)
{
    const struct ibway_recording_header now = {.began_ns = daemon_now(daemon),
                                               .options = daemon->options->resolver};
    g_autoptr(GByteArray) saved = daemon->resolver && !daemon_is_paused(daemon)
                                      ? ibway_cache_save(daemon->resolver, &now)
                                      : NULL;
    struct ibway_restored restored;

    daemon_halt(daemon);
    if (!daemon_launch(daemon, error))
        return false;
    if (saved)
        ibway_cache_restore(&daemon->driver, &now, saved->data, saved->len, &restored);
    return true;
}

void daemon_empty_cache(struct daemon *daemon)
{
    if (!daemon->resolver)
        return;
    daemon_step(daemon, &(struct ibway_event){.type = IBWAY_EVENT_FLUSH});
    for (uint32_t p = 0; p < daemon->host->port_count; p++)
        for (unsigned i = 0; i < daemon->ports[p].qps->len; i++)
            daemon_qp_forget(daemon->ports[p].qps->pdata[i]);
}

void daemon_set_option(struct daemon *daemon, const char *option, const char *value)
{
    struct ibway_problems problems = {0};

    if (!daemon->own_options)
        daemon->options = daemon->own_options =
            g_memdup2(daemon->options, sizeof(*daemon->options));
    ibway_options_set(daemon->own_options, option, value, 0, &problems);
    ibway_problems_clear(&problems);
    check_options(daemon->run->checker, daemon->host, daemon->options);
    if (daemon->resolver)
        daemon_step(daemon, &(struct ibway_event){.type = IBWAY_EVENT_OPTIONS,
                                                  .options = &daemon->options->resolver});
}
