/* The names and IP addresses of hosts, and who owns each. */
#include "sim/fabric/addresses.h"

#include "engine/base/bytes.h"
#include "sim/fabric/watch.h"
#include "sim/input.h"

#include <string.h>

#define FIRST_IPV4 0xc6120000U /* 198.18.0.0 */
#define IPV6_PREFIX 0x20010db8U
/* Claims are searched one by one. */
#define MOST_CLAIMS 256

struct ip_owner {
    struct ibway_addr addr;
    struct fabric_port *port;
    /* A move may be written as an add and then a remove, and that remove is no mistake. */
    const struct fabric_host *taken_from;
};

static guint hash_addr(const void *addr)
{
    return ibway_addr_hash(addr);
}

static gboolean equal_addr(const void *a, const void *b)
{
    return ibway_addr_equal(a, b);
}

struct ibway_addr fabric_birth_address(const struct fabric_host *host, enum ibway_addr_type type)
{
    struct ibway_addr addr;
    uint8_t ip[16] = {0};

    ibway_put32(ip, type == IBWAY_ADDR_IPV4 ? FIRST_IPV4 + host->index + 1 : IPV6_PREFIX);
    ibway_put32(ip + 12, host->index + 1);
    ibway_addr_set(&addr, type, type == IBWAY_ADDR_NAME ? (const void *)host->name : ip);
    return addr;
}

static struct fabric_port *name_owner(const struct fabric *fabric, const struct ibway_addr *addr)
{
    char name[IBWAY_ADDR_TEXT_SIZE];
    const struct fabric_host *host = fabric_find_host(fabric, ibway_addr_format(addr, name));

    if (host)
        return host->state->main_port;

    char *dash = strrchr(name, '-');
    uint64_t ordinal;

    if (!dash || dash[1] == '0')
        return NULL;
    *dash = '\0';
    host = fabric_find_host(fabric, name);
    if (!host || !ibway_parse_number(dash + 1, host->port_count, &ordinal))
        return NULL;
    return host->ports[ordinal - 1].ethernet ? NULL : &host->ports[ordinal - 1];
}

struct fabric_port *fabric_owner(const struct fabric *fabric, const struct ibway_addr *addr)
{
    if (addr->type == IBWAY_ADDR_NAME)
        return name_owner(fabric, addr);
    if (addr->type == IBWAY_ADDR_LID)
        return fabric_port_by_lid(fabric_subnet(fabric, 0), ibway_addr_lid(addr));
    if (addr->type == IBWAY_ADDR_GID) {
        struct ibway_gid gid = ibway_addr_gid(addr);

        return fabric_port_by_gid(fabric, &gid);
    }

    const struct ip_owner *owner = g_hash_table_lookup(fabric->ip_owners, addr);

    return owner ? owner->port : NULL;
}

struct fabric_port *fabric_owner_in(const struct fabric_subnet *subnet,
                                    const struct ibway_addr *addr)
{
    struct fabric_port *port = addr->type == IBWAY_ADDR_LID
                                   ? fabric_port_by_lid(subnet, ibway_addr_lid(addr))
                                   : fabric_owner(subnet->fabric, addr);

    return port && port->subnet == subnet ? port : NULL;
}

static void tell(struct fabric *fabric, const struct fabric_address *address, bool added)
{
    struct fabric_change change = {
        .type = added ? FABRIC_CHANGE_ADDRESS_ADDED : FABRIC_CHANGE_ADDRESS_REMOVED,
        .port = address->port,
        .address = address,
    };

    tell_observers(fabric, &change);
    tell_watches_of_address(address->port->host, address, added);
}

static void append(struct fabric *fabric, struct fabric_port *port, const struct ibway_addr *addr,
                   uint16_t pkey, const struct fabric_host *taken_from)
{
    struct fabric_host *host = port->host;
    struct fabric_address address = {*addr, port, pkey | IBWAY_PKEY_FULL};

    host->addresses = g_renew(struct fabric_address, host->addresses, host->address_count + 1);
    host->addresses[host->address_count++] = address;
    if (ibway_addr_is_ip(addr)) {
        struct ip_owner *owner = g_new(struct ip_owner, 1);

        *owner = (struct ip_owner){*addr, port, taken_from};
        g_hash_table_add(fabric->ip_owners, owner);
    }
    tell(fabric, &address, true);
}

static void remove_at(struct fabric *fabric, struct fabric_host *host, uint32_t index)
{
    struct fabric_address address = host->addresses[index];

    host->address_count--;
    memmove(&host->addresses[index], &host->addresses[index + 1],
            (host->address_count - index) * sizeof address);
    g_hash_table_remove(fabric->ip_owners, &address.addr);
    tell(fabric, &address, false);
}

/* A pkey of 0 stands for any. Returns the count of addresses if there is none. */
static uint32_t find(const struct fabric_host *host, const struct ibway_addr *addr, uint16_t pkey)
{
    uint32_t i = 0;

    while (i < host->address_count &&
           !((!pkey || ibway_same_partition(pkey, host->addresses[i].pkey)) &&
             ibway_addr_equal(addr, &host->addresses[i].addr)))
        i++;
    return i;
}

static void offer_name(struct fabric *fabric, struct fabric_port *port, const char *name,
                       uint16_t pkey)
{
    struct ibway_addr addr;

    /* HOST-N may be another host's own name. */
    if (ibway_addr_set(&addr, IBWAY_ADDR_NAME, name) && name_owner(fabric, &addr) == port &&
        find(port->host, &addr, pkey) == port->host->address_count)
        append(fabric, port, &addr, pkey, NULL);
}

