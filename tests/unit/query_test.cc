// What a resolver sends to other hosts and to the SA, when, and what it makes of their replies.
#include "played_fabric.h"

namespace
{

class Joining : public PlayedFabric
{
protected:
    void start_unjoined()
    {
        owner.reset(host = shim_new("", 1, false));
    }

    // The SA's grant of the latest join.
    ibway_member grant(uint16_t mlid = 0xc001)
    {
        ibway_member member;
        ibway_member_decode(&member, last_join().sa.bytes + IBWAY_SA_HEADER_SIZE);
        member.mlid = mlid;
        return member;
    }

    void sa_grants(const ibway_member &member)
    {
        Bytes record(IBWAY_MEMBER_SIZE);
        ibway_member_encode(&member, record.data());
        sa_answers(last_join(), record);
    }

    // Runs until the join that a port event sets off has gone.
    void port_event(ibway_port_prompt prompt)
    {
        shim_forget(host);
        shim_read_port(host, prompt);
        for (int ms = 0; ms < 100 && joins().empty(); ms++)
            wait_ms(1);
    }

    void queue_pair_fails()
    {
        step({IBWAY_EVENT_QP_FAILED, 1, host->qp});
    }

    void add_address(const char *address)
    {
        step({.type = IBWAY_EVENT_ADDRESS_ADDED, .port = 1, .address = {addr(address)}});
    }

private:
    std::vector<ibway_action> joins()
    {
        return questions(IBWAY_SA_MEMBER, IBWAY_SA_SET);
    }

