// The client protocol's codec: bytes captured from ibacm 44, bad requests, and round trips.
#include "engine/base/random.h"
#include "engine/wire/client.h"
#include "engine/wire/sa.h"
#include "support.h"

#include <cstring>
#include <gtest/gtest.h>
#include <sstream>

namespace
{

constexpr uint32_t SOURCE = 1, TARGET = 2, NODELAY = 1U << 30, QUERY_SA = 1U << 31;
constexpr uint16_t PATH = 0x10;
constexpr size_t HEADER = IBWAY_CLIENT_HEADER_SIZE, ENTRY = IBWAY_CLIENT_ENTRY_SIZE;

const char captured_path[] = "0000000000000000fe800000000000000000000000100005"
                             "fe80000000000000000000000010000300080005000000000080ffff0000848392";

Bytes operator+(Bytes left, const Bytes &right)
{
    left.insert(left.end(), right.begin(), right.end());
    return left;
}

Bytes entry(uint32_t flags, uint16_t type, const std::string &hex)
{
    Bytes head(8);

    memcpy(head.data(), &flags, sizeof flags);
    memcpy(head.data() + 4, &type, sizeof type);
    return head + from_hex(hex, IBWAY_ADDR_SIZE);
}

Bytes resolve_message(const Bytes &body)
{
    Bytes message = from_hex("01010000000000008877665544332211") + body;
    auto length = static_cast<uint16_t>(message.size());

    memcpy(&message[6], &length, sizeof length);
    return message;
}

ibway_addr addr_of(const char *text)
{
    ibway_addr addr;

    EXPECT_TRUE(ibway_addr_parse(&addr, text));
    return addr;
}

struct Decoded {
    ibway_client_request request;
    ibway_status status;

    explicit Decoded(const Bytes &bytes)
    {
        EXPECT_EQ(ibway_client_frame(bytes.data(), bytes.size()), static_cast<int>(bytes.size()));
        status = ibway_client_decode(&request, bytes.data(), bytes.size());
    }

    Bytes failure(ibway_status with) const
    {
        Bytes reply(IBWAY_CLIENT_SHORT_REPLY, 0xee);

        reply.resize(ibway_client_encode_failure(&request.echo, with, reply.data()));
        return reply;
    }

    Bytes success(const uint8_t *record) const
    {
        Bytes reply(IBWAY_CLIENT_SHORT_REPLY, 0xee);
        ibway_path path;

        ibway_path_decode(&path, record);
        reply.resize(ibway_client_encode_path(&request.echo, &path, reply.data()));
        return reply;
    }

    Bytes counters(const std::vector<uint64_t> &values) const
    {
        Bytes reply(IBWAY_CLIENT_SHORT_REPLY, 0xee);

        reply.resize(ibway_client_encode_counters(&request.echo, values.data(), reply.data()));
        return reply;
    }

