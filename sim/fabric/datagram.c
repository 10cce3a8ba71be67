/* Queue pairs: sending, and the checks that a packet must pass to be received. */
#include "sim/fabric/groups.h"
#include "sim/fabric/queue_pairs.h"
#include "sim/fabric/wire.h"

#define FIRST_QPN 0x100U

/* A GRcBox, so that events can outlast it. */
struct qp {
    struct fabric_qp visible;
    struct fabric *fabric; /* NULL once it is closed */
    uint64_t failed_ns;
    GArray *attachments; /* of struct span */
    bool held;
    GQueue waiting; /* of struct packet */
};

static struct qp *whole_qp(const struct fabric_qp *qp)
{
    return IBWAY_OWNER(qp, struct qp, visible);
}

static uint16_t qp_pkey(const struct fabric_qp *qp)
{
    const struct fabric_port *port = qp->port;

    return qp->config.pkey_index < port->pkey_count ? port->pkeys[qp->config.pkey_index] : 0;
}

struct fabric_qp *fabric_qp_open(struct fabric *fabric, struct fabric_port *port,
                                 const struct fabric_qp_config *config)
{
    struct qp *qp = g_rc_box_new(struct qp);
    uint32_t qpn = config->qpn;

    if (!qpn)
        qpn = FIRST_QPN + port->host->state->qps_opened++ % (IBWAY_MULTICAST_QPN - FIRST_QPN);
    *qp = (struct qp){
        .visible = {.port = port, .config = *config, .qpn = qpn},
        .fabric = fabric,
        .failed_ns = IBWAY_NEVER,
    };
    port->state->qps = g_slist_append(port->state->qps, qp);
    return &qp->visible;
}

static void *listeners_key(const struct fabric_subnet *subnet, uint16_t mlid)
{
    return GUINT_TO_POINTER(subnet->index << 16 | mlid);
}

static GQueue *listeners_to(const struct fabric_subnet *subnet, uint16_t mlid)
{
    return g_hash_table_lookup(subnet->fabric->listeners, listeners_key(subnet, mlid));
}

void fabric_qp_attach(struct fabric_qp *visible, const struct ibway_gid *mgid, uint16_t mlid)
{
    struct qp *qp = whole_qp(visible);
    GQueue *listeners = listeners_to(visible->port->subnet, mlid);

    if (span_find(qp->attachments, mgid, mlid))
        return;
    if (!listeners) {
        listeners = g_queue_new();
        g_hash_table_insert(qp->fabric->listeners, listeners_key(visible->port->subnet, mlid),
                            listeners);
    }
    g_queue_push_tail(listeners, qp);
    span_begin(&qp->attachments, mgid, mlid, qp->fabric->now_ns)->listener = listeners->tail;
}

bool fabric_qp_detach(struct fabric_qp *visible, const struct ibway_gid *mgid, uint16_t mlid)
{
    struct qp *qp = whole_qp(visible);
    struct span *span = mlid ? span_find(qp->attachments, mgid, mlid) : NULL;

    if (!span)
        return false;
    g_queue_delete_link(listeners_to(visible->port->subnet, mlid), span->listener);
    span_end(qp->fabric, qp->attachments, span);
    return true;
}

void fabric_qp_close(struct fabric_qp *visible)
{
    struct qp *qp = whole_qp(visible);
    struct port_state *state = visible->port->state;

    for (guint i = 0; qp->attachments && i < qp->attachments->len; i++) {
        const struct span *span = &g_array_index(qp->attachments, struct span, i);

        if (span->until_ns == IBWAY_NEVER)
            g_queue_delete_link(listeners_to(visible->port->subnet, span->mlid), span->listener);
    }
    g_clear_pointer(&qp->attachments, g_array_unref);
    g_queue_clear_full(&qp->waiting, (GDestroyNotify)fabric_packet_release);
    state->qps = g_slist_remove(state->qps, qp);
    qp->fabric = NULL;
    g_rc_box_release(qp);
}

void close_queue_pairs(struct fabric_port *port)
{
    for (GSList *item = port->state->qps, *next; item; item = next) {
        next = item->next;
        fabric_qp_close(item->data);
    }
}

/* Of two things at one instant, the packet is taken to come first. */
static const struct span *span_at(GArray *spans, const struct ibway_route *to, uint64_t at_ns)
{
    for (guint i = spans ? spans->len : 0; i-- > 0;) {
        const struct span *span = &g_array_index(spans, struct span, i);

        if (span->mlid == to->dlid && span->from_ns < at_ns && at_ns <= span->until_ns &&
            ibway_gid_equal(&span->mgid, &to->dgid))
            return span;
    }
    return NULL;
}

static enum fabric_fate admit(const struct qp *qp, const struct fabric_packet *packet,
                              uint64_t at_ns)
{
    /* The general services take every partition that their port is in. */
    uint16_t pkey = qp->visible.qpn == GENERAL_SERVICES_QPN
                        ? fabric_port_pkey(qp->visible.port, packet->pkey)
                        : qp_pkey(&qp->visible);

    if (!ibway_same_partition(pkey, packet->pkey) || !((pkey | packet->pkey) & IBWAY_PKEY_FULL))
        return FABRIC_WRONG_PKEY;
    if (packet->qkey != qp->visible.config.qkey)
        return FABRIC_WRONG_QKEY;
    return qp->failed_ns < at_ns ? FABRIC_QP_IN_ERROR : FABRIC_DELIVERED;
}

