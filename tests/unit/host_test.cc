// The loop, the log, and the codec for the kernel's queries.
#include "engine/base/random.h"
#include "engine/wire/kernel.h"
#include "engine/wire/sa.h"
#include "hw/loop/log.h"
#include "hw/loop/loop.h"
#include "support.h"

#include <fcntl.h>
#include <fstream>
#include <functional>
#include <glib/gstdio.h>
#include <gtest/gtest.h>
#include <linux/netlink.h>
#include <poll.h>
#include <rdma/ib_user_sa.h>
#include <rdma/rdma_netlink.h>
#include <sys/eventfd.h>

namespace
{

struct Watch : loop_watch {
    std::function<void()> call;
    int descriptor = eventfd(1, 0);

    Watch() : loop_watch{}
    {
        ready = [](loop_watch *watch, uint32_t) { static_cast<Watch *>(watch)->call(); };
    }
    ~Watch()
    {
        close(descriptor);
    }
};

struct Timer : loop_timer {
    std::function<void()> call;

    explicit Timer(std::function<void()> body) : loop_timer{}, call(std::move(body))
    {
        fire = [](loop_timer *timer) { static_cast<Timer *>(timer)->call(); };
    }
};

struct Task : loop_task {
    std::function<void()> call;

    explicit Task(std::function<void()> body) : loop_task{}, call(std::move(body))
    {
        run = [](loop_task *task) { static_cast<Task *>(task)->call(); };
    }
};

struct Loop : testing::Test {
    struct loop *loop = loop_new();
    std::string order;

    ~Loop() override
    {
        loop_free(loop);
    }
    bool readable(int timeout_ms) const
    {
        pollfd wanted = {loop_fd(loop), POLLIN};

        return poll(&wanted, 1, timeout_ms) == 1;
    }
};

TEST_F(Loop, WatchRemovedInMidTurnIsNotCalled)
{
    Watch watches[2];
    int calls = 0;

    for (Watch &watch : watches) {
        watch.call = [&] {
            calls++;
            loop_watch_remove(loop, &watches[0]);
            loop_watch_remove(loop, &watches[1]);
        };
        ASSERT_TRUE(loop_watch_add(loop, &watch, watch.descriptor, EPOLLIN));
    }
    loop_turn(loop, true);
    EXPECT_EQ(calls, 1);
}

TEST_F(Loop, TurnRunsWatchesThenTimersThenTasks)
{
    Watch watch;
    Timer timer([&] { order += "timer "; });
    Task cancelled([&] { order += "cancelled "; });
    Task task([&] { order += "task"; });

    watch.call = [&] {
        order += "watch ";
        loop_defer(loop, &cancelled);
        loop_defer(loop, &task);
        loop_defer(loop, &task);
        loop_cancel(&cancelled);
    };
    loop_timer_set(loop, &timer, 0);
    ASSERT_TRUE(loop_watch_add(loop, &watch, watch.descriptor, EPOLLIN));
    g_usleep(1);
    loop_turn(loop, true);
    EXPECT_EQ(order, "watch timer task");
}

TEST_F(Loop, TimerMovedEitherWayFiresAtItsLastTime)
{
    uint64_t start = loop_now(loop);
    Timer earlier([&] { order += "earlier "; });
    Timer stopped([&] { order += "stopped "; });
    Timer later([&] { loop_quit(loop); });

    loop_timer_set(loop, &earlier, start + 60 * IBWAY_MINUTE);
    loop_arm(loop);
    loop_timer_set(loop, &later, start + IBWAY_MS);
    loop_timer_set(loop, &stopped, start + IBWAY_MS);
    loop_arm(loop);
    loop_timer_set(loop, &later, start + 20 * IBWAY_MS);
    loop_timer_set(loop, &earlier, start + 10 * IBWAY_MS);
    loop_timer_set(loop, &stopped, IBWAY_NEVER);
    loop_run(loop);
    EXPECT_EQ(order, "earlier ");
    EXPECT_GE(loop_now(loop), start + 20 * IBWAY_MS);
}

TEST_F(Loop, TimerThatSetsItselfFiresOnceATurn)
{
    int calls = 0;
    Timer timer([&] {
        calls++;
        loop_timer_set(loop, &timer, 0);
    });

    loop_timer_set(loop, &timer, 0);
    loop_turn(loop, true);
    loop_turn(loop, true);
    EXPECT_EQ(calls, 2);
}

TEST_F(Loop, DescriptorIsReadableOnlyWhileThereIsWork)
{
    Task task([&] { order += "task"; });

    EXPECT_FALSE(readable(0));
    loop_defer(loop, &task);
    loop_arm(loop);
    EXPECT_TRUE(readable(10000));
    loop_turn(loop, false);
    EXPECT_EQ(order, "task");
    EXPECT_FALSE(readable(0));
}

struct Log : testing::Test {
    char *path = nullptr;