    Bytes endpoint(const std::vector<ibway_addr> &addresses) const
    {
        ibway_port_info port = {"mlx5_0", 0x100003, 1, 1};
        Bytes reply(IBWAY_CLIENT_MAX_REPLY, 0xee);

        reply.resize(ibway_client_encode_endpoint(&request.echo, "ibacmp", &port, 0xffff,
                                                  addresses.data(), addresses.size(),
                                                  reply.data()));
        return reply;
    }
};

// Gives the codec only what a server would know, and returns the reply that it makes of that.
Bytes reply_like(const Bytes &request, const Bytes &captured)
{
    Decoded decoded(request);
    std::vector<uint64_t> values;
    ibway_addr source;

    if (decoded.status != IBWAY_OK)
        return decoded.failure(decoded.status);
    // With no route ibacm sends an errno, which no ibway_status is. The rest is as for ours.
    if (captured[2] == ENETUNREACH) {
        Bytes reply = decoded.failure(IBWAY_BAD_SOURCE);

        reply[2] = ENETUNREACH;
        return reply;
    }
    if (captured[2] != IBWAY_OK)
        return decoded.failure(static_cast<ibway_status>(captured[2]));
    if (decoded.request.echo.opcode == IBWAY_CLIENT_ENDPOINT)
        return decoded.endpoint({addr_of("nodeA"), addr_of("10.0.0.1"), addr_of("fd00::1")});
    if (decoded.request.echo.opcode == IBWAY_CLIENT_COUNTERS) {
        for (size_t at = HEADER + 7; at < captured.size(); at += 8)
            values.push_back(captured[at]);
        return decoded.counters(values);
    }
    if (ibway_client_needs_source(&decoded.request)) {
        ibway_addr_set(&source, IBWAY_ADDR_IPV4, &captured.at(HEADER + ENTRY + 8));
        ibway_client_set_source(&decoded.request, &source);
    }
    return decoded.success(&captured[HEADER + 8]);
}

TEST(ClientCodec, EveryCapturedReplyIsReproduced)
{
    std::string capture = capture_file("ibacm-44.txt");

    std::istringstream lines(capture);
    Bytes request;
    int exchanges = 0;

    for (std::string line; std::getline(lines, line);) {
        if (line.rfind("REQ ", 0) == 0)
            request = from_hex(line.substr(4));
        if (line.rfind("RSP ", 0) != 0)
            continue;
        exchanges++;
        if (line == "RSP CLOSED")
            EXPECT_LE(ibway_client_frame(request.data(), request.size()), 0);
        else
            EXPECT_EQ(reply_like(request, from_hex(line.substr(4))), from_hex(line.substr(4)));
    }
    EXPECT_EQ(exchanges, 42);
}

TEST(ClientCodec, SourcelessLookupGainsTheChosenSource)
{
    Decoded decoded(resolve_message(entry(TARGET | NODELAY, IBWAY_ADDR_IPV4, "0a000002ffff")));
    const ibway_addr source = addr_of("10.0.0.1"), target = addr_of("10.0.0.2");

    ASSERT_EQ(decoded.status, IBWAY_OK);
    EXPECT_EQ(memcmp(&decoded.request.lookup.target, &target, sizeof target), 0);
    EXPECT_EQ(decoded.request.lookup.flags, IBWAY_LOOKUP_NODELAY);
    ASSERT_TRUE(ibway_client_needs_source(&decoded.request));
    ibway_client_set_source(&decoded.request, &source);
    EXPECT_EQ(decoded.success(from_hex(captured_path, 64).data()),
              resolve_message(entry(0x2b, PATH, captured_path) +
                              entry(SOURCE, IBWAY_ADDR_IPV4, "0a000001")));
    EXPECT_EQ(decoded.failure(IBWAY_TIMED_OUT).size(), HEADER);
}

TEST(ClientCodec, NameWithoutSourceIsALookupOnAnyEndpoint)
{
    Decoded decoded(resolve_message(entry(TARGET, IBWAY_ADDR_NAME, "6e6f646542")));

    EXPECT_EQ(decoded.status, IBWAY_OK);
    EXPECT_FALSE(ibway_client_needs_source(&decoded.request));
}

TEST(ClientCodec, QuerySaFailureKeepsItsEntry)
{
    const Bytes asked = entry(QUERY_SA, PATH, captured_path);
    Decoded decoded(resolve_message(asked));
    Bytes expected = resolve_message(asked);

    expected[1] = 0x81;
    expected[2] = IBWAY_NO_DATA;
    EXPECT_EQ(decoded.request.lookup.flags, IBWAY_LOOKUP_QUERY_SA);
    EXPECT_EQ(decoded.failure(IBWAY_NO_DATA), expected);
}

TEST(ClientCodec, BadRequestsGetTheirStatus)
{
    const Bytes from = entry(SOURCE, IBWAY_ADDR_NAME, "61"),
                to = entry(TARGET, IBWAY_ADDR_NAME, "62");
    const std::pair<Bytes, ibway_status> cases[] = {
        {{}, IBWAY_BAD_TARGET_TYPE},
        {from, IBWAY_BAD_TARGET_TYPE},
        {from + from + to, IBWAY_BAD_SOURCE},
        {from + to + to, IBWAY_BAD_TARGET},
        {entry(SOURCE, 9, "61") + to, IBWAY_BAD_SOURCE_TYPE},
        {entry(SOURCE, 0x101, "61") + to, IBWAY_BAD_SOURCE_TYPE},
        {from + entry(TARGET, 0, "62"), IBWAY_BAD_TARGET_TYPE},
        {entry(SOURCE, IBWAY_ADDR_NAME, "") + to, IBWAY_BAD_SOURCE},
        {from + entry(TARGET, IBWAY_ADDR_NAME, ""), IBWAY_BAD_TARGET},
        {entry(0, PATH, ""), IBWAY_BAD_TARGET},
        {entry(QUERY_SA, PATH, captured_path) + to, IBWAY_INVALID},
        {to + Bytes(5), IBWAY_INVALID},
    };

    for (const auto &[body, status] : cases)
        EXPECT_EQ(Decoded(resolve_message(body)).status, status) << testing::PrintToString(body);
}

TEST(ClientCodec, FramingWaitsForTheWholeRequestAndNoMore)
{
    const Bytes one = resolve_message(entry(TARGET, IBWAY_ADDR_NAME, "62")), two = one + one;

    for (size_t size = 0; size <= two.size(); size++)
        EXPECT_EQ(ibway_client_frame(two.data(), size), size < one.size() ? 0 : 88);
    for (const char *hex : {"0202000000000010", "0107000000000010", "0100000000000010",
                            "010200000000000f", "0102000000000251", "0102000000001000"})
        EXPECT_EQ(ibway_client_frame(from_hex(hex, HEADER).data(), HEADER), -1) << hex;
    EXPECT_EQ(ibway_client_frame(from_hex("0102000000000250", 592).data(), 592), 592);
}

TEST(ClientCodec, EndpointReplyStopsAtTheProtocolsLimit)
{
    const std::string longest(IBWAY_ADDR_SIZE, 'x');
    Bytes reply = Decoded(from_hex("0103000100000010", HEADER))
                      .endpoint(std::vector<ibway_addr>(2000, addr_of(longest.c_str())));

    EXPECT_EQ(reply.size(), 96U + 1022 * 64);
    EXPECT_EQ(reply[30] << 8 | reply[31], 1022);
    EXPECT_EQ(reply.back(), 0);
}

struct Dice {
    ibway_random random;

