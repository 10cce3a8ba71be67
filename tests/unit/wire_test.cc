// The resolver's codecs against recorded traffic and themselves, and the values that they carry.
#include "engine/base/random.h"
#include "engine/base/timers.h"
#include "engine/wire/acm.h"
#include "engine/wire/sa.h"
#include "support.h"

#include <algorithm>
#include <gtest/gtest.h>
#include <ibway/text.h>
#include <sstream>

namespace
{

std::vector<Bytes> recorded(const std::string &text, const std::string &tag)
{
    std::vector<Bytes> packets;
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);)
        if (line.rfind(tag, 0) == 0)
            packets.push_back(from_hex(line.substr(tag.size())));
    return packets;
}

Bytes random_bytes(ibway_random &random, size_t size)
{
    Bytes bytes(size);
    for (uint8_t &byte : bytes)
        byte = static_cast<uint8_t>(ibway_random_next(&random));
    return bytes;
}

Bytes acm_again(const Bytes &bytes)
{
    ibway_acm_message message;
    Bytes again(IBWAY_MAD_SIZE);
    if (!ibway_acm_decode(&message, bytes.data(), bytes.size()))
        return {};
    ibway_acm_encode(&message, again.data());
    return again;
}

// The header and the first record, decoded and encoded.
Bytes sa_again(const Bytes &bytes)
{
    ibway_sa_header header;
    Bytes again(IBWAY_SA_HEADER_SIZE + IBWAY_PATH_SIZE);
    if (!ibway_sa_header_decode(&header, bytes.data(), bytes.size()))
        return {};
    ibway_sa_header_encode(&header, again.data());
    if (header.attribute == IBWAY_SA_MEMBER) {
        ibway_member member;
        ibway_member_decode(&member, &bytes[IBWAY_SA_HEADER_SIZE]);
        ibway_member_encode(&member, &again[IBWAY_SA_HEADER_SIZE]);
        again.resize(IBWAY_SA_HEADER_SIZE + IBWAY_MEMBER_SIZE);
    } else {
        ibway_path path;
        ibway_path_decode(&path, &bytes[IBWAY_SA_HEADER_SIZE]);
        ibway_path_encode(&path, &again[IBWAY_SA_HEADER_SIZE]);
    }
    return again;
}

TEST(AcmCodec, EveryRecordedDatagramEncodesBackToItsBytes)
{
    std::string capture = capture_file("ibacm-44.txt");
    auto packets = recorded(capture, "MAD ");
    EXPECT_EQ(packets.size(), 15U);
    for (const Bytes &packet : packets)
        EXPECT_EQ(acm_again(packet), packet);
}

TEST(SaCodec, EveryRecordedMadEncodesBackToItsBytes)
{
    std::string capture = capture_file("opensm-3.3.23.txt");
    for (const char *tag : {"REQ ", "RSP "}) {
        auto packets = recorded(capture, tag);
        EXPECT_EQ(packets.size(), 39U);
        for (const Bytes &packet : packets) {
            Bytes again = sa_again(packet);
            ASSERT_FALSE(again.empty());
            EXPECT_TRUE(std::equal(again.begin(), again.end(), packet.begin()));
        }
    }
}

TEST(AcmCodec, RandomMessagesSurviveARoundTrip)
{
    ibway_random random = {1};
    for (int round = 0; round < 2000; round++) {
        ibway_acm_message sent = {false, 0, ibway_random_next(&random)}, got;
        for (ibway_addr *addr : {&sent.target, &sent.source}) {
            Bytes bytes = random_bytes(random, IBWAY_ADDR_SIZE);
            bytes[0] |= 1;
            ibway_addr_set(addr, 1 + ibway_random_below(&random, 5), bytes.data());
        }
        sent.group_count = ibway_random_below(&random, IBWAY_ACM_MAX_GROUPS + 1);
        for (int i = 0; i < sent.group_count; i++)
            sent.groups[i] = ibway_gid_make(i, ibway_random_next(&random));

        uint8_t bytes[IBWAY_MAD_SIZE];
        ibway_acm_encode(&sent, bytes);
        ASSERT_TRUE(ibway_acm_decode(&got, bytes, sizeof(bytes)));
        ASSERT_EQ(got.tid, sent.tid);
        ASSERT_TRUE(ibway_addr_equal(&got.target, &sent.target));
        ASSERT_TRUE(ibway_addr_equal(&got.source, &sent.source));
        ASSERT_EQ(got.group_count, sent.group_count);
        ASSERT_EQ(memcmp(got.groups, sent.groups, sizeof(got.groups)), 0);
    }
}