    ibway_action last_join()
    {
        return joins().at(joins().size() - 1);
    }
};

TEST_F(Joining, GrantOfAnotherGroupOrOfAUnicastLidIsMalformed)
{
    start_unjoined();
    ibway_member other = grant();
    other.mgid = ibway_acm_mgid(0x8042, 3, 4);
    sa_grants(other);
    wait_ms(700);
    sa_grants(grant(8));
    EXPECT_EQ(counter(IBWAY_COUNTER_MALFORMED), 2U);
    EXPECT_FALSE(endpoint().groups[0].joined);
}

TEST_F(Joining, RejoinAttachesAgainOnlyToANewMlid)
{
    start();
    port_event(IBWAY_PROMPT_REREGISTER);
    sa_grants(grant(0xc001));
    EXPECT_EQ(shim_count(host, IBWAY_ACTION_ATTACH), 0U);
    port_event(IBWAY_PROMPT_REREGISTER);
    sa_grants(grant(0xc002));
    EXPECT_EQ(last(IBWAY_ACTION_ATTACH).group.mlid, 0xc002);
}

TEST_F(Joining, RequestIsAnsweredBeforeTheJoinIsGranted)
{
    start_unjoined();
    says(B, request("nodeA", "nodeB"));
    EXPECT_TRUE(last_packet().response);
}

TEST_F(Joining, EndlessJoinForgetsItsOldestPackets)
{
    start_unjoined();
    ibway_action first = last(IBWAY_ACTION_SEND_SA);
    wait_ms(120000);
    sa_answers(first, Bytes(IBWAY_MEMBER_SIZE));
    EXPECT_EQ(counter(IBWAY_COUNTER_UNMATCHED), 1U);
}

TEST_F(Joining, CheckThatWentOutBeforeTheJoinStartsOver)
{
    start();
    announces(B, "nodeB");
    wait_ms(1);
    port_event(IBWAY_PROMPT_REREGISTER);
    ask(addr("nodeB"));
    ASSERT_EQ(packets(), 1U);
    sa_grants(grant());
    EXPECT_EQ(packets(), 2U);
    EXPECT_FALSE(last_was_multicast());
}

TEST_F(Joining, OnlyTheFirstAnnouncementSaysThatThePortCameUp)
{
    start_unjoined();
    sa_grants(grant());
    wait_ms(500);
    EXPECT_TRUE(last_packet().port.just_changed);
    wait_ms(30000);
    EXPECT_EQ(packets(), 2U);
    EXPECT_FALSE(last_packet().port.just_changed);

    add_address("10.0.0.1");
    wait_ms(500);
    EXPECT_TRUE(is(last_packet().source, addr("10.0.0.1")));
    EXPECT_FALSE(last_packet().port.just_changed);
}

TEST_F(Joining, RequestThatOvertakesTheFirstAnnouncementSaysSoToo)
{
    start_unjoined();
    sa_grants(grant());
    ask(addr("nodeB"));
    wait_ms(6);
    ASSERT_TRUE(is(last_packet().target, addr("nodeB")));
    EXPECT_TRUE(last_packet().port.just_changed);
}

TEST_F(Joining, AnotherAddressTellsOfThePortWhenTheFirstIsRemoved)
{
    start_unjoined();
    add_address("10.0.0.1");
    sa_grants(grant());
    step({.type = IBWAY_EVENT_ADDRESS_REMOVED, .port = 1, .address = {addr("nodeA")}});
    wait_ms(500);
    ASSERT_TRUE(is(last_packet().source, addr("10.0.0.1")));
    EXPECT_TRUE(last_packet().port.just_changed);
}

TEST_F(Joining, NewLidHurriesAnAnnouncementThatWasSpread)
{
    start();
    port_event(IBWAY_PROMPT_REREGISTER);
    sa_grants(grant());
    host->port.lid = 6;
    port_event(IBWAY_PROMPT_LID_CHANGE);
    sa_grants(grant());
    wait_ms(500);
    EXPECT_EQ(packets(), 1U);
}

TEST_F(Joining, AnnouncementThatAFailedQueuePairHeldUpGoesFromTheNext)
{
    start_unjoined();
    sa_grants(grant());
    queue_pair_fails();
    wait_ms(100);
    sa_grants(grant());
    wait_ms(500);
    EXPECT_EQ(packets(), 1U);
}

TEST_F(Joining, QueuePairThatFailsAgainAtOnceIsReplacedAfterAPause)
{
    start();
    queue_pair_fails();
    queue_pair_fails();
    EXPECT_EQ(shim_count(host, IBWAY_ACTION_OPEN_QP), 1U);
    wait_ms(100);
    EXPECT_EQ(shim_count(host, IBWAY_ACTION_OPEN_QP), 2U);
}

TEST_F(Joining, PortThatIsRemovedDuringThatPauseLeavesNoTimer)
{
    start_unjoined();
    queue_pair_fails();
    step({IBWAY_EVENT_PORT_REMOVED, 1});
    EXPECT_EQ(ibway_resolver_deadline(host->resolver), IBWAY_NEVER);
}

TEST_F(Joining, NoticeCarriesNothingOfAnEarlierAction)
{
    start();
    ask(addr("ghost"));
    shim_read_port(host, IBWAY_PROMPT_REREGISTER);
    EXPECT_EQ(last(IBWAY_ACTION_NOTICE).notice.addr.type, IBWAY_ADDR_NONE);
    EXPECT_TRUE(ibway_gid_is_zero(&last(IBWAY_ACTION_NOTICE).notice.gids[0]));
}

class AskingPeers : public Joining
{
protected:
    // Starts a check of nodeB, and runs until the request for its owner's GID has gone.
    void check_a_silent_owner()
    {
        start();
        announces(B, "nodeB");
        wait_ms(61000);
        ask(addr("nodeB"));
        wait_ms(40);
    }

