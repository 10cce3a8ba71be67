/* Opens and closes devices, ports, endpoints and addresses in a plug-in. */
#include "hw/provider/opened.h"

#include "hw/provider/threads.h"

/* A plug-in's own threads may use a port for a moment after it is closed, so a few are kept. */
#define CLOSED_PORTS_KEPT 16

struct opened_device {
    struct acm_device abi;
    const struct acm_provider *provider;
    unsigned ports;
    void *context;
};

/* These two, and the functions down to close_port(), belong to the plug-in's thread. */
static GSList *devices;
static GQueue closed_ports;

/* The plug-in gets a context of its own, so that it cannot take the daemon's events. */
static struct ibv_context *open_verbs(const char *name)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    struct ibv_context *verbs = NULL;

    for (struct ibv_device **device = list; device && *device && !verbs; device++)
        if (g_str_equal(ibv_get_device_name(*device), name))
            verbs = ibv_open_device(*device);
    if (list)
        ibv_free_device_list(list);
    return verbs;
}

static struct opened_device *hold_device(const struct opened_port *port)
{
    struct opened_device *device = NULL;

    for (const GSList *link = devices; link && !device; link = link->next) {
        struct opened_device *known = link->data;

        if (known->provider == port->provider &&
            g_str_equal(ibv_get_device_name(known->abi.verbs->device), port->info.device))
            device = known;
    }
    if (!device) {
        device = g_new0(struct opened_device, 1);
        device->abi =
            (struct acm_device){open_verbs(port->info.device), htobe64(port->info.device_guid)};
        device->provider = port->provider;
        if (!device->abi.verbs || port->provider->open_device(&device->abi, &device->context)) {
            g_clear_pointer(&device->abi.verbs, ibv_close_device);
            g_free(device);
            return NULL;
        }
        devices = g_slist_prepend(devices, device);
    }
    device->ports++;
    return device;
}

static void release_device(struct opened_device *device)
{
    if (--device->ports > 0)
        return;
    device->provider->close_device(device->context);
    devices = g_slist_remove(devices, device);
    ibv_close_device(device->abi.verbs);
    g_free(device);
}

static bool note_outcome(struct opened_port *port, bool opened, const char *what)
{
    if (!opened && !atomic_exchange(&port->failed, true))
        acm_write(0, "%s port %u: cannot open %s", port->info.device, port->info.number, what);
    return opened;
}

static void open_port(void *data)
{
    struct opened_port *port = data;
    struct opened_device *device = hold_device(port);

    port->abi.device = device ? &device->abi : NULL;
    port->open = note_outcome(
        port, device && !port->provider->open_port(&port->abi, device->context, &port->context),
        "the port");
}

static void open_endpoint(void *data)
{
    struct opened_endpoint *endpoint = data;
    struct opened_port *port = endpoint->port;

    endpoint->open =
        note_outcome(port,
                     port->open && !port->provider->open_endpoint(&endpoint->abi, port->context,
                                                                  &endpoint->context),
                     "an endpoint");
}

static void open_address(void *data)
{
    struct opened_address *address = data;
    const struct opened_endpoint *endpoint = address->endpoint;

    address->open =
        note_outcome(endpoint->port,
                     endpoint->open && !endpoint->port->provider->add_address(
                                           &address->abi, endpoint->context, &address->context),
                     address->text);
}

static void reregister(void *data)
{
    const struct opened_port *port = data;

    if (port->open)
        port->provider->handle_event(port->context, IBV_EVENT_CLIENT_REREGISTER);
}

static void close_address(void *data)
{
    struct opened_address *address = data;

    if (address->open)
        address->endpoint->port->provider->remove_address(address->context);
    g_free(address);
}

static void free_port(struct opened_port *port)
{
    g_ptr_array_unref(port->endpoints);
    g_free((void *)port->info.gids);
    g_free((void *)port->info.pkeys);
    g_free(port);
}

static void close_port(void *data)
{
    struct opened_port *port = data;

    for (unsigned i = 0; i < port->endpoints->len; i++) {
        struct opened_endpoint *endpoint = port->endpoints->pdata[i];

        for (unsigned n = 0; n < endpoint->addresses->len; n++)
            close_address(endpoint->addresses->pdata[n]);
        g_ptr_array_unref(endpoint->addresses);
        g_array_unref(endpoint->addrs);
        if (endpoint->open)
            port->provider->close_endpoint(endpoint->context);
    }
    if (port->open)
        port->provider->close_port(port->context);
    if (port->abi.device)
        release_device(IBWAY_OWNER(port->abi.device, struct opened_device, abi));
    g_queue_push_tail(&closed_ports, port);
    if (closed_ports.length > CLOSED_PORTS_KEPT)
        free_port(g_queue_pop_head(&closed_ports));
}

