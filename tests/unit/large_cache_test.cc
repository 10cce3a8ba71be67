// A large cache is evicted from and listed in pieces, whose sizes are counted here and not timed.
#include "resolver_fixture.h"

#include <set>

namespace
{

const uint64_t PREFIX = 0xfe80000000000000;
const unsigned SIZE = 16384;
const ibway_event FLUSH_ALL = {IBWAY_EVENT_FLUSH};

std::string name_of(unsigned host)
{
    return "host" + std::to_string(host);
}

class LargeCache : public Resolver
{
protected:
    void SetUp() override
    {
        start("cache_size 16384\nverify_interval 0");
    }

    // Returns how many entries were evicted for it.
    uint64_t overhear(const std::string &name, unsigned number)
    {
        uint64_t before = shim_counter(host, IBWAY_COUNTER_EVICTIONS);

        shim_wait(host, IBWAY_US);
        hear(request("nobody", name.c_str()), 0x200000 + number, uint16_t(100 + number % 40000));
        return shim_counter(host, IBWAY_COUNTER_EVICTIONS) - before;
    }

    ibway_endpoint_status status()
    {
        ibway_endpoint_status endpoint;
        ibway_resolver_endpoint(host->resolver, 0, &endpoint);
        return endpoint;
    }

    ibway_state state_of(const ibway_lookup &lookup)
    {
        return ibway_resolver_state(host->resolver, host->now_ns, &lookup);
    }

    ibway_state state_of(const std::string &name)
    {
        return state_of({.target = addr(name.c_str())});
    }

    static ibway_lookup of_class(unsigned number, unsigned service_class)
    {
        return {.hint = {.dgid = ibway_gid_make(PREFIX, 0x200000 + number),
                         .traffic_class = uint8_t(service_class),
                         .qos_class = uint16_t(service_class >> 8)}};
    }

