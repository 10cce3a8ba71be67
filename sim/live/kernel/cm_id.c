/* The numbers of ids, and their events. */
#include "sim/live/kernel/cm_id.h"

/* librdmacm indexes a table by the number. */
#define MAX_IDS 65535

struct cm_id *cm_id_find(const struct live_host *host, uint32_t number)
{
    return g_hash_table_lookup(host->cm_ids, GUINT_TO_POINTER(number));
}

struct cm_id *cm_id_new(struct cm_channel *channel, uint16_t port_space, uint8_t qp_type)
{
    struct live_host *host = channel->file.process->host;

    if (g_hash_table_size(host->cm_ids) == MAX_IDS)
        return NULL;
    do
        host->last_cm_id = host->last_cm_id % MAX_IDS + 1;
    while (cm_id_find(host, host->last_cm_id));

    struct cm_id *id = g_new(struct cm_id, 1);

    *id = (struct cm_id){.number = host->last_cm_id,
                         .channel = channel,
                         .port_space = port_space,
                         .qp_type = qp_type,
                         .qkey = UDP_QKEY};
    g_hash_table_insert(host->cm_ids, GUINT_TO_POINTER(id->number), id);
    return id;
}

struct cm_event *cm_raise(struct cm_id *id, enum cm_event_type type, int status)
{
    static struct cm_event unwanted;

    if (!id->user_handle)
        return &unwanted;

    struct cm_event *event = g_new(struct cm_event, 1);

    *event = (struct cm_event){{id->user_handle, id->number, type, (uint32_t)status}, id};
    g_queue_push_tail(&id->channel->events, event);
    file_ring(&id->channel->file, true);
    return event;
}

struct ib_uverbs_ah_attr cm_address_of(const struct cm_id *id, const struct ibway_path *path)
{
    const struct fabric_port *port = id->port;
    struct ib_uverbs_ah_attr address = {
        .grh = {.flow_label = path->flow_label,
                .hop_limit = path->hop_limit,
                .traffic_class = path->traffic_class},
        .dlid = path->dlid,
        .sl = path->sl,
        .src_path_bits = path->slid & ((1U << port->lmc) - 1),
        .static_rate = ibway_code_of(path->rate),
        .is_global = path->hop_limit > 0 || path->dlid >= FABRIC_FIRST_MLID || port->requires_grh,
        .port_num = port->number,
    };

    memcpy(address.grh.dgid, path->dgid.raw, sizeof(address.grh.dgid));
    for (uint8_t i = 0; fabric_port_gid(port, i); i++)
        if (ibway_gid_equal(fabric_port_gid(port, i), &path->sgid))
            address.grh.sgid_index = i;
    return address;
}
