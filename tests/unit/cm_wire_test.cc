// The CM codec against Linux's own bytes, the specification's offsets, and seeded noise.
#include "engine/base/random.h"
#include "support.h"

#include <cstring>
#include <gtest/gtest.h>
#include <ibway/cm_wire.h>
#include <map>

namespace
{

Bytes encode(const ibway_cm_message &message)
{
    Bytes bytes(IBWAY_MAD_SIZE);
    ibway_cm_encode(&message, bytes.data());
    return bytes;
}

ibway_cm_message decode(const Bytes &bytes)
{
    ibway_cm_message message;
    EXPECT_TRUE(ibway_cm_decode(&message, bytes.data(), bytes.size()));
    return message;
}

// The datagrams of class 7 in a RoCE capture: each ends its frame, before a 4-byte checksum.
std::vector<Bytes> cm_messages_in(const std::string &pcap)
{
    std::vector<Bytes> messages;
    for (size_t at = 24; at + 16 <= pcap.size();) {
        uint32_t length;
        memcpy(&length, &pcap[at + 8], sizeof(length));
        at += 16 + length;
        if (length > 300 && pcap[at - 260] == 1 && pcap[at - 259] == IBWAY_CM_CLASS)
            messages.emplace_back(&pcap[at - 260], &pcap[at - 4]);
    }
    return messages;
}

TEST(CmWire, EveryMessageOfTheKernelEncodesBackToItsBytes)
{
    std::string pcap = capture_file("kernel-cm.pcap");
    std::map<std::string, int> seen;
    for (const Bytes &bytes : cm_messages_in(pcap)) {
        ibway_cm_message message = decode(bytes);
        seen[ibway_cm_kind_name(ibway_cm_kind(message.kind))]++;
        EXPECT_EQ(encode(message), bytes);
    }
    EXPECT_EQ(seen, (std::map<std::string, int>{{"REQ", 3},
                                                {"REP", 2},
                                                {"RTU", 2},
                                                {"REJ", 1},
                                                {"DREQ", 2},
                                                {"DREP", 2},
                                                {"SIDR_REQ", 2},
                                                {"SIDR_REP", 2}}));
}

TEST(CmWire, ReadsTheKernelsReqAndRep)
{
    ibway_cm_message req = decode(from_hex(
        "010702030000000000000002dcffc1a90010000000000000a9c1ffdc000000000000000001061c06505400ff"
        "fe00000100000000000000000000110100000001000000a00b913fa7ffff37f0ffffffff0000000000000000"
        "0000ffffc000020100000000000000000000ffffc00002023c28000000400098",
        IBWAY_MAD_SIZE));
    EXPECT_EQ(req.local_id, 0xa9c1ffdcU);
    EXPECT_EQ(req.service_id, 0x01061c06U);
    EXPECT_EQ(req.ca_guid, 0x505400fffe000001U);
    EXPECT_EQ(req.qpn, 0x11U);
    EXPECT_EQ(req.psn, 0x0b913fU);
    EXPECT_EQ(Bytes({req.remote_timeout, req.local_timeout, req.retry_count, req.mtu_code,
                     req.rnr_retry_count, req.max_retries, req.primary.hop_limit,
                     req.primary.ack_timeout, req.primary.remote_gid.raw[15]}),
              Bytes({20, 20, 7, 3, 7, 15, 64, 19, 2}));
    EXPECT_EQ(req.primary.flow_label, 0x3c280U);
    EXPECT_EQ(req.alternate.local_lid, 0);

    ibway_cm_message rep = decode(
        from_hex("010702030000000000000002dcffc1a900130000000000008a8e86dea9c1ffdc0000000000001100"
                 "00000000e1074600010178e0505400fffe000002",
                 IBWAY_MAD_SIZE));
    EXPECT_EQ(rep.remote_id, req.local_id);
    EXPECT_EQ(rep.psn, 0xe10746U);
    EXPECT_EQ(rep.ca_guid, 0x505400fffe000002U);
    EXPECT_EQ(Bytes({rep.responder_resources, rep.ack_delay, rep.rnr_retry_count}),
              Bytes({1, 15, 7}));
}

// No capture has these, so the bytes are laid out from the specification's tables.
TEST(CmWire, PlacesTheFieldsOfMraLapAndApr)
{
    const std::string header = "010702030000000000000000000000", ids = "0000000a0000000b";
    ibway_cm_message message = {};
    message.class_version = 2;
    message.local_id = 10;
    message.remote_id = 11;
    message.subject = IBWAY_CM_ABOUT_OTHER;
    message.service_timeout = 24;
    message.qpn = 0x123456;
    message.remote_timeout = 17;
    message.alternate = {{{0xfe}}, {{0xfd}}, 0xabcde, 0x0102, 0x0304, 16, 0x55, 0x66, 9, 1, 19};
    message.reason = 7;
    message.info_size = 2;
    message.data[0] = 0xee;

    message.kind = IBWAY_CM_MRA;
    EXPECT_EQ(encode(message), from_hex(header + "000011000000000000" + ids + "80c0ee", 256));
    message.kind = IBWAY_CM_LAP;
    EXPECT_EQ(encode(message), from_hex(header + "000019000000000000" + ids + "0000000012345688" +
                                            "0000000001020304fe" + std::string(30, '0') + "fd" +
                                            std::string(30, '0') + "abcde05566109898ee",
                                        256));
    message.kind = IBWAY_CM_APR;
    EXPECT_EQ(encode(message), from_hex(header + "00001a000000000000" + ids + "02070000" +
                                            std::string(144, '0') + "ee",
                                        256));
}

TEST(CmWire, NoiseLosesOnlyItsReservedBits)
{
    ibway_random random = {7};
    for (int round = 0; round < 5000; round++) {
        Bytes noise(IBWAY_MAD_SIZE);
        for (uint8_t &byte : noise)
            byte = uint8_t(ibway_random_next(&random));
        noise[0] = 1, noise[1] = IBWAY_CM_CLASS, noise[3] = 3, noise[16] = 0;
        noise[17] = uint8_t(IBWAY_CM_REQ + round % IBWAY_CM_KIND_COUNT);
        ibway_cm_message first;
        if (!ibway_cm_decode(&first, noise.data(), noise.size())) {
            ASSERT_GT(first.info_size, IBWAY_CM_MAX_INFO);
            continue;
        }
        Bytes clean = encode(first);
        size_t data_at = noise.size() - ibway_cm_data_size(ibway_cm_kind(first.kind));
        for (size_t i = 0; i < noise.size(); i++)
            ASSERT_EQ(clean[i], i < data_at ? clean[i] & noise[i] : noise[i]) << round << " " << i;
        ASSERT_EQ(encode(decode(clean)), clean);
    }
}

TEST(CmWire, RefusesWhatIsNotAWholeMessage)
{
    const Bytes good = from_hex("010702030000000000000000000000000012", IBWAY_MAD_SIZE);
    ibway_cm_message message;
    EXPECT_TRUE(ibway_cm_decode(&message, good.data(), good.size()));
    EXPECT_FALSE(ibway_cm_decode(&message, good.data(), good.size() - 1));
    for (auto [at, value] : {std::pair{0, 2}, {1, 3}, {3, 1}, {17, 0x0f}, {17, 0x1b}, {33, 146}}) {
        Bytes bad = good;
        bad[at] = uint8_t(value);
        EXPECT_FALSE(ibway_cm_decode(&message, bad.data(), bad.size())) << at;
    }
}

} // namespace
