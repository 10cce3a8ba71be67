// What a lookup sends, waits for and is given, among numbered peers that the test plays.
#include "resolver_fixture.h"

#include <map>
#include <set>

namespace
{

const uint64_t PREFIX = 0xfe80000000000000, FIRST_GUID = 0x200000, SERVICE = 0x10603db;
const uint64_t MS = IBWAY_MS, SECOND = IBWAY_SECOND;
// Just over the default `verify_interval`, and the default deadline.
const uint64_t INTERVAL = 61 * SECOND, DEADLINE = 10 * SECOND;

// Peer N has LID N and the name "nodeN".
ibway_gid gid_of(int peer)
{
    return ibway_gid_make(PREFIX, FIRST_GUID + peer);
}

ibway_addr gid(int peer)
{
    ibway_gid whole = gid_of(peer);
    return ibway_addr_of_gid(&whole);
}

ibway_addr name(int peer)
{
    return addr(("node" + std::to_string(peer)).c_str());
}

using Peers = std::vector<int>;

class Lookups : public Resolver
{
protected:
    void wait(uint64_t duration_ns)
    {
        shim_wait(host, duration_ns);
    }

    void forget()
    {
        shim_forget(host);
        served = 0;
    }

    void settle()
    {
        shim_settle(host);
        served = 0;
    }

    ibway_state state_of(const ibway_addr &target)
    {
        ibway_lookup lookup = {.target = target};
        return ibway_resolver_state(host->resolver, host->now_ns, &lookup);
    }

    ibway_endpoint_status endpoint()
    {
        ibway_endpoint_status status = {};
        ibway_resolver_endpoint(host->resolver, 0, &status);
        return status;
    }

    ibway_port_status port(size_t index = 0)
    {
        ibway_port_status status = {};
        ibway_resolver_port(host->resolver, index, &status);
        return status;
    }

    void set_verify_rate(int32_t rate)
    {
        host->options.resolver.verify_rate = rate;
        step({.type = IBWAY_EVENT_OPTIONS, .options = &host->options.resolver});
    }

    void port_goes_down_and_returns()
    {
        host->port.active = false;
        shim_read_port(host, IBWAY_PROMPT_PORT_ERROR);
        wait(SECOND);
        forget();
        host->port.active = true;
        shim_read_port(host, IBWAY_PROMPT_PORT_ACTIVE);
        settle();
    }

    // Every cached path becomes suspect, and the SA is not yet known to have QoS or not.
    void new_sm()
    {
        wait(SECOND);
        shim_read_port(host, IBWAY_PROMPT_SM_CHANGE);
        forget();
    }

    void announces(int peer, const ibway_addr &address, uint8_t epoch = 1)
    {
        ibway_acm_message message = request("x", "x");
        message.target = message.source = address;
        message.port = {7, 5, epoch};
        hear(message, FIRST_GUID + peer, peer);
    }

    void announces(int peer)
    {
        announces(peer, name(peer));
    }

    void responds(int peer)
    {
        ibway_acm_message message = response_to_last_request();
        message.port = {7, 5, 1};
        hear(message, FIRST_GUID + peer, peer);
    }

    void neighbour_is(const ibway_addr &address, const ibway_gid &owner_gid)
    {
        step({.type = IBWAY_EVENT_NEIGHBOUR, .port = 1, .neighbour = {address, 0, owner_gid}});
    }

    ibway_path path_to(int peer, uint8_t sl = 0)
    {
        ibway_path path = {.dgid = gid_of(peer), .sgid = host->gid};
        path.dlid = peer;
        path.slid = SHIM_LID;
        path.reversible = true;
        path.pkey = 0xffff;
        path.sl = sl;
        path.mtu = ibway_exactly(5);
        path.rate = ibway_exactly(7);
        return path;
    }

    void preload_path(int peer)
    {
        ibway_path path = path_to(peer);
        step({.type = IBWAY_EVENT_PRELOAD_PATH, .port = 1, .path = &path});
    }

    static bool asks_for(const ibway_action &action, ibway_sa_attribute attribute)
    {
        ibway_sa_header header;
        return action.type == IBWAY_ACTION_SEND_SA &&
               ibway_sa_header_decode(&header, action.sa.bytes, IBWAY_MAD_SIZE) &&
               header.attribute == attribute;
    }

