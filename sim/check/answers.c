/* Each request is answered once and in time, and what a success says is, or lately was, true. */
#include "sim/check/checker.h"
#include "sim/check/service.h"

/* For a packet or a port's event to arrive, with no delay added. */
#define LATENCY_SLACK_NS IBWAY_MS

static bool same_quality(const struct ibway_path *path, uint8_t sl, uint8_t mtu, uint8_t rate)
{
    return path->sl == sl && ibway_code_of(path->mtu) == ibway_code_of(mtu) &&
           ibway_code_of(path->rate) == ibway_code_of(rate);
}

static bool heeds_service(const struct ibway_resolver_options *options, uint64_t service_id)
{
    for (uint32_t i = 0; i < options->qos_service_ids.count; i++)
        if (options->qos_service_ids.ranges[i].low <= service_id &&
            service_id <= options->qos_service_ids.ranges[i].high)
            return true;
    return options->qos_service_ids.automatic;
}

/* A group's path is right if both ports can be in that group. */
static bool is_group_path(const struct ibway_resolver_options *options,
                          const struct fabric_port *from, const struct fabric_port *to,
                          const struct ibway_path *path)
{
    return same_quality(path, 0, (uint8_t)options->min_mtu_code, (uint8_t)options->min_rate_code) ||
           (same_quality(path, 0, from->mtu_code, from->rate_code) &&
            same_quality(path, 0, to->mtu_code, to->rate_code));
}

/* Cables and the QoS policy do not change in a journal, so the present stands for the time of
 * fetch. */
static void check_quality(struct checker *checker, struct watched_host *daemon,
                          const struct request *request, const struct claim *claim)
{
    const struct statement *statement = request_statement(checker->journal, request);
    const struct fabric_port *to = history_port_of(checker->history, &claim->path->dgid);
    bool direct = statement->resolve.flags & IBWAY_LOOKUP_QUERY_SA;
    bool by_group = daemon->options.route_prot == IBWAY_ROUTE_ACM && !direct;
    struct path_question question = {.pkey = claim->path->pkey};
    struct ibway_path truth;

    if (!by_group) {
        question.qos_class = statement->resolve.qos_class;
        if (direct || heeds_service(&daemon->options, statement->resolve.service_id))
            question.service_id = statement->resolve.service_id;
    }
    /* After a reload, a lookup may have been under way with either set of options. */
    if (daemon->reconfigured ||
        !fabric_true_path(checker->fabric, claim->from, to, &question, &truth) ||
        same_quality(claim->path, truth.sl, truth.mtu, truth.rate) ||
        (by_group && is_group_path(&daemon->options, claim->from, to, claim->path)))
        return;
    fail_answer(checker, request, "untrue", "has SL %u, MTU %u and rate %u, not %u, %u and %u",
                claim->path->sl, ibway_code_of(claim->path->mtu), ibway_code_of(claim->path->rate),
                truth.sl, ibway_code_of(truth.mtu), ibway_code_of(truth.rate));
}

static void check_age(struct checker *checker, struct watched_host *daemon,
                      const struct request *request, const struct claim *claim, bool unverified)
{
    uint64_t slack_ns = LATENCY_SLACK_NS + 2 * checker->packet_delay_ns + checker->event_delay_ns +
                        checker->paused_ns;
    uint64_t last_ns = history_last_true(checker->history, claim, slack_ns);
    uint64_t age_ns = checker_now(checker) - MIN(last_ns, checker_now(checker));
    char time[DURATION_TEXT_SIZE];

    if (last_ns == IBWAY_NEVER)
        fail_answer(checker, request, "untrue", "was never true: LID %u to %u on pkey 0x%04x",
                    claim->path->slid, claim->path->dlid, claim->path->pkey);
    else if (!unverified && age_ns > daemon->longest_interval_ns)
        fail_answer(checker, request, "stale", "is out of date by %s, yet counted as verified",
                    duration_text(age_ns, time));
}

static void check_truth(struct checker *checker, struct watched_host *daemon,
                        struct request *request, const struct ibway_answer *answer)
{
    const struct statement *statement = request_statement(checker->journal, request);
    const struct ibway_path *path = &answer->path;
    struct ibway_addr target = request_target(checker->journal, request);
    struct claim claim = {history_port_of(checker->history, &path->sgid), &target, path};

    if (!claim.from || claim.from->host != daemon->host ||
        (statement->resolve.port && claim.from->ordinal != statement->resolve.port) ||
        (statement->resolve.pkey && !ibway_same_partition(statement->resolve.pkey, path->pkey))) {
        request->stale = true;
        fail_answer(checker, request, "untrue", "is from the wrong port or partition");
        return;
    }

    request->stale = !history_is_true(checker->history, &claim);
    /* A file, or a forged packet, can say anything. */
    if (checker->forged ||
        (answer->preloaded && (daemon->given->addr_preload || daemon->given->route_preload)))
        return;
    if (request->stale)
        check_age(checker, daemon, request, &claim, answer->unverified);
    else
        check_quality(checker, daemon, request, &claim);
}

bool check_answer(struct checker *checker, const struct fabric_host *host, struct request *request,
                  const struct ibway_answer *answer)
{
    struct watched_host *daemon = watched(checker, host);

    if (!request || !request->issued || request->source != daemon->host->index) {
        journal_fail(checker->journal, 0, "once", "%s answers a request that it never got",
                     daemon->host->name);
        return false;
    }
    if (request->outcome != OUTCOME_PENDING) {
        fail_answer(checker, request, "once", "is its second to one request");
        return false;
    }
    daemon->pending--;
    if (daemon->stopping)
        return true;

    checker_note_impairments(checker);
    if (checker_now(checker) - request->issued_ns >
        daemon->longest_deadline_ns + checker->paused_ns)
        fail_answer(checker, request, "deadline", "is past its deadline");
    if (answer->status == IBWAY_OK)
        check_truth(checker, daemon, request, answer);
    if (!checker->forged && (answer->status != IBWAY_OK || answer->unverified))
        check_service(checker, daemon, request, answer);
    return true;
}
