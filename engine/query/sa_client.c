/* Queueing requests to the SA for its credits, sending them, and matching their responses. */
#include "engine/query/sa_client.h"

#include "engine/query/sa_patience.h"

#include <string.h>

void sa_client_init(struct sa_client *sa, struct local_port *port)
{
    *sa = (struct sa_client){.port = port, .answered_ns = IBWAY_NEVER};
}

/* Lookups do without these, and some SAs drop them, so their silence says nothing of the SA. */
static bool is_optional(const struct query *query)
{
    return query->key.kind == QUERY_LINK || query->key.kind == QUERY_SWITCH ||
           query->key.kind == QUERY_TABLE || query->key.kind == QUERY_QOS;
}

/* A resend goes first, as if it had kept its credit, so that a slow SA slows the host down. */
void sa_client_enqueue(struct sa_client *sa, struct query *query)
{
    if (query_is_for_path(query))
        query_enqueue(query, &sa->paths, query->tries ? IBWAY_PLACE_FIRST : IBWAY_PLACE_LAST);
    else
        query_enqueue(query, &sa->urgent, IBWAY_PLACE_LAST);
}

void sa_client_restart(struct sa_client *sa)
{
    attempt_drop_all(sa->port->context, &sa->credits);
    sa->port->sa_away = sa->sparing = sa->cannot_send = false;
    sa->port->fabric_ports = 0;
}

void sa_client_ask_again(struct sa_client *sa, struct local_endpoint *ep)
{
    /* Newest first, since each resend goes to the head of the queue. */
    GList *queries = g_list_reverse(query_list_all(ep));

    for (GList *link = queries; link; link = link->next) {
        struct query *query = link->data;

        if (query_is_for_path(query) && query->tries) {
            sa_client_enqueue(sa, query);
            query->tries = 0;
        } else if (!query_is_for_path(query) && query->key.kind != QUERY_ADDRESS &&
                   query->key.kind != QUERY_JOIN) {
            query_end(query);
        }
    }
    g_list_free(queries);
}

static uint16_t sa_pkey_index(const struct ibway_port_info *info)
{
    uint16_t limited = 0;

    for (size_t i = info->pkey_count; i-- > 0;) {
        if (info->pkeys[i] == (IBWAY_PKEY_DEFAULT | IBWAY_PKEY_FULL))
            return (uint16_t)i;
        if (info->pkeys[i] == IBWAY_PKEY_DEFAULT)
            limited = (uint16_t)i;
    }
    return limited;
}

static uint16_t attribute_of(const struct query *query)
{
    switch (query->key.kind) {
    case QUERY_QOS:
        return IBWAY_SA_CLASS_PORT_INFO;
    case QUERY_JOIN:
        return IBWAY_SA_MEMBER;
    case QUERY_LINK:
        return IBWAY_SA_LINK;
    case QUERY_SWITCH:
        return IBWAY_SA_SWITCH_INFO;
    default:
        return IBWAY_SA_PATH;
    }
}

struct query *sa_client_next(const struct sa_client *sa)
{
    struct query *first = ibway_turns_first(sa->urgent.length ? &sa->urgent : &sa->paths);
    uint32_t depth = (uint32_t)sa->port->context->options.sa_depth;

    /* Two are the fewest with which a later answer can show that a packet is lost. */
    if (sa->sparing && !sa->urgent.length)
        depth = MIN(depth, MAX(depth / 2, 2));

    bool has_credit = sa->credits.held.length < depth;

    return has_credit && port_has_sa(sa->port) ? first : NULL;
}

static struct ibway_route route_to_sa(const struct local_port *port)
{
    struct ibway_route to = {.qpn = 1, .dlid = port->info.sm_lid, .sl = port->info.sm_sl};

    if (port->info.ethernet) {
        to.dgid = port->context->options.sa_gid;
        to.hop_limit = ROCE_HOP_LIMIT;
    } else if (port->info.requires_grh) {
        to.dgid = ibway_gid_make(ibway_gid_prefix(&port->info.gids[0]), IBWAY_SA_GUID);
    }
    return to;
}