    uint64_t below(uint64_t bound)
    {
        return ibway_random_below(&random, bound);
    }

    Bytes record()
    {
        Bytes bytes(IBWAY_PATH_SIZE);

        for (auto &byte : bytes)
            byte = static_cast<uint8_t>(1 + below(255));
        return bytes;
    }

    ibway_addr addr()
    {
        Bytes bytes = record();
        ibway_addr addr;

        bytes.push_back(0);
        bytes[16 + below(49)] = 0;
        ibway_addr_set(&addr, static_cast<unsigned>(1 + below(3)), bytes.data());
        return addr;
    }
};

Bytes record_of(const ibway_path &path)
{
    Bytes bytes(IBWAY_PATH_SIZE);

    ibway_path_encode(&path, bytes.data());
    return bytes;
}

TEST(ClientCodec, RandomLookupsAndRepliesSurviveTheRoundTrip)
{
    for (uint64_t seed = 0; seed < 5000; seed++) {
        Dice dice = {{seed}};
        ibway_lookup lookup = {};
        bool by_path = dice.below(3) == 0;
        Bytes request(IBWAY_CLIENT_MAX_REQUEST);

        lookup.flags = static_cast<uint32_t>(dice.below(by_path ? 3 : 2));
        if (by_path || dice.below(2))
            ibway_path_decode(&lookup.hint, dice.record().data());
        if (!by_path)
            lookup.target = dice.addr();
        if (!by_path && dice.below(2))
            lookup.source = dice.addr();
        request.resize(ibway_client_encode_lookup(&lookup, ~seed, request.data()));

        Decoded decoded(request);
        const ibway_lookup &got = decoded.request.lookup;

        ASSERT_EQ(decoded.status, IBWAY_OK) << seed;
        ASSERT_EQ(got.flags, lookup.flags) << seed;
        ASSERT_EQ(memcmp(&got.source, &lookup.source, sizeof got.source), 0) << seed;
        ASSERT_EQ(memcmp(&got.target, &lookup.target, sizeof got.target), 0) << seed;
        ASSERT_EQ(record_of(got.hint), record_of(lookup.hint)) << seed;

        auto status = static_cast<ibway_status>(dice.below(2) ? 0 : dice.below(11));
        ibway_path sent, received = {};
        uint64_t transaction = 0;

        ibway_path_decode(&sent, dice.record().data());

        Bytes reply = status ? decoded.failure(status) : decoded.success(record_of(sent).data());

        ASSERT_EQ(ibway_client_frame(reply.data(), reply.size()), static_cast<int>(reply.size()));
        ASSERT_EQ(ibway_client_decode_reply(reply.data(), reply.size(), &transaction, &received),
                  status);
        ASSERT_EQ(transaction, ~seed);
        ASSERT_EQ(record_of(received), record_of(status ? ibway_path{} : sent)) << seed;
    }
}

} // namespace
