// What the cache learns, keeps and gives up, as a resolver's clients see it.
#include "allocations.h"
#include "engine/resolver/saved.h"
#include "played_fabric.h"

namespace
{

class CacheNews : public PlayedFabric
{
protected:
    void start_with_four_lids_a_port()
    {
        start();
        host->port.lid = 4;
        host->port.lmc = 2;
        shim_read_port(host, IBWAY_PROMPT_LID_CHANGE);
        shim_settle(host);
    }
};

TEST_F(CacheNews, HitAllocatesNothing)
{
    start();
    fetch(by_gid(GUID_B), B);
    allocations_take();
    ask(by_gid(GUID_B));
    EXPECT_EQ(allocations_take().count, 0U);
    EXPECT_EQ(answers(), 2U);
}

TEST_F(CacheNews, PeerWithANewRateOrMtuLosesItsPath)
{
    for (ibway_acm_port port : {ibway_acm_port{3, 5, 1}, ibway_acm_port{7, 4, 1}}) {
        start();
        announces(B, "nodeB");
        fetch(addr("nodeB"), B);
        announces({B.guid, B.lid, B.qpn, port}, "nodeB");
        EXPECT_EQ(state(addr("nodeB")), IBWAY_STATE_ADDR_RESOLVED);
        EXPECT_EQ(counter(IBWAY_COUNTER_PEER_CHANGES), 1U);
    }
}

TEST_F(CacheNews, IbacmPeerLosesItsPathOnlyWithANewQueuePair)
{
    start();
    announces({GUID_B, 8, 100, {}}, "nodeB");
    fetch(addr("nodeB"), B);
    announces({GUID_B, 8, 100, {}}, "nodeB");
    EXPECT_EQ(state(addr("nodeB")), IBWAY_STATE_READY);
    announces({GUID_B, 8, 101, {}}, "nodeB");
    EXPECT_EQ(state(addr("nodeB")), IBWAY_STATE_ADDR_RESOLVED);
}

TEST_F(CacheNews, NewLidFromTheSaIsCountedAsAChange)
{
    start();
    announces(B, "nodeB");
    wait_ms(1);
    fetch(by_gid(GUID_B), {GUID_B, 20});
    EXPECT_EQ(counter(IBWAY_COUNTER_PEER_CHANGES), 1U);
}

TEST_F(CacheNews, PathFromOurOldLidIsNotServedEvenWhileTheSaIsSilent)
{
    start();
    fetch(by_gid(GUID_B), B);
    wait_ms(1);
    host->port.lid = 6;
    shim_read_port(host, IBWAY_PROMPT_LID_CHANGE);
    ask(by_gid(GUID_B));
    wait_ms(10000);
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_SA_SILENT);
}

TEST_F(CacheNews, PeerIsAskedForAgainWhenAPhysicalPortClaimsItsLid)
{
    start();
    fetch(by_gid(GUID_B), B);
    wait_ms(100);
    announces({GUID_C, B.lid}, "nodeC");
    EXPECT_EQ(state(by_gid(GUID_B)), IBWAY_STATE_INIT);
}

TEST_F(CacheNews, OlderClaimToItsLidLeavesAPeerAlone)
{
    start();
    fetch(by_gid(GUID_B), B);
    announces({GUID_C, B.lid}, "nodeC", 100);
    EXPECT_EQ(state(by_gid(GUID_B)), IBWAY_STATE_READY);
}

TEST_F(CacheNews, PathIsDiscardedIfItsPeerHasMovedSinceTheQuestion)
{
    start();
    ask(by_lid(8));
    announces({GUID_B, 20}, "nodeB");
    sa_gives(GUID_B, 8);
    EXPECT_EQ(answers(), 0U);
    EXPECT_EQ(state(addr("nodeB")), IBWAY_STATE_ADDR_RESOLVED);
}

