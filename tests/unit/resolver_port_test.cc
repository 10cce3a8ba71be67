// The resolver and its own host: ports, addresses, options, files, and what it reports of them.
#include "resolver_driver.h"

#include <cstring>
#include <functional>
#include <map>

namespace
{

const uint64_t OTHER_PREFIX = 0xfec0000000000001;

class Port : public Driver
{
protected:
    void remove_address(const char *text, uint16_t pkey = 0)
    {
        step({.type = IBWAY_EVENT_ADDRESS_REMOVED, .port = 1, .address = {addr(text), pkey}});
    }

    void set_options(const char *text)
    {
        ibway_problems problems = {};

        ibway_options_init(&host->options);
        ibway_options_read(&host->options, text, strlen(text), &problems);
        EXPECT_FALSE(problems.errors) << text;
        ibway_problems_clear(&problems);
        shim_forget(host);
        step({.type = IBWAY_EVENT_OPTIONS, .options = &host->options.resolver});
    }

    void fail_queue_pair()
    {
        shim_forget(host);
        step({IBWAY_EVENT_QP_FAILED, 1, host->qp});
    }

    uint8_t epoch()
    {
        hear(request("nodeA", "nodeC"), GUID_C, 9);
        return last_message().port.epoch;
    }

    // Reads the port, grants the join that follows, and says whether it announces within 500 ms.
    bool announces_quickly(ibway_port_prompt prompt)
    {
        ibway_member member;
        Bytes record(IBWAY_MEMBER_SIZE);

        shim_read_port(host, prompt);
        shim_wait(host, IBWAY_MS);
        ibway_member_decode(&member, last(IBWAY_ACTION_SEND_SA).sa.bytes + IBWAY_SA_HEADER_SIZE);
        member.mlid = 0xc001;
        ibway_member_encode(&member, record.data());
        sa_says(0, record);
        shim_wait(host, 500 * IBWAY_MS);
        return count(IBWAY_ACTION_SEND) > 0;
    }

    // Promises a large job, and answers its single queries until it asks for a table.
    bool launch_asks_for_a_table()
    {
        for (uint16_t lid = 100; lid < 150; lid++) {
            shim_forget(host);
            ask_with({.target = by_gid(lid), .batch = 1000});
            if (!answers())
                sa_gives(lid, lid);
            if (sa_requests(IBWAY_SA_PATH) > 1)
                return true;
        }
        return false;
    }

    void preload_hosts(unsigned hosts)
    {
        for (unsigned i = 1; i <= hosts; i++)
            preload("host" + std::to_string(i), i);
    }

    uint64_t next_timer()
    {
        return ibway_resolver_deadline(host->resolver);
    }

    // Each listed name, with its state. GIDs are listed as "gid".
    using States = std::multimap<std::string, ibway_state>;

    States listed(const ibway_addr *target = nullptr)
    {
        States states;
        for (const ibway_entry &entry : entries(ibway_listing_new(target)))
            states.emplace(entry.addr.type == IBWAY_ADDR_NAME
                               ? reinterpret_cast<const char *>(entry.addr.bytes)
                               : "gid",
                           entry.state);
        return states;
    }

