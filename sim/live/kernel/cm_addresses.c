/* Binding, port numbers, and the resolution of addresses and routes. */
#include "sim/live/kernel/cm_addresses.h"

#include "sim/live/kernel/sa_client.h"
#include "sim/live/system.h"

#define FIRST_FREE_PORT 32768
#define FREE_PORTS 28232
#define PORT_SPACE_BITS UINT64_C(0xffff0000)
/* An address that nobody answers for is asked for again at this interval, until the timeout. */
#define ASK_AGAIN_NS (50 * IBWAY_MS)

size_t address_size(const union socket_address *address)
{
    return address->family == AF_INET    ? sizeof(address->ipv4)
           : address->family == AF_INET6 ? sizeof(address->ipv6)
           : address->family == AF_IB    ? sizeof(address->ib)
                                         : 0;
}

struct ibway_addr address_host(const union socket_address *address)
{
    struct ibway_addr host;

    if (address->family == AF_IB)
        return ibway_addr_of_gid(&address->ib.gid);
    if (address->family == AF_INET)
        ibway_addr_set(&host, IBWAY_ADDR_IPV4, &address->ipv4.sin_addr);
    else
        ibway_addr_set(&host, IBWAY_ADDR_IPV6, &address->ipv6.sin6_addr);
    return host;
}

/* Both kinds of IP address have it in the same place. */
uint16_t address_port(const union socket_address *address)
{
    return address->family == AF_IB
               ? (uint16_t)be64toh(address->ib.service_id & address->ib.service_mask)
               : be16toh(address->ipv4.sin_port);
}

static void set_port(struct cm_id *id, uint16_t port)
{
    if (id->source.family == AF_IB) {
        id->source.ib.service_id = htobe64((uint64_t)id->port_space << 16 | port);
        id->source.ib.service_mask = UINT64_MAX;
    } else {
        id->source.ipv4.sin_port = htobe16(port);
    }
}

bool address_is_any(const union socket_address *address)
{
    static const uint8_t zeros[15];
    struct ibway_addr host = address_host(address);

    if (address->family == AF_INET)
        return host.bytes[0] == IN_LOOPBACKNET || address->ipv4.sin_addr.s_addr == INADDR_ANY;
    return memcmp(host.bytes, zeros, sizeof(zeros)) == 0 && host.bytes[15] <= 1;
}

union socket_address address_of_ip(const struct ibway_addr *ip, uint16_t port)
{
    union socket_address address = {.ib = {0}};
    bool is_ipv4 = ip->type == IBWAY_ADDR_IPV4;

    address.family = is_ipv4 ? AF_INET : AF_INET6;
    address.ipv4.sin_port = htobe16(port);
    memcpy(is_ipv4 ? (void *)&address.ipv4.sin_addr : &address.ipv6.sin6_addr, ip->bytes,
           ip->length);
    return address;
}

uint64_t address_service(const struct cm_id *id, const union socket_address *address)
{
    return address->family == AF_IB ? be64toh(address->ib.service_id)
                                    : (uint64_t)id->port_space << 16 | address_port(address);
}

bool cm_port_is_taken(const struct cm_id *id, bool to_listen)
{
    struct ibway_addr own = address_host(&id->source);
    const struct cm_id *other;
    GHashTableIter walk;

    g_hash_table_iter_init(&walk, cm_host(id)->cm_ids);
    while (g_hash_table_iter_next(&walk, NULL, (void **)&other)) {
        if (other == id || !other->holds_port || other->port_space != id->port_space ||
            address_port(&other->source) != address_port(&id->source) ||
            (id->reuses_address && other->reuses_address && !to_listen &&
             other->state != ID_LISTENING) ||
            (id->one_family && other->one_family && id->source.family != other->source.family))
            continue;

        struct ibway_addr theirs = address_host(&other->source);

        if (address_is_any(&id->source) || address_is_any(&other->source) ||
            ibway_addr_equal(&own, &theirs))
            return true;
    }
    return false;
}

static int take_port(struct cm_id *id, uint16_t wanted)
{
    struct live_host *host = cm_host(id);

    for (unsigned tries = wanted ? 1 : FREE_PORTS; tries > 0; tries--) {
        set_port(id, wanted ? wanted : FIRST_FREE_PORT + host->cm_ports_given++ % FREE_PORTS);
        id->holds_port = !cm_port_is_taken(id, !wanted);
        if (id->holds_port)
            return 0;
    }
    return wanted ? EADDRINUSE : EADDRNOTAVAIL;
}

static bool is_usable(const struct fabric_port *port)
{
    return ((const struct adapter *)port->driver)->present && !port->ethernet;
}

