/* Each request is answered once and in time, and what a success says is, or lately was, true. */
#include "sim/check/audits.h"
#include "sim/check/fields.h"
#include "sim/check/files.h"
#include "sim/check/service.h"
#include "sim/check/staleness.h"
#include "sim/check/turns.h"

/* Returns whether the SL, MTU and rate are right now. */
static bool check_quality(struct checker *checker, const struct served *served)
{
    if (served->claim.path_given || fields_quality_holds(served, checker->fabric)) {
        audits_note(checker, served, IBWAY_NEVER);
        return true;
    }
    for (unsigned i = past_change_count(checker->past); i-- > 0;) {
        if (fields_quality_holds(served, past_before(checker->past, i))) {
            audits_note(checker, served, past_change(checker->past, i)->at_ns);
            staleness_check_quality(checker, served, past_change(checker->past, i));
            return false;
        }
    }
    fields_fail_quality(checker, served);
    return false;
}

/* False where the site's own options let the answer be of any age. */
static bool age_is_bounded(const struct checker *checker, const struct served *served)
{
    return served->daemon->longest_interval_ns != IBWAY_NEVER &&
           !(served->unverified &&
             served->daemon->options.verify_rate != checker->defaults.verify_rate);
}

/* Returns whether the answer is true now. What a host's file says is excused, though stale. */
static bool check_path(struct checker *checker, struct served *served)
{
    struct claim *claim = &served->claim;
    bool true_now = claim->from && history_is_true(checker->history, claim);

    /* A forged packet can say anything. */
    if (checker->forged)
        return true_now;
    checker->journal->paths_judged += age_is_bounded(checker, served);
    if (!fields_check_source(checker, served) || !claim->from)
        return false;
    served->port = &served->daemon->ports[claim->from->ordinal - 1];
    claim->address_given =
        files_give_address(served->port->files, claim->target, &claim->path->dgid) ||
        (served->to && fabric_is_claimed(checker->fabric, claim->target, served->to));
    claim->path_given = files_give_path(served->port->files, claim->path);
    /* A route file that still has a host's old GUID is what keeps its name bound to it. */
    claim->address_given |= claim->path_given && claim->target->type == IBWAY_ADDR_NAME &&
                            served->to == fabric_owner(checker->fabric, claim->target);
    if (!true_now && !history_is_true(checker->history, claim))
        staleness_check_claim(checker, served);
    if (!served->to && !claim->path_given)
        return false;
    fields_check_constants(checker, served);
    if (served->unverified)
        check_unverified(checker, served);
    return check_quality(checker, served) && true_now;
}

static uint64_t deadline_for(const struct checker *checker, const struct watched_host *daemon,
                             const struct request *request)
{
    bool kernel = request_statement(checker->journal, request)->resolve.kernel;

    return MIN(daemon->longest_deadline_ns, kernel ? KERNEL_WAIT_NS : IBWAY_NEVER) +
           checker->paused_ns;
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

    turns_on_answer(daemon->turns, request, answer);
    checker_note_impairments(checker);
    if (checker_now(checker) - request->issued_ns > deadline_for(checker, daemon, request))
        fail_answer(checker, request, "deadline", "is past its deadline");

    struct ibway_addr target = request_target(checker->journal, request);

    if (answer->status != IBWAY_OK) {
        if (!checker->forged)
            check_failure(checker, daemon, request, &target, answer);
        return true;
    }

    struct served served = {
        .daemon = daemon,
        .request = request,
        .statement = request_statement(checker->journal, request),
        .claim = {history_port_of(checker->history, &answer->path.sgid), &target, &answer->path},
        .to = history_port_of(checker->history, &answer->path.dgid),
        .direct = request_is_direct(checker->journal, request),
        .unverified = answer->unverified,
    };

    checker->journal->paths++;
    request->stale = !check_path(checker, &served);
    return true;
}
