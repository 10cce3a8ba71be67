/* Reading a port: its state, its GID table and its partition table. */
#include "engine/base/bytes.h"
#include "hw/verbs/internal.h"

#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#define REREAD_SOON 0
#define LINK_LOCAL_PREFIX UINT64_C(0xfe80000000000000)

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

static struct ibway_gid gid_of(const union ibv_gid *gid)
{
    struct ibway_gid copy;

    memcpy(copy.raw, gid->raw, sizeof(copy.raw));
    return copy;
}

static bool read_infiniband_gids(struct port *port, int length, GArray *gids)
{
    for (int index = 0; index < length; index++) {
        union ibv_gid entry;
        struct ibway_gid gid;

        if (ibv_query_gid(port->device->context, port->info.number, index, &entry))
            return false;
        gid = gid_of(&entry);
        if (ibway_gid_guid(&gid))
            g_array_append_val(gids, gid);
    }
    port->gid_index = 0;
    return true;
}

/*
 * The group is an IPv6 one, so the source must be too. A link-local address is best: it is there
 * for as long as the link is, and needs no route.
 */
static int merit_as_source(const struct ibv_gid_entry *entry)
{
    uint64_t prefix = ibway_get64(entry->gid.raw);

    return prefix == LINK_LOCAL_PREFIX ? 3 : prefix ? 2 : 1;
}

static bool read_ethernet_gids(struct port *port, int length, GArray *gids)
{
    size_t capacity = (size_t)length * port->device->port_count;
    struct ibv_gid_entry *table = g_new0(struct ibv_gid_entry, capacity);
    ssize_t count = ibv_query_gid_table(port->device->context, table, capacity, 0);
    int best_merit = 0;

    for (ssize_t i = 0; i < count; i++) {
        const struct ibv_gid_entry *entry = &table[i];
        struct ibway_gid gid = gid_of(&entry->gid);

        /* Every address has a RoCE v2 entry; v1 repeats them, and cannot use IP multicast. */
        if (entry->port_num != port->info.number || entry->gid_type != IBV_GID_TYPE_ROCE_V2)
            continue;
        if (merit_as_source(entry) <= best_merit || entry->gid_index > UINT8_MAX) {
            g_array_append_val(gids, gid);
            continue;
        }
        g_array_prepend_val(gids, gid);
        best_merit = merit_as_source(entry);
        port->gid_index = (uint8_t)entry->gid_index;
        port->ifindex = entry->ndev_ifindex;
    }
    g_free(table);
    return count >= 0;
}

static bool read_pkey(const struct port *port, int index, uint16_t *pkey)
{
    char path[128], text[16];
    uint64_t number;
    __be16 entry;

    if (ibv_query_pkey(port->device->context, port->info.number, index, &entry) == 0) {
        *pkey = be16toh(entry);
        return true;
    }
    if (g_str_equal(port->device->name, ibv_get_device_name(port->device->context->device)))
        return false;
    /* The device was renamed, and libibverbs looks in sysfs under the old name. */
    snprintf(path, sizeof(path), "/sys/class/infiniband/%s/ports/%u/pkeys/%d", port->device->name,
             port->info.number, index);
    if (!verbs_read_line(path, text, sizeof(text)) || !ibway_parse_hex(text, UINT16_MAX, &number))
        return false;
    *pkey = (uint16_t)number;
    return true;
}

static bool read_pkeys(const struct port *port, int length, GArray *pkeys)
{
    for (int index = 0; index < length; index++) {
        uint16_t pkey;

        if (!read_pkey(port, index, &pkey))
            return false;
        g_array_append_val(pkeys, pkey);
    }
    return true;
}

/* Half a table would pass for a partition that was removed, so a failure keeps the old ones. */
static bool read_tables(struct port *port, const struct ibv_port_attr *attributes)
{
    g_autoptr(GArray) gids = g_array_new(FALSE, FALSE, sizeof(struct ibway_gid));
    g_autoptr(GArray) pkeys = g_array_new(FALSE, FALSE, sizeof(uint16_t));

    if (!read_pkeys(port, attributes->pkey_tbl_len, pkeys))
        return false;
    if (!(port->info.ethernet ? read_ethernet_gids
                              : read_infiniband_gids)(port, attributes->gid_tbl_len, gids))
        return false;
    g_array_set_size(port->gids, 0);
    g_array_append_vals(port->gids, gids->data, gids->len);
    g_array_set_size(port->pkeys, 0);
    g_array_append_vals(port->pkeys, pkeys->data, pkeys->len);
    return true;
}

