/* The program that uses a station's endpoints: it connects, decides on requests, and reads events.
 */
#include "sim/connect/consumer.h"

#include "engine/base/bytes.h"
#include "engine/base/random.h"
#include "sim/connect/check.h"
#include "sim/connect/clock.h"
#include "sim/connect/station.h"

#include <inttypes.h>

#define DATA_SIZE 4
#define MAX_HAND_OFFS 8

/* NULL for data that no end wrote, such as that of an injected packet. */
struct end *end_of_data(const struct connections *all, const uint8_t *data)
{
    uint32_t serial = ibway_get32(data);

    return serial && serial <= all->ends->len ? all->ends->pdata[serial - 1] : NULL;
}

static struct ibway_data data_of(const struct end *end, uint8_t bytes[DATA_SIZE])
{
    ibway_put32(bytes, end->serial);
    return (struct ibway_data){bytes, DATA_SIZE};
}

/* The queue pair that was freed last comes first, as on real adapters. */
static struct pair *take_pair(struct station *station)
{
    struct pair *pair;

    if (station->spare->len) {
        pair = g_ptr_array_steal_index(station->spare, station->spare->len - 1);
    } else {
        pair = g_new0(struct pair, 1);
        pair->qpn = FIRST_QPN + station->pairs->len;
        g_ptr_array_add(station->pairs, pair);
    }

    struct ibway_cm_qp qp = {pair->qpn, 4, 4, 7, 7};

    if (!pair->endpoint &&
        ibway_endpoint_new(station->connector, &qp, pair->qpn - FIRST_QPN, &pair->endpoint))
        cm_check_fail(station, "cm-leak",
                      "queue pair 0x%x is still held after its endpoint was freed", qp.qpn);
    return pair;
}

static struct end *end_new(struct station *station, uint32_t label)
{
    struct connections *all = station->all;
    struct end *end = g_new0(struct end, 1);

    g_ptr_array_add(all->ends, end);
    g_ptr_array_add(all->labels[label], end);
    end->serial = all->ends->len;
    end->station = station;
    end->life = station->life;
    end->port_changes = station->port_changes;
    end->label = label;
    end->pair = take_pair(station);
    end->pair->end = end;
    end->qpn = end->pair->qpn;
    return end;
}

static void finish_request(const struct end *end, struct connection_result result)
{
    const struct connections *all = end->station->all;

    if (end->statement)
        all->calls->finished(all->data, end->request, &result);
}

/* For an end that will have no more events. */
static void give_back(struct end *end, enum ibway_status status)
{
    struct station *station = end->station;

    if (end->stage == STAGE_OPENING)
        finish_request(end, (struct connection_result){.status = status});
    station->all->counters[CONNECTION_COUNTER_CONNECTED] -= end->stage == STAGE_CONNECTED;
    end->stage = STAGE_REUSABLE;
    end->pair->end = NULL;
    g_ptr_array_add(station->spare, g_steal_pointer(&end->pair));
}

void consumer_abandon(struct end *end)
{
    give_back(end, IBWAY_NOT_CONNECTED);
}

void consumer_free_end(struct end *end)
{
    struct station *station = end->station;

    ibway_endpoint_free(station->connector, clock_now(station->all), end->pair->endpoint);
    end->pair->endpoint = 0;
    end->pair->started = false;
    consumer_abandon(end);
}

/* Another service level makes another path on any fabric, with or without LMC. */
struct ibway_path consumer_alternate(const struct ibway_path *path)
{
    struct ibway_path alternate = *path;

    alternate.sl = (path->sl + 1) % 16;
    return alternate;
}

/* A connect by name needs its alternate before the daemon has answered, so the model gives it. */
static bool model_alternate(const struct station *station, const struct ibway_addr *target,
                            uint16_t pkey, struct ibway_path *path)
{
    const struct fabric_port *from = station->host->ports;
    const struct fabric_port *to = fabric_owner(station->all->fabric, target);

    if (!to || !from->pkey_count)
        return false;
    *path = (struct ibway_path){.dgid = to->gid,
                                .sgid = from->gid,
                                .dlid = to->lid,
                                .slid = from->lid,
                                .sl = 15,
                                .pkey = pkey ? pkey : from->pkeys[0],
                                .mtu = ibway_exactly(from->mtu_code),
                                .rate = ibway_exactly(from->rate_code),
                                .packet_life = ibway_exactly(FABRIC_SUBNET_TIMEOUT)};
    return true;
}

void connections_begin(struct connections *all, const struct statement *statement,
                       struct fabric_host *source, const struct ibway_addr *target,
                       uint64_t request)
{
    const struct connection_statement *own = statement->extra;
    struct station *station = &all->stations[source->index];
    struct end *end = end_new(station, statement->label);
    struct ibway_path alternate;
    uint8_t bytes[DATA_SIZE];
    struct ibway_connect connect = {.mode = own->connect.mode,
                                    .service_id = own->service_id,
                                    .target = *target,
                                    .port = source->ports->number,
                                    .pkey = statement->resolve.pkey,
                                    .timeout_ns = own->connect.timeout_ns,
                                    .data = data_of(end, bytes)};

    end->statement = statement;
    end->request = request;
    if (own->connect.alternate && model_alternate(station, target, connect.pkey, &alternate))
        connect.alternate = &alternate;

    enum ibway_cm_error error = ibway_endpoint_connect(station->connector, clock_now(station->all),
                                                       end->pair->endpoint, &connect);

    if (error) {
        station_note(station, "cannot connect: %s", ibway_cm_error_text(error));
        give_back(end, error == IBWAY_CM_PORT_DOWN ? IBWAY_NOT_CONNECTED : IBWAY_INVALID);
    }
    station_run(station);
}

