/* Talking to the SA: credits, resends paced by its latency, and noticing when it is away. */
#include "engine/resolver/state.h"

#include <string.h>

#define FIRST_RESEND_NS (500 * IBWAY_MS)
#define MOST_DOUBLINGS 3U
#define LAST_RESEND_NS (FIRST_RESEND_NS << MOST_DOUBLINGS)
#define OVERTAKEN_NS (20 * IBWAY_MS)
/* An old jam says nothing of the SA now, and must not slow the resend of one lost packet. */
#define LATENCY_MEMORY_NS (10 * IBWAY_SECOND)

static uint64_t patience_ns(const struct port *port)
{
    const struct sa_link *sa = &port->sa;
    bool recent = sa->answered_ns != IBWAY_NEVER &&
                  port->resolver->now_ns - sa->answered_ns < LATENCY_MEMORY_NS + 2 * sa->latency_ns;

    return MAX(FIRST_RESEND_NS, recent ? 2 * sa->latency_ns : 0);
}

static bool is_for_path(const struct query *query)
{
    return query->key.kind == QUERY_PATH || query->key.kind == QUERY_DIRECT;
}

/* A resend goes first, as if it had kept its credit: that is what slows a host down. */
void sa_enqueue(struct query *query)
{
    struct sa_link *sa = &query->ep->port->sa;

    if (is_for_path(query))
        query_enqueue(query, &sa->paths, query->tries > 0);
    else
        query_enqueue(query, &sa->urgent, false);
}

