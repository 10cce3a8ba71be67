/*
 * The checkers for connections. They judge from the wire, the queue pairs and the events alone:
 * private data carries each end's serial number, which ties the two sides together.
 */
#include "sim/connect/check.h"

#include "sim/connect/clock.h"
#include "sim/connect/consumer.h"
#include "sim/connect/station.h"

#define RETRIES 15
#define DEAD_PATH_NS IBWAY_SECOND

void cm_check_fail(const struct station *station, const char *rule, const char *format, ...)
{
    const struct connections *all = station->all;
    va_list arguments;

    va_start(arguments, format);

    g_autofree char *what = g_strdup_vprintf(format, arguments);
    g_autofree char *text = g_strdup_printf("%s: %s", station->host->name, what);

    va_end(arguments);
    all->calls->failed(all->data, NULL, rule, text);
}

static uint64_t key_of(const struct station *station, uint32_t comm_id)
{
    return (uint64_t)station->host->index << 32 | comm_id;
}

static struct end *end_of_id(const struct station *station, uint32_t comm_id)
{
    uint64_t key = key_of(station, comm_id);

    return g_hash_table_lookup(station->all->comm_ids, &key);
}

static void check_request_route(const struct station *station, struct end *end,
                                const struct ibway_cm_send *send,
                                const struct ibway_cm_wire_path *path)
{
    const struct fabric_port *to = fabric_port_by_gid(station->all->fabric, &path->remote_gid);
    uint64_t now_ns = clock_now(station->all);

    if (to && to->requires_grh && ibway_gid_is_zero(&send->route.to.dgid))
        cm_check_fail(station, "cm-path", "a REQ has no GRH, which %s requires", to->host->name);
    if (!end->offers_sent)
        end->first_req_ns = now_ns;
    end->slid = path->local_lid;
    if (end->heard)
        return;
    if (now_ns - end->first_req_ns > DEAD_PATH_NS && !end->asked_again)
        cm_check_fail(station, "cm-path",
                      "a REQ is sent again, and the SA has not been asked for its path again");
    else if (end->fresh_dlid && end->fresh_dlid != send->route.to.dlid)
        cm_check_fail(station, "cm-path", "a REQ goes to LID %u, though the SA has given %u since",
                      send->route.to.dlid, end->fresh_dlid);
}

void cm_check_sent(struct station *station, const struct ibway_cm_send *send, bool port_active)
{
    struct ibway_cm_message message;
    struct end *end;

    ibway_cm_decode(&message, send->bytes, IBWAY_MAD_SIZE);
    if (!port_active)
        cm_check_fail(station, "port-down", "a %s was sent on a port known to be down",
                      ibway_cm_kind_name(message.kind));
    if (message.kind == IBWAY_CM_REQ || message.kind == IBWAY_CM_REP) {
        end = end_of_data(station->all, message.data);
        if (message.kind == IBWAY_CM_REQ)
            check_request_route(station, end, send, &message.primary);
        end->offers_sent++;
        end->comm_key = key_of(station, message.local_id);
        g_hash_table_insert(station->all->comm_ids, &end->comm_key, end);
    } else if ((end = end_of_id(station, message.local_id))) {
        end->dreqs_sent += message.kind == IBWAY_CM_DREQ;
        end->ended_by_message |= message.kind == IBWAY_CM_REJ || message.kind == IBWAY_CM_DREP;
    }
}

void cm_check_received(struct station *station, const struct ibway_packet *packet)
{
    struct ibway_cm_message message;
    struct end *end;

    if (!ibway_cm_decode(&message, packet->bytes, packet->size) ||
        !(end = end_of_id(station, message.remote_id)))
        return;
    end->heard = true;
    end->ended_by_message |= message.kind == IBWAY_CM_REJ || message.kind == IBWAY_CM_DREP;
    if ((message.kind == IBWAY_CM_REJ || message.kind == IBWAY_CM_DREQ) && end->peer &&
        end->stage == STAGE_CONNECTED && (uint32_t)end->peer->comm_key == message.local_id)
        end->told = true;
}