    static int peer_in(const ibway_action &action)
    {
        ibway_path path = question_in(action);
        return path.dlid ? path.dlid : static_cast<int>(ibway_gid_guid(&path.dgid) - FIRST_GUID);
    }

    // The peers whose paths the SA has been asked for, in order.
    Peers asked()
    {
        Peers peers;
        for (size_t i = 0; i < host->action_count; i++)
            if (asks_for(host->actions[i], IBWAY_SA_PATH))
                peers.push_back(peer_in(host->actions[i]));
        return peers;
    }

    // The SA answers every path query that it has not answered yet.
    void sa_answers(uint8_t sl = 0)
    {
        for (; served < host->action_count; served++) {
            const ibway_action &action = host->actions[served];
            if (asks_for(action, IBWAY_SA_PATH))
                shim_sa_reply(host, &action, 0, path_bytes(path_to(peer_in(action), sl)).data(),
                              IBWAY_PATH_SIZE);
        }
    }

    // False if it has not been asked.
    bool sa_says_it_has_qos()
    {
        uint8_t info[IBWAY_PATH_SIZE] = {};
        ibway_put32(info + IBWAY_CLASS_PORT_INFO_MASK2_AT, IBWAY_CLASS_PORT_INFO_QOS);
        for (size_t i = host->action_count; i-- > 0;) {
            if (asks_for(host->actions[i], IBWAY_SA_CLASS_PORT_INFO)) {
                shim_sa_reply(host, &host->actions[i], 0, info, sizeof(info));
                return true;
            }
        }
        return false;
    }

    void start_with_qos()
    {
        start();
        new_sm();
        wait(400 * MS);
        ASSERT_TRUE(sa_says_it_has_qos());
        forget();
    }

    // Looks each up by GID, a millisecond apart.
    void cache_paths(const Peers &peers, ibway_path hint = {})
    {
        for (int peer : peers) {
            wait(MS);
            ask_with({.target = gid(peer), .hint = hint});
            sa_answers();
        }
        forget();
    }

    void sending_fails(ibway_action request)
    {
        step({.type = IBWAY_EVENT_SA_FAILED, .port = 1, .mad = {request.sa.bytes, IBWAY_MAD_SIZE}});
    }

    // Under `resolve_depth 1`, each of these holds the next multicast up for 20 ms.
    void ask_for_dead_hosts(int hosts)
    {
        for (int peer = 100; peer < 100 + hosts; peer++)
            ask_with({.cookie = 99, .target = name(peer), .hint = {.pkey = 0xffff}});
    }

    size_t requests_for(const ibway_addr &target)
    {
        size_t requests = 0;
        for (size_t i = 0; i < host->action_count; i++) {
            ibway_acm_message message;
            requests += host->actions[i].type == IBWAY_ACTION_SEND &&
                        ibway_acm_decode(&message, host->actions[i].send.bytes, IBWAY_MAD_SIZE) &&
                        ibway_addr_equal(&message.target, &target);
        }
        return requests;
    }

    size_t served = 0;
};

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

// A path whose service ID may count, before and after the SA has said whether it has QoS.
using ServiceIds = Lookups;

TEST_F(ServiceIds, UnderQosNoOtherPathStandsIn)
{
    start_with_qos();
    preload_path(10);
    ask_with({.target = gid(10), .hint = {.service_id = SERVICE}});
    wait(DEADLINE);
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_SA_SILENT);
}

TEST_F(ServiceIds, AfterAnSmWithQosOnlyAPreloadedPathStandsIn)
{
    start_with_qos();
    cache_paths({10});
    new_sm();
    preload_path(11);
    ask_with({.target = gid(10), .hint = {.service_id = SERVICE}});
    wait(DEADLINE);
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_SA_SILENT);
    ask_with({.target = gid(11), .hint = {.service_id = SERVICE}});
    EXPECT_EQ(answer().origin, IBWAY_ORIGIN_PRELOAD);
    EXPECT_TRUE(answer().unverified);
}

