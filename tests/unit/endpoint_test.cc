// Two connectors, with the test as their drivers and consumers, moving one action at a time.
#include "cm_support.h"

#include <algorithm>
#include <functional>
#include <gtest/gtest.h>
#include <ibway/endpoint.h>
#include <vector>

namespace
{

constexpr uint64_t SERVICE = 0x1234;

struct Host {
    int number;
    TestPort port;
    ibway_connector *connector;
    ibway_handle endpoint = 0;
    bool qp_works = true, qp_running = false;

    explicit Host(int host) : number(host), port(host)
    {
        ibway_cm_options options;
        ibway_cm_options_init(&options);
        connector = ibway_connector_new(&options, host, host);
        step(0, {IBWAY_CONNECTOR_CM, port.reading(true)});
        ibway_cm_qp qp = {uint32_t(100 * host)};
        ibway_endpoint_new(connector, &qp, host, &endpoint);
    }
    Host(const Host &) = delete;
    ~Host()
    {
        ibway_connector_free(connector);
    }

    void step(uint64_t now, const ibway_connector_input &input) const
    {
        ibway_connector_step(connector, now, &input);
    }

    ibway_connection_event got(ibway_connection_event_type type) const
    {
        ibway_connection_event event = {};
        EXPECT_TRUE(ibway_connector_event(connector, &event));
        EXPECT_STREQ(ibway_connection_event_name(event.type), ibway_connection_event_name(type));
        return event;
    }

    ibway_connector_status status() const
    {
        return ibway_connector_inspect(connector);
    }

    ibway_endpoint_state state() const
    {
        return ibway_endpoint_state_of(connector, endpoint);
    }
};

struct World {
    Host a{1}, b{2};
    uint64_t now = 0;
    ibway_handle service_point = 0, request = 0;
    ibway_connect connect = {IBWAY_CONNECT_CLIENT, SERVICE};
    ibway_status resolution = IBWAY_OK;
    ibway_cm_kind lose = IBWAY_CM_NO_MESSAGE;

    World()
    {
        ibway_service service = {{SERVICE, 0, 0, 77}, 9, 10};
        ibway_service_point_new(b.connector, &service, &service_point);
        ibway_addr_parse(&connect.target, "two");
        connect.data = text("hello");
    }

    bool perform(Host &host, Host &other)
    {
        ibway_connector_action action;
        if (!ibway_connector_take(host.connector, &action))
            return false;
        ibway_path path = test_path(host.number, other.number);
        if (action.type == IBWAY_CONNECTOR_SEND) {
            if (ibway_cm_kind_of(action.send.bytes, IBWAY_MAD_SIZE) != lose)
                other.step(now, {IBWAY_CONNECTOR_CM, test_packet(host.number, action.send.bytes)});
            return true;
        }
        EXPECT_NE(host.state(), IBWAY_ENDPOINT_GONE);
        if (action.type == IBWAY_CONNECTOR_RESOLVE) {
            host.step(now,
                      {IBWAY_CONNECTOR_RESOLVED, {}, action.token, 0, true, resolution, &path});
        } else if (action.type == IBWAY_CONNECTOR_STOP_QP) {
            host.qp_running = false;
        } else {
            host.qp_running = host.qp_works;
            host.step(now, {IBWAY_CONNECTOR_QP_MODIFIED, {}, action.token, 0, host.qp_works});
        }
        return true;
    }

    bool move()
    {
        return perform(a, b) || perform(b, a);
    }

    void settle()
    {
        while (move()) {
        }
    }

    void run_out()
    {
        for (settle();; settle()) {
            uint64_t next = std::min(ibway_connector_deadline(a.connector),
                                     ibway_connector_deadline(b.connector));
            if (next == IBWAY_NEVER)
                return;
            now = next;
            a.step(now, {});
            b.step(now, {});
        }
    }

    ibway_cm_error start()
    {
        return ibway_endpoint_connect(a.connector, now, a.endpoint, &connect);
    }

    ibway_connection_event ask()
    {
        EXPECT_EQ(start(), IBWAY_CM_OK);
        settle();
        ibway_connection_event event = b.got(IBWAY_CONNECTION_REQUEST);
        request = event.handle;
        return event;
    }

