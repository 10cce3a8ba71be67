// Rules that hang on events or limits which a scenario cannot make.
#include "resolver_fixture.h"

namespace
{

const uint64_t PREFIX = 0xfe80000000000000;

class Rules : public Resolver
{
protected:
    void sending_fails()
    {
        ibway_action asked = last(IBWAY_ACTION_SEND_SA);
        ibway_event event = {IBWAY_EVENT_SA_FAILED, 1};
        event.mad = {asked.sa.bytes, IBWAY_MAD_SIZE};
        step(event);
    }

    void preload(const char *name, uint64_t guid, uint16_t pkey = 0)
    {
        ibway_event event = {IBWAY_EVENT_PRELOAD_ADDRESS, 1};
        event.neighbour = {addr(name), pkey, ibway_gid_make(PREFIX, guid)};
        step(event);
    }

    ibway_state state_of(const char *name)
    {
        ibway_lookup lookup = {.target = addr(name)};
        return ibway_resolver_state(host->resolver, host->now_ns, &lookup);
    }
};

TEST_F(Rules, QueryThatCannotBeSentFailsAtOnce)
{
    start();
    ask(ibway_addr_of_lid(8));
    sending_fails();
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_NO_UMAD);

    ask(ibway_addr_of_lid(8));
    sa_says(0);
    EXPECT_EQ(answer().status, IBWAY_OK);

    // With a path to fall back on, a program gets that.
    shim_wait(host, 61 * IBWAY_SECOND);
    ask(ibway_addr_of_lid(8));
    shim_wait(host, 20 * IBWAY_MS); // for a daemon there
    sending_fails();
    EXPECT_EQ(answers(), 3U);
    EXPECT_TRUE(answer().unverified);
}

TEST_F(Rules, NamesFailAtOnceWhileTheJoinCannotBeSent)
{
    owner.reset(host = shim_new("", 1, false));
    ask(addr("nodeB"));
    sending_fails();
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_NO_UMAD);
    ask(addr("nodeC"), 2);
    EXPECT_EQ(answer().cookie, 2U);
}

TEST_F(Rules, QuestionToTheSaAlwaysHasBothEnds)
{
    start();
    ask_with({.flags = IBWAY_LOOKUP_QUERY_SA, .target = addr("nodeB"), .hint = {.pkey = 0xffff}});
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_BAD_REQUEST);
    EXPECT_EQ(shim_count(host, IBWAY_ACTION_SEND_SA), 0U);

    ask_with({.flags = IBWAY_LOOKUP_QUERY_SA, .hint = {.dlid = 8}});
    ibway_path question = last_question();
    EXPECT_TRUE(ibway_gid_equal(&question.sgid, &host->gid));
}

TEST_F(Rules, PathWithALidAndAGidIsForTheGid)
{
    const ibway_gid function = ibway_gid_make(PREFIX, GUID_C);

    start();
    ask(ibway_addr_of_lid(8));
    sa_says(0);

    // A virtual function shares that LID.
    ibway_path path = answer().path;
    path.dgid = function;
    ask_with({.hint = {.dgid = function, .dlid = 8}});
    sa_says(0, path_bytes(path));
    EXPECT_EQ(answers(), 2U);
    EXPECT_TRUE(ibway_gid_equal(&answer().path.dgid, &function));
}

TEST_F(Rules, ConfirmAsksAgainAndCorrectsTheCache)
{
    start();
    ask(ibway_addr_of_lid(8));
    sa_says(0);
    shim_wait(host, IBWAY_SECOND);

    ibway_path changed = answer().path;
    changed.sl = 3;
    ask_with({.flags = IBWAY_LOOKUP_CONFIRM, .target = ibway_addr_of_lid(8)});
    EXPECT_EQ(answers(), 1U);
    sa_says(0, path_bytes(changed));
    ask(ibway_addr_of_lid(8));
    EXPECT_EQ(answers(), 3U);
    EXPECT_EQ(answer().path.sl, 3);
}

TEST_F(Rules, LineTakenOutOfAFileGoesAtTheEndOfTheReload)
{
    start();
    preload("kept", GUID_B);
    preload("moved", GUID_B);
    preload("removed", GUID_B);
    preload("elsewhere", GUID_B, 0x8042);
    EXPECT_EQ(state_of("elsewhere"), IBWAY_STATE_INIT);

    step({IBWAY_EVENT_PRELOAD_BEGIN, 1});
    preload("kept", GUID_B);
    preload("moved", GUID_C);
    EXPECT_EQ(state_of("removed"), IBWAY_STATE_ADDR_RESOLVED);
    step({IBWAY_EVENT_PRELOAD_END, 1});
    EXPECT_EQ(state_of("removed"), IBWAY_STATE_INIT);
    EXPECT_EQ(state_of("kept"), IBWAY_STATE_ADDR_RESOLVED);

    ask(addr("moved"));
    ibway_path question = last_question();
    EXPECT_EQ(ibway_gid_guid(&question.dgid), GUID_C);
}