TEST_F(ServiceIds, QuestionAboutQosIsRepeatedIfItIsLost)
{
    start();
    new_sm();
    wait(400 * MS);
    forget();
    wait(2 * DEADLINE);
    EXPECT_TRUE(sa_says_it_has_qos());
}

using Confirming = Lookups;

TEST_F(Confirming, FlagHasTheOwnerAskedAndThenTheSa)
{
    start();
    announces(10);
    cache_paths({10});
    wait(SECOND);
    ask_with({.flags = IBWAY_LOOKUP_CONFIRM, .target = name(10)});
    EXPECT_EQ(last(IBWAY_ACTION_SEND).send.to.dlid, 10);
    EXPECT_EQ(asked(), Peers{});
    responds(10);
    sa_answers(3);
    EXPECT_EQ(answer().path.sl, 3);
}

TEST_F(Confirming, PeerThatHasJustBeenSilentIsNotWaitedForAgain)
{
    start("verify_rate 0");
    announces(10);
    cache_paths({10});
    wait(INTERVAL);
    ask(gid(10));
    wait(99 * MS);
    EXPECT_EQ(answers(), 0U);
    wait(MS);
    EXPECT_EQ(answers(), 1U);
    ask(gid(10));
    EXPECT_EQ(answers(), 2U);
}

TEST_F(Confirming, NameThatItsOwnerHasGivenUpIsDropped)
{
    start();
    announces(10);
    wait(INTERVAL);
    ask(name(10));
    wait(40 * MS);
    ASSERT_EQ(requests_for(gid(10)), 1U);
    responds(10);
    wait(DEADLINE);
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_NO_OWNER);
    EXPECT_EQ(state_of(name(10)), IBWAY_STATE_INIT);
}

TEST_F(Confirming, QueryToASilentSaEndsOnceNobodyWaitsForIt)
{
    start();
    cache_paths({10});
    wait(INTERVAL);
    ask(gid(10));
    wait(SECOND);
    EXPECT_TRUE(answer().unverified);
    wait(DEADLINE);
    forget();
    wait(DEADLINE);
    EXPECT_EQ(asked(), Peers{});
}

TEST_F(Confirming, DeadlineBringsTheLastKnownPathOnlyAfterALongSilence)
{
    // On so large a fabric the SA is not called away for a second.
    start("fabric_size 40000");
    cache_paths({10, 11});
    wait(INTERVAL);
    ask_with({.max_wait_ns = 50 * MS, .target = gid(10)});
    wait(50 * MS);
    EXPECT_EQ(answer().status, IBWAY_TIMED_OUT);
    ask_with({.max_wait_ns = 520 * MS, .target = gid(11)}); // 20 are for a daemon there
    wait(520 * MS);
    EXPECT_EQ(answer().status, IBWAY_OK);
    EXPECT_TRUE(answer().unverified);
}

TEST_F(Confirming, SuspectPathHasOneRefreshHoweverOftenItIsServed)
{
    start();
    cache_paths({10});
    new_sm();
    wait(DEADLINE);
    for (int i = 0; i < 5; i++)
        ask(gid(10));
    EXPECT_EQ(counter(IBWAY_COUNTER_UNVERIFIED), 5U);

    struct ibway_resolver_status status;
    ibway_resolver_status(host->resolver, &status);
    EXPECT_EQ(status.waiting, 1U);
}

TEST_F(Confirming, OverduePathIsNotServedIfTheSaWasNeverAsked)
{
    start();
    announces(10);
    cache_paths({10});
    wait(INTERVAL);
    ask_with({.max_wait_ns = 50 * MS, .target = gid(10)});
    wait(50 * MS);
    EXPECT_NE(answer().status, IBWAY_OK);
}

TEST_F(Confirming, KernelThatIsRefusedStillHasThePeerChecked)
{
    start("verify_rate 6");
    cache_paths({10, 11});
    wait(INTERVAL);
    cache_paths({10});
    ask_with({.target = gid(11), .owner = IBWAY_OWNER_KERNEL});
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_UNCONFIRMED);
    wait(10 * SECOND + MS);
    EXPECT_EQ(asked(), Peers{11});
}

