/* Once faults stop, every lookup between live hosts succeeds, and none is unverified. */
#include "sim/check/service.h"

#include "sim/check/checker.h"

/* Backoffs and remembered failures last 5 s and 3 s at most, and one can follow the other. */
#define AFTER_LOSS_NS (15 * IBWAY_SECOND)
#define AFTER_CHANGE_NS (4 * IBWAY_SECOND)
#define CHECK_NS (100 * IBWAY_MS)

static bool is_calm(const struct checker *checker, const struct request *request)
{
    uint64_t in_flight_ns = 2 * checker->packet_delay_ns + checker->event_delay_ns;

    return !marked_since(&checker->loss, request->issued_ns, AFTER_LOSS_NS + 2 * in_flight_ns) &&
           !marked_since(&checker->change, request->issued_ns, AFTER_CHANGE_NS + in_flight_ns) &&
           fabric_sa_backlog_ns(checker->fabric) < CHECK_NS;
}

static const struct ibway_resolver_options *options_on(const struct checker *checker,
                                                       const struct fabric_port *port)
{
    return &watched(checker, port->host)->given->resolver;
}

static bool is_live(const struct checker *checker, const struct fabric_port *port)
{
    if (!port || !port->host || !port->active || port->ethernet ||
        !watched(checker, port->host)->resolver)
        return false;

    const struct ibway_resolver_options *options = options_on(checker, port);

    return fabric_port_pkey(port, IBWAY_PKEY_DEFAULT) && port->mtu_code >= options->min_mtu_code &&
           ibway_rate_mbps(port->rate_code) >= ibway_rate_mbps((uint8_t)options->min_rate_code);
}

static bool can_talk(const struct checker *checker, const struct fabric_port *from,
                     const struct fabric_port *to, uint16_t pkey)
{
    struct ibway_path path;

    return is_live(checker, from) && is_live(checker, to) &&
           options_on(checker, from)->min_rate_code == options_on(checker, to)->min_rate_code &&
           options_on(checker, from)->min_mtu_code == options_on(checker, to)->min_mtu_code &&
           (fabric_port_pkey(from, pkey) | fabric_port_pkey(to, pkey)) & IBWAY_PKEY_FULL &&
           fabric_true_path(checker->fabric, from, to, &(struct path_question){pkey}, &path);
}

/* A host that has more to do than its limits allow is not at fault for being late. */
static bool is_crowded(const struct checker *checker, const struct request *request,
                       const struct fabric_port *to, const struct ibway_answer *answer)
{
    const struct watched_host *ours = &checker->hosts[request->source];
    const struct watched_host *theirs = &checker->hosts[to->host->index];
    uint64_t since_ns = request->issued_ns;
    /* With a budget of 1 a second, the last multicast can be that long ago. */
    uint64_t margin_ns = CHECK_NS + IBWAY_SECOND / (uint64_t)ours->options.multicast_rate;

    if (theirs->options.reply_route == IBWAY_REPLY_SA &&
        (marked_since(&theirs->sa_crowded, since_ns, CHECK_NS) ||
         theirs->options.request_limit < (int32_t)fabric_port_count(checker->fabric)))
        return true;
    if (answer->status == IBWAY_TIMED_OUT &&
        marked_since(&ours->sa_crowded, checker_now(checker), CHECK_NS))
        return true;
    return answer->status != IBWAY_NO_DATA && marked_since(&ours->crowded, since_ns, margin_ns);
}

static uint16_t partition_of(const struct fabric_port *port, const struct ibway_addr *addr)
{
    for (uint32_t i = 0; i < port->host->address_count; i++)
        if (ibway_addr_equal(&port->host->addresses[i].addr, addr))
            return port->host->addresses[i].pkey;
    return 0;
}

static bool answers_in(const struct fabric_port *to, const struct ibway_addr *target, uint16_t pkey)
{
    return !ibway_addr_is_ip(target) || ibway_same_partition(partition_of(to, target), pkey);
}

static void check_unverified(struct checker *checker, const struct request *request,
                             const struct ibway_addr *target, const struct ibway_answer *answer)
{
    struct fabric *fabric = checker->fabric;
    const struct fabric_port *from = fabric_port_by_gid(fabric, &answer->path.sgid);
    const struct fabric_port *to = fabric_port_by_gid(fabric, &answer->path.dgid);
    const struct watched_host *host = &checker->hosts[request->source];
    uint16_t pkey = answer->path.pkey;

    if (!can_talk(checker, from, to, pkey) || is_crowded(checker, request, to, answer))
        return;

    /* Only its old owner can say that an address is nobody's, and its new QPN may have been lost.
     */
    if (!fabric_owner(fabric, target) && checker->loss.after_ns)
        return;

    /* A peer that was found through the SA or the neighbour table has no known QPN to check at. */
    bool knows_qpn =
        (target->type == IBWAY_ADDR_NAME && !answer->preloaded) ||
        (checker_has_met(checker, from, to, pkey) &&
         host->options.cache_size > (int32_t)fabric_port_count(fabric) && !host->reconfigured);

    if (knows_qpn)
        fail_answer(checker, request, "unverified",
                    "is unverified, though the peer can be reached");
}

/* The port and partition that the request leaves by, as the simulated client chooses them. */
static const struct fabric_port *way_out(struct watched_host *daemon,
                                         const struct statement *statement,
                                         const struct ibway_addr *target, uint16_t *pkey)
{
    const struct fabric_host *host = daemon->host;
    const struct fabric_port *port = &host->ports[MAX(statement->resolve.port, 1) - 1];
    const struct fabric_address *source = workload_source(host, statement, target);

    *pkey = source ? source->pkey : statement->resolve.pkey;
    for (unsigned i = 0; !(*pkey & ~IBWAY_PKEY_FULL) && i < port->pkey_count; i++)
        *pkey = port->pkeys[i];
    return source ? source->port : port;
}

static void check_failure(struct checker *checker, struct watched_host *daemon,
                          const struct request *request, const struct ibway_addr *target,
                          const struct ibway_answer *answer)
{
    const struct statement *statement = request_statement(checker->journal, request);
    const struct fabric_port *to = fabric_owner(checker->fabric, target);
    uint16_t pkey;
    const struct fabric_port *from = way_out(daemon, statement, target, &pkey);

    if ((statement->resolve.flags & IBWAY_LOOKUP_NODELAY) || !can_talk(checker, from, to, pkey) ||
        !answers_in(to, target, pkey) || is_crowded(checker, request, to, answer))
        return;

    /* A binding may be as far out of date when its old owner is gone as when it is not. */
    uint64_t rebound_ns = history_last_rebound(checker->history, target);

    if (answer->status == IBWAY_NO_DATA &&
        (daemon->given->addr_preload ||
         (rebound_ns &&
          request->issued_ns - MIN(rebound_ns + checker->paused_ns, request->issued_ns) <=
              daemon->longest_interval_ns)))
        return;
    fail_answer(checker, request, "recovery", "is '%s' on a healthy fabric: %s",
                ibway_status_name(answer->status), ibway_cause_info(answer->cause)->reason);
}

void check_service(struct checker *checker, struct watched_host *daemon,
                   const struct request *request, const struct ibway_answer *answer)
{
    struct ibway_addr target = request_target(checker->journal, request);

    if (!is_calm(checker, request))
        return;
    if (answer->status == IBWAY_OK)
        check_unverified(checker, request, &target, answer);
    else
        check_failure(checker, daemon, request, &target, answer);
}
