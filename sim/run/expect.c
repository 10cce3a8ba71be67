/* The `expect` lines. A false one gives its line, what it expected, and what it found. */
#include "sim/run/expect.h"

#include "sim/record/requests.h"
#include "sim/run/lazy.h"

#include <inttypes.h>

static bool has_outcome(const struct request *request, enum outcome expected)
{
    bool ok = request->outcome == OUTCOME_OK;

    switch (expected) {
    case OUTCOME_OK:
        return ok && !request->stale;
    case OUTCOME_FAILED:
        return !ok && request->outcome != OUTCOME_PENDING;
    case OUTCOME_UNVERIFIED:
        return ok && request->unverified;
    case OUTCOME_VERIFIED:
        return ok && !request->unverified && !request->stale;
    case OUTCOME_STALE:
        return ok && request->stale;
    default:
        return request->outcome == expected;
    }
}

static uint64_t latency_so_far(const struct run *run, const struct request *request)
{
    return request->outcome == OUTCOME_PENDING ? fabric_now(run->fabric) - request->issued_ns
                                               : request->latency_ns;
}

/* Such as "node1 -> node2: timeout after 9.072s (no host answered for the address)". */
static char *describe(const struct run *run, const struct request *request)
{
    char target[IBWAY_ADDR_TEXT_SIZE], time[DURATION_TEXT_SIZE];
    GString *text = g_string_new(NULL);

    g_string_printf(
        text, "%s -> %s: %s%s%s after %s", fabric_host(run->fabric, request->source)->name,
        request_target_text(&run->journal, request, target), outcome_words[request->outcome],
        request->stale ? " but stale" : "", request->unverified ? ", unverified," : "",
        duration_text(latency_so_far(run, request), time));
    if (request->cause)
        g_string_append_printf(text, " (%s)", ibway_cause_info(request->cause)->reason);
    return g_string_free(text, FALSE);
}

static void expect_outcome(struct run *run, const struct statement *statement)
{
    const struct workload *workload = &run->journal.labels[statement->label];
    const struct request *first = NULL;
    uint64_t matching = 0;

    for (uint64_t i = 0; i < workload->count; i++) {
        const struct request *request = &workload->requests[i];

        if (has_outcome(request, statement->outcome.expected) &&
            latency_so_far(run, request) <= statement->outcome.within_ns)
            matching++;
        else if (!first)
            first = request;
    }
    if (!first || matching * FABRIC_CERTAIN >= workload->count * statement->outcome.at_least_ppm)
        return;

    char time[DURATION_TEXT_SIZE];
    bool bounded = statement->outcome.within_ns != IBWAY_NEVER;
    g_autofree char *actual = describe(run, first);

    journal_fail(
        &run->journal, statement->line, "expect",
        "expected '%s' to be %s%s%s, but got %s; %" PRIu64 " of %" PRIu64 " requests differ",
        run->scenario->labels[statement->label].name, outcome_words[statement->outcome.expected],
        bounded ? " within " : "", bounded ? duration_text(statement->outcome.within_ns, time) : "",
        actual, workload->count - matching, workload->count);
}

static void expect_path(struct run *run, const struct statement *statement)
{
    const struct workload *workload = &run->journal.labels[statement->label];

    for (uint64_t i = 0; i < workload->count; i++) {
        const struct request *request = &workload->requests[i];

        for (unsigned key = 0; key < PATH_KEY_COUNT; key++) {
            if (!(statement->path.given & 1U << key) ||
                (request->outcome == OUTCOME_OK &&
                 request->path[key] == statement->path.values[key]))
                continue;

            g_autofree char *actual = describe(run, request);

            journal_fail(&run->journal, statement->line, "expect",
                         key == PATH_PKEY ? "expected %s=%#x, but got %s=%#x from %s"
                                          : "expected %s=%u, but got %s=%u from %s",
                         path_key_words[key], statement->path.values[key], path_key_words[key],
                         request->path[key], actual);
            return;
        }
    }
}

static void expect_state(struct daemon *daemon, const struct statement *statement)
{
    struct run *run = daemon->run;
    const struct fabric_host *target =
        fabric_host(run->fabric, host_set_at(&statement->targets.hosts, 0));
    struct ibway_lookup lookup = {.target = fabric_birth_address(target, IBWAY_ADDR_NAME)};
    enum ibway_state state = IBWAY_STATE_INIT;

    if (daemon->resolver) {
        lazy_catch_up(run->lazy, daemon, &lookup.target);
        state = ibway_resolver_state(daemon->resolver, daemon_now(daemon), &lookup);
    }
    if (state != statement->state)
        journal_fail(&run->journal, statement->line, "expect",
                     "expected %s to have %s in %s, but got %s", daemon->host->name, target->name,
                     ibway_state_name(statement->state), ibway_state_name(state));
}

static void expect_count(struct run *run, const struct statement *statement, const char *whose,
                         const char *name, uint64_t actual)
{
    if (!comparison_holds(statement->counter.comparison, actual, statement->counter.value))
        journal_fail(&run->journal, statement->line, "expect",
                     "expected %s%s%s %s %" PRIu64 ", but got %" PRIu64, whose, *whose ? "'s " : "",
                     name, comparison_words[statement->counter.comparison],
                     statement->counter.value, actual);
}

static void expect_host_counter(struct daemon *daemon, const struct statement *statement)
{
    struct ibway_resolver_status status = {0};

    if (daemon->resolver)
        ibway_resolver_status(daemon->resolver, &status);
    expect_count(daemon->run, statement, daemon->host->name,
                 ibway_counter_info(statement->counter.which)->name,
                 status.counters ? status.counters[statement->counter.which] : 0);
}

/* Host numbers past the last are left out of a list, which can leave nothing to check. */
static const char *nothing_to_check(const struct run *run, const struct statement *statement)
{
    if (statement->type == STATEMENT_EXPECT_OUTCOME || statement->type == STATEMENT_EXPECT_PATH)
        return run->journal.labels[statement->label].count ? NULL : "its label has no request";
    if (statement->type == STATEMENT_EXPECT_COUNTER || statement->hosts.count)
        return NULL;
    return "it names no host of this fabric";
}

void run_expect(struct run *run, const struct statement *statement)
{
    const char *emptiness = nothing_to_check(run, statement);

    if (emptiness) {
        journal_fail(&run->journal, statement->line, "expect",
                     "this expectation checks nothing: %s", emptiness);
    } else if (statement->type == STATEMENT_EXPECT_OUTCOME) {
        expect_outcome(run, statement);
    } else if (statement->type == STATEMENT_EXPECT_PATH) {
        expect_path(run, statement);
    } else if (statement->type == STATEMENT_EXPECT_COUNTER) {
        expect_count(run, statement, "", run_counter_words[statement->counter.which],
                     run_counter_value(run->fabric, statement->counter.which));
    } else {
        for (uint32_t i = 0; i < statement->hosts.count; i++)
            (statement->type == STATEMENT_EXPECT_STATE ? expect_state : expect_host_counter)(
                &run->daemons[host_set_at(&statement->hosts, i)], statement);
    }
}
