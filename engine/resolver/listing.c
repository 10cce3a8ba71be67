/* Listing the cache: each slice of it is copied and sorted alone, and the copies are merged. */
#include "engine/resolver/facts.h"
#include "engine/resolver/inspect.h"
#include "engine/resolver/port.h"
#include "engine/resolver/resolver.h"

#include <string.h>

struct row {
    uint32_t endpoint; /* its place among all endpoints */
    struct path_key key;
    struct ibway_entry entry;
};

struct ibway_listing {
    struct ibway_addr target;     /* IBWAY_ADDR_NONE for all */
    struct ibway_hash_key secret; /* on which the slices depend */
    uint32_t slices, copied;
    GTree *pieces; /* its keys are arrays of rows, each with its first row last, in their order */
};

/* One slice of one endpoint's cache, as it is being copied. */
struct copy {
    struct endpoint *ep;
    uint32_t place;
    const struct ibway_addr *target; /* NULL for all */
    const struct peer *only;         /* the peer that the target names */
    uint64_t now_ns;
    GArray *rows;
};

static struct ibway_entry *add_entry(const struct copy *copy, const struct ibway_addr *addr,
                                     const struct path_key *key, const struct peer *peer,
                                     const struct binding *binding)
{
    struct endpoint *ep = copy->ep;
    struct waiter waiter = waiter_make(ep, FOR_CLIENT, addr);
    uint64_t now_ns = copy->now_ns;
    struct view view;

    if (key)
        waiter.key = *key;

    struct ibway_entry entry = {
        .port = ep->local.port->id,
        .pkey = ep->local.pkey,
        .addr = *addr,
        .state = view_state(&view, &waiter, now_ns),
    };

    if (peer) {
        uint64_t confirmed_ns = binding ? binding->heard_ns : peer_confirmed_ns(peer);

        entry.origin = binding ? binding->origin : peer->path.origin;
        if (!binding && !entry.origin && peer->qpn)
            entry.origin = IBWAY_ORIGIN_PEER;
        entry.age_ns = confirmed_ns ? now_ns - MIN(confirmed_ns, now_ns) : 0;
        entry.qpn = peer->qpn;
    }
    if (view.found.peer && view.found.path) {
        path_unpack(&ep->local.cache, view.found.peer, &view.found.key, view.found.path,
                    &entry.path);
        entry.origin = key ? view.found.path->origin : entry.origin;
        entry.path_age_ns = now_ns - MIN(view.found.path->fetched_ns, now_ns);
    } else if (view.found.peer) {
        entry.path.dgid = view.found.peer->gid;
        entry.path.dlid = view.found.peer->lid;
    }

    struct row row = {copy->place, waiter.key, entry};

    g_array_append_val(copy->rows, row);
    return &g_array_index(copy->rows, struct row, copy->rows->len - 1).entry;
}

static bool is_listed(const struct copy *copy, const struct peer *peer)
{
    return !copy->target || peer == copy->only;
}

static void add_binding(void *binding_entry, void *data)
{
    const struct copy *copy = data;
    const struct binding *binding = binding_entry;

    if (!is_listed(copy, binding->peer) || !binding->origin || binding->peer->removed ||
        (binding->origin == IBWAY_ORIGIN_PRELOAD &&
         !binding_holds(&copy->ep->local.cache, binding)))
        return;

    struct ibway_addr addr = binding_addr(binding);

    add_entry(copy, &addr, NULL, binding->peer, binding);
}

static void add_peer(void *peer, void *copy)
{
    if (!is_listed(copy, peer))
        return;

    struct ibway_addr addr = ibway_addr_of_gid(&((const struct peer *)peer)->gid);

    add_entry(copy, &addr, NULL, peer, NULL);
}

/* A destination that is being asked for, and of which nothing is known yet. */
static void add_question(void *query, void *data)
{
    const struct copy *copy = data;
    const struct question *asked = query;

    if ((query_is_plain_path(query) || asked->kind == QUERY_ADDRESS) &&
        (!copy->target || ibway_addr_equal(copy->target, &asked->addr)) &&
        !cache_peer_named(&copy->ep->local.cache, &asked->addr))
        add_entry(copy, &asked->addr, NULL, NULL, NULL);
}

/* A path for a service, a class or another of our LIDs or GIDs has an entry of its own. */
static void add_keyed_path(void *data, const struct peer *peer, const struct path_key *key)
{
    const struct copy *copy = data;

    if (!is_listed(copy, peer) || key->source_index >= copy->ep->local.port->info.gid_count)
        return;

    struct ibway_addr addr = key->target_bits ? ibway_addr_of_lid(peer->lid + key->target_bits)
                                              : ibway_addr_of_gid(&peer->gid);
    struct ibway_entry *entry = add_entry(copy, &addr, key, peer, NULL);

    entry->path.service_id = key->service_id;
    entry->path.qos_class = key->qos_class;
    entry->asked_traffic_class = key->traffic_class;
}

static void add_slice(const struct ibway_listing *listing, const struct ibway_set *set, GFunc add,
                      struct copy *copy)
{
    g_autoptr(GPtrArray) entries = ibway_set_slice(set, listing->slices, listing->copied);