static void bind_device(struct cm_id *id, struct fabric_port *port, const struct ibway_gid *gid,
                        uint16_t pkey)
{
    id->port = port;
    id->path = (struct ibway_path){.sgid = *gid, .pkey = pkey};
}

static const struct fabric_address *find_address(const struct fabric_host *host,
                                                 const struct ibway_addr *ip)
{
    for (uint32_t i = 0; host && i < host->address_count; i++)
        if (ibway_addr_equal(&host->addresses[i].addr, ip))
            return &host->addresses[i];
    return NULL;
}

static bool bind_device_of(struct cm_id *id, const union socket_address *address)
{
    const struct fabric_host *host = cm_host(id)->model;
    struct ibway_addr wanted = address_host(address);
    const struct fabric_address *own = find_address(host, &wanted);

    if (own && is_usable(own->port))
        bind_device(id, own->port, &own->port->gid, own->pkey);
    for (uint32_t i = 0; address->family == AF_IB && i < host->port_count; i++)
        for (uint32_t j = 0; is_usable(&host->ports[i]) && fabric_port_gid(&host->ports[i], j); j++)
            if (ibway_gid_equal(fabric_port_gid(&host->ports[i], j), &address->ib.gid))
                bind_device(id, &host->ports[i], &address->ib.gid,
                            address->ib.pkey ? be16toh(address->ib.pkey) : host->ports[i].pkeys[0]);
    return id->port != NULL;
}

int cm_bind_to(struct cm_id *id, const union socket_address *address)
{
    if (!address_size(address))
        return EAFNOSUPPORT;
    if (id->state != ID_IDLE)
        return EINVAL;
    if (!address_is_any(address) && !bind_device_of(id, address))
        return EADDRNOTAVAIL;
    if (address->family == AF_IB &&
        be64toh(address->ib.service_mask & address->ib.service_id) & PORT_SPACE_BITS)
        id->port_space = (uint16_t)(be64toh(address->ib.service_id) >> 16);
    if (!id->has_family_option)
        id->one_family = address->family == AF_INET;
    id->source = *address;

    int error = take_port(id, address_port(address));

    id->state = error ? ID_IDLE : ID_BOUND;
    id->port = error ? NULL : id->port;
    return error;
}

static union socket_address address_in(const struct __kernel_sockaddr_storage *storage)
{
    union socket_address address;

    memcpy(&address, storage, sizeof(address));
    return address;
}

int cm_bind(const struct cm_command *command)
{
    const struct rdma_ucm_bind *request = command->request;
    union socket_address address = address_in(&request->addr);

    return request->addr_size == address_size(&address) ? cm_bind_to(command->id, &address)
                                                        : EINVAL;
}

static bool is_multicast(const struct ibway_addr *addr)
{
    return addr->type == IBWAY_ADDR_IPV4 ? addr->bytes[0] >> 4 == 0xe : addr->bytes[0] == 0xff;
}

/* Prefers an address that shares the peer's subnet and partition, and then one whose port is up. */
static bool choose_ip_source(struct cm_id *id, enum ibway_addr_type type,
                             const struct fabric_address *peer)
{
    const struct fabric_host *host = cm_host(id)->model;
    const struct fabric_address *best = NULL;
    int best_score = -1;

    for (uint32_t i = 0; i < host->address_count; i++) {
        const struct fabric_address *own = &host->addresses[i];
        bool is_near = peer && own->port->subnet == peer->port->subnet &&
                       ibway_same_partition(own->pkey, peer->pkey);
        int score = 4 * (peer && own == peer) + 2 * is_near + own->port->active;

        if (own->addr.type == type && is_usable(own->port) && score > best_score) {
            best = own;
            best_score = score;
        }
    }
    if (best) {
        bind_device(id, best->port, &best->port->gid, best->pkey);
        id->source = address_of_ip(&best->addr, address_port(&id->source));
    }
    return best != NULL;
}

static bool choose_ib_source(struct cm_id *id)
{
    const struct fabric_host *host = cm_host(id)->model;
    uint16_t pkey = be16toh(id->destination.ib.pkey);

    for (uint32_t i = 0; !id->port && i < host->port_count; i++) {
        struct fabric_port *port = &host->ports[i];

        if (is_usable(port) && port->active && (!pkey || fabric_port_pkey(port, pkey))) {
            bind_device(id, port, &port->gid, pkey ? pkey : port->pkeys[0]);
            id->source.ib.gid = port->gid;
        }
    }
    return id->port != NULL;
}