    // The pkeys of the endpoints that a client's request names.
    std::vector<uint16_t> named_by(const ibway_client_request &request)
    {
        std::vector<uint16_t> named;
        ibway_endpoint_status status;
        unsigned number = 0;

        for (size_t i = 0; ibway_resolver_endpoint(host->resolver, i, &status); i++)
            if (ibway_client_names_endpoint(&request, &status, &number))
                named.push_back(status.pkey);
        return named;
    }
};

using OwnAddress = Port;

TEST_F(OwnAddress, AnswersALookupThatWaitsForIt)
{
    start();
    ask(addr("10.0.0.1"));
    add_address("10.0.0.1");
    EXPECT_EQ(answer().origin, IBWAY_ORIGIN_LOCAL);
}

TEST_F(OwnAddress, IsNotTakenForItsEarlierOwnersOnceItHasGone)
{
    start();
    overhear("10.0.0.1", GUID_B, 8);
    add_address("10.0.0.1");
    remove_address("10.0.0.1");
    EXPECT_EQ(state_of(addr("10.0.0.1")), IBWAY_STATE_INIT);
}

TEST_F(OwnAddress, IsAddedOnlyOnceAndRemovedOnlyIfItIsThere)
{
    start();
    remove_address("other");
    add_address("nodeA");
    EXPECT_EQ(endpoint().address_count, 1U);
    remove_address("nodeA");
    EXPECT_EQ(endpoint().address_count, 0U);
}

TEST_F(OwnAddress, IsNeitherEmptyNorALid)
{
    start();
    for (const ibway_addr &bad : {ibway_addr{}, ibway_addr_of_lid(8)})
        step({.type = IBWAY_EVENT_ADDRESS_ADDED, .port = 1, .address = {bad}});
    EXPECT_EQ(endpoint().address_count, 1U);
}

TEST_F(OwnAddress, GivenByDefaultAndByPkeyStaysUntilBothAreRemoved)
{
    start();
    add_address("nodeA", 0xffff);
    remove_address("nodeA");
    EXPECT_EQ(endpoint().address_count, 1U);
    remove_address("nodeA", 0x7fff);
    EXPECT_EQ(endpoint().address_count, 0U);
}

TEST_F(OwnAddress, WithNoPkeyFollowsTheFirstPartitionOfTheTable)
{
    start();
    set_pkeys({0x8001, 0xffff});
    EXPECT_EQ(endpoint(0).address_count, 1U);
    EXPECT_EQ(endpoint(1).address_count, 0U);
}

TEST_F(Port, HasOneEndpointForAPartitionWithItsFullMembershipAndNoneForAHole)
{
    ibway_endpoint_status second;

    start();
    set_pkeys({0x7fff, 0, 0x8000, 0xffff});
    EXPECT_EQ(endpoint().pkey, 0xffff);
    EXPECT_FALSE(ibway_resolver_endpoint(host->resolver, 1, &second));
}

TEST_F(Port, PkeyThatMovesInTheTableGetsANewQueuePair)
{
    start();
    set_pkeys({0, 0, 0xffff});
    EXPECT_EQ(count(IBWAY_ACTION_CLOSE_QP), 1U);
    EXPECT_EQ(last(IBWAY_ACTION_OPEN_QP).open.pkey_index, 2);
}

TEST_F(Port, NewGidGetsANewQueuePair)
{
    start();
    host->gid = gid_of(0x999);
    shim_read_port(host, IBWAY_PROMPT_GID_CHANGE);
    EXPECT_EQ(count(IBWAY_ACTION_CLOSE_QP), 1U);
    EXPECT_EQ(count(IBWAY_ACTION_OPEN_QP), 1U);
}

TEST_F(Port, RoutineReadingWithNoDifferenceHasNoEffect)
{
    start();
    resolve_b();
    shim_read_port(host, IBWAY_PROMPT_NONE);
    shim_wait(host, IBWAY_SECOND);
    EXPECT_EQ(host->action_count, 0U);
    EXPECT_EQ(state_of(addr("nodeB")), IBWAY_STATE_READY);
}

TEST_F(Port, ChangeToOurEndOfEveryPathDropsPathsAndDoubtsBindings)
{
    const std::map<std::string, std::function<void()>> changes = {
        {"GID", [&] { host->gid = gid_of(0x999); }},
        {"GRH", [&] { host->port.requires_grh = true; }},
        {"LID", [&] { host->port.lid = 6; }},
        {"LMC", [&] { host->port.lmc = 1; }},
        {"MTU", [&] { host->port.mtu_code = 4; }},
        {"rate", [&] { host->port.rate_code = 3; }},
        {"membership", [&] { host->pkey = 0x7fff; }},
    };

    for (const auto &[name, change] : changes) {
        start();
        resolve_b();
        change();
        shim_read_port(host, IBWAY_PROMPT_NONE);
        EXPECT_EQ(state_of(addr("nodeB")), IBWAY_STATE_INIT) << name;
    }
}

TEST_F(Port, AnyOtherChangeMakesPathsSuspect)
{
    const std::map<std::string, std::function<void()>> changes = {
        {"SM's LID", [&] { host->port.sm_lid = 3; }},
        {"SM's SL", [&] { host->port.sm_sl = 1; }},
        {"fewer aliases", [&] { set_aliases({}); }},
        {"more aliases",
         [&] {
             set_aliases({gid_of(1), gid_of(2)});
         }},
        {"another alias", [&] { set_aliases({gid_of(2)}); }},
        {"more pkeys",
         [&] {
             set_pkeys({0xffff, 0, 0x8001});
         }},
        {"another pkey",
         [&] {
             set_pkeys({0xffff, 0x8001});
         }},
    };

    for (const auto &[name, change] : changes) {
        start();
        set_aliases({gid_of(1)});
        set_pkeys({0xffff, 0});
        shim_settle(host);
        resolve_b();
        change();
        shim_read_port(host, IBWAY_PROMPT_NONE);
        EXPECT_EQ(state_of(addr("nodeB")), IBWAY_STATE_ADDR_RESOLVED) << name;
    }
}

TEST_F(Port, WithNoUnicastLidIsDown)
{
    for (int lid : {0, 0xc000}) {
        start();
        host->port.lid = uint16_t(lid);
        shim_read_port(host, IBWAY_PROMPT_LID_CHANGE);
        EXPECT_EQ(last(IBWAY_ACTION_NOTICE).notice.what, IBWAY_NOTICE_PORT_DOWN);
        EXPECT_FALSE(port_status().info->active);
    }
}

TEST_F(Port, ThatHasNeverBeenUpIsReportedByName)
{
    const ibway_port_info down = {.device = "mlx5_1", .number = 2};
    ibway_port_status status;

    start();
    step({.type = IBWAY_EVENT_PORT, .port = 2, .reading = {&down}});
    ASSERT_TRUE(ibway_resolver_port(host->resolver, 1, &status));
    EXPECT_STREQ(status.info->device, "mlx5_1");
}

TEST_F(Port, NewSmIsAskedAtOnceWhatTheOldOneLeftUnanswered)
{
    start();
    ask(by_gid(GUID_B));
    host->port.sm_lid = 3;
    shim_read_port(host, IBWAY_PROMPT_SM_CHANGE);
    EXPECT_EQ(sa_requests(IBWAY_SA_PATH), 2U);
    EXPECT_EQ(last(IBWAY_ACTION_SEND_SA).sa.to.dlid, 3);
}

TEST_F(Port, AnnouncesQuicklyUnlessEveryHostHasHadTheEvent)
{
    for (auto prompt : {IBWAY_PROMPT_PORT_ACTIVE, IBWAY_PROMPT_LID_CHANGE}) {
        start();
        EXPECT_TRUE(announces_quickly(prompt)) << prompt;
    }
    for (auto prompt : {IBWAY_PROMPT_SM_CHANGE, IBWAY_PROMPT_REREGISTER, IBWAY_PROMPT_PKEY_CHANGE,
                        IBWAY_PROMPT_NONE}) {
        start();
        host->port.sm_lid++;
        EXPECT_FALSE(announces_quickly(prompt)) << prompt;
        start();
        host->port.lid++;
        EXPECT_TRUE(announces_quickly(prompt)) << prompt;
    }
}

TEST_F(Port, EpochCountsReturnsSeenOrMissedAndQueuePairFailures)
{
    start();
    std::vector<uint8_t> epochs = {epoch()};
    shim_read_port(host, IBWAY_PROMPT_SM_CHANGE);
    EXPECT_EQ(epoch(), epochs[0]);

    set_active(false);
    set_active(true);
    epochs.push_back(epoch());
    for (auto prompt : {IBWAY_PROMPT_PORT_ACTIVE, IBWAY_PROMPT_PORT_ERROR}) {
        shim_read_port(host, prompt);
        epochs.push_back(epoch());
    }
    shim_wait(host, IBWAY_SECOND);
    fail_queue_pair();
    epochs.push_back(epoch());
    for (size_t i = 1; i < epochs.size(); i++)
        EXPECT_NE(epochs[i], epochs[i - 1]) << i;
}

TEST_F(Port, AsksAboutQosAgainOnlyIfTheSmMayBeAnother)
{
    for (auto prompt :
         {IBWAY_PROMPT_PORT_ACTIVE, IBWAY_PROMPT_SM_CHANGE, IBWAY_PROMPT_REREGISTER}) {
        start();
        shim_read_port(host, prompt);
        EXPECT_EQ(port_status().qos, IBWAY_QOS_UNKNOWN) << prompt;
    }
    start();
    shim_read_port(host, IBWAY_PROMPT_PKEY_CHANGE);
    EXPECT_EQ(port_status().qos, IBWAY_QOS_OFF);
    host->port.sm_lid++;
    shim_read_port(host, IBWAY_PROMPT_NONE);
    EXPECT_EQ(port_status().qos, IBWAY_QOS_UNKNOWN);
}

TEST_F(Port, SilentSaIsProbedAfterTheLastLookupHasFailed)
{
    start();
    ask(by_gid(GUID_B));
    shim_wait(host, 15 * IBWAY_SECOND);
    ASSERT_TRUE(port_status().sa_silent);
    EXPECT_GT(sa_requests(IBWAY_SA_CLASS_PORT_INFO), 0U);
}

TEST_F(Port, EventEndsTheWaitAfterARefusedTable)
{
    start("fabric_size 100");
    ASSERT_TRUE(launch_asks_for_a_table());
    sa_says(IBWAY_SA_INVALID);
    EXPECT_EQ(port_status().tables, IBWAY_TABLES_REFUSED);
    shim_read_port(host, IBWAY_PROMPT_SM_CHANGE);
    EXPECT_EQ(port_status().tables, IBWAY_TABLES_UNTRIED);
}

TEST_F(Port, FlushEndsTheWaitAfterATable)
{
    uint8_t table[IBWAY_SA_HEADER_SIZE];
    ibway_sa_header header;

    start("fabric_size 100");
    ASSERT_TRUE(launch_asks_for_a_table());
    ibway_sa_header_decode(&header, last(IBWAY_ACTION_SEND_SA).sa.bytes, IBWAY_MAD_SIZE);
    header.method |= IBWAY_SA_RESPONSE;
    header.record_size = IBWAY_PATH_SIZE;
    ibway_sa_header_encode(&header, table);
    step({.type = IBWAY_EVENT_SA_RESPONSE, .port = 1, .mad = {table, sizeof(table)}});
    ASSERT_EQ(port_status().tables, IBWAY_TABLES_AVAILABLE);
    step({IBWAY_EVENT_FLUSH});
    EXPECT_TRUE(launch_asks_for_a_table());
}

TEST_F(Port, RemovedWhileItFreesInPiecesLeavesNoTimer)
{
    start();
    preload_hosts(10000);
    for (auto type : {IBWAY_EVENT_PRELOAD_BEGIN, IBWAY_EVENT_PRELOAD_END, IBWAY_EVENT_FLUSH,
                      IBWAY_EVENT_PORT_REMOVED})
        step({type, 1});
    EXPECT_EQ(next_timer(), IBWAY_NEVER);
}

using QueuePair = Port;

TEST_F(QueuePair, IsReplacedAtOnceUnlessItsForerunnerHasJustFailed)
{
    start();
    fail_queue_pair();
    EXPECT_EQ(count(IBWAY_ACTION_OPEN_QP), 1U);
    fail_queue_pair();
    EXPECT_EQ(count(IBWAY_ACTION_OPEN_QP), 0U);
    shim_wait(host, 100 * IBWAY_MS);
    EXPECT_EQ(count(IBWAY_ACTION_OPEN_QP), 1U);
}

TEST_F(QueuePair, ThatIsClosedIsInNoGroup)
{
    start();
    set_active(false);
    EXPECT_FALSE(endpoint().groups[0].joined);
}

TEST_F(QueuePair, OpensOnlyOnce)
{
    start();
    step({.type = IBWAY_EVENT_QP_OPENED, .port = 1, .qp = host->qp, .qpn = 0x999});
    EXPECT_EQ(endpoint().qpn, unsigned(SHIM_QPN));
    EXPECT_EQ(shim_counter(host, IBWAY_COUNTER_MALFORMED), 0U);
}

using NewOptions = Port;

TEST_F(NewOptions, ThatTouchNeitherGroupsNorQueuesDisturbNothing)
{
    start();
    resolve_b();
    set_options("timeout 500\nsa_gid fe80::1");
    shim_wait(host, IBWAY_SECOND);
    EXPECT_EQ(host->action_count, 0U);
    EXPECT_EQ(state_of(addr("nodeB")), IBWAY_STATE_READY);
}

TEST_F(NewOptions, ForTheGroupsJoinAgainAndDropPaths)
{
    for (const char *option : {"route_prot acm", "min_mtu 1024", "min_rate 40"}) {
        start();
        resolve_b();
        set_options(option);
        EXPECT_GT(sa_requests(IBWAY_SA_MEMBER), 0U) << option;
        EXPECT_EQ(state_of(addr("nodeB")), IBWAY_STATE_INIT) << option;
    }
}

TEST_F(NewOptions, ForTheQueuesReplaceTheQueuePairAndKeepPaths)
{
    for (const char *option : {"resolve_depth 8", "send_depth 8", "recv_depth 1000"}) {
        start();
        resolve_b();
        set_options(option);
        const auto &open = last(IBWAY_ACTION_OPEN_QP).open;
        EXPECT_EQ(open.send_slots + open.receive_slots, 32 + 32 + 1024 - 24U) << option;
        EXPECT_EQ(state_of(addr("nodeB")), IBWAY_STATE_READY) << option;
    }
}

TEST_F(NewOptions, ThatMakeQosMatterHaveTheSaAsked)
{
    for (const char *before : {"route_prot acm", "qos_service_ids none"}) {
        start(before);
        set_options("");
        shim_wait(host, 400 * IBWAY_MS);
        EXPECT_EQ(sa_requests(IBWAY_SA_CLASS_PORT_INFO), 1U) << before;
    }
}

TEST_F(NewOptions, RefillTheMulticastBudgetOnlyForANewRate)
{
    start("multicast_rate 1");
    for (int i = 0; i < 2 * IBWAY_MULTICAST_BURST; i++)
        ask(addr(("ghost" + std::to_string(i)).c_str()));
    shim_wait(host, 500 * IBWAY_MS);
    set_options("multicast_rate 1");
    EXPECT_EQ(count(IBWAY_ACTION_SEND), 0U);
    set_options("multicast_rate 2");
    EXPECT_GT(count(IBWAY_ACTION_SEND), 2U);
}

TEST_F(NewOptions, ReleaseQueuedChecksOnlyForANewRate)
{
    start("verify_rate 1");
    for (int round = 0; round < 2; round++) {
        shim_wait(host, 2 * IBWAY_MINUTE);
        ask(by_gid(GUID_B));
        sa_gives(GUID_B, 8);
        ask(by_gid(GUID_C));
        if (round == 0)
            sa_gives(GUID_C, 9);
    }
    ASSERT_TRUE(answer().unverified);
    set_options("verify_rate 1");
    EXPECT_EQ(sa_requests(IBWAY_SA_PATH), 0U);
    set_options("verify_rate 2");
    EXPECT_EQ(sa_requests(IBWAY_SA_PATH), 1U);
}

using Files = Port;

TEST_F(Files, LineAnswersALookupThatWaitsForIt)
{
    start();
    preload_path(GUID_B, 8);
    ask(addr("nodeB"));
    preload("nodeB", GUID_B);
    EXPECT_TRUE(answer().preloaded);
}

TEST_F(Files, PathIsServedAtOnceAfterThePortHasReturnedOrChanged)
{
    start();
    preload_path(GUID_B, 8);
    for (bool returns : {true, false}) {
        shim_settle(host);
        if (returns)
            set_active(false);
        else
            host->port.mtu_code--;
        set_active(true);
        ask(by_gid(GUID_B));
        EXPECT_EQ(answer().origin, IBWAY_ORIGIN_PRELOAD);
    }
}

TEST_F(Files, FillNoMoreThanHalfOfTheCacheBeforeTheyAreUsed)
{
    start("cache_size 16");
    for (uint16_t lid = 100; lid < 200; lid++)
        preload_path(lid, lid);
    EXPECT_EQ(endpoint().peers, 8U);
}

TEST_F(Files, OldReadingIsFreedInSeveralPieces)
{
    unsigned pieces = 0;

    start("cache_size 16");
    preload_hosts(20000);
    step({IBWAY_EVENT_PRELOAD_BEGIN, 1});
    step({IBWAY_EVENT_PRELOAD_END, 1});
    for (; next_timer() != IBWAY_NEVER; pieces++)
        shim_wait(host, IBWAY_MS);
    EXPECT_GE(pieces, 2U);
}

using Selecting = Port;

TEST_F(Selecting, TargetComesBeforeTheHintsGid)
{
    start();
    ask_with({.target = addr("nodeA"), .hint = {.dgid = gid_of(GUID_B)}});
    EXPECT_EQ(answer().origin, IBWAY_ORIGIN_LOCAL);
}

TEST_F(Selecting, HintsLidIsTheTargetIfItIsAloneOrAFurtherOneUnderLmc)
{
    start();
    ask_with({.hint = {.dlid = 8}});
    EXPECT_EQ(last_question().dlid, 8);

    host->port.lid = 4;
    host->port.lmc = 1;
    shim_read_port(host, IBWAY_PROMPT_LID_CHANGE);
    ask_with({.hint = {.dgid = gid_of(GUID_C), .dlid = 11}});
    EXPECT_EQ(last_question().dlid, 11);
}

TEST_F(Selecting, LidZeroIsABadRequestButAnAddressThatBeginsWithZerosIsNot)
{
    start();
    ask(addr("::ffff:10.0.0.2"));
    EXPECT_EQ(answers(), 0U);
    ask(ibway_addr_of_lid(0));
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_BAD_REQUEST);
}