/* Switches copy a multicast as it passes, so a delay after that does not change who gets it. */
static enum fabric_fate admit_multicast(const struct qp *qp, const struct fabric_packet *packet,
                                        uint64_t at_ns)
{
    enum { RECEIVING_JOIN_STATES = 0x3 };
    const struct fabric_port *port = qp->visible.port;
    const struct span *membership = span_at(port->state->memberships, &packet->to, at_ns);

    if (!packet->grh || packet->to.qpn != IBWAY_MULTICAST_QPN)
        return FABRIC_WRONG_QPN;
    if (!membership || !(membership->join_state & RECEIVING_JOIN_STATES) ||
        !span_at(qp->attachments, &packet->to, packet->sent_ns + FABRIC_LATENCY_NS))
        return port->active ? FABRIC_NO_GROUP : FABRIC_RECEIVER_DOWN;
    return admit(qp, packet, at_ns);
}

static void hand_over(struct qp *qp, struct packet *packet)
{
    struct fabric *fabric = qp->fabric;
    struct fabric_port *port = qp->visible.port;

    packet_trace(fabric, packet, FABRIC_DELIVERED, port);
    if (!qp->visible.config.calls->receive(qp->visible.config.data, &packet->visible))
        packet_trace(fabric, packet, FABRIC_OVERFLOW, port);
}

static void receive(struct qp *qp, struct packet *packet, enum fabric_fate fate)
{
    bool must_wait = qp->held || qp->waiting.length;

    if (fate == FABRIC_DELIVERED && must_wait &&
        qp->waiting.length >= qp->visible.config.receive_depth)
        fate = FABRIC_OVERFLOW;
    if (fate != FABRIC_DELIVERED)
        packet_trace(qp->fabric, packet, fate, qp->visible.port);
    else if (must_wait)
        g_queue_push_tail(&qp->waiting, (void *)fabric_packet_keep(&packet->visible));
    else
        hand_over(qp, packet);
}

static void release_waiting(struct event *event)
{
    struct qp *qp = event->object;

    while (qp->fabric && !qp->held && qp->waiting.length) {
        struct packet *packet = g_queue_pop_head(&qp->waiting);

        hand_over(qp, packet);
        fabric_packet_release(&packet->visible);
    }
}

void fabric_qp_hold(struct fabric_qp *visible, bool held)
{
    struct qp *qp = whole_qp(visible);

    qp->held = held;
    if (!held && qp->waiting.length)
        event_add(qp->fabric, 0, release_waiting, NULL, qp);
}

static struct qp *find_qp(const struct fabric_port *port, uint32_t qpn)
{
    for (GSList *item = port->state->qps; item; item = item->next)
        if (((struct qp *)item->data)->visible.qpn == qpn)
            return item->data;
    return NULL;
}

/* The LID is looked up again, as it may have changed hands on the way. */
static void unicast_arrives(struct event *event)
{
    const struct fabric_packet *packet = &event->packet->visible;
    const struct fabric_port *port = packet_addressee(packet);
    struct qp *qp = port ? find_qp(port, packet->to.qpn) : NULL;

    if (!port)
        packet_trace(event->fabric, event->packet, FABRIC_WRONG_LID, NULL);
    else if (!port->active)
        packet_trace(event->fabric, event->packet, FABRIC_RECEIVER_DOWN, port);
    else if (packet->grh && !ibway_gid_equal(&packet->to.dgid, &port->gid) &&
             fabric_port_by_gid(event->fabric, &packet->to.dgid) != port)
        packet_trace(event->fabric, event->packet, FABRIC_WRONG_GID, port);
    else if (!qp)
        packet_trace(event->fabric, event->packet, FABRIC_WRONG_QPN, port);
    else
        receive(qp, event->packet, admit(qp, packet, IBWAY_NEVER));
}

static void multicast_arrives(struct event *event)
{
    struct qp *qp = event->object;

    if (qp->fabric)
        receive(qp, event->packet, admit_multicast(qp, &event->packet->visible, event->value));
}

void fabric_forward(const struct fabric_packet *packet, struct fabric_qp *visible)
{
    struct qp *qp = whole_qp(visible);

    packet_travel(qp->fabric, IBWAY_OWNER(packet, struct packet, visible), visible->port,
                  multicast_arrives, qp);
}

