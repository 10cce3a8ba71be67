/* The connection manager as its driver sees it: inputs, actions, the deadline and the counters. */
#include "engine/cm/output.h"
#include "engine/cm/paths.h"
#include "engine/cm/receive.h"
#include "engine/cm/teardown.h"
#include "engine/cm/timeouts.h"

#define AS_NAME(name, text) text,
static const char *const probe_names[] = {CM_PROBES(AS_NAME)};

static const char *const error_texts[] = {
    [IBWAY_CM_OK] = "success",
    [IBWAY_CM_STALE_HANDLE] = "the handle names nothing, or something that is gone",
    [IBWAY_CM_WRONG_STATE] = "that cannot be done in this state",
    [IBWAY_CM_DATA_TOO_LONG] = "the private data does not fit in the message",
    [IBWAY_CM_INVALID] = "an argument is missing or out of range",
    [IBWAY_CM_BAD_PATH] = "the path's source, partition or MTU does not fit any port",
    [IBWAY_CM_PORT_DOWN] = "the port is down",
    [IBWAY_CM_QP_BUSY] = "the queue pair is in another connection, or in time-wait",
    [IBWAY_CM_SERVICE_IN_USE] = "something already listens on that service ID",
    [IBWAY_CM_NO_SERVICE] = "nothing listens on that service ID",
    [IBWAY_CM_FULL] = "there are too many connections or requests",
    [IBWAY_CM_WITHDRAWN] = "the peer has withdrawn its request",
    [IBWAY_CM_QP_REFUSED] = "the adapter would not modify the queue pair",
    [IBWAY_CM_WRONG_TRANSPORT] = "the address must end in @QPN on the ud transport, and not on qp1",
};

const char *ibway_cm_error_text(enum ibway_cm_error error)
{
    return error < G_N_ELEMENTS(error_texts) ? error_texts[error] : "unknown error";
}

void ibway_cm_options_init(struct ibway_cm_options *options)
{
    *options = (struct ibway_cm_options){
        .max_connections = 65536,
        .response_timeout = 16,
        .service_timeout = 24,
        .retries = 15,
        .ack_delay = 15,
    };
}

static guint key_hash(gconstpointer pointer)
{
    const struct cm_key *key = pointer;

    return (guint)ibway_mix(key->guid, (uint64_t)key->cm_qpn << 32 | key->number);
}

static gboolean key_equal(gconstpointer left, gconstpointer right)
{
    const struct cm_key *a = left, *b = right;

    return a->guid == b->guid && a->number == b->number && a->cm_qpn == b->cm_qpn;
}

static void clear_port(gpointer pointer)
{
    struct ibway_port_info *port = pointer;

    g_free((gpointer)port->gids);
    g_free((gpointer)port->pkeys);
}

struct ibway_cm *ibway_cm_new(const struct ibway_cm_options *options, uint64_t ca_guid,
                              uint64_t seed)
{
    struct ibway_cm *cm = g_new0(struct ibway_cm, 1);

    cm->options = (struct ibway_cm_options){
        .max_connections = options->max_connections,
        .response_timeout = MIN(options->response_timeout, 31),
        .service_timeout = MIN(options->service_timeout, 31),
        .retries = MIN(options->retries, 15),
        .ack_delay = MIN(options->ack_delay, 31),
    };
    cm->guid = ca_guid;
    cm->random.seed = seed;
    cm->ports = g_array_new(false, true, sizeof(struct ibway_port_info));
    g_array_set_clear_func(cm->ports, clear_port);
    ibway_handles_init(&cm->handles, (uint32_t)ibway_random_next(&cm->random));
    cm->listeners = g_ptr_array_new();
    cm->remote_ids = g_hash_table_new(key_hash, key_equal);
    cm->remote_qps = g_hash_table_new(key_hash, key_equal);
    cm->local_qps = g_hash_table_new(NULL, NULL);
    cm->actions.item_size = sizeof(struct ibway_cm_action);
    return cm;
}

void ibway_cm_free(struct ibway_cm *cm)
{
    struct ibway_cm_action action;

    if (!cm)
        return;
    while (ibway_cm_take(cm, &action))
        ibway_cm_record_free(action.record);
    g_free(cm->actions.items);
    ibway_timers_clear(&cm->timers);
    g_hash_table_unref(cm->local_qps);
    g_hash_table_unref(cm->remote_qps);
    g_hash_table_unref(cm->remote_ids);
    g_ptr_array_unref(cm->listeners);
    ibway_handles_clear(&cm->handles, g_free);
    g_array_unref(cm->ports);
    g_free(cm);
}

/* Only unanswered connects fail. Any other connection may outlast the outage. */
static void fail_connects(GQueue *connects, uint8_t port)
{
    for (GList *link = connects->head, *next; link; link = next) {
        struct cm_connection *connection = link->data;

        next = link->next;
        if (connection->attributes.primary.port != port)
            continue;
        connection->cm->probes[CM_PROBE_PORT_DOWN]++;
        cm_report(connection, IBWAY_CM_EVENT_PORT_DOWN, NULL);
        cm_abandon(connection, IBWAY_REJ_TIMEOUT);
    }
}

static void on_port(struct ibway_cm *cm, const struct ibway_port_info *info)
{
    struct ibway_port_info *port = cm_port(cm, info->number);

    if (!port) {
        g_array_set_size(cm->ports, cm->ports->len + 1);
        port = &g_array_index(cm->ports, struct ibway_port_info, cm->ports->len - 1);
        port->number = info->number;
    }
    if (info->active) {
        clear_port(port);
        *port = *info;
        port->gids = g_memdup2(info->gids, info->gid_count * sizeof(*info->gids));
        port->pkeys = g_memdup2(info->pkeys, info->pkey_count * sizeof(*info->pkeys));
    } else {
        /* Its addresses are kept, so that a path from it is told from one that was never ours. */
        port->active = false;
        fail_connects(&cm->outgoing, port->number);
        fail_connects(&cm->peers, port->number);
    }
}

void ibway_cm_step(struct ibway_cm *cm, uint64_t now_ns, const struct ibway_cm_input *input)
{
    struct ibway_timer *timer;

    cm->now_ns = now_ns;
    if (input->type == IBWAY_CM_INPUT_PORT)
        on_port(cm, input->info);
    else if (input->type == IBWAY_CM_INPUT_PACKET)
        cm_receive(cm, input);
    while ((timer = ibway_timers_take(&cm->timers, now_ns)))
        cm_on_timer(IBWAY_OWNER(timer, struct cm_connection, timer));
}

bool ibway_cm_take(struct ibway_cm *cm, struct ibway_cm_action *action)
{
    return ibway_fifo_pop(&cm->actions, action);
}

uint64_t ibway_cm_deadline(const struct ibway_cm *cm)
{
    return ibway_timers_next(&cm->timers);
}

const struct ibway_cm_status *ibway_cm_inspect(const struct ibway_cm *cm)
{
    return &cm->status;
}

size_t ibway_cm_probe_count(void)
{
    return CM_PROBE_COUNT;
}

const char *ibway_cm_probe_name(size_t probe)
{
    return probe_names[probe];
}

uint64_t ibway_cm_probe_hits(const struct ibway_cm *cm, size_t probe)
{
    return cm->probes[probe];
}