struct opened_port *opened_port_new(const struct acm_provider *provider, uint32_t id,
                                    const struct ibway_port_info *info)
{
    struct opened_port *port = g_new(struct opened_port, 1);

    *port = (struct opened_port){
        {.number = info->number}, provider, id, *info, g_ptr_array_new_with_free_func(g_free)};
    port->info.gids = g_memdup2(info->gids, info->gid_count * sizeof *info->gids);
    port->info.pkeys = g_memdup2(info->pkeys, info->pkey_count * sizeof *info->pkeys);
    threads_post(THREAD_CALLS, open_port, port);
    return port;
}

void opened_port_close(struct opened_port *port)
{
    threads_post(THREAD_CALLS, close_port, port);
}

void opened_port_reregister(struct opened_port *port)
{
    threads_post(THREAD_CALLS, reregister, port);
}

/* The partition's entry in the port's table, or 0. */
static uint16_t find_pkey(const struct opened_port *port, uint16_t pkey)
{
    for (size_t i = 0; i < port->info.pkey_count; i++)
        if (!pkey || ibway_same_partition(port->info.pkeys[i], pkey))
            return port->info.pkeys[i] & IBWAY_PKEY_DEFAULT ? port->info.pkeys[i] : 0;
    return 0;
}

static struct opened_endpoint *need_endpoint(struct opened_port *port, uint16_t pkey)
{
    struct opened_endpoint *endpoint;

    for (unsigned i = 0; i < port->endpoints->len; i++) {
        endpoint = port->endpoints->pdata[i];
        if (endpoint->abi.pkey == pkey)
            return endpoint;
    }
    endpoint = g_new(struct opened_endpoint, 1);
    *endpoint = (struct opened_endpoint){{&port->abi, pkey},
                                         port,
                                         g_array_new(FALSE, FALSE, sizeof(struct ibway_addr)),
                                         g_ptr_array_new()};
    g_ptr_array_add(port->endpoints, endpoint);
    threads_post(THREAD_CALLS, open_endpoint, endpoint);
    return endpoint;
}

void opened_port_add_address(struct opened_port *port, const struct ibway_addr *addr, uint16_t pkey)
{
    pkey = find_pkey(port, pkey);
    if (!pkey)
        return;

    struct opened_endpoint *endpoint = need_endpoint(port, pkey);
    struct opened_address *address = g_new(struct opened_address, 1);

    *address = (struct opened_address){{&endpoint->abi, .text = address->text, .type = addr->type},
                                       endpoint};
    memcpy(address->abi.bytes, addr->bytes, sizeof addr->bytes);
    ibway_addr_format(addr, address->text);
    g_array_append_val(endpoint->addrs, *addr);
    g_ptr_array_add(endpoint->addresses, address);
    threads_post(THREAD_CALLS, open_address, address);
}

void opened_port_remove_address(struct opened_port *port, const struct ibway_addr *addr,
                                uint16_t pkey)
{
    uint16_t held = find_pkey(port, pkey);
    struct opened_address *address = held ? opened_port_find_address(port, addr, held) : NULL;
    unsigned index;

    if (!address || !g_ptr_array_find(address->endpoint->addresses, address, &index))
        return;
    g_ptr_array_remove_index(address->endpoint->addresses, index);
    g_array_remove_index(address->endpoint->addrs, index);
    threads_post(THREAD_CALLS, close_address, address);
}

struct opened_address *opened_port_find_address(const struct opened_port *port,
                                                const struct ibway_addr *addr, uint16_t pkey)
{
    for (unsigned i = 0; i < port->endpoints->len; i++) {
        const struct opened_endpoint *endpoint = port->endpoints->pdata[i];

        if (pkey && !ibway_same_partition(pkey, endpoint->abi.pkey))
            continue;
        for (unsigned n = 0; n < endpoint->addrs->len; n++)
            if (!addr->type ||
                ibway_addr_equal(addr, &g_array_index(endpoint->addrs, struct ibway_addr, n)))
                return endpoint->addresses->pdata[n];
    }
    return NULL;
}

/* The table's length if the GID is not in it. */
uint8_t acm_gid_index(const struct acm_port *abi, const union ibv_gid *gid)
{
    const struct ibway_port_info *info = &IBWAY_OWNER(abi, struct opened_port, abi)->info;
    uint8_t index = 0;

    while (index < MIN(info->gid_count, UINT8_MAX) &&
           memcmp(info->gids[index].raw, gid->raw, sizeof gid->raw) != 0)
        index++;
    return index;
}

int acm_get_gid(const struct acm_port *abi, int index, union ibv_gid *gid)
{
    const struct ibway_port_info *info = &IBWAY_OWNER(abi, struct opened_port, abi)->info;

    if (index < 0 || (size_t)index >= info->gid_count)
        return -1;
    memcpy(gid->raw, info->gids[index].raw, sizeof gid->raw);
    return 0;
}
