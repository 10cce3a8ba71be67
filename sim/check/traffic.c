/* What a resolver may send: never past its credits or its budget, nor on a port that is down. */
#include "sim/check/traffic.h"

#include "engine/wire/acm.h"
#include "sim/check/checker.h"

/* An unanswered request holds its credit for at least this long. */
#define CREDIT_NS (20 * IBWAY_MS)
/* Or for this long at the SA, unless a later request has been answered. */
#define SA_CREDIT_NS (500 * IBWAY_MS)

struct flight {
    uint64_t tid;
    uint64_t sent_ns;
    uint64_t credit_ns;
};

/* Returns how many are in flight with this one. */
static unsigned flight_begin(GArray **flights, uint64_t tid, uint64_t now_ns, uint64_t credit_ns)
{
    struct flight flight = {tid, now_ns, credit_ns};
    unsigned old = 0;

    if (!*flights)
        *flights = g_array_new(FALSE, FALSE, sizeof(flight));
    while (old < (*flights)->len && now_ns - g_array_index(*flights, struct flight, old).sent_ns >=
                                        g_array_index(*flights, struct flight, old).credit_ns)
        old++;
    g_array_remove_range(*flights, 0, old);
    return g_array_append_val(*flights, flight)->len;
}

/* Returns when it was sent, or IBWAY_NEVER if it is no longer in flight. */
static uint64_t flight_end(GArray *flights, uint64_t tid)
{
    for (unsigned i = 0; flights && i < flights->len; i++) {
        struct flight flight = g_array_index(flights, struct flight, i);

        if (flight.tid != tid)
            continue;
        g_array_remove_index(flights, i);
        while (i-- > 0)
            g_array_index(flights, struct flight, i).credit_ns = CREDIT_NS;
        return flight.sent_ns;
    }
    return IBWAY_NEVER;
}

static void clear_qp(void *qp)
{
    g_clear_pointer(&((struct watched_qp *)qp)->unanswered, g_array_unref);
}

void traffic_reset(struct watched_port *port)
{
    g_clear_pointer(&port->qps, g_array_unref);
    g_clear_pointer(&port->unanswered, g_array_unref);
    *port = (struct watched_port){0};
}

static struct watched_qp *find_qp(const struct watched_port *port, uint32_t handle)
{
    for (unsigned i = 0; port->qps && i < port->qps->len; i++)
        if (g_array_index(port->qps, struct watched_qp, i).handle == handle)
            return &g_array_index(port->qps, struct watched_qp, i);
    return NULL;
}

static void fail(struct checker *checker, const struct fabric_port *port, const char *rule,
                 const char *what)
{
    char time[DURATION_TEXT_SIZE];

    journal_fail(checker->journal, 0, rule, "at %s, port %u of %s %s",
                 duration_text(checker_now(checker), time), port->ordinal, port->host->name, what);
}

static void spend_budget(struct checker *checker, const struct fabric_port *port,
                         struct watched_port *watch)
{
    struct watched_host *host = watched(checker, port->host);
    uint64_t elapsed_ns = MIN(checker_now(checker) - watch->spent_ns, 1000 * IBWAY_SECOND);
    uint64_t earned = elapsed_ns * (uint64_t)host->options.multicast_rate;

    watch->spent = watch->spent - MIN(watch->spent, earned) + IBWAY_SECOND;
    watch->spent_ns = checker_now(checker);
    if (watch->spent > IBWAY_MULTICAST_BURST * IBWAY_SECOND)
        fail(checker, port, "budget", "exceeds its multicast budget");
    if (watch->spent > (IBWAY_MULTICAST_BURST - 2) * IBWAY_SECOND)
        mark_now(checker, &host->crowded);
}

static bool is_own(const struct fabric_port *port, const struct ibway_addr *addr,
                   const struct fabric *fabric)
{
    return addr->type == IBWAY_ADDR_GID || fabric_owner(fabric, addr) == port ||
           fabric_is_claimed(fabric, addr, port);
}