    void SetUp() override
    {
        close(g_file_open_tmp("ibway-log-XXXXXX", &path, nullptr));
        ASSERT_TRUE(log_open(path, nullptr));
    }
    void TearDown() override
    {
        log_close();
        log_set_level(0);
        g_unlink(path);
        g_free(path);
    }
    // Without their times.
    std::vector<std::string> lines() const
    {
        std::vector<std::string> found;
        std::ifstream file(path);

        for (std::string line; std::getline(file, line);)
            found.push_back(line.substr(line.find(' ') + 1));
        return found;
    }
};

using Lines = std::vector<std::string>;

TEST_F(Log, NameCannotForgeALineOrDriveATerminal)
{
    log_warning("no %s", "a\nerror: \x1b[2J\\\xff");
    EXPECT_EQ(lines(), Lines{R"(warning: no a\x0aerror: \x1b[2J\\\xff)"});
}

TEST_F(Log, LevelChoosesLines)
{
    for (int level = 0; level <= 2; level++) {
        log_set_level(level);
        log_notice("notice %d", level);
        log_info("info %d", level);
        log_debug("debug %d", level);
    }
    EXPECT_EQ(lines(), (Lines{"notice 0", "notice 1", "info 1", "notice 2", "info 2", "debug 2"}));
}

TEST_F(Log, FloodIsLimitedAndCountedAndHidesNoOtherLine)
{
    int64_t start_us = g_get_monotonic_time();

    for (int i = 0; i <= 1000; i++) {
        if (i == 1000) {
            log_error("another");
            g_usleep(G_USEC_PER_SEC);
        }
        log_notice("flood %d", i);
    }
    Lines found = lines();
    size_t seconds = (g_get_monotonic_time() - start_us) / G_USEC_PER_SEC;

    ASSERT_GE(found.size(), LOG_BURST + 2);
    EXPECT_LE(found.size(), LOG_BURST + 1 + seconds);
    EXPECT_EQ(found[found.size() - 2], "error: another");
    if (found.size() == LOG_BURST + 2) {
        EXPECT_EQ(found.back(), "flood 1000 (980 more like this were left out)");
    }
}

TEST_F(Log, StaysWhereItWasIfTheNewFileCannotBeOpened)
{
    GError *error = nullptr;

    EXPECT_FALSE(log_open("/dev/null/log", &error));
    EXPECT_STREQ(error->message, "cannot open the log file /dev/null/log: Not a directory");
    g_error_free(error);
    log_notice("still here");
    EXPECT_EQ(lines(), Lines{"still here"});
}

constexpr uint16_t RESOLVE = RDMA_NL_GET_TYPE(RDMA_NL_LS, RDMA_NL_LS_OP_RESOLVE);
const ibway_gid PEER = {{0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, 2, 0xc9, 3, 0, 0, 0, 7}};

// Laid out from the kernel's own structures, in the order in which it writes them.
struct Query {
    nlmsghdr header = {0, RESOLVE, NLM_F_REQUEST, 77, 0};
    Bytes body;

