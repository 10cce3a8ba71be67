/* The excuses for an answer that is out of date, and the news that ends them. */
#include "sim/check/staleness.h"

#include "sim/check/audits.h"
#include "sim/check/news.h"

static bool sa_is_silent(const struct checker *checker, const struct served *served)
{
    return !checker_has_sa(served->claim.from) ||
           news_sa_is_silent(served->port->news, served->request->issued_ns,
                             checker_now(checker)) ||
           served->daemon->options.verify_rate != checker->defaults.verify_rate;
}

/* Programs get the last known path while the SA is silent, or while the site rations checks. */
static void fail_unless_silent(struct checker *checker, const struct served *served,
                               uint64_t until_ns, const char *rule, const char *why)
{
    char time[DURATION_TEXT_SIZE];

    if (sa_is_silent(checker, served)) {
        if (served->unverified && !served->statement->resolve.kernel)
            return;
        why = served->statement->resolve.kernel ? "the kernel will keep it"
                                                : "it is counted as verified";
    }
    fail_answer(checker, served->request, rule, "is out of date by %s, though %s",
                duration_text(checker_now(checker) - until_ns, time), why);
}

/* Whether the daemon on `peer` has had a second, and nothing in its way, to announce a change. */
static bool could_announce(const struct checker *checker, const struct served *served,
                           const struct fabric_port *peer, uint64_t until_ns)
{
    return until_ns >= checker->fault_ns && served->request->issued_ns >= until_ns + ANNOUNCED_NS &&
           checker_could_announce(checker, peer, served->claim.from, served->claim.path->pkey);
}

/* An address's new owner announces it, and a port its new LID. Nobody announces what is gone. */
static const struct fabric_port *announcer_of(const struct served *served)
{
    const struct claim *claim = &served->claim;
    const struct fabric_port *owner = fabric_owner_in(claim->from->subnet, claim->target);
    const struct fabric_port *to = served->to;

    if (ibway_addr_is_ip(claim->target) && owner != to && !claim->address_given)
        return owner && checker_answers_in(owner, claim->target, claim->path->pkey) ? owner : NULL;
    return to && ibway_gid_equal(&to->gid, &claim->path->dgid) &&
                   to->lid >> to->lmc != claim->path->dlid >> to->lmc
               ? to
               : NULL;
}

/* An entry that has failed says nothing against what the owner's own daemon has said. */
static bool neighbour_disagrees(const struct checker *checker, const struct served *served,
                                uint64_t until_ns)
{
    const struct claim *claim = &served->claim;
    uint64_t at_ns;
    const struct ibway_gid *gid =
        news_of_neighbour(served->port->news, claim->target, claim->path->pkey, &at_ns);

    if (!gid || claim->address_given || ibway_gid_equal(gid, &claim->path->dgid) ||
        at_ns + checker_slack_ns(checker) <= until_ns || at_ns > served->request->issued_ns)
        return false;
    return !served->to->host || !watched(checker, served->to->host)->ever_started ||
           (!ibway_gid_is_zero(gid) && !checker->packet_delay_ns && !checker->paused_ns);
}

/*
 * The neighbour table gives an owner but no LID. Where its word is the newer of the two, the answer
 * is as old as one for that owner's GID would be. An old owner at its new LID stays untrue.
 */
static uint64_t last_true_ns(const struct checker *checker, const struct served *served)
{
    const struct claim *claim = &served->claim;
    struct claim by_gid = *claim, of_owner = *claim;
    uint64_t slack_ns = checker_slack_ns(checker), told_ns;
    uint64_t whole_ns = history_last_true(checker->history, claim, slack_ns);
    const struct ibway_gid *told =
        news_of_neighbour(served->port->news, claim->target, claim->path->pkey, &told_ns);

    by_gid.address_given = of_owner.path_given = true;
    if (!told || !ibway_gid_equal(told, &claim->path->dgid) ||
        history_is_true(checker->history, &by_gid))
        return whole_ns;

    uint64_t path_ns = history_last_true(checker->history, &by_gid, slack_ns);
    uint64_t owner_ns = history_last_true(checker->history, &of_owner, slack_ns);

    return history_is_true(checker->history, &of_owner) ||
                   (owner_ns != IBWAY_NEVER && owner_ns >= path_ns)
               ? path_ns
               : whole_ns;
}

void staleness_check_claim(struct checker *checker, const struct served *served)
{
    const struct claim *claim = &served->claim;
    uint64_t now_ns = checker_now(checker), slack_ns = checker_slack_ns(checker);
    uint64_t until_ns = last_true_ns(checker, served);

    if (until_ns == IBWAY_NEVER)
        fail_answer(checker, served->request, "untrue",
                    "was never true: LID %u to %u on pkey 0x%04x", claim->path->slid,
                    claim->path->dlid, claim->path->pkey);
    else if (until_ns >= now_ns)
        return;
    else if (!history_source_held(checker->history, claim, now_ns - slack_ns))
        fail_answer(checker, served->request, "stale",
                    "has a LID, GID or partition that its own port has lost");
    else if (now_ns - until_ns > served->daemon->longest_interval_ns)
        fail_unless_silent(checker, served, until_ns, "stale", "verify_interval is shorter");
    else if (news_of_sm_ns(served->port->news) + slack_ns >
             until_ns + 2 * checker->packet_delay_ns + checker->paused_ns)
        fail_unless_silent(checker, served, until_ns, "announced",
                           "the port has heard of a new SM since");
    else if (neighbour_disagrees(checker, served, until_ns))
        fail_unless_silent(checker, served, until_ns, "announced",
                           "the neighbour table knows better");
    else if (could_announce(checker, served, announcer_of(served), until_ns))
        fail_unless_silent(checker, served, until_ns, "announced",
                           "a daemon could have announced the change");
}

void staleness_check_quality(struct checker *checker, const struct served *served,
                             const struct past_change *change)
{
    uint64_t until_ns = change->at_ns + checker_slack_ns(checker);
    const char *complaint = audits_complaint(served, until_ns);

    if (until_ns >= checker_now(checker))
        return;
    if (change->port == served->claim.from->physical)
        fail_answer(checker, served->request, "stale", "has the rate that its own link had before");
    else if (news_of_sm_ns(served->port->news) > until_ns)
        fail_unless_silent(checker, served, until_ns, "announced",
                           "the port has heard of a new SM since");
    else if (change->port == served->to->physical &&
             ibway_gid_equal(&served->to->gid, &served->claim.path->dgid) &&
             could_announce(checker, served, served->to, until_ns + FABRIC_RETRAIN_NS))
        fail_unless_silent(checker, served, until_ns, "announced",
                           "the peer's port has returned since");
    else if (complaint)
        fail_unless_silent(checker, served, until_ns, "audit", complaint);
}
