// When a cached or derived path is believed: service IDs, checks, audits and samples.
#include "lookup_fixture.h"

namespace
{

using namespace numbered_peers;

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

} // namespace
