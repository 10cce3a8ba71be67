// What a lookup sends, waits for and is given while it finds an address and a path.
#include "lookup_fixture.h"

namespace
{

using namespace numbered_peers;

TEST_F(Lookups, OwnAddressCountsAsARouteHit)
{
    start();
    ask(addr("nodeA"));
    EXPECT_EQ(counter(IBWAY_COUNTER_ROUTE_HITS), 1U);
}

TEST_F(Lookups, OneThatIsRefusedIsCounted)
{
    start();
    ask_with({.port = 9, .target = name(10)});
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_NO_ENDPOINT);
    EXPECT_EQ(counter(IBWAY_COUNTER_RESOLVES), 1U);
}

TEST_F(Lookups, AnswerSaysWhetherItWaited)
{
    start();
    ask(gid(10));
    sa_answers();
    EXPECT_TRUE(answer().waited);
    ask(gid(10));
    EXPECT_FALSE(answer().waited);
}

TEST_F(Lookups, PeerCanBeEvictedOnceItsLookupHasEnded)
{
    start("cache_size 8");
    for (int peer = 10; peer < 40; peer++) {
        announces(peer);
        cache_paths({peer});
        cache_paths({peer}, {.qos_class = 3});
    }
    EXPECT_LE(endpoint().peers, 8U);
}

TEST_F(Lookups, QuestionForTheSaThatCannotBeSentFailsAtOnce)
{
    start();
    ask_with({.flags = IBWAY_LOOKUP_QUERY_SA, .hint = {.dlid = 10}});
    sending_fails(last(IBWAY_ACTION_SEND_SA));
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_NO_UMAD);
}

TEST_F(Lookups, SizeQueryThatTheSaPassesOverIsReportedAsDropped)
{
    start();
    for (int peer = 10; peer < 50; peer++)
        ask(gid(peer));
    sa_answers();
    wait(DEADLINE);
    EXPECT_EQ(port().tables, IBWAY_TABLES_SIZE_DROPPED);
}

TEST_F(Lookups, NamesAreStillAskedForIfJoiningAgainCannotBeSent)
{
    start();
    new_sm();
    ask(name(10));
    wait(2 * MS);
    ASSERT_TRUE(asks_for(last(IBWAY_ACTION_SEND_SA), IBWAY_SA_MEMBER));
    sending_fails(last(IBWAY_ACTION_SEND_SA));
    EXPECT_EQ(answers(), 0U);
}

TEST_F(Lookups, OwnPathInAClassTakesOneQueryForAllWhoWait)
{
    start();
    ask_with({.target = addr("nodeA"), .hint = {.qos_class = 3}});
    ask_with({.target = addr("nodeA"), .hint = {.qos_class = 3}});
    EXPECT_EQ(asked().size(), 1U);
}

TEST_F(Lookups, GidThatTheSaDoesNotKnowTakesNoRoomInTheCache)
{
    start();
    ask(gid(10));
    sa_says(IBWAY_SA_NO_RECORDS);
    EXPECT_EQ(endpoint().peers, 0U);
}

TEST_F(Lookups, WithNoSaAGidIsAllThatAPathNeeds)
{
    start("ethernet_ports yes", true);
    ask(ibway_addr_of_gid(&host->gid));
    ask(name(10));
    EXPECT_EQ(endpoint().peers, 0U);

    ask(gid(10), 2);
    EXPECT_EQ(answer().cookie, 2U);
    EXPECT_EQ(answer().status, IBWAY_OK);
    EXPECT_EQ(ibway_gid_guid(&answer().path.dgid), FIRST_GUID + 10);
}

TEST_F(Lookups, WithNoSaAQuestionForTheSaFailsAtOnce)
{
    start("ethernet_ports yes", true);
    ask_with({.flags = IBWAY_LOOKUP_QUERY_SA, .hint = {.dgid = gid_of(10)}});
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_SA_NO_PATH);
}

TEST_F(Lookups, AliasThatGoesFailsTheLookupsFromIt)
{
    start();
    for (bool replaced : {true, false}) {
        ibway_gid gids[] = {host->gid, gid_of(90)};
        host->port.gids = gids;
        host->port.gid_count = 2;
        shim_read_port(host, IBWAY_PROMPT_GID_CHANGE);
        forget();
        ask_with({.target = name(10 + replaced), .hint = {.sgid = gids[1]}});

        gids[1] = gid_of(91);
        host->port.gid_count = replaced ? 2 : 1;
        shim_read_port(host, IBWAY_PROMPT_GID_CHANGE);
        announces(10 + replaced);
        EXPECT_EQ(answer().cause, IBWAY_CAUSE_NO_ENDPOINT) << replaced;
    }
}

TEST_F(Lookups, AnswerSaysWhetherAFileGaveTheAddressOrThePath)
{
    start();
    step({.type = IBWAY_EVENT_PRELOAD_ADDRESS, .port = 1, .neighbour = {name(10), 0, gid_of(10)}});
    preload_path(11);
    announces(12);
    for (auto [target, preloaded] :
         {std::pair{name(10), true}, {gid(11), true}, {name(12), false}}) {
        forget();
        ask(target);
        sa_answers();
        EXPECT_EQ(answer().preloaded, preloaded);
    }
}

TEST_F(Lookups, PreloadedPathComesBeforeTheGroups)
{
    start("route_prot acm");
    announces(10);
    preload_path(10);
    ask(name(10));
    EXPECT_EQ(answer().origin, IBWAY_ORIGIN_PRELOAD);
}