    g_ptr_array_foreach(entries, add, copy);
}

static void add_endpoint(const struct ibway_listing *listing, struct copy copy)
{
    const struct local_endpoint *ep = &copy.ep->local;
    struct ibway_addr target = addr_on_subnet(&ep->port->info, &listing->target);

    if (target.type != IBWAY_ADDR_NONE) {
        copy.target = &target;
        copy.only = cache_peer_named(&ep->cache, &target);
    }
    add_slice(listing, &ep->queries.set, add_question, &copy);
    if (copy.target && !copy.only)
        return;
    add_slice(listing, &ep->cache.bindings, add_binding, &copy);
    add_slice(listing, &ep->cache.peers, add_peer, &copy);
    cache_visit_keyed_paths(&ep->cache, listing->slices, listing->copied, add_keyed_path, &copy);
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static uint64_t class_of(const struct path_key *key)
{
    return (uint64_t)key->qos_class << 32 | (uint64_t)key->traffic_class << 24 |
           (uint64_t)key->source_index << 8 | key->source_bits;
}

static int compare_rows(const struct row *a, const struct row *b)
{
    const struct ibway_addr *first = &a->entry.addr, *second = &b->entry.addr;
    int order = COMPARE(a->endpoint, b->endpoint);

    if (!order)
        order = COMPARE(first->type, second->type);
    if (!order)
        order = memcmp(first->bytes, second->bytes, sizeof(first->bytes));
    if (!order)
        order = COMPARE(a->key.service_id, b->key.service_id);
    return order ? order : COMPARE(class_of(&a->key), class_of(&b->key));
}

static int compare_in_reverse(gconstpointer first, gconstpointer second)
{
    return compare_rows(second, first);
}

static const struct row *first_row(const GArray *rows)
{
    return &g_array_index(rows, struct row, rows->len - 1);
}

static int compare_pieces(gconstpointer first, gconstpointer second, void *unused G_GNUC_UNUSED)
{
    int order = compare_rows(first_row(first), first_row(second));

    /* A destination may be in one piece as a question, and in a later one as a peer. */
    return order ? order : COMPARE((uintptr_t)first, (uintptr_t)second);
}

static uint32_t count_records(const struct ibway_resolver *resolver)
{
    uint32_t count = 0;

    for (unsigned p = 0; p < resolver->ports->len; p++) {
        const struct port *port = port_at(resolver->ports, p);

        for (unsigned e = 0; e < port->endpoints->len; e++) {
            const struct local_endpoint *ep = &endpoint_at(port, e)->local;

            count += ep->cache.bindings.size + ep->cache.peers.size + ep->cache.keyed_paths.size +
                     ep->queries.set.size;
        }
    }
    return count;
}

static GTree *no_pieces(void)
{
    return g_tree_new_full(compare_pieces, NULL, (GDestroyNotify)g_array_unref, NULL);
}

struct ibway_listing *ibway_listing_new(const struct ibway_addr *target)
{
    struct ibway_listing *listing = g_new0(struct ibway_listing, 1);

    if (target)
        listing->target = *target;
    listing->pieces = no_pieces();
    return listing;
}

void ibway_listing_free(struct ibway_listing *listing)
{
    g_tree_unref(listing->pieces);
    g_free(listing);
}

static void keep_piece(struct ibway_listing *listing, GArray *rows)
{
    if (rows->len)
        g_tree_insert(listing->pieces, g_array_ref(rows), NULL);
}

static void start(struct ibway_listing *listing, const struct ibway_resolver *resolver)
{
    g_tree_unref(listing->pieces);
    listing->pieces = no_pieces();
    listing->secret = resolver->context.secret;
    listing->slices = ibway_set_slices(count_records(resolver));
    listing->copied = 0;
}

bool ibway_listing_gather(struct ibway_listing *listing, const struct ibway_resolver *resolver,
                          uint64_t now_ns)
{
    if (listing->slices && listing->copied == listing->slices)
        return false;
    /* A daemon that starts to record moves to a new resolver, whose slices are others. */
    if (!listing->slices ||
        memcmp(&listing->secret, &resolver->context.secret, sizeof(listing->secret)) != 0)
        start(listing, resolver);

    g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(struct row));

    for (unsigned p = 0, place = 0; p < resolver->ports->len; p++) {
        const struct port *port = port_at(resolver->ports, p);

        for (unsigned e = 0; e < port->endpoints->len; e++)
            add_endpoint(listing, (struct copy){endpoint_at(port, e), place++, .now_ns = now_ns,
                                                .rows = rows});
    }
    listing->copied++;
    g_array_sort(rows, compare_in_reverse);
    keep_piece(listing, rows);
    return true;
}

bool ibway_listing_next(struct ibway_listing *listing, struct ibway_entry *entry)
{
    GTreeNode *first = g_tree_node_first(listing->pieces);

    if (!first)
        return false;

    g_autoptr(GArray) rows = g_tree_node_key(first);

    g_tree_steal(listing->pieces, rows);
    *entry = first_row(rows)->entry;
    g_array_set_size(rows, rows->len - 1);
    keep_piece(listing, rows);
    return true;
}