static void describe(struct port *port, const struct ibv_port_attr *attributes, bool up)
{
    struct ibway_port_info *info = &port->info;

    info->active = up && port->gids->len;
    info->lid = attributes->lid;
    info->lmc = attributes->lmc;
    info->sm_lid = attributes->sm_lid;
    info->sm_sl = attributes->sm_sl;
    info->subnet_timeout = attributes->subnet_timeout;
    info->mtu_code = (uint8_t)attributes->active_mtu;
    info->rate_code = rate_code_of(attributes);
    info->gids = (const void *)port->gids->data;
    info->gid_count = port->gids->len;
    info->pkeys = (const void *)port->pkeys->data;
    info->pkey_count = port->pkeys->len;
}

static struct port *add_port(struct device *device, uint8_t number, bool ethernet)
{
    struct verbs *verbs = device->verbs;
    struct port *port = g_new(struct port, 1);

    *port = (struct port){
        .verbs = verbs,
        .device = device,
        .id = ++verbs->last_port_id,
        .info.device_guid = be64toh(ibv_get_device_guid(device->context->device)),
        .info.number = number,
        .info.device_port_count = device->port_count,
        .info.ethernet = ethernet,
        .gids = g_array_new(FALSE, FALSE, sizeof(struct ibway_gid)),
        .pkeys = g_array_new(FALSE, FALSE, sizeof(uint16_t)),
    };
    g_strlcpy(port->info.device, device->name, sizeof(port->info.device));
    snprintf(port->name, sizeof(port->name), "%s port %u", port->info.device, number);
    g_hash_table_insert(verbs->ports, GUINT_TO_POINTER(port->id), port);
    device->ports[number - 1] = port;
    verbs->counters.ports++;
    return port;
}

void port_retire(struct port *port)
{
    struct verbs *verbs = port->verbs;
    struct ibway_event event = {.type = IBWAY_EVENT_PORT_REMOVED, .port = port->id};

    g_hash_table_remove(verbs->ports, GUINT_TO_POINTER(port->id));
    port->device->ports[port->info.number - 1] = NULL;
    verbs->counters.ports--;
    verbs->deliver(verbs->context, &event);
    queues_close(port);
    sa_channel_close(port);
    g_array_unref(port->gids);
    g_array_unref(port->pkeys);
    g_free(port);
}

/* The prompt is kept for the next try, or a request to reregister would be lost. */
static void read_again_soon(struct device *device, uint8_t number, enum ibway_port_prompt prompt,
                            int error)
{
    struct port *port = device->ports[number - 1];

    log_warning("%s port %u: cannot read the port: %s", device->name, number, g_strerror(error));
    device->verbs->reread_at_ns = REREAD_SOON;
    if (port)
        port->unanswered_prompt = MAX(port->unanswered_prompt, prompt);
}

static void update(struct port *port, const struct ibv_port_attr *attributes,
                   enum ibway_port_prompt prompt)
{
    bool up = attributes->state == IBV_PORT_ACTIVE || attributes->state == IBV_PORT_ACTIVE_DEFER;
    struct ibway_event event = {.type = IBWAY_EVENT_PORT, .port = port->id};
    uint8_t old_gid_index = port->gid_index;

    if (up && !read_tables(port, attributes)) {
        read_again_soon(port->device, port->info.number, prompt, errno);
        return;
    }
    describe(port, attributes, up);
    event.reading.info = &port->info;
    event.reading.prompt = MAX(prompt, port->unanswered_prompt);
    port->unanswered_prompt = IBWAY_PROMPT_NONE;
    if (event.reading.prompt || port->gid_index != old_gid_index)
        port->generation++;
    port->verbs->deliver(port->verbs->context, &event);
}

void port_read(struct device *device, uint8_t number, enum ibway_port_prompt prompt)
{
    struct port **port = &device->ports[number - 1];
    struct ibv_port_attr attributes;
    int error = ibv_query_port(device->context, number, &attributes);
    bool ethernet, served;

    if (error) {
        read_again_soon(device, number, prompt, error);
        return;
    }
    ethernet = attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
    served = !ethernet || device->verbs->ethernet_ports;
    if (*port && (!served || (*port)->info.ethernet != ethernet))
        port_retire(*port);
    if (served)
        update(*port ? *port : add_port(device, number, ethernet), &attributes, prompt);
}
