// The resolver's bytes and its contract, where a scenario cannot reach: see scenarios/ for the
// rest.
#include "resolver_fixture.h"

#include <set>

namespace
{

Bytes without_tid(const uint8_t *mad)
{
    Bytes bytes(mad, mad + IBWAY_MAD_SIZE);
    ibway_put64(&bytes[8], 0);
    return bytes;
}

// ibacm's datagram: a header, two addresses in hexadecimal, and groups.
Bytes datagram(const char *header, const char *target, const char *source,
               const std::string &groups)
{
    Bytes bytes = from_hex(header, 24);
    for (const Bytes &part : {from_hex(target, 64), from_hex(source, 64), from_hex(groups, 104)})
        bytes.insert(bytes.end(), part.begin(), part.end());
    return bytes;
}

// Our datagram, less the three bytes that describe the port and that ibacm leaves zero.
Bytes as_ibacm(Bytes bytes)
{
    EXPECT_EQ(Bytes(&bytes[22], &bytes[24]), (Bytes{7, 5}));
    bytes[21] = bytes[22] = bytes[23] = 0;
    return bytes;
}

TEST_F(Resolver, JoinsAsIbacmDoes)
{
    owner.reset(host = shim_new("", 1, false));
    EXPECT_EQ(
        without_tid(last(IBWAY_ACTION_SEND_SA).sa.bytes),
        from_hex("01030202000000000000000000000000003800000000000000000000000000000000000000000"
                 "00000000000000000000000000000"
                 "01b3f7" +
                     std::string(BASE_GROUP) +
                     "fe8000000000000000000000001000038001000000008400ffff83000000000051",
                 IBWAY_MAD_SIZE));
}

TEST_F(Resolver, AsksAndAnswersItsClientAsIbacmDoes)
{
    start();
    ask(addr("nodeB"));
    const ibway_action &sent = last(IBWAY_ACTION_SEND);
    EXPECT_EQ(as_ibacm(without_tid(sent.send.bytes)),
              datagram("012c01010000000100000000000000000140014001", "6e6f646542", "6e6f646541",
                       BASE_GROUP));
    EXPECT_EQ(sent.send.to.dlid, 0xc001);
    EXPECT_EQ(sent.send.to.qpn, IBWAY_MULTICAST_QPN);

    hear(response_to_last_request(), GUID_B, 8);
    EXPECT_EQ(ibway_get64(last(IBWAY_ACTION_SEND_SA).sa.bytes + 48), 0x200cU); // no LID
    sa_says(0);
    EXPECT_EQ(path_bytes(answer().path), from_hex(PATH_TO_B));
}

TEST_F(Resolver, RespondsAsIbacmDoesButWithoutTheSa)
{
    start();
    hear(request("NODEa", "nodeB"), GUID_B, 8);
    const ibway_action &sent = last(IBWAY_ACTION_SEND);
    EXPECT_EQ(as_ibacm(Bytes(sent.send.bytes, sent.send.bytes + IBWAY_MAD_SIZE)),
              datagram("012c01810000000100000000000000070000000001", "", "", BASE_GROUP));
    EXPECT_EQ(sent.send.to.dlid, 8);
    EXPECT_EQ(sent.send.to.qpn, 0x2ad1U);
    EXPECT_EQ(shim_count(host, IBWAY_ACTION_SEND_SA), 0U);
}

TEST_F(Resolver, BuildsGroupAndLoopbackPathsAsIbacmDoes)
{
    start("route_prot acm");
    ask(addr("nodeB"));
    EXPECT_EQ(as_ibacm(without_tid(last(IBWAY_ACTION_SEND).send.bytes)),
              datagram("012c01010000000100000000000000000140014002", "6e6f646542", "6e6f646541",
                       std::string(BASE_GROUP) + "ff154001ffff000705"));
    hear(response_to_last_request(), GUID_B, 8);
    Bytes path = path_bytes(answer().path);
    EXPECT_EQ(Bytes(path.begin() + 40, path.end()),
              from_hex("00080005000000000081ffff0000848380", 24));

    ask(addr("nodeA"));
    path = path_bytes(answer().path);
    EXPECT_EQ(Bytes(path.begin() + 40, path.end()),
              from_hex("00050005000000000080ffff00000507", 24));
}

TEST_F(Resolver, OverhearingCausesNoActionTimerOrDraw)
{
    uint64_t deadlines[2];
    for (int overhear = 0; overhear < 2; overhear++) {
        start();
        for (uint16_t lid = 100; overhear && lid < 200; lid++)
            hear(request("other", lid % 2 ? "nodeC" : "10.0.0.3"), GUID_C + lid % 3, lid);
        EXPECT_EQ(host->action_count, 0U);
        EXPECT_EQ(ibway_resolver_deadline(host->resolver), IBWAY_NEVER);

        // The resend's jitter would show a draw.
        ask(addr("ghost"));
        shim_wait(host, 20 * IBWAY_MS);
        deadlines[overhear] = ibway_resolver_deadline(host->resolver);
    }
    EXPECT_EQ(deadlines[0], deadlines[1]);
}

TEST_F(Resolver, NewestOverheardBindingWinsInAnyOrder)
{
    for (bool newest_first : {false, true}) {
        start("route_prot acm");
        if (newest_first)
            hear(request("other", "10.0.0.9"), GUID_C, 11, IBWAY_SECOND);
        hear(request("other", "10.0.0.9"), GUID_B, 8, 2 * IBWAY_SECOND);
        hear(request("other", "nodeC"), GUID_C, 99, 3 * IBWAY_SECOND);
        if (!newest_first)
            hear(request("other", "10.0.0.9"), GUID_C, 11, IBWAY_SECOND);
        ask(addr("10.0.0.9"));
        EXPECT_EQ(ibway_gid_guid(&answer().path.dgid), GUID_C);
        EXPECT_EQ(answer().path.dlid, 11);
    }
}

TEST_F(Resolver, TransactionIdsAreFreshAtEachStartAndForEachPacket)
{
    std::set<uint64_t> tids;
    size_t packets = 0;
    for (uint64_t seed = 1; seed <= 3; seed++) {
        owner.reset(host = shim_new("", seed, false));
        shim_settle(host);
        ask(addr("ghost"));
        ask(ibway_addr_of_lid(77));
        shim_wait(host, 10 * IBWAY_SECOND);
        for (size_t i = 0; i < host->action_count; i++) {
            const ibway_action &action = host->actions[i];
            if (action.type != IBWAY_ACTION_SEND && action.type != IBWAY_ACTION_SEND_SA)
                continue;
            tids.insert(ibway_get32(
                (action.type == IBWAY_ACTION_SEND ? action.send.bytes : action.sa.bytes) + 12));
            packets++;
        }
    }
    EXPECT_GE(packets, 30U);
    EXPECT_EQ(tids.size(), packets);
}

TEST_F(Resolver, ResponseWithAnOldIdCachesNothing)
{
    start("route_prot acm");
    ask(addr("nodeB"));
    ibway_acm_message old = response_to_last_request();
    hear(old, GUID_B, 8);
    shim_forget(host);

    ask(addr("nodeC"));
    hear(old, GUID_B, 8);
    EXPECT_EQ(answers(), 0U);
    EXPECT_EQ(shim_counter(host, IBWAY_COUNTER_UNMATCHED), 1U);
}

TEST_F(Resolver, RepliesFromBeforeAPortFlapAreDropped)
{
    start();
    ask(ibway_addr_of_lid(8));
    ibway_action asked = last(IBWAY_ACTION_SEND_SA);
    uint32_t old_qp = host->qp;
    for (bool active : {false, true}) {
        host->port.active = active;
        shim_read_port(host, IBWAY_PROMPT_PORT_ACTIVE); // the reading counts, not the prompt
    }
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_PORT_DOWN);
    EXPECT_NE(host->qp, old_qp);
    shim_forget(host);