/* Does what ARP would. Returns 0, EAGAIN if nobody answers, or another errno. */
static int find_destination(struct cm_id *id)
{
    struct fabric *fabric = cm_host(id)->live->fabric;
    struct ibway_addr wanted = address_host(&id->destination);
    bool is_ib = id->destination.family == AF_IB, is_own = address_is_any(&id->destination);
    const struct fabric_port *owner = is_ib ? NULL : fabric_owner(fabric, &wanted);
    const struct fabric_address *peer = owner ? find_address(owner->host, &wanted) : NULL;

    if (!id->port && !(is_ib ? choose_ib_source(id) : choose_ip_source(id, wanted.type, peer)))
        return ENODEV;
    if (is_own || is_ib || is_multicast(&wanted)) {
        id->path.dgid = is_ib && !is_own ? id->destination.ib.gid : id->path.sgid;
        return 0;
    }
    if (!peer || !owner->active || !id->port->active ||
        !ibway_same_partition(peer->pkey, id->path.pkey) ||
        !fabric_true_path(fabric, id->port, owner, &(struct path_question){.pkey = peer->pkey},
                          &(struct ibway_path){0}))
        return EAGAIN;
    id->path.dgid = owner->gid;
    return 0;
}

static void try_address(struct fabric_timer *timer)
{
    struct cm_id *id = IBWAY_OWNER(timer, struct cm_id, timer);
    struct fabric *fabric = cm_host(id)->live->fabric;
    int error = find_destination(id);

    if (error == EAGAIN && fabric_now(fabric) < id->give_up_ns) {
        fabric_timer_set(fabric, timer, MIN(fabric_now(fabric) + ASK_AGAIN_NS, id->give_up_ns));
        return;
    }
    id->state = error ? ID_BOUND : ID_HAS_ADDRESS;
    cm_raise(id, error ? CM_ADDR_ERROR : CM_ADDR_RESOLVED, error == EAGAIN ? -ETIMEDOUT : -error);
}

int cm_resolve_address(const struct cm_command *command)
{
    const struct rdma_ucm_resolve_addr *request = command->request;
    union socket_address source = address_in(&request->src_addr);
    union socket_address destination = address_in(&request->dst_addr);
    struct cm_id *id = command->id;

    if (!address_size(&destination) || request->dst_size != address_size(&destination))
        return EINVAL;
    if (request->src_size == 0) {
        source = (union socket_address){.ib = {.family = destination.family}};
        if (destination.family == AF_IB) {
            source.ib.service_id = destination.ib.service_id;
            source.ib.service_mask = htobe64(PORT_SPACE_BITS);
        }
    }

    int error = id->state == ID_IDLE ? cm_bind_to(id, &source) : 0;

    if (error || id->state != ID_BOUND || id->source.family != destination.family)
        return error ? error : EINVAL;
    id->destination = destination;
    id->state = ID_FINDING_ADDRESS;
    id->give_up_ns = fabric_now(cm_host(id)->live->fabric) + request->timeout_ms * IBWAY_MS;
    id->timer.fire = try_address;
    try_address(&id->timer);
    return 0;
}

int cm_set_path(struct cm_id *id, const struct ibway_path *path)
{
    if (id->state != ID_HAS_ADDRESS)
        return EINVAL;
    id->path = *path;
    id->has_path = true;
    id->state = ID_HAS_PATH;
    cm_raise(id, CM_ROUTE_RESOLVED, 0);
    return 0;
}

static void on_path(void *data, int error, const uint8_t *record)
{
    struct cm_id *id = data;
    struct ibway_path path;

    id->query = NULL;
    id->state = ID_HAS_ADDRESS;
    if (error) {
        cm_raise(id, CM_ROUTE_ERROR, -error);
        return;
    }
    ibway_path_decode(&path, record);
    cm_set_path(id, &path);
}

int cm_resolve_route(const struct cm_command *command)
{
    const struct rdma_ucm_resolve_route *request = command->request;
    struct cm_id *id = command->id;
    struct ibway_path wanted = {.service_id = address_service(id, &id->destination),
                                .dgid = id->path.dgid,
                                .sgid = id->path.sgid,
                                .pkey = id->path.pkey,
                                .qos_class = id->source.family == AF_INET ? id->type_of_service : 0,
                                .reversible = true,
                                .path_count = 1};

    if (id->state != ID_HAS_ADDRESS || request->timeout_ms == 0)
        return EINVAL;
    id->state = ID_FINDING_PATH;
    id->query = sa_ask_path(id->port, &wanted, request->timeout_ms, on_path, id);
    return 0;
}

void cm_stop_resolving(struct cm_id *id)
{
    fabric_timer_set(cm_host(id)->live->fabric, &id->timer, IBWAY_NEVER);
    g_clear_pointer(&id->query, sa_cancel);
}
