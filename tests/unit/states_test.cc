// The state machine, as a table of facts and what they must lead to.
#include "engine/resolver/states.h"

#include <gtest/gtest.h>

namespace
{

struct Row {
    const char *name;
    ibway_facts facts;
    ibway_state state;
    ibway_step step;
};

#define ROW(name, state, step, ...) \
    { \
        name, {__VA_ARGS__}, IBWAY_STATE_##state, IBWAY_STEP_##step \
    }

const Row ROWS[] = {
    ROW("a name that nobody has asked for", INIT, ASK_FOR_ADDRESS, .needs_address = true,
        .has_sa = true),
    ROW("a name that is being asked for", QUERY_ADDR, ASK_FOR_ADDRESS, .needs_address = true,
        .address_asked = true),
    ROW("an unknown GID", INIT, ASK_FOR_PATH, .has_sa = true),
    ROW("an unknown GID that is being asked for", QUERY_ROUTE, ASK_FOR_PATH, .path_asked = true,
        .has_sa = true),
    ROW("an unknown LID with no SA", INIT, FAIL_NO_PATH),
    ROW("an overheard peer", ADDR_RESOLVED, ASK_FOR_PATH, .peer_known = true, .has_sa = true),
    ROW("a peer overheard long ago", ADDR_RESOLVED, CHECK_ADDRESS, .binding_is_due = true,
        .peer_known = true, .has_sa = true),
    ROW("a peer in our group", ADDR_RESOLVED, BUILD_PATH, .peer_known = true,
        .can_build_path = true),
    ROW("no path while the SA is away", ADDR_RESOLVED, ASK_FOR_PATH, .peer_known = true,
        .has_sa = true, .sa_is_late = true),
    ROW("a suspect path", ADDR_RESOLVED, ASK_FOR_PATH, .peer_known = true,
        .path = IBWAY_PATH_SUSPECT, .has_sa = true),
    ROW("a suspect path while the SA is away", QUERY_ROUTE, ANSWER_UNVERIFIED, .peer_known = true,
        .path = IBWAY_PATH_SUSPECT, .path_asked = true, .has_sa = true, .sa_is_late = true),
    ROW("samples are on their way", ADDR_RESOLVED, AWAIT_SAMPLES, .peer_known = true,
        .samples_are_out = true, .has_sa = true),
    ROW("its own path is a sample", QUERY_ROUTE, ASK_FOR_PATH, .path_asked = true,
        .samples_are_out = true, .has_sa = true),
    ROW("a hit", READY, ANSWER, .peer_known = true, .path = IBWAY_PATH_CACHED, .has_sa = true),
    ROW("a hit on an old binding", READY, CHECK_ADDRESS, .binding_is_due = true,
        .peer = IBWAY_CHECKABLE, .path = IBWAY_PATH_CACHED),
    ROW("a hit on an old peer", READY, CHECK_PEER, .peer = IBWAY_CHECKABLE,
        .path = IBWAY_PATH_CACHED),
    ROW("a hit on a silent peer", READY, ANSWER_UNVERIFIED, .peer = IBWAY_UNCHECKABLE,
        .path = IBWAY_PATH_CACHED),
    ROW("a hit on a group's path", READY, BUILD_PATH, .path = IBWAY_PATH_CACHED,
        .can_build_path = true),
    ROW("a silent peer that the SA can confirm", READY, CONFIRM_WITH_SA, .peer = IBWAY_UNCHECKABLE,
        .path = IBWAY_PATH_CACHED, .has_sa = true, .sa_may_confirm = true),
    ROW("a silent peer and a silent SA", READY, ANSWER_UNVERIFIED, .peer = IBWAY_UNCHECKABLE,
        .path = IBWAY_PATH_CACHED, .has_sa = true, .sa_is_late = true, .sa_may_confirm = true),
    ROW("the kernel asks for a silent peer", READY, FAIL_UNCONFIRMED, .peer = IBWAY_UNCHECKABLE,
        .path = IBWAY_PATH_CACHED, .has_sa = true, .sa_is_late = true, .needs_certainty = true),
    ROW("the kernel asks for a suspect path", ADDR_RESOLVED, FAIL_UNCONFIRMED, .peer_known = true,
        .path = IBWAY_PATH_SUSPECT, .has_sa = true, .sa_is_late = true, .needs_certainty = true),
    ROW("the kernel has a hit", READY, ANSWER, .path = IBWAY_PATH_CACHED, .needs_certainty = true),
    ROW("our own address", READY, ANSWER_LOOPBACK, .loopback = true),
};

TEST(States, FactsGiveTheStateAndTheNextStep)
{
    for (const Row &row : ROWS) {
        EXPECT_EQ(ibway_state_of(&row.facts), row.state) << row.name;
        EXPECT_EQ(ibway_next_step(&row.facts), row.step) << row.name;
    }
}

} // namespace