    Bytes record = from_hex(PATH_TO_B);
    ask(ibway_addr_of_lid(8));
    shim_sa_reply(host, &asked, 0, record.data(), record.size());
    ibway_event failed = {IBWAY_EVENT_QP_FAILED, 1, old_qp};
    shim_step(host, &failed);
    EXPECT_EQ(answers(), 0U);
    EXPECT_EQ(shim_count(host, IBWAY_ACTION_CLOSE_QP), 0U);
}

TEST_F(Resolver, WrongOrShortSaResponsesAreCountedAndTheQueryGoesOn)
{
    start();
    ask(ibway_addr_of_lid(9));
    sa_says(0); // a path to LID 8
    shim_wait(host, 700 * IBWAY_MS);
    sa_says(0, Bytes(10));
    shim_wait(host, 1300 * IBWAY_MS);
    sa_says(IBWAY_SA_BUSY);
    EXPECT_EQ(answers(), 0U);
    EXPECT_EQ(shim_counter(host, IBWAY_COUNTER_MALFORMED), 2U);

    shim_wait(host, 2600 * IBWAY_MS);
    sa_says(IBWAY_SA_INVALID);
    EXPECT_EQ(shim_count(host, IBWAY_ACTION_SEND_SA), 4U);
    EXPECT_EQ(answer().status, IBWAY_INVALID);
}

