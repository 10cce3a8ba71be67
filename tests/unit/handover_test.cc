// Giving what one resolver knows to another: at once for a recording, or over a restart.
#include "engine/resolver/saved.h"
#include "resolver_driver.h"

#include <algorithm>

namespace
{

class Handover : public Driver
{
protected:
    // Afterwards the actions are the new resolver's alone.
    void hand_over(ibway_export what = IBWAY_EXPORT_ALL)
    {
        ibway_resolver *old = host->resolver;

        host->resolver = ibway_resolver_new(&host->options.resolver, ++seed);
        shim_forget(host);
        ibway_resolver_export(
            old, what, host->now_ns,
            [](void *to, const ibway_event *event) { shim_step(static_cast<shim *>(to), event); },
            host);
        ibway_resolver_free(old);
    }

    // How many records of one kind a saved cache would have.
    ptrdiff_t saved(ibway_saved_kind kind)
    {
        std::vector<ibway_saved> all;

        ibway_resolver_export(
            host->resolver, IBWAY_EXPORT_CACHE, host->now_ns,
            [](void *to, const ibway_event *event) {
                if (event->type == IBWAY_EVENT_RESTORE)
                    static_cast<std::vector<ibway_saved> *>(to)->push_back(*event->saved);
            },
            &all);
        return std::count_if(all.begin(), all.end(),
                             [kind](const ibway_saved &record) { return record.kind == kind; });
    }

    void restore(const ibway_saved &record, uint32_t port = 1)
    {
        step({.type = IBWAY_EVENT_RESTORE, .port = port, .saved = &record});
    }

    ibway_saved peer_record(uint64_t guid, uint16_t lid)
    {
        return {.kind = IBWAY_SAVED_PEER,
                .pkey = 0xffff,
                .gid = gid_of(guid),
                .peer = {.heard_ns = host->now_ns, .qpn = 0x2ad1, .lid = lid}};
    }

    ibway_saved binding_record(const ibway_addr &name, ibway_origin origin)
    {
        return {.kind = IBWAY_SAVED_BINDING,
                .pkey = 0xffff,
                .gid = gid_of(GUID_B),
                .origin = origin,
                .learnt_ns = host->now_ns,
                .binding = {name, 0x2ad1, 8}};
    }

    ibway_saved path_record(ibway_origin origin)
    {
        return {.kind = IBWAY_SAVED_PATH,
                .pkey = 0xffff,
                .gid = gid_of(GUID_B),
                .origin = origin,
                .learnt_ns = host->now_ns,
                .path = {.dlid = 8, .sl = 9}};
    }

    // Hears from a host that runs ibwayd, and asks for the path to it.
    void ask_for_ibway_peer(uint16_t lid)
    {
        ibway_acm_message message = request("nobody", std::to_string(lid).c_str());
        message.port = {7, 5};
        hear(message, lid, lid);
        ask(by_gid(lid));
    }

    uint64_t failures(ibway_cause cause)
    {
        struct ibway_resolver_status status;
        ibway_resolver_status(host->resolver, &status);
        return status.failures[cause];
    }

