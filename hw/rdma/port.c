/* Reads a port, and turns routes into address vectors on it. */
#include "hw/rdma/port.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#define QUICK_PKEYS 8
#define MAX_GIDS 256 /* an address vector has eight bits for the index */

/* Both are indexed by the position of the one bit that is set. */
static const unsigned lanes_by_width[] = {1, 4, 8, 12, 2};
static const uint32_t mbps_by_speed[] = {2500,  5000,  10000,  10000, 14000,
                                         25000, 50000, 100000, 200000};

static uint8_t rate_code_of(const struct ibv_port_attr *attributes)
{
    unsigned width = (unsigned)g_bit_nth_msf(attributes->active_width, -1);
    unsigned speed = (unsigned)g_bit_nth_msf(attributes->active_speed, -1);

#ifdef HAVE_ACTIVE_SPEED_EX
    if (attributes->active_speed_ex)
        speed = (unsigned)g_bit_nth_msf(attributes->active_speed_ex, -1);
#endif
    if (width >= G_N_ELEMENTS(lanes_by_width) || speed >= G_N_ELEMENTS(mbps_by_speed))
        return IBV_RATE_2_5_GBPS;
    return ibway_link_rate_code(lanes_by_width[width], mbps_by_speed[speed]);
}

enum rdma_scope rdma_scope_of(const struct ibway_gid *gid)
{
    uint64_t prefix = ibway_gid_prefix(gid);

    if (!prefix)
        return RDMA_SCOPE_IPV4;
    return prefix >> 48 == 0xfe80 ? RDMA_SCOPE_LINK_LOCAL : RDMA_SCOPE_GLOBAL;
}

static void add_gid(struct rdma_reading *reading, const struct ibv_gid_entry *entry,
                    const struct rdma_read_choice *choice)
{
    struct ibway_gid gid, *gids = (struct ibway_gid *)reading->info.gids;
    size_t at = reading->info.gid_count;

    memcpy(gid.raw, entry->gid.raw, sizeof(gid.raw));
    if (!ibway_gid_guid(&gid) ||
        !(ibway_gid_is_zero(&choice->only) || ibway_gid_equal(&gid, &choice->only)))
        return;
    if (at && (choice->widest_first ? rdma_scope_of(&gid) > rdma_scope_of(gids)
                                    : rdma_scope_of(&gid) < rdma_scope_of(gids))) {
        memmove(gids + 1, gids, at * sizeof(*gids));
        memmove(reading->gid_indexes + 1, reading->gid_indexes, at);
        at = 0;
    }
    gids[at] = gid;
    reading->gid_indexes[at] = (uint8_t)entry->gid_index;
    reading->info.gid_count++;
    if (at == 0)
        reading->ifindex = entry->ndev_ifindex;
}

static int read_infiniband_gids(const struct rdma_device *device, int length,
                                const struct rdma_read_choice *choice, struct rdma_reading *reading)
{
    for (int index = 0; index < MIN(length, MAX_GIDS); index++) {
        struct ibv_gid_entry entry = {.gid_index = (uint32_t)index};

        if (ibv_query_gid(device->context, reading->info.number, index, &entry.gid))
            return rdma_errno();
        add_gid(reading, &entry, choice);
    }
    return 0;
}

static int read_ethernet_gids(const struct rdma_device *device, int length,
                              const struct rdma_read_choice *choice, struct rdma_reading *reading)
{
    size_t capacity = (size_t)length * device->limits.phys_port_cnt;
    struct ibv_gid_entry *table = g_new0(struct ibv_gid_entry, capacity);
    ssize_t count = ibv_query_gid_table(device->context, table, capacity, 0);

    /* Every address has a RoCE v2 entry; v1 repeats them, and cannot use IP multicast. */
    for (ssize_t i = 0; i < count; i++)
        if (table[i].port_num == reading->info.number && table[i].gid_index < MAX_GIDS &&
            table[i].gid_type == IBV_GID_TYPE_ROCE_V2)
            add_gid(reading, &table[i], choice);
    g_free(table);
    return count < 0 ? (int)-count : 0;
}

static bool read_pkey(const struct rdma_device *device, uint8_t number, int index, uint16_t *pkey)
{
    g_autofree char *path = NULL;
    g_autofree char *text = NULL;
    uint64_t value;
    __be16 entry;

    if (ibv_query_pkey(device->context, number, index, &entry) == 0) {
        *pkey = be16toh(entry);
        return true;
    }
    if (g_str_equal(device->name, ibv_get_device_name(device->context->device)))
        return false;
    /* The device was renamed, and libibverbs looks in sysfs under the old name. */
    path =
        g_strdup_printf("/sys/class/infiniband/%s/ports/%u/pkeys/%d", device->name, number, index);
    if (!g_file_get_contents(path, &text, NULL, NULL) ||
        !ibway_parse_hex(g_strchomp(text), UINT16_MAX, &value))
        return false;
    *pkey = (uint16_t)value;
    return true;
}

