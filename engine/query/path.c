/* The client for single PathRecords. */
#include "engine/query/path.h"

struct direct_query {
    struct query query;
    struct ibway_path fields;
};

struct query *path_query_new(struct sa_client *sa, struct local_endpoint *ep,
                             const struct ibway_addr *addr, const struct path_key *key)
{
    struct query *query = query_new(ep, sizeof(*query), QUERY_PATH, addr, key);

    g_assert(addr->type == IBWAY_ADDR_GID || addr->type == IBWAY_ADDR_LID);
    sa_client_enqueue(sa, query);
    return query;
}

/* Its key is only a number that no other query has. */
struct query *path_query_direct(struct sa_client *sa, struct local_endpoint *ep,
                                const struct ibway_path *fields)
{
    struct path_key key = {.service_id = ++ep->context->last_tid};
    struct query *query = query_new(ep, sizeof(struct direct_query), QUERY_DIRECT, NULL, &key);
    struct ibway_path *own = &((struct direct_query *)query)->fields;

    /* Without both ends, the SA would work through the paths of the whole fabric. */
    g_assert(fields->dlid || !ibway_gid_is_zero(&fields->dgid));
    *own = *fields;
    if (!own->slid && ibway_gid_is_zero(&own->sgid))
        own->sgid = ep->port->info.gids[0];
    sa_client_enqueue(sa, query);
    return query;
}

const struct ibway_path *path_query_direct_fields(const struct query *query)
{
    g_assert(query->key.kind == QUERY_DIRECT);
    return &((const struct direct_query *)query)->fields;
}

void path_on_peer_changed(struct sa_client *sa, struct local_endpoint *ep,
                          const struct ibway_gid *gid)
{
    if (!ep->port->sa_queries)
        return;

    struct ibway_addr addr = ibway_addr_of_gid(gid);
    GList *attempts = g_hash_table_get_values(ep->context->attempts), *affected = NULL;

    for (GList *link = attempts; link; link = link->next) {
        struct query *query = ((struct attempt *)link->data)->query;

        if (query && query->attempts == link->data && query->ep == ep &&
            query->key.kind == QUERY_PATH && ibway_addr_equal(&query->key.addr, &addr))
            affected = g_list_prepend(affected, query);
    }
    affected = g_list_reverse(query_sort(affected));
    for (GList *link = affected; link; link = link->next) {
        probe(ep->context, PROBE_PEER_CHANGED_IN_FLIGHT);
        attempt_disown_all(link->data);
        sa_client_enqueue(sa, link->data);
    }
    g_list_free(affected);
    g_list_free(attempts);
}

static struct ibway_path fields_of(const struct query *query)
{
    const struct ibway_port_info *port = &query->ep->port->info;
    const struct question *key = &query->key;

    if (key->kind == QUERY_DIRECT)
        return *path_query_direct_fields(query);

    struct ibway_path path = {
        .service_id = key->path.service_id,
        .sgid = port->gids[key->path.source_index < port->gid_count ? key->path.source_index : 0],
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

static void note_lid(struct local_port *port, uint16_t lid)
{
    port->highest_lid = MAX(port->highest_lid, lid);
}

struct sa_request path_request(const struct query *query)
{
    struct ibway_path fields = fields_of(query);
    struct sa_request request = {IBWAY_SA_GET, ibway_path_components(&fields)};
    const struct peer *peer = cache_peer_named(&query->ep->cache, &query->key.addr);

    if (peer)
        note_lid(query->ep->port, peer->lid);
    if (!query->tries)
        tally(query->ep, IBWAY_COUNTER_ROUTE_QUERIES);
    ibway_path_encode(&fields, request.record);
    return request;
}

static bool has_destination(const struct local_endpoint *ep, const struct ibway_path *path)
{
    return !ibway_gid_is_zero(&path->dgid) &&
           (ep->port->info.ethernet || (path->dlid && path->dlid <= IBWAY_MAX_UNICAST_LID));
}

bool path_is_usable(const struct local_endpoint *ep, const struct ibway_path *path)
{
    if (!has_destination(ep, path))
        return false;
    if (ep->port->info.ethernet || port_has_lid(ep->port, path->slid))
        return true;
    /* The SM has given us a new LID, and the event that says so is on its way. */
    probe(ep->context, PROBE_SA_AHEAD_OF_PORT);
    return false;
}

static bool answers(const struct query *query, const struct ibway_path *path)
{
    struct ibway_addr dgid = ibway_addr_of_gid(&path->dgid), dlid = ibway_addr_of_lid(path->dlid);

    return has_destination(query->ep, path) &&
           (ibway_addr_equal(&query->key.addr, &dgid) || ibway_addr_equal(&query->key.addr, &dlid));
}

static struct path_completion completion_of_status(uint16_t status)
{
    if ((status & IBWAY_SA_BUSY) || status == IBWAY_SA_NO_RESOURCES)
        return (struct path_completion){PATH_PENDING};
    if (status == IBWAY_SA_NO_RECORDS)
        return (struct path_completion){PATH_NONE};
    /* As from ibacm, the program gets the high byte. */
    return (struct path_completion){PATH_REFUSED, status >> 8 ? status >> 8 : IBWAY_INVALID};
}

struct path_completion path_complete(const struct sa_response *response)
{
    const struct query *query = response->query;
    struct path_completion completion = {PATH_PENDING};
    bool whole = response->size >= IBWAY_PATH_SIZE, direct = query->key.kind == QUERY_DIRECT;

    if (response->status)
        return completion_of_status(response->status);
    if (whole)
        ibway_path_decode(&completion.path, response->records);
    if (!whole || (!direct && !answers(query, &completion.path)))
        tally(query->ep, IBWAY_COUNTER_MALFORMED);
    else if (direct || path_is_usable(query->ep, &completion.path))
        completion.outcome = PATH_FOUND;
    if (completion.outcome == PATH_FOUND)
        note_lid(query->ep->port, completion.path.dlid);
    return completion;
}