    size_t neighbour_queries()
    {
        return shim_count(host, IBWAY_ACTION_FIND_NEIGHBOUR);
    }
};

TEST_F(AskingPeers, RequestSpeaksAsTheLookupsSource)
{
    start();
    add_address("10.0.0.1");
    ask_with({.source = addr("10.0.0.1"), .target = addr("10.0.0.2")});
    EXPECT_TRUE(is(last_packet().source, addr("10.0.0.1")));
}

TEST_F(AskingPeers, NeighbourTableIsAskedOnlyForIpAddressesOnInfiniBand)
{
    auto is_asked = [&](const char *target, bool ethernet) {
        start("", ethernet);
        ask(addr(target));
        wait_ms(20);
        return neighbour_queries() > 0;
    };

    EXPECT_TRUE(is_asked("10.0.0.2", false));
    EXPECT_FALSE(is_asked("nodeB", false));
    EXPECT_FALSE(is_asked("10.0.0.2", true));
}

TEST_F(AskingPeers, OnlyALookupBehindABacklogAsksAboutAGatewayMeanwhile)
{
    start("multicast_rate 10\nresolve_depth 1");
    ask(addr("10.0.0.2"));
    EXPECT_EQ(neighbour_queries(), 0U);
    for (const char *target : {"ghost1", "ghost2", "10.0.0.3"})
        ask(addr(target));
    EXPECT_TRUE(last(IBWAY_ACTION_FIND_NEIGHBOUR).neighbour.route_only);
}

TEST_F(AskingPeers, NeighbourTableGetsAHeadStartForAnAddressThatCameFromIt)
{
    start();
    ask(addr("10.0.0.2"));
    neighbour_is("10.0.0.2", GUID_B);
    sa_gives(GUID_B, 8);
    neighbour_is("10.0.0.2", GUID_B);
    wait_ms(61000);
    shim_forget(host);

    ask(addr("10.0.0.2"));
    EXPECT_EQ(neighbour_queries(), 1U);
    EXPECT_EQ(packets(), 0U);
    wait_ms(20);
    EXPECT_TRUE(last_was_multicast());
}

TEST_F(AskingPeers, NewClientDoesNotSitOutALongBackoff)
{
    start();
    ask(addr("ghost"));
    wait_ms(5000);
    shim_forget(host);
    ask(addr("ghost"), 2);
    ask(addr("ghost"), 3);
    EXPECT_EQ(packets(), 1U);
}

TEST_F(AskingPeers, SilentOwnerIsAskedForItsGidOnce)
{
    check_a_silent_owner();
    EXPECT_EQ(packets(), 3U);
    EXPECT_FALSE(last_was_multicast());
    EXPECT_TRUE(is(last_packet().target, by_gid(GUID_B)));

    uint64_t multicasts = counter(IBWAY_COUNTER_MULTICASTS);
    wait_ms(2000);
    EXPECT_EQ(packets() - 3, counter(IBWAY_COUNTER_MULTICASTS) - multicasts);
}

TEST_F(AskingPeers, OwnerThatAnswersForItsGidIsAskedForTheAddressOnceMore)
{
    check_a_silent_owner();
    says(B, response_to_last_request());
    EXPECT_EQ(packets(), 4U);
    EXPECT_FALSE(last_was_multicast());
    EXPECT_TRUE(is(last_packet().target, addr("nodeB")));
}

TEST_F(AskingPeers, AnotherHostCannotShowThatTheOwnerIsThere)
{
    check_a_silent_owner();
    says(C, response_to_last_request());
    EXPECT_EQ(packets(), 3U);
}

TEST_F(AskingPeers, ResponseWithAnErrorOrWithNoSharedGroupIsNoAnswer)
{
    for (bool is_error : {false, true}) {
        start();
        ask(addr("nodeB"));
        ibway_acm_message response = response_to_last_request();
        if (is_error)
            response.status = IBWAY_INVALID;
        else
            response.groups[0] = ibway_acm_mgid(0xffff, 2, 1);
        says(B, response);
        EXPECT_EQ(state(addr("nodeB")), IBWAY_STATE_QUERY_ADDR);
    }
}

TEST_F(AskingPeers, ChecksInBetweenDoNotHideASecondAnswer)
{
    start("route_prot acm");
    ask(addr("twin"));
    ibway_acm_message response = response_to_last_request();
    says(B, response);
    for (int check = 0; check < 20; check++) {
        wait_ms(1);
        ask_with({.flags = IBWAY_LOOKUP_CONFIRM, .target = addr("twin")});
        says(B, response_to_last_request());
    }
    says(C, response);
    EXPECT_EQ(counter(IBWAY_COUNTER_CONFLICTS), 1U);
}

TEST_F(AskingPeers, PacketFromAnImpossibleSenderIsMalformed)
{
    start();
    for (const Sender &from : {Sender{GUID_B, 0}, Sender{GUID_B, 0xc001}, Sender{GUID_B, 8, 0},
                               Sender{GUID_B, 8, IBWAY_MULTICAST_QPN}})
        says(from, request("nodeA", "nodeB"));

    uint8_t bytes[IBWAY_MAD_SIZE];
    ibway_acm_message message = request("nodeA", "nodeB");
    ibway_acm_encode(&message, bytes);
    step({IBWAY_EVENT_PACKET, 1, host->qp, {.packet = {bytes, sizeof(bytes), {}, B.qpn, B.lid}}});
    EXPECT_EQ(counter(IBWAY_COUNTER_MALFORMED), 5U);
    EXPECT_EQ(packets(), 0U);
}

TEST_F(AskingPeers, ResponsesDoNotPileUpWithoutEndBehindSendsThatNeverComplete)
{
    const uint32_t flood = 20000;
    uint8_t bytes[IBWAY_MAD_SIZE];
    ibway_acm_message message = request("nodeA", "nodeB");

    start("send_depth 1");
    ibway_acm_encode(&message, bytes);
    ibway_event event = {IBWAY_EVENT_PACKET, 1, host->qp};
    event.packet = {bytes, sizeof(bytes), gid(GUID_B), B.qpn, B.lid};
    for (uint32_t i = 0; i <= flood; i++)
        ibway_resolver_step(host->resolver, host->now_ns, &event);
    EXPECT_GT(endpoint().responses_queued, 0U);
    EXPECT_LT(endpoint().responses_queued, flood);
}

TEST_F(AskingPeers, GroupGivesNoPathToAHostThatWasNeverHeardInIt)
{
    start("route_prot acm");
    fetch(by_gid(GUID_B), B);
    EXPECT_EQ(answer().origin, IBWAY_ORIGIN_SA);
}

TEST_F(AskingPeers, GroupGivesNoPathToAHostLastHeardFromOurOldLid)
{
    start("route_prot acm");
    announces(B, "nodeB");
    wait_ms(1);
    host->port.lid = 6;
    shim_read_port(host, IBWAY_PROMPT_LID_CHANGE);
    ask(by_gid(GUID_B));
    EXPECT_EQ(state(by_gid(GUID_B)), IBWAY_STATE_QUERY_ROUTE);
}

class AskingTheSa : public PlayedFabric
{
protected:
    // The SA was slow while the host settled. These answers bring its latency down to nothing.
    void start_with_a_quick_sa(const char *options = "")
    {
        start(options);
        for (int i = 0; i < 64; i++) {
            ask_with({.flags = IBWAY_LOOKUP_QUERY_SA, .hint = {.dlid = 8}});
            sa_says(0);
        }
        shim_forget(host);
    }