    void fetch(unsigned number, unsigned service_class)
    {
        ibway_lookup lookup = of_class(number, service_class);
        ibway_event event = {IBWAY_EVENT_LOOKUP};
        ibway_path path;

        event.lookup = &lookup;
        shim_forget(host);
        shim_step(host, &event);
        ibway_path_decode(&path, from_hex(PATH_TO_B).data());
        path.dgid = lookup.hint.dgid;
        path.dlid = uint16_t(100 + number);
        sa_says(0, path_bytes(path));
    }
};

TEST_F(LargeCache, PeersAreEvictedAFewAtATimeAndTheOldestFirst)
{
    uint64_t most = 0;

    for (unsigned i = 0; i < 5 * SIZE; i++)
        most = std::max(most, overhear(name_of(i), i));
    EXPECT_GT(most, 0U);
    EXPECT_LT(most, 256U);
    EXPECT_LE(status().peers, SIZE);
    EXPECT_GT(status().peers, SIZE * 15 / 16);
    // The names of evicted peers follow them.
    EXPECT_LT(status().bindings, SIZE * 5 / 4);

    for (unsigned i = 0; i < 2 * SIZE; i++)
        ASSERT_EQ(state_of(name_of(i)), IBWAY_STATE_INIT) << i;
    for (unsigned i = 5 * SIZE - SIZE / 8; i < 5 * SIZE; i++)
        ASSERT_EQ(state_of(name_of(i)), IBWAY_STATE_ADDR_RESOLVED) << i;
}

TEST_F(LargeCache, NameOfAnEvictedPeerIsUnknownUntilItIsHeardAgain)
{
    unsigned count = 0, unknown = 0;

    while (!overhear(name_of(count), count))
        count++;
    for (unsigned i = 0; i < count; i++) {
        if (state_of(name_of(i)) != IBWAY_STATE_INIT || ++unknown > 10)
            continue;
        overhear(name_of(i), i);
        EXPECT_EQ(state_of(name_of(i)), IBWAY_STATE_ADDR_RESOLVED);
    }
    EXPECT_EQ(unknown, shim_counter(host, IBWAY_COUNTER_EVICTIONS));
}

TEST_F(LargeCache, NamesOfOnePeerAreEvictedAFewAtATimeAndSpareThoseInUse)
{
    uint64_t most = 0;

    overhear("nodeB", 0);
    fetch(0, 0);
    ask(addr("nodeB"));
    for (unsigned i = 0; i < 6 * SIZE; i++)
        most = std::max(most, overhear(name_of(i), 1));
    EXPECT_GT(most, 0U);
    EXPECT_LT(most, 256U);
    EXPECT_LE(status().bindings, 4 * SIZE);
    EXPECT_EQ(state_of("nodeB"), IBWAY_STATE_READY);
}

TEST_F(LargeCache, ClientThatWalksThroughClassesLosesOnlyItsOwnPaths)
{
    fetch(0, 1);
    for (unsigned i = 0; i < 2 * SIZE; i++)
        fetch(1 + i % 8, 1 + i);
    EXPECT_EQ(state_of(of_class(0, 1)), IBWAY_STATE_READY);
    EXPECT_EQ(state_of(of_class(1, 1)), IBWAY_STATE_ADDR_RESOLVED);
    EXPECT_EQ(state_of(of_class(8, 2 * SIZE)), IBWAY_STATE_READY);
}

TEST_F(LargeCache, OnePeerHasOnlySoManyPaths)
{
    for (unsigned i = 1; i <= 4096; i++)
        fetch(0, i);
    EXPECT_EQ(state_of(of_class(0, 1)), IBWAY_STATE_READY);
    fetch(0, 4097);
    EXPECT_EQ(state_of(of_class(0, 1)), IBWAY_STATE_ADDR_RESOLVED);
    EXPECT_EQ(state_of(of_class(0, 4097)), IBWAY_STATE_READY);
}

TEST_F(LargeCache, FlushEmptiesItAtOnceAndFreesItInPieces)
{
    unsigned pieces = 1;

    for (unsigned i = 0; i < SIZE; i++)
        overhear(name_of(i), i);
    shim_step(host, &FLUSH_ALL);
    EXPECT_EQ(status().peers + status().bindings, 0U);

    overhear(name_of(7), 7);
    for (; ibway_resolver_deadline(host->resolver) != IBWAY_NEVER; pieces++)
        shim_wait(host, IBWAY_MS);
    EXPECT_EQ(pieces, 9U);
    EXPECT_EQ(state_of(name_of(7)), IBWAY_STATE_ADDR_RESOLVED);
    EXPECT_EQ(state_of(name_of(8)), IBWAY_STATE_INIT);
}

TEST_F(LargeCache, ListingIsInOrderAndMissesNothingWhileTheCacheGrows)
{
    const unsigned before = 3000;
    unsigned count = 0, pieces = 0;

    for (; count < before; count++)
        overhear(name_of(count), count);

    ibway_listing *listing = ibway_listing_new(nullptr);

    for (; ibway_listing_gather(listing, host->resolver, host->now_ns); pieces++)
        for (unsigned i = 0; i < 1000; i++, count++)
            overhear(name_of(count), count);
    EXPECT_EQ(pieces, 8U);

    std::set<std::string> names;
    ibway_entry entry, last = {};

    for (; ibway_listing_next(listing, &entry); last = entry) {
        ASSERT_TRUE(last.addr.type < entry.addr.type ||
                    (last.addr.type == entry.addr.type &&
                     memcmp(last.addr.bytes, entry.addr.bytes, sizeof(entry.addr.bytes)) < 0));
        if (entry.addr.type == IBWAY_ADDR_NAME)
            names.emplace(reinterpret_cast<const char *>(entry.addr.bytes));
    }
    ibway_listing_free(listing);
    for (unsigned i = 0; i < before; i++)
        ASSERT_EQ(names.count(name_of(i)), 1U) << i;
}

TEST_F(LargeCache, ListingOfOnePeerHasItsNameItsGidAndItsPaths)
{
    const ibway_addr target = addr("host7");
    std::vector<ibway_entry> entries;

    for (unsigned i = 0; i < 3000; i++)
        overhear(name_of(i), i);
    fetch(7, 2 << 8);
    fetch(7, 1 << 8);
    fetch(8, 1 << 8);

    ibway_listing *listing = ibway_listing_new(&target);

    while (ibway_listing_gather(listing, host->resolver, host->now_ns))
        continue;
    for (ibway_entry entry; ibway_listing_next(listing, &entry);)
        entries.push_back(entry);
    ibway_listing_free(listing);
    ASSERT_EQ(entries.size(), 4U);
    EXPECT_TRUE(ibway_addr_equal(&entries[0].addr, &target));
    for (unsigned i = 1; i < 4; i++) {
        EXPECT_EQ(entries[i].path.dlid, 107);
        EXPECT_EQ(entries[i].path.qos_class, i - 1);
    }
}

} // namespace