void cm_check_start(struct station *station, struct pair *pair,
                    const struct ibway_qp_attributes *attributes)
{
    if (pair->started)
        cm_check_fail(station, "cm-qp",
                      "queue pair 0x%x is in two connections: it was started twice", pair->qpn);
    pair->started = true;
    pair->end->remote_qpn = attributes->primary.to.qpn;
    pair->end->send_psn = attributes->send_psn;
    pair->end->receive_psn = attributes->receive_psn;
}

/* A packet that outlives the fabric's own limit may be taken for a new request. */
void cm_check_request(struct station *station, struct end *asker)
{
    if (asker->offered_at == station && asker->offered_life == station->life &&
        station->all->packet_age_ns <= 2 * ibway_timeout_ns(FABRIC_SUBNET_TIMEOUT))
        cm_check_fail(station, "cm-once", "an event came twice: the request from %s",
                      asker->station->host->name);
    asker->offered_at = station;
    asker->offered_life = station->life;
}

static bool is_running(const struct end *end)
{
    return end && end->stage == STAGE_CONNECTED && end->pair->started &&
           ibway_endpoint_state_of(end->station->connector, end->pair->endpoint) ==
               IBWAY_ENDPOINT_CONNECTED;
}

/* The peer's queue pair may have been in another connection before, which must be over here. */
static void check_remote_qp_is_ours(const struct end *end)
{
    struct station *station = end->station;
    uint64_t key = key_of(end->peer->station, end->remote_qpn);
    const struct end *earlier = g_hash_table_lookup(station->remote_qps, &key);

    if (is_running(earlier))
        cm_check_fail(station, "cm-qp", "queue pair 0x%x of %s is in two connections",
                      end->remote_qpn, end->peer->station->host->name);
    g_hash_table_insert(station->remote_qps, g_memdup2(&key, sizeof(key)), (gpointer)end);
}

static void check_established(struct end *end, const struct ibway_connection_event *event)
{
    struct end *peer = end_of_data(end->station->all, event->data);

    if (!peer || (end->peer && end->peer != peer) || !peer->remote_qpn ||
        (peer->peer && peer->peer != end)) {
        cm_check_fail(end->station, "cm-agree",
                      "a connection was established that no peer had agreed to");
        return;
    }
    end->peer = peer;
    if (end->remote_qpn != peer->qpn || peer->remote_qpn != end->qpn ||
        end->send_psn != peer->receive_psn || end->receive_psn != peer->send_psn)
        cm_check_fail(end->station, "cm-agree",
                      "the sides disagree: the queue pair's numbers are not those of %s",
                      peer->station->host->name);
    check_remote_qp_is_ours(end);
}

/* Whether the CM has held a port to be down, and so sent nothing, at any time in the end's life. */
static bool was_cut_off(const struct end *end)
{
    const struct station *station = end->station;

    for (uint32_t i = 0; i < station->gsi_qp_count; i++)
        if (!station->gsi_qps[i].known_active)
            return true;
    return end->port_changes != station->port_changes;
}

static bool gave_up_early(const struct end *end)
{
    const struct connection_statement *own = end->statement ? end->statement->extra : NULL;

    return end->offers_sent && end->offers_sent <= RETRIES && !was_cut_off(end) &&
           !(own && own->connect.timeout_ns);
}

