/* Asks the SA for each lookup, as the kernel does where no daemon runs. */
#include "sim/run/direct.h"

#include "sim/run/daemon.h"

#define LONGEST_JOURNEY_NS (100 * IBWAY_MS)

struct direct {
    struct run *run;
    struct fabric_sa_client **clients; /* by port index; opened when first needed */
    GHashTable *queries;               /* by cookie, which is also the transaction id */
    uint64_t last_deadline_ns;
};

struct path_query {
    uint64_t cookie;
    struct direct *direct;
    struct fabric_port *port;
    struct ibway_path asked;
    struct fabric_timer timer;
    uint64_t sent_ns;
    int32_t retries_left;
    enum ibway_cause hopeless; /* why there is nothing to ask, or IBWAY_CAUSE_NONE */
};

static void query_free(void *data)
{
    struct path_query *query = data;

    fabric_timer_set(query->direct->run->fabric, &query->timer, IBWAY_NEVER);
    g_free(query);
}

static void finish(struct path_query *query, struct ibway_answer answer)
{
    struct run *run = query->direct->run;
    struct daemon *host = &run->daemons[query->port->host->index];

    answer.cookie = query->cookie;
    answer.status = ibway_cause_info(answer.cause)->status;
    g_hash_table_remove(query->direct->queries, &answer.cookie);
    run->on_answer(host, &answer);
}

static void on_response(void *data, const uint8_t *bytes, size_t size)
{
    struct direct *direct = data;
    struct ibway_answer answer = {.origin = IBWAY_ORIGIN_SA};
    struct ibway_sa_header header;
    struct path_query *query = ibway_sa_header_decode(&header, bytes, size)
                                   ? g_hash_table_lookup(direct->queries, &header.tid)
                                   : NULL;

    if (!query)
        return;
    if (!header.status)
        ibway_path_decode(&answer.path, bytes + IBWAY_SA_HEADER_SIZE);
    else
        answer.cause =
            header.status == IBWAY_SA_NO_RECORDS ? IBWAY_CAUSE_SA_NO_PATH : IBWAY_CAUSE_SA_REFUSED;
    finish(query, answer);
}

static uint16_t default_pkey_index(const struct fabric_port *port)
{
    uint16_t index = 0;

    while (index < port->pkey_count &&
           !ibway_same_partition(port->pkeys[index], IBWAY_PKEY_DEFAULT))
        index++;
    return index;
}

static void send_query(struct path_query *query)
{
    struct fabric *fabric = query->direct->run->fabric;
    struct fabric_sa_client **client = &query->direct->clients[query->port->index];
    struct ibway_sa_header header = {.method = IBWAY_SA_GET,
                                     .tid = query->cookie,
                                     .attribute = IBWAY_SA_PATH,
                                     .components = ibway_path_components(&query->asked)};
    uint8_t mad[IBWAY_MAD_SIZE] = {0};

    if (!*client)
        *client = fabric_sa_open(fabric, query->port, on_response, query->direct);
    ibway_sa_header_encode(&header, mad);
    ibway_path_encode(&query->asked, mad + IBWAY_SA_HEADER_SIZE);
    fabric_sa_send(*client, query->port->subnet->sm_lid, default_pkey_index(query->port), mad,
                   sizeof mad);
    query->sent_ns = fabric_now(fabric);
}

static const struct ibway_resolver_options *options_of(const struct path_query *query)
{
    return &scenario_options(query->direct->run->scenario, query->port->host->index)->resolver;
}

static void wait_one_try(struct path_query *query)
{
    struct fabric *fabric = query->direct->run->fabric;
    uint64_t due_ns = fabric_now(fabric) + (uint64_t)options_of(query)->timeout_ms * IBWAY_MS +
                      ibway_timeout_ns(FABRIC_SUBNET_TIMEOUT);

    fabric_timer_set(fabric, &query->timer, due_ns);
    query->direct->last_deadline_ns = MAX(query->direct->last_deadline_ns, due_ns);
}