    explicit Query(uint8_t path_use = LS_RESOLVE_PATH_USE_GMP)
    {
        append(rdma_ls_resolve_header{"mlx5_1\0left over", 2, path_use});
    }
    template <typename T> void append(const T &value)
    {
        const auto *bytes = reinterpret_cast<const uint8_t *>(&value);

        body.insert(body.end(), bytes, bytes + sizeof(value));
        body.resize(NLMSG_ALIGN(body.size()));
    }
    template <typename T> Query &put(int type, const T &value, int flags = RDMA_NLA_F_MANDATORY)
    {
        append(nlattr{NLA_HDRLEN + sizeof(value), static_cast<uint16_t>(type | flags)});
        append(value);
        return *this;
    }
    Bytes bytes()
    {
        Bytes whole(NLMSG_HDRLEN);

        header.nlmsg_len = NLMSG_LENGTH(body.size());
        memcpy(whole.data(), &header, sizeof(header));
        whole.insert(whole.end(), body.begin(), body.end());
        return whole;
    }
    ibway_kernel_request decoded()
    {
        Bytes whole = bytes();
        ibway_kernel_request request;

        EXPECT_EQ(ibway_kernel_decode(&request, whole.data(), whole.size()), whole.size());
        return request;
    }
};

Query to_peer(uint8_t path_use = LS_RESOLVE_PATH_USE_GMP)
{
    return Query(path_use).put(LS_NLA_TYPE_DGID, PEER);
}

Bytes encoded(const ibway_path &path)
{
    Bytes bytes(IBWAY_PATH_SIZE);

    ibway_path_encode(&path, bytes.data());
    return bytes;
}

Bytes reply_to(const ibway_kernel_request &request, const ibway_path *path)
{
    Bytes bytes(IBWAY_KERNEL_REPLY_SIZE);

    bytes.resize(ibway_kernel_encode_reply(&request.ticket, path, bytes.data()));
    return bytes;
}

template <typename T> T field_at(const Bytes &bytes, size_t offset)
{
    T value;

    memcpy(&value, &bytes.at(offset + sizeof(value) - 1) - (sizeof(value) - 1), sizeof(value));
    return value;
}

TEST(KernelCodec, AnySetOfAttributesComesBackInTheReply)
{
    ibway_random random = {1};

    for (unsigned round = 0; round < 2048; round++) {
        auto draw = [&] { return ibway_random_next(&random); };
        Query query(round % LS_RESOLVE_PATH_USE_MAX);
        ibway_path path = {};

        query.header.nlmsg_seq = draw();
        if (round & 1)
            query.put(LS_NLA_TYPE_SERVICE_ID, path.service_id = draw());
        query.put(LS_NLA_TYPE_DGID, path.dgid = ibway_gid_make(1, draw()));
        if (round & 2)
            query.put(LS_NLA_TYPE_SGID, path.sgid = ibway_gid_make(2, draw()));
        if (round & 4)
            query.put(LS_NLA_TYPE_TCLASS, path.traffic_class = draw());
        if (round & 8)
            query.put(LS_NLA_TYPE_PKEY, path.pkey = draw());
        if (round & 16)
            query.put(LS_NLA_TYPE_QOS_CLASS, path.qos_class = draw() & 0xfff);

        ibway_kernel_request request = query.decoded();
        Bytes reply = reply_to(request, &request.hint);

        ASSERT_EQ(request.verdict, IBWAY_KERNEL_RESOLVE);
        ASSERT_STREQ(request.device, "mlx5_1");
        ASSERT_EQ(request.port, 2);
        ASSERT_EQ(field_at<nlmsghdr>(reply, 0).nlmsg_seq, query.header.nlmsg_seq);
        ASSERT_EQ(Bytes(reply.end() - IBWAY_PATH_SIZE, reply.end()), encoded(path));
    }
}

TEST(KernelCodec, QosClassGoesInTheTopTwelveBitsOfItsField)
{
    auto request = to_peer().put(LS_NLA_TYPE_QOS_CLASS, uint16_t{0x123}).decoded();
    Bytes record = encoded(request.hint);

    EXPECT_EQ(Bytes(&record[52], &record[54]), from_hex("1230"));
}

TEST(KernelCodec, ReplyHasTheFlagsThatEachUseOfThePathNeeds)
{
    const uint32_t both_ways = IB_PATH_PRIMARY | IB_PATH_GMP | IB_PATH_BIDIRECTIONAL;
    const std::pair<uint8_t, uint32_t> uses[] = {
        {LS_RESOLVE_PATH_USE_ALL, both_ways},
        {LS_RESOLVE_PATH_USE_GMP, both_ways},
        {LS_RESOLVE_PATH_USE_UNIDIRECTIONAL, IB_PATH_PRIMARY | IB_PATH_OUTBOUND},
    };

    for (auto [use, flags] : uses) {
        auto request = to_peer(use).decoded();
        Bytes reply = reply_to(request, &request.hint);
        auto header = field_at<nlmsghdr>(reply, 0);
        auto attribute = field_at<nlattr>(reply, NLMSG_HDRLEN);

        EXPECT_EQ(header.nlmsg_len, reply.size());
        EXPECT_EQ(header.nlmsg_type, RESOLVE);
        EXPECT_EQ(header.nlmsg_flags, 0);
        EXPECT_EQ(attribute.nla_type, LS_NLA_TYPE_PATH_RECORD);
        EXPECT_EQ(attribute.nla_len, NLA_HDRLEN + sizeof(ib_path_rec_data));
        EXPECT_EQ(field_at<ib_path_rec_data>(reply, NLMSG_HDRLEN + NLA_HDRLEN).flags, flags);
    }
}

TEST(KernelCodec, RequestToResolveAnIpAddressGetsAnErrorOfItsOwnType)
{
    Query query;

    query.header.nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_LS, RDMA_NL_LS_OP_IP_RESOLVE);
    query.body.clear();
    query.append(rdma_ls_ip_resolve_header{3});

