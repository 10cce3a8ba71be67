/* The main loop of a run: statements in order, with the fabric's events between them. */
#include "sim/run/run.h"

#include "sim/check/check.h"
#include "sim/connect/connect.h"
#include "sim/input.h"
#include "sim/report/report.h"
#include "sim/run/connections.h"
#include "sim/run/direct.h"
#include "sim/run/expect.h"
#include "sim/run/lazy.h"
#include "sim/run/neighbours.h"
#include "sim/run/preload.h"
#include "sim/run/queue_pairs.h"
#include "sim/run/size.h"
#include "sim/run/trace.h"
#include "sim/run/workload.h"

#include <inttypes.h>

/* One event can be a multicast to every host, so progress is checked after few. */
enum { EVENTS_BETWEEN_UPDATES = 256 };

struct run *run_new(const struct scenario *scenario)
{
    struct run *run = g_new0(struct run, 1);

    run->scenario = scenario;
    run->fabric = scenario_build(scenario);
    run->daemons = g_new0(struct daemon, fabric_host_count(run->fabric));
    run->on_answer = workload_on_answer;
    run->probes = g_new0(uint64_t, ibway_resolver_probe_count() + ibway_cm_probe_count());
    journal_init(&run->journal, scenario, run->fabric);
    for (uint32_t i = 0; i < fabric_host_count(run->fabric); i++)
        daemon_init(&run->daemons[i], run, fabric_host(run->fabric, i));
    run->checker = checker_new(&run->journal);
    run->lazy = run_is_lazy(scenario) ? lazy_new(run) : NULL;
    fabric_observe(run->fabric, neighbours_observe, run);
    run_open_connections(run);
    return run;
}

static void stop_daemons(struct run *run)
{
    for (uint32_t i = 0; i < fabric_host_count(run->fabric); i++)
        daemon_halt(&run->daemons[i]);
}

void run_free(struct run *run)
{
    run->journal.trace = NULL;
    stop_daemons(run);
    for (uint32_t i = 0; i < fabric_host_count(run->fabric); i++) {
        g_free(run->daemons[i].own_options);
        neighbours_free(&run->daemons[i]);
    }
    connections_free(run->connections);
    direct_free(run->direct);
    lazy_free(run->lazy);
    checker_free(run->checker);
    fabric_free(run->fabric);
    journal_clear(&run->journal);
    g_free(run->probes);
    g_free(run->daemons);
    g_free(run);
}

/* Only a run that takes long enough to wonder about shows anything. */
static void show_progress(const struct run *run)
{
    static gint64 next_us;
    gint64 now_us = g_get_monotonic_time();
    char time[DURATION_TEXT_SIZE];

    if (next_us && now_us >= next_us)
        fprintf(stderr, "\r\033[Kline %u, at %s: %" PRIu64 " events, %" PRIu64 " requests pending",
                run->journal.line, duration_text(fabric_now(run->fabric), time), run->events,
                run->journal.pending);
    if (now_us >= next_us)
        next_us = now_us + G_USEC_PER_SEC / 4;
}

static bool run_one(struct run *run, uint64_t until_ns)
{
    if (!fabric_run_one(run->fabric, until_ns))
        return false;
    if (++run->events % EVENTS_BETWEEN_UPDATES == 0 && run->show_progress)
        show_progress(run);
    return true;
}

