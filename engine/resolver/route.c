/* Asking the SA for one path. */
#include "engine/resolver/state.h"

struct query *route_query(struct endpoint *ep, const struct ibway_addr *addr,
                          const struct path_key *key)
{
    struct query *query = query_find(ep, QUERY_PATH, addr, key);

    if (query)
        return query;
    query = query_new(ep, QUERY_PATH, addr, key);
    sa_enqueue(query);
    if (path_key_is_plain(key))
        bulk_on_miss(ep);
    return query;
}

/* It is shared with nobody, so its key is only a number that no other has. */
struct query *route_direct_query(struct endpoint *ep, const struct ibway_path *question)
{
    struct path_key key = {.service_id = ++ep->resolver->last_tid};
    struct query *query = query_new(ep, QUERY_DIRECT, NULL, &key);

    query->direct = g_memdup2(question, sizeof(*question));
    sa_enqueue(query);
    return query;
}

/* An answer on its way may describe the peer as it was. */
void route_on_peer_changed(struct endpoint *ep, const struct peer *peer)
{
    if (!ep->port->sa.queries)
        return;

    struct ibway_addr gid = ibway_addr_of_gid(&peer->gid);
    GList *attempts = g_hash_table_get_values(ep->resolver->attempts), *affected = NULL;

    for (GList *link = attempts; link; link = link->next) {
        struct query *query = ((struct attempt *)link->data)->query;

        if (query && query->attempts == link->data && query->ep == ep &&
            query->key.kind == QUERY_PATH && ibway_addr_equal(&query->key.addr, &gid))
            affected = g_list_prepend(affected, query);
    }
    affected = g_list_reverse(query_sort(affected));
    for (GList *link = affected; link; link = link->next) {
        probe(ep->resolver, PROBE_PEER_CHANGED_IN_FLIGHT);
        query_disown_attempts(link->data);
        sa_enqueue(link->data);
    }
    g_list_free(affected);
    g_list_free(attempts);
}

static struct ibway_path question_of(const struct query *query)
{
    const struct ibway_port_info *port = &query->ep->port->info;
    const struct query_key *key = &query->key;
    struct ibway_path path = {
        .service_id = key->path.service_id,
        .sgid = port->gids[0],
        .slid = key->path.source_bits ? port->lid | key->path.source_bits : 0,
        .traffic_class = key->path.traffic_class,
        .pkey = query->ep->pkey,
        .qos_class = key->path.qos_class,
    };

    if (key->addr.type == IBWAY_ADDR_LID)
        path.dlid = ibway_addr_lid(&key->addr);
    else
        path.dgid = ibway_addr_gid(&key->addr);
    return path;
}

void route_ask(const struct query *query, struct ibway_sa_header *header, uint8_t *record)
{
    struct ibway_path path = query->key.kind == QUERY_DIRECT ? *query->direct : question_of(query);

    if (!query->tries)
        tally(query->ep, IBWAY_COUNTER_ROUTE_QUERIES);
    header->components = ibway_path_components(&path);
    ibway_path_encode(&path, record);
}

/* If not, the SM has given us a new LID, and the event that says so is on its way. */
bool route_is_from_here(const struct endpoint *ep, const struct ibway_path *path)
{
    if (ep->port->info.ethernet || port_has_lid(ep->port, path->slid))
        return true;
    probe(ep->resolver, PROBE_SA_AHEAD_OF_PORT);
    return false;
}

static void on_no_path(struct query *query, uint64_t asked_ns)
{
    struct endpoint *ep = query->ep;
    struct peer *peer = cache_peer_named(&ep->cache, &query->key.addr);
    const struct path_key *key = &query->key.path;

    if (peer && peer->heard_ns > asked_ns) {
        lookup_resume_all(query);
        return;
    }

    struct cached_path *cached = peer ? cache_path(&ep->cache, peer, key) : NULL;

    if (cached)
        cached->origin = IBWAY_ORIGIN_NONE;
    if (peer && path_key_is_plain(key))
        learn_absent(ep, peer);
    setback_record(ep, &query->key);
    lookup_fail_all(query, IBWAY_CAUSE_SA_NO_PATH, IBWAY_NO_DATA);
}

static void on_refusal(struct query *query, uint64_t asked_ns, uint16_t status)
{
    /* A busy SA is asked again when the query's timer fires. */
    if ((status & IBWAY_SA_BUSY) || status == IBWAY_SA_NO_RESOURCES)
        return;
    if (status == IBWAY_SA_NO_RECORDS && query->key.kind == QUERY_PATH)
        on_no_path(query, asked_ns);
    else if (status == IBWAY_SA_NO_RECORDS)
        lookup_fail_all(query, IBWAY_CAUSE_SA_NO_PATH, IBWAY_NO_DATA);
    else /* as from ibacm, the client gets the high byte */
        lookup_fail_all(query, IBWAY_CAUSE_SA_REFUSED, status >> 8 ? status >> 8 : IBWAY_INVALID);
}

static bool answers(const struct query *query, const struct ibway_path *path)
{
    struct ibway_addr dgid = ibway_addr_of_gid(&path->dgid), dlid = ibway_addr_of_lid(path->dlid);

    return route_has_destination(query->ep, path) &&
           (ibway_addr_equal(&query->key.addr, &dgid) || ibway_addr_equal(&query->key.addr, &dlid));
}

bool route_has_destination(const struct endpoint *ep, const struct ibway_path *path)
{
    return !ibway_gid_is_zero(&path->dgid) &&
           (ep->port->info.ethernet || (path->dlid && path->dlid <= IBWAY_MAX_UNICAST_LID));
}

void route_on_response(struct query *query, uint64_t asked_ns, uint16_t status,
                       const uint8_t *record, size_t size)
{
    struct endpoint *ep = query->ep;
    struct ibway_path path = {0};

    if (status) {
        on_refusal(query, asked_ns, status);
        return;
    }
    if (size >= IBWAY_PATH_SIZE)
        ibway_path_decode(&path, record);

    if (query->key.kind == QUERY_DIRECT && size >= IBWAY_PATH_SIZE) {
        lookup_answer_all(query, &path);
    } else if (!answers(query, &path)) {
        tally(ep, IBWAY_COUNTER_MALFORMED);
    } else if (route_is_from_here(ep, &path)) {
        learn_path(ep, &path, &query->key.path, asked_ns, IBWAY_ORIGIN_SA, true);
        lookup_resume_all(query);
    }
}