    ibway_port_status port()
    {
        ibway_port_status status = {};
        ibway_resolver_port(host->resolver, 0, &status);
        return status;
    }

    size_t notices(ibway_notice what)
    {
        size_t count = 0;
        for (size_t i = 0; i < host->action_count; i++)
            count += host->actions[i].type == IBWAY_ACTION_NOTICE &&
                     host->actions[i].notice.what == what;
        return count;
    }

    void ask_for_lids(uint16_t count)
    {
        for (uint16_t i = 0; i < count; i++)
            ask(by_lid(100 + i));
    }

    void ask_for_classes(uint16_t count)
    {
        for (uint16_t qos_class = 0; qos_class < count; qos_class++)
            ask_with(in_class(GUID_B, qos_class));
    }

    void expect_classes_in_order(size_t count)
    {
        ASSERT_EQ(questions().size(), count);
        for (size_t i = 0; i < count; i++)
            EXPECT_EQ(question_in(questions()[i]).qos_class, i);
    }

    void answer_lid(const ibway_action &question)
    {
        uint16_t lid = question_in(question).dlid;
        sa_answers(question, path_bytes(path_to(0x200000U + lid, lid)));
    }

    void sending_fails(const ibway_action &question)
    {
        step(
            {.type = IBWAY_EVENT_SA_FAILED, .port = 1, .mad = {question.sa.bytes, IBWAY_MAD_SIZE}});
    }