TEST_F(Rules, FileLargerThanTheCacheLosesNothing)
{
    start("cache_size 4");
    for (uint64_t i = 0; i < 100; i++)
        preload(("server" + std::to_string(i)).c_str(), 0x200000 + i);
    for (uint64_t i = 0; i < 100; i++) {
        shim_forget(host);
        ask(addr(("server" + std::to_string(i)).c_str()));
        ibway_path question = last_question();
        ASSERT_EQ(ibway_gid_guid(&question.dgid), 0x200000 + i);
        sa_says(IBWAY_SA_NO_RECORDS);
    }
}

TEST_F(Rules, SecondAnswerToOneRequestIsAConflict)
{
    start();
    ask(addr("twin"));
    ibway_acm_message response = response_to_last_request();
    hear(response, GUID_B, 8);
    hear(response, GUID_B, 8);
    EXPECT_EQ(shim_counter(host, IBWAY_COUNTER_CONFLICTS), 0U);
    hear(response, GUID_C, 9);
    hear(response, GUID_C, 9);
    EXPECT_EQ(shim_counter(host, IBWAY_COUNTER_CONFLICTS), 2U);
    EXPECT_EQ(shim_count(host, IBWAY_ACTION_NOTICE), 1U);
    EXPECT_EQ(ibway_gid_guid(&last(IBWAY_ACTION_NOTICE).notice.gids[0]), GUID_B);
    EXPECT_EQ(ibway_gid_guid(&last(IBWAY_ACTION_NOTICE).notice.gids[1]), GUID_C);
}

TEST_F(Rules, AnnouncementOfOurOwnNameIsAConflict)
{
    start();
    hear(request("nodeA", "nodeA"), GUID_B, 8);
    ibway_endpoint_status endpoint;
    ASSERT_TRUE(ibway_resolver_endpoint(host->resolver, 0, &endpoint));
    EXPECT_EQ(ibway_gid_guid(&endpoint.conflict.gids[1]), GUID_B);
    EXPECT_EQ(last(IBWAY_ACTION_NOTICE).notice.what, IBWAY_NOTICE_ADDRESS_CONFLICT);
}

TEST_F(Rules, NewQueuePairKeepsPathsUnlessThePortHasReturned)
{
    start();
    ibway_acm_message hello = request("nodeB", "nodeB");
    hello.port = {7, 5, 1};
    hear(hello, GUID_B, 8);
    ask(addr("nodeB"));
    sa_says(0);

    shim_wait(host, IBWAY_SECOND);
    shim_packet(host, &hello, GUID_B, 8, 0x3000, 0);
    EXPECT_EQ(state_of("nodeB"), IBWAY_STATE_READY);
    hello.port.epoch++;
    shim_packet(host, &hello, GUID_B, 8, 0x3000, 0);
    EXPECT_EQ(state_of("nodeB"), IBWAY_STATE_ADDR_RESOLVED);
}

TEST_F(Rules, NoUserFillsTheRequestTable)
{
    start("request_limit 16");
    uint16_t lid = 100;
    auto admitted = [&](uint32_t owner) {
        for (int count = 0;; count++) {
            shim_forget(host);
            ask_with({.target = ibway_addr_of_lid(lid++), .owner = owner});
            if (answers())
                return answer().cause == IBWAY_CAUSE_TOO_MANY_REQUESTS ? count : -1;
        }
    };

    for (int expected : {8, 4, 2, 1, 1, 1, 1})
        EXPECT_EQ(admitted(1000 + lid), expected);
    EXPECT_EQ(admitted(0), 16);
    EXPECT_EQ(admitted(IBWAY_OWNER_KERNEL), 16);
}

TEST_F(Rules, UsersTakeTurnsAtTheSaEvenForAQueryThatTheyShare)
{
    start("sa_depth 1\nbulk_fetch no");
    for (uint16_t lid = 100; lid < 150; lid++)
        ask_with({.target = ibway_addr_of_lid(lid), .owner = 1000});
    ask_with({.target = ibway_addr_of_lid(149), .owner = 1001});
    ask_with({.target = ibway_addr_of_lid(7), .owner = IBWAY_OWNER_KERNEL});
    ask_with({.target = ibway_addr_of_lid(7), .owner = 1000});

    for (int expected : {100, 101, 149, 7, 102, 103}) {
        EXPECT_EQ(last_question().dlid, expected);
        sa_says(IBWAY_SA_NO_RECORDS);
    }
}

} // namespace
