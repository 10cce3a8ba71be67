/* The model's ports, grouped into devices and put in the kernel's terms. */
#include "sim/live/kernel/adapter.h"

#include "sim/live/datapath/tables.h"

#include <rdma/ib_user_ioctl_verbs.h>

#define PHYSICAL_POLLING 2
#define PHYSICAL_LINK_UP 5
#define MIN_GID_TABLE_SIZE 8
#define FOUR_DATA_LANES 3

G_STATIC_ASSERT(FABRIC_MAX_PKEYS <= PKEY_TABLE_SIZE);

void adapters_build(struct live_host *host)
{
    struct adapter *adapter = NULL;

    host->adapters = g_ptr_array_new_with_free_func(g_free);
    for (uint32_t i = 0; i < host->model->port_count; i++) {
        struct fabric_port *port = &host->model->ports[i];

        if (!adapter || strcmp(port->device, adapter->name) != 0) {
            unsigned first_umad = adapter ? adapter->first_umad + adapter->port_count : 0;

            adapter = g_new(struct adapter, 1);
            *adapter = (struct adapter){.host = host,
                                        .name = port->device,
                                        .guid = port->device_guid,
                                        .index = host->adapters->len,
                                        .first_umad = first_umad,
                                        .port_count = port->device_port_count,
                                        .present = true};
            g_ptr_array_add(host->adapters, adapter);
        }
        port->driver = adapter;
    }
}

bool adapter_has_port(const struct adapter *adapter, unsigned number)
{
    return number >= 1 && number <= adapter->port_count;
}

struct fabric_port *adapter_port(const struct adapter *adapter, unsigned number)
{
    const struct fabric_host *model = adapter->host->model;

    for (uint32_t i = 0; i < model->port_count; i++)
        if (model->ports[i].driver == adapter && model->ports[i].number == number)
            return &model->ports[i];
    return NULL;
}

static uint8_t width_bit(unsigned lanes)
{
    static const uint8_t bits[] = {[1] = 1, [4] = 2, [8] = 4, [12] = 8, [2] = 16};

    return lanes < sizeof(bits) ? bits[lanes] : 0;
}

/* XDR has no bit in this field, where the kernel reports it as NDR. */
static uint8_t speed_bit(uint32_t lane_mbps)
{
    static const struct {
        uint32_t mbps;
        uint8_t bit;
    } speeds[] = {{100000, 128}, {50000, 64}, {25000, 32}, {14000, 16}, {10000, 4}, {5000, 2}};

    for (size_t i = 0; i < G_N_ELEMENTS(speeds); i++)
        if (lane_mbps >= speeds[i].mbps)
            return speeds[i].bit;
    return 1;
}

void adapter_read_port(const struct adapter *adapter, unsigned number, struct port_facts *facts)
{
    const struct fabric_port *port = adapter_port(adapter, number);
    struct ibway_gid uncabled_gid = ibway_gid_make(FABRIC_GID_PREFIX, adapter->guid + number);
    struct ibway_port_info info = {.mtu_code = IBV_MTU_4096,
                                   .gids = &uncabled_gid,
                                   .gid_count = 1,
                                   .pkeys = &(uint16_t){IBWAY_PKEY_FULL | IBWAY_PKEY_DEFAULT},
                                   .pkey_count = 1};

    if (port)
        fabric_read_port(adapter->host->live->fabric, port, &info);
    memset(facts, 0, sizeof(*facts));
    memcpy(facts->gids, info.gids, info.gid_count * sizeof(*info.gids));
    for (size_t i = 0; i < info.pkey_count; i++)
        facts->pkeys[i] = info.pkeys[i];
    facts->lanes = port ? port->lanes : 4;
    facts->lane_mbps = port ? port->speed->lane_mbps : 2500;
    facts->speed = port ? port->speed->name : "SDR";
    facts->attributes = (struct ib_uverbs_query_port_resp){
        .port_cap_flags = AGENTS_PORT_CAPABILITIES | IBV_PORT_CLIENT_REG_SUP,
        .max_msg_sz = MAX_MESSAGE,
        .gid_tbl_len = (uint32_t)MAX(info.gid_count, MIN_GID_TABLE_SIZE),
        .pkey_tbl_len = PKEY_TABLE_SIZE,
        .lid = info.lid,
        .sm_lid = info.sm_lid,
        .state = info.active ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = info.mtu_code,
        .lmc = info.lmc,
        .max_vl_num = FOUR_DATA_LANES,
        .sm_sl = info.sm_sl,
        .subnet_timeout = info.subnet_timeout,
        .active_width = width_bit(facts->lanes),
        .active_speed = speed_bit(facts->lane_mbps),
        .phys_state = info.active ? PHYSICAL_LINK_UP : PHYSICAL_POLLING,
        .link_layer = info.ethernet ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND,
        .flags = port && port->requires_grh ? IB_UVERBS_QPF_GRH_REQUIRED : 0,
    };
}

int port_find_pkey(const struct fabric_port *port, uint16_t partition)
{
    uint16_t entry = fabric_port_pkey(port, partition);

    for (int i = 0; entry && i < port->pkey_count; i++)
        if (port->pkeys[i] == entry)
            return i;
    return -1;
}

bool address_is_valid(const struct adapter *adapter, const struct ib_uverbs_ah_attr *address)
{
    const struct fabric_port *port = adapter_port(adapter, address->port_num);

    if (!port)
        return adapter_has_port(adapter, address->port_num);
    return address->is_global ? fabric_port_gid(port, address->grh.sgid_index) != NULL
                              : !port->requires_grh && !port->ethernet;
}

struct fabric_send send_to(const struct ib_uverbs_ah_attr *address, uint32_t qpn, uint32_t qkey)
{
    struct fabric_send send = {
        .to = {.qpn = qpn & IBWAY_MULTICAST_QPN,
               .dlid = address->dlid,
               .sl = address->sl & 0xf,
               .path_bits = address->src_path_bits},
        .qkey = qkey,
        .grh = address->is_global,
    };

    if (send.grh) {
        memcpy(send.to.dgid.raw, address->grh.dgid, sizeof(send.to.dgid.raw));
        send.to.flow_label = address->grh.flow_label & IB_GRH_FLOWLABEL_MASK;
        send.to.hop_limit = address->grh.hop_limit;
        send.to.traffic_class = address->grh.traffic_class;
        send.sgid_index = address->grh.sgid_index;
    }
    return send;
}
