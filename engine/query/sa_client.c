/* Credits and resends for requests to the SA. */
#include "engine/query/sa_client.h"

#include "engine/query/sa_costs.h"

#include <string.h>

#define FIRST_RESEND_NS (500 * IBWAY_MS)
#define MOST_DOUBLINGS 3U
#define LAST_RESEND_NS (FIRST_RESEND_NS << MOST_DOUBLINGS)
#define OVERTAKEN_NS (20 * IBWAY_MS)
/* An old jam says nothing of the SA now, and must not slow the resend of one lost packet. */
#define LATENCY_MEMORY_NS (10 * IBWAY_SECOND)

void sa_client_init(struct sa_client *sa, struct local_port *port)
{
    *sa = (struct sa_client){.port = port, .answered_ns = IBWAY_NEVER};
}

uint32_t sa_client_fabric_size(const struct sa_client *sa)
{
    int32_t given = sa->port->context->options.fabric_size;

    return given ? (uint32_t)given : sa->fabric_ports;
}

uint32_t sa_client_fabric_guess(const struct sa_client *sa)
{
    const struct ibway_port_info *info = &sa->port->info;
    uint32_t known = sa_client_fabric_size(sa);
    uint32_t top_lid = MAX(2U * info->lid, sa->port->highest_lid);

    return known ? known : MIN(top_lid, IBWAY_MAX_UNICAST_LID) >> info->lmc;
}

/*
 * How long the SA's queue is if every host has as much in it as we have, and a quarter more. A
 * resend before then would probably only lengthen it. One after half of the deadline would be too
 * late for a packet that was really lost.
 */
static uint64_t longest_queue_ns(const struct sa_client *sa)
{
    uint64_t queries = (uint64_t)sa_client_fabric_guess(sa) * MAX(sa->credits.held.length, 1);

    return MIN(queries * (SA_QUERY_NS + SA_QUERY_NS / 4), port_deadline_ns(sa->port) / 2);
}

/* How long a first packet is given before it is overdue. */
static uint64_t patience_ns(const struct sa_client *sa)
{
    bool recent = sa->answered_ns != IBWAY_NEVER && sa->port->context->now_ns - sa->answered_ns <
                                                        LATENCY_MEMORY_NS + 2 * sa->latency_ns;

    return MAX(FIRST_RESEND_NS, recent ? 2 * sa->latency_ns : 0);
}

static bool is_for_path(const struct query *query)
{
    return query->key.kind == QUERY_PATH || query->key.kind == QUERY_DIRECT;
}

/* Lookups do without these, and some SAs drop them, so their silence says nothing of the SA. */
static bool is_optional(const struct query *query)
{
    return query->key.kind == QUERY_LINK || query->key.kind == QUERY_SWITCH ||
           query->key.kind == QUERY_TABLE || query->key.kind == QUERY_QOS;
}

/* How long a packet that is probably lost keeps its credit. */
static uint64_t short_hold_ns(const struct sa_client *sa)
{
    return MAX(OVERTAKEN_NS, MIN(2 * sa->latency_ns, patience_ns(sa)));
}

/* A resend goes first, as if it had kept its credit, so that a slow SA slows the host down. */
void sa_client_enqueue(struct sa_client *sa, struct query *query)
{
    if (is_for_path(query))
        query_enqueue(query, &sa->paths, query->tries ? IBWAY_PLACE_FIRST : IBWAY_PLACE_LAST);
    else
        query_enqueue(query, &sa->urgent, IBWAY_PLACE_LAST);
}

void sa_client_restart(struct sa_client *sa)
{
    attempt_drop_all(sa->port->context, &sa->credits);
    sa->port->sa_away = sa->sparing = sa->cannot_send = false;
    sa->fabric_ports = 0;
}