TEST_F(CacheNews, PathIsDiscardedIfItsLidWasClaimedSinceTheQuestion)
{
    start();
    ask(by_lid(8));
    announces({GUID_C, 8}, "nodeC");
    sa_gives(GUID_B, 8);
    EXPECT_EQ(answers(), 0U);
    EXPECT_EQ(state(by_gid(GUID_B)), IBWAY_STATE_INIT);
}

TEST_F(CacheNews, ResponseFromAClaimedLidIsBelievedOnlyOfAVirtualFunction)
{
    for (bool is_virtual : {false, true}) {
        start();
        ask(addr("nodeB"));
        announces({GUID_C, 8}, "nodeC");
        says({GUID_B, 8, B.qpn, {7, 5, 1, is_virtual}}, response_to_last_request());
        EXPECT_EQ(state(addr("nodeB")),
                  is_virtual ? IBWAY_STATE_QUERY_ROUTE : IBWAY_STATE_QUERY_ADDR);
    }
}

TEST_F(CacheNews, ResponsesFromBeforeAPeersRestartCostOneNewRequest)
{
    start();
    ask(addr("10.0.0.2"));
    ibway_acm_message first = response_to_last_request();
    wait_ms(130);
    ibway_acm_message second = response_to_last_request();
    announces({B.guid, B.lid, B.qpn + 1}, "nodeB");
    shim_forget(host);

    says(B, first);
    says(B, second);
    EXPECT_EQ(state(addr("10.0.0.2")), IBWAY_STATE_QUERY_ADDR);
    EXPECT_EQ(packets(), 1U);
}

TEST_F(CacheNews, LatePacketStillTellsOfAnAddressThatIsNew)
{
    start();
    announces(B, "nodeB");
    announces(B, "10.0.0.2", 100);
    EXPECT_EQ(state(addr("10.0.0.2")), IBWAY_STATE_ADDR_RESOLVED);
}

TEST_F(CacheNews, LatePacketWithNothingNewDoesNotRestartACheck)
{
    start();
    announces(B, "nodeB");
    wait_ms(61000);
    ask(addr("nodeB"));
    announces(B, "nodeB", 62000);
    EXPECT_EQ(packets(), 1U);
}

TEST_F(CacheNews, GidIsCheckedByThePeersLatestAddress)
{
    start("route_prot acm");
    announces(B, "nodeB");
    announces(B, "former", 100);
    wait_ms(61000);
    ask(by_gid(GUID_B));
    EXPECT_TRUE(is(last_packet().target, addr("nodeB")));
}

TEST_F(CacheNews, GidIsNotCheckedByAnAddressThatHasMovedAway)
{
    start("route_prot acm");
    announces(B, "service");
    announces(C, "service");
    wait_ms(61000);
    ask(by_gid(GUID_B));
    EXPECT_TRUE(is(last_packet().target, by_gid(GUID_B)));
}

TEST_F(CacheNews, AddressThatWasHeardToMoveIsAskedOfTheGroupOnce)
{
    start("route_prot acm");
    announces(B, "service");
    announces(C, "service");
    for (int use = 0; use < 2; use++) {
        ask(addr("service"));
        EXPECT_EQ(answer().path.dlid, C.lid);
        wait_ms(1000);
    }
    EXPECT_EQ(packets(), 1U);
    EXPECT_TRUE(last_was_multicast());
}

TEST_F(CacheNews, NeighbourEntryThatMovesToAKnownPeerCostsNoQuery)
{
    start();
    fetch(by_gid(GUID_C), C);
    ask(addr("10.0.0.9"));
    neighbour_is("10.0.0.9", GUID_B);
    sa_gives(GUID_B, 8);
    neighbour_is("10.0.0.9", GUID_B);
    ASSERT_EQ(state(addr("10.0.0.9")), IBWAY_STATE_READY);

    wait_ms(1000);
    neighbour_is("10.0.0.9", GUID_C);
    shim_forget(host);
    ask(addr("10.0.0.9"));
    ASSERT_EQ(answers(), 1U);
    EXPECT_EQ(answer().path.dlid, C.lid);
    EXPECT_EQ(count(IBWAY_ACTION_SEND_SA), 0U);
}

