/* Drives one host's connector on the fabric model, and stands in for its adapter. */
#include "sim/connect/station.h"

#include "engine/base/random.h"
#include "sim/connect/check.h"
#include "sim/connect/clock.h"
#include "sim/connect/consumer.h"

#include <string.h>

/* A lookup that the host's daemon has yet to answer. */
struct asked {
    uint64_t request;
    struct station *station;
    uint32_t life;
    uint64_t token;
    struct end *end;
};

void station_note(const struct station *station, const char *format, ...)
{
    const struct connections *all = station->all;
    va_list arguments;

    if (!all->calls->note(all->data, NULL, NULL))
        return;
    va_start(arguments, format);

    g_autofree char *text = g_strdup_vprintf(format, arguments);

    va_end(arguments);
    all->calls->note(all->data, station->host, text);
}

const struct ibway_cm_status *station_status(const struct station *station)
{
    return ibway_cm_inspect(ibway_connector_inspect(station->connector).cm);
}

static struct gsi_qp *gsi_qp_of(const struct station *station, uint8_t number)
{
    for (uint32_t i = 0; i < station->gsi_qp_count; i++)
        if (station->gsi_qps[i].qp->port->number == number)
            return &station->gsi_qps[i];
    g_assert_not_reached();
}

static void receive(struct station *station, const struct fabric_port *port, uint16_t pkey,
                    struct ibway_packet packet)
{
    struct ibway_cm_input input = {IBWAY_CM_INPUT_PACKET, .port = port->number, .packet = packet};

    while (input.pkey_index < port->pkey_count &&
           !ibway_same_partition(port->pkeys[input.pkey_index], pkey))
        input.pkey_index++;
    if (input.pkey_index == port->pkey_count)
        return;
    station->all->packet_age_ns = packet.age_ns;
    cm_check_received(station, &packet);
    station_step(station, (struct ibway_connector_input){.cm = input});
}

static bool on_packet(void *data, const struct fabric_packet *packet)
{
    const struct gsi_qp *gsi_qp = data;
    struct ibway_packet received = fabric_packet_received(packet, gsi_qp->qp->port);

    received.age_ns = clock_now(gsi_qp->station->all) - packet->sent_ns;
    receive(gsi_qp->station, gsi_qp->qp->port, packet->pkey, received);
    return true;
}

static void deliver_in_calm(struct delayed_call *call)
{
    const struct ibway_cm_send *send = &call->delivery.send;

    receive(call->station, call->delivery.to, send->route.pkey,
            (struct ibway_packet){.bytes = send->bytes,
                                  .size = IBWAY_MAD_SIZE,
                                  .sgid = ibway_gid_is_zero(&send->route.to.dgid)
                                              ? send->route.to.dgid
                                              : call->delivery.from->gid,
                                  .qpn = IBWAY_GSI_QPN,
                                  .slid = call->delivery.from->lid,
                                  .sl = send->route.to.sl});
}

/* In the calm a message always arrives, if its LID is that of a port that is up. */
static void transmit_in_calm(struct connections *all, const struct fabric_port *from,
                             const struct ibway_cm_send *send)
{
    const struct fabric_port *to =
        fabric_addressee(from->subnet, send->route.to.dlid, &send->route.to.dgid);
    struct station *station = to && to->host ? &all->stations[to->host->index] : NULL;

    if (!station || !to->active || to->ordinal > station->gsi_qp_count)
        return;

    struct delayed_call *call = clock_call_later(station, FABRIC_LATENCY_NS, deliver_in_calm);

    call->delivery.send = *send;
    call->delivery.from = from;
    call->delivery.to = to;
}

static void transmit(const struct station *station, const struct ibway_cm_send *send)
{
    struct fabric_qp *qp = gsi_qp_of(station, send->route.port)->qp;

    if (station->all->calm) {
        transmit_in_calm(station->all, qp->port, send);
        return;
    }
    qp->config.pkey_index = send->route.pkey_index;
    fabric_qp_send(qp, &(struct fabric_send){.to = send->route.to,
                                             .qkey = IBWAY_QKEY,
                                             .grh = !ibway_gid_is_zero(&send->route.to.dgid),
                                             .bytes = send->bytes,
                                             .size = IBWAY_MAD_SIZE});
}