    uint64_t seed = 1;
};

TEST_F(Handover, CachedPathIsServedAtOnceByNameGidAndLid)
{
    start();
    overhear("nodeB", GUID_B, 8);
    ask(ibway_addr_of_lid(8));
    sa_says(0);
    hand_over();
    for (const ibway_addr &target : {addr("nodeB"), by_gid(GUID_B), ibway_addr_of_lid(8)}) {
        shim_forget(host);
        ask(target);
        EXPECT_EQ(path_bytes(answer().path), from_hex(PATH_TO_B));
        EXPECT_EQ(host->action_count, 1U);
    }
}

TEST_F(Handover, LidStillNamesThePhysicalPortAmongTheGidsThatShareIt)
{
    ibway_acm_message message = request("nobody", "guest");

    start();
    for (uint64_t guid = 1; guid <= 100; guid++)
        hear(message, guid, 8);
    message.port = {7, 5};
    hear(message, GUID_B, 8);
    ask(by_gid(GUID_B));
    sa_says(0);
    hand_over();
    ask(ibway_addr_of_lid(8));
    EXPECT_EQ(path_bytes(answer().path), from_hex(PATH_TO_B));
}

TEST_F(Handover, PathForAClassServesOnlyThatClass)
{
    const ibway_lookup lookup = {.target = by_gid(GUID_B), .hint = {.qos_class = 3}};

    start();
    ask_with(lookup);
    sa_says(0);
    hand_over();
    ask_with(lookup);
    EXPECT_EQ(answer().status, IBWAY_OK);
    EXPECT_EQ(state_of(by_gid(GUID_B)), IBWAY_STATE_ADDR_RESOLVED);
}

TEST_F(Handover, GidIsStillCheckedByAnAddressThatIbacmAnswers)
{
    start();
    resolve_b();
    hand_over();
    shim_wait(host, 2 * IBWAY_MINUTE);
    ask(by_gid(GUID_B));
    EXPECT_STREQ(reinterpret_cast<const char *>(last_message().target.bytes), "nodeB");
}

TEST_F(Handover, RecordsInUseStillOutlastOverheardOnes)
{
    start("cache_size 16");
    resolve_b();
    hand_over();
    for (uint16_t i = 100; i < 300; i++)
        overhear("host" + std::to_string(i), i, i);
    for (uint16_t i = 100; i < 300; i++)
        overhear("name" + std::to_string(i), GUID_C, 9);
    EXPECT_EQ(state_of(addr("nodeB")), IBWAY_STATE_READY);
}

TEST_F(Handover, PatternGoesOnDerivingPaths)
{
    start("route_prot auto");
    for (uint16_t lid = 11; lid <= 17; lid++) {
        ask_for_ibway_peer(lid);
        ibway_path path = last_question();
        path.dlid = lid;
        path.slid = SHIM_LID;
        path.sl = 6;
        path.mtu = ibway_exactly(5);
        path.rate = ibway_exactly(7);
        sa_says(0, path_bytes(path));
    }
    hand_over();
    ask_for_ibway_peer(18);
    EXPECT_EQ(answer().origin, IBWAY_ORIGIN_DERIVED);
    EXPECT_EQ(answer().path.sl, 6);
}

TEST_F(Handover, QueuePairStaysOpenAndInItsGroups)
{
    start("route_prot acm");
    uint32_t qp = host->qp;
    hand_over();
    shim_wait(host, IBWAY_MINUTE);
    for (auto type :
         {IBWAY_ACTION_OPEN_QP, IBWAY_ACTION_CLOSE_QP, IBWAY_ACTION_ATTACH, IBWAY_ACTION_SEND_SA})
        EXPECT_EQ(count(type), 0U) << type;
    EXPECT_EQ(endpoint().qpn, unsigned(SHIM_QPN));
    EXPECT_TRUE(endpoint().groups[0].joined && endpoint().groups[1].joined);

    ask(addr("nodeB"));
    EXPECT_EQ(last(IBWAY_ACTION_SEND).qp, qp);
    EXPECT_EQ(last(IBWAY_ACTION_SEND).send.to.dlid, 0xc001);
}

TEST_F(Handover, PeersSeeTheSameEpoch)
{
    start();
    set_active(false);
    set_active(true);
    shim_settle(host);
    hear(request("nodeA", "nodeB"), GUID_B, 8);
    uint8_t epoch = last_message().port.epoch;
    hand_over();
    hear(request("nodeA", "nodeB"), GUID_B, 8);
    EXPECT_EQ(last_message().port.epoch, epoch);
}

TEST_F(Handover, UnansweredJoinIsSentAgainForTheSameQueuePair)
{
    owner.reset(host = shim_new("", 1, false));
    hand_over();
    EXPECT_EQ(count(IBWAY_ACTION_OPEN_QP), 0U);
    EXPECT_EQ(sa_requests(IBWAY_SA_MEMBER), 1U);
    shim_settle(host);
    EXPECT_TRUE(endpoint().groups[0].joined);
}

TEST_F(Handover, UnansweredRejoinIsSentAgainWhileTheOldGroupServes)
{
    start();
    shim_read_port(host, IBWAY_PROMPT_REREGISTER);
    hand_over();
    EXPECT_EQ(sa_requests(IBWAY_SA_MEMBER), 1U);
    EXPECT_FALSE(endpoint().groups[0].joined);
}

TEST_F(Handover, RocePortGoesOnAskingOnItsQueuePair)
{
    start("", true);
    hand_over();
    shim_wait(host, IBWAY_MINUTE);
    ask(addr("nodeB"));
    hear(response_to_last_request(), GUID_B, 0);
    EXPECT_EQ(answer().status, IBWAY_OK);
    EXPECT_EQ(count(IBWAY_ACTION_OPEN_QP) + count(IBWAY_ACTION_SEND_SA), 0U);
}

TEST_F(Handover, QueuePairHandleIsNotUsedTwice)
{
    start();
    uint32_t qp = host->qp;
    hand_over();
    step({IBWAY_EVENT_QP_FAILED, 1, qp});
    shim_wait(host, IBWAY_SECOND);
    EXPECT_EQ(last(IBWAY_ACTION_CLOSE_QP).qp, qp);
    EXPECT_NE(last(IBWAY_ACTION_OPEN_QP).qp, qp);
}

TEST_F(Handover, WaitingLookupIsAnsweredByTheNewResolver)
{
    start();
    ask_with({.cookie = 42, .target = by_gid(GUID_B), .hint = {.service_id = 77, .qos_class = 3}});
    hand_over();
    EXPECT_EQ(last_question().qos_class, 3);
    sa_says(0);
    ASSERT_EQ(answers(), 1U);
    EXPECT_EQ(answer().cookie, 42U);
    EXPECT_EQ(answer().path.service_id, 77U);
}

TEST_F(Handover, WaitingLookupKeepsItsDeadline)
{
    start();
    ask_with({.max_wait_ns = 3 * IBWAY_SECOND, .target = addr("ghost")});
    shim_wait(host, IBWAY_SECOND);
    hand_over();
    shim_wait(host, 2 * IBWAY_SECOND - 1);
    EXPECT_EQ(answers(), 0U);
    shim_wait(host, 1);
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_NO_OWNER);
}