// Three peers with no daemon are overdue, and the rate allows a check every 10 s.
class RationedChecks : public Lookups
{
protected:
    void SetUp() override
    {
        start("verify_rate 6");
        cache_paths({10, 11, 12});
        wait(INTERVAL);
    }

    // The peers that the SA is asked about in this many turns.
    Peers checked_in(int turns)
    {
        forget();
        for (int tick = 0; tick < turns * 100; tick++) {
            wait(100 * MS + 1);
            sa_answers();
        }
        return asked();
    }
};

TEST_F(RationedChecks, LookupsShareOneThatIsOut)
{
    ask(gid(10));
    ask(gid(10));
    EXPECT_EQ(answers(), 0U);
    sa_answers();
    EXPECT_EQ(answers(), 2U);
    EXPECT_EQ(counter(IBWAY_COUNTER_UNVERIFIED), 0U);
}

TEST_F(RationedChecks, PeerThatIsHeardMeanwhileGivesUpItsTurn)
{
    cache_paths({10, 11, 12});
    wait(SECOND);
    announces(11);
    EXPECT_EQ(checked_in(3), Peers{12});
}

TEST_F(RationedChecks, NoneIsQueuedAtARateOfZero)
{
    set_verify_rate(0);
    cache_paths({10, 11, 12});
    set_verify_rate(6);
    EXPECT_EQ(asked(), Peers{});
}

TEST_F(RationedChecks, PortThatGoesDownKeepsNone)
{
    cache_paths({10, 11});
    host->port.active = false;
    shim_read_port(host, IBWAY_PROMPT_PORT_ERROR);
    EXPECT_EQ(ibway_resolver_deadline(host->resolver), IBWAY_NEVER);
}

TEST_F(RationedChecks, PeerIsQueuedAgainAfterThePortHasBeenDown)
{
    cache_paths({10, 11});
    port_goes_down_and_returns();
    cache_paths({10, 11});
    wait(INTERVAL);
    cache_paths({10, 11});
    EXPECT_EQ(checked_in(2), Peers{11});
}

class Audits : public Lookups
{
protected:
    // The peer confirms itself first, so any query that this causes is an audit.
    void use(int peer, ibway_path hint = {})
    {
        wait(MS);
        announces(peer);
        ask_with({.target = gid(peer), .hint = hint});
    }

    void cache_daemons(const Peers &peers, ibway_path hint = {})
    {
        for (int peer : peers)
            announces(peer);
        cache_paths(peers, hint);
    }

    // Spends this interval's audit on a peer that the test has no other use for.
    void begin_interval()
    {
        wait(INTERVAL);
        use(99);
        sa_answers();
        forget();
    }
};

TEST_F(Audits, OldestPathInUseGoesFirst)
{
    start();
    cache_daemons({99, 10, 11, 12});
    begin_interval();
    use(11);
    use(10);
    wait(INTERVAL);
    use(12);
    EXPECT_EQ(asked(), Peers{10});
}

TEST_F(Audits, ClassesTakeTurns)
{
    start();
    cache_daemons({99, 10});
    cache_daemons({11}, {.qos_class = 3});
    begin_interval();
    use(11, {.qos_class = 3});
    wait(INTERVAL);
    use(10);
    EXPECT_EQ(asked(), Peers{11});
}

TEST_F(Audits, PathInUseBeforeThePortWentDownIsPassedOver)
{
    start();
    cache_daemons({99, 10});
    begin_interval();
    use(10);
    port_goes_down_and_returns();
    cache_daemons({11});
    wait(INTERVAL);
    use(11);
    EXPECT_EQ(asked(), Peers{11});
}

TEST_F(Audits, NoneIsSentWithNoInterval)
{
    start("verify_interval 0");
    cache_daemons({10});
    wait(INTERVAL);
    use(10);
    EXPECT_EQ(asked(), Peers{});
}

TEST_F(Audits, DifferenceIsCountedAndHasTheSaAskedAboutQosAgain)
{
    start();
    cache_daemons({10});
    wait(INTERVAL);
    use(10);
    sa_answers(3);
    EXPECT_EQ(counter(IBWAY_COUNTER_AUDIT_DIFFERENCES), 1U);
    EXPECT_EQ(port().qos, IBWAY_QOS_UNKNOWN);
    wait(400 * MS);
    EXPECT_TRUE(sa_says_it_has_qos());
}