static bool apply_to_daemon(struct daemon *daemon, const struct statement *statement,
                            GError **error)
{
    switch (statement->type) {
    case STATEMENT_DAEMON_STOP:
        daemon_halt(daemon);
        break;
    case STATEMENT_DAEMON_RESTART:
        if (statement->keeps_cache)
            return daemon_upgrade(daemon, error);
        daemon_halt(daemon);
        return daemon_launch(daemon, error);
    case STATEMENT_DAEMON_START:
        return daemon_launch(daemon, error);
    case STATEMENT_DAEMON_FLUSH:
        daemon_empty_cache(daemon);
        break;
    case STATEMENT_DAEMON_RELOAD:
        return daemon_reload(daemon, error);
    case STATEMENT_DAEMON_PAUSE:
        daemon_suspend(daemon, statement->duration_ns);
        break;
    case STATEMENT_SET:
        daemon_set_option(daemon, statement->set.option, statement->set.value);
        break;
    default:
        for (uint32_t i = 0; i < statement->targets.hosts.count; i++)
            daemon_inject(daemon, &daemon->run->daemons[host_set_at(&statement->targets.hosts, i)],
                          statement->inject.bytes, statement->inject.size);
    }
    return true;
}

static bool apply(struct run *run, const struct statement *statement, GError **error)
{
    run->journal.line = statement->line;
    journal_trace(&run->journal, NULL, "line %u: %s", statement->line, statement->text);
    if (run->report)
        report_statement(run->report, statement);
    check_statement(run->checker, statement);

    switch (statement->type) {
    case STATEMENT_FABRIC:
        return scenario_apply(run->fabric, statement, error);
    case STATEMENT_RESOLVE:
        workload_resolve(run, statement);
        return true;
    case STATEMENT_EXPECT_OUTCOME:
    case STATEMENT_EXPECT_PATH:
    case STATEMENT_EXPECT_STATE:
    case STATEMENT_EXPECT_COUNTER:
    case STATEMENT_EXPECT_HOST_COUNTER:
        run_expect(run, statement);
        return true;
    case STATEMENT_CONNECTION:
        return run_connection_statement(run, statement, error);
    case STATEMENT_HEADER:
        return input_fail(error, "this statement cannot be run");
    default:
        for (uint32_t i = 0; i < statement->hosts.count; i++)
            if (!apply_to_daemon(&run->daemons[host_set_at(&statement->hosts, i)], statement,
                                 error))
                return false;
        return true;
    }
}

static bool boot(struct run *run, GError **error)
{
    for (uint32_t i = 0; !run->direct && i < fabric_host_count(run->fabric); i++)
        if (!host_set_has(&run->scenario->stopped, i) && !daemon_launch(&run->daemons[i], error))
            return false;
    return true;
}

static bool play(struct run *run, GError **error)
{
    const struct scenario *scenario = run->scenario;

    for (size_t i = 0; i < scenario->statement_count; i++) {
        const struct statement *statement = &scenario->statements[i];

        /* Nothing happens between lines of one time, so those at 0 come before any packet. */
        if (statement->at_ns > fabric_now(run->fabric)) {
            while (run_one(run, statement->at_ns))
                ;
            fabric_set_time(run->fabric, statement->at_ns);
        }
        if (!apply(run, statement, error)) {
            g_prefix_error(error, "%s:%u: ", scenario->name, statement->line);
            return false;
        }
    }
    uint64_t connects_end_ns = run->connections ? fabric_now(run->fabric) + CONNECTION_LIMIT_NS : 0;

    while (run->journal.pending && run_one(run, (run->direct ? direct_last_deadline(run->direct)
                                                             : check_last_deadline(run->checker)) +
                                                    connects_end_ns))
        ;
    return true;
}

bool run_execute(struct run *run, GError **error)
{
    if (run->journal.trace)
        fabric_add_tap(run->fabric, run_trace_packet, run);

    bool valid = boot(run, error) && play(run, error);

    if (run->show_progress)
        fputs("\r\033[K", stderr);
    if (!valid)
        return false;

    FILE *trace = run->journal.trace;

    check_end(run->checker);
    journal_trace(&run->journal, NULL, "the run ends");
    run->journal.trace = NULL;
    stop_daemons(run);
    journal_digest(&run->journal, connections_digest(run->connections));
    connections_settle(run->connections);
    connections_add_probes(run->connections, run->probes + ibway_resolver_probe_count());
    run->journal.trace = trace;
    return true;
}