TEST_F(Handover, DirectQueryIsAskedAgainWithItsFields)
{
    start();
    resolve_b();
    ask_with({.flags = IBWAY_LOOKUP_QUERY_SA, .hint = {.dgid = gid_of(GUID_B), .sl = 4}});
    hand_over();
    EXPECT_EQ(answers(), 0U);
    EXPECT_EQ(last_question().sl, 4);
}

TEST_F(Handover, NodelayLookupIsNotAnsweredAgain)
{
    start();
    ask_with({.flags = IBWAY_LOOKUP_NODELAY, .target = addr("ghost")});
    hand_over();
    shim_wait(host, IBWAY_MINUTE);
    EXPECT_EQ(answers(), 0U);
}

TEST_F(Handover, CountersGoOnAndCountAWaitingLookupOnce)
{
    start();
    resolve_b();
    ask({});
    ask(addr("ghost"));
    hand_over();
    EXPECT_EQ(shim_counter(host, IBWAY_COUNTER_RESOLVES), 3U);
    EXPECT_EQ(endpoint().counters[IBWAY_COUNTER_RESOLVES], 2U);
    EXPECT_EQ(failures(IBWAY_CAUSE_BAD_REQUEST), 1U);
}

TEST_F(Handover, LookupThatHasMovedToAnotherPartitionIsCountedOnce)
{
    start();
    set_pkeys({0xffff, 0x8001});
    shim_settle(host);
    ask(by_gid(GUID_B));
    sa_says(IBWAY_SA_NO_RECORDS);
    ASSERT_EQ(last_question().pkey, 0x8001);
    hand_over();
    EXPECT_EQ(endpoint(0).counters[IBWAY_COUNTER_RESOLVES], 1U);
    EXPECT_EQ(endpoint(1).counters[IBWAY_COUNTER_RESOLVES], 0U);
}

TEST_F(Handover, SilentSaIsStillProbedUntilItIsBack)
{
    start("qos_service_ids none");
    ask(by_gid(GUID_B));
    shim_wait(host, IBWAY_MINUTE);
    ibway_port_status before = port_status();
    hand_over();
    EXPECT_TRUE(port_status().sa_silent);
    EXPECT_EQ(port_status().sa_answered_ns, before.sa_answered_ns);
    shim_wait(host, 2 * IBWAY_SECOND);
    sa_says(0, Bytes(72));
    EXPECT_FALSE(port_status().sa_silent);
}

TEST_F(Handover, PreloadedLinesOutlastALaterFlush)
{
    start();
    preload("nodeB", GUID_B);
    preload_path(GUID_B, 8);
    hand_over();
    step({IBWAY_EVENT_FLUSH});
    ask(addr("nodeB"));
    EXPECT_EQ(answer().origin, IBWAY_ORIGIN_PRELOAD);
    EXPECT_EQ(answer().path.dlid, 8);
}

