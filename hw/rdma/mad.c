/* A channel to QP 1. */
#include "hw/rdma/mad.h"

#include <errno.h>
#include <infiniband/umad.h>
#include <infiniband/umad_types.h>
#include <string.h>

#define GSI_QPN 1
#define MADS_PER_TURN 32
#define MAX_BLOCKED_SENDS 32

/* Counted with g_rc_box: a worker may be sending on it when it is closed. */
struct rdma_mad {
    const struct rdma_port *port; /* NULL once closed */
    struct rdma_mad_config config;
    int id;
    int agent;
    struct loop_watch watch;
    unsigned blocked_sends;
};

struct mad_job {
    struct job job;
    struct rdma_mad *channel;
    int timeout_ms;
    int error;
    uint64_t umad[]; /* libibumad's header, then the datagram */
};

void rdma_mad_set_debug_level(int level)
{
    umad_debug(level);
}

static void finalize(void *data)
{
    const struct rdma_mad *channel = data;

    if (channel->agent >= 0)
        umad_unregister(channel->id, channel->agent);
    umad_close_port(channel->id);
}

void rdma_mad_close(struct rdma_mad *channel)
{
    loop_watch_remove(channel->port->device->shared->loop, &channel->watch);
    channel->port = NULL;
    g_rc_box_release_full(channel, finalize);
}

static void pass_mad(const struct rdma_mad *channel, void *umad, int length)
{
    const struct rdma_mad_config *config = &channel->config;
    const ib_mad_addr_t *from = umad_get_mad_addr(umad);
    struct ibway_packet packet = {
        .bytes = umad_get_mad(umad), .size = (size_t)length, .qpn = GSI_QPN};

    rdma_port_set_sender(channel->port, &packet, be16toh(from->lid), from->sl, from->path_bits);
    if (from->grh_present)
        memcpy(packet.sgid.raw, from->gid, sizeof(packet.sgid.raw));
    if (!umad_status(umad))
        config->calls.received(config->owner, &packet, from->pkey_index);
    else if (config->calls.returned)
        config->calls.returned(config->owner, umad_status(umad));
}

/* Returns 0 or an errno. */
static int receive(const struct rdma_mad *channel)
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
        pass_mad(channel, umad, length);
    g_free(umad);
    return result < 0 ? -result : 0;
}

static void on_mads(struct loop_watch *watch, uint32_t events)
{
    struct rdma_mad *channel = IBWAY_OWNER(watch, struct rdma_mad, watch);
    int error = 0;

    for (unsigned i = 0; !error && i < MADS_PER_TURN; i++)
        error = receive(channel);
    if (error == EAGAIN || error == ETIMEDOUT || error == EINTR)
        error = events & (EPOLLHUP | EPOLLERR) ? EIO : 0;
    if (!error)
        return;
    loop_watch_remove(channel->port->device->shared->loop, watch);
    if (channel->config.calls.broken)
        channel->config.calls.broken(channel->config.owner, error);
}

struct rdma_mad *rdma_mad_open(const struct rdma_port *port, const struct rdma_mad_config *config)
{
    long methods[16 / sizeof(long)] = {1L << UMAD_METHOD_SEND};
    struct rdma_mad *channel;
    int id, error;

    umad_init();
    errno = 0;
    id = umad_open_port(port->device->name, port->now.info.number);
    if (id < 0) {
        /* libibumad returns EIO for a device file that it may not open, but leaves errno. */
        errno = errno == EACCES || errno == EPERM ? errno : -id;
        return NULL;
    }
    channel = g_rc_box_new(struct rdma_mad);
    *channel = (struct rdma_mad){port, *config, id, .watch.ready = on_mads};
    channel->agent =
        umad_register(id, config->management_class, config->class_version,
                      config->rmpp ? UMAD_RMPP_VERSION : 0, config->unsolicited ? methods : NULL);
    if (channel->agent >= 0 &&
        loop_watch_input(port->device->shared->loop, &channel->watch, umad_get_fd(id)))
        return channel;
    error = channel->agent < 0 ? EBUSY : errno;
    rdma_mad_close(channel);
    errno = error;
    return NULL;
}

static void set_address(void *umad, const struct ibv_ah_attr *address, uint16_t pkey_index)
{
    ib_mad_addr_t *to = umad_get_mad_addr(umad);

    *to = (ib_mad_addr_t){
        .qpn = htobe32(GSI_QPN),
        .qkey = htobe32(UMAD_QKEY),
        .lid = htobe16(address->dlid),
        .sl = address->sl,
        .path_bits = address->src_path_bits,
        .grh_present = address->is_global,
        .gid_index = address->grh.sgid_index,
        .hop_limit = address->grh.hop_limit,
        .traffic_class = address->grh.traffic_class,
        .flow_label = htobe32(address->grh.flow_label),
        .pkey_index = pkey_index,
    };
    memcpy(to->gid, address->grh.dgid.raw, sizeof(to->gid));
}

static void send_mad(struct job *job)
{
    struct mad_job *send = IBWAY_OWNER(job, struct mad_job, job);
    const struct rdma_mad *channel = send->channel;

    if (umad_send(channel->id, channel->agent, send->umad, IBWAY_MAD_SIZE, send->timeout_ms, 0))
        send->error = rdma_errno();
}

static void on_sent(struct job *job)
{
    struct mad_job *send = IBWAY_OWNER(job, struct mad_job, job);
    struct rdma_mad *channel = send->channel;

    if (send->error && channel->port && channel->config.calls.refused)
        channel->config.calls.refused(channel->config.owner, umad_get_mad(send->umad), send->error);
    channel->blocked_sends--;
    g_rc_box_release_full(channel, finalize);
    g_free(send);
}

void rdma_mad_send(struct rdma_mad *channel, const struct ibv_ah_attr *address, uint16_t pkey_index,
                   const uint8_t bytes[IBWAY_MAD_SIZE], uint64_t timeout_ns)
{
    const struct rdma_port *port = channel->port;
    struct mad_job *send = g_malloc0(sizeof(*send) + umad_size() + IBWAY_MAD_SIZE);

    send->job = (struct job){.work = send_mad, .done = on_sent};
    send->channel = g_rc_box_acquire(channel);
    send->timeout_ms = timeout_ns ? (int)MIN(timeout_ns / IBWAY_MS + 1, INT_MAX) : 0;
    set_address(send->umad, address, pkey_index);
    memcpy(umad_get_mad(send->umad), bytes, IBWAY_MAD_SIZE);
    if (++channel->blocked_sends > MAX_BLOCKED_SENDS) {
        send->error = EAGAIN;
        on_sent(&send->job);
        return;
    }
    /* The kernel makes an address handle for each send, which on Ethernet can block. */
    workers_run(port->now.info.ethernet ? port->device->shared->workers : NULL, &send->job);
}