    // Leaves the path to B in the cache, with its check due.
    void start_with_an_old_path()
    {
        start_with_a_quick_sa();
        fetch(by_gid(GUID_B), B);
        wait_ms(61000);
        shim_forget(host);
    }
};

TEST_F(AskingTheSa, ProgramsOwnQueryWithASourceLidGetsNoSourceGid)
{
    start_with_a_quick_sa();
    ask_with({.flags = IBWAY_LOOKUP_QUERY_SA, .hint = {.dlid = 8, .slid = SHIM_LID}});
    ibway_path question = last_question();
    EXPECT_EQ(question.slid, SHIM_LID);
    EXPECT_TRUE(ibway_gid_is_zero(&question.sgid));
}

TEST_F(AskingTheSa, LookupFromAnAliasGidAsksWithIt)
{
    const ibway_gid gids[] = {gid(SHIM_GUID), gid(0xa11a5)};

    start_with_a_quick_sa();
    host->port.gids = gids;
    host->port.gid_count = 2;
    shim_read_port(host, IBWAY_PROMPT_GID_CHANGE);
    ask_with({.hint = {.dgid = gid(GUID_B), .sgid = gids[1]}});
    ibway_path question = question_in(questions().at(0));
    EXPECT_TRUE(ibway_gid_equal(&question.sgid, &gids[1]));
}

TEST_F(AskingTheSa, PathWithoutAUnicastLidOrAGidIsMalformed)
{
    for (uint16_t lid : {0, 0xc001}) {
        start_with_a_quick_sa();
        fetch(by_gid(GUID_B), {GUID_B, lid});
        EXPECT_EQ(counter(IBWAY_COUNTER_MALFORMED), 1U);
    }

    ibway_path path = path_to(GUID_C, 9);
    path.dgid = {};
    ask(by_lid(9));
    sa_says(0, path_bytes(path));
    EXPECT_EQ(counter(IBWAY_COUNTER_MALFORMED), 2U);
    EXPECT_EQ(answers(), 0U);
}

TEST_F(AskingTheSa, RequestOrAnotherAttributeIsNoAnswer)
{
    start_with_a_quick_sa();
    ask(by_lid(8));
    ibway_action question = last(IBWAY_ACTION_SEND_SA);
    step({.type = IBWAY_EVENT_SA_RESPONSE, .port = 1, .mad = {question.sa.bytes, IBWAY_MAD_SIZE}});
    EXPECT_EQ(port().sa_in_flight, 1U);

    ibway_sa_header header;
    ibway_sa_header_decode(&header, question.sa.bytes, IBWAY_MAD_SIZE);
    header.attribute = IBWAY_SA_LINK;
    ibway_sa_header_encode(&header, question.sa.bytes);
    sa_answers(question, from_hex(PATH_TO_B));
    EXPECT_EQ(counter(IBWAY_COUNTER_MALFORMED), 2U);
    EXPECT_EQ(answers(), 0U);
}

TEST_F(AskingTheSa, FailedSendGivesItsCreditBackOnce)
{
    start_with_a_quick_sa("sa_depth 1");
    ask_for_lids(3);
    sending_fails(questions().at(0));
    sending_fails(questions().at(0));
    EXPECT_EQ(answers(), 1U);
    EXPECT_EQ(questions().size(), 2U);
}

TEST_F(AskingTheSa, PortEventHasQuestionsAskedAgainInTheirOrder)
{
    start_with_a_quick_sa("sa_depth 16");
    ask_for_classes(12);
    shim_forget(host);
    shim_read_port(host, IBWAY_PROMPT_SM_CHANGE);
    expect_classes_in_order(12);
}

TEST_F(AskingTheSa, PeersChangeHasOnlyItsQuestionsAskedAgainInTheirOrder)
{
    start_with_a_quick_sa("sa_depth 32");
    announces(B, "nodeB");
    ask_for_classes(12);
    ask(by_gid(GUID_C));
    ibway_action before = questions().at(0);
    shim_forget(host);

    announces({B.guid, B.lid, B.qpn, {3, 5, 2}}, "nodeB");
    expect_classes_in_order(12);
    sa_answers(before, from_hex(PATH_TO_B));
    EXPECT_EQ(answers(), 0U);
}

TEST_F(AskingTheSa, HighLidInAnAnswerDelaysTheFirstResend)
{
    start_with_a_quick_sa();
    fetch(by_gid(GUID_B), {GUID_B, 40000});
    shim_forget(host);

    // 40,000 ports with one query each, at 25 us a query.
    ask(by_gid(GUID_C));
    wait_ms(999);
    EXPECT_EQ(questions().size(), 1U);
    wait_ms(251);
    EXPECT_EQ(questions().size(), 2U);
}

TEST_F(AskingTheSa, ResendWaitsForTwiceARecentLatencyButNotAnOldOne)
{
    auto is_resent_within_3s = [&](uint64_t idle_ms) {
        start_with_a_quick_sa();
        ask(by_lid(100));
        wait_ms(2000);
        answer_lid(questions().at(0));
        wait_ms(idle_ms);
        shim_forget(host);
        ask(by_lid(101));
        wait_ms(3000);
        return questions().size() > 1;
    };

    EXPECT_FALSE(is_resent_within_3s(1000));
    EXPECT_TRUE(is_resent_within_3s(20000));
}

TEST_F(AskingTheSa, AnswerToAnEarlierQueryPutsTheResendOff)
{
    start_with_a_quick_sa();
    ask_for_lids(2);
    wait_ms(200);
    answer_lid(questions().at(0));
    wait_ms(499);
    EXPECT_EQ(questions().size(), 2U);
    wait_ms(126);
    EXPECT_EQ(questions().size(), 3U);
}

TEST_F(AskingTheSa, SilentSaGetsOneResendARoundAndTheRestWhenItAnswers)
{
    start_with_a_quick_sa("sa_depth 16");
    ask_for_lids(4);
    wait_ms(1000);
    ASSERT_EQ(questions().size(), 5U);
    EXPECT_EQ(counter(IBWAY_COUNTER_SA_TIMEOUTS), 1U);
    answer_lid(questions().back());
    wait_ms(400);
    EXPECT_EQ(questions().size(), 8U);
}

TEST_F(AskingTheSa, SilenceIsLoggedOnceAfterASecondLossAndSoIsItsEnd)
{
    start_with_a_quick_sa();
    ask(by_lid(100));
    wait_ms(1000);
    EXPECT_EQ(notices(IBWAY_NOTICE_SA_SILENT), 0U);
    wait_ms(1000);
    EXPECT_EQ(notices(IBWAY_NOTICE_SA_SILENT), 1U);
    wait_ms(6000);
    answer_lid(questions().back());
    EXPECT_EQ(notices(IBWAY_NOTICE_SA_SILENT), 1U);
    EXPECT_EQ(notices(IBWAY_NOTICE_SA_BACK), 1U);
}

TEST_F(AskingTheSa, SilentSaIsProbedOnceNothingElseIsAskedUntilItAnswers)
{
    start_with_a_quick_sa();
    ask(by_lid(100));
    wait_ms(9000);
    EXPECT_TRUE(questions(IBWAY_SA_CLASS_PORT_INFO).empty());
    wait_ms(30000);
    ASSERT_GE(questions(IBWAY_SA_CLASS_PORT_INFO).size(), 2U);
    EXPECT_TRUE(port().sa_silent);

    shim_forget(host);
    for (int ms = 0; ms < 20000 && questions(IBWAY_SA_CLASS_PORT_INFO).empty(); ms += 100)
        wait_ms(100);
    sa_says(0, Bytes(8));
    EXPECT_FALSE(port().sa_silent);
}

TEST_F(AskingTheSa, CheckDoesNotWaitForAnSaThatStillLeavesAQueryUnanswered)
{
    start_with_an_old_path();
    ask(by_lid(100));
    ask_with({.max_wait_ns = IBWAY_SECOND, .target = by_lid(101)});
    wait_ms(1000);
    ask(by_gid(GUID_B));
    EXPECT_EQ(answers(), 2U);
    EXPECT_TRUE(answer().unverified);
}

TEST_F(AskingTheSa, CheckWaitsForTheSaAgainOnceNoQueryIsLeft)
{
    for (uint64_t gives_up_ms : {100, 700}) {
        start_with_an_old_path();
        ask_with({.max_wait_ns = gives_up_ms * IBWAY_MS, .target = by_lid(100)});
        wait_ms(5000);
        shim_forget(host);
        ask(by_gid(GUID_B));
        EXPECT_EQ(answers(), 0U) << gives_up_ms;
    }
}

class AskingForTables : public AskingTheSa
{
protected:
    void answer_paths(size_t count)
    {
        for (; count; count--)
            answer_lid(questions().at(paths_answered++));
    }

