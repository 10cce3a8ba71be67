/* Follows each daemon's life, and checks that one which stops holds nothing. */
#include "engine/wire/acm.h"
#include "sim/check/audits.h"
#include "sim/check/checker.h"
#include "sim/check/conflicts.h"
#include "sim/check/fields.h"
#include "sim/check/files.h"
#include "sim/check/news.h"
#include "sim/check/traffic.h"
#include "sim/check/turns.h"

#include <inttypes.h>

static void on_packet(void *data, const struct fabric_packet *packet G_GNUC_UNUSED,
                      enum fabric_fate fate, const struct fabric_port *at G_GNUC_UNUSED)
{
    struct checker *checker = data;

    if (fate == FABRIC_LOST || fate == FABRIC_DROP_NEXT || fate == FABRIC_OVERFLOW ||
        fate == FABRIC_SA_DOWN || fate == FABRIC_SA_OVERLOADED)
        mark_now(checker, &checker->loss);
}

static void on_change(void *data, const struct fabric_change *change)
{
    struct checker *checker = data;

    bool loses = change->type == FABRIC_CHANGE_SA_UP || change->type == FABRIC_CHANGE_CABLING;

    mark_now(checker, loses ? &checker->loss : &checker->change);
    conflicts_on_change(checker, change);
}

struct checker *checker_new(struct journal *journal)
{
    struct checker *checker = g_new0(struct checker, 1);
    struct ibway_options defaults;

    ibway_options_init(&defaults);
    checker->journal = journal;
    checker->fabric = journal->fabric;
    checker->history = history_new(journal->fabric);
    checker->past = past_new(journal->scenario, journal->fabric);
    checker->defaults = defaults.resolver;
    checker->hosts = g_new0(struct watched_host, fabric_host_count(journal->fabric));
    for (uint32_t i = 0; i < fabric_host_count(journal->fabric); i++) {
        const struct fabric_host *host = fabric_host(journal->fabric, i);

        checker->hosts[i] =
            (struct watched_host){host, .given = scenario_options(journal->scenario, i),
                                  .ports = g_new0(struct watched_port, host->port_count)};
    }
    fabric_add_tap(journal->fabric, on_packet, checker);
    fabric_observe(journal->fabric, on_change, checker);
    return checker;
}

static void forget_daemon(struct watched_host *daemon)
{
    for (uint32_t i = 0; i < daemon->host->port_count; i++) {
        struct watched_port *port = &daemon->ports[i];

        news_free(port->news);
        files_free(port->files);
        audits_free(port->audits);
        traffic_reset(port);
    }
    turns_free(daemon->turns);
    *daemon = (struct watched_host){daemon->host, .given = daemon->given, .ever_started = true,
                                    .ports = daemon->ports};
}

void checker_free(struct checker *checker)
{
    for (uint32_t i = 0; i < fabric_host_count(checker->fabric); i++)
        g_free(checker->hosts[i].ports);
    past_free(checker->past);
    history_free(checker->history);
    g_free(checker->hosts);
    g_free(checker);
}

void check_statement(struct checker *checker, const struct statement *statement)
{
    struct ibway_acm_message message;

    checker_note_impairments(checker);
    conflicts_check_reported(checker);
    past_note_statement(checker->past, statement);
    switch (statement->type) {
    case STATEMENT_DAEMON_PAUSE:
        checker->paused_ns += statement->duration_ns;
        checker->loss.after_ns =
            MAX(checker->loss.after_ns, checker_now(checker) + statement->duration_ns + 1);
        break;
    case STATEMENT_INJECT:
        checker->forged |=
            ibway_acm_decode(&message, statement->inject.bytes, statement->inject.size);
        break;
    case STATEMENT_FABRIC:
    case STATEMENT_SET:
    case STATEMENT_DAEMON_STOP:
    case STATEMENT_DAEMON_START:
    case STATEMENT_DAEMON_RESTART:
        mark_now(checker, &checker->change);
        checker->previous_fault_ns = checker->fault_ns;
        checker->fault_ns = checker_now(checker);
        checker->awaits_conflict = false;
        break;
    default:
        break;
    }
}

static uint64_t deadline_of(const struct ibway_resolver_options *options)
{
    return ((uint64_t)options->retries + 1) *
           ((uint64_t)options->timeout_ms * IBWAY_MS + ibway_timeout_ns(FABRIC_SUBNET_TIMEOUT));
}

static void take_options(const struct checker *checker, struct watched_host *host,
                         const struct ibway_resolver_options *options)
{
    uint64_t interval_ns = (uint64_t)options->verify_interval_s * IBWAY_SECOND;

    if (host->configured && host->options.route_prot == IBWAY_ROUTE_ACM)
        mark_now(checker, &host->used_groups);
    if (host->configured && host->options.route_prot == IBWAY_ROUTE_AUTO)
        mark_now(checker, &host->derived);
    if (host->configured && !host->options.qos_service_ids.automatic)
        mark_now(checker, &host->narrowed_qos);
    host->configured = true;
    host->options = *options;
    host->longest_deadline_ns = MAX(host->longest_deadline_ns, deadline_of(options));
    host->longest_interval_ns =
        MAX(host->longest_interval_ns, interval_ns ? interval_ns : IBWAY_NEVER);
}