TEST_F(Handover, ReloadThatIsUnderWayIsEndedByTheNewResolver)
{
    start();
    preload("old", GUID_B);
    step({IBWAY_EVENT_PRELOAD_BEGIN, 1});
    preload("new", GUID_C);
    hand_over();
    EXPECT_EQ(state_of(addr("old")), IBWAY_STATE_ADDR_RESOLVED);
    step({IBWAY_EVENT_PRELOAD_END, 1});
    EXPECT_EQ(state_of(addr("old")), IBWAY_STATE_INIT);
    EXPECT_EQ(state_of(addr("new")), IBWAY_STATE_ADDR_RESOLVED);
}

TEST_F(Handover, PortThatIsDownStaysDownAndKeepsItsCacheAndAddress)
{
    start();
    resolve_b();
    set_active(false);
    hand_over();
    EXPECT_EQ(count(IBWAY_ACTION_OPEN_QP), 0U);
    ask(addr("nodeB"));
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_PORT_DOWN);
    set_active(true);
    EXPECT_EQ(state_of(addr("nodeB")), IBWAY_STATE_ADDR_RESOLVED);
    EXPECT_EQ(state_of(addr("nodeA")), IBWAY_STATE_READY);
}

TEST_F(Handover, SuspectPathStaysSuspect)
{
    start();
    resolve_b();
    shim_read_port(host, IBWAY_PROMPT_SM_CHANGE);
    shim_settle(host);
    hand_over();
    EXPECT_EQ(state_of(by_gid(GUID_B)), IBWAY_STATE_ADDR_RESOLVED);
}

TEST_F(Handover, ListingThatIsUnderWayHasEachEntryOnce)
{
    start();
    for (uint16_t i = 100; i < 1100; i++)
        overhear("host" + std::to_string(i), i, i);
    ibway_listing *listing = ibway_listing_new(nullptr);
    ibway_listing_gather(listing, host->resolver, host->now_ns);
    hand_over();

    std::vector<ibway_entry> all = entries(listing);
    ASSERT_EQ(all.size(), 2000U);
    for (size_t i = 1; i < all.size(); i++)
        ASSERT_FALSE(ibway_addr_equal(&all[i - 1].addr, &all[i].addr));
}

using SavedCache = Handover;

TEST_F(SavedCache, IsServedOnlyOnceThePeerHasConfirmedIt)
{
    start();
    resolve_b();
    hand_over(IBWAY_EXPORT_CACHE);
    EXPECT_EQ(endpoint().address_count, 0U);
    EXPECT_EQ(shim_counter(host, IBWAY_COUNTER_RESOLVES), 0U);
    add_address("nodeA");
    shim_settle(host);

    ask(addr("nodeB"));
    EXPECT_EQ(answers(), 0U);
    hear(response_to_last_request(), GUID_B, 8);
    EXPECT_EQ(path_bytes(answer().path), from_hex(PATH_TO_B));
}

TEST_F(SavedCache, LeavesOutWhatAFileOrAGroupGivesAgain)
{
    start("route_prot acm");
    preload("nodeC", GUID_C);
    overhear("nodeB", GUID_B, 8);
    ask(addr("nodeB"));
    EXPECT_EQ(saved(IBWAY_SAVED_PEER), 1);
    EXPECT_EQ(saved(IBWAY_SAVED_BINDING), 1);
    EXPECT_EQ(saved(IBWAY_SAVED_PATH), 0);
}

TEST_F(SavedCache, LeavesOutAPortThatIsDown)
{
    start();
    set_active(false);
    EXPECT_EQ(saved(IBWAY_SAVED_PORT), 0);
}

TEST_F(SavedCache, NeverReplacesWhatHasBeenLearnt)
{
    start();
    resolve_b();
    overhear("nodeC", GUID_C, 9);
    restore(peer_record(GUID_B, 44));
    restore(path_record(IBWAY_ORIGIN_SA));
    restore(binding_record(addr("nodeC"), IBWAY_ORIGIN_NEIGHBOUR));
    EXPECT_EQ(endpoint().peers, 2U);
    ask(addr("nodeB"));
    EXPECT_EQ(path_bytes(answer().path), from_hex(PATH_TO_B));
    ask(addr("nodeC"));
    ibway_path asked = last_question();
    EXPECT_EQ(ibway_gid_guid(&asked.dgid), GUID_C);
}

