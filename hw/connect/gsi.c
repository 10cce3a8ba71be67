/* The transport that the specification names: QP 1, through libibumad, in the kernel CM's place. */
#include "hw/connect/internal.h"

#include <errno.h>
#include <infiniband/umad.h>
#include <infiniband/umad_types.h>
#include <string.h>

#define BATCH 64

struct gsi {
    struct transport transport;
    int port_id;
    int agent_id;
    struct loop_watch watch;
};

/* libibumad's header, then the datagram. */
union envelope {
    struct ib_user_mad header;
    uint8_t bytes[sizeof(struct ib_user_mad) + IBWAY_MAD_SIZE];
};

static void send_mad(struct transport *transport, const struct ibway_cm_send *send)
{
    const struct gsi *gsi = (const struct gsi *)transport;
    struct ibv_ah_attr route = agent_ah_attributes(transport->agent, &send->route);
    union envelope envelope = {.bytes = {0}};

    envelope.header.addr = (ib_mad_addr_t){
        .qpn = htobe32(IBWAY_GSI_QPN),
        .qkey = htobe32(UMAD_QKEY),
        .lid = htobe16(route.dlid),
        .sl = route.sl,
        .path_bits = route.src_path_bits,
        .grh_present = route.is_global,
        .gid_index = route.grh.sgid_index,
        .hop_limit = route.grh.hop_limit,
        .traffic_class = route.grh.traffic_class,
        .flow_label = htobe32(route.grh.flow_label),
        .pkey_index = send->route.pkey_index,
    };
    memcpy(envelope.header.addr.gid, route.grh.dgid.raw, sizeof(route.grh.dgid.raw));
    memcpy(umad_get_mad(&envelope), send->bytes, IBWAY_MAD_SIZE);
    umad_send(gsi->port_id, gsi->agent_id, &envelope, IBWAY_MAD_SIZE, 0, 0);
}

static void deliver(struct ibway_agent *agent, union envelope *envelope, int length)
{
    const ib_mad_addr_t *from = &envelope->header.addr;
    struct ibway_packet packet = {
        .bytes = umad_get_mad(envelope), .size = (size_t)length, .qpn = IBWAY_GSI_QPN};

    if (!agent->port.ethernet) {
        packet.slid = be16toh(from->lid);
        packet.sl = from->sl;
        packet.path_bits = from->path_bits & ((1U << agent->port.lmc) - 1);
    }
    if (from->grh_present)
        memcpy(packet.sgid.raw, from->gid, sizeof(packet.sgid.raw));
    agent_receive(agent, from->pkey_index, packet);
}

static void on_mads(struct loop_watch *watch, uint32_t events)
{
    struct gsi *gsi = IBWAY_OWNER(watch, struct gsi, watch);
    int result = 0;

    for (unsigned i = 0; i < BATCH && result >= 0; i++) {
        union envelope envelope;
        int length = IBWAY_MAD_SIZE;

        result = umad_recv(gsi->port_id, &envelope, &length, 0);
        if (result >= 0 && !umad_status(&envelope))
            deliver(gsi->transport.agent, &envelope, length);
    }
    if (result == -EIO || events & (EPOLLHUP | EPOLLERR))
        loop_watch_remove(gsi->transport.agent->loop, watch);
}

static void close_gsi(struct transport *transport)
{
    struct gsi *gsi = (struct gsi *)transport;

    loop_watch_remove(transport->agent->loop, &gsi->watch);
    if (gsi->port_id >= 0)
        umad_close_port(gsi->port_id);
    g_free(gsi);
}

bool agent_open_gsi(struct ibway_agent *agent)
{
    struct gsi *gsi = g_new0(struct gsi, 1);
    long methods[16 / sizeof(long)] = {1L << UMAD_METHOD_SEND};

    gsi->transport = (struct transport){agent, IBWAY_GSI_QPN, send_mad, close_gsi};
    gsi->watch.ready = on_mads;
    agent->transport = &gsi->transport;
    umad_init();
    gsi->port_id = umad_open_port(agent->port.device, agent->port.number);
    if (gsi->port_id < 0)
        return agent_fail(agent, -gsi->port_id,
                          "cannot open QP 1 of %s: it needs the ib_umad module, and usually root",
                          agent->port.device);
    gsi->agent_id = umad_register(gsi->port_id, IBWAY_CM_CLASS, IBWAY_CM_CLASS_VERSION, 0, methods);
    if (gsi->agent_id < 0)
        return agent_fail(agent, EBUSY,
                          "QP 1 of %s already has a connection manager: the ib_cm module, or "
                          "another program",
                          agent->port.device);
    return agent_watch(agent, &gsi->watch, umad_get_fd(gsi->port_id));
}
