/* The connections of a run, and the statements that act on them. */
#include "sim/connect/clock.h"
#include "sim/connect/consumer.h"
#include "sim/connect/station.h"
#include "sim/input.h"

#include <inttypes.h>

#define DATAGRAM_QPN 0xf000
#define DATAGRAM_QKEY 0x1234567

static bool has_connections(const struct scenario *scenario)
{
    for (size_t i = 0; i < scenario->statement_count; i++)
        if (scenario->statements[i].type == STATEMENT_CONNECTION)
            return true;
    return false;
}

struct connections *connections_new(struct fabric *fabric, const struct scenario *scenario,
                                    const struct connection_calls *calls, void *data)
{
    if (!has_connections(scenario))
        return NULL;

    struct connections *all = g_new0(struct connections, 1);

    all->fabric = fabric;
    all->scenario = scenario;
    all->calls = calls;
    all->data = data;
    all->ends = g_ptr_array_new_with_free_func(g_free);
    all->labels = g_new(GPtrArray *, scenario->label_count);
    for (uint32_t label = 0; label < scenario->label_count; label++)
        all->labels[label] = g_ptr_array_new();
    all->comm_ids = g_hash_table_new(key_hash, g_int64_equal);
    all->lookups = g_hash_table_new_full(key_hash, g_int64_equal, g_free, NULL);
    all->past_probes = g_new0(uint64_t, ibway_cm_probe_count());
    /* Every host has a CM, as with Linux, so that an unknown service is rejected. */
    all->stations = g_new0(struct station, fabric_host_count(fabric));
    for (uint32_t i = 0; i < fabric_host_count(fabric); i++) {
        all->stations[i].all = all;
        all->stations[i].host = fabric_host(fabric, i);
        station_open(&all->stations[i]);
    }
    return all;
}

void connections_free(struct connections *all)
{
    if (!all)
        return;
    while (all->delayed_calls.head) {
        struct delayed_call *call = g_queue_pop_head_link(&all->delayed_calls)->data;

        clock_set(all, &call->wakeup, IBWAY_NEVER);
        g_free(call);
    }
    for (uint32_t i = 0; i < fabric_host_count(all->fabric); i++)
        station_close(&all->stations[i]);
    for (uint32_t label = 0; label < all->scenario->label_count; label++)
        g_ptr_array_unref(all->labels[label]);
    ibway_timers_clear(&all->calm_timers);
    g_hash_table_unref(all->lookups);
    g_hash_table_unref(all->comm_ids);
    g_ptr_array_unref(all->ends);
    g_free(all->labels);
    g_free(all->stations);
    g_free(all->past_probes);
    g_free(all);
}

bool connections_makes_requests(const struct statement *statement)
{
    return statement->type == STATEMENT_CONNECTION &&
           ((const struct connection_statement *)statement->extra)->verb == CONNECTION_CONNECT;
}

static void unlisten(struct station *station, const struct statement *statement)
{
    const struct connection_statement *own = statement->extra;

    for (guint i = 0; i < station->listeners->len; i++) {
        const struct listener *listener = station->listeners->pdata[i];
        const struct connection_statement *old = listener->statement->extra;

        if (old->service_id == own->service_id) {
            ibway_service_point_free(station->connector, listener->service_point);
            g_ptr_array_remove_index(station->listeners, i);
            return;
        }
    }
}

/* Listening again on a service changes how it is answered. */
static void listen_on(struct station *station, const struct statement *statement)
{
    struct connections *all = station->all;
    const struct connection_statement *own = statement->extra;
    struct listener listener = {statement};
    struct ibway_service service = {
        .listen = {own->service_id, own->listen.mask, own->listen.backlog,
                   (uint64_t)(statement - all->scenario->statements)},
        .datagram_qpn = own->listen.reject ? 0 : DATAGRAM_QPN,
        .datagram_qkey = DATAGRAM_QKEY,
    };
    enum ibway_cm_error error;

    unlisten(station, statement);
    error = ibway_service_point_new(station->connector, &service, &listener.service_point);
    if (error) {
        if (!all->error)
            input_fail(&all->error, "%s: %s", station->host->name, ibway_cm_error_text(error));
        return;
    }
    g_ptr_array_add(station->listeners, g_memdup2(&listener, sizeof(listener)));
}