TEST_F(SavedCache, FillsNoMoreThanCacheSize)
{
    start("cache_size 16");
    for (uint16_t i = 100; i < 200; i++)
        restore(peer_record(i, i));
    EXPECT_EQ(endpoint().peers, 16U);
}

TEST_F(SavedCache, GivesAddressesFromPeersAndNeighboursAndPathsFromTables)
{
    start();
    restore(peer_record(GUID_B, 8));
    restore(binding_record(addr("nodeB"), IBWAY_ORIGIN_PEER));
    restore(binding_record(addr("10.0.0.2"), IBWAY_ORIGIN_NEIGHBOUR));
    restore(path_record(IBWAY_ORIGIN_TABLE));
    EXPECT_EQ(state_of(addr("nodeB")), IBWAY_STATE_READY);
    EXPECT_EQ(state_of(addr("10.0.0.2")), IBWAY_STATE_READY);
}

TEST_F(SavedCache, RecordsThatNoResolverWritesAreDropped)
{
    start();
    restore(peer_record(GUID_C, 0xc000));
    restore(binding_record(addr("early"), IBWAY_ORIGIN_PEER));
    restore(path_record(IBWAY_ORIGIN_SA));
    restore(peer_record(GUID_B, 8));
    restore(binding_record(by_gid(GUID_C), IBWAY_ORIGIN_PEER));
    restore(binding_record(addr("nodeB"), IBWAY_ORIGIN_SA));
    restore(path_record(IBWAY_ORIGIN_PEER));
    EXPECT_EQ(endpoint().peers, 1U);
    EXPECT_EQ(endpoint().bindings, 0U);
    EXPECT_EQ(state_of(by_gid(GUID_B)), IBWAY_STATE_ADDR_RESOLVED);
}

TEST_F(SavedCache, PathFromAnAliasThatHasGoneIsDropped)
{
    start();
    ibway_saved path = path_record(IBWAY_ORIGIN_SA);
    path.key.source_index = 1;
    restore(peer_record(GUID_B, 8));
    restore(path);
    set_aliases({gid_of(0xa11a5)});
    EXPECT_EQ(saved(IBWAY_SAVED_PATH), 0);
}

TEST_F(SavedCache, RecordsOfAnotherPortPartitionOrMembershipAreDropped)
{
    start();
    ibway_saved peer = peer_record(GUID_B, 8);
    restore(peer, 2);
    restore({IBWAY_SAVED_PORT}, 2);
    restore({IBWAY_SAVED_FILE_PATH}, 2);
    for (int pkey : {0x7fff, 0x8001, 0}) {
        peer.pkey = uint16_t(pkey);
        restore(peer);
        restore({.kind = IBWAY_SAVED_COUNTER,
                 .pkey = peer.pkey,
                 .count = 5,
                 .index = IBWAY_COUNTER_RESOLVES});
    }
    EXPECT_EQ(endpoint().peers, 0U);
    EXPECT_EQ(endpoint().counters[IBWAY_COUNTER_RESOLVES], 0U);
    EXPECT_EQ(shim_counter(host, IBWAY_COUNTER_RESOLVES), 0U);
}

TEST_F(SavedCache, CountsOfUnknownKindsAreDropped)
{
    start();
    for (uint32_t index : {uint32_t(IBWAY_COUNTER_COUNT), UINT32_MAX}) {
        restore({.kind = IBWAY_SAVED_COUNTER, .pkey = 0xffff, .count = 5, .index = index});
        restore({.kind = IBWAY_SAVED_COUNTER, .count = 5, .index = index}, 0);
        restore({.kind = IBWAY_SAVED_FAILURES, .count = 5, .index = index}, 0);
    }
    for (int cause = 0; cause < IBWAY_CAUSE_COUNT; cause++)
        EXPECT_EQ(failures(ibway_cause(cause)), 0U);
}

TEST_F(SavedCache, QueuePairNeverReplacesOursNorComesToAPortThatIsDown)
{
    const ibway_saved other = {
        .kind = IBWAY_SAVED_QUEUE_PAIR, .pkey = 0xffff, .queue_pair = {99, 0x999}};

    start();
    restore(other);
    EXPECT_EQ(endpoint().qpn, unsigned(SHIM_QPN));
    set_active(false);
    restore(other);
    EXPECT_EQ(endpoint().qpn, 0U);
}

} // namespace