static void check_send(struct checker *checker, const struct fabric_port *port,
                       struct watched_port *watch, const struct ibway_action *action)
{
    struct watched_host *host = watched(checker, port->host);
    struct watched_qp *qp = find_qp(watch, action->qp);
    unsigned depth = (unsigned)host->options.resolve_depth;
    struct ibway_acm_message message;

    if (!qp || !ibway_acm_decode(&message, action->send.bytes, IBWAY_MAD_SIZE)) {
        fail(checker, port, "send", "sends a malformed packet, or on a closed queue pair");
        return;
    }
    if (message.response) {
        qp->response_token = action->send.token;
        if (++qp->responses_posted > (uint32_t)host->options.send_depth)
            fail(checker, port, "credit", "exceeds send_depth");
        return;
    }

    if (!checker->paused_ns && !is_own(port, &message.source, checker->fabric))
        fail(checker, port, "send", "gives a source address that it no longer has");
    if (action->send.to.qpn == IBWAY_MULTICAST_QPN)
        spend_budget(checker, port, watch);

    unsigned in_flight = ++qp->requests_posted;

    if (!ibway_addr_equal(&message.source, &message.target)) {
        unsigned unanswered =
            flight_begin(&qp->unanswered, message.tid, checker_now(checker), CREDIT_NS);

        in_flight = MAX(in_flight, unanswered);
    }
    if (in_flight > depth)
        fail(checker, port, "credit", "exceeds resolve_depth");
    if (in_flight == depth)
        mark_now(checker, &host->crowded);
}

static void check_send_to_sa(struct checker *checker, const struct fabric_port *port,
                             struct watched_port *watch, const struct ibway_action *action)
{
    struct watched_host *host = watched(checker, port->host);
    struct ibway_sa_header header;

    if (!ibway_sa_header_decode(&header, action->sa.bytes, IBWAY_MAD_SIZE)) {
        fail(checker, port, "send", "sends the SA a malformed packet");
        return;
    }

    /* Some SAs drop these, so one may not keep the only credit from the lookups. */
    bool optional = header.method == IBWAY_SA_GET_TABLE || header.attribute == IBWAY_SA_LINK ||
                    header.attribute == IBWAY_SA_SWITCH_INFO ||
                    header.attribute == IBWAY_SA_CLASS_PORT_INFO;
    unsigned in_flight =
        flight_begin(&watch->unanswered, (uint32_t)header.tid, checker_now(checker),
                     optional && host->options.sa_depth == 1 ? CREDIT_NS : SA_CREDIT_NS);

    if (in_flight > (unsigned)host->options.sa_depth)
        fail(checker, port, "credit", "exceeds sa_depth");
    if (in_flight == (unsigned)host->options.sa_depth)
        mark_now(checker, &host->sa_crowded);
}

void traffic_on_action(struct checker *checker, const struct fabric_host *host,
                       const struct ibway_action *action)
{
    const struct fabric_port *port = &host->ports[action->port - 1];
    struct watched_port *watch = &watched(checker, host)->ports[action->port - 1];
    struct watched_qp *qp;

    if (watch->known_down && action->type != IBWAY_ACTION_CLOSE_QP &&
        action->type != IBWAY_ACTION_NOTICE)
        fail(checker, port, "port-down", "is used while it is known to be down");

    if (action->type == IBWAY_ACTION_SEND) {
        check_send(checker, port, watch, action);
    } else if (action->type == IBWAY_ACTION_SEND_SA) {
        check_send_to_sa(checker, port, watch, action);
    } else if (action->type == IBWAY_ACTION_OPEN_QP) {
        struct watched_qp opened = {.handle = action->qp, .pkey = action->open.pkey};

        if (!watch->qps) {
            watch->qps = g_array_new(FALSE, FALSE, sizeof(opened));
            g_array_set_clear_func(watch->qps, clear_qp);
        }
        g_array_append_val(watch->qps, opened);
    } else if (action->type == IBWAY_ACTION_CLOSE_QP && (qp = find_qp(watch, action->qp))) {
        g_array_remove_index(watch->qps, (unsigned)(qp - (struct watched_qp *)watch->qps->data));
    }
}