void addresses_follow_pkeys(struct fabric *fabric, struct fabric_port *port)
{
    struct fabric_host *host = port->host;
    char port_name[IBWAY_ADDR_TEXT_SIZE];

    if (!host)
        return;
    for (uint32_t i = host->address_count; i-- > 0;) {
        const struct fabric_address *address = &host->addresses[i];

        if (address->port == port && address->addr.type == IBWAY_ADDR_NAME &&
            !fabric_port_pkey(port, address->pkey))
            remove_at(fabric, host, i);
    }
    g_snprintf(port_name, sizeof port_name, "%s-%u", host->name, port->ordinal);
    for (size_t i = 0; i < port->pkey_count; i++) {
        if (!(port->pkeys[i] & IBWAY_PKEY_DEFAULT))
            continue;
        offer_name(fabric, port, host->name, port->pkeys[i]);
        offer_name(fabric, port, port_name, port->pkeys[i]);
    }
}

static uint16_t first_pkey(const struct fabric_port *port)
{
    for (size_t i = 0; i < port->pkey_count; i++)
        if (port->pkeys[i] & IBWAY_PKEY_DEFAULT)
            return port->pkeys[i];
    return IBWAY_PKEY_DEFAULT;
}

static void give_birth_addresses(struct fabric *fabric, struct fabric_host *host)
{
    static const enum ibway_addr_type ips[] = {IBWAY_ADDR_IPV4, IBWAY_ADDR_IPV6};
    struct fabric_port *port = NULL;

    while (host->address_count)
        remove_at(fabric, host, host->address_count - 1);
    for (uint32_t i = host->port_count; i-- > 0;)
        if (!host->ports[i].ethernet)
            port = &host->ports[i];
    host->state->main_port = port;
    for (uint32_t i = 0; i < host->port_count; i++)
        addresses_follow_pkeys(fabric, &host->ports[i]);
    for (size_t i = 0; port && i < G_N_ELEMENTS(ips); i++) {
        struct ibway_addr addr = fabric_birth_address(host, ips[i]);

        append(fabric, port, &addr, first_pkey(port), NULL);
    }
}

void fabric_finish_setup(struct fabric *fabric)
{
    for (uint32_t i = 0; i < fabric_host_count(fabric); i++)
        give_birth_addresses(fabric, &fabric->hosts[i]);
}

void addresses_init(struct fabric *fabric)
{
    fabric->ip_owners = g_hash_table_new_full(hash_addr, equal_addr, g_free, NULL);
    fabric->claims = g_array_new(FALSE, FALSE, sizeof(struct fabric_address));
    fabric_finish_setup(fabric);
}

static bool takes_addresses(const struct fabric_port *port, GError **error)
{
    return !port->ethernet ||
           input_fail(error, "port %u of %s is an Ethernet port", port->ordinal, port->host->name);
}

bool fabric_add_address(struct fabric *fabric, struct fabric_port *port,
                        const struct ibway_addr *addr, uint16_t pkey, GError **error)
{
    const struct fabric_port *owner = fabric_owner(fabric, addr);
    struct fabric_host *former = owner ? owner->host : NULL;

    if (!takes_addresses(port, error))
        return false;
    if (!pkey)
        pkey = first_pkey(port);
    if (owner == port && find(former, addr, pkey) < former->address_count)
        return true;
    if (former)
        remove_at(fabric, former, find(former, addr, 0));
    append(fabric, port, addr, pkey, former);
    return true;
}

bool fabric_remove_address(struct fabric *fabric, struct fabric_host *host,
                           const struct ibway_addr *addr, GError **error)
{
    const struct ip_owner *owner = g_hash_table_lookup(fabric->ip_owners, addr);
    char text[IBWAY_ADDR_TEXT_SIZE];

    if (owner && owner->port->host == host)
        remove_at(fabric, host, find(host, addr, 0));
    else if (!owner || owner->taken_from != host)
        return input_fail(error, "%s does not have the address %s", host->name,
                          ibway_addr_format(addr, text));
    return true;
}

const struct fabric_address *fabric_claim(const struct fabric *fabric, uint32_t index)
{
    return index < fabric->claims->len
               ? &g_array_index(fabric->claims, struct fabric_address, index)
               : NULL;
}

bool fabric_is_claimed(const struct fabric *fabric, const struct ibway_addr *addr,
                       const struct fabric_port *by)
{
    const struct fabric_address *claim;

    for (uint32_t i = 0; (claim = fabric_claim(fabric, i)); i++)
        if ((!by || claim->port == by) && ibway_addr_equal(&claim->addr, addr))
            return true;
    return false;
}

bool fabric_claim_address(struct fabric *fabric, struct fabric_port *port,
                          const struct ibway_addr *addr, uint16_t pkey, GError **error)
{
    struct fabric_address claim = {*addr, port, (pkey ? pkey : first_pkey(port)) | IBWAY_PKEY_FULL};
    char text[IBWAY_ADDR_TEXT_SIZE];

    if (!takes_addresses(port, error))
        return false;
    if (find(port->host, addr, 0) < port->host->address_count)
        return input_fail(error, "%s has the address %s already", port->host->name,
                          ibway_addr_format(addr, text));
    if (fabric_is_claimed(fabric, addr, port))
        return true;
    if (fabric->claims->len == MOST_CLAIMS)
        return input_fail(error, "the limit on claimed addresses is %d", MOST_CLAIMS);
    g_array_append_val(fabric->claims, claim);
    tell_observers(fabric, &(struct fabric_change){FABRIC_CHANGE_ADDRESS_CLAIMED, port, &claim});
    tell_watches_of_address(port->host, &claim, true);
    return true;
}
