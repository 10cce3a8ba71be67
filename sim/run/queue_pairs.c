/* A simulated daemon's queue pairs, as the verbs backend would run them. */
#include "sim/run/queue_pairs.h"

/* Not at once, so that the lines at time 0 apply to the very first join. */
#define OPEN_NS IBWAY_US

static struct fabric *fabric_of(const struct daemon_qp *qp)
{
    return qp->port->daemon->run->fabric;
}

static void report(struct daemon_qp *qp, struct ibway_event *event)
{
    event->port = qp->port->port->ordinal;
    event->qp = qp->handle;
    daemon_step(qp->port->daemon, event);
}

void daemon_qp_deliver(struct daemon_qp *qp, const struct fabric_packet *packet, uint64_t age_ns)
{
    struct ibway_event event = {.type = IBWAY_EVENT_PACKET,
                                .packet = fabric_packet_received(packet, qp->port->port)};

    event.packet.age_ns = age_ns;
    report(qp, &event);
}

static bool on_receive(void *data, const struct fabric_packet *packet)
{
    struct daemon_qp *qp = data;
    const struct run *run = qp->port->daemon->run;

    if (run->before_packet)
        run->before_packet(qp, packet);
    daemon_qp_deliver(qp, packet, 0);
    return true;
}

static void on_sent(void *qp, uint64_t token, enum fabric_completion completion)
{
    report(qp, &(struct ibway_event){.type = IBWAY_EVENT_SENT,
                                     .sent = {token, completion == FABRIC_SEND_OK}});
}

static void on_failed(void *qp)
{
    report(qp, &(struct ibway_event){.type = IBWAY_EVENT_QP_FAILED});
}

static void on_opened(struct fabric_timer *timer)
{
    struct daemon_qp *qp = IBWAY_OWNER(timer, struct daemon_qp, open_timer);

    qp->qp = fabric_qp_open(fabric_of(qp), qp->port->port, &qp->config);
    if (daemon_is_paused(qp->port->daemon))
        fabric_qp_hold(qp->qp, true);
    report(qp, &(struct ibway_event){.type = IBWAY_EVENT_QP_OPENED, .qpn = qp->qp->qpn});
}

static struct daemon_qp *closed_qp_of(struct daemon_port *port, uint16_t pkey)
{
    for (unsigned i = 0; i < port->qps->len; i++) {
        struct daemon_qp *qp = port->qps->pdata[i];

        if (!qp->handle && ibway_same_partition(qp->pkey, pkey))
            return qp;
    }

    struct daemon_qp *qp = g_new(struct daemon_qp, 1);

    *qp = (struct daemon_qp){port, .open_timer.fire = on_opened,
                             .listening = g_array_new(FALSE, FALSE, sizeof(uint64_t))};
    g_ptr_array_add(port->qps, qp);
    return qp;
}

void daemon_qp_open(struct daemon_port *port, const struct ibway_action *action)
{
    static const struct fabric_qp_calls calls = {on_receive, on_sent, on_failed};
    struct daemon_qp *qp = closed_qp_of(port, action->open.pkey);

    qp->handle = action->qp;
    qp->pkey = action->open.pkey;
    qp->config = (struct fabric_qp_config){&calls, qp, IBWAY_QKEY, action->open.pkey_index,
                                           action->open.receive_slots};
    fabric_timer_set(fabric_of(qp), &qp->open_timer, fabric_now(fabric_of(qp)) + OPEN_NS);
}

struct daemon_qp *daemon_qp_find(const struct daemon_port *port, uint32_t handle)
{
    for (unsigned i = 0; handle && i < port->qps->len; i++)
        if (((struct daemon_qp *)port->qps->pdata[i])->handle == handle)
            return port->qps->pdata[i];
    return NULL;
}

