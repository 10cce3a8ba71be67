/* How long a packet to the SA is waited for, and which are resent when many are overdue. */
#include "engine/query/sa_patience.h"

#include "engine/query/sa_costs.h"

#define MOST_DOUBLINGS 3U
#define LAST_RESEND_NS (SA_FIRST_RESEND_NS << MOST_DOUBLINGS)
#define OVERTAKEN_NS (20 * IBWAY_MS)
/* An old jam says nothing of the SA now, and must not slow the resend of one lost packet. */
#define LATENCY_MEMORY_NS (10 * IBWAY_SECOND)

/*
 * How long the SA's queue is if every host has as much in it as we have, and a quarter more. A
 * resend before then would probably only lengthen it. One after half of the deadline would be too
 * late for a packet that was really lost.
 */
static uint64_t longest_queue_ns(const struct sa_client *sa)
{
    uint64_t queries = (uint64_t)port_fabric_guess(sa->port) * MAX(sa->credits.held.length, 1);

    return MIN(queries * (SA_QUERY_NS + SA_QUERY_NS / 4), port_deadline_ns(sa->port) / 2);
}

uint64_t sa_patience_ns(const struct sa_client *sa)
{
    bool recent = sa->answered_ns != IBWAY_NEVER && sa->port->context->now_ns - sa->answered_ns <
                                                        LATENCY_MEMORY_NS + 2 * sa->latency_ns;

    return MAX(SA_FIRST_RESEND_NS, recent ? 2 * sa->latency_ns : 0);
}

uint64_t sa_patience_backoff_ns(const struct sa_client *sa, uint32_t tries)
{
    uint64_t first_ns = sa_patience_ns(sa);

    return context_backoff_ns(sa->port->context, first_ns, tries, MAX(first_ns, LAST_RESEND_NS));
}

uint64_t sa_patience_if_lost_ns(const struct sa_client *sa)
{
    return MAX(OVERTAKEN_NS, MIN(2 * sa->latency_ns, sa_patience_ns(sa)));
}

uint64_t sa_patience_left_ns(const struct sa_client *sa, const struct attempt *attempt)
{
    uint64_t due_ns = attempt->sent_ns + sa_patience_ns(sa);
    uint64_t now_ns = sa->port->context->now_ns;

    if (!attempt->overtaken && !attempt->released) {
        due_ns = MAX(due_ns, attempt->sent_ns + longest_queue_ns(sa));
        if (sa->answered_ns != IBWAY_NEVER)
            due_ns = MAX(due_ns, sa->answered_ns + SA_FIRST_RESEND_NS);
    }
    return due_ns > now_ns ? due_ns - now_ns : 0;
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
    return attempt->query && query_is_for_path(attempt->query) && !attempt->overtaken;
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
    sa->next_resend_ns = now_ns + (SA_FIRST_RESEND_NS << sa->silent_rounds);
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
    uint64_t wait_ns = sa_patience_if_lost_ns(sa);

    for (GList *link = answered->released ? NULL : answered->link.prev; link; link = link->prev) {
        struct attempt *attempt = link->data;

        if (attempt->overtaken)
            break;
        attempt->overtaken = true;
        context_start_timer(sa->port->context, &attempt->timer, TIMER_SA_ATTEMPT, wait_ns);
    }
}

bool sa_patience_on_overdue(struct sa_client *sa, struct attempt *attempt)
{
    struct local_port *port = sa->port;
    bool silent = !attempt->overtaken; /* once its grace, which any answer renews, is over */
    uint64_t grace = silent ? sa_patience_left_ns(sa, attempt) : 0;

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
void sa_patience_on_answer(struct sa_client *sa, const struct attempt *attempt)
{
    uint64_t now_ns = sa->port->context->now_ns, sample_ns = now_ns - attempt->sent_ns;

    sa->latency_ns = MAX(sample_ns, sa->latency_ns - sa->latency_ns / 4 + sample_ns / 4);
    sa->answered_ns = now_ns;
    sa->cannot_send = false;
    if (sa->silent_rounds)
        unpark_all(sa);
    if (sa->reported)
        port_notice(sa->port, IBWAY_NOTICE_SA_BACK, 0, 0);
    sa->port->sa_away = sa->reported = false;
    note_overtaken(sa, attempt);
}