static void transmit_late(struct delayed_call *call)
{
    transmit(call->station, &call->send);
}

static void send_message(struct station *station, const struct ibway_cm_send *send)
{
    unsigned index = ibway_cm_kind_of(send->bytes, IBWAY_MAD_SIZE) - IBWAY_CM_REQ;
    struct detour *detour = &station->all->detours[index];

    station->all->counters[CONNECTION_COUNTER_MESSAGES + index]++;
    cm_check_sent(station, send, gsi_qp_of(station, send->route.port)->known_active);
    if (!detour->armed || detour->keeps_original)
        transmit(station, send);
    if (detour->armed)
        clock_call_later(station, detour->ns, transmit_late)->send = *send;
    detour->armed = false;
}

static void resolve(struct station *station, const struct ibway_connector_action *action)
{
    struct connections *all = station->all;
    const struct pair *pair = station->pairs->pdata[action->context];
    struct asked asked = {pair->end->request, station, station->life, action->token, pair->end};

    pair->end->asked_again |= action->resolve.afresh;
    g_hash_table_add(all->lookups, g_memdup2(&asked, sizeof(asked)));
    all->calls->resolve(all->data, asked.request, action->resolve.afresh);
}

void connections_resolved(struct connections *all, uint64_t request, enum ibway_status status,
                          const struct ibway_path *path)
{
    struct asked asked = *(const struct asked *)g_hash_table_lookup(all->lookups, &request);

    g_hash_table_remove(all->lookups, &request);
    if (asked.end->asked_again && status == IBWAY_OK && path->slid == asked.end->slid)
        asked.end->fresh_dlid = path->dlid;
    if (asked.life == asked.station->life)
        station_step(asked.station, (struct ibway_connector_input){.type = IBWAY_CONNECTOR_RESOLVED,
                                                                   .token = asked.token,
                                                                   .status = status,
                                                                   .path = path});
}

static void answer_late(struct delayed_call *call)
{
    station_step(call->station, call->input);
}

static void modify_qp(struct station *station, const struct ibway_connector_action *action)
{
    struct pair *pair = station->pairs->pdata[action->context];
    struct ibway_connector_input answer = {.type = IBWAY_CONNECTOR_QP_MODIFIED,
                                           .token = action->token,
                                           .ok = !station->adapter_failures};

    if (action->type == IBWAY_CONNECTOR_STOP_QP) {
        pair->started = false;
        return;
    }
    if (!answer.ok)
        station->adapter_failures--;
    else if (action->type == IBWAY_CONNECTOR_START_QP)
        cm_check_start(station, pair, &action->attributes);
    if (answer.ok)
        pair->end->has_alternate = action->attributes.alternate.port != 0;
    if (station->adapter_delay_ns)
        clock_call_later(station, station->adapter_delay_ns, answer_late)->input = answer;
    else
        station_step(station, answer);
}

void station_run(struct station *station)
{
    struct ibway_connector_action action;
    struct ibway_connection_event event;

    if (station->running)
        return;
    station->running = true;
    for (;;) {
        if (!ibway_connector_take(station->connector, &action)) {
            if (!ibway_connector_event(station->connector, &event))
                break;
            consumer_on_event(station, &event);
        } else if (action.type == IBWAY_CONNECTOR_SEND) {
            send_message(station, &action.send);
        } else if (action.type == IBWAY_CONNECTOR_RESOLVE) {
            resolve(station, &action);
        } else {
            modify_qp(station, &action);
        }
    }
    station->running = false;
    clock_set(station->all, &station->wake, ibway_connector_deadline(station->connector));
}

