/* A record of every port's and every IP address's past, kept from the fabric's changes. */
#include "sim/check/history.h"

/* Each begins with the time from which it held, and holds until the next in its array. */
struct port_era {
    uint64_t from_ns;
    struct ibway_gid gid;
    uint16_t lid;
    uint16_t pkey_count;
    uint16_t *pkeys;
};

struct owner_era {
    uint64_t from_ns;
    const struct fabric_port *owner;
};

struct address_past {
    struct ibway_addr addr;
    GArray *eras;
};

struct history {
    struct fabric *fabric;
    GArray **ports;        /* by index */
    GHashTable *addresses; /* only those that have come or gone */
    GPtrArray *renamed;    /* ports whose GID has changed */
};

static void clear_port_era(void *era)
{
    g_free(((struct port_era *)era)->pkeys);
}

static void begin_port_era(struct history *history, const struct fabric_port *port)
{
    struct port_era era = {fabric_now(history->fabric), port->gid, port->lid, port->pkey_count,
                           g_memdup2(port->pkeys, port->pkey_count * sizeof(*port->pkeys))};

    g_array_append_val(history->ports[port->index], era);
}

static void begin_owner_era(struct history *history, const struct fabric_change *change)
{
    bool added = change->type == FABRIC_CHANGE_ADDRESS_ADDED;
    struct address_past *past = g_hash_table_lookup(history->addresses, &change->address->addr);
    struct owner_era first = {0, added ? NULL : change->port};
    struct owner_era era = {fabric_now(history->fabric), added ? change->port : NULL};

    if (!past) {
        past = g_new(struct address_past, 1);
        *past =
            (struct address_past){change->address->addr, g_array_new(FALSE, FALSE, sizeof(era))};
        g_array_append_val(past->eras, first);
        g_hash_table_add(history->addresses, past);
    }
    g_array_append_val(past->eras, era);
}

static void on_change(void *data, const struct fabric_change *change)
{
    struct history *history = data;

    if (change->type == FABRIC_CHANGE_GID)
        g_ptr_array_add(history->renamed, change->port);
    if (change->type == FABRIC_CHANGE_LID || change->type == FABRIC_CHANGE_GID ||
        change->type == FABRIC_CHANGE_PKEYS)
        begin_port_era(history, change->port);
    else if ((change->type == FABRIC_CHANGE_ADDRESS_ADDED ||
              change->type == FABRIC_CHANGE_ADDRESS_REMOVED) &&
             ibway_addr_is_ip(&change->address->addr))
        begin_owner_era(history, change);
}

static guint addr_hash(gconstpointer addr)
{
    return ibway_addr_hash(addr);
}

static gboolean addr_equal(gconstpointer a, gconstpointer b)
{
    return ibway_addr_equal(a, b);
}

static void free_past(void *past)
{
    g_array_unref(((struct address_past *)past)->eras);
    g_free(past);
}

struct history *history_new(struct fabric *fabric)
{
    struct history *history = g_new(struct history, 1);

    *history = (struct history){fabric, g_new(GArray *, fabric_port_count(fabric)),
                                g_hash_table_new_full(addr_hash, addr_equal, free_past, NULL),
                                g_ptr_array_new()};
    for (uint32_t i = 0; i < fabric_port_count(fabric); i++) {
        history->ports[i] = g_array_new(FALSE, FALSE, sizeof(struct port_era));
        g_array_set_clear_func(history->ports[i], clear_port_era);
        begin_port_era(history, fabric_port(fabric, i));
    }
    fabric_observe(fabric, on_change, history);
    return history;
}

void history_free(struct history *history)
{
    for (uint32_t i = 0; i < fabric_port_count(history->fabric); i++)
        g_array_unref(history->ports[i]);
    g_free(history->ports);
    g_hash_table_destroy(history->addresses);
    g_ptr_array_unref(history->renamed);
    g_free(history);
}

#define port_era_at(eras, i) (&g_array_index(eras, struct port_era, i))

const struct fabric_port *history_port_of(const struct history *history,
                                          const struct ibway_gid *gid)
{
    const struct fabric_port *port = fabric_port_by_gid(history->fabric, gid);

    for (unsigned i = history->renamed->len; !port && i-- > 0;) {
        const struct fabric_port *candidate = history->renamed->pdata[i];
        const GArray *eras = history->ports[candidate->index];

        for (unsigned era = 0; era < eras->len; era++)
            if (ibway_gid_equal(&port_era_at(eras, era)->gid, gid))
                port = candidate;
    }
    return port;
}

static GArray *owner_eras(const struct history *history, const struct ibway_addr *addr)
{
    const struct address_past *past = g_hash_table_size(history->addresses)
                                          ? g_hash_table_lookup(history->addresses, addr)
                                          : NULL;

    return past ? past->eras : NULL;
}

uint64_t history_last_rebound(const struct history *history, const struct ibway_addr *addr)
{
    const GArray *owners = owner_eras(history, addr);
    const struct fabric_port *port = fabric_owner(history->fabric, addr);
    const GArray *eras = port ? history->ports[port->index] : NULL;
    uint64_t last_ns =
        owners ? g_array_index(owners, struct owner_era, owners->len - 1).from_ns : 0;

    for (unsigned i = 1; eras && i < eras->len; i++)
        if (!ibway_gid_equal(&port_era_at(eras, i)->gid, &port_era_at(eras, i - 1)->gid))
            last_ns = MAX(last_ns, port_era_at(eras, i)->from_ns);
    return last_ns;
}