/* The new program listens as the old one did, and numbers its queue pairs from the start. */
static void restart(struct station *station, const struct statement *statement G_GNUC_UNUSED)
{
    g_autoptr(GPtrArray) listeners = g_ptr_array_ref(station->listeners);

    for (guint i = 0; i < station->pairs->len; i++) {
        const struct pair *pair = station->pairs->pdata[i];

        if (pair->end)
            consumer_abandon(pair->end);
    }
    station_halt(station);
    station_boot(station);
    for (guint i = 0; i < listeners->len; i++)
        listen_on(station, ((const struct listener *)listeners->pdata[i])->statement);
}

static void set_adapter(struct station *station, const struct statement *statement)
{
    const struct connection_statement *own = statement->extra;

    station->adapter_delay_ns = own->adapter.delay_ns;
    station->adapter_failures = own->adapter.failures;
}

static void disconnect(struct end *end, const struct statement *statement)
{
    const struct connection_statement *own = statement->extra;

    if (!(end->statement ? own->disconnect.active : own->disconnect.passive))
        return;
    if (own->disconnect.free)
        consumer_free_end(end);
    else
        ibway_endpoint_disconnect(
            end->station->connector, clock_now(end->station->all), end->pair->endpoint,
            own->disconnect.abrupt ? IBWAY_DISCONNECT_ABRUPT : IBWAY_DISCONNECT_GRACEFUL);
}

static void raise_on(const struct end *end, enum ibway_connector_input_type type)
{
    station_step(end->station,
                 (struct ibway_connector_input){.type = type, .endpoint = end->pair->endpoint});
}

/* RC data is not put on the fabric: it arrives if the peer's queue pair runs, and fails ours if
 * not. */
static void send_data(struct end *end, const struct statement *statement G_GNUC_UNUSED)
{
    if (end->stage != STAGE_CONNECTED || !end->peer)
        return;
    if (end->peer->pair && end->peer->pair->started)
        raise_on(end->peer, IBWAY_CONNECTOR_QP_DATA);
    else
        raise_on(end, IBWAY_CONNECTOR_QP_FAILED);
}

static void reroute(struct end *end, const struct statement *statement G_GNUC_UNUSED)
{
    struct station *station = end->station;

    if (end->stage != STAGE_CONNECTED || end->rerouting)
        return;
    end->path = consumer_alternate(&end->path);
    end->rerouting = !ibway_endpoint_load_path(station->connector, clock_now(station->all),
                                               end->pair->endpoint, &end->path);
    end->reroutes += end->rerouting;
}

static void migrate(struct end *end, const struct statement *statement G_GNUC_UNUSED)
{
    if (end->stage == STAGE_CONNECTED && end->has_alternate) {
        end->has_alternate = false;
        raise_on(end, IBWAY_CONNECTOR_QP_MIGRATED);
    }
}

static void arm_detour(struct connections *all, const struct statement *statement)
{
    const struct connection_statement *own = statement->extra;

    all->detours[own->detour.kind - IBWAY_CM_REQ] =
        (struct detour){true, own->verb == CONNECTION_DUPLICATE, own->detour.ns};
}

static uint64_t counter_value(const struct connections *all, enum connection_counter counter)
{
    uint64_t value = all->counters[counter];

    for (uint32_t i = 0; i < fabric_host_count(all->fabric); i++) {
        if (counter == CONNECTION_COUNTER_REMEMBERED)
            value += station_status(&all->stations[i])->connections;
        else if (counter == CONNECTION_COUNTER_DUPLICATES)
            value += station_status(&all->stations[i])->duplicates;
    }
    return value;
}