/* One event serves every listener that the packet reaches once and without delay. */
static void fan_out(struct event *event)
{
    struct packet *packet = event->packet;
    const GQueue *listeners = listeners_to(packet->visible.subnet, packet->visible.to.dlid);
    guint count = 0;

    if (!listeners)
        return;

    /* A receiver may close any of them. */
    struct qp **qps = g_new(struct qp *, listeners->length);

    for (const GList *item = listeners->head; item; item = item->next)
        qps[count++] = g_rc_box_acquire(item->data);
    for (guint i = 0; i < count; i++) {
        struct qp *qp = qps[i];
        struct journey journey = packet_journey(packet, qp->visible.port);

        if (qp->fabric && journey.fate == FABRIC_DELIVERED && journey.arrival_ns == event->value &&
            journey.duplicate_ns == IBWAY_NEVER)
            receive(qp, packet, admit_multicast(qp, &packet->visible, event->value));
        else if (qp->fabric)
            fabric_forward(&packet->visible, &qp->visible);
        g_rc_box_release(qp);
    }
    g_free(qps);
}

void fabric_set_fan_out(struct fabric *fabric, fabric_fan_out *hook, void *data)
{
    fabric->fan_out = hook;
    fabric->fan_out_data = data;
}

uint64_t fabric_arrival_at(const struct fabric_packet *packet, const struct fabric_port *port)
{
    struct journey journey = packet_journey(IBWAY_OWNER(packet, struct packet, visible), port);

    return journey.fate == FABRIC_DELIVERED ? journey.arrival_ns : IBWAY_NEVER;
}

uint64_t fabric_arrival(const struct fabric_packet *packet, const struct fabric_qp *qp)
{
    uint64_t at_ns = fabric_arrival_at(packet, qp->port);

    return admit_multicast(whole_qp(qp), packet, at_ns) == FABRIC_DELIVERED ? at_ns : IBWAY_NEVER;
}

static void transmit(struct qp *qp, const struct fabric_send *send)
{
    struct fabric *fabric = qp->fabric;
    struct fabric_port *port = qp->visible.port;
    struct fabric_packet header = {
        .from = port,
        .subnet = port->subnet,
        .to = send->to,
        .sgid = *fabric_port_gid(port, send->sgid_index),
        .source_qpn = qp->visible.qpn,
        .qkey = send->qkey,
        .slid = (uint16_t)(port->lid | (send->to.path_bits & ((1U << port->lmc) - 1))),
        .pkey = qp_pkey(&qp->visible),
        .grh = send->grh,
        .has_immediate = send->has_immediate,
        .solicited = send->solicited,
        .immediate = send->immediate,
        .bytes = send->bytes,
        .size = send->size,
    };
    struct packet *packet = packet_launch(fabric, &header, NULL);
    uint64_t at_ns = fabric->now_ns + FABRIC_LATENCY_NS;

    if (!packet)
        return;
    if (!fabric_packet_is_multicast(&header))
        packet_travel(fabric, packet, packet_addressee(&header), unicast_arrives, NULL);
    else if (!fabric->fan_out || !fabric->fan_out(fabric->fan_out_data, &packet->visible))
        event_add(fabric, at_ns, fan_out, packet, NULL)->value = at_ns;
    fabric_packet_release(&packet->visible);
}

static void complete_send(struct event *event)
{
    const struct qp *qp = event->object;

    if (qp->fabric)
        qp->visible.config.calls->sent(qp->visible.config.data, event->value,
                                       (enum fabric_completion)event->detail);
}

static bool use_up(uint64_t *count)
{
    if (!*count)
        return false;
    if (*count != FABRIC_ALWAYS)
        --*count;
    return true;
}

void fabric_qp_send(struct fabric_qp *visible, const struct fabric_send *send)
{
    struct qp *qp = whole_qp(visible);
    enum fabric_completion completion = FABRIC_SEND_OK;

    if (visible->failed)
        completion = FABRIC_SEND_FLUSHED;
    else if (!visible->config.bystander && use_up(&visible->port->host->state->failing_sends))
        completion = FABRIC_SEND_FAILED;
    if (visible->config.calls->sent) {
        struct event *event = event_add(qp->fabric, qp->fabric->now_ns + FABRIC_COMPLETION_NS,
                                        complete_send, NULL, qp);

        event->value = send->token;
        event->detail = completion;
    }
    if (completion == FABRIC_SEND_OK)
        transmit(qp, send);
}

bool fabric_make_handle(struct fabric_host *host)
{
    return !use_up(&host->state->failing_handles);
}

bool fabric_write_mad(struct fabric_host *host)
{
    return !use_up(&host->state->failing_mads);
}

static void report_failure(struct event *event)
{
    const struct qp *qp = event->object;

    if (qp->fabric && qp->visible.config.calls->failed)
        qp->visible.config.calls->failed(qp->visible.config.data);
}

void fabric_fail_queue_pairs(struct fabric *fabric, struct fabric_host *host)
{
    for (uint32_t i = 0; i < host->port_count; i++) {
        for (GSList *item = host->ports[i].state->qps; item; item = item->next) {
            struct qp *qp = item->data;

            if (qp->visible.failed || qp->visible.config.bystander)
                continue;
            qp->visible.failed = true;
            qp->failed_ns = fabric->now_ns;
            event_add(fabric, fabric->now_ns + FABRIC_EVENT_NS, report_failure, NULL, qp);
        }
    }
}