/* A stretch of time, with both ends in it. From IBWAY_NEVER on, only the present counts. */
struct window {
    uint64_t from_ns, to_ns;
};

static uint64_t era_start(GArray *eras, unsigned index)
{
    return *(const uint64_t *)(void *)(eras->data + (size_t)index * g_array_get_element_size(eras));
}

static bool overlaps(GArray *eras, unsigned index, struct window window)
{
    return era_start(eras, index) <= window.to_ns &&
           (index + 1 == eras->len || era_start(eras, index + 1) >= window.from_ns);
}

uint32_t history_gid_index(const struct fabric_port *port, const struct ibway_gid *gid)
{
    for (uint32_t i = 1; fabric_port_gid(port, i); i++)
        if (ibway_gid_guid(fabric_port_gid(port, i)) == ibway_gid_guid(gid))
            return i;
    return 0;
}

enum membership { NOT_THERE, LIMITED, FULL };

/* The best that the port was in the partition, while it had this GID and LID. */
static enum membership membership_in(const struct history *history, const struct fabric_port *port,
                                     const struct ibway_gid *gid, uint16_t lid, uint16_t pkey,
                                     struct window window)
{
    GArray *eras = history->ports[port->index];
    enum membership best = NOT_THERE;

    for (unsigned i = 0; i < eras->len; i++) {
        const struct port_era *era = port_era_at(eras, i);

        if (!overlaps(eras, i, window) ||
            (ibway_gid_guid(&era->gid) != ibway_gid_guid(gid) && !history_gid_index(port, gid)) ||
            era->lid >> port->lmc != lid >> port->lmc)
            continue;
        for (unsigned k = 0; k < era->pkey_count; k++)
            if (era->pkeys[k] && ibway_same_partition(era->pkeys[k], pkey))
                best = MAX(best, era->pkeys[k] & IBWAY_PKEY_FULL ? FULL : LIMITED);
    }
    return best;
}

static bool owned_in(const struct history *history, const struct claim *claim,
                     const struct fabric_port *to, struct window window)
{
    if (claim->address_given)
        return true;
    /* A LID stands for the physical port and its first GID. */
    if (claim->target->type == IBWAY_ADDR_LID)
        return ibway_addr_lid(claim->target) == claim->path->dlid && (!to || to == to->physical) &&
               (!to || !history_gid_index(to, &claim->path->dgid));
    if (claim->target->type == IBWAY_ADDR_GID) {
        struct ibway_gid gid = ibway_addr_gid(claim->target);

        return ibway_gid_guid(&gid) == ibway_gid_guid(&claim->path->dgid);
    }

    GArray *eras = owner_eras(history, claim->target);

    for (unsigned i = 0; eras && i < eras->len; i++)
        if (overlaps(eras, i, window) && g_array_index(eras, struct owner_era, i).owner == to)
            return true;
    return !eras && fabric_owner(history->fabric, claim->target) == to;
}

static bool holds_in(const struct history *history, const struct claim *claim,
                     const struct fabric_port *to, struct window window)
{
    const struct ibway_path *path = claim->path;
    enum membership ours =
        membership_in(history, claim->from, &path->sgid, path->slid, path->pkey, window);
    enum membership theirs =
        claim->path_given ? FULL
                          : membership_in(history, to, &path->dgid, path->dlid, path->pkey, window);

    return ours && theirs && (!to || to->subnet == claim->from->subnet) &&
           (ours == FULL || theirs == FULL || to == claim->from) &&
           owned_in(history, claim, to, window);
}

bool history_is_true(const struct history *history, const struct claim *claim)
{
    const struct fabric_port *to = fabric_port_by_gid(history->fabric, &claim->path->dgid);

    return (to || claim->path_given) &&
           holds_in(history, claim, to, (struct window){IBWAY_NEVER, IBWAY_NEVER});
}

bool history_source_held(const struct history *history, const struct claim *claim,
                         uint64_t since_ns)
{
    const struct ibway_path *path = claim->path;

    return membership_in(history, claim->from, &path->sgid, path->slid, path->pkey,
                         (struct window){since_ns, IBWAY_NEVER});
}

uint64_t history_last_true(const struct history *history, const struct claim *claim,
                           uint64_t slack_ns)
{
    const struct fabric_port *to = history_port_of(history, &claim->path->dgid);
    uint64_t last_ns = IBWAY_NEVER;

    if (!to && !claim->path_given)
        return last_ns;

    /* It can only have stopped being true when one of these began an era. */
    GArray *pasts[] = {history->ports[claim->from->index], to ? history->ports[to->index] : NULL,
                       owner_eras(history, claim->target)};

    for (size_t p = 0; p < G_N_ELEMENTS(pasts); p++) {
        for (unsigned i = 1; pasts[p] && i < pasts[p]->len; i++) {
            struct window window = {era_start(pasts[p], i), era_start(pasts[p], i) + slack_ns};

            if ((last_ns == IBWAY_NEVER || window.to_ns > last_ns) &&
                holds_in(history, claim, to, window))
                last_ns = window.to_ns;
        }
    }
    return last_ns;
}