static void on_sent(struct checker *checker, struct watched_qp *qp, const struct ibway_event *event)
{
    if (qp->responses_posted && event->sent.token == qp->response_token)
        qp->responses_posted--;
    else
        qp->requests_posted--;
    if (!event->sent.ok) {
        flight_end(qp->unanswered, event->sent.token);
        mark_now(checker, &checker->loss);
    }
}

static void on_packet(struct watched_qp *qp, const struct ibway_packet *packet)
{
    struct ibway_acm_message message;

    if (ibway_acm_decode(&message, packet->bytes, packet->size) && message.response)
        flight_end(qp->unanswered, message.tid);
}

static void on_sa_response(struct checker *checker, struct watched_port *watch,
                           const struct ibway_event *event)
{
    struct ibway_sa_header header;
    uint64_t sent_ns = IBWAY_NEVER;

    if (ibway_sa_header_decode(&header, event->mad.bytes, event->mad.size))
        sent_ns = flight_end(watch->unanswered, (uint32_t)header.tid);
    if (sent_ns == IBWAY_NEVER ? fabric_sa_backlog_ns(checker->fabric) > SLOW_SA_NS
                               : checker_now(checker) - sent_ns > SLOW_SA_NS)
        mark_now(checker, &checker->loss);
}

static void on_sa_failed(struct checker *checker, struct watched_host *daemon,
                         const struct ibway_event *event)
{
    struct ibway_sa_header header;

    ibway_sa_header_decode(&header, event->mad.bytes, event->mad.size);
    flight_end(daemon->ports[event->port - 1].unanswered, (uint32_t)header.tid);
    mark_now(checker, &daemon->unsent);
    mark_now(checker, &checker->unsent);
}

/* Before a port goes down, which gives every response credit back whether it was lost or not. */
static void check_response_credits(struct checker *checker, struct watched_host *daemon,
                                   uint32_t port)
{
    const struct watched_port *watch = &daemon->ports[port - 1];
    struct ibway_endpoint_status endpoint;
    int64_t unaccounted = 0;

    for (size_t i = 0; ibway_resolver_endpoint(daemon->resolver, i, &endpoint); i++)
        unaccounted += endpoint.port == port ? endpoint.responses_in_flight : 0;
    for (unsigned i = 0; watch->qps && i < watch->qps->len; i++)
        unaccounted -= g_array_index(watch->qps, struct watched_qp, i).responses_posted;
    if (unaccounted > 0)
        fail(checker, &daemon->host->ports[port - 1], "credit", "has lost a credit of send_depth");
}

void traffic_on_event(struct checker *checker, struct watched_host *daemon,
                      const struct ibway_event *event)
{
    /* New options start the budget, and what is in flight to the SA, afresh. */
    for (uint32_t i = 0; event->type == IBWAY_EVENT_OPTIONS && i < daemon->host->port_count; i++) {
        daemon->ports[i].spent = 0;
        g_clear_pointer(&daemon->ports[i].unanswered, g_array_unref);
    }
    if (!event->port)
        return;

    struct watched_port *watch = &daemon->ports[event->port - 1];
    struct watched_qp *qp = find_qp(watch, event->qp);

    if (event->type == IBWAY_EVENT_PORT) {
        check_response_credits(checker, daemon, event->port);
        watch->known_down = !event->reading.info->active;
        g_clear_pointer(&watch->unanswered, g_array_unref);
    } else if (event->type == IBWAY_EVENT_SA_RESPONSE) {
        on_sa_response(checker, watch, event);
    } else if (event->type == IBWAY_EVENT_SA_FAILED) {
        on_sa_failed(checker, daemon, event);
    } else if (event->type == IBWAY_EVENT_SENT && qp) {
        on_sent(checker, qp, event);
    } else if (event->type == IBWAY_EVENT_PACKET && qp) {
        on_packet(qp, &event->packet);
    }
}
