/* A port's channel to the SA, through libibumad. */
#include "engine/wire/sa.h"

#include "hw/verbs/internal.h"

#include <errno.h>
#include <infiniband/umad.h>
#include <infiniband/umad_sa.h>
#include <infiniband/umad_types.h>
#include <string.h>

#define RESPONSES_PER_TURN 32
#define MAX_BLOCKED_SENDS 32
#define METHOD_AT 3

/* Counted with g_rc_box: a worker may be sending on it when the port goes. */
struct sa_channel {
    struct port *port; /* NULL once closed */
    int id;
    int agent;
    struct loop_watch watch;
    unsigned blocked_sends;
};

struct query {
    struct job job;
    struct sa_channel *channel;
    int timeout_ms;
    int error;
    uint64_t umad[]; /* libibumad's header, then the datagram */
};

static void finalize(void *data)
{
    const struct sa_channel *channel = data;

    if (channel->agent >= 0)
        umad_unregister(channel->id, channel->agent);
    umad_close_port(channel->id);
}

void sa_channel_close(struct port *port)
{
    struct sa_channel *channel = g_steal_pointer(&port->sa);

    if (!channel)
        return;
    loop_watch_remove(port->verbs->loop, &channel->watch);
    channel->port = NULL;
    g_rc_box_release_full(channel, finalize);
}

/* A query that timed out comes back with a status. The resolver has its own timers. */
static void deliver(struct port *port, void *umad, int length)
{
    struct ibway_event event = {.type = IBWAY_EVENT_SA_RESPONSE, .port = port->id};

    event.mad.bytes = umad_get_mad(umad);
    event.mad.size = (size_t)length;
    if (umad_status(umad))
        log_debug("%s: a query to the SA came back: %s", port->name, g_strerror(umad_status(umad)));
    else if (length > METHOD_AT && event.mad.bytes[METHOD_AT] & IBWAY_SA_RESPONSE)
        port->verbs->deliver(port->verbs->context, &event);
}

/* Returns 0 or an errno. */
static int receive(struct sa_channel *channel)
{
    int length = IBWAY_MAD_SIZE;
    void *umad = g_malloc0(umad_size() + (size_t)length);
    int result = umad_recv(channel->id, umad, &length, 0);

    /* A table stays queued until it is read with room for all its segments. */
    if (result == -ENOSPC && length > IBWAY_MAD_SIZE) {
        umad = g_realloc(umad, umad_size() + (size_t)length);
        result = umad_recv(channel->id, umad, &length, 0);
    }
    if (result >= 0)
        deliver(channel->port, umad, length);
    g_free(umad);
    return result < 0 ? -result : 0;
}

static void on_responses(struct loop_watch *watch, uint32_t events)
{
    struct sa_channel *channel = IBWAY_OWNER(watch, struct sa_channel, watch);
    int error = 0;

    for (unsigned i = 0; !error && i < RESPONSES_PER_TURN; i++)
        error = receive(channel);
    if (error == EAGAIN || error == ETIMEDOUT || error == EINTR)
        error = events & (EPOLLHUP | EPOLLERR) ? EIO : 0;
    if (error) {
        log_warning("%s: cannot receive from the SA: %s", channel->port->name, g_strerror(error));
        sa_channel_close(channel->port);
    }
}

/* Returns 0 or an errno. */
static int open_channel(struct port *port)
{
    int id = umad_open_port(port->info.device, port->info.number);
    int error;

    /* libibumad returns EIO for a device file that it may not open, but leaves errno. */
    if (id < 0)
        return errno == EACCES || errno == EPERM ? errno : -id;
    port->sa = g_rc_box_new0(struct sa_channel);
    port->sa->port = port;
    port->sa->id = id;
    port->sa->watch.ready = on_responses;
    port->sa->agent =
        umad_register(id, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, UMAD_RMPP_VERSION, NULL);
    if (port->sa->agent >= 0 && verbs_watch(port->verbs, &port->sa->watch, umad_get_fd(id)))
        return 0;
    error = verbs_errno();
    sa_channel_close(port);
    return error;
}

/* Opened on first use, and so tried again with every resend: ib_umad may be loaded late. */
static bool ensure_channel(struct port *port)
{
    int error;

    if (port->sa)
        return true;
    errno = 0;
    error = open_channel(port);
    if (error && error != port->sa_error)
        log_error("%s: cannot open a channel to the SA: %s%s", port->name, g_strerror(error),
                  *verbs_advice(error) ? verbs_advice(error) : "; is the ib_umad module loaded?");
    port->sa_error = error;
    return !error;
}

static void address(void *umad, const struct port *port, const struct ibway_action *action)
{
    const struct ibway_route *to = &action->sa.to;
    ib_mad_addr_t *fields = umad_get_mad_addr(umad);

    umad_set_addr(umad, to->dlid, 1, to->sl, (int)UMAD_QKEY);
    umad_set_pkey(umad, action->sa.pkey_index);
    fields->path_bits = to->path_bits;
    if (ibway_gid_is_zero(&to->dgid))
        return;
    fields->grh_present = 1;
    fields->gid_index = port->gid_index;
    fields->hop_limit = to->hop_limit ? to->hop_limit : VERBS_HOP_LIMIT;
    fields->traffic_class = to->traffic_class;
    fields->flow_label = htobe32(to->flow_label);
    memcpy(fields->gid, to->dgid.raw, sizeof(to->dgid.raw));
}

static void send_query(struct job *job)
{
    struct query *query = IBWAY_OWNER(job, struct query, job);
    const struct sa_channel *channel = query->channel;

    if (umad_send(channel->id, channel->agent, query->umad, IBWAY_MAD_SIZE, query->timeout_ms, 0))
        query->error = verbs_errno();
}

static void finish_query(struct job *job)
{
    struct query *query = IBWAY_OWNER(job, struct query, job);
    struct port *port = query->channel->port;

    if (port && query->error) {
        port->verbs->counters.failed_sa_sends++;
        log_info("%s: cannot send to the SA: %s", port->name, g_strerror(query->error));
    }
    query->channel->blocked_sends--;
    g_rc_box_release_full(query->channel, finalize);
    g_free(query);
}

void sa_channel_send(struct port *port, const struct ibway_action *action)
{
    uint64_t timeout_ms = action->sa.timeout_ns / IBWAY_MS + 1;
    struct query *query;

    if (!ensure_channel(port) || port->sa->blocked_sends >= MAX_BLOCKED_SENDS) {
        port->verbs->counters.failed_sa_sends++;
        return;
    }
    query = g_malloc0(sizeof(*query) + umad_size() + IBWAY_MAD_SIZE);
    query->job = (struct job){.work = send_query, .done = finish_query};
    query->channel = g_rc_box_acquire(port->sa);
    query->timeout_ms = (int)MIN(timeout_ms, INT_MAX);
    address(query->umad, port, action);
    memcpy(umad_get_mad(query->umad), action->sa.bytes, IBWAY_MAD_SIZE);
    port->sa->blocked_sends++;

    /* The kernel makes an address handle for each send, which on Ethernet can block. */
    if (!port->info.ethernet)
        send_query(&query->job);
    else if (workers_run(&port->verbs->workers, &query->job))
        return;
    else
        query->error = errno;
    finish_query(&query->job);
}