void sa_client_ask_again(struct sa_client *sa, struct local_endpoint *ep)
{
    /* Newest first, since each resend goes to the head of the queue. */
    GList *queries = g_list_reverse(query_list_all(ep));

    for (GList *link = queries; link; link = link->next) {
        struct query *query = link->data;

        if (is_for_path(query) && query->tries) {
            sa_client_enqueue(sa, query);
            query->tries = 0;
        } else if (!is_for_path(query) && query->key.kind != QUERY_ADDRESS &&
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
    uint64_t first_ns = patience_ns(sa), deadline_ns = port_deadline_ns(port);
    uint64_t wait_ns =
        context_backoff_ns(context, first_ns, query->tries, MAX(first_ns, LAST_RESEND_NS));
    /* Nothing can overtake the holder of the only credit, to show that it has been dropped. */
    uint64_t hold_ns =
        is_optional(query) && context->options.sa_depth == 1 ? short_hold_ns(sa) : first_ns;
    struct attempt *attempt =
        attempt_new(query, &sa->credits, is_for_path(query) ? wait_ns : hold_ns);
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

/*
 * How much longer a packet is given, now that others have shown how slow the SA is. The answer to
 * one that was ahead of it shows that the queue is moving, and starts its wait afresh.
 */
static uint64_t grace_ns(const struct sa_client *sa, const struct attempt *attempt)
{
    uint64_t due_ns = attempt->sent_ns + patience_ns(sa);
    uint64_t now_ns = sa->port->context->now_ns;

    if (!attempt->overtaken && !attempt->released) {
        due_ns = MAX(due_ns, attempt->sent_ns + longest_queue_ns(sa));
        if (sa->answered_ns != IBWAY_NEVER)
            due_ns = MAX(due_ns, sa->answered_ns + FIRST_RESEND_NS);
    }
    return due_ns > now_ns ? due_ns - now_ns : 0;
}

bool sa_client_has_passed(const struct sa_client *sa, const struct query *query)
{
    return query->attempts && sa->newest_answered > query->attempts->tid;
}

bool sa_client_resend(struct sa_client *sa, struct query *query)
{
    uint64_t grace = query->attempts ? grace_ns(sa, query->attempts) : 0;

    if (is_optional(query) && !sa_client_has_passed(sa, query) &&
        time_now(query->ep) - query->started_ns < port_deadline_ns(sa->port))
        grace = FIRST_RESEND_NS;
    if (grace)
        query_resend_after(query, grace);
    else if (is_for_path(query) || query->key.kind == QUERY_JOIN)
        sa_client_enqueue(sa, query);
    else
        return false;
    return true;
}

/* Moves a packet's timeout, and with it its query's resend. */
static void postpone(struct sa_client *sa, struct attempt *attempt, uint64_t delay_ns)
{
    context_start_timer(sa->port->context, &attempt->timer, TIMER_SA_ATTEMPT, delay_ns);
    if (attempt->query && attempt->query->attempts == attempt && !attempt->query->turn.queue)
        query_resend_after(attempt->query, delay_ns);
}

static bool can_park(const struct attempt *attempt)
{
    return attempt->query && is_for_path(attempt->query) && !attempt->overtaken;
}

static void park(struct sa_client *sa, struct attempt *attempt)
{
    probe(sa->port->context, PROBE_SA_RESEND_PARKED);
    attempt->parked = true;
    postpone(sa, attempt, sa->next_resend_ns - sa->port->context->now_ns);
}

/*
 * An SA that answers nothing is more likely jammed than losing every packet, and copies would only
 * lengthen its queue. So one query is resent in each round, and the others are parked: they keep
 * their credits until the SA is heard from. False if this one must wait for the next round.
 */
static bool begin_round(struct sa_client *sa, const struct attempt *resent)
{
    uint64_t now_ns = sa->port->context->now_ns;

    if (!sa->port->sa_away)
        sa->silent_rounds = 0;
    if (sa->silent_rounds && now_ns < sa->next_resend_ns)
        return false;

    sa->silent_rounds = MIN(sa->silent_rounds + 1, MOST_DOUBLINGS);
    sa->next_resend_ns = now_ns + (FIRST_RESEND_NS << sa->silent_rounds);
    for (GList *link = sa->credits.held.head; link; link = link->next)
        if (link->data != resent && can_park(link->data))
            park(sa, link->data);
    return true;
}

static void unpark_all(struct sa_client *sa)
{
    for (GList *link = sa->credits.held.head; link; link = link->next)
        if (((struct attempt *)link->data)->parked)
            postpone(sa, link->data, 0);
    sa->silent_rounds = 0;
}

/*
 * The SA works through its queue nearly in order, so what it has passed over is lost, and is no
 * load on it. Such a packet gives its credit back early, though its resend keeps its time.
 */
static void note_overtaken(struct sa_client *sa, const struct attempt *answered)
{
    uint64_t wait_ns = short_hold_ns(sa);

    for (GList *link = answered->released ? NULL : answered->link.prev; link; link = link->prev) {
        struct attempt *attempt = link->data;

        if (attempt->overtaken)
            break;
        attempt->overtaken = true;
        context_start_timer(sa->port->context, &attempt->timer, TIMER_SA_ATTEMPT, wait_ns);
    }
}

bool sa_client_on_overdue(struct sa_client *sa, struct attempt *attempt)
{
    struct local_port *port = sa->port;
    bool silent = !attempt->overtaken; /* once its grace, which any answer renews, is over */
    uint64_t grace = silent ? grace_ns(sa, attempt) : 0;

    g_assert(!attempt->released);
    if (attempt->optional && (!grace || port->context->options.sa_depth == 1)) {
        attempt_release(port->context, attempt);
        return false;
    }
    if (grace) {
        context_start_timer(port->context, &attempt->timer, TIMER_SA_ATTEMPT, grace);
        return false;
    }

    bool repeated = attempt->parked || (attempt->query && attempt->query->tries > 1);

    sa->sparing = false;
    if (attempt->query && !attempt->parked)
        tally(attempt->query->ep, IBWAY_COUNTER_SA_TIMEOUTS);
    if (can_park(attempt) && !begin_round(sa, attempt)) {
        park(sa, attempt);
        return false;
    }
    attempt_release(port->context, attempt);

    /* One lost packet is not worth a line in the log. */
    if (silent && repeated && !sa->reported) {
        sa->reported = true;
        port_notice(port, IBWAY_NOTICE_SA_SILENT, 0, 0);
    }
    if (!silent || port->sa_away || !port->sa_queries)
        return false;
    port->sa_away = true;
    return true;
}

/* The estimate rises at once and falls slowly: resending too early adds to the jam. */
static void note_answer(struct sa_client *sa, uint64_t sent_ns)
{
    uint64_t now_ns = sa->port->context->now_ns, sample_ns = now_ns - sent_ns;

    sa->latency_ns = MAX(sample_ns, sa->latency_ns - sa->latency_ns / 4 + sample_ns / 4);
    sa->answered_ns = now_ns;
    sa->cannot_send = false;
    if (sa->silent_rounds)
        unpark_all(sa);
    if (sa->reported)
        port_notice(sa->port, IBWAY_NOTICE_SA_BACK, 0, 0);
    sa->port->sa_away = sa->reported = false;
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
    note_answer(sa, attempt->sent_ns);
    note_overtaken(sa, attempt);
    attempt_release(context, attempt);
    if (!query || header.attribute == attribute_of(query))
        return query != NULL;
    tally(query->ep, IBWAY_COUNTER_MALFORMED);
    return false;
}