TEST_F(Selecting, GidGoesToThePortWithItsPrefixOrElseToTheFirst)
{
    start();
    add_second_port(ibway_gid_make(OTHER_PREFIX, 0x222), 6);
    ask(by_gid(GUID_B, OTHER_PREFIX));
    EXPECT_EQ(last(IBWAY_ACTION_SEND_SA).port, 2U);
    ask(by_gid(GUID_B, OTHER_PREFIX + 1));
    EXPECT_EQ(last(IBWAY_ACTION_SEND_SA).port, 1U);
}

TEST_F(Selecting, MulticastGidFitsNoPort)
{
    start();
    ask(by_gid(1, 0xff12401bffff0000));
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_NO_ENDPOINT);
}

TEST_F(Selecting, RocePortTakesAnotherPrefixOnlyIfThePortOrTheSourceIsNamed)
{
    const ibway_addr target = by_gid(GUID_B, OTHER_PREFIX);

    start("", true);
    ask(target);
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_NO_ENDPOINT);
    ask_with({.port = 1, .target = target});
    EXPECT_EQ(answer().status, IBWAY_OK);
    ask_with({.source = addr("nodeA"), .target = target});
    EXPECT_EQ(answer().status, IBWAY_OK);
}

TEST_F(Selecting, PartitionWithNoAddressCannotAskOtherHosts)
{
    start();
    set_pkeys({0xffff, 0x8001});
    for (const char *target : {"nodeB", "10.0.0.2"}) {
        shim_forget(host);
        ask_with({.target = addr(target), .hint = {.pkey = 0x8001}});
        EXPECT_EQ(answer().cause, IBWAY_CAUSE_NO_ENDPOINT);
    }
}

