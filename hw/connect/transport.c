/* The two transports of CM messages. */
#include "hw/connect/transport.h"

#include "hw/rdma/mad.h"
#include "hw/rdma/queue.h"

#include <errno.h>

#define QKEY 0x1b3a7c30 /* without the top bit, which makes a Q_Key privileged */
#define SEND_SLOTS 64
#define RECEIVE_SLOTS 1024
#define BACKLOG 65536
#define CLOSING_WAIT_NS (200 * IBWAY_MS)

struct transport {
    struct agent_port *port;
    void (*received)(void *owner, const struct ibway_packet *packet, uint16_t pkey_index);
    void *owner;
    struct rdma_mad *qp1;
    GPtrArray *partitions; /* without QP 1: the agent's own, and each that a path has led into */
};

/* A UD queue pair sends and receives in only one partition. */
struct partition {
    struct transport *transport;
    uint16_t pkey;
    uint16_t pkey_index;
    struct rdma_queue *queue;
};

static void on_datagram(void *owner, const struct ibway_packet *packet)
{
    const struct partition *partition = owner;

    partition->transport->received(partition->transport->owner, packet, partition->pkey_index);
}

static struct partition *open_partition(struct transport *transport, uint16_t pkey,
                                        uint16_t pkey_index, GError **error)
{
    static const struct rdma_queue_calls calls = {on_datagram};
    struct partition *partition = g_new(struct partition, 1);
    const struct rdma_queue_config config = {QKEY,    pkey_index, SEND_SLOTS, RECEIVE_SLOTS,
                                             BACKLOG, &calls,     partition};

    *partition = (struct partition){transport, pkey, pkey_index,
                                    rdma_queue_open(&transport->port->rdma, &config, error)};
    if (!partition->queue) {
        g_prefix_error(error, "%s: ", agent_port_info(transport->port)->device);
        g_free(partition);
        return NULL;
    }
    g_ptr_array_add(transport->partitions, partition);
    return partition;
}

/* The last DREQs, DREPs and REJs would go down with the queue pair. */
static void close_partition(void *data)
{
    struct partition *partition = data;

    rdma_queue_flush(partition->queue, CLOSING_WAIT_NS);
    rdma_queue_close(partition->queue);
    g_free(partition);
}

static bool open_qp1(struct transport *transport, GError **error)
{
    const struct rdma_mad_config config = {IBWAY_CM_CLASS, IBWAY_CM_CLASS_VERSION,
                                           .unsolicited = true, .calls = {transport->received},
                                           .owner = transport->owner};
    const char *device = agent_port_info(transport->port)->device;

    transport->qp1 = rdma_mad_open(&transport->port->rdma, &config);
    if (transport->qp1)
        return true;
    if (errno == EBUSY)
        g_set_error(error, RDMA_ERROR, EBUSY,
                    "QP 1 of %s already has a connection manager: the ib_cm module, or another "
                    "program",
                    device);
    else
        g_set_error(error, RDMA_ERROR, errno,
                    "cannot open QP 1 of %s: it needs the ib_umad module, and usually root",
                    device);
    return false;
}

struct transport *transport_open(struct agent_port *port, enum ibway_transport kind,
                                 void (*received)(void *owner, const struct ibway_packet *packet,
                                                  uint16_t pkey_index),
                                 void *owner, GError **error)
{
    struct transport *transport = g_new(struct transport, 1);
    uint16_t pkey_index = (uint16_t)agent_port_pkey_index(port, port->pkey);

    *transport = (struct transport){port, received, owner,
                                    .partitions = g_ptr_array_new_with_free_func(close_partition)};
    if (kind == IBWAY_TRANSPORT_QP1 ? open_qp1(transport, error)
                                    : !!open_partition(transport, port->pkey, pkey_index, error))
        return transport;
    transport_close(transport);
    return NULL;
}

void transport_close(struct transport *transport)
{
    g_clear_pointer(&transport->qp1, rdma_mad_close);
    g_ptr_array_unref(transport->partitions);
    g_free(transport);
}

uint32_t transport_qpn(const struct transport *transport)
{
    if (transport->qp1)
        return IBWAY_GSI_QPN;
    return rdma_queue_qpn(((const struct partition *)transport->partitions->pdata[0])->queue);
}

static struct partition *partition_for(struct transport *transport, uint16_t pkey,
                                       uint16_t pkey_index)
{
    for (unsigned i = 0; i < transport->partitions->len; i++) {
        struct partition *partition = transport->partitions->pdata[i];

        if (ibway_same_partition(partition->pkey, pkey))
            return partition;
    }
    return open_partition(transport, pkey, pkey_index, NULL);
}

void transport_send(struct transport *transport, const struct ibway_cm_send *send)
{
    struct ibv_ah_attr address = agent_port_address(transport->port, &send->route);
    /* The route has an index too, but the table may have changed since its connection began. */
    uint16_t pkey = send->route.pkey;
    int index = agent_port_pkey_index(transport->port, pkey);
    struct partition *partition;

    if (index < 0)
        return;
    if (transport->qp1)
        rdma_mad_send(transport->qp1, &address, (uint16_t)index, send->bytes, 0);
    else if ((partition = partition_for(transport, pkey, (uint16_t)index)))
        rdma_queue_send(partition->queue, &address, send->route.to.qpn, send->bytes, 0);
}

void transport_follow_partitions(struct transport *transport)
{
    for (unsigned i = 0; i < transport->partitions->len; i++) {
        struct partition *partition = transport->partitions->pdata[i];
        int index = agent_port_pkey_index(transport->port, partition->pkey);

        if (index < 0)
            continue;
        partition->pkey_index = (uint16_t)index;
        rdma_queue_set_pkey_index(partition->queue, partition->pkey_index);
    }
}