void check_started(struct checker *checker, const struct fabric_host *host,
                   struct ibway_resolver *resolver)
{
    struct watched_host *daemon = watched(checker, host);

    daemon->resolver = resolver;
    daemon->ever_started = true;
    daemon->turns = turns_new(checker, daemon);
    for (uint32_t i = 0; i < host->port_count; i++)
        daemon->ports[i].news = news_new();
}

void check_options(struct checker *checker, const struct fabric_host *host,
                   const struct ibway_options *options)
{
    watched(checker, host)->given = options;
}

void check_stopping(struct checker *checker, const struct fabric_host *host)
{
    watched(checker, host)->stopping = true;
}

void check_step(struct checker *checker, const struct fabric_host *host,
                const struct ibway_event *event)
{
    struct watched_host *daemon = watched(checker, host);

    if (!daemon->configured || event->type == IBWAY_EVENT_OPTIONS)
        take_options(checker, daemon, &daemon->given->resolver);
    for (uint32_t i = 0; event->type == IBWAY_EVENT_FLUSH && i < host->port_count; i++)
        g_clear_pointer(&daemon->ports[i].audits, audits_free);
    if (event->port) {
        files_on_event(&daemon->ports[event->port - 1].files, event);
        news_on_event(daemon->ports[event->port - 1].news, checker_now(checker), event);
    }
    turns_on_event(daemon->turns, event);
    traffic_on_event(checker, daemon, event);
}

void check_action(struct checker *checker, const struct fabric_host *host,
                  const struct ibway_action *action)
{
    news_on_action(watched(checker, host)->ports[action->port - 1].news, checker_now(checker),
                   action);
    turns_on_action(watched(checker, host)->turns, action);
    traffic_on_action(checker, host, action);
    conflicts_on_action(checker, host, action);
}

void check_lookup(struct checker *checker, const struct fabric_host *host)
{
    struct watched_host *daemon = watched(checker, host);

    /* A paused daemon has yet to read new options. */
    daemon->longest_deadline_ns =
        MAX(daemon->longest_deadline_ns, deadline_of(&daemon->given->resolver));
    if (++daemon->pending >= (uint64_t)daemon->options.request_limit)
        mark_now(checker, &daemon->crowded);
    checker->last_deadline_ns =
        MAX(checker->last_deadline_ns, checker_now(checker) + daemon->longest_deadline_ns);
}

uint64_t check_last_deadline(const struct checker *checker)
{
    return checker->last_deadline_ns + checker->paused_ns;
}

static void check_nothing_held(struct checker *checker, struct watched_host *daemon)
{
    struct ibway_resolver_status status;
    const char *name = daemon->host->name;

    ibway_resolver_status(daemon->resolver, &status);
    if (daemon->pending || status.waiting)
        journal_fail(checker->journal, 0, "leak",
                     "%s keeps lookups waiting with all its ports down", name);
    if (ibway_resolver_deadline(daemon->resolver) != IBWAY_NEVER)
        journal_fail(checker->journal, 0, "leak", "%s keeps a timer with all its ports down", name);
    for (uint32_t i = 0; i < daemon->host->port_count; i++) {
        const GArray *qps = daemon->ports[i].qps;

        if (qps && qps->len)
            journal_fail(checker->journal, 0, "leak",
                         "%s keeps a queue pair on a port that is down", name);
    }
}

/* With nothing in flight, a credit that the resolver still counts as taken is lost. */
static void check_credits_are_back(struct checker *checker, struct watched_host *daemon)
{
    struct ibway_endpoint_status endpoint;
    struct ibway_port_status port;
    uint64_t taken = 0;

    for (size_t i = 0; ibway_resolver_port(daemon->resolver, i, &port); i++)
        taken += (uint64_t)port.sa_in_flight + port.sa_queued;
    for (size_t i = 0; ibway_resolver_endpoint(daemon->resolver, i, &endpoint); i++)
        taken += (uint64_t)endpoint.requests_in_flight + endpoint.requests_queued +
                 endpoint.responses_in_flight + endpoint.responses_queued;
    if (taken)
        journal_fail(checker->journal, 0, "credit", "%s has lost %" PRIu64 " credits",
                     daemon->host->name, taken);
}

void check_stopped(struct checker *checker, const struct fabric_host *host)
{
    struct watched_host *daemon = watched(checker, host);
    check_nothing_held(checker, daemon);
    check_credits_are_back(checker, daemon);
    forget_daemon(daemon);
}

void check_end(struct checker *checker)
{
    struct journal *journal = checker->journal;
    char target[IBWAY_ADDR_TEXT_SIZE];

    conflicts_check_reported(checker);
    for (uint32_t label = 0; journal->pending && label < journal->scenario->label_count; label++) {
        const struct workload *workload = &journal->labels[label];

        for (uint64_t i = 0; i < workload->count; i++) {
            const struct request *request = &workload->requests[i];

            if (request->outcome == OUTCOME_PENDING && request->issued)
                journal_fail(journal, workload->statement->line, "deadline",
                             "%s never answered the request for %s",
                             fabric_host(journal->fabric, request->source)->name,
                             request_target_text(journal, request, target));
        }
    }
}