void daemon_qp_close(struct daemon_qp *qp)
{
    fabric_timer_set(fabric_of(qp), &qp->open_timer, IBWAY_NEVER);
    g_clear_pointer(&qp->qp, fabric_qp_close);
    daemon_qp_set_listening(qp, false);
    qp->handle = 0;
    qp->mlid = 0;
}

void daemon_qp_free(void *data)
{
    struct daemon_qp *qp = data;

    daemon_qp_close(qp);
    g_array_unref(qp->listening);
    g_free(qp);
}

void daemon_qp_set_listening(struct daemon_qp *qp, bool listening)
{
    uint64_t now_ns = fabric_now(fabric_of(qp));

    if (qp->listening->len % 2 != listening)
        g_array_append_val(qp->listening, now_ns);
}

bool daemon_qp_was_listening(const struct daemon_qp *qp, uint64_t at_ns)
{
    unsigned changes = qp->listening->len;

    while (changes && g_array_index(qp->listening, uint64_t, changes - 1) > at_ns)
        changes--;
    return changes % 2;
}

void daemon_qp_forget(struct daemon_qp *qp)
{
    bool listening = qp->listening->len % 2;

    g_array_set_size(qp->listening, 0);
    daemon_qp_set_listening(qp, listening);
}

static void attach(struct daemon_qp *qp, const struct ibway_gid *mgid, uint16_t mlid)
{
    if (qp->mlid)
        fabric_qp_detach(qp->qp, &qp->mgid, qp->mlid);
    fabric_qp_attach(qp->qp, mgid, mlid);
    qp->mgid = *mgid;
    qp->mlid = mlid;
}

static void post(struct fabric_qp *qp, uint64_t token, const struct ibway_route *to,
                 const uint8_t *bytes, size_t size)
{
    fabric_qp_send(qp, &(struct fabric_send){token, *to, IBWAY_QKEY, .grh = true, .bytes = bytes,
                                             .size = size});
}

/* The checker reports an action on a queue pair that is not open. */
void daemon_qp_perform(struct daemon_qp *qp, const struct ibway_action *action)
{
    if (qp && action->type == IBWAY_ACTION_CLOSE_QP)
        daemon_qp_close(qp);
    else if (!qp || !qp->qp)
        return;
    else if (action->type == IBWAY_ACTION_ATTACH)
        attach(qp, &action->group.mgid, action->group.mlid);
    else if (fabric_make_handle(qp->port->daemon->host))
        post(qp->qp, action->send.token, &action->send.to, action->send.bytes, IBWAY_MAD_SIZE);
    else
        on_sent(qp, action->send.token, FABRIC_SEND_FAILED);
}

static struct daemon_qp *first_open_qp(const struct daemon *daemon)
{
    GPtrArray *qps = daemon->resolver ? daemon->ports[0].qps : NULL;

    for (unsigned i = 0; qps && i < qps->len; i++)
        if (((struct daemon_qp *)qps->pdata[i])->qp)
            return qps->pdata[i];
    return NULL;
}

static bool ignore_packet(void *data G_GNUC_UNUSED,
                          const struct fabric_packet *packet G_GNUC_UNUSED)
{
    return true;
}

/* The bytes come from a stranger's queue pair on the sender's first port. */
void daemon_inject(const struct daemon *from, const struct daemon *to, const uint8_t *bytes,
                   size_t size)
{
    static const struct fabric_qp_calls calls = {.receive = ignore_packet};
    const struct daemon_qp *target = first_open_qp(to);

    if (!target)
        return;

    const struct fabric_port *port = target->port->port;
    struct ibway_route route = {.dgid = port->gid, .qpn = target->qp->qpn, .dlid = port->lid};
    struct fabric_qp_config config = {&calls, .qkey = IBWAY_QKEY, .bystander = true};
    struct fabric_qp *stranger = fabric_qp_open(from->run->fabric, from->host->ports, &config);

    post(stranger, 0, &route, bytes, size);
    fabric_qp_close(stranger);
}