TEST_F(CacheNews, AnyDifferenceInOnePathHasTheOthersFetchedAgain)
{
    void (*const changes[])(ibway_path &) = {
        [](ibway_path &path) { path.sl++; },
        [](ibway_path &path) { path.mtu--; },
        [](ibway_path &path) { path.rate++; },
        [](ibway_path &path) { path.packet_life++; },
        [](ibway_path &path) { path.hop_limit++; },
        [](ibway_path &path) { path.traffic_class++; },
        [](ibway_path &path) { path.flow_label++; },
        [](ibway_path &path) { path.reversible = false; },
    };

    for (const auto &change : changes) {
        start();
        fetch(by_gid(GUID_B), B);
        fetch(by_gid(GUID_C), C);
        wait_ms(1000);

        ibway_path path = path_to(GUID_B, 8);
        change(path);
        ask_with({.flags = IBWAY_LOOKUP_CONFIRM, .target = by_gid(GUID_B)});
        sa_says(0, path_bytes(path));
        EXPECT_EQ(state(by_gid(GUID_C)), IBWAY_STATE_ADDR_RESOLVED) << &change - changes;
    }
}

TEST_F(CacheNews, FailureIsForgottenOnlyWhenANewOrChangedPeerAnnouncesItself)
{
    auto forgotten_after = [&](const Sender &from, const char *target) {
        start();
        announces(B, "peer");
        ask(by_lid(77));
        sa_says(IBWAY_SA_NO_RECORDS);
        says(from, request(target, "peer"));
        ask(by_lid(77));
        return questions().size() == 2;
    };

    EXPECT_TRUE(forgotten_after(C, "peer"));
    EXPECT_TRUE(forgotten_after({B.guid, 20}, "peer"));
    EXPECT_TRUE(forgotten_after({B.guid, B.lid, B.qpn + 1}, "peer"));
    EXPECT_FALSE(forgotten_after(B, "peer"));
    EXPECT_FALSE(forgotten_after(C, "other"));
}

TEST_F(CacheNews, FlushOrAFloodOfFailuresForgetsTheOldOnes)
{
    auto is_remembered = [&](uint16_t lid) {
        shim_forget(host);
        ask(by_lid(lid));
        if (answers())
            return true;
        sa_says(IBWAY_SA_NO_RECORDS);
        return false;
    };

    start();
    for (int round = 0; round < 2; round++) {
        flush();
        for (uint16_t lid = 100; lid < 5100; lid++)
            ASSERT_FALSE(is_remembered(lid));
        EXPECT_TRUE(is_remembered(5000));
        EXPECT_FALSE(is_remembered(100));
    }
}

TEST_F(CacheNews, FurtherLidOfAKnownPortIsAskedForByThatLid)
{
    start_with_four_lids_a_port();
    fetch(by_lid(8), B);
    ask(by_lid(10));
    EXPECT_EQ(last_question().dlid, 10);
}

TEST_F(CacheNews, PathToAFurtherLidDoesNotMoveThePeer)
{
    start_with_four_lids_a_port();
    announces(B, "nodeB");
    wait_ms(1);
    fetch(addr("nodeB"), {GUID_B, 10});
    EXPECT_EQ(answer().path.dlid, 10);
    EXPECT_EQ(counter(IBWAY_COUNTER_PEER_CHANGES), 0U);
}

TEST_F(CacheNews, PortWithOneLidIsFoundByItUnderLmc)
{
    start_with_four_lids_a_port();
    announces(C, "nodeC");
    fetch(addr("nodeC"), C);
    EXPECT_EQ(state(by_lid(C.lid)), IBWAY_STATE_READY);
}

