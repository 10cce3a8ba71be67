// Two connection managers, with the test as the wire between them and as both consumers.
#include "allocations.h"
#include "cm_support.h"

#include <deque>
#include <functional>
#include <gtest/gtest.h>
#include <memory>
#include <vector>

namespace
{

constexpr uint64_t SERVICE = 0x1234;
using Record = std::shared_ptr<ibway_cm_record>;

struct Side {
    int host;
    TestPort port;
    ibway_cm *cm;
    std::deque<ibway_cm_send> outbox;
    std::deque<Record> records;

    explicit Side(int number, uint32_t max_connections = 65536) : host(number), port(number)
    {
        ibway_cm_options options;
        ibway_cm_options_init(&options);
        options.max_connections = max_connections;
        cm = ibway_cm_new(&options, host, host);
        step(0, port.reading(true));
    }
    Side(const Side &) = delete;
    ~Side()
    {
        ibway_cm_free(cm);
    }

    void drain()
    {
        for (ibway_cm_action action; ibway_cm_take(cm, &action);) {
            if (action.record)
                records.emplace_back(action.record, ibway_cm_record_free);
            else
                outbox.push_back(action.send);
        }
    }

    void step(uint64_t now, const ibway_cm_input &input)
    {
        ibway_cm_step(cm, now, &input);
        drain();
    }

    // Takes the oldest message off the wire. Unless it is passed on, it is lost.
    ibway_cm_message sent(ibway_cm_kind kind)
    {
        ibway_cm_message message = {};
        drain();
        if (!outbox.empty()) {
            ibway_cm_decode(&message, outbox.front().bytes, IBWAY_MAD_SIZE);
            outbox.pop_front();
        }
        EXPECT_STREQ(ibway_cm_kind_name(ibway_cm_kind(message.kind)), ibway_cm_kind_name(kind));
        return message;
    }

    Record got(ibway_cm_event event)
    {
        drain();
        if (records.empty())
            throw std::runtime_error("no event; expected " + std::to_string(event));
        Record record = records.front();
        records.pop_front();
        EXPECT_EQ(record->event, event);
        return record;
    }

    bool quiet()
    {
        drain();
        return outbox.empty() && records.empty();
    }

    const ibway_cm_status &status() const
    {
        return *ibway_cm_inspect(cm);
    }
};

class Cm : public testing::Test
{
protected:
    Side a{1}, b{2};
    uint64_t now = 0;
    ibway_path path = test_path(1, 2), other_path = test_path(1, 2, 1);
    ibway_cm_connect_params request = {SERVICE, &path, nullptr, 0, false, {100, 4, 8, 6, 5}};
    ibway_cm_qp passive_qp = {200, 2, 16, 0, 3};
    ibway_handle listener = 0, active = 0, passive = 0;

    void SetUp() override
    {
        ibway_cm_listen_params listen = {SERVICE, 0, 4, 77};
        ASSERT_EQ(ibway_cm_listen(b.cm, &listen, &listener), IBWAY_CM_OK);
    }

    void give(Side &to, const ibway_cm_message &message)
    {
        uint8_t bytes[IBWAY_MAD_SIZE];
        ibway_cm_encode(&message, bytes);
        to.step(now, test_packet(3 - to.host, bytes));
    }

    ibway_cm_message pass(Side &from, ibway_cm_kind kind)
    {
        ibway_cm_message message = from.sent(kind);
        if (message.kind)
            give(&from == &a ? b : a, message);
        return message;
    }

    void tick(Side &side)
    {
        now = std::max(now, ibway_cm_deadline(side.cm));
        side.step(now, {IBWAY_CM_INPUT_TICK});
    }

    void run_out(Side &side)
    {
        while (ibway_cm_deadline(side.cm) != IBWAY_NEVER)
            tick(side);
    }

    ibway_cm_message connect()
    {
        EXPECT_EQ(ibway_cm_connect(a.cm, now, &request, &active), IBWAY_CM_OK);
        return a.sent(IBWAY_CM_REQ);
    }