static void on_timer(struct fabric_timer *timer)
{
    struct path_query *query = IBWAY_OWNER(timer, struct path_query, timer);
    struct fabric *fabric = query->direct->run->fabric;
    uint64_t age_ns = fabric_now(fabric) - query->sent_ns;

    if (query->retries_left-- <= 0) {
        finish(query, (struct ibway_answer){.cause = query->hopeless ? query->hopeless
                                                                     : IBWAY_CAUSE_SA_SILENT});
        return;
    }
    /* One that is older than everything in the queue, by more than its journey, has left it. */
    if (!query->hopeless && age_ns > fabric_sa_backlog_ns(fabric) + LONGEST_JOURNEY_NS)
        send_query(query);
    wait_one_try(query);
}

/* The port that was named, or that has the source address, or else the first that is up. */
static struct fabric_port *source_port(const struct fabric_host *host,
                                       const struct ibway_lookup *lookup, uint16_t *pkey)
{
    if (lookup->port)
        return &host->ports[lookup->port - 1];
    for (uint32_t i = 0; ibway_addr_is_ip(&lookup->source) && i < host->address_count; i++) {
        if (ibway_addr_equal(&host->addresses[i].addr, &lookup->source)) {
            *pkey = host->addresses[i].pkey;
            return host->addresses[i].port;
        }
    }
    for (uint32_t i = 0; i < host->port_count; i++)
        if (host->ports[i].active && !host->ports[i].ethernet)
            return &host->ports[i];
    return host->ports;
}

/* A program's interface gives it a partition. It is taken to be the first that will do. */
static uint16_t first_shared_pkey(const struct fabric_port *from, const struct fabric_port *to)
{
    for (size_t i = 0; i < from->pkey_count; i++) {
        uint16_t theirs = fabric_port_pkey(to, from->pkeys[i]);

        if (theirs && (theirs | from->pkeys[i]) & IBWAY_PKEY_FULL)
            return from->pkeys[i];
    }
    return 0;
}

static enum ibway_cause aim(struct path_query *query, const struct ibway_addr *target)
{
    const struct fabric_port *owner = fabric_owner_in(query->port->subnet, target);

    if (!query->port->active || query->port->ethernet)
        return IBWAY_CAUSE_PORT_DOWN;
    if (owner && !query->asked.pkey)
        query->asked.pkey = first_shared_pkey(query->port, owner);
    if (target->type == IBWAY_ADDR_LID)
        query->asked.dlid = ibway_addr_lid(target);
    else if (target->type == IBWAY_ADDR_GID)
        query->asked.dgid = ibway_addr_gid(target);
    else if (owner && owner->active)
        query->asked.dgid = owner->gid;
    else
        return IBWAY_CAUSE_NO_OWNER;
    return IBWAY_CAUSE_NONE;
}

void direct_lookup(struct direct *direct, const struct fabric_host *host,
                   const struct ibway_lookup *lookup)
{
    struct path_query *query = g_new(struct path_query, 1);

    *query = (struct path_query){
        .cookie = lookup->cookie, .direct = direct, .asked = lookup->hint, .timer.fire = on_timer};
    query->port = source_port(host, lookup, &query->asked.pkey);
    query->retries_left = options_of(query)->retries;
    if (ibway_gid_is_zero(&query->asked.sgid))
        query->asked.sgid = query->port->gid;
    query->hopeless = aim(query, &lookup->target);
    g_hash_table_insert(direct->queries, &query->cookie, query);
    if (!query->hopeless)
        send_query(query);
    wait_one_try(query);
    if (query->hopeless == IBWAY_CAUSE_PORT_DOWN) {
        query->retries_left = 0;
        fabric_timer_set(direct->run->fabric, &query->timer, fabric_now(direct->run->fabric));
    }
}

uint64_t direct_last_deadline(const struct direct *direct)
{
    return direct->last_deadline_ns;
}

/* The label is in a cookie's top half, which g_int64_hash() would ignore. */
static guint hash_cookie(const void *key)
{
    uint64_t cookie = *(const uint64_t *)key;

    return (guint)(cookie + (cookie >> 32) * 0x9e3779b1U);
}

struct direct *direct_new(struct run *run)
{
    struct direct *direct = g_new(struct direct, 1);

    *direct = (struct direct){
        .run = run,
        .clients = g_new0(struct fabric_sa_client *, fabric_port_count(run->fabric)),
        .queries = g_hash_table_new_full(hash_cookie, g_int64_equal, NULL, query_free),
    };
    return direct;
}

void direct_free(struct direct *direct)
{
    if (!direct)
        return;
    g_hash_table_unref(direct->queries);
    g_free(direct->clients);
    g_free(direct);
}
