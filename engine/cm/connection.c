/* The connection object, and its place in the manager's tables and queues. */
#include "engine/cm/connection.h"

/* Resending faster than this exponent allows only floods the peer. */
#define SHORTEST_EXPONENT 8

static void enqueue(struct cm_connection *connection, GQueue *queue)
{
    if (connection->queue)
        g_queue_unlink(connection->queue, &connection->link);
    connection->queue = queue;
    if (queue)
        g_queue_push_tail_link(queue, &connection->link);
}

/* The key may be unset, or by now another connection's. */
static void unindex(GHashTable *index, struct cm_key *key, const struct cm_connection *connection)
{
    if (g_hash_table_lookup(index, key) == connection)
        g_hash_table_remove(index, key);
}

void cm_forget_remote_id(struct cm_connection *connection)
{
    unindex(connection->cm->remote_ids, &connection->remote_id, connection);
}

void cm_attach_qp(struct cm_connection *connection, const struct ibway_cm_qp *qp)
{
    g_assert(!connection->attached);
    g_assert(!g_hash_table_lookup(connection->cm->local_qps, GUINT_TO_POINTER(qp->qpn)));

    connection->qp = *qp;
    connection->attached = true;
    g_hash_table_insert(connection->cm->local_qps, GUINT_TO_POINTER(qp->qpn), connection);
}

void cm_detach_qp(struct cm_connection *connection)
{
    if (connection->attached)
        g_hash_table_remove(connection->cm->local_qps, GUINT_TO_POINTER(connection->qp.qpn));
    connection->attached = false;
}

void cm_connection_free(struct cm_connection *connection)
{
    struct ibway_cm *cm = connection->cm;

    g_assert(!connection->attached && !connection->listener);
    g_assert(cm->status.connections > 0);

    enqueue(connection, NULL);
    ibway_timers_stop(&cm->timers, &connection->timer);
    cm_forget_remote_id(connection);
    ibway_handles_remove(&cm->handles, &connection->object);
    cm->status.connections--;
    g_free(connection);
}

struct cm_connection *cm_connection_new(struct ibway_cm *cm)
{
    if (cm->status.connections >= cm->options.max_connections) {
        if (!cm->remembered.head)
            return NULL;
        cm->status.evicted++;
        cm_connection_free(cm->remembered.head->data);
    }

    struct cm_connection *connection = g_new0(struct cm_connection, 1);

    ibway_handles_add(&cm->handles, &connection->object, CM_CONNECTION);
    connection->cm = cm;
    connection->link.data = connection;
    connection->tid = cm_id(connection);
    connection->attributes.receive_psn = ibway_random_next(&cm->random) & 0xffffff;
    cm->status.connections++;
    return connection;
}

static GQueue *queue_for(const struct cm_connection *connection)
{
    struct ibway_cm *cm = connection->cm;

    if (cm_in(connection, STATE(REQ_SENT) | STATE(SIDR_SENT)))
        return connection->peer_to_peer ? &cm->peers : &cm->outgoing;
    return connection->destroyed && cm_in(connection, ENDED) ? &cm->remembered : NULL;
}

void cm_requeue(struct cm_connection *connection)
{
    enqueue(connection, queue_for(connection));
}

void cm_set_state(struct cm_connection *connection, enum ibway_cm_state state)
{
    struct ibway_cm *cm = connection->cm;

    g_assert(!cm_in(connection, ENDED) || state == IBWAY_CM_CLOSED);

    connection->state = state;
    ibway_timers_stop(&cm->timers, &connection->timer);
    cm_requeue(connection);
    if (cm_in(connection, ENDED | STATE(DREQ_SENT) | STATE(DREQ_RECEIVED)))
        unindex(cm->remote_qps, &connection->remote_qp, connection);
}

void cm_set_timing(struct cm_connection *connection, uint8_t response_timeout, uint8_t packet_life,
                   uint8_t retries)
{
    connection->response_ns =
        ibway_timeout_ns(CLAMP(response_timeout, SHORTEST_EXPONENT, CM_LONGEST_EXPONENT));
    connection->round_trip_ns = 2 * ibway_timeout_ns(MIN(packet_life, CM_LONGEST_EXPONENT));
    connection->retries = retries;
}

void cm_join_backlog(struct cm_connection *connection, struct cm_listener *listener)
{
    g_assert(!connection->listener);
    g_assert(listener->undecided < listener->listen.backlog);

    connection->listener = listener->object.handle;
    listener->undecided++;
}

void cm_leave_backlog(struct cm_connection *connection)
{
    struct cm_listener *listener =
        ibway_handles_find(&connection->cm->handles, connection->listener, CM_LISTENER);

    if (listener) {
        g_assert(listener->undecided > 0);
        listener->undecided--;
    }
    connection->listener = 0;
}