/* False if the event is out of turn. */
bool cm_check_event(struct station *station, struct end *end,
                    const struct ibway_connection_event *event)
{
    static const enum stage comes_in[] = {
        [IBWAY_CONNECTION_ESTABLISHED] = STAGE_OPENING,
        [IBWAY_CONNECTION_FAILED] = STAGE_OPENING,
        [IBWAY_CONNECTION_LOCATED] = STAGE_OPENING,
        [IBWAY_CONNECTION_PATH_LOADED] = STAGE_CONNECTED,
        [IBWAY_CONNECTION_PATH_FAILED] = STAGE_CONNECTED,
        [IBWAY_CONNECTION_DISCONNECTED] = STAGE_CONNECTED,
        [IBWAY_CONNECTION_REUSABLE] = STAGE_ENDED,
    };
    bool in_turn = end && end->stage == comes_in[event->type];

    if (in_turn && event->type == IBWAY_CONNECTION_PATH_LOADED && !end->rerouting)
        in_turn = end->peer && end->paths_loaded++ < end->peer->reroutes;
    if (!in_turn) {
        cm_check_fail(station, "cm-once", "an event came twice, or out of turn: %s",
                      ibway_connection_event_name(event->type));
        return false;
    }
    if (event->type == IBWAY_CONNECTION_ESTABLISHED)
        check_established(end, event);
    else if (event->type == IBWAY_CONNECTION_FAILED && event->ending == IBWAY_END_TIMEOUT &&
             gave_up_early(end))
        cm_check_fail(station, "cm-retry", "a connection timed out after only %u tries",
                      end->offers_sent);
    else if (event->type == IBWAY_CONNECTION_REUSABLE && end->pair->started)
        cm_check_fail(station, "cm-qp", "queue pair 0x%x was never stopped", end->qpn);
    return true;
}

static void run_until_quiet(struct connections *all)
{
    if (!clock_run_out(all, CONNECTION_LIMIT_NS))
        all->calls->failed(all->data, NULL, "cm-stuck", "connections never come to rest");
}

/* Whether an end that has gone did all that the protocol offers to tell its peer. */
static bool tried_to_tell_peer(const struct end *end)
{
    return end->life != end->station->life || was_cut_off(end) || end->ended_by_message ||
           end->dreqs_sent > RETRIES;
}

static void check_agreement(const struct end *end)
{
    const struct end *peer = end->peer;
    const char *name = peer ? peer->station->host->name : "its peer";

    if (end->stage != STAGE_CONNECTED)
        cm_check_fail(end->station, "cm-stuck", "an endpoint is stuck %s",
                      end->stage == STAGE_OPENING ? "connecting" : "in time-wait");
    else if (!is_running(end))
        cm_check_fail(end->station, "cm-stuck", "an endpoint is stuck disconnecting");
    else if (end->rerouting)
        cm_check_fail(end->station, "cm-stuck", "an endpoint is stuck loading a path");
    else if (end->told)
        cm_check_fail(end->station, "cm-agree",
                      "the sides disagree: it ignored %s ending the connection", name);
    else if (peer && peer->stage != STAGE_CONNECTED && !tried_to_tell_peer(peer))
        cm_check_fail(end->station, "cm-agree", "the sides disagree: %s has gone without saying so",
                      name);
}

static void check_nothing_is_left(struct station *station)
{
    struct ibway_connector_status left = ibway_connector_inspect(station->connector);
    size_t remembered = station_status(station)->connections;

    if (left.connections || left.requests || left.events || remembered)
        cm_check_fail(station, "cm-leak",
                      "left after time-wait: %zu connections, %zu requests, %zu events, and %zu "
                      "in the CM",
                      left.connections, left.requests, left.events, remembered);
}

void connections_settle(struct connections *all)
{
    if (!all)
        return;
    clock_begin_calm(all);
    for (uint32_t i = 0; i < fabric_host_count(all->fabric); i++)
        station_read_ports(&all->stations[i]);
    run_until_quiet(all);
    for (guint i = 0; i < all->ends->len; i++)
        if (((const struct end *)all->ends->pdata[i])->pair)
            check_agreement(all->ends->pdata[i]);
    for (guint i = 0; i < all->ends->len; i++) {
        struct end *end = all->ends->pdata[i];

        if (end->pair) {
            consumer_free_end(end);
            station_run(end->station);
        }
    }
    run_until_quiet(all);
    for (uint32_t i = 0; i < fabric_host_count(all->fabric); i++)
        check_nothing_is_left(&all->stations[i]);
}