TEST_F(Selecting, PortThatIsDownIsBlamedOnlyIfItWouldHaveServed)
{
    start();
    set_active(false);
    ask(addr("nodeB"));
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_PORT_DOWN);
    ask_with({.source = addr("nodeA"), .target = addr("nodeB")});
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_PORT_DOWN);
    ask_with({.source = addr("other"), .target = addr("nodeB")});
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_NO_ENDPOINT);
}

TEST_F(Selecting, LookupThatNamesItsPortTriesNoOther)
{
    start();
    add_second_port(gid_of(0x222), 6);
    ask_with({.port = 1, .target = by_gid(GUID_B)});
    sa_says(IBWAY_SA_NO_RECORDS);
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_SA_NO_PATH);
}

TEST_F(Selecting, LinkLocalIpAddressIsNotTakenForAGidInTheNextPartition)
{
    start();
    set_pkeys({0xffff, 0x8001});
    add_address("nodeA-1", 0x8001);
    shim_settle(host);
    ask(addr("fe80::2"));
    shim_wait(host, 210 * IBWAY_MS);
    EXPECT_EQ(last(IBWAY_ACTION_SEND).qp, host->qp);
    EXPECT_EQ(last_message().target.type, IBWAY_ADDR_IPV6);
}

TEST_F(Selecting, PathFromAGroupServesEveryClassAndService)
{
    start("route_prot acm");
    overhear("nodeB", GUID_B, 8);
    ask_with({.target = addr("nodeB"), .hint = {.service_id = 77, .qos_class = 3}});
    EXPECT_EQ(answer().origin, IBWAY_ORIGIN_GROUP);
}