    ibway_cm_error accept()
    {
        return ibway_request_accept(b.connector, now, request, b.endpoint, text("welcome"));
    }

    void establish()
    {
        ask();
        EXPECT_EQ(accept(), IBWAY_CM_OK);
        settle();
        a.got(IBWAY_CONNECTION_ESTABLISHED);
        b.got(IBWAY_CONNECTION_ESTABLISHED);
    }
};

class Endpoints : public testing::Test, public World
{
};

TEST_F(Endpoints, TheRequestsConnectionPassesToTheEndpoint)
{
    ibway_connection_event event = ask();
    EXPECT_EQ(event.context, 77U);
    EXPECT_EQ(text_in(event.data), "hello");
    EXPECT_EQ(event.remote.path.dlid, 2);
    ASSERT_EQ(accept(), IBWAY_CM_OK);
    EXPECT_EQ(accept(), IBWAY_CM_STALE_HANDLE);
    EXPECT_EQ(b.status().connections, 1U);
    EXPECT_EQ(b.status().requests, 0U);
    settle();

    event = a.got(IBWAY_CONNECTION_ESTABLISHED);
    EXPECT_EQ(text_in(event.data), "welcome");
    EXPECT_TRUE(ibway_addr_equal(&event.remote.address, &connect.target));
    EXPECT_EQ(event.remote.qpn, 200U);
    event = b.got(IBWAY_CONNECTION_ESTABLISHED);
    EXPECT_EQ(event.handle, b.endpoint);
    EXPECT_EQ(event.context, 2U);
    EXPECT_EQ(ibway_addr_gid(&event.remote.address).raw[15], 1);
    EXPECT_TRUE(a.qp_running && b.qp_running);
}

TEST_F(Endpoints, AnUndeliveredEventKeepsTheConnectionAfterItsEndpoint)
{
    ask();
    accept();
    settle();
    ibway_endpoint_free(a.connector, now, a.endpoint);
    EXPECT_EQ(a.status().connections, 1U);
    ibway_connection_event event = a.got(IBWAY_CONNECTION_ESTABLISHED);
    EXPECT_EQ(event.handle, 0U);
    EXPECT_EQ(event.context, 0U);
    EXPECT_TRUE(ibway_addr_equal(&event.remote.address, &connect.target));
    EXPECT_EQ(a.status().connections, 0U);
}

TEST_F(Endpoints, ARejectCarriesItsReasonAndData)
{
    ask();
    const char data[200] = {};
    EXPECT_EQ(ibway_request_reject(b.connector, now, request, {data, 149}), IBWAY_CM_DATA_TOO_LONG);
    EXPECT_EQ(ibway_request_accept(b.connector, now, request, b.endpoint, {data, 197}),
              IBWAY_CM_DATA_TOO_LONG);
    ASSERT_EQ(ibway_request_reject(b.connector, now, request, text("no")), IBWAY_CM_OK);
    settle();
    ibway_connection_event event = a.got(IBWAY_CONNECTION_FAILED);
    EXPECT_EQ(event.reason, IBWAY_REJ_CONSUMER);
    EXPECT_EQ(text_in(event.data), "no");
}

TEST_F(Endpoints, AQueuePairThatCannotStartIsRejectedAsSuch)
{
    ask();
    b.qp_works = false;
    accept();
    settle();
    EXPECT_EQ(a.got(IBWAY_CONNECTION_FAILED).reason, IBWAY_REJ_NO_QP);
    EXPECT_EQ(b.got(IBWAY_CONNECTION_FAILED).ending, IBWAY_END_QP_FAILED);
}

TEST_F(Endpoints, ARequestIsHandedOff)
{
    ibway_service second = {{SERVICE + 1, 0, 1, 88}};
    ibway_handle point;
    ask();
    EXPECT_EQ(ibway_request_hand_off(b.connector, now, request, SERVICE + 1), IBWAY_CM_NO_SERVICE);
    ibway_service_point_new(b.connector, &second, &point);
    ASSERT_EQ(ibway_request_hand_off(b.connector, now, request, SERVICE + 1), IBWAY_CM_OK);
    EXPECT_EQ(accept(), IBWAY_CM_STALE_HANDLE);
    ibway_connection_event event = b.got(IBWAY_CONNECTION_REQUEST);
    EXPECT_EQ(event.context, 88U);
    EXPECT_EQ(text_in(event.data), "hello");
    request = event.handle;
    ASSERT_EQ(accept(), IBWAY_CM_OK);
    settle();
    a.got(IBWAY_CONNECTION_ESTABLISHED);
}

TEST_F(Endpoints, OnlyAGracefulDisconnectWaitsForThePeer)
{
    establish();
    lose = IBWAY_CM_DREQ;
    ibway_endpoint_disconnect(a.connector, now, a.endpoint, IBWAY_DISCONNECT_GRACEFUL);
    settle();
    EXPECT_TRUE(a.qp_running);
    EXPECT_EQ(a.status().events, 0U);
    ibway_endpoint_disconnect(a.connector, now, a.endpoint, IBWAY_DISCONNECT_ABRUPT);
    settle();
    EXPECT_FALSE(a.qp_running);
    a.got(IBWAY_CONNECTION_DISCONNECTED);
    lose = IBWAY_CM_NO_MESSAGE;
    run_out();
    b.got(IBWAY_CONNECTION_DISCONNECTED);
    a.got(IBWAY_CONNECTION_REUSABLE);
    EXPECT_EQ(a.status().events, 0U);
}

TEST_F(Endpoints, AreReusedAfterTimeWaitOrWithAnotherQueuePair)
{
    establish();
    EXPECT_EQ(ibway_endpoint_reuse(a.connector, now, a.endpoint, 101), IBWAY_CM_WRONG_STATE);
    ibway_endpoint_disconnect(b.connector, now, b.endpoint, IBWAY_DISCONNECT_GRACEFUL);
    settle();
    a.got(IBWAY_CONNECTION_DISCONNECTED);
    b.got(IBWAY_CONNECTION_DISCONNECTED);
    EXPECT_EQ(ibway_endpoint_reuse(a.connector, now, a.endpoint, 100), IBWAY_CM_QP_BUSY);
    EXPECT_EQ(ibway_endpoint_reuse(b.connector, now, b.endpoint, 201), IBWAY_CM_OK);
    run_out();
    a.got(IBWAY_CONNECTION_REUSABLE);
    EXPECT_EQ(ibway_endpoint_reuse(a.connector, now, a.endpoint, 100), IBWAY_CM_OK);
    establish();
}

TEST_F(Endpoints, FirstDataStandsInForTheRtu)
{
    lose = IBWAY_CM_RTU;
    ask();
    accept();
    settle();
    EXPECT_EQ(b.state(), IBWAY_ENDPOINT_ACCEPTING);
    b.step(now, {IBWAY_CONNECTOR_QP_DATA, {}, 0, b.endpoint});
    b.got(IBWAY_CONNECTION_ESTABLISHED);
    EXPECT_EQ(ibway_connector_deadline(b.connector), IBWAY_NEVER);
}

TEST(EndpointsOnAPort, FailAtOnceWhenItGoesDown)
{
    for (bool resolved : {false, true}) {
        World world;
        world.start();
        if (resolved)
            world.move();
        world.a.step(0, {IBWAY_CONNECTOR_CM, world.a.port.reading(false)});
        EXPECT_EQ(world.a.got(IBWAY_CONNECTION_FAILED).ending, IBWAY_END_PORT_DOWN);
        world.run_out();
        world.a.got(IBWAY_CONNECTION_REUSABLE);
        ibway_endpoint_reuse(world.a.connector, world.now, world.a.endpoint, 100);
        EXPECT_EQ(world.start(), IBWAY_CM_PORT_DOWN);
    }
}

TEST_F(Endpoints, ANameThatDoesNotResolveFails)
{
    resolution = IBWAY_NO_DATA;
    start();
    settle();
    ibway_connection_event event = a.got(IBWAY_CONNECTION_FAILED);
    EXPECT_EQ(event.ending, IBWAY_END_UNRESOLVED);
    EXPECT_EQ(event.reason, IBWAY_NO_DATA);
}

TEST_F(Endpoints, AConnectThatTimesOutWithdrawsItsRequest)
{
    connect.timeout_ns = IBWAY_SECOND;
    ask();
    run_out();
    EXPECT_EQ(a.got(IBWAY_CONNECTION_FAILED).ending, IBWAY_END_TIMEOUT);
    EXPECT_EQ(accept(), IBWAY_CM_WITHDRAWN);
    EXPECT_EQ(b.state(), IBWAY_ENDPOINT_UNCONNECTED);
    EXPECT_EQ(b.status().connections, 0U);
}

TEST_F(Endpoints, APeersLapsCannotFillTheEventQueue)
{
    establish();
    ibway_path other = test_path(1, 2, 1);
    for (int i = 0; i < 100; i++) {
        ASSERT_EQ(ibway_endpoint_load_path(a.connector, now, a.endpoint, &other), IBWAY_CM_OK);
        settle();
        a.got(IBWAY_CONNECTION_PATH_LOADED);
    }
    EXPECT_EQ(b.status().events, 1U);
}

TEST_F(Endpoints, LocateGivesTheDatagramQueuePair)
{
    connect.mode = IBWAY_CONNECT_LOCATE;
    start();
    settle();
    ibway_connection_event event = a.got(IBWAY_CONNECTION_LOCATED);
    EXPECT_EQ(event.remote.qpn, 9U);
    EXPECT_EQ(event.remote.qkey, 10U);
}

// Plays a connection's whole life for this many moves. False if it is shorter.
bool play(World &world, int moves)
{
    ibway_path other = test_path(1, 2, 1);
    const std::vector<std::function<void()>> story = {
        [&] { world.start(); },
        [&] { world.request = world.b.got(IBWAY_CONNECTION_REQUEST).handle; },
        [&] { ibway_request_hand_off(world.b.connector, 0, world.request, SERVICE); },
        [&] { world.request = world.b.got(IBWAY_CONNECTION_REQUEST).handle; },
        [&] { world.accept(); },
        [&] { ibway_endpoint_load_path(world.a.connector, 0, world.a.endpoint, &other); },
        [&] {
            ibway_endpoint_disconnect(world.a.connector, 0, world.a.endpoint,
                                      IBWAY_DISCONNECT_GRACEFUL);
        },
        [&] { world.run_out(); },
    };
    for (size_t told = 0; moves; moves--) {
        if (world.move())
            continue;
        if (told == story.size())
            return false;
        story[told++]();
    }
    return true;
}

void read_events(World &world, const Host &host)
{
    for (ibway_connection_event event; ibway_connector_event(host.connector, &event);)
        if (event.type == IBWAY_CONNECTION_REQUEST)
            ibway_request_reject(host.connector, world.now, event.handle, {});
}

TEST(FreeingEndpoints, IsSafeInEveryStateAndOrder)
{
    const std::vector<std::function<void(World &)>> frees = {
        [](World &w) { ibway_endpoint_free(w.a.connector, w.now, w.a.endpoint); },
        [](World &w) { ibway_endpoint_free(w.b.connector, w.now, w.b.endpoint); },
        [](World &w) { ibway_service_point_free(w.b.connector, w.service_point); },
        [](World &w) { ibway_request_reject(w.b.connector, w.now, w.request, {}); },
        [](World &w) { read_events(w, w.a), read_events(w, w.b); },
        [](World &w) { w.settle(); },
    };
    int moves = 0;
    for (;; moves++) {
        if (World whole; !play(whole, moves)) // this one is freed with everything in it
            break;
        std::vector<int> order = {0, 1, 2, 3, 4, 5};
        do {
            World world;
            play(world, moves);
            for (int index : order)
                frees[index](world);
            world.run_out();
            frees[4](world);
            world.run_out();
            for (const Host *host : {&world.a, &world.b}) {
                ibway_connector_status left = host->status();
                ASSERT_EQ(left.connections + left.endpoints + left.requests + left.service_points +
                              left.events + ibway_cm_inspect(left.cm)->connections,
                          0U)
                    << moves;
            }
        } while (std::next_permutation(order.begin(), order.end()));
    }
    EXPECT_GT(moves, 20);
}

} // namespace
