/* Answers the three requests of ibacm's client protocol. */
#include "hw/daemon/client.h"
#include "hw/loop/log.h"

const uint64_t latency_bounds_ns[LATENCY_BOUNDS] = {
    10 * IBWAY_US,  100 * IBWAY_US, 300 * IBWAY_US,   IBWAY_MS,
    3 * IBWAY_MS,   10 * IBWAY_MS,  30 * IBWAY_MS,    100 * IBWAY_MS,
    300 * IBWAY_MS, IBWAY_SECOND,   3 * IBWAY_SECOND, 10 * IBWAY_SECOND,
};

static void record_latency(struct latency *latency, uint64_t ns)
{
    size_t bucket = 0;

    while (bucket < LATENCY_BOUNDS && ns > latency_bounds_ns[bucket])
        bucket++;
    latency->counts[bucket]++;
    latency->sum_ns += ns;
}

void clients_count_answer(struct clients *clients, const struct ibway_answer *answer, uint64_t ns)
{
    bool ok = answer->status == IBWAY_OK;

    clients->counters.hits += ok && !answer->waited;
    record_latency(ok ? &clients->counters.succeeded : &clients->counters.failed, ns);
}

void clients_count_kernel_answer(struct clients *clients, const struct ibway_answer *answer,
                                 uint64_t ns)
{
    record_latency(answer->status == IBWAY_OK ? &clients->counters.kernel_succeeded
                                              : &clients->counters.kernel_failed,
                   ns);
}

void clients_count_rejection(struct clients *clients, enum ibway_cause cause)
{
    clients->counters.rejected[cause]++;
}

static void reply_failure(struct client *client, struct ledger_ticket *ticket,
                          enum ibway_status status)
{
    client_reply(client, ticket, ibway_client_encode_failure(&ticket->echo, status, ticket->reply));
}

static void fail_lookup(struct client *client, struct ledger_ticket *ticket,
                        enum ibway_status status, enum ibway_cause cause)
{
    struct clients *clients = client->clients;
    char text[IBWAY_ADDR_TEXT_SIZE];

    record_latency(&clients->counters.failed, loop_now(clients->daemon->loop) - ticket->opened_ns);
    if (log_wants(LOG_SEVERITY_INFO))
        log_info("%s cannot resolve %s: %s", client->user->name,
                 ticket->target.type ? ibway_addr_format(&ticket->target, text) : "a path",
                 ibway_cause_info(cause)->reason);
    reply_failure(client, ticket, status);
}

void clients_answer(struct clients *clients, const struct ibway_answer *answer)
{
    struct ledger_ticket *ticket = ledger_ticket(clients->ledger, (uint32_t)answer->cookie);
    struct client *client = ticket->owner;
    uint64_t now_ns = loop_now(clients->daemon->loop);
    char text[IBWAY_ADDR_TEXT_SIZE];

    if (answer->status != IBWAY_OK) {
        fail_lookup(client, ticket, answer->status, answer->cause);
        return;
    }
    clients_count_answer(clients, answer, now_ns - ticket->opened_ns);
    if (clients->daemon->settings.options.log_level > 1)
        log_debug("%s resolved %s: LID %u", client->user->name,
                  ticket->target.type ? ibway_addr_format(&ticket->target, text) : "a path",
                  answer->path.dlid);
    client_reply(client, ticket,
                 ibway_client_encode_path(&ticket->echo, &answer->path, ticket->reply));
}

static void reject(struct client *client, struct ledger_ticket *ticket, enum ibway_status status,
                   enum ibway_cause cause)
{
    clients_count_rejection(client->clients, cause);
    fail_lookup(client, ticket, status, cause);
}

/* Past the limit a user still gets what is cached. Each connection keeps one ticket for that. */
static bool may_look_up(const struct client *client, const struct ibway_lookup *lookup)
{
    const struct daemon *daemon = client->clients->daemon;
    uint64_t now_ns = loop_now(daemon->loop);
    uint32_t held = user_load(client->user, now_ns) - 1; /* without this one */
    uint32_t used = LEDGER_TICKETS - ledger_free_tickets(client->clients->ledger) - 1;

    if (held < (uint32_t)daemon->settings.options.user_request_limit &&
        user_may_take(client->user, held, used, LEDGER_TICKETS - LEDGER_STREAMS))
        return true;
    return !(lookup->flags & IBWAY_LOOKUP_QUERY_SA) &&
           ibway_resolver_state(daemon->driver.resolver, now_ns, lookup) == IBWAY_STATE_READY;
}

static size_t count_waiting(const struct daemon *daemon)
{
    struct ibway_resolver_status status;

    ibway_resolver_status(daemon->driver.resolver, &status);
    return status.waiting;
}

/* NODELAY is answered at once, but counts against its user if it leaves a new query running. */
static void look_up(struct client *client, const struct ibway_lookup *lookup)
{
    struct daemon *daemon = client->clients->daemon;
    bool nodelay = lookup->flags & IBWAY_LOOKUP_NODELAY;
    size_t before = nodelay ? count_waiting(daemon) : 0;

    driver_step(&daemon->driver,
                &(struct ibway_event){.type = IBWAY_EVENT_LOOKUP, .lookup = lookup});
    if (nodelay && count_waiting(daemon) > before)
        user_add_background(client->user, loop_now(daemon->loop));
}

