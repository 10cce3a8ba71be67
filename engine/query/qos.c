/* The client for the SA's ClassPortInfo. */
#include "engine/query/qos.h"

#include "engine/base/bytes.h"

#define SOONEST_NS (400 * IBWAY_MS)
#define LATEST_NS (30 * IBWAY_SECOND)
#define SILENT_PAUSE_NS IBWAY_SECOND
#define LAST_RETRY_NS (10 * IBWAY_MINUTE)

void qos_forget(struct qos_client *qos)
{
    qos->was_off |= qos_is_off(qos);
    qos->known = false;
    qos->tries = 0;
}

static bool is_needed(const struct qos_client *qos)
{
    const struct ibway_resolver_options *options = &qos->sa->port->context->options;

    return !qos->known && options->qos_service_ids.automatic &&
           options->route_prot != IBWAY_ROUTE_ACM;
}

/*
 * A new SM prompts every host at once. Each asks within as many milliseconds as its LID, which
 * takes about a tenth of the SA's time on a fabric of any size, and is soon done on a small one.
 */
void qos_plan(struct qos_client *qos)
{
    const struct local_port *port = qos->sa->port;
    struct context *context = port->context;
    uint64_t spread_ns = CLAMP(port->info.lid * IBWAY_MS, SOONEST_NS, LATEST_NS);

    if (!port->info.active || !port_has_sa(port) || (!is_needed(qos) && !qos->sa->reported)) {
        ibway_timers_stop(&context->timers, &qos->timer);
        return;
    }

    uint64_t delay_ns =
        qos->sa->reported ? SILENT_PAUSE_NS + ibway_random_below(&context->random, spread_ns)
        : qos->tries      ? context_backoff_ns(context, spread_ns, qos->tries - 1, LAST_RETRY_NS)
                          : ibway_random_below(&context->random, spread_ns);

    context_start_timer(context, &qos->timer, TIMER_QOS, delay_ns);
}

void qos_ask(struct qos_client *qos, struct local_endpoint *ep)
{
    if (query_find(ep, QUERY_QOS, NULL, NULL))
        return;
    /* Any other query shows as well whether a silent SA is back. */
    if (qos->sa->reported && qos->sa->port->sa_queries && !is_needed(qos)) {
        qos_plan(qos);
        return;
    }
    qos->tries += !qos->sa->reported;
    sa_client_enqueue(qos->sa, query_new(ep, sizeof(struct query), QUERY_QOS, NULL, NULL));
}

struct sa_request qos_request(void)
{
    return (struct sa_request){IBWAY_SA_GET};
}

void qos_end(struct qos_client *qos, struct query *query, const struct sa_response *response)
{
    query_end(query);
    if (response && !response->status &&
        response->size >= IBWAY_CLASS_PORT_INFO_MASK2_AT + sizeof(uint32_t)) {
        qos->known = true;
        qos->was_off = false;
        qos->on = ibway_get32(response->records + IBWAY_CLASS_PORT_INFO_MASK2_AT) &
                  IBWAY_CLASS_PORT_INFO_QOS;
    }
    qos_plan(qos);
}

bool qos_heeds(const struct qos_client *qos, uint64_t service_id)
{
    const struct ibway_service_ranges *set = &qos->sa->port->context->options.qos_service_ids;

    for (uint32_t i = 0; i < set->count; i++)
        if (service_id >= set->ranges[i].low && service_id <= set->ranges[i].high)
            return true;
    return set->automatic && !qos_is_off(qos);
}
