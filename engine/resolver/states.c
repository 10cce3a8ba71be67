/* The five states, and what a lookup does in each. */
#include "engine/resolver/states.h"

#include <glib.h>

enum ibway_state ibway_state_of(const struct ibway_facts *facts)
{
    if (facts->needs_address)
        return facts->address_asked ? IBWAY_STATE_QUERY_ADDR : IBWAY_STATE_INIT;
    if (facts->loopback || facts->path == IBWAY_PATH_CACHED)
        return IBWAY_STATE_READY;
    if (facts->path_asked)
        return IBWAY_STATE_QUERY_ROUTE;
    return facts->peer_known ? IBWAY_STATE_ADDR_RESOLVED : IBWAY_STATE_INIT;
}

static enum ibway_step end_in_doubt(const struct ibway_facts *facts)
{
    return facts->needs_certainty ? IBWAY_STEP_FAIL_UNCONFIRMED : IBWAY_STEP_ANSWER_UNVERIFIED;
}

static enum ibway_step get_path(const struct ibway_facts *facts)
{
    if (facts->binding_is_due)
        return IBWAY_STEP_CHECK_ADDRESS;
    if (facts->can_build_path)
        return IBWAY_STEP_BUILD_PATH;
    if (!facts->has_sa)
        return IBWAY_STEP_FAIL_NO_PATH;
    if (facts->path == IBWAY_PATH_SUSPECT && facts->sa_is_late)
        return end_in_doubt(facts);
    return facts->samples_are_out && !facts->path_asked ? IBWAY_STEP_AWAIT_SAMPLES
                                                        : IBWAY_STEP_ASK_FOR_PATH;
}

static enum ibway_step confirm_and_answer(const struct ibway_facts *facts)
{
    if (facts->loopback)
        return IBWAY_STEP_ANSWER_LOOPBACK;
    if (facts->binding_is_due)
        return IBWAY_STEP_CHECK_ADDRESS;
    /* Such a path is cheap, so it is built each time, and follows its group or pattern. */
    if (facts->can_build_path)
        return IBWAY_STEP_BUILD_PATH;
    if (facts->peer == IBWAY_CONFIRMED)
        return IBWAY_STEP_ANSWER;
    if (facts->peer == IBWAY_CHECKABLE)
        return IBWAY_STEP_CHECK_PEER;
    if (facts->sa_may_confirm && !facts->sa_is_late)
        return IBWAY_STEP_CONFIRM_WITH_SA;
    return end_in_doubt(facts);
}

enum ibway_step ibway_next_step(const struct ibway_facts *facts)
{
    switch (ibway_state_of(facts)) {
    case IBWAY_STATE_INIT: /* a GID or a LID goes straight to the SA */
        return facts->needs_address ? IBWAY_STEP_ASK_FOR_ADDRESS : get_path(facts);
    case IBWAY_STATE_QUERY_ADDR:
        return IBWAY_STEP_ASK_FOR_ADDRESS;
    case IBWAY_STATE_ADDR_RESOLVED:
    case IBWAY_STATE_QUERY_ROUTE:
        return get_path(facts);
    case IBWAY_STATE_READY:
        return confirm_and_answer(facts);
    }
    g_assert_not_reached();
}