TEST(SaCodec, RandomRecordsLoseOnlyTheirReservedBits)
{
    ibway_random random = {2};
    for (int round = 0; round < 2000; round++) {
        bool member = round % 2;
        Bytes mad = random_bytes(random, IBWAY_SA_HEADER_SIZE + (member ? 56 : 64));
        uint8_t *record = &mad[IBWAY_SA_HEADER_SIZE];
        mad[0] = 1, mad[1] = IBWAY_SA_CLASS, mad[2] = 2;
        mad[16] = 0, mad[17] = member ? IBWAY_SA_MEMBER : IBWAY_SA_PATH;
        for (int reserved : {6, 7, 18, 19, 46, 47})
            mad[reserved] = 0;
        record[member ? 49 : 44] &= member ? 0x80 : 0x8f;
        std::fill(mad.end() - 6, mad.end(), 0);
        ASSERT_EQ(sa_again(mad), mad);
    }
}

TEST(AcmCodec, MalformedDatagramsAreRefused)
{
    Bytes good = from_hex("012c0101000000010000000000000002024002400a", IBWAY_MAD_SIZE);
    ASSERT_EQ(acm_again(good)[20], IBWAY_ACM_MAX_GROUPS); // its count says 10
    EXPECT_TRUE(acm_again(Bytes(good.begin(), good.end() - 1)).empty());
    for (auto [offset, value] : {std::pair{0, 2},
                                 {1, 3},
                                 {2, 2},
                                 {3, 2},
                                 {7, 0},
                                 {16, 0},
                                 {16, 6},
                                 {18, 1} /* an empty name */,
                                 {20, 11}}) {
        Bytes bad = good;
        bad[offset] = value;
        EXPECT_TRUE(acm_again(bad).empty()) << "byte " << offset;
    }
}

TEST(Addr, OnlyDefinedBytesCountAndNamesIgnoreCase)
{
    ibway_addr a, b;
    auto same = [&](unsigned type, const char *first, const char *second) {
        ibway_addr_set(&a, type, first);
        ibway_addr_set(&b, type, second);
        return ibway_addr_equal(&a, &b) && ibway_addr_hash(&a) == ibway_addr_hash(&b);
    };
    const char with_junk[] = {'N', 'o', 'd', 'e', '1', '\0', 'x'};
    EXPECT_TRUE(same(IBWAY_ADDR_NAME, with_junk, "nODE1"));
    EXPECT_FALSE(same(IBWAY_ADDR_NAME, "node1", "node10"));
    EXPECT_TRUE(same(IBWAY_ADDR_IPV4, "ABCDjunk", "ABCD"));
    EXPECT_FALSE(same(IBWAY_ADDR_IPV4, "ABCD", "abcd"));
    EXPECT_TRUE(ibway_addr_parse(&a, std::string(64, 'x').c_str()));
    EXPECT_FALSE(ibway_addr_parse(&a, std::string(65, 'x').c_str()));
}

TEST(Rates, CodesFollowWidthAndSpeed)
{
    EXPECT_EQ(ibway_link_rate_code(1, 2500), 2);
    EXPECT_EQ(ibway_link_rate_code(4, 14000), 12);
    EXPECT_EQ(ibway_link_rate_code(2, 50000), 16);
    EXPECT_EQ(ibway_link_rate_code(4, 100000), 21);
    EXPECT_EQ(ibway_link_rate_code(12, 100000), 24);
    EXPECT_EQ(ibway_rate_code(41000), 0);
}

TEST(Timers, FireInOrderOfTimeThenOfSetting)
{
    ibway_random random = {3};
    ibway_timers timers = {};
    std::vector<ibway_timer> all(200);
    std::vector<std::pair<uint64_t, ibway_timer *>> expected;
    for (int round = 0; round < 2000; round++) {
        ibway_timer *timer = &all[ibway_random_below(&random, all.size())];
        uint64_t at_ns = round % 5 ? ibway_random_below(&random, 30) : IBWAY_NEVER;
        auto is_it = [&](const auto &entry) { return entry.second == timer; };
        expected.erase(std::remove_if(expected.begin(), expected.end(), is_it), expected.end());
        ibway_timers_set(&timers, timer, at_ns);
        if (at_ns != IBWAY_NEVER)
            expected.emplace_back(at_ns, timer);
    }
    std::stable_sort(expected.begin(), expected.end(),
                     [](const auto &a, const auto &b) { return a.first < b.first; });
    for (auto [at_ns, timer] : expected) {
        ASSERT_EQ(ibway_timers_next(&timers), at_ns);
        ASSERT_EQ(ibway_timers_take(&timers, at_ns), timer);
    }
    EXPECT_EQ(ibway_timers_next(&timers), IBWAY_NEVER);
    ibway_timers_clear(&timers);
}