TEST_F(Audits, NewSmMayDifferFromTheOldOne)
{
    start();
    cache_paths({10});
    new_sm();
    ask(gid(10));
    sa_answers(3);
    EXPECT_EQ(answer().path.sl, 3);
    EXPECT_EQ(counter(IBWAY_COUNTER_AUDIT_DIFFERENCES), 0U);
}

TEST_F(Audits, WithoutQosOneThatAgreesRenewsThePathOfEveryService)
{
    start("route_timeout 2");
    cache_daemons({10});
    wait(INTERVAL);
    use(10, {.service_id = SERVICE});
    EXPECT_EQ(question_in(last(IBWAY_ACTION_SEND_SA)).service_id, SERVICE);
    sa_answers();
    wait(INTERVAL);
    EXPECT_EQ(state_of(gid(10)), IBWAY_STATE_READY);
}

// Peers 10 to 39 have been heard.
class Deriving : public Lookups
{
protected:
    void SetUp() override
    {
        start("route_prot auto\nsa_depth 16\nqos_service_ids 1-100");
        for (int peer = 10; peer < 40; peer++)
            announces(peer);
    }

    void take_samples()
    {
        cache_paths({10, 11, 12, 13, 14, 15, 16});
    }
};

TEST_F(Deriving, SevenSamplesGoAtOnceAndTheRestWaitForThem)
{
    for (int peer = 10; peer < 30; peer++)
        ask(name(peer));
    EXPECT_EQ(asked(), (Peers{10, 11, 12, 13, 14, 15, 16}));
    sa_answers();
    EXPECT_EQ(answers(), 20U);
    EXPECT_EQ(answer().origin, IBWAY_ORIGIN_DERIVED);
}

TEST_F(Deriving, SampleThatTheSaRefusesFailsOnlyItsOwnLookup)
{
    for (int peer = 10; peer < 20; peer++)
        ask(name(peer));
    sa_says(IBWAY_SA_INVALID);
    EXPECT_EQ(answers(), 1U);
}

TEST_F(Deriving, PathFromTheSaComesBeforeADerivedOne)
{
    take_samples();
    ask(name(10));
    EXPECT_EQ(answer().origin, IBWAY_ORIGIN_SA);
}

TEST_F(Deriving, OverduePeerConfirmsItselfWithoutTheSa)
{
    take_samples();
    wait(INTERVAL);
    ask(gid(20));
    EXPECT_EQ(asked(), Peers{});
    responds(20);
    EXPECT_EQ(answer().origin, IBWAY_ORIGIN_DERIVED);
}

TEST_F(Deriving, OldSamplesServeEveryWaitingLookupOnceTheSaIsOverdue)
{
    take_samples();
    ask(name(20));
    new_sm();
    for (int peer = 20; peer < 30; peer++) {
        announces(peer);
        ask(name(peer));
    }
    EXPECT_EQ(answers(), 0U);
    wait(SECOND);
    EXPECT_EQ(counter(IBWAY_COUNTER_UNVERIFIED), 10U);
}

TEST_F(Deriving, ManyClassesWithFewSamplesDoNotDisplaceAPattern)
{
    take_samples();
    for (uint64_t service = 1; service <= 40; service++)
        cache_paths({10}, {.service_id = service});
    ask(name(20));
    EXPECT_EQ(answer().origin, IBWAY_ORIGIN_DERIVED);
}

TEST_F(Deriving, PathThatDisagreesIsLogged)
{
    cache_paths({10});
    ask(name(11));
    sa_answers(3);
    EXPECT_EQ(last(IBWAY_ACTION_NOTICE).notice.what, IBWAY_NOTICE_PATHS_DIFFER);
    EXPECT_EQ(last(IBWAY_ACTION_NOTICE).notice.value, 11U);
}

