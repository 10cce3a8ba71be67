/* A plug-in's SA query, from acm_alloc_sa_mad() to its handler. */
#include "hw/provider/sa.h"

#include "engine/base/bytes.h"
#include "hw/provider/opened.h"
#include "hw/provider/threads.h"

#include <errno.h>

#define TID_AT 8
#define TID_SIZE 8
#define SA_QPN 1
#define QUEUE_GRACE_NS (5 * IBWAY_SECOND)
#define SA_GUID UINT64_C(0x0200000000000002)

struct query {
    void (*handler)(struct acm_sa_mad *mad);
    uint32_t port;
    uint32_t tid; /* ours; the plug-in's own is put back in the response */
    int32_t tries;
    uint64_t stale_ns; /* if it is still queued by then, its lookup has failed */
    struct loop_timer resend;
    struct acm_sa_mad mad; /* and after it, the datagram */
};

static struct {
    const struct provider_link *link;
    GQueue queued, sent;
    uint32_t last_tid;
} sa;

struct acm_sa_mad *acm_alloc_sa_mad(const struct acm_endpoint *endpoint, void *context,
                                    void (*handler)(struct acm_sa_mad *mad))
{
    if (!endpoint)
        return NULL;

    struct query *query = g_malloc0(sizeof *query + IBWAY_MAD_SIZE);

    query->handler = handler;
    query->port = IBWAY_OWNER(endpoint->port, struct opened_port, abi)->id;
    query->mad.context = context;
    return &query->mad;
}

void acm_free_sa_mad(struct acm_sa_mad *mad)
{
    g_free(IBWAY_OWNER(mad, struct query, mad));
}

static uint8_t *datagram_of(struct query *query)
{
    return (uint8_t *)(query + 1);
}

static void call_handler(void *data)
{
    struct query *query = data;

    query->handler(&query->mad);
}

/* Ours is the default partition, as a full member if we are one. */
static uint16_t sa_pkey_index(const struct ibway_port_info *port)
{
    size_t found = 0;

    for (size_t i = 0; i < port->pkey_count; i++)
        if (ibway_same_partition(port->pkeys[i], IBWAY_PKEY_DEFAULT) &&
            port->pkeys[found] != (IBWAY_PKEY_DEFAULT | IBWAY_PKEY_FULL))
            found = i;
    return (uint16_t)found;
}

/* On a port that is down it sends nothing, and the try still counts. */
static void send_query(struct query *query)
{
    const struct provider_link *link = sa.link;
    const struct ibway_port_info *port = link->port(link->owner, query->port);
    struct ibway_action action = {.type = IBWAY_ACTION_SEND_SA, .port = query->port};

    action.sa.timeout_ns = (uint64_t)link->options.timeout_ms * IBWAY_MS;
    query->tries++;
    loop_timer_set(link->loop, &query->resend, loop_now(link->loop) + action.sa.timeout_ns);
    if (!port || !port->active)
        return;
    action.sa.to = (struct ibway_route){.qpn = SA_QPN, .dlid = port->sm_lid, .sl = port->sm_sl};
    if (port->requires_grh)
        action.sa.to.dgid = ibway_gid_make(ibway_gid_prefix(&port->gids[0]), SA_GUID);
    action.sa.pkey_index = sa_pkey_index(port);
    memcpy(action.sa.bytes, datagram_of(query), IBWAY_MAD_SIZE);
    query->tid = query->tid ? query->tid : ++sa.last_tid;
    /* The kernel refuses a send whose id is that of one that it still waits on. */
    ibway_put64(action.sa.bytes + TID_AT, query->tid << 8 | (uint8_t)query->tries);
    link->perform(link->owner, &action);
}

static void hand_back(struct query *query, int error)
{
    query->mad.umad.status = (uint32_t)error;
    threads_post(THREAD_SA_HANDLERS, call_handler, query);
}

static void send_what_may_go(void)
{
    while (sa.queued.length &&
           ((struct query *)sa.queued.head->data)->stale_ns <= loop_now(sa.link->loop))
        hand_back(g_queue_pop_head(&sa.queued), ETIMEDOUT);
    while (sa.queued.length && sa.sent.length < (unsigned)sa.link->options.sa_depth) {
        struct query *query = g_queue_pop_head(&sa.queued);

        g_queue_push_tail(&sa.sent, query);
        send_query(query);
    }
}

static void finish(struct query *query, int error)
{
    loop_timer_set(sa.link->loop, &query->resend, IBWAY_NEVER);
    g_queue_remove(&sa.sent, query);
    hand_back(query, error);
    send_what_may_go();
}

static void on_resend(struct loop_timer *timer)
{
    struct query *query = IBWAY_OWNER(timer, struct query, resend);

    if (query->tries > sa.link->options.retries)
        finish(query, ETIMEDOUT);
    else
        send_query(query);
}

static void enqueue(void *data)
{
    const struct ibway_resolver_options *options = &sa.link->options;
    struct query *query = data;

    query->stale_ns = loop_now(sa.link->loop) + QUEUE_GRACE_NS +
                      (uint64_t)(options->retries + 1) * (uint64_t)options->timeout_ms * IBWAY_MS;
    query->resend.fire = on_resend;
    query->tid = 0;
    query->tries = 0;
    g_queue_push_tail(&sa.queued, query);
    send_what_may_go();
}

int acm_send_sa_mad(struct acm_sa_mad *mad)
{
    threads_post(THREAD_LOOP, enqueue, IBWAY_OWNER(mad, struct query, mad));
    return 0;
}

/* The plug-in's buffer holds one datagram, so it gets only the start of a table, as from ibacm. */
void provider_sa_receive(const struct ibway_event *event)
{
    const size_t rest = TID_AT + TID_SIZE, size = MIN(event->mad.size, IBWAY_MAD_SIZE);

    for (const GList *link = sa.sent.head; link && size >= rest; link = link->next) {
        struct query *query = link->data;

        if (query->port != event->port ||
            query->tid << 8 != ((uint32_t)ibway_get64(event->mad.bytes + TID_AT) & ~0xffU))
            continue;
        memcpy(datagram_of(query), event->mad.bytes, TID_AT);
        memcpy(datagram_of(query) + rest, event->mad.bytes + rest, size - rest);
        finish(query, 0);
        return;
    }
}

void provider_sa_start(const struct provider_link *link)
{
    sa.link = link;
}

void provider_sa_stop(void)
{
    for (const GList *link = sa.sent.head; link; link = link->next)
        loop_timer_set(sa.link->loop, &((struct query *)link->data)->resend, IBWAY_NEVER);
}