using Listing = Port;

TEST_F(Listing, GivesTheOriginOfEachBindingAndPath)
{
    std::vector<ibway_origin> origins;

    start();
    resolve_b();
    overhear("nodeC", GUID_C, 9);
    preload("nodeD", GUID_C + 1);
    for (const ibway_entry &entry : entries())
        origins.push_back(entry.origin);
    EXPECT_EQ(origins, (std::vector{IBWAY_ORIGIN_PEER, IBWAY_ORIGIN_PEER, IBWAY_ORIGIN_PRELOAD,
                                    IBWAY_ORIGIN_SA, IBWAY_ORIGIN_PEER, IBWAY_ORIGIN_NONE}));
}

TEST_F(Listing, HasEachDestinationThatIsBeingAskedForOnce)
{
    const ibway_addr ghost = addr("ghost");

    start();
    overhear("nodeB", GUID_B, 8);
    for (const ibway_addr &target : {ghost, addr("nodeB"), by_gid(GUID_C)})
        ask(target);
    EXPECT_EQ(listed(), (States{{"ghost", IBWAY_STATE_QUERY_ADDR},
                                {"nodeB", IBWAY_STATE_QUERY_ROUTE},
                                {"gid", IBWAY_STATE_QUERY_ROUTE},
                                {"gid", IBWAY_STATE_QUERY_ROUTE}}));
    EXPECT_EQ(listed(&ghost), (States{{"ghost", IBWAY_STATE_QUERY_ADDR}}));
}