static void accept_request(struct station *station, ibway_handle request, struct end *asker)
{
    struct end *end = end_new(station, asker->label);
    uint8_t bytes[DATA_SIZE];
    enum ibway_cm_error error =
        ibway_request_accept(station->connector, clock_now(station->all), request,
                             end->pair->endpoint, data_of(end, bytes));

    end->peer = asker;
    if (error && error != IBWAY_CM_WITHDRAWN)
        cm_check_fail(station, "cm-qp", "an accept failed: %s", ibway_cm_error_text(error));
    if (error)
        consumer_abandon(end);
}

static void decide(struct station *station, const struct statement *statement, ibway_handle request,
                   struct end *asker)
{
    const struct connection_statement *own = statement->extra;

    /* Listeners may be told to hand off in a circle. */
    if (asker && own->listen.hands_off && asker->hand_offs < MAX_HAND_OFFS &&
        !ibway_request_hand_off(station->connector, clock_now(station->all), request,
                                own->listen.hand_off_to)) {
        asker->hand_offs++;
        asker->offered_at = NULL;
    } else if (!asker || own->listen.hands_off || own->listen.reject) {
        ibway_request_reject(station->connector, clock_now(station->all), request,
                             (struct ibway_data){0});
    } else {
        accept_request(station, request, asker);
    }
}

static void decide_late(struct delayed_call *call)
{
    decide(call->station, call->decision.statement, call->decision.request, call->decision.asker);
    station_run(call->station);
}

static void on_request(struct station *station, const struct ibway_connection_event *event)
{
    const struct statement *statement = &station->all->scenario->statements[event->context];
    const struct connection_statement *own = statement->extra;
    struct end *asker = end_of_data(station->all, event->data);

    if (asker)
        cm_check_request(station, asker);
    if (own->listen.after_ns) {
        struct delayed_call *call = clock_call_later(station, own->listen.after_ns, decide_late);

        call->decision.statement = statement;
        call->decision.request = event->handle;
        call->decision.asker = asker;
    } else {
        decide(station, statement, event->handle, asker);
    }
}

static struct connection_result result_of(const struct ibway_connection_event *event)
{
    switch (event->ending) {
    case IBWAY_END_NONE:
        return (struct connection_result){.status = IBWAY_OK, .path = event->remote.path};
    case IBWAY_END_REJECTED:
    case IBWAY_END_REFUSED:
    case IBWAY_END_STALE:
        return (struct connection_result){.rejected = true, .status = IBWAY_NO_DATA};
    case IBWAY_END_TIMEOUT:
        return (struct connection_result){.status = IBWAY_TIMED_OUT};
    case IBWAY_END_UNRESOLVED:
        return (struct connection_result){.status = event->reason};
    case IBWAY_END_LOCAL_ERROR:
        return (struct connection_result){.status = IBWAY_INVALID};
    default:
        return (struct connection_result){.status = IBWAY_NOT_CONNECTED};
    }
}

static void advance(struct end *end, const struct ibway_connection_event *event)
{
    struct station *station = end->station;
    uint64_t *connected = &station->all->counters[CONNECTION_COUNTER_CONNECTED];

    switch (event->type) {
    case IBWAY_CONNECTION_ESTABLISHED:
        end->stage = STAGE_CONNECTED;
        end->path = event->remote.path;
        ++*connected;
        finish_request(end, result_of(event));
        break;
    case IBWAY_CONNECTION_FAILED:
    case IBWAY_CONNECTION_LOCATED:
        end->stage = STAGE_ENDED;
        finish_request(end, result_of(event));
        break;
    case IBWAY_CONNECTION_DISCONNECTED:
        end->stage = STAGE_ENDED;
        --*connected;
        break;
    case IBWAY_CONNECTION_REUSABLE:
        if (ibway_endpoint_reuse(station->connector, clock_now(station->all), event->handle,
                                 end->qpn))
            cm_check_fail(station, "cm-leak", "queue pair 0x%x cannot be reused after time-wait",
                          end->qpn);
        consumer_abandon(end);
        break;
    default:
        end->rerouting = false;
    }
}

static void record(struct station *station, const struct ibway_connection_event *event)
{
    struct connections *all = station->all;
    uint64_t what = (uint64_t)station->host->index << 32 | event->reason << 16 |
                    (unsigned)event->ending << 8 | event->type;
    char peer[IBWAY_ADDR_TEXT_SIZE];

    all->digest = ibway_mix(ibway_mix(all->digest, clock_now(station->all)), what);
    all->counters[CONNECTION_COUNTER_EVENTS + event->type]++;
    if (event->ending == IBWAY_END_REJECTED || event->ending == IBWAY_END_REFUSED)
        all->counters[CONNECTION_COUNTER_REASON] = event->reason;
    if (all->calls->note(all->data, NULL, NULL))
        station_note(station, "connection with %s, service 0x%" PRIx64 ": %s%s%s",
                     ibway_addr_format(&event->remote.address, peer), event->service_id,
                     ibway_connection_event_name(event->type), event->ending ? ": " : "",
                     event->ending ? ibway_connection_event_cause(event) : "");
}

void consumer_on_event(struct station *station, const struct ibway_connection_event *event)
{
    record(station, event);
    if (event->type == IBWAY_CONNECTION_REQUEST) {
        on_request(station, event);
    } else if (event->handle) {
        struct end *end = ((const struct pair *)station->pairs->pdata[event->context])->end;

        if (cm_check_event(station, end, event))
            advance(end, event);
    }
}