static int read_tables(const struct rdma_device *device, const struct ibv_port_attr *attributes,
                       const struct rdma_read_choice *choice, struct rdma_reading *reading)
{
    struct ibway_port_info *info = &reading->info;
    uint16_t *pkeys = g_new(uint16_t, attributes->pkey_tbl_len);

    info->pkeys = pkeys;
    info->pkey_count = attributes->pkey_tbl_len;
    info->gids = g_new(struct ibway_gid, MAX_GIDS);
    reading->gid_indexes = g_new(uint8_t, MAX_GIDS);
    for (unsigned index = 0, reads = 0; index < info->pkey_count; index++) {
        if (choice->known_pkeys && index < choice->known_pkeys->len) {
            pkeys[index] = g_array_index(choice->known_pkeys, uint16_t, index);
            if (!(pkeys[index] & IBWAY_PKEY_DEFAULT) || ++reads > QUICK_PKEYS)
                continue;
        }
        if (!read_pkey(device, info->number, (int)index, &pkeys[index]))
            return rdma_errno();
    }
    return (info->ethernet ? read_ethernet_gids : read_infiniband_gids)(
        device, attributes->gid_tbl_len, choice, reading);
}

int rdma_read_port(const struct rdma_device *device, uint8_t number,
                   const struct rdma_read_choice *choice, struct rdma_reading *reading)
{
    struct ibv_port_attr attributes;
    int error = ibv_query_port(device->context, number, &attributes);

    *reading = (struct rdma_reading){0};
    if (error)
        return error;
    reading->info = (struct ibway_port_info){
        .device_guid = be64toh(ibv_get_device_guid(device->context->device)),
        .number = number,
        .device_port_count = device->limits.phys_port_cnt,
        .ethernet = attributes.link_layer == IBV_LINK_LAYER_ETHERNET,
        .lid = attributes.lid,
        .lmc = attributes.lmc,
        .sm_lid = attributes.sm_lid,
        .sm_sl = attributes.sm_sl,
        .subnet_timeout = attributes.subnet_timeout,
        .mtu_code = (uint8_t)attributes.active_mtu,
        .rate_code = rate_code_of(&attributes),
        .requires_grh = attributes.flags & IBV_QPF_GRH_REQUIRED,
    };
    g_strlcpy(reading->info.device, device->name, sizeof(reading->info.device));
    if ((attributes.state == IBV_PORT_ACTIVE || attributes.state == IBV_PORT_ACTIVE_DEFER) &&
        !(reading->info.ethernet && choice->none_on_ethernet))
        error = read_tables(device, &attributes, choice, reading);
    reading->info.active = !error && reading->info.gid_count;
    return error;
}

void rdma_reading_clear(struct rdma_reading *reading)
{
    g_free((void *)reading->info.gids);
    g_free((void *)reading->info.pkeys);
    g_free(reading->gid_indexes);
    *reading = (struct rdma_reading){0};
}

void rdma_port_update(struct rdma_port *port, struct rdma_reading *reading, bool prompted)
{
    if (prompted || !port->now.info.active || !reading->info.active ||
        port->now.gid_indexes[0] != reading->gid_indexes[0])
        port->generation++;
    rdma_reading_clear(&port->now);
    port->now = *reading;
    *reading = (struct rdma_reading){0};
}

struct ibv_ah_attr rdma_port_address(const struct rdma_port *port, const struct ibway_route *to,
                                     size_t source)
{
    const struct ibway_port_info *info = &port->now.info;
    struct ibv_ah_attr address = {
        .dlid = to->dlid,
        .sl = to->sl,
        .src_path_bits = to->path_bits,
        .static_rate = to->rate_code,
        .port_num = info->number,
    };

    if (ibway_gid_is_zero(&to->dgid) || source >= info->gid_count)
        return address;
    address.is_global = true;
    memcpy(address.grh.dgid.raw, to->dgid.raw, sizeof(to->dgid.raw));
    address.grh.flow_label = to->flow_label;
    address.grh.sgid_index = port->now.gid_indexes[source];
    address.grh.hop_limit = !to->hop_limit && info->ethernet ? RDMA_HOP_LIMIT : to->hop_limit;
    address.grh.traffic_class = to->traffic_class;
    return address;
}

void rdma_port_set_sender(const struct rdma_port *port, struct ibway_packet *packet, uint16_t slid,
                          uint8_t sl, uint8_t path_bits)
{
    if (port->now.info.ethernet)
        return;
    packet->slid = slid;
    packet->sl = sl;
    packet->path_bits = path_bits & ((1U << port->now.info.lmc) - 1);
}