/* Drops the answers to all that was asked so far, and asks again what is still wanted. */
void sa_restart(struct port *port)
{
    attempt_drop_all(port, NULL);
    port->sa.away = false;
    port->sa.fabric_size = 0;
    port->sa.next_sizing_ns = 0;

    for (unsigned i = 0; i < port->endpoints->len; i++) {
        struct endpoint *ep = endpoint_at(port, i);
        /* Newest first, since each resend goes to the head of the queue. */
        GList *queries = g_list_reverse(query_sort(g_hash_table_get_keys(ep->queries)));

        for (GList *link = queries; link; link = link->next) {
            struct query *query = link->data;

            if (is_for_path(query) && query->tries) {
                sa_enqueue(query);
                query->tries = 0;
            } else if (!is_for_path(query) && query->key.kind != QUERY_ADDRESS &&
                       query->key.kind != QUERY_JOIN) {
                query_end(query);
            }
        }
        g_list_free(queries);
        bulk_release(ep);
    }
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

static void send_query(struct query *query)
{
    struct endpoint *ep = query->ep;
    struct port *port = ep->port;
    struct ibway_resolver *resolver = port->resolver;
    uint64_t first_ns = patience_ns(port), deadline_ns = port_deadline_ns(port);
    uint64_t wait_ns =
        resolver_backoff_ns(resolver, first_ns, query->tries, MAX(first_ns, LAST_RESEND_NS));
    struct attempt *attempt = attempt_new(query, is_for_path(query) ? wait_ns : first_ns);
    struct ibway_sa_header header = {
        .method = IBWAY_SA_GET, .tid = (uint32_t)attempt->tid, .attribute = attribute_of(query)};
    struct ibway_action *action = resolver_emit(resolver, IBWAY_ACTION_SEND_SA, port->id, 0);
    uint8_t *record = action->sa.bytes + IBWAY_SA_HEADER_SIZE;

    action->sa.to =
        (struct ibway_route){.qpn = 1, .dlid = port->info.sm_lid, .sl = port->info.sm_sl};
    if (port->info.ethernet) {
        action->sa.to.dgid = resolver->options.sa_gid;
        action->sa.to.hop_limit = ROCE_HOP_LIMIT;
    }
    action->sa.pkey_index = sa_pkey_index(&port->info);
    action->sa.timeout_ns = MAX(deadline_ns, 2 * wait_ns);
    memset(record, 0, IBWAY_SA_SEGMENT_SIZE);
    if (is_for_path(query))
        route_ask(query, &header, record);
    else if (query->key.kind == QUERY_JOIN)
        group_ask(query, &header, record);
    else
        bulk_ask(query, &header, record);
    ibway_sa_header_encode(&header, action->sa.bytes);

    tally(ep, IBWAY_COUNTER_SA_REQUESTS);
    query->tries++;
    query_dequeue(query);
    resolver_start_timer(resolver, &query->timer, TIMER_RESEND,
                         query->key.kind == QUERY_TABLE ? deadline_ns : wait_ns);
}

void sa_send(struct port *port)
{
    struct sa_link *sa = &port->sa;

    while (sa->in_flight.length < (uint32_t)port->resolver->options.sa_depth && port_has_sa(port) &&
           (sa->urgent.length || sa->paths.length)) {
        struct query *query = g_queue_peek_head(sa->urgent.length ? &sa->urgent : &sa->paths);

        if (!bulk_holds(query))
            send_query(query);
    }
}

/*
 * How much longer a packet deserves, now that others have shown how slow the SA is. The answer to
 * one that was ahead of it shows that the queue is moving, and starts its wait afresh.
 */
static uint64_t grace_ns(const struct attempt *attempt)
{
    const struct port *port = attempt->port;
    uint64_t due_ns = attempt->sent_ns + patience_ns(port);
    uint64_t now_ns = port->resolver->now_ns;

    if (!attempt->overtaken && !attempt->released && port->sa.answered_ns != IBWAY_NEVER)
        due_ns = MAX(due_ns, port->sa.answered_ns + FIRST_RESEND_NS);
    return due_ns > now_ns ? due_ns - now_ns : 0;
}

void sa_on_timer(struct query *query)
{
    uint64_t grace = query->attempts ? grace_ns(query->attempts) : 0;

    if (grace)
        resolver_start_timer(query->ep->resolver, &query->timer, TIMER_RESEND, grace);
    else if (is_for_path(query) || query->key.kind == QUERY_JOIN)
        sa_enqueue(query);
    else
        bulk_give_up(query);
}

/* Moves a packet's timeout, and with it its query's resend. */
static void postpone(struct attempt *attempt, uint64_t delay_ns)
{
    struct ibway_resolver *resolver = attempt->port->resolver;

    resolver_start_timer(resolver, &attempt->timer, TIMER_CREDIT, delay_ns);
    if (attempt->query && attempt->query->attempts == attempt && !attempt->query->queue)
        resolver_start_timer(resolver, &attempt->query->timer, TIMER_RESEND, delay_ns);
}

static bool can_park(const struct attempt *attempt)
{
    return attempt->query && is_for_path(attempt->query) && !attempt->overtaken;
}

static void park(struct attempt *attempt)
{
    struct ibway_resolver *resolver = attempt->port->resolver;

    probe(resolver, PROBE_SA_RESEND_PARKED);
    attempt->parked = true;
    postpone(attempt, attempt->port->sa.next_resend_ns - resolver->now_ns);
}

/*
 * An SA that answers nothing is more likely jammed than losing every packet, and copies would only
 * lengthen its queue. So one query is resent in each round, and the others keep their credits and
 * await news. False if this one must wait for the next round.
 */
static bool begin_round(const struct attempt *resent)
{
    struct sa_link *sa = &resent->port->sa;
    uint64_t now_ns = resent->port->resolver->now_ns;

    if (!sa->away)
        sa->silent_rounds = 0;
    if (sa->silent_rounds && now_ns < sa->next_resend_ns)
        return false;

    sa->silent_rounds = MIN(sa->silent_rounds + 1, MOST_DOUBLINGS);
    sa->next_resend_ns = now_ns + (FIRST_RESEND_NS << sa->silent_rounds);
    for (GList *link = sa->in_flight.head; link; link = link->next)
        if (link->data != resent && can_park(link->data))
            park(link->data);
    return true;
}

static void unpark_all(struct sa_link *sa)
{
    for (GList *link = sa->in_flight.head; link; link = link->next)
        if (((struct attempt *)link->data)->parked)
            postpone(link->data, 0);
    sa->silent_rounds = 0;
}

/*
 * The SA works through its queue nearly in order, so what it has passed over is lost, and is no
 * load on it. Such a packet gives its credit back early, though its resend keeps its time.
 */
static void note_overtaken(const struct attempt *answered)
{
    struct port *port = answered->port;
    uint64_t wait_ns = MAX(OVERTAKEN_NS, 2 * port->sa.latency_ns);

    for (GList *link = answered->released ? NULL : answered->link.prev; link; link = link->prev) {
        struct attempt *attempt = link->data;

        if (attempt->overtaken)
            break;
        attempt->overtaken = true;
        resolver_start_timer(port->resolver, &attempt->timer, TIMER_CREDIT, wait_ns);
    }
}

void sa_on_overdue(struct attempt *attempt)
{
    struct port *port = attempt->port;
    struct sa_link *sa = &port->sa;
    bool silent = !attempt->overtaken; /* once its grace, which any answer renews, is over */
    uint64_t grace = silent ? grace_ns(attempt) : 0;

    if (grace) {
        resolver_start_timer(port->resolver, &attempt->timer, TIMER_CREDIT, grace);
        return;
    }

    bool repeated = attempt->parked || (attempt->query && attempt->query->tries > 1);

    if (attempt->query && !attempt->parked)
        tally(attempt->query->ep, IBWAY_COUNTER_SA_TIMEOUTS);
    if (can_park(attempt) && !begin_round(attempt)) {
        park(attempt);
        return;
    }
    attempt_release(attempt);

    /* One lost packet is not worth a line in the log. */
    if (silent && repeated && !sa->reported) {
        sa->reported = true;
        resolver_notice(port, IBWAY_NOTICE_SA_SILENT, 0, 0);
    }
    if (silent && !sa->away && sa->queries) {
        sa->away = true;
        for (unsigned i = 0; i < port->endpoints->len; i++)
            lookup_on_sa_away(endpoint_at(port, i));
    }
}

/* The estimate rises at once and falls slowly: resending too early adds to the jam. */
static void note_answer(struct port *port, uint64_t sent_ns)
{
    struct sa_link *sa = &port->sa;
    uint64_t sample_ns = port->resolver->now_ns - sent_ns;

    sa->latency_ns = MAX(sample_ns, sa->latency_ns - sa->latency_ns / 4 + sample_ns / 4);
    sa->answered_ns = port->resolver->now_ns;
    if (sa->silent_rounds)
        unpark_all(sa);
    if (sa->reported)
        resolver_notice(port, IBWAY_NOTICE_SA_BACK, 0, 0);
    sa->away = sa->reported = false;
}

void sa_on_response(struct port *port, const uint8_t *bytes, size_t size)
{
    struct ibway_resolver *resolver = port->resolver;
    struct ibway_sa_header header;

    if (!ibway_sa_header_decode(&header, bytes, size) || !(header.method & IBWAY_SA_RESPONSE)) {
        resolver->counters[IBWAY_COUNTER_MALFORMED]++;
        return;
    }

    struct attempt *attempt = attempt_find(resolver, (uint32_t)header.tid);

    if (!attempt || attempt->port != port || attempt->ep) {
        resolver->counters[IBWAY_COUNTER_UNMATCHED]++;
        return;
    }

    struct query *query = attempt->query;
    uint64_t sent_ns = attempt->sent_ns;

    if (query && attempt != query->attempts)
        probe(resolver, PROBE_SA_LATE_RESPONSE);
    note_answer(port, sent_ns);
    note_overtaken(attempt);
    attempt_release(attempt);
    if (!query)
        return;

    bytes += IBWAY_SA_HEADER_SIZE;
    size -= IBWAY_SA_HEADER_SIZE;
    if (header.attribute != attribute_of(query))
        tally(query->ep, IBWAY_COUNTER_MALFORMED);
    else if (is_for_path(query))
        route_on_response(query, sent_ns, header.status, bytes, size);
    else if (query->key.kind == QUERY_JOIN)
        group_on_response(query, header.status, bytes, size);
    else
        bulk_on_response(query, sent_ns, &header, bytes, size);
}