TEST_F(CacheNews, LinkLocalGidStandsForItselfOnEthernet)
{
    start("", true);
    host->gid = ibway_gid_make(0x20010db800000000, SHIM_GUID);
    shim_read_port(host, IBWAY_PROMPT_GID_CHANGE);
    ask_with({.port = 1, .target = by_gid(GUID_B)});
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_NONE);
    EXPECT_TRUE(is(ibway_addr_of_gid(&answer().path.dgid), by_gid(GUID_B)));
}

TEST_F(CacheNews, FlushOfOneNameTakesAllOfItsPeersAddressesAndNoOthers)
{
    start();
    announces(B, "nodeB");
    announces(B, "10.0.0.2");
    announces(C, "nodeC");
    flush(addr("nodeB"));
    EXPECT_EQ(endpoint().peers, 1U);
    EXPECT_EQ(endpoint().bindings, 1U);
    EXPECT_EQ(state(addr("10.0.0.2")), IBWAY_STATE_INIT);
    EXPECT_EQ(state(addr("nodeC")), IBWAY_STATE_ADDR_RESOLVED);
}

class CacheRoom : public PlayedFabric
{
protected:
    static Sender numbered(uint16_t number)
    {
        return {0x200000U + number, uint16_t(100 + number)};
    }

    void overhear(uint16_t number)
    {
        announces(numbered(number), ("host" + std::to_string(number)).c_str());
    }

    bool is_known(uint16_t number)
    {
        return state(by_gid(numbered(number).guid)) != IBWAY_STATE_INIT;
    }

    void fetch_in_class(const Sender &peer, uint16_t qos_class)
    {
        ask_with(in_class(peer.guid, qos_class));
        sa_gives(peer.guid, peer.lid);
    }
};

TEST_F(CacheRoom, LongestUnconfirmedOfTheUnusedPeersGoesFirst)
{
    start("cache_size 4");
    fetch(by_gid(GUID_B), B);
    for (uint16_t number : {2, 3, 1})
        overhear(number);

    fetch(by_gid(GUID_C), C);
    EXPECT_FALSE(is_known(2));
    overhear(4);
    EXPECT_FALSE(is_known(3));
    EXPECT_TRUE(is_known(1));
    EXPECT_TRUE(is_known(4));
    EXPECT_EQ(state(by_gid(GUID_B)), IBWAY_STATE_READY);
}

TEST_F(CacheRoom, PeerThatALookupWaitsForIsNotEvicted)
{
    start("cache_size 4");
    announces(B, "nodeB");
    ask(addr("nodeB"));
    for (uint16_t number = 0; number < 8; number++) {
        wait_ms(1);
        fetch(by_gid(numbered(number).guid), numbered(number));
    }
    EXPECT_EQ(state(addr("nodeB")), IBWAY_STATE_QUERY_ROUTE);
}

TEST_F(CacheRoom, PeerWithTheMostClassesLosesThem)
{
    for (auto [most, fewest] : {std::pair(B, C), std::pair(C, B)}) {
        start("cache_size 4");
        fetch_in_class(fewest, 1);
        for (uint16_t qos_class : {1, 2, 3})
            fetch_in_class(most, qos_class);
        fetch_in_class(fewest, 2);
        EXPECT_NE(state(in_class(most.guid, 3)), IBWAY_STATE_READY);
        EXPECT_EQ(state(in_class(fewest.guid, 1)), IBWAY_STATE_READY);
    }
}

class CacheFiles : public PlayedFabric
{
protected:
    void hosts_line(const char *name, uint64_t guid)
    {
        step({.type = IBWAY_EVENT_PRELOAD_ADDRESS,
              .port = 1,
              .neighbour = {addr(name), 0, gid(guid)}});
    }

    void route_line(uint64_t guid, uint16_t lid)
    {
        ibway_path path = path_to(guid, lid);
        step({.type = IBWAY_EVENT_PRELOAD_PATH, .port = 1, .path = &path});
    }