TEST_F(Deriving, PathOfAPeerThatHasLongBeenSilentIsNoSample)
{
    take_samples();
    wait(2 * INTERVAL);
    ask_with({.flags = IBWAY_LOOKUP_CONFIRM, .target = gid(20)});
    sa_answers(3);
    EXPECT_EQ(answer().path.sl, 3);
    EXPECT_FALSE(port().paths_differ);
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

// A port, and a partition.
using Place = std::pair<uint32_t, uint16_t>;
const uint16_t DEFAULT = 0xffff, TENANT = 0x8042;

// Lookups that leave the port or the partition open.
class Choices : public Lookups
{
protected:
    // Each port has both partitions, but an address and so a queue pair only in these places.
    void start_in(uint32_t ports, const std::vector<Place> &places, const char *options = "")
    {
        owner.reset(host = shim_new(options, 1, false));
        host->port.pkeys = pkeys;
        host->port.pkey_count = 2;
        shim_read_port(host, IBWAY_PROMPT_PKEY_CHANGE);
        for (uint32_t id = 2; id <= ports; id++) {
            ibway_port_info info = host->port;
            ibway_gid own = ibway_gid_make(PREFIX, SHIM_GUID + id - 1);
            info.number = id;
            info.gids = &own;
            step({.type = IBWAY_EVENT_PORT, .port = id, .reading = {&info}});
        }
        for (Place place : places)
            step({.type = IBWAY_EVENT_ADDRESS_ADDED,
                  .port = place.first,
                  .address = {own_name(place), place.second}});
        for (size_t i = 0; i < host->action_count; i++)
            if (const ibway_action &action = host->actions[i]; action.type == IBWAY_ACTION_OPEN_QP)
                place_of[action.qp] = {action.port, action.open.pkey};
        settle();
    }

    static ibway_addr own_name(Place place)
    {
        return addr(
            ("a" + std::to_string(place.first) + "-" + std::to_string(place.second)).c_str());
    }

    void hear_in(Place place, uint64_t guid, uint16_t lid, const ibway_addr &address)
    {
        for (auto [qp, where] : place_of)
            if (where == place)
                host->qp = qp;
        hear({false, 0, 7, address, address, 1, {ibway_acm_mgid(place.second, 3, 4)}}, guid, lid);
    }

    void port_hears(uint32_t hearer, uint32_t sender)
    {
        hear_in({hearer, DEFAULT}, SHIM_GUID + sender - 1, 50 + sender,
                own_name({sender, DEFAULT}));
    }

    Place last_place()
    {
        return place_of.at(last(IBWAY_ACTION_SEND).qp);
    }

    std::set<Place> places_asked_for(ibway_lookup lookup)
    {
        std::set<Place> places;
        forget();
        ask_with(lookup);
        wait(DEADLINE);
        for (size_t i = 0; i < host->action_count; i++)
            if (host->actions[i].type == IBWAY_ACTION_SEND)
                places.insert(place_of.at(host->actions[i].qp));
        return places;
    }

    uint16_t last_pkey_asked()
    {
        return question_in(last(IBWAY_ACTION_SEND_SA)).pkey;
    }

    const uint16_t pkeys[2] = {DEFAULT, TENANT};
    std::map<uint32_t, Place> place_of;
};

TEST_F(Choices, SilenceMovesOnAfter200MsDoubledInEachRound)
{
    start_in(1, {{1, TENANT}});
    ask(name(10));
    uint16_t pkey = DEFAULT;
    for (uint64_t stay_ms : {200, 200, 400, 400, 800}) {
        wait(stay_ms * MS - 1);
        EXPECT_EQ(last_place().second, pkey);
        wait(1);
        pkey = pkey == DEFAULT ? TENANT : DEFAULT;
        EXPECT_EQ(last_place().second, pkey);
    }
}

TEST_F(Choices, LookupMovesOnOnlyAfterItsMulticastHasGone)
{
    start_in(1, {{1, TENANT}}, "resolve_depth 1");
    ask_for_dead_hosts(15);
    ask(name(10));
    wait(290 * MS);
    EXPECT_EQ(requests_for(name(10)), 0U);
    hear_in({1, TENANT}, FIRST_GUID + 10, 10, name(10));
    wait(200 * MS);
    EXPECT_EQ(requests_for(name(10)), 1U);
    EXPECT_EQ(last_pkey_asked(), TENANT);
}

TEST_F(Choices, ServiceIdCountsOnThePortWhoseSaMayHaveQos)
{
    start_in(2, {});
    ibway_port_info info = *port(1).info;
    step({.type = IBWAY_EVENT_PORT, .port = 2, .reading = {&info, IBWAY_PROMPT_SM_CHANGE}});
    ask_with({.target = gid(10), .hint = {.service_id = SERVICE, .pkey = DEFAULT}});
    EXPECT_EQ(question_in(last(IBWAY_ACTION_SEND_SA)).service_id, 0U);
    sa_says(IBWAY_SA_NO_RECORDS);
    EXPECT_EQ(last(IBWAY_ACTION_SEND_SA).port, 2U);
    EXPECT_EQ(question_in(last(IBWAY_ACTION_SEND_SA)).service_id, SERVICE);
}

TEST_F(Choices, SilenceInEveryPartitionIsRememberedForEach)
{
    start_in(1, {{1, TENANT}});
    ask(name(10));
    wait(DEADLINE);
    forget();
    ask(name(10));
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_NO_OWNER);
    EXPECT_EQ(count(IBWAY_ACTION_SEND), 0U);
}