TEST_F(Listing, HasNoJoins)
{
    owner.reset(host = shim_new("", 1, false));
    EXPECT_EQ(listed(), States{});
}

TEST_F(Listing, HasANameThatMustBeConfirmedButNotOneThatIsKnownToBeWrong)
{
    start();
    overhear("moved", GUID_B, 8);
    overhear("lapsed", GUID_C, 9);
    overhear("nodeC", GUID_C, 10);
    preload("removed", GUID_C);
    add_address("moved");
    step({IBWAY_EVENT_PRELOAD_BEGIN, 1});
    step({IBWAY_EVENT_PRELOAD_END, 1});

    States states = listed();
    states.erase("gid");
    EXPECT_EQ(states, (States{{"lapsed", IBWAY_STATE_INIT}, {"nodeC", IBWAY_STATE_ADDR_RESOLVED}}));
}

using Status = Port;

TEST_F(Status, HasTheGroupFromTheFirstAddressOn)
{
    owner.reset(host = shim_new("", 1, false));
    EXPECT_EQ(endpoint().group_count, 1U);
    set_pkeys({0xffff, 0x8001});
    shim_settle(host);
    remove_address("nodeA");
    EXPECT_EQ(endpoint(0).group_count, 1U);
    EXPECT_EQ(endpoint(1).group_count, 0U);
}