    ibway_cm_message ask()
    {
        ibway_cm_message req = connect();
        give(b, req);
        passive = b.got(IBWAY_CM_EVENT_REQ)->connection;
        return req;
    }

    void reply()
    {
        EXPECT_EQ(ibway_cm_attach(b.cm, passive, &passive_qp), IBWAY_CM_OK);
        EXPECT_EQ(ibway_cm_accept(b.cm, now, passive, text("rep")), IBWAY_CM_OK);
    }

    void establish()
    {
        ask();
        reply();
        pass(b, IBWAY_CM_REP);
        EXPECT_EQ(text_in(a.got(IBWAY_CM_EVENT_REP)->message.data), "rep");
        EXPECT_EQ(ibway_cm_accept(a.cm, now, active, text("rtu")), IBWAY_CM_OK);
        pass(a, IBWAY_CM_RTU);
        EXPECT_EQ(text_in(b.got(IBWAY_CM_EVENT_RTU)->message.data), "rtu");
    }

    static ibway_qp_attributes attributes(const Side &side, ibway_handle connection)
    {
        ibway_qp_attributes result = {};
        EXPECT_EQ(ibway_cm_qp_attributes(side.cm, connection, &result), IBWAY_CM_OK);
        return result;
    }

    static allocations cost_of(Side &to, const ibway_cm_message &message)
    {
        uint8_t bytes[IBWAY_MAD_SIZE];
        ibway_cm_encode(&message, bytes);
        ibway_cm_input input = test_packet(3 - to.host, bytes);
        allocations_take();
        ibway_cm_step(to.cm, 0, &input);
        return allocations_take();
    }
};

TEST_F(Cm, BothSidesGetAttributesThatFit)
{
    establish();
    ibway_qp_attributes x = attributes(a, active), y = attributes(b, passive);
    EXPECT_EQ(x.send_psn, y.receive_psn);
    EXPECT_EQ(y.send_psn, x.receive_psn);
    EXPECT_NE(x.send_psn, y.send_psn);
    using Numbers = std::vector<unsigned>;
    auto numbers = [](const ibway_qp_attributes &q) {
        return Numbers{q.primary.to.qpn,      q.primary.to.dlid,     q.primary.to.sl,
                       q.primary.pkey_index,  q.primary.ack_timeout, q.mtu_code,
                       q.responder_resources, q.initiator_depth,     q.retry_count,
                       q.rnr_retry_count,     q.alternate.port};
    };
    EXPECT_EQ(numbers(x), (Numbers{200, 4, 3, 2, 19, 4, 4, 2, 6, 3, 0}));
    EXPECT_EQ(numbers(y), (Numbers{100, 2, 3, 2, 19, 4, 2, 4, 6, 5, 0}));
    EXPECT_TRUE(ibway_gid_is_zero(&x.primary.to.dgid));
}

// The SA gives a hop limit of 1 to paths of virtual functions, which are told apart only by GID.
TEST_F(Cm, AnyHopLimitAboveZeroNeedsAGrh)
{
    path.hop_limit = 1;
    EXPECT_EQ(ask().primary.remote_lid, path.dlid);
    reply();
    EXPECT_EQ(attributes(b, passive).primary.to.dgid.raw[15], 1);
}

TEST_F(Cm, ARoutedPathTakesItsLidsFromThePacket)
{
    path.hop_limit = 8;
    path.dlid = 99;
    EXPECT_EQ(ask().primary.remote_lid, IBWAY_PERMISSIVE_LID);
    reply();
    EXPECT_EQ(attributes(b, passive).primary.to.dlid, 2);
    EXPECT_EQ(attributes(b, passive).primary.to.dgid.raw[15], 1);
}

TEST_F(Cm, ARecordIsOneAllocationWithJustItsPaths)
{
    constexpr size_t RECORD = sizeof(ibway_cm_record), PATH = sizeof(ibway_path);
    establish(); // so that the tables and queues have grown
    auto expect_cost = [](allocations cost, size_t count, size_t size) {
        EXPECT_EQ(cost.count, count);
        EXPECT_EQ(cost.last_size, size);
    };

    ASSERT_EQ(ibway_cm_propose_path(a.cm, now, active, &other_path, {}), IBWAY_CM_OK);
    ibway_cm_message lap = a.sent(IBWAY_CM_LAP);
    expect_cost(cost_of(b, lap), 1, RECORD + PATH);
    Record record = b.got(IBWAY_CM_EVENT_LAP);
    EXPECT_EQ(record->primary, nullptr);
    EXPECT_EQ(static_cast<const void *>(record->alternate), record.get() + 1);
    ibway_cm_answer_path(b.cm, now, passive, IBWAY_APR_LOADED, {});
    expect_cost(cost_of(a, b.sent(IBWAY_CM_APR)), 1, RECORD);
    expect_cost(cost_of(b, lap), 0, 0);
    b.sent(IBWAY_CM_APR);
    ibway_cm_disconnect(a.cm, now, active, {});
    expect_cost(cost_of(b, a.sent(IBWAY_CM_DREQ)), 1, RECORD);
    b.got(IBWAY_CM_EVENT_DREQ);

    // A REQ makes a connection too.
    request.qp.qpn++;
    expect_cost(cost_of(b, connect()), 2, RECORD + PATH);
    record = b.got(IBWAY_CM_EVENT_REQ);
    EXPECT_EQ(record->primary->dlid, 2);
    EXPECT_EQ(record->alternate, nullptr);

    request.qp.qpn++;
    request.alternate = &other_path;
    expect_cost(cost_of(b, connect()), 2, RECORD + 2 * PATH);
    record = b.got(IBWAY_CM_EVENT_REQ);
    ASSERT_EQ(record->alternate, record->primary + 1);
    EXPECT_EQ(record->alternate->dlid, 3);
}

TEST_F(Cm, EachRefusalHasItsReason)
{
    using Change = std::function<void(ibway_cm_message &)>;
    request.alternate = &other_path;
    const ibway_cm_message good = connect();
    const std::vector<std::pair<Change, int>> cases = {
        {[](auto &m) { m.service_id++; }, 8},
        {[](auto &m) { m.transport = 2; }, 9},
        {[](auto &m) { m.primary.remote_gid.raw[15]++; }, 12},
        {[](auto &m) { m.pkey = 0x8002; }, 12},
        {[](auto &m) { m.pkey = 0; }, 12},
        {[](auto &m) { m.primary.remote_lid = 6; }, 13},
        {[](auto &m) { m.alternate.remote_gid.raw[15]++; }, 18},
        {[](auto &m) { m.alternate.remote_lid = 6; }, 19},
        {[](auto &m) { m.mtu_code = 5; }, 26},
        {[](auto &m) { m.class_version = 1; }, 31},
    };
    for (const auto &[change, reason] : cases) {
        ibway_cm_message req = good;
        change(req);
        give(b, req);
        ibway_cm_message rej = b.sent(IBWAY_CM_REJ);
        EXPECT_EQ(rej.reason, reason);
        EXPECT_EQ(rej.remote_id, good.local_id);
        EXPECT_EQ(rej.subject, IBWAY_CM_ABOUT_REQ);
    }
    EXPECT_TRUE(b.quiet());
    EXPECT_EQ(b.status().connections, 0U);
}

TEST_F(Cm, ListensByMaskAndRefusesOverlaps)
{
    ibway_handle range;
    ibway_cm_listen_params listen = {0x1200, ~0xffULL, 0, 88};
    EXPECT_EQ(ibway_cm_listen(b.cm, &listen, &range), IBWAY_CM_SERVICE_IN_USE);
    listen.service_id = 0x5600;
    ASSERT_EQ(ibway_cm_listen(b.cm, &listen, &range), IBWAY_CM_OK);
    request.service_id = 0x56ab;
    give(b, connect());
    Record record = b.got(IBWAY_CM_EVENT_REQ);
    EXPECT_EQ(record->listener, range);
    EXPECT_EQ(record->context, 88U);
    EXPECT_EQ(ibway_cm_unlisten(b.cm, range), IBWAY_CM_OK);
    EXPECT_EQ(ibway_cm_unlisten(b.cm, range), IBWAY_CM_STALE_HANDLE);
    EXPECT_EQ(ibway_cm_attach(b.cm, record->connection, &passive_qp), IBWAY_CM_OK);
}

TEST_F(Cm, DuplicatesAreAnsweredAgainAndNotDelivered)
{
    ibway_cm_message req = ask();
    give(b, req);
    b.sent(IBWAY_CM_MRA);
    reply();
    ibway_cm_message rep = pass(b, IBWAY_CM_REP);
    give(b, req);
    EXPECT_EQ(text_in(b.sent(IBWAY_CM_REP).data), "rep");
    a.got(IBWAY_CM_EVENT_REP);
    give(a, rep);
    EXPECT_EQ(a.sent(IBWAY_CM_MRA).subject, IBWAY_CM_ABOUT_REP);
    ibway_cm_accept(a.cm, now, active, text("rtu"));
    pass(a, IBWAY_CM_RTU);
    give(a, rep);
    EXPECT_EQ(text_in(pass(a, IBWAY_CM_RTU).data), "rtu");
    b.got(IBWAY_CM_EVENT_RTU);

    ibway_cm_disconnect(a.cm, now, active, text("dreq"));
    ibway_cm_message dreq = pass(a, IBWAY_CM_DREQ);
    EXPECT_EQ(text_in(b.got(IBWAY_CM_EVENT_DREQ)->message.data), "dreq");
    ibway_cm_disconnect(b.cm, now, passive, text("drep"));
    ibway_cm_destroy(b.cm, now, passive);
    pass(b, IBWAY_CM_DREP);
    give(b, dreq);
    EXPECT_EQ(text_in(pass(b, IBWAY_CM_DREP).data), "drep");
    a.got(IBWAY_CM_EVENT_DREP);
    give(b, req);
    EXPECT_EQ(b.sent(IBWAY_CM_REJ).reason, IBWAY_REJ_STALE);
    EXPECT_TRUE(a.quiet() && b.quiet());
}

TEST_F(Cm, ALostRejIsRepeatedToTheLastRetry)
{
    ibway_cm_message req = ask();
    ibway_cm_reject(b.cm, now, passive, IBWAY_REJ_CONSUMER, text("no"));
    b.got(IBWAY_CM_EVENT_TIMEWAIT_EXIT);
    ibway_cm_destroy(b.cm, now, passive);
    b.sent(IBWAY_CM_REJ);
    for (int i = 0; i < req.max_retries; i++)
        tick(a);
    b.step(now, {IBWAY_CM_INPUT_TICK});
    pass(a, IBWAY_CM_REQ);
    pass(b, IBWAY_CM_REJ);
    EXPECT_EQ(text_in(a.got(IBWAY_CM_EVENT_REJ)->message.data), "no");
    EXPECT_TRUE(b.quiet());
}

TEST_F(Cm, GivesUpAfterItsRetriesAndTellsThePeer)
{
    ask();
    run_out(a);
    for (int i = 0; i < 15; i++)
        a.sent(IBWAY_CM_REQ);
    a.got(IBWAY_CM_EVENT_TIMEOUT);
    a.got(IBWAY_CM_EVENT_TIMEWAIT_EXIT);
    EXPECT_EQ(pass(a, IBWAY_CM_REJ).reason, IBWAY_REJ_TIMEOUT);
    b.got(IBWAY_CM_EVENT_REJ);
    EXPECT_EQ(ibway_cm_attach(b.cm, passive, &passive_qp), IBWAY_CM_WITHDRAWN);
}

TEST_F(Cm, AnMraGoesOutByItselfAndExtendsTheWait)
{
    ask();
    tick(b);
    EXPECT_LT(now, ibway_cm_deadline(a.cm));
    pass(b, IBWAY_CM_MRA);
    a.got(IBWAY_CM_EVENT_MRA);
    while (a.records.empty())
        tick(a);
    a.got(IBWAY_CM_EVENT_TIMEOUT);
    EXPECT_LT(a.status().resends, 15U + 10U); // a busy peer is seldom asked
    EXPECT_GT(now, 100 * IBWAY_SECOND);
    EXPECT_LT(now, 110 * IBWAY_SECOND);
}

TEST_F(Cm, AListenerThatNeverDecidesIsGivenUpToo)
{
    ask();
    ASSERT_EQ(ibway_cm_delay(b.cm, now, passive, text("wait")), IBWAY_CM_OK);
    ibway_cm_message mra = pass(b, IBWAY_CM_MRA);
    EXPECT_EQ(text_in(a.got(IBWAY_CM_EVENT_MRA)->message.data), "wait");
    while (a.records.empty() && now < 60 * IBWAY_MINUTE) {
        tick(a);
        give(a, mra);
    }
    a.got(IBWAY_CM_EVENT_TIMEOUT);
    EXPECT_GT(now, 15 * IBWAY_MINUTE);
}

TEST_F(Cm, AQueuePairInTwoConnectionsEndsBoth)
{
    establish();
    Side reborn(1);
    ibway_handle unused;
    ibway_cm_connect(reborn.cm, now, &request, &unused);
    ibway_cm_message req = reborn.sent(IBWAY_CM_REQ);
    req.local_id += 1000;
    give(b, req);
    EXPECT_EQ(b.got(IBWAY_CM_EVENT_STALE)->connection, passive);
    EXPECT_EQ(b.sent(IBWAY_CM_DREQ).qpn, 100U);
    EXPECT_EQ(b.sent(IBWAY_CM_REJ).reason, IBWAY_REJ_STALE);
}

TEST_F(Cm, AStaleRepIsRejected)
{
    establish();
    request.qp.qpn++;
    ask();
    passive_qp.qpn++;
    reply();
    ibway_cm_message rep = b.sent(IBWAY_CM_REP);
    rep.qpn--;
    give(a, rep);
    a.sent(IBWAY_CM_DREQ);
    ibway_cm_message rej = pass(a, IBWAY_CM_REJ);
    EXPECT_EQ(rej.reason, IBWAY_REJ_STALE);
    EXPECT_EQ(rej.subject, IBWAY_CM_ABOUT_REP);
    EXPECT_EQ(b.got(IBWAY_CM_EVENT_REJ)->connection, passive);
}

TEST_F(Cm, CrossedDisconnectsEndInTimeWait)
{
    establish();
    ibway_cm_disconnect(a.cm, now, active, {});
    ibway_cm_disconnect(b.cm, now, passive, {});
    pass(a, IBWAY_CM_DREQ);
    pass(b, IBWAY_CM_DREQ);
    a.got(IBWAY_CM_EVENT_DREQ);
    EXPECT_EQ(ibway_cm_disconnect(a.cm, now, active, {}), IBWAY_CM_OK);
    EXPECT_EQ(ibway_cm_state_of(a.cm, active), IBWAY_CM_TIMEWAIT);
    EXPECT_EQ(ibway_cm_check_qp(a.cm, &request.qp), IBWAY_CM_QP_BUSY);
    tick(a);
    EXPECT_EQ(now, ibway_timeout_ns(19));
    a.got(IBWAY_CM_EVENT_TIMEWAIT_EXIT);
    EXPECT_EQ(ibway_cm_check_qp(a.cm, &request.qp), IBWAY_CM_OK);
}

TEST_F(Cm, PeersAreSettledByGuidAndThenQpn)
{
    ibway_path back = test_path(2, 1), loop = test_path(1, 1);
    request.service_id++;
    request.peer_to_peer = true;
    give(b, connect());
    pass(b, IBWAY_CM_REJ); // too early, which is no failure
    EXPECT_TRUE(a.quiet());
    request.path = &back;
    request.qp.qpn = 50;
    ibway_cm_connect(b.cm, now, &request, &passive);
    pass(b, IBWAY_CM_REQ);
    EXPECT_EQ(a.got(IBWAY_CM_EVENT_REQ)->connection, active);

    request.path = &loop;
    request.qp.qpn = 300;
    ibway_cm_message higher = connect();
    request.qp.qpn = 299;
    give(a, connect());
    a.sent(IBWAY_CM_REQ);
    EXPECT_TRUE(a.quiet());
    give(a, higher);
    EXPECT_EQ(a.got(IBWAY_CM_EVENT_REQ)->connection, active);
}

TEST_F(Cm, LoadsAndMigratesToAnAlternatePath)
{
    establish();
    EXPECT_EQ(ibway_cm_migrated(a.cm, active), IBWAY_CM_WRONG_STATE);
    ibway_cm_propose_path(a.cm, now, active, &path, {});
    pass(a, IBWAY_CM_LAP);
    ibway_cm_message old_apr = pass(b, IBWAY_CM_APR);
    EXPECT_EQ(a.got(IBWAY_CM_EVENT_APR)->message.reason, IBWAY_APR_IS_CURRENT);

    ibway_cm_propose_path(a.cm, now, active, &other_path, text("lap"));
    give(a, old_apr);
    ibway_cm_message old_lap = pass(a, IBWAY_CM_LAP);
    EXPECT_EQ(text_in(b.got(IBWAY_CM_EVENT_LAP)->message.data), "lap");
    ibway_cm_answer_path(b.cm, now, passive, IBWAY_APR_LOADED, text("apr"));
    pass(b, IBWAY_CM_APR);
    EXPECT_EQ(text_in(a.got(IBWAY_CM_EVENT_APR)->message.data), "apr");
    EXPECT_EQ(attributes(b, passive).alternate.to.dlid, 3);
    ASSERT_EQ(ibway_cm_migrated(a.cm, active), IBWAY_CM_OK);
    EXPECT_EQ(attributes(a, active).primary.to.dlid, 5);
    EXPECT_EQ(attributes(a, active).primary.to.path_bits, 1);

    ibway_cm_propose_path(a.cm, now, active, &other_path, {});
    pass(a, IBWAY_CM_LAP);
    b.got(IBWAY_CM_EVENT_LAP);
    ibway_cm_answer_path(b.cm, now, passive, IBWAY_APR_REJECTED, {});
    b.sent(IBWAY_CM_APR);
    give(b, old_lap);
    EXPECT_TRUE(b.quiet());
}

TEST_F(Cm, LocatesAService)
{
    request.data = text("where");
    ibway_cm_locate(a.cm, now, &request, &active);
    ibway_cm_message question = pass(a, IBWAY_CM_SIDR_REQ);
    Record record = b.got(IBWAY_CM_EVENT_SIDR_REQ);
    EXPECT_EQ(text_in(record->message.data), "where");
    ibway_cm_answer_service(b.cm, now, record->connection, IBWAY_SIDR_FOUND, 9, 10, text("here"));
    ibway_cm_destroy(b.cm, now, record->connection);
    b.sent(IBWAY_CM_SIDR_REP);
    give(b, question);
    pass(b, IBWAY_CM_SIDR_REP);
    record = a.got(IBWAY_CM_EVENT_SIDR_REP);
    EXPECT_EQ(text_in(record->message.data), "here");
    EXPECT_EQ(record->message.qpn, 9U);
    EXPECT_EQ(record->message.qkey, 10U);
    question.local_id++;
    question.service_id++;
    give(b, question);
    EXPECT_EQ(b.sent(IBWAY_CM_SIDR_REP).reason, IBWAY_SIDR_UNSUPPORTED);
}

TEST_F(Cm, CountsWhatItCannotUse)
{
    establish();
    ibway_cm_message stray = {IBWAY_CM_DREQ, 2, 0, 0, 5, 6};
    give(b, stray);
    EXPECT_EQ(b.sent(IBWAY_CM_DREP).remote_id, 5U);
    stray.kind = IBWAY_CM_REP;
    give(b, stray);
    EXPECT_EQ(b.sent(IBWAY_CM_REJ).reason, IBWAY_REJ_INVALID_ID);
    stray.kind = IBWAY_CM_LAP;
    give(b, stray);
    EXPECT_EQ(b.sent(IBWAY_CM_APR).reason, IBWAY_APR_INVALID_ID);
    stray = {IBWAY_CM_DREQ, 2, 0, 0, uint32_t(active), uint32_t(passive)}; // with the wrong QPN
    give(b, stray);
    EXPECT_EQ(b.status().unmatched, 4U);
    stray.kind = IBWAY_CM_DREP;
    give(b, stray);
    EXPECT_EQ(b.status().wrong_state, 1U);
    const uint8_t zeros[IBWAY_MAD_SIZE] = {};
    b.step(now, test_packet(1, zeros));
    EXPECT_EQ(b.status().malformed, 1U);
    EXPECT_TRUE(b.quiet());
    EXPECT_EQ(ibway_cm_state_of(b.cm, passive), IBWAY_CM_ESTABLISHED);
}

TEST_F(Cm, TooMuchDataAndStaleHandlesAreErrors)
{
    const char data[256] = {};
    request.data = {data, 93};
    EXPECT_EQ(ibway_cm_connect(a.cm, now, &request, &active), IBWAY_CM_DATA_TOO_LONG);
    request.data = {data, 92};
    ask();
    EXPECT_EQ(ibway_cm_accept(b.cm, now, passive, {}), IBWAY_CM_WRONG_STATE);
    ibway_cm_attach(b.cm, passive, &passive_qp);
    EXPECT_EQ(ibway_cm_accept(b.cm, now, passive, {data, 197}), IBWAY_CM_DATA_TOO_LONG);
    EXPECT_EQ(ibway_cm_delay(b.cm, now, passive, {data, 223}), IBWAY_CM_DATA_TOO_LONG);
    EXPECT_EQ(ibway_cm_reject(b.cm, now, passive, IBWAY_REJ_CONSUMER, {data, 149}),
              IBWAY_CM_DATA_TOO_LONG);
    EXPECT_EQ(ibway_cm_accept(b.cm, now, passive + (1ULL << 32), {}), IBWAY_CM_STALE_HANDLE);
    EXPECT_EQ(ibway_cm_accept(b.cm, now, listener, {}), IBWAY_CM_STALE_HANDLE);
    EXPECT_TRUE(b.quiet());
    EXPECT_EQ(ibway_cm_destroy(b.cm, now, passive), IBWAY_CM_OK);
    EXPECT_EQ(ibway_cm_destroy(b.cm, now, passive), IBWAY_CM_STALE_HANDLE);
}

TEST_F(Cm, AFloodStopsAtTheBacklogEvenIfItsRequestsAreWithdrawn)
{
    ibway_cm_message req = connect(), withdrawal = {IBWAY_CM_REJ, 2};
    withdrawal.reason = IBWAY_REJ_TIMEOUT;
    withdrawal.info[7] = 1;
    for (int i = 0; i < 5000; i++) {
        withdrawal.local_id = ++req.local_id;
        req.qpn++;
        give(b, req);
        give(b, withdrawal);
    }
    EXPECT_EQ(b.status().connections, 4U);
    EXPECT_EQ(b.records.size(), 8U);
    EXPECT_EQ(b.sent(IBWAY_CM_REJ).reason, IBWAY_REJ_NO_RESOURCES);
}

TEST_F(Cm, AFloodThatIsRejectedNeitherGrowsNorLocksOthersOut)
{
    Side small(2, 16);
    ibway_cm_listen_params listen = {SERVICE};
    ibway_cm_listen(small.cm, &listen, &listener);
    ibway_cm_message req = connect();
    for (int i = 0; i < 5000; i++) {
        req.local_id++;
        give(small, req);
        ibway_cm_destroy(small.cm, now, small.got(IBWAY_CM_EVENT_REQ)->connection);
    }
    EXPECT_EQ(small.status().connections, 16U);
    run_out(small);
    EXPECT_EQ(small.status().connections, 0U);
}

} // namespace