    auto request = query.put(LS_NLA_TYPE_IPV4, uint32_t{1}).decoded();
    Bytes reply = reply_to(request, nullptr);
    auto header = field_at<nlmsghdr>(reply, 0);

    EXPECT_EQ(request.verdict, IBWAY_KERNEL_REFUSE);
    EXPECT_EQ(reply.size(), NLMSG_HDRLEN);
    EXPECT_EQ(header.nlmsg_len, NLMSG_HDRLEN);
    EXPECT_EQ(header.nlmsg_type, query.header.nlmsg_type);
    EXPECT_EQ(header.nlmsg_flags, RDMA_NL_LS_F_ERR);
    EXPECT_EQ(header.nlmsg_seq, 77);
}

TEST(KernelCodec, RefusesWhatItCannotHonour)
{
    for (Query query : {Query(), to_peer(LS_RESOLVE_PATH_USE_MAX), to_peer().put(99, 1),
                        to_peer().put(LS_NLA_TYPE_TIMEOUT, 1), to_peer().put(LS_NLA_TYPE_PKEY, 1),
                        to_peer().put(LS_NLA_TYPE_QOS_CLASS, uint16_t{0x1000})})
        EXPECT_EQ(query.decoded().verdict, IBWAY_KERNEL_REFUSE);
    EXPECT_EQ(to_peer().put(99, 1, 0).decoded().verdict, IBWAY_KERNEL_RESOLVE);
}

TEST(KernelCodec, CutOffRequestIsNeverResolved)
{
    Bytes whole = to_peer().put(LS_NLA_TYPE_PKEY, uint16_t{0x8001}).bytes();

    for (auto end = whole.begin(); end != whole.end(); ++end) {
        Bytes part(whole.begin(), end);
        ibway_kernel_request request;

        ibway_kernel_decode(&request, part.data(), part.size());
        EXPECT_EQ(request.verdict,
                  part.size() < NLMSG_HDRLEN ? IBWAY_KERNEL_IGNORE : IBWAY_KERNEL_REFUSE);
    }
}

// Answering the kernel's complaint about a reply would start an endless exchange.
TEST(KernelCodec, IgnoresAllButRequestsOfTheLocalService)
{
    Query error = to_peer(), reply = to_peer(), other = to_peer();

    error.header.nlmsg_type = NLMSG_ERROR;
    reply.header.nlmsg_flags = 0;
    other.header.nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, 0);
    for (Query query : {error, reply, other})
        EXPECT_EQ(query.decoded().verdict, IBWAY_KERNEL_IGNORE);
}

} // namespace
