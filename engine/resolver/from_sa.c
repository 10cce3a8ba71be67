/* Taking the SA's answers into the cache, and waking the lookups that waited for them. */
#include "engine/resolver/from_sa.h"

#include "engine/query/path.h"
#include "engine/resolver/derive.h"
#include "engine/resolver/wake.h"

static struct sa_request request_of(const struct query *query)
{
    switch ((enum query_kind)query->key.kind) {
    case QUERY_PATH:
    case QUERY_DIRECT:
        return path_request(query);
    case QUERY_JOIN:
        return groups_request(&endpoint_of(query)->groups, query);
    case QUERY_LINK:
    case QUERY_SWITCH:
        return fabric_size_request(query);
    case QUERY_TABLE:
        return table_request(query);
    case QUERY_QOS:
        return qos_request();
    case QUERY_ADDRESS:
        break;
    }
    g_assert_not_reached();
}

void send_to_sa(struct sa_client *sa)
{
    for (struct query *query; (query = sa_client_next(sa));) {
        struct sa_request request = request_of(query);

        sa_client_send(sa, query, &request);
    }
}

static void on_no_path(struct query *query, uint64_t asked_ns)
{
    struct local_endpoint *ep = query->ep;
    struct peer *peer = cache_peer_named(&ep->cache, &query->key.addr);
    const struct path_key *key = &query->key.path;

    if (peer && peer->heard_ns > asked_ns) {
        wake_to_resume(query);
        return;
    }

    struct cached_path *cached = peer ? cache_path(&ep->cache, peer, key) : NULL;
    struct question failure = question_of(FAILED_PATH, &query->key.addr, key);

    if (cached)
        cached->origin = IBWAY_ORIGIN_NONE;
    if (peer && path_key_is_plain(key))
        learn_absent(&ep->cache, peer, time_now(ep));
    negative_cache_add(&endpoint_of(query)->failures, &failure, time_now(ep));
    wake_to_fail(query, IBWAY_CAUSE_SA_NO_PATH, IBWAY_NO_DATA);
}

static void on_path_found(struct query *query, const struct ibway_path *path, uint64_t asked_ns)
{
    struct endpoint *ep = endpoint_of(query);
    bool by_lid = query->key.addr.type == IBWAY_ADDR_LID;
    struct path_news news = {path, query->key.path, asked_ns, IBWAY_ORIGIN_SA, by_lid, true};

    audit_on_answer(ep, &news.key, path, asked_ns);
    /* Where paths are derived, a table would be of no use. */
    if (!learn_path(&ep->local.cache, &news) || !derive_on_answer(ep, &news.key, path, asked_ns))
        table_on_path(&ep->table, query);
    wake_to_resume(query);
}

static void on_path(const struct sa_response *response)
{
    struct query *query = response->query;
    struct path_completion done = path_complete(response);
    bool direct = query->key.kind == QUERY_DIRECT;

    if (done.outcome == PATH_REFUSED) {
        wake_to_fail(query, IBWAY_CAUSE_SA_REFUSED, done.status);
    } else if (done.outcome == PATH_NONE && direct) {
        wake_to_fail(query, IBWAY_CAUSE_SA_NO_PATH, IBWAY_NO_DATA);
    } else if (done.outcome == PATH_NONE) {
        on_no_path(query, response->asked_ns);
    } else if (done.outcome == PATH_FOUND && direct) {
        learn_contradiction(&query->ep->cache, &done.path, response->asked_ns);
        wake_to_answer(query, &done.path);
    } else if (done.outcome == PATH_FOUND) {
        on_path_found(query, &done.path, response->asked_ns);
    }
}

/* Counts, up to two, the GIDs at each LID. It counts none in a table that may have been cut short.
 */
static uint8_t *count_gids(const struct sa_response *response)
{
    uint8_t *counts = g_new0(uint8_t, UINT16_MAX + 1);
    struct ibway_path path;

    for (size_t offset = 0;
         response->size > IBWAY_SA_SEGMENT_SIZE && table_next_path(response, &offset, &path);)
        counts[path.dlid] = path.hop_limit ? 2 : MIN(counts[path.dlid] + 1, 2);
    return counts;
}

static void on_table(struct endpoint *ep, const struct sa_response *response)
{
    uint8_t *gids_at = count_gids(response);
    struct ibway_path path;

    for (size_t offset = 0; table_next_path(response, &offset, &path);) {
        struct ibway_addr dgid = ibway_addr_of_gid(&path.dgid), dlid = ibway_addr_of_lid(path.dlid);
        bool names_lid = gids_at[path.dlid] == 1;
        struct query *by_gid = query_find(&ep->local, QUERY_PATH, &dgid, NULL);
        struct query *by_lid = names_lid ? query_find(&ep->local, QUERY_PATH, &dlid, NULL) : NULL;
        struct path_news news = {&path,
                                 {0},
                                 response->asked_ns,
                                 IBWAY_ORIGIN_TABLE,
                                 names_lid,
                                 .wanted = by_gid || by_lid};

        audit_on_answer(ep, &news.key, &path, news.asked_ns);
        if (!learn_path(&ep->local.cache, &news))
            continue;
        if (by_gid)
            wake_to_resume(by_gid);
        if (by_lid)
            wake_to_resume(by_lid);
    }
    g_free(gids_at);
    table_end(&ep->table, response->query, response);
}

void on_sa_response(struct sa_client *sa, const uint8_t *bytes, size_t size)
{
    struct sa_response response;

    if (!sa_client_receive(sa, bytes, size, &response))
        return;

    struct endpoint *ep = endpoint_of(response.query);

    switch ((enum query_kind)response.query->key.kind) {
    case QUERY_PATH:
    case QUERY_DIRECT:
        on_path(&response);
        break;
    case QUERY_JOIN:
        if (groups_complete(&ep->groups, &response))
            endpoint_on_joined(ep);
        break;
    case QUERY_LINK:
    case QUERY_SWITCH:
        fabric_size_end(&ep->port->fabric_size, response.query, &response);
        break;
    case QUERY_TABLE:
        on_table(ep, &response);
        break;
    case QUERY_QOS:
        qos_end(&ep->port->qos, response.query, &response);
        break;
    case QUERY_ADDRESS:
        g_assert_not_reached();
    }
}

void on_sa_query_timer(struct query *query)
{
    struct endpoint *ep = endpoint_of(query);

    if (sa_client_resend(&ep->port->sa, query))
        return;
    if (query->key.kind == QUERY_TABLE)
        table_end(&ep->table, query, NULL);
    else if (query->key.kind == QUERY_LINK || query->key.kind == QUERY_SWITCH)
        fabric_size_end(&ep->port->fabric_size, query, NULL);
    else if (query->key.kind == QUERY_QOS)
        qos_end(&ep->port->qos, query, NULL);
    else
        query_end(query);
}