TEST_F(Resolver, RefusedJoinIsRetriedWithoutEndAndLoggedOnce)
{
    owner.reset(host = shim_new("", 1, false));
    for (int round = 0; round < 100; round++) {
        sa_says(IBWAY_SA_INVALID);
        shim_wait(host, ibway_resolver_deadline(host->resolver) - host->now_ns);
    }
    EXPECT_EQ(shim_count(host, IBWAY_ACTION_SEND_SA), 101U);
    EXPECT_EQ(shim_count(host, IBWAY_ACTION_NOTICE), 2U); // the port is up; the join is refused
    EXPECT_GT(host->now_ns, 380 * IBWAY_SECOND);
}

TEST_F(Resolver, PeerAndSaThatDisagreeEndTheLookup)
{
    start();
    ask(addr("nodeB"));
    for (int round = 0; round < 100 && !answers(); round++) {
        host->now_ns += IBWAY_US;
        hear(response_to_last_request(), GUID_B, 44);
        host->now_ns += IBWAY_US;
        if (!answers())
            sa_says(0);
    }
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_UNSETTLED);
    EXPECT_LE(shim_count(host, IBWAY_ACTION_SEND_SA), 12U);
}

TEST_F(Resolver, ShorterDeadlineHoldsOnBothSides)
{
    start();
    ibway_lookup lookup = {42, 0, 0, 1500 * IBWAY_MS, {}, addr("ghost")};
    ibway_event event = {IBWAY_EVENT_LOOKUP};
    event.lookup = &lookup;
    shim_step(host, &event);
    shim_wait(host, 1500 * IBWAY_MS - 1);
    EXPECT_EQ(answers(), 0U);
    shim_wait(host, 1);
    EXPECT_EQ(answer().cookie, 42U);
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_NO_OWNER);
    shim_wait(host, IBWAY_MINUTE);
    EXPECT_EQ(answers(), 1U);
}

TEST_F(Resolver, GidIsCheckedByAnAddressThatIbacmAnswers)
{
    start("route_prot acm");
    hear(request("other", "nodeB"), GUID_B, 8);
    shim_wait(host, 2 * IBWAY_MINUTE);
    ibway_gid gid = ibway_gid_make(ibway_gid_prefix(&host->gid), GUID_B);
    ask(ibway_addr_of_gid(&gid));

    ibway_acm_message check;
    ASSERT_TRUE(ibway_acm_decode(&check, last(IBWAY_ACTION_SEND).send.bytes, IBWAY_MAD_SIZE));
    EXPECT_STREQ(reinterpret_cast<const char *>(check.target.bytes), "nodeB");
    hear(response_to_last_request(), GUID_B, 8);
    EXPECT_EQ(answer().status, IBWAY_OK);
    EXPECT_FALSE(answer().unverified);
}

TEST_F(Resolver, VisitorIsAnsweredButNotCached)
{
    start();
    ibway_gid made_up = ibway_gid_make(0, 0x1f);
    ibway_acm_message visit = request("nodeA", "nodeB");
    visit.source = ibway_addr_of_gid(&made_up);
    hear(visit, GUID_B, 8);
    ibway_endpoint_status endpoint;
    ASSERT_TRUE(ibway_resolver_endpoint(host->resolver, 0, &endpoint));
    EXPECT_EQ(endpoint.peers, 0U);
    EXPECT_EQ(shim_count(host, IBWAY_ACTION_SEND), 1U);
}

TEST_F(Resolver, RocePortNeedsNoSa)
{
    start("", true);
    ask(addr("nodeB"));
    hear(response_to_last_request(), GUID_B, 0);
    EXPECT_EQ(ibway_gid_guid(&answer().path.dgid), GUID_B);
    EXPECT_EQ(answer().path.hop_limit, 64);
    ask(ibway_addr_of_lid(8));
    EXPECT_EQ(answer().status, IBWAY_NO_DATA);
    EXPECT_EQ(shim_counter(host, IBWAY_COUNTER_SA_REQUESTS), 0U);
}

} // namespace
