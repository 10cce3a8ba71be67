/* Judging a scenario's size before it runs: how to deliver its multicasts, and whether it fits. */
#include "sim/run/size.h"

#include "sim/connect/connect.h"
#include "sim/input.h"

#include <inttypes.h>

/* Delivering everything costs the square of this. */
enum { MOST_EAGER_PORTS = 256 };

/* Measured peaks, rounded up. */
enum {
    BYTES_A_PORT = 16 * 1024,
    BYTES_A_REQUEST = 400,
    BYTES_A_WAITING_REQUEST = 600,
    BYTES_A_CONNECT = 4500,
    BYTES_AN_OVERHEARD_PORT = 450,
    BYTES_A_TABLE_ENTRY = 150,
};

/*
 * A table costs the SA as much as single queries for about a ninth of the ports. A host that wants
 * that many paths may fetch one. From a third of that, up to one host in eight does so on a guess.
 */
enum { PORTS_A_QUERY = 10, FEWEST_PATHS_FOR_A_TABLE = 32, GUESSING_HOSTS_ONE_IN = 8 };

#define GIB (1024.0 * 1024 * 1024)

bool run_is_lazy(const struct scenario *scenario)
{
    return scenario->delivery == DELIVERY_LAZY ||
           (scenario->delivery == DELIVERY_AUTO &&
            scenario->topology->adapter_ports > MOST_EAGER_PORTS);
}

static uint64_t most_waiting(const struct scenario *scenario, const struct statement *statement)
{
    uint64_t requests = scenario->labels[statement->label].requests;
    uint64_t window = statement->resolve.window;

    return window ? MIN(requests, window * statement->hosts.count) : requests;
}

/* How many paths each host may want, over the whole scenario. Free the result. */
static uint64_t *count_wanted_paths(const struct scenario *scenario)
{
    uint64_t *wanted = g_new0(uint64_t, scenario->topology->host_count);

    for (size_t i = 0; i < scenario->statement_count; i++) {
        const struct statement *statement = &scenario->statements[i];

        if (statement->type != STATEMENT_RESOLVE && !connections_makes_requests(statement))
            continue;
        for (uint32_t j = 0; j < statement->hosts.count; j++)
            wanted[host_set_at(&statement->hosts, j)] += statement->targets.count;
    }
    return wanted;
}

static bool may_turn_tables_on(const struct scenario *scenario)
{
    for (size_t i = 0; i < scenario->statement_count; i++)
        if (scenario->statements[i].type == STATEMENT_SET &&
            g_ascii_strcasecmp(scenario->statements[i].set.option, "bulk_fetch") == 0)
            return true;
    return false;
}

/* A table brings a path to every port, and not only to those that were asked for. */
static uint64_t table_bytes(const struct scenario *scenario)
{
    const struct topology *topology = scenario->topology;
    uint64_t *wanted = count_wanted_paths(scenario);
    uint64_t ports = topology->adapter_ports + topology->switches->len, bytes = 0;
    bool may_turn_on = may_turn_tables_on(scenario);

    for (uint32_t i = 0; i < topology->host_count; i++) {
        const struct ibway_resolver_options *options = &scenario_options(scenario, i)->resolver;
        uint64_t believed = options->fabric_size ? (uint64_t)options->fabric_size : ports;
        uint64_t cost = believed / PORTS_A_QUERY;
        uint64_t table = MIN(ports, (uint64_t)options->cache_size) * BYTES_A_TABLE_ENTRY;

        if (!options->bulk_fetch && !may_turn_on)
            continue;
        if (wanted[i] >= cost && (options->fabric_size || wanted[i] >= FEWEST_PATHS_FOR_A_TABLE))
            bytes += table;
        else if (wanted[i] >= MAX(cost / 3, FEWEST_PATHS_FOR_A_TABLE))
            bytes += table / GUESSING_HOSTS_ONE_IN;
    }
    g_free(wanted);
    return bytes;
}

bool run_fits(const struct scenario *scenario, uint64_t max_bytes, GError **error)
{
    uint64_t ports = scenario->topology->adapter_ports, waiting = 0;
    uint64_t overheard = run_is_lazy(scenario) ? 0 : ports * ports * BYTES_AN_OVERHEARD_PORT;
    uint64_t connects = 0, tables = table_bytes(scenario);
    unsigned line = 1;

    for (size_t i = 0; i < scenario->statement_count; i++) {
        const struct statement *statement = &scenario->statements[i];

        if (statement->type == STATEMENT_RESOLVE && most_waiting(scenario, statement) > waiting) {
            waiting = most_waiting(scenario, statement);
            line = statement->line;
        } else if (connections_makes_requests(statement)) {
            connects += scenario->labels[statement->label].requests;
            line = statement->line;
        }
    }

    uint64_t asked = scenario->requests * BYTES_A_REQUEST + waiting * BYTES_A_WAITING_REQUEST +
                     connects * BYTES_A_CONNECT;
    uint64_t bytes = ports * BYTES_A_PORT + overheard + asked + tables;
    const char *advice = overheard > asked + tables ? "use 'delivery lazy'"
                         : tables > asked
                             ? "most is path tables, so ask from fewer hosts, or set bulk_fetch no"
                             : "ask for less, or add window=N";

    if (bytes <= max_bytes)
        return true;
    return input_fail(error,
                      "%s:%u: %" PRIu64 " requests among %" PRIu64 " ports would need about "
                      "%.2f GiB, and the limit is %.2f GiB; %s, or raise --max-memory",
                      scenario->name, overheard > asked + tables ? 1 : line, scenario->requests,
                      ports, (double)bytes / GIB, (double)max_bytes / GIB, advice);
}