static void expect(struct connections *all, const struct statement *statement)
{
    uint64_t actual = counter_value(all, statement->counter.which);

    if (comparison_holds(statement->counter.comparison, actual, statement->counter.value))
        return;

    g_autofree char *text = g_strdup_printf("expected %s %s %" PRIu64 ", but it is %" PRIu64,
                                            connection_counter_name(statement->counter.which),
                                            comparison_words[statement->counter.comparison],
                                            statement->counter.value, actual);

    all->calls->failed(all->data, statement, "expect", text);
}

/* A statement acts on each of its hosts, on each end of its label, or once. */
static const struct {
    void (*on_station)(struct station *station, const struct statement *statement);
    void (*on_end)(struct end *end, const struct statement *statement);
    void (*once)(struct connections *all, const struct statement *statement);
} verbs[] = {
    [CONNECTION_LISTEN] = {.on_station = listen_on},
    [CONNECTION_UNLISTEN] = {.on_station = unlisten},
    [CONNECTION_RESTART] = {.on_station = restart},
    [CONNECTION_ADAPTER] = {.on_station = set_adapter},
    [CONNECTION_DISCONNECT] = {.on_end = disconnect},
    [CONNECTION_SEND] = {.on_end = send_data},
    [CONNECTION_REROUTE] = {.on_end = reroute},
    [CONNECTION_MIGRATE] = {.on_end = migrate},
    [CONNECTION_DELAY] = {.once = arm_detour},
    [CONNECTION_DUPLICATE] = {.once = arm_detour},
    [CONNECTION_EXPECT] = {.once = expect},
};

bool connections_apply(struct connections *all, const struct statement *statement, GError **error)
{
    enum connection_verb verb = ((const struct connection_statement *)statement->extra)->verb;

    if (verbs[verb].on_end && !all->labels[statement->label]->len &&
        all->scenario->labels[statement->label].requests)
        return input_fail(error, "the label '%s' is not that of a connect",
                          all->scenario->labels[statement->label].name);
    if (verbs[verb].once)
        verbs[verb].once(all, statement);
    for (uint32_t i = 0; verbs[verb].on_station && i < statement->hosts.count; i++)
        verbs[verb].on_station(&all->stations[host_set_at(&statement->hosts, i)], statement);
    for (guint i = 0; verbs[verb].on_end && i < all->labels[statement->label]->len; i++) {
        struct end *end = all->labels[statement->label]->pdata[i];

        if (end->pair) {
            verbs[verb].on_end(end, statement);
            station_run(end->station);
        }
    }
    if (!all->error)
        return true;
    g_propagate_error(error, g_steal_pointer(&all->error));
    return false;
}

void connections_add_probes(const struct connections *all, uint64_t *hits)
{
    for (size_t probe = 0; all && probe < ibway_cm_probe_count(); probe++) {
        hits[probe] += all->past_probes[probe];
        for (uint32_t i = 0; i < fabric_host_count(all->fabric); i++)
            hits[probe] +=
                ibway_cm_probe_hits(ibway_connector_inspect(all->stations[i].connector).cm, probe);
    }
}

uint64_t connections_digest(const struct connections *all)
{
    return all ? all->digest : 0;
}

void connections_describe(GString *text, const uint8_t *bytes, size_t size)
{
    static const char *const subjects[] = {"REQ", "REP", "LAP", "?"};
    struct ibway_cm_message message;

    if (!ibway_cm_decode(&message, bytes, size))
        return;
    g_string_append_printf(text, " (%08x -> %08x", message.local_id, message.remote_id);
    if (message.service_id)
        g_string_append_printf(text, ", service 0x%" PRIx64, message.service_id);
    if (message.qpn)
        g_string_append_printf(text, ", QP 0x%x", message.qpn);
    if (message.kind == IBWAY_CM_MRA)
        g_string_append_printf(text, ", for the %s", subjects[message.subject]);
    else if (message.kind == IBWAY_CM_REJ)
        g_string_append_printf(text, ", reason %u: %s", message.reason,
                               ibway_cm_reason_text(message.reason));
    else if (message.kind == IBWAY_CM_APR || message.kind == IBWAY_CM_SIDR_REP)
        g_string_append_printf(text, ", status %u", message.reason);
    g_string_append_c(text, ')');
}
