/* Judging a scenario's size before it runs: how to deliver its multicasts, and whether it fits. */
#include "sim/run/size.h"

#include "sim/connect/connect.h"
#include "sim/input.h"
#include "sim/scenario/grammar.h"

#include <inttypes.h>

/* Delivering everything costs the square of this. */
enum { MOST_EAGER_PORTS = 256 };

/* Measured peaks, rounded up. */
enum {
    BYTES_A_PORT = 10 * 1024,
    BYTES_A_MEMBERSHIP = 7 * 1024, /* of one port in one partition */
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

/* A daemon fetches a table for each port and partition that its lookups name. */
static uint64_t table_key(const struct statement *statement)
{
    return statement->type == STATEMENT_RESOLVE
               ? (uint64_t)statement->resolve.port << 16 | statement->resolve.pkey
               : 0;
}

static gint compare_table_keys(const void *a, const void *b)
{
    uint64_t x = table_key(*(const struct statement *const *)a);
    uint64_t y = table_key(*(const struct statement *const *)b);

    return (x > y) - (x < y);
}

static bool may_turn_tables_on(const struct scenario *scenario)
{
    for (size_t i = 0; i < scenario->statement_count; i++)
        if (scenario->statements[i].type == STATEMENT_SET &&
            g_ascii_strcasecmp(scenario->statements[i].set.option, "bulk_fetch") == 0)
            return true;
    return false;
}

/* A table brings a path to every port, and not only to those that each host has `wanted`. */
static uint64_t bytes_of_tables(const struct scenario *scenario, const uint64_t *wanted,
                                bool may_turn_on)
{
    const struct topology *topology = scenario->topology;
    uint64_t ports = topology->adapter_ports + topology->switches->len, bytes = 0;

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
    return bytes;
}

static uint64_t table_bytes(const struct scenario *scenario)
{
    g_autoptr(GPtrArray) asking = g_ptr_array_new();
    bool may_turn_on = may_turn_tables_on(scenario);
    uint64_t bytes = 0;

    for (size_t i = 0; i < scenario->statement_count; i++)
        if (scenario->statements[i].type == STATEMENT_RESOLVE ||
            connections_makes_requests(&scenario->statements[i]))
            g_ptr_array_add(asking, &scenario->statements[i]);
    g_ptr_array_sort(asking, compare_table_keys);
    for (guint i = 0; i < asking->len;) {
        uint64_t *wanted = g_new0(uint64_t, scenario->topology->host_count);

        for (uint64_t key = table_key(asking->pdata[i]);
             i < asking->len && table_key(asking->pdata[i]) == key; i++) {
            const struct statement *statement = asking->pdata[i];

            for (uint32_t j = 0; j < statement->hosts.count; j++)
                wanted[host_set_at(&statement->hosts, j)] += statement->targets.count;
        }
        bytes += bytes_of_tables(scenario, wanted, may_turn_on);
        g_free(wanted);
    }
    return bytes;
}

/* For each partition, how many of the hosts' ports are ever in it. Free the result. */
static uint64_t *count_members(const struct scenario *scenario)
{
    uint64_t *members = g_new0(uint64_t, IBWAY_PKEY_DEFAULT + 1);
    struct fabric *fabric = scenario_build(scenario);
    const struct fabric_port *port;

    for (uint32_t i = 0; (port = fabric_port(fabric, i)) && port->host; i++)
        for (uint16_t j = 0; j < port->pkey_count; j++)
            members[port->pkeys[j] & IBWAY_PKEY_DEFAULT] += port->pkeys[j] != 0;
    for (size_t i = 0; i < scenario->statement_count; i++) {
        const struct statement *statement = &scenario->statements[i];

        if (!g_str_equal(statement->form->verb, "partition add"))
            continue;
        for (uint32_t j = 0; j < statement->hosts.count; j++)
            members[statement->fault.pkey & IBWAY_PKEY_DEFAULT] +=
                fabric_host(fabric, host_set_at(&statement->hosts, j))->port_count;
    }
    fabric_free(fabric);
    return members;
}

bool run_fits(const struct scenario *scenario, uint64_t max_bytes, GError **error)
{
    uint64_t ports = scenario->topology->adapter_ports, waiting = 0;
    g_autofree uint64_t *members = count_members(scenario);
    uint64_t joined = 0, overheard = 0;
    uint64_t connects = 0, tables = table_bytes(scenario);
    unsigned line = 1;

    for (uint16_t pkey = 0; pkey <= IBWAY_PKEY_DEFAULT; pkey++) {
        uint64_t count = MIN(members[pkey], ports);

        joined += count * BYTES_A_MEMBERSHIP;
        overheard += run_is_lazy(scenario) ? 0 : count * count * BYTES_AN_OVERHEARD_PORT;
    }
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
    uint64_t bytes = ports * BYTES_A_PORT + joined + overheard + asked + tables;
    const char *advice = overheard > asked + tables ? "use 'delivery lazy'"
                         : joined > ports * BYTES_A_PORT + asked + tables
                             ? "most is for partitions, so put the hosts in fewer"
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