void sa_client_send(struct sa_client *sa, struct query *query, const struct sa_request *request)
{
    struct local_port *port = sa->port;
    struct context *context = port->context;
    uint64_t first_ns = sa_patience_ns(sa), deadline_ns = port_deadline_ns(port);
    uint64_t wait_ns = sa_patience_backoff_ns(sa, query->tries);
    /* Nothing can overtake the holder of the only credit, to show that it has been dropped. */
    uint64_t hold_ns = is_optional(query) && context->options.sa_depth == 1
                           ? sa_patience_if_lost_ns(sa)
                           : first_ns;
    struct attempt *attempt =
        attempt_new(query, &sa->credits, query_is_for_path(query) ? wait_ns : hold_ns);
    struct ibway_sa_header header = {
        .method = request->method,
        .tid = (uint32_t)attempt->tid,
        .attribute = attribute_of(query),
        .components = request->components,
    };
    struct ibway_action *action = context_emit(context, IBWAY_ACTION_SEND_SA, port->id, 0);

    attempt->optional = is_optional(query);
    action->sa.to = route_to_sa(port);
    action->sa.pkey_index = sa_pkey_index(&port->info);
    action->sa.timeout_ns = MAX(deadline_ns, 2 * wait_ns);
    ibway_sa_header_encode(&header, action->sa.bytes);
    memcpy(action->sa.bytes + IBWAY_SA_HEADER_SIZE, request->record, sizeof(request->record));

    tally(query->ep, IBWAY_COUNTER_SA_REQUESTS);
    query->tries++;
    query_resend_after(query, query->key.kind == QUERY_TABLE ? deadline_ns : wait_ns);
}

bool sa_client_has_passed(const struct sa_client *sa, const struct query *query)
{
    return query->attempts && sa->newest_answered > query->attempts->tid;
}

bool sa_client_resend(struct sa_client *sa, struct query *query)
{
    uint64_t grace = query->attempts ? sa_patience_left_ns(sa, query->attempts) : 0;

    if (is_optional(query) && !sa_client_has_passed(sa, query) &&
        time_now(query->ep) - query->started_ns < port_deadline_ns(sa->port))
        grace = SA_FIRST_RESEND_NS;
    if (grace)
        query_resend_after(query, grace);
    else if (query_is_for_path(query) || query->key.kind == QUERY_JOIN)
        sa_client_enqueue(sa, query);
    else
        return false;
    return true;
}

struct query *sa_client_on_send_failed(struct sa_client *sa, const uint8_t *bytes, size_t size)
{
    struct ibway_sa_header header;
    struct attempt *attempt = ibway_sa_header_decode(&header, bytes, size)
                                  ? attempt_find(sa->port->context, (uint32_t)header.tid)
                                  : NULL;

    if (!attempt || attempt->credits != &sa->credits)
        return NULL;

    struct query *query = attempt->query;

    sa->cannot_send = true;
    attempt_release(sa->port->context, attempt);
    return query;
}

bool sa_client_receive(struct sa_client *sa, const uint8_t *bytes, size_t size,
                       struct sa_response *response)
{
    struct context *context = sa->port->context;
    struct ibway_sa_header header;

    if (!ibway_sa_header_decode(&header, bytes, size) || !(header.method & IBWAY_SA_RESPONSE)) {
        context->totals.counters[IBWAY_COUNTER_MALFORMED]++;
        return false;
    }

    struct attempt *attempt = attempt_find(context, (uint32_t)header.tid);

    if (!attempt || attempt->credits != &sa->credits) {
        context->totals.counters[IBWAY_COUNTER_UNMATCHED]++;
        return false;
    }

    struct query *query = attempt->query;

    *response = (struct sa_response){
        .query = query,
        .asked_ns = attempt->sent_ns,
        .status = header.status,
        .records = bytes + IBWAY_SA_HEADER_SIZE,
        .size = size - IBWAY_SA_HEADER_SIZE,
        .record_size = header.record_size,
    };
    if (query && attempt != query->attempts)
        probe(context, PROBE_SA_LATE_RESPONSE);
    sa->newest_answered = MAX(sa->newest_answered, attempt->tid);
    sa->sparing = false;
    sa_patience_on_answer(sa, attempt);
    attempt_release(context, attempt);
    if (!query || header.attribute == attribute_of(query))
        return query != NULL;
    tally(query->ep, IBWAY_COUNTER_MALFORMED);
    return false;
}
