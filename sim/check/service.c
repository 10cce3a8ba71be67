/* Once faults stop, every lookup that can succeed does, and no answer is unverified. */
#include "sim/check/service.h"

#include "sim/check/files.h"

#define CHECK_NS (100 * IBWAY_MS)
#define OFF_LINK_NS IBWAY_SECOND

/* A host that has more to do than its limits allow is not at fault for being late. */
static bool is_crowded(const struct checker *checker, const struct request *request,
                       const struct fabric_port *to, enum ibway_status status)
{
    const struct watched_host *ours = &checker->hosts[request->source];
    const struct watched_host *theirs = to->host ? watched(checker, to->host) : ours;
    uint64_t since_ns = request->issued_ns;
    /* With a budget of 1 a second, the last multicast can be that long ago. */
    uint64_t margin_ns = CHECK_NS + IBWAY_SECOND / (uint64_t)ours->options.multicast_rate;

    if (theirs->options.reply_route == IBWAY_REPLY_SA &&
        (marked_since(&theirs->sa_crowded, since_ns, CHECK_NS) ||
         theirs->options.request_limit < (int32_t)fabric_port_count(checker->fabric)))
        return true;
    if (status == IBWAY_TIMED_OUT &&
        marked_since(&ours->sa_crowded, checker_now(checker), CHECK_NS))
        return true;
    return status != IBWAY_NO_DATA && marked_since(&ours->crowded, since_ns, margin_ns);
}

void check_unverified(struct checker *checker, const struct served *served)
{
    const struct claim *claim = &served->claim;

    if (served->statement->resolve.kernel)
        fail_answer(checker, served->request, "unverified",
                    "is unverified, and the kernel will keep it");
    else if (served->to && checker_is_calm(checker, served->request) &&
             checker_has_sa(claim->from) &&
             served->daemon->options.verify_rate == checker->defaults.verify_rate &&
             !is_crowded(checker, served->request, served->to, IBWAY_OK))
        fail_answer(checker, served->request, "unverified",
                    "is unverified, though the SA can be reached");
}

/* Whether the source could learn which GID the target stands for, and a path to it. */
static bool can_resolve(const struct checker *checker, const struct fabric_port *from,
                        const struct fabric_port *to, const struct ibway_addr *target,
                        uint16_t pkey)
{
    const struct files *files = watched(checker, from->host)->ports[from->ordinal - 1].files;
    struct ibway_path path;

    if (!(pkey & IBWAY_PKEY_DEFAULT) || !to->active || to->ethernet || to->cut_off ||
        !((fabric_port_pkey(from, pkey) | fabric_port_pkey(to, pkey)) & IBWAY_PKEY_FULL) ||
        !fabric_true_path(checker->fabric, from, to, &(struct path_question){pkey}, &path))
        return false;
    if (files_mention(files, target))
        return !to->remote && files_give_address(files, target, &to->gid);
    if (target->type == IBWAY_ADDR_NAME)
        return checker_can_talk(checker, from, to, pkey);
    return !ibway_addr_is_ip(target) || (!to->remote && checker_answers_in(to, target, pkey));
}

/* With no partition named, any that the source is in will do. */
static bool should_succeed(const struct checker *checker, const struct fabric_port *from,
                           const struct fabric_port *to, const struct ibway_addr *target,
                           uint16_t pkey)
{
    for (unsigned i = 0; !pkey && i < from->pkey_count; i++)
        if (can_resolve(checker, from, to, target, from->pkeys[i]))
            return true;
    return can_resolve(checker, from, to, target, pkey);
}

/* A binding may be as far out of date when its old owner is gone as when it is not. */
static bool may_be_bound_elsewhere(const struct checker *checker, const struct watched_host *daemon,
                                   const struct request *request, const struct ibway_addr *target)
{
    uint64_t rebound_ns = history_last_rebound(checker->history, target);

    return rebound_ns &&
           request->issued_ns - MIN(rebound_ns + checker->paused_ns, request->issued_ns) <=
               daemon->longest_interval_ns;
}

/* With no port named, a target in another of the host's subnets is sought from there. */
static const struct fabric_port *port_to_ask(const struct checker *checker,
                                             const struct fabric_host *host,
                                             const struct statement *statement,
                                             const struct ibway_addr *target)
{
    const struct fabric_port *owner = fabric_owner(checker->fabric, target);
    const struct fabric_port *first = &host->ports[MAX(statement->resolve.port, 1) - 1];

    if (statement->resolve.port || statement->resolve.kernel || statement->resolve.gid_index ||
        statement->resolve.flags & IBWAY_LOOKUP_QUERY_SA || target->type == IBWAY_ADDR_LID ||
        !owner || !checker_has_sa(first))
        return first;
    for (uint32_t i = 0; i < host->port_count; i++)
        if (host->ports[i].subnet == owner->subnet)
            return &host->ports[i];
    return first;
}

/* The SA is well, so a lookup that gets no answer from it has a send of its host's to blame. */
static void check_blame(struct checker *checker, const struct watched_host *daemon,
                        const struct request *request, const struct ibway_answer *answer)
{
    if (answer->cause == IBWAY_CAUSE_SA_SILENT &&
        marked_since(&daemon->unsent, request->issued_ns, 0))
        fail_answer(checker, request, "deadline",
                    "waits for the SA and blames it, though the query never left the host");
}

void check_failure(struct checker *checker, const struct watched_host *daemon,
                   const struct request *request, const struct ibway_addr *target,
                   const struct ibway_answer *answer)
{
    const struct statement *statement = request_statement(checker->journal, request);
    const struct fabric_address *source = workload_source(daemon->host, statement, target);
    const struct fabric_port *from =
        source ? source->port : port_to_ask(checker, daemon->host, statement, target);
    const struct fabric_port *to = fabric_owner_in(from->subnet, target);
    uint16_t pkey = request->afresh ? request->path[PATH_PKEY]
                    : source        ? source->pkey
                                    : statement->resolve.pkey;

    if (!to || !checker_fabric_is_calm(checker, request) ||
        statement->resolve.flags & IBWAY_LOOKUP_NODELAY || !checker_has_sa(from) ||
        !fabric_port_gid(from, statement->resolve.gid_index) ||
        is_crowded(checker, request, to, answer->status))
        return;
    check_blame(checker, daemon, request, answer);
    /* A claim can lead the lookup to a host that has no path. */
    if (!checker_is_calm(checker, request) || fabric_is_claimed(checker->fabric, target, NULL))
        return;
    /* Where the site rations checks, the kernel gets an error in place of an unverified path. */
    if (statement->resolve.kernel && daemon->options.verify_rate != checker->defaults.verify_rate)
        return;
    /* Under a very low depth, even a short queue of multicasts can take that long. */
    if (to->remote && ibway_addr_is_ip(target) &&
        !is_crowded(checker, request, to, IBWAY_TIMED_OUT) &&
        checker_now(checker) - request->issued_ns > OFF_LINK_NS)
        fail_answer(checker, request, "deadline",
                    "takes over 1 s, though the address is behind a gateway");
    if (should_succeed(checker, from, to, target, pkey) &&
        !(answer->status == IBWAY_NO_DATA &&
          may_be_bound_elsewhere(checker, daemon, request, target)))
        fail_answer(checker, request, "recovery", "is '%s' on a healthy fabric: %s",
                    ibway_status_name(answer->status), ibway_cause_info(answer->cause)->reason);
}