std::string words_of(const std::string &text, size_t *errors = nullptr)
{
    ibway_problems problems = {};
    ibway_lines lines;
    std::string out;
    ibway_lines_open(&lines, text.data(), text.size());
    for (char *line; (line = ibway_lines_next(&lines, &problems)); out += ";") {
        char *words[4];
        size_t count = ibway_split_words(line, words, 4);
        for (size_t i = 0; i < count; i++)
            out += std::string("<") + words[i] + ">";
    }
    if (errors)
        *errors = problems.errors;
    ibway_lines_close(&lines);
    ibway_problems_clear(&problems);
    return out;
}

TEST(Text, ReadsTheSameHoweverItWasSaved)
{
    using namespace std::string_literals;
    for (const std::string &text :
         {"a b\n\nc\n"s, "a b\r\n\r\nc"s, "a b\r\rc\r"s, "a b\r\r\n\r\r\nc"s, "\ta \t b# x\n#\nc "s,
          "\xef\xbb\xbf"
          "a\xc2\xa0"
          "b\n\nc"s,
          "\xff\xfe"
          "a\0 \0b\0\n\0\n\0c\0"s})
        EXPECT_EQ(words_of(text), "<a><b>;;<c>;");
    EXPECT_EQ(words_of("\"a #b\" c"), "<a #b><c>;");

    size_t errors = 0;
    for (const std::string &bad : {"a\nb\0c\nd"s, "a\n" + std::string(IBWAY_MAX_LINE + 1, 'x')}) {
        EXPECT_EQ(words_of(bad, &errors), "<a>;");
        EXPECT_EQ(errors, 1U);
    }
}

// The lines of a file that comes in pieces, and after them the line of its error, if it has one.
std::string lines_in_pieces(const std::string &text, size_t piece)
{
    ibway_problems problems = {};
    ibway_lines lines = {};
    std::string out;
    for (size_t at = 0; at < text.size(); at += piece) {
        size_t size = std::min(piece, text.size() - at);
        ibway_lines_feed(&lines, text.data() + at, size, at + size == text.size());
        for (char *line; (line = ibway_lines_next(&lines, &problems));)
            out += line + std::string(";");
    }
    for (size_t i = 0; i < problems.count; i++)
        out += std::to_string(problems.items[i].line);
    ibway_lines_close(&lines);
    ibway_problems_clear(&problems);
    return out;
}

TEST(Text, ReadsTheSameHoweverItIsCutUp)
{
    using namespace std::string_literals;
    const std::pair<std::string, std::string> cases[] = {
        {"a\r\r\nb\rc\r\n\xff\xfe\n", "a;b;c;\xff\xfe;"},
        {"\xff\xfe\x61\0\r\0\n\0\x3d\xd8\x00\xde"s, "a;\xf0\x9f\x98\x80;"},
        {"\xfe\xff\0\x61\0\n\0\x62\n"s, "a;b;"},
        {"\xff\xfe\x61\0\n\0\x3d\xd8\x62\0\n\0"s, "a;2"},
    };
    for (const auto &[text, lines] : cases)
        for (size_t piece = 1; piece <= text.size(); piece++)
            EXPECT_EQ(lines_in_pieces(text, piece), lines) << piece;
}

TEST(Text, NumbersAreWholeAndInRange)
{
    uint64_t value = 0;
    EXPECT_TRUE(ibway_parse_number("18446744073709551615", UINT64_MAX, &value));
    EXPECT_TRUE(ibway_parse_number("0x10", 16, &value));
    EXPECT_EQ(value, 16U);
    for (const char *bad : {"", "17", "2s", "-1", "0x", "1.0", " 1", "f"})
        EXPECT_FALSE(ibway_parse_number(bad, 16, &value)) << bad;
    EXPECT_FALSE(ibway_parse_number("18446744073709551616", UINT64_MAX, &value));
}

} // namespace