TEST_F(Status, ClientNamesAnActiveEndpointWithAddressesByNumberOrAddress)
{
    using Pkeys = std::vector<uint16_t>;

    start();
    set_pkeys({0xffff, 0x8001, 0x8002});
    add_address("nodeA-2", 0x8002);
    EXPECT_EQ(named_by({.endpoint = 1}), Pkeys{0xffff});
    EXPECT_EQ(named_by({.endpoint = 2, .port_number = 1}), Pkeys{0x8002});
    EXPECT_EQ(named_by({.endpoint = 1, .port_number = 2}), Pkeys{});
    EXPECT_EQ(named_by({.lookup = {.source = addr("nodeA-2")}}), Pkeys{0x8002});
    set_active(false);
    EXPECT_EQ(named_by({.endpoint = 1}), Pkeys{});
}

TEST_F(Status, ProbesCountEachRarePathThatWasTaken)
{
    std::map<std::string, uint64_t> hits;

    start();
    host->port.lid++;
    set_pkeys({0x8001});
    ask(addr("ghost"));
    set_active(false);
    for (size_t i = 0; i < ibway_resolver_probe_count(); i++)
        if (uint64_t times = ibway_resolver_probe_hits(host->resolver, i))
            hits[ibway_resolver_probe_name(i)] = times;
    EXPECT_EQ(hits, (decltype(hits){{"local-lid-or-gid-changed", 1},
                                    {"partition-removed", 1},
                                    {"port-down-with-waiters", 1}}));
}

} // namespace
