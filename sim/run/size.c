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
};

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

bool run_fits(const struct scenario *scenario, uint64_t max_bytes, GError **error)
{
    uint64_t ports = scenario->topology->adapter_ports, waiting = 0;
    uint64_t overheard = run_is_lazy(scenario) ? 0 : ports * ports * BYTES_AN_OVERHEARD_PORT;
    uint64_t connects = 0;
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
    uint64_t bytes = ports * BYTES_A_PORT + overheard + asked;

    if (bytes <= max_bytes)
        return true;
    return input_fail(error,
                      "%s:%u: %" PRIu64 " requests among %" PRIu64 " ports would need about "
                      "%.1f GiB, and the limit is %.1f GiB; %s, or raise --max-memory",
                      scenario->name, overheard > asked ? 1 : line, scenario->requests, ports,
                      (double)bytes / GIB, (double)max_bytes / GIB,
                      overheard > asked ? "use 'delivery lazy'" : "ask for less, or add window=N");
}