TEST_F(Lookups, OverheardRecordsDoNotEvictOneThatALookupHasUsed)
{
    start("route_prot acm\ncache_size 8");
    announces(10);
    ask(name(10));
    wait(MS);
    for (int peer = 100; peer < 200; peer++)
        announces(peer);
    for (int other = 200; other < 300; other++)
        announces(10, name(other));
    EXPECT_EQ(state_of(name(10)), IBWAY_STATE_READY);
}

TEST_F(Lookups, NoPathIsNotBelievedOfAPeerThatHasBeenHeardSince)
{
    start();
    ask(gid(10));
    wait(MS);
    announces(10);
    sa_says(IBWAY_SA_NO_RECORDS);
    EXPECT_EQ(answers(), 0U);
    EXPECT_EQ(asked(), (Peers{10, 10}));
}

TEST_F(Lookups, PathIsAskedForAgainIfItsPeerChangesMeanwhile)
{
    start();
    announces(10);
    ask(name(10));
    ibway_action first = last(IBWAY_ACTION_SEND_SA);
    wait(MS);
    announces(10, name(10), 2);
    shim_sa_reply(host, &first, 0, path_bytes(path_to(10)).data(), IBWAY_PATH_SIZE);
    EXPECT_EQ(answers(), 0U);
    EXPECT_EQ(asked(), (Peers{10, 10}));
}

// The address is behind an IP gateway, and other hosts' multicasts may be in the way.
class OffLink : public Lookups
{
protected:
    void ask_behind(int dead_hosts)
    {
        start("resolve_depth 1");
        ask_for_dead_hosts(dead_hosts);
        ask(address);
        step({.type = IBWAY_EVENT_NEIGHBOUR, .port = 1, .neighbour = {address, 0, {}, true}});
    }

    const ibway_addr address = addr("198.19.0.1");
};

TEST_F(OffLink, FailureIsRemembered)
{
    ask_behind(0);
    wait(250 * MS);
    ask(address);
    EXPECT_EQ(answers(), 2U);
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_OFF_LINK);
}

TEST_F(OffLink, LookupWaitsForAMulticastThatSoonGoes)
{
    ask_behind(20);
    wait(SECOND);
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_OFF_LINK);
    EXPECT_GE(requests_for(address), 1U);
}

TEST_F(OffLink, MulticastThatIsStillQueuedAfterASecondIsDropped)
{
    ask_behind(60);
    wait(SECOND);
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_OFF_LINK);
    wait(SECOND);
    EXPECT_EQ(requests_for(address), 0U);
}

using Claims = Lookups;

TEST_F(Claims, OnlyAnotherPortsAnnouncementOfOurAddressIsAConflict)
{
    start();
    announces(10);
    hear(request("node11", "nodeA"), GUID_B, 8);
    hear(request("nodeA", "nodeA"), SHIM_GUID, SHIM_LID);
    EXPECT_EQ(counter(IBWAY_COUNTER_CONFLICTS), 0U);
}

TEST_F(Claims, ConflictThatGoesOnIsLoggedOnceAMinute)
{
    start();
    for (int second = 0; second < 90; second++) {
        announces(10, addr("nodeA"));
        wait(SECOND);
    }
    EXPECT_EQ(counter(IBWAY_COUNTER_CONFLICTS), 90U);
    EXPECT_EQ(count(IBWAY_ACTION_NOTICE), 2U);
}

TEST_F(Claims, AnotherProgramOnOurPortIsAnsweredButOurOwnEchoIsNot)
{
    start();
    ibway_acm_message message = request("nodeA", "other");
    shim_packet(host, &message, SHIM_GUID, SHIM_LID, SHIM_QPN, 0);
    EXPECT_EQ(count(IBWAY_ACTION_SEND), 0U);
    shim_packet(host, &message, SHIM_GUID, SHIM_LID, SHIM_QPN + 1, 0);
    EXPECT_EQ(last(IBWAY_ACTION_SEND).send.to.qpn, SHIM_QPN + 1U);
}

TEST_F(Claims, AddressThatWasOverheardToMoveIsAskedOfTheGroupOnce)
{
    start("route_prot acm");
    announces(10, addr("twin"));
    announces(11, addr("twin"));
    ask(addr("twin"));
    EXPECT_EQ(answer().path.dlid, 11);
    wait(SECOND);
    ask(addr("twin"));
    EXPECT_EQ(count(IBWAY_ACTION_SEND), 1U);
    EXPECT_EQ(last(IBWAY_ACTION_SEND).send.to.qpn, IBWAY_MULTICAST_QPN);
}

TEST_F(Claims, NeighbourTableUnsettlesAPeersOwnWordOnlyByNamingAnotherOwner)
{
    const ibway_addr address = addr("198.18.0.10");

    start();
    announces(10, address);
    neighbour_is(address, gid_of(10));
    neighbour_is(address, {});
    EXPECT_EQ(state_of(address), IBWAY_STATE_ADDR_RESOLVED);
    neighbour_is(address, gid_of(11));
    EXPECT_EQ(state_of(address), IBWAY_STATE_INIT);
}

TEST_F(Claims, NeighbourEntryThatChangesOrFailsTakesItsBindingAlong)
{
    const ibway_addr address = addr("198.18.0.10");

    start();
    ask(address);
    neighbour_is(address, gid_of(10));
    neighbour_is(address, gid_of(11));
    EXPECT_EQ(state_of(address), IBWAY_STATE_ADDR_RESOLVED);
    neighbour_is(address, {});
    EXPECT_EQ(state_of(address), IBWAY_STATE_INIT);
}

} // namespace
