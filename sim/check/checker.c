/* What the checkers have seen: how disturbed the fabric is, and who can reach whom. */
#include "sim/check/checker.h"

/* Backoffs and remembered failures last 5 s and 3 s at most, and one can follow the other. */
#define AFTER_LOSS_NS (15 * IBWAY_SECOND)
#define AFTER_CHANGE_NS (4 * IBWAY_SECOND)
/* For a packet or a port's event to arrive, with no delay added. */
#define LATENCY_SLACK_NS IBWAY_MS

/* Called before each statement, so it notes the impairments that have held until now. */
void checker_note_impairments(struct checker *checker)
{
    const struct fabric_impairments *impairments = fabric_impairments(checker->fabric);

    checker->packet_delay_ns = MAX(checker->packet_delay_ns, impairments->delay.max_ns);
    checker->event_delay_ns = MAX(checker->event_delay_ns, impairments->event_delay.max_ns);
    if (impairments->delay.max_ns || impairments->loss_ppm ||
        fabric_sa_stats(checker->fabric)->down ||
        fabric_sa_costs(checker->fabric)->query_ns > SLOW_SA_NS)
        mark_now(checker, &checker->loss);
}

uint64_t checker_slack_ns(const struct checker *checker)
{
    return LATENCY_SLACK_NS + 2 * checker->packet_delay_ns + checker->event_delay_ns +
           checker->paused_ns;
}

bool checker_change_was_alone(const struct checker *checker)
{
    uint64_t margin_ns = AFTER_LOSS_NS + checker_slack_ns(checker);

    return checker->fault_ns >
               checker->previous_fault_ns + AFTER_CHANGE_NS + checker_slack_ns(checker) &&
           !marked_since(&checker->loss, checker->fault_ns, margin_ns) &&
           !marked_since(&checker->unsent, checker->fault_ns, margin_ns);
}

bool checker_has_sa(const struct fabric_port *port)
{
    return port->active && !port->ethernet && !port->cut_off &&
           fabric_port_pkey(port, IBWAY_PKEY_DEFAULT);
}

bool checker_fabric_is_calm(const struct checker *checker, const struct request *request)
{
    uint64_t in_flight_ns = 2 * checker->packet_delay_ns + checker->event_delay_ns;

    return !marked_since(&checker->loss, request->issued_ns, AFTER_LOSS_NS + 2 * in_flight_ns) &&
           !marked_since(&checker->change, request->issued_ns, AFTER_CHANGE_NS + in_flight_ns) &&
           fabric_sa_backlog_ns(checker->fabric) < SLOW_SA_NS;
}

bool checker_is_calm(const struct checker *checker, const struct request *request)
{
    return checker_fabric_is_calm(checker, request) &&
           !marked_since(&checker->unsent, request->issued_ns, AFTER_LOSS_NS);
}

static const struct ibway_resolver_options *options_on(const struct checker *checker,
                                                       const struct fabric_port *port)
{
    return &watched(checker, port->host)->given->resolver;
}

static bool is_live(const struct checker *checker, const struct fabric_port *port)
{
    if (!port || !port->host || !checker_has_sa(port) || !watched(checker, port->host)->resolver)
        return false;

    const struct ibway_resolver_options *options = options_on(checker, port);

    return port->mtu_code >= options->min_mtu_code &&
           ibway_rate_mbps(port->rate_code) >= ibway_rate_mbps((uint8_t)options->min_rate_code);
}

bool checker_can_talk(const struct checker *checker, const struct fabric_port *from,
                      const struct fabric_port *to, uint16_t pkey)
{
    struct ibway_path path;

    return is_live(checker, from) && is_live(checker, to) && fabric_reachable(from, to) &&
           options_on(checker, from)->min_rate_code == options_on(checker, to)->min_rate_code &&
           options_on(checker, from)->min_mtu_code == options_on(checker, to)->min_mtu_code &&
           (fabric_port_pkey(from, pkey) | fabric_port_pkey(to, pkey)) & IBWAY_PKEY_FULL &&
           fabric_true_path(checker->fabric, from, to, &(struct path_question){pkey}, &path);
}

bool checker_could_announce(const struct checker *checker, const struct fabric_port *from,
                            const struct fabric_port *to, uint16_t pkey)
{
    return checker_change_was_alone(checker) && checker_can_talk(checker, to, from, pkey) &&
           !marked_since(&watched(checker, from->host)->crowded, checker->fault_ns, ANNOUNCED_NS);
}

static uint16_t partition_of(const struct fabric_port *port, const struct ibway_addr *addr)
{
    for (uint32_t i = 0; i < port->host->address_count; i++)
        if (ibway_addr_equal(&port->host->addresses[i].addr, addr))
            return port->host->addresses[i].pkey;
    return 0;
}

bool checker_answers_in(const struct fabric_port *to, const struct ibway_addr *target,
                        uint16_t pkey)
{
    return !ibway_addr_is_ip(target) || ibway_same_partition(partition_of(to, target), pkey);
}

void fail_answer(struct checker *checker, const struct request *request, const char *rule,
                 const char *format, ...)
{
    struct journal *journal = checker->journal;
    char target[IBWAY_ADDR_TEXT_SIZE], time[DURATION_TEXT_SIZE];
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *what = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    journal_fail(journal, request_statement(journal, request)->line, rule,
                 "%s's answer for %s, at %s, %s",
                 fabric_host(journal->fabric, request->source)->name,
                 request_target_text(journal, request, target),
                 duration_text(checker_now(checker), time), what);
}