static void serve_lookup(struct client *client, struct ledger_ticket *ticket,
                         struct ibway_client_request *request)
{
    struct daemon *daemon = client->clients->daemon;
    struct ibway_addr source;

    if (ibway_client_needs_source(request)) {
        if (!host_select_source(daemon->driver.host, &request->lookup.target, &source)) {
            reject(client, ticket, IBWAY_BAD_SOURCE, IBWAY_CAUSE_NO_ENDPOINT);
            return;
        }
        ibway_client_set_source(request, &source);
        ticket->echo = request->echo;
    }
    if (host_must_fall_back(daemon->driver.host, &request->lookup)) {
        client->clients->counters.fallbacks++;
        reply_failure(client, ticket, IBWAY_NO_DATA);
        return;
    }
    request->lookup.owner = client->user->owner;
    if (!may_look_up(client, &request->lookup)) {
        log_warning("refusing lookups for %s: too many are waiting", client->user->name);
        reject(client, ticket, IBWAY_NO_MEMORY, IBWAY_CAUSE_TOO_MANY_REQUESTS);
        return;
    }
    request->lookup.cookie = ledger_ticket_index(client->clients->ledger, ticket);
    look_up(client, &request->lookup);
}

static void total_counters(const struct clients *clients, uint64_t values[IBWAY_ACM_COUNTERS])
{
    struct ibway_resolver_status status;

    ibway_resolver_status(clients->daemon->driver.resolver, &status);
    memcpy(values, status.counters, IBWAY_ACM_COUNTERS * sizeof *values);
    providers_add_counters(clients->daemon->providers, values);
    for (size_t cause = 0; cause < IBWAY_CAUSE_COUNT; cause++) {
        values[IBWAY_COUNTER_RESOLVES] += clients->counters.rejected[cause];
        values[IBWAY_COUNTER_ERRORS] += clients->counters.rejected[cause];
    }
}

/* The resolver's endpoints are numbered first, and then the plug-ins'. */
static bool find_endpoint(const struct daemon *daemon, const struct ibway_client_request *request,
                          struct ibway_endpoint_status *endpoint)
{
    unsigned number = 0;

    for (size_t i = 0; ibway_resolver_endpoint(daemon->driver.resolver, i, endpoint); i++)
        if (ibway_client_names_endpoint(request, endpoint, &number))
            return true;
    for (size_t i = 0; providers_endpoint(daemon->providers, i, endpoint); i++)
        if (ibway_client_names_endpoint(request, endpoint, &number))
            return true;
    return false;
}

static void serve_counters(struct client *client, struct ledger_ticket *ticket,
                           const struct ibway_client_request *request)
{
    struct ibway_endpoint_status endpoint;
    uint64_t totals[IBWAY_ACM_COUNTERS];
    const uint64_t *values = totals;

    if (!request->endpoint && request->lookup.source.type == IBWAY_ADDR_NONE) {
        total_counters(client->clients, totals);
    } else if (find_endpoint(client->clients->daemon, request, &endpoint)) {
        values = endpoint.counters;
    } else {
        reply_failure(client, ticket, IBWAY_BAD_SOURCE);
        return;
    }
    client_reply(client, ticket,
                 ibway_client_encode_counters(&ticket->echo, values, ticket->reply));
}

static void serve_endpoint(struct client *client, struct ledger_ticket *ticket,
                           const struct ibway_client_request *request)
{
    struct ibway_endpoint_status endpoint;

    if (!find_endpoint(client->clients->daemon, request, &endpoint)) {
        reply_failure(client, ticket, IBWAY_INVALID);
        return;
    }

    g_autofree uint8_t *reply = g_malloc(IBWAY_CLIENT_MAX_REPLY);
    bool failed;
    const char *plug_in =
        providers_name(client->clients->daemon->providers, endpoint.port, &failed);
    size_t size = ibway_client_encode_endpoint(
        &ticket->echo, plug_in ? plug_in : IBWAY_BUILT_IN_PROVIDER, endpoint.info, endpoint.pkey,
        endpoint.addresses, endpoint.address_count, reply);

    if (size > sizeof ticket->reply)
        ticket->long_reply = g_memdup2(reply, size);
    else
        memcpy(ticket->reply, reply, size);
    client_reply(client, ticket, size);
}

void request_serve(struct client *client, struct ledger_ticket *ticket,
                   struct ibway_client_request *request, enum ibway_status status)
{
    bool is_lookup = request->echo.opcode == IBWAY_CLIENT_RESOLVE;

    ticket->target = request->lookup.target;
    if (status == IBWAY_OK && is_lookup)
        serve_lookup(client, ticket, request);
    else if (is_lookup)
        reject(client, ticket, status, IBWAY_CAUSE_BAD_REQUEST);
    else if (status != IBWAY_OK)
        reply_failure(client, ticket, status);
    else if (request->echo.opcode == IBWAY_CLIENT_COUNTERS)
        serve_counters(client, ticket, request);
    else
        serve_endpoint(client, ticket, request);
}
