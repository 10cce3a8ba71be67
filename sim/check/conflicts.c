/* An address that two hosts claim is reported with both GIDs, and no other address is. */
#include "sim/check/conflicts.h"

/* A host reports one conflict a second at most, so only the first claim is sure to be reported. */
void conflicts_on_change(struct checker *checker, const struct fabric_change *change)
{
    if (change->type == FABRIC_CHANGE_ADDRESS_CLAIMED)
        checker->awaits_conflict = !fabric_claim(checker->fabric, 1);
}

static bool names_both(const struct checker *checker, const struct ibway_action *action)
{
    const struct fabric_address *claim = fabric_claim(checker->fabric, 0);
    const struct fabric_port *owner = fabric_owner(checker->fabric, &claim->addr);
    const struct fabric_port *first = history_port_of(checker->history, &action->notice.gids[0]);
    const struct fabric_port *second = history_port_of(checker->history, &action->notice.gids[1]);

    return ibway_addr_equal(&action->notice.addr, &claim->addr) &&
           ((first == owner && second == claim->port) || (first == claim->port && second == owner));
}

void conflicts_on_action(struct checker *checker, const struct fabric_host *host,
                         const struct ibway_action *action)
{
    if (action->type != IBWAY_ACTION_NOTICE || action->notice.what != IBWAY_NOTICE_ADDRESS_CONFLICT)
        return;

    const struct ibway_addr *addr = &action->notice.addr;
    uint64_t moved_ns = history_last_rebound(checker->history, addr);
    char text[IBWAY_ADDR_TEXT_SIZE], time[DURATION_TEXT_SIZE];

    if (checker->awaits_conflict && names_both(checker, action))
        checker->awaits_conflict = false;
    /* While news of a move is on its way, both owners may be heard. */
    if (!checker->forged && !fabric_is_claimed(checker->fabric, addr, NULL) &&
        (!moved_ns || checker_now(checker) > moved_ns + checker_slack_ns(checker)))
        journal_fail(checker->journal, 0, "conflict",
                     "at %s, %s reports a conflict over %s, which only one host claims",
                     duration_text(checker_now(checker), time), host->name,
                     ibway_addr_format(addr, text));
}

void conflicts_check_reported(struct checker *checker)
{
    if (!checker->awaits_conflict || checker_now(checker) < checker->fault_ns + ANNOUNCED_NS)
        return;
    checker->awaits_conflict = false;

    const struct fabric_address *claim = fabric_claim(checker->fabric, 0);
    const struct fabric_port *owner = fabric_owner(checker->fabric, &claim->addr);
    char text[IBWAY_ADDR_TEXT_SIZE];

    if (checker_could_announce(checker, claim->port, owner, claim->pkey) &&
        checker_answers_in(owner, &claim->addr, claim->pkey))
        journal_fail(checker->journal, 0, "conflict",
                     "nobody has reported within 1 s that both %s and %s claim %s",
                     owner->host->name, claim->port->host->name,
                     ibway_addr_format(&claim->addr, text));
}