TEST_F(Choices, SilenceAfterOneMulticastIsNotRemembered)
{
    start();
    ask_with({.max_wait_ns = 50 * MS, .target = name(10)});
    wait(50 * MS);
    ask(name(10));
    EXPECT_EQ(answers(), 1U);
}

TEST_F(Choices, OwnNameInALaterPartitionIsAnsweredAtOnce)
{
    start_in(1, {{1, TENANT}});
    ask(own_name({1, TENANT}));
    EXPECT_EQ(answer().path.pkey, TENANT);
}

TEST_F(Choices, NameThatWasHeardInALaterPartitionStartsThere)
{
    start_in(1, {{1, TENANT}});
    hear_in({1, TENANT}, FIRST_GUID + 10, 10, name(10));
    ask(name(10));
    EXPECT_EQ(last_pkey_asked(), TENANT);
}

TEST_F(Choices, PartitionThatHadThePathIsRememberedUntilThePortChanges)
{
    start_in(1, {});
    ask(gid(10));
    sa_says(IBWAY_SA_NO_RECORDS);
    ibway_path path = path_to(10);
    path.pkey = TENANT;
    sa_says(0, path_bytes(path));
    wait(DEADLINE);
    ask(gid(10));
    EXPECT_EQ(answers(), 2U);

    shim_read_port(host, IBWAY_PROMPT_PKEY_CHANGE);
    ask(gid(10));
    EXPECT_EQ(last_pkey_asked(), DEFAULT);
}

TEST_F(Choices, NameIsAskedForOnlyWhereWeHaveAnAddress)
{
    start_in(2, {{2, TENANT}});
    EXPECT_EQ(places_asked_for({.target = name(10)}), (std::set<Place>{{1, DEFAULT}, {2, TENANT}}));
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_NO_OWNER);
}

TEST_F(Choices, PartitionThatIsNamedIsKeptOnEveryPort)
{
    start_in(2, {{1, TENANT}, {2, DEFAULT}, {2, TENANT}});
    hear_in({1, DEFAULT}, FIRST_GUID + 10, 10, name(10));
    EXPECT_EQ(places_asked_for({.target = name(10), .hint = {.pkey = TENANT}}),
              (std::set<Place>{{1, TENANT}, {2, TENANT}}));
}

TEST_F(Choices, PortsOfWhichOneHasHeardTheOtherAreOneSubnet)
{
    for (auto [hearer, sender] : {std::pair{1, 2}, {2, 1}}) {
        start_in(2, {{1, TENANT}, {2, DEFAULT}});
        port_hears(hearer, sender);
        EXPECT_EQ(places_asked_for({.target = name(10)}),
                  (std::set<Place>{{1, DEFAULT}, {1, TENANT}}));
    }
}

TEST_F(Choices, AnotherSubnetIsAskedThroughItsFirstPort)
{
    start_in(4, {{2, DEFAULT}, {3, DEFAULT}, {4, DEFAULT}});
    port_hears(4, 2);
    EXPECT_EQ(places_asked_for({.target = name(10)}),
              (std::set<Place>{{1, DEFAULT}, {2, DEFAULT}, {3, DEFAULT}}));
}

} // namespace