    void reload_with_route(uint64_t guid, uint16_t lid)
    {
        step({IBWAY_EVENT_PRELOAD_BEGIN, 1});
        route_line(guid, lid);
        step({IBWAY_EVENT_PRELOAD_END, 1});
    }

    // The LID of a lookup's answer, or 0 unless that comes at once from the route file.
    uint16_t preloaded_lid(const ibway_addr &target)
    {
        shim_forget(host);
        ask(target);
        return answers() && answer().origin == IBWAY_ORIGIN_PRELOAD ? answer().path.dlid : 0;
    }

    void move_to_a_new_resolver()
    {
        ibway_resolver *old = host->resolver;

        host->resolver = ibway_resolver_new(&host->options.resolver, 2);
        ibway_resolver_export(
            old, IBWAY_EXPORT_ALL, host->now_ns,
            [](void *to, const ibway_event *event) { shim_step(static_cast<shim *>(to), event); },
            host);
        ibway_resolver_free(old);
    }
};

TEST_F(CacheFiles, RouteIsFoundByLidAndByGidAfterAFlush)
{
    start();
    route_line(GUID_B, 8);
    for (const ibway_addr &target : {by_lid(8), by_gid(GUID_B)}) {
        flush();
        EXPECT_EQ(preloaded_lid(target), 8);
    }
}

TEST_F(CacheFiles, RouteServesAPeerThatWasHeardAtItsLid)
{
    start();
    announces(B, "nodeB");
    route_line(GUID_B, 8);
    EXPECT_EQ(preloaded_lid(addr("nodeB")), 8);
}

TEST_F(CacheFiles, RouteWithoutAUnicastLidIsIgnored)
{
    start();
    route_line(GUID_B, 0xc001);
    route_line(GUID_C, 0);
    EXPECT_EQ(state(by_gid(GUID_B)), IBWAY_STATE_INIT);
    EXPECT_EQ(state(by_gid(GUID_C)), IBWAY_STATE_INIT);
}

TEST_F(CacheFiles, LaterRouteToALidReplacesTheEarlier)
{
    start();
    route_line(GUID_B, 8);
    route_line(GUID_B, 9);
    route_line(GUID_C, 9);
    EXPECT_EQ(preloaded_lid(by_gid(GUID_B)), 8);
    EXPECT_EQ(preloaded_lid(by_gid(GUID_C)), 9);
}

TEST_F(CacheFiles, ReloadMovesARoute)
{
    start();
    route_line(GUID_B, 8);
    reload_with_route(GUID_B, 20);
    EXPECT_EQ(preloaded_lid(by_gid(GUID_B)), 20);
}

TEST_F(CacheFiles, ReloadRenewsARouteThatHasExpired)
{
    start("route_timeout 1");
    route_line(GUID_B, 8);
    wait_ms(61000);
    ASSERT_NE(state(by_gid(GUID_B)), IBWAY_STATE_READY);
    reload_with_route(GUID_B, 8);
    EXPECT_EQ(preloaded_lid(by_gid(GUID_B)), 8);
}

TEST_F(CacheFiles, NameDoesNotFallBackToALineThatTheFabricHasContradicted)
{
    start();
    hosts_line("service", GUID_B);
    announces(C, "service");
    wait_ms(61000);
    ask(addr("service"));
    wait_ms(10000);
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_NO_OWNER);
}

TEST_F(CacheFiles, NewResolverTakesOverEveryLine)
{
    start();
    hosts_line("nodeB", GUID_B);
    route_line(GUID_B, 9);
    route_line(GUID_B, 8);
    move_to_a_new_resolver();
    flush();
    EXPECT_EQ(preloaded_lid(addr("nodeB")), 9);
    EXPECT_EQ(preloaded_lid(by_lid(8)), 8);
}

} // namespace
