// The rules for fetching a table, alone. scenarios/bulk/ and scenarios/scale/ play whole launches.
#include "engine/query/table_policy.h"
#include "engine/query/table_state.h"

#include <algorithm>
#include <gtest/gtest.h>
#include <vector>

namespace
{

constexpr uint32_t NEVER = UINT32_MAX;
// A table of 1,000 ports takes the SA 2.2 ms, and a single query 20.6 us.
constexpr double COST = 108;

// One host of 1,000, at an SA that gives each of them an answer in 20 ms.
table_facts host(uint32_t number, uint32_t waiting = 0, uint32_t promised = 0)
{
    return {1000, number,          4, waiting, promised, 20 * IBWAY_MS * std::min(waiting + 1, 4U),
            0,    9 * IBWAY_SECOND};
}

// The answer at which it fetches, if the facts stay as they are.
uint32_t fetches_at(const table_facts &facts, table_policy policy = {})
{
    for (uint32_t answer = 1; answer < 2000; answer++)
        if (ibway_table_verdict(&policy, &facts) == TABLE_NOW)
            return answer;
    return NEVER;
}

std::vector<uint32_t> job(uint32_t first, uint32_t hosts, uint32_t waiting, uint32_t promised)
{
    std::vector<uint32_t> answers;
    for (uint32_t number = first; number < first + hosts; number++)
        answers.push_back(fetches_at(host(number, waiting, promised)));
    std::sort(answers.begin(), answers.end());
    return answers;
}

// The job's cost to the SA if it ends after so many paths a host, over that of single queries.
double ratio(const std::vector<uint32_t> &answers, uint32_t paths)
{
    double hosts = static_cast<double>(answers.size()), cost = 2 * hosts;
    for (uint32_t answer : answers)
        cost += answer <= paths ? answer + COST : paths;
    return cost / hosts / paths;
}

TEST(TablePolicy, GuessingNeverCostsAFifthMoreWhereverAJobEndsOrLies)
{
    for (uint32_t hosts : {40, 60, 100, 400})
        for (uint32_t first = 1; first < 600; first += 7) {
            std::vector<uint32_t> answers = job(first, hosts, 0, 0);
            for (uint32_t paths = TABLE_FEWEST_PATHS; paths <= hosts; paths++)
                ASSERT_LE(ratio(answers, paths), 1.2) << hosts << " from " << first;
        }
}

// Single queries serve these lookups in 2.6 s, and tables of six times the cost would take 13 s.
TEST(TablePolicy, WaitingLookupsThatADearTableWouldFailDoNotHurryIt)
{
    EXPECT_EQ(job(1, 40, 130, 0), job(1, 40, 0, 0));
}

TEST(TablePolicy, GuessingMakesAnAllToAllCostAThird)
{
    EXPECT_LE(ratio(job(1, 1000, 0, 0), 1000), 1.0 / 3);
}

TEST(TablePolicy, ASlowSaIsNotGivenTablesOnAGuessOrAPromise)
{
    for (uint32_t promised : {0, 900}) {
        table_facts facts = host(1, 0, promised);
        ASSERT_NE(fetches_at(facts), NEVER);
        facts.latency_ns = 4 * IBWAY_SECOND;
        EXPECT_EQ(fetches_at(facts), NEVER);
    }
}

TEST(TablePolicy, KnownDemandTakesTurns)
{
    std::vector<uint32_t> waiting = job(1, 1000, 900, 0), promised = job(1, 1000, 0, 900);

    EXPECT_EQ(waiting.front(), 8U);
    EXPECT_EQ(waiting.back(), 20U);
    EXPECT_EQ(promised.front(), 8U);
    EXPECT_NEAR(promised.back(), 8 + COST, 2);
    EXPECT_NEAR(promised[500], 8 + COST / 2, 2);
}

TEST(TablePolicy, NoTurnIsNeededAtAnIdleSa)
{
    table_facts facts = host(1, 900);
    facts.latency_ns = 100 * IBWAY_US;
    EXPECT_EQ(fetches_at(facts), 8U);
}

TEST(TablePolicy, LookupsThatSingleQueriesWillJustServeAreNotStakedOnATable)
{
    EXPECT_EQ(fetches_at(host(1, 400)), NEVER);

    table_facts with_time = host(1, 400);
    with_time.deadline_ns = 20 * IBWAY_SECOND;
    EXPECT_LE(fetches_at(with_time), 20U);
}

TEST(TablePolicy, OthersHeedWhatTheFirstTablesCost)
{
    table_facts facts = host(1, 500);
    table_policy policy = {};

    while (!policy.trial && policy.answers < 100)
        ibway_table_verdict(&policy, &facts);
    facts.latency_ns += 70 * IBWAY_MS; // 31 tables, as we thought
    EXPECT_LE(fetches_at(facts, policy), 20U);
    facts.latency_ns += 280 * IBWAY_MS;
    EXPECT_EQ(fetches_at(facts, policy), NEVER);
}

TEST(TablePolicy, ATurnIsGivenUpWhenTheDemandHasGone)
{
    table_facts facts = host(1, 900);
    table_policy policy = {};

    while (ibway_table_verdict(&policy, &facts) != TABLE_SOON && policy.answers < 100)
        ;
    facts.waiting = 100;
    EXPECT_GT(fetches_at(facts, policy), COST);
}

TEST(TableState, TriesGrowRareButNeverEnd)
{
    table_state state = {};
    std::vector<uint64_t> waits_s;

    while (waits_s.size() < 8) {
        ibway_tables_fail(&state, IBWAY_TABLES_DROPPED, 0);
        waits_s.push_back(state.next_try_ns / IBWAY_SECOND);
    }
    EXPECT_EQ(waits_s, (std::vector<uint64_t>{10, 20, 40, 80, 160, 320, 640, 640}));
}

} // namespace