    void answer_all_paths()
    {
        while (paths_answered < questions().size())
            answer_paths(1);
    }

    // Forty lookups wait, so the first answer has the fabric's size asked for.
    void start_asking_for_the_size(const char *options = "")
    {
        start_with_a_quick_sa(options);
        ask_for_lids(40);
        answer_paths(1);
    }

    // Two hundred lookups wait on a small fabric, so a table is asked for after eight answers.
    void start_asking_for_a_table()
    {
        start_with_a_quick_sa("fabric_size 250");
        ask_for_lids(200);
        answer_paths(8);
    }

    static Bytes link_to_a_switch()
    {
        Bytes record(IBWAY_LINK_SIZE);
        ibway_put16(&record[IBWAY_LINK_TO_LID_AT], 3);
        return record;
    }

    std::vector<ibway_action> tables()
    {
        return questions(IBWAY_SA_PATH, IBWAY_SA_GET_TABLE);
    }

    size_t paths_answered = 0;
};

TEST_F(AskingForTables, RefusedLinkQueryIsShownAndNotAskedAgainAtOnce)
{
    start_asking_for_the_size();
    sa_answers(questions(IBWAY_SA_LINK).at(0), link_to_a_switch(), IBWAY_SA_NO_RECORDS);
    answer_all_paths();
    EXPECT_EQ(port().tables, IBWAY_TABLES_SIZE_REFUSED);
    EXPECT_EQ(questions(IBWAY_SA_LINK).size(), 1U);
}

TEST_F(AskingForTables, DroppedLinkQueryIsShownAndIsNoTimeout)
{
    start_asking_for_the_size();
    answer_all_paths();
    wait_ms(10000);
    EXPECT_EQ(port().tables, IBWAY_TABLES_SIZE_DROPPED);
    EXPECT_EQ(counter(IBWAY_COUNTER_SA_TIMEOUTS), 0U);
}

TEST_F(AskingForTables, SwitchQueryThatNothingOvertakesSaysNothingOfTheSa)
{
    start_asking_for_the_size();
    answer_all_paths();
    sa_answers(questions(IBWAY_SA_LINK).at(0), link_to_a_switch());
    ASSERT_EQ(questions(IBWAY_SA_SWITCH_INFO).size(), 1U);
    wait_ms(10000);
    EXPECT_EQ(port().tables, IBWAY_TABLES_UNTRIED);
    EXPECT_EQ(counter(IBWAY_COUNTER_SA_TIMEOUTS), 0U);
}

TEST_F(AskingForTables, SlowAnswerForTheSizeStillCounts)
{
    Bytes record(IBWAY_SWITCH_INFO_SIZE);
    ibway_put16(&record[IBWAY_SWITCH_INFO_LINEAR_TOP_AT], 300);

    start_asking_for_the_size();
    answer_all_paths();
    sa_answers(questions(IBWAY_SA_LINK).at(0), link_to_a_switch());
    wait_ms(5000);
    sa_answers(questions(IBWAY_SA_SWITCH_INFO).at(0), record);
    EXPECT_EQ(port().fabric_size, 300U);
}

TEST_F(AskingForTables, LinkQueryKeepsTheOnlyCreditFor20Ms)
{
    start_asking_for_the_size("sa_depth 1");
    wait_ms(19);
    EXPECT_EQ(questions().size(), 1U);
    wait_ms(1);
    EXPECT_EQ(questions().size(), 2U);
}

TEST_F(AskingForTables, NewSmIsAskedForTheSizeAfresh)
{
    start_asking_for_the_size();
    shim_forget(host);
    shim_read_port(host, IBWAY_PROMPT_SM_CHANGE);
    answer_lid(questions().at(0));
    EXPECT_EQ(questions(IBWAY_SA_LINK).size(), 1U);
}

TEST_F(AskingForTables, RefusedTableIsCountedAndShown)
{
    start_asking_for_a_table();
    sa_answers(tables().at(0), Bytes(8), IBWAY_SA_TOO_MANY_RECORDS);
    EXPECT_EQ(counter(IBWAY_COUNTER_TABLES), 1U);
    EXPECT_EQ(port().tables, IBWAY_TABLES_REFUSED);
}

TEST_F(AskingForTables, DroppedTableIsShownAndIsNoTimeout)
{
    start_asking_for_a_table();
    answer_all_paths();
    wait_ms(10000);
    EXPECT_EQ(port().tables, IBWAY_TABLES_DROPPED);
    EXPECT_EQ(counter(IBWAY_COUNTER_SA_TIMEOUTS), 0U);
}

TEST_F(AskingForTables, LookupsInAClassFetchNoTable)
{
    start_with_a_quick_sa("fabric_size 250");
    for (uint16_t lid = 100; lid < 300; lid++)
        ask_with({.hint = {.dlid = lid, .qos_class = 1}});
    answer_all_paths();
    EXPECT_EQ(answers(), 200U);
    EXPECT_TRUE(tables().empty());
}

TEST_F(AskingForTables, OnlyRootFetchesTheTableOfAHugeFabric)
{
    for (uint32_t user : {0, 1000}) {
        start_with_a_quick_sa("fabric_size 20000");
        for (uint16_t lid = 100; lid < 120; lid++) {
            ask_with({.target = by_lid(lid), .owner = user, .batch = 10000});
            answer_lid(questions().back());
        }
        EXPECT_EQ(tables().size(), user == 0 ? 1U : 0U);
    }
}

} // namespace