void station_step(struct station *station, struct ibway_connector_input input)
{
    ibway_connector_step(station->connector, clock_now(station->all), &input);
    station_run(station);
}

static void on_wake(struct fabric_timer *timer)
{
    station_step(IBWAY_OWNER(timer, struct station, wake.timer), (struct ibway_connector_input){0});
}

static void read_port(struct gsi_qp *gsi_qp)
{
    struct station *station = gsi_qp->station;
    struct ibway_port_info info;

    fabric_read_port(station->all->fabric, gsi_qp->qp->port, &info);
    station->port_changes += info.active != gsi_qp->known_active;
    gsi_qp->known_active = info.active;
    station_step(station, (struct ibway_connector_input){.cm = {IBWAY_CM_INPUT_PORT, &info}});
}

static void on_port_event(void *data, struct fabric_port *port,
                          enum ibway_port_prompt prompt G_GNUC_UNUSED)
{
    const struct station *station = data;

    if (port->ordinal <= station->gsi_qp_count)
        read_port(&station->gsi_qps[port->ordinal - 1]);
}

void station_read_ports(struct station *station)
{
    for (uint32_t i = 0; i < station->gsi_qp_count; i++)
        read_port(&station->gsi_qps[i]);
}

void station_boot(struct station *station)
{
    uint64_t seed =
        ibway_mix(ibway_mix(station->all->scenario->seed, station->host->index), station->life);
    struct ibway_cm_options options;

    ibway_cm_options_init(&options);
    station->connector = ibway_connector_new(&options, station->host->ports->device_guid, seed);
    station->listeners = g_ptr_array_new_with_free_func(g_free);
    station->pairs = g_ptr_array_new_with_free_func(g_free);
    station->spare = g_ptr_array_new();
    station->remote_qps = g_hash_table_new_full(key_hash, g_int64_equal, g_free, NULL);
    station_read_ports(station);
}

/* As a crash does: no peer is told. */
void station_halt(struct station *station)
{
    const struct ibway_cm *cm = ibway_connector_inspect(station->connector).cm;

    for (size_t probe = 0; probe < ibway_cm_probe_count(); probe++)
        station->all->past_probes[probe] += ibway_cm_probe_hits(cm, probe);
    station->all->counters[CONNECTION_COUNTER_DUPLICATES] += ibway_cm_inspect(cm)->duplicates;
    clock_set(station->all, &station->wake, IBWAY_NEVER);
    ibway_connector_free(station->connector);
    g_ptr_array_unref(station->listeners);
    g_ptr_array_unref(station->pairs);
    g_ptr_array_unref(station->spare);
    g_hash_table_unref(station->remote_qps);
    station->life++;
}

void station_open(struct station *station)
{
    static const struct fabric_qp_calls qp_calls = {.receive = on_packet};
    static const struct fabric_watch_calls watch_calls = {.port_event = on_port_event};
    struct fabric_host *host = station->host;

    station->wake.timer.fire = on_wake;
    station->gsi_qps = g_new0(struct gsi_qp, host->port_count);
    for (uint32_t i = 0; i < host->port_count; i++) {
        struct fabric_qp_config config = {.calls = &qp_calls,
                                          .data = &station->gsi_qps[i],
                                          .qkey = IBWAY_QKEY,
                                          .qpn = IBWAY_GSI_QPN,
                                          .bystander = true};

        if (strcmp(host->ports[i].device, host->ports->device) != 0)
            break;
        station->gsi_qps[i].station = station;
        station->gsi_qps[i].qp = fabric_qp_open(station->all->fabric, &host->ports[i], &config);
        station->gsi_qp_count++;
    }
    station->watch = fabric_watch(station->all->fabric, host, &watch_calls, station);
    station_boot(station);
}

void station_close(struct station *station)
{
    station_halt(station);
    fabric_unwatch(station->watch);
    for (uint32_t i = 0; i < station->gsi_qp_count; i++)
        fabric_qp_close(station->gsi_qps[i].qp);
    g_free(station->gsi_qps);
}
