/* The rules for fetching a table: on known demand, and on a guess. */
#include "engine/query/table_policy.h"

#include "engine/query/sa_costs.h"
#include "engine/wire/sa.h"

#include <glib.h>

/* A share of the hosts, in fixed point. */
#define ALL_HOSTS (UINT32_C(1) << 24)
/* 2^32 over the golden ratio. */
#define GOLDEN_STEP UINT32_C(0x9e3779b9)

/* If all hosts' tables together take no longer than this, they need not take turns. */
#define HARMLESS_JAM_NS (50 * IBWAY_MS)
/* The SA answers nobody else while it makes a table. Only root may hold it up for longer. */
#define LONGEST_USER_TABLE_NS (35 * IBWAY_MS)

enum {
    /* Guessing may cost the SA one part in this many more than single queries would. */
    GUESS_PREMIUM = 8,
    /* No lookup may fail if a table costs this many times what we think. */
    COST_ERROR = 6,
    /* The first host in the SA's queue sees how long it is only from its second round on. */
    FEWEST_ANSWERS = 8,
    /* Waiting lookups get their tables within this part of a table's cost in single queries. */
    HURRIED_SPREAD = 8,
    /* Where dear tables would do harm, one host in so many tries first, for so many rounds. */
    TRIAL_HOSTS = 32,
    TRIAL_ROUNDS = 2,
};

static uint64_t table_cost(const struct table_facts *facts)
{
    uint64_t segments = (uint64_t)facts->ports * IBWAY_PATH_SIZE / IBWAY_SA_SEGMENT_SIZE + 1;

    return 1 +
           (facts->ports * SA_RECORD_NS + segments * SA_SEGMENT_NS) / (SA_QUERY_NS + SA_RECORD_NS);
}

/*
 * The host's place among all hosts. Any run of consecutive numbers is spread evenly, which random
 * draws would be only in a large job.
 */
static uint32_t place(const struct table_facts *facts)
{
    return (uint32_t)(facts->number * GOLDEN_STEP) >> 8;
}

/* The time between this host's answers. A busy SA gives one to every other host in that time. */
static uint64_t pace_ns(const struct table_facts *facts)
{
    return facts->latency_ns / MIN(facts->depth, facts->waiting + 1) + 1;
}

/* Queries in flight cost the SA the same with a table as without. */
static uint64_t unsent(const struct table_facts *facts)
{
    return facts->waiting - MIN(facts->waiting, facts->depth - 1);
}

/* How many more single queries would be answered before the waiting lookups' deadline. */
static uint64_t budget(const struct table_facts *facts)
{
    return (facts->deadline_ns - MIN(facts->waited_ns, facts->deadline_ns)) / pace_ns(facts);
}

static bool pays(const struct table_facts *facts, uint64_t demand)
{
    return demand > table_cost(facts);
}

/*
 * Waiting lookups all have the same deadline, so tables that cost more than we think could fail
 * those that single queries would have served. They are fetched if even dear ones do no harm, or if
 * single queries are too slow and tables are the only hope.
 */
static bool serves_waiting(const struct table_facts *facts)
{
    uint64_t cost = table_cost(facts), demand = unsent(facts);

    if (demand > budget(facts))
        return demand > cost + cost / 4;
    return pays(facts, demand) && COST_ERROR * cost <= budget(facts);
}

/* Whether lookups that come a few at a time have so much to spare that dear tables cannot hurt. */
static bool is_calm(struct table_policy *policy, const struct table_facts *facts)
{
    if (MAX(facts->waited_ns, (facts->waiting + 1) * pace_ns(facts)) > facts->deadline_ns / 3)
        policy->pause = facts->waiting + FEWEST_ANSWERS;
    else if (policy->pause)
        policy->pause--;
    return !policy->pause;
}

/* Each host sees in its own latency what the tables of the first few cost. */
static void plan_trial(struct table_policy *policy, const struct table_facts *facts)
{
    uint64_t expected_ns = table_cost(facts) * pace_ns(facts) / TRIAL_HOSTS;

    if (place(facts) < ALL_HOSTS / TRIAL_HOSTS)
        policy->turn = 1;
    else
        policy->trial = TRIAL_ROUNDS * facts->depth;
    policy->trial_limit_ns = facts->latency_ns + 2 * expected_ns;
}

static void draw_turn(struct table_policy *policy, const struct table_facts *facts, bool calm)
{
    uint64_t cost = table_cost(facts);

    policy->hurried = serves_waiting(facts);
    if (!policy->hurried &&
        !(calm && facts->promised && pays(facts, unsent(facts) + facts->promised)))
        return;

    uint64_t spread = cost * pace_ns(facts) <= HARMLESS_JAM_NS ? 0
                      : policy->hurried                        ? cost / HURRIED_SPREAD
                                                               : cost;

    policy->turn = 1 + (uint32_t)(spread * place(facts) / ALL_HOSTS);
    if (policy->hurried && COST_ERROR * cost > MAX(budget(facts), unsent(facts)))
        plan_trial(policy, facts);
}

static uint32_t answers_before_guessing(const struct table_facts *facts)
{
    return MAX(TABLE_FEWEST_PATHS, (uint32_t)table_cost(facts) / 3);
}

bool ibway_table_needs_size(const struct table_policy *policy, const struct table_facts *facts)
{
    uint64_t demand = (uint64_t)facts->waiting + facts->promised;

    return policy->answers >= answers_before_guessing(facts) ||
           (policy->answers + demand >= TABLE_FEWEST_PATHS && pays(facts, demand));
}

/*
 * With each answer, a further (share + 1 / GUESS_PREMIUM) / cost of the hosts fetch. The tables
 * then cost what the hosts that have one save, plus the premium, wherever the job ends. The start
 * is late enough for one table to be a small part of any all-to-all that gets so far.
 */
static bool guess_is_due(struct table_policy *policy, const struct table_facts *facts)
{
    uint32_t cost = (uint32_t)table_cost(facts);

    if (policy->answers > answers_before_guessing(facts))
        policy->guessed += (policy->guessed + ALL_HOSTS / GUESS_PREMIUM) / cost;
    return policy->guessed > place(facts);
}

enum table_verdict ibway_table_verdict(struct table_policy *policy, const struct table_facts *facts)
{
    bool calm = is_calm(policy, facts);

    if (++policy->answers < FEWEST_ANSWERS || !facts->ports || policy->too_dear)
        return TABLE_NOT_NOW;
    if (!facts->for_root &&
        table_cost(facts) * (SA_QUERY_NS + SA_RECORD_NS) > LONGEST_USER_TABLE_NS)
        return TABLE_NOT_NOW;
    if (!policy->turn)
        draw_turn(policy, facts, calm);
    if (policy->trial) {
        policy->trial--;
        policy->too_dear = facts->latency_ns > policy->trial_limit_ns;
        return TABLE_NOT_NOW;
    }
    if (!pays(facts, unsent(facts) + (policy->hurried ? 0 : facts->promised)))
        policy->turn = 0;
    if (!policy->turn)
        return calm && guess_is_due(policy, facts) ? TABLE_NOW : TABLE_NOT_NOW;
    if ((policy->hurried || calm) && --policy->turn == 0)
        return TABLE_NOW;
    return policy->hurried ? TABLE_SOON : TABLE_NOT_NOW;
}
