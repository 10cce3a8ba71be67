// The keyed hash, and the set that is built on it.
#include "engine/base/hash.h"
#include "engine/base/set.h"

#include <gtest/gtest.h>
#include <random>
#include <set>

namespace
{

// Python hashes bytes with SipHash-1-3, under a key of zero when PYTHONHASHSEED is 0.
TEST(Hash, AgreesWithAnotherSipHash)
{
    const ibway_hash_key zero = {};

    EXPECT_EQ(ibway_hash(&zero, "abc", 3), 0xc03bc3a0042630f2U);
    EXPECT_EQ(ibway_hash(&zero, "a name of nineteen.", 19), 0x303715bcf28ea9f8U);
}

TEST(Hash, NamesThatCollideUnderOneKeyDoNotUnderAnother)
{
    const ibway_hash_key known = {{1, 2}}, secret = {{3, 4}};
    std::set<uint64_t> slots;
    ibway_addr addr, upper;

    for (int i = 0, found = 0; found < 64; i++) {
        ibway_addr_parse(&addr, ("node" + std::to_string(i)).c_str());
        ibway_addr_parse(&upper, ("NODE" + std::to_string(i)).c_str());
        if (ibway_hash_addr(&known, &addr) % 1024 != 0)
            continue;
        found++;
        slots.insert(ibway_hash_addr(&secret, &addr) % 1024);
        EXPECT_EQ(ibway_hash_addr(&secret, &addr), ibway_hash_addr(&secret, &upper));
    }
    EXPECT_GT(slots.size(), 55U);
}

bool same(const void *entry, const void *key)
{
    return entry == key;
}

// A poor hash makes long runs, which wrap round the end of the table.
TEST(Set, AgreesWithTheStandardOne)
{
    static char items[300];
    auto hash = [](const char *item) { return uint64_t(250 + (item - items) % 13); };
    std::mt19937 dice(1);
    std::set<char *> model;
    ibway_set set = {};

    for (int step = 0; step < 20000; step++) {
        char *item = &items[dice() % sizeof(items)];
        bool there = model.count(item) > 0, growing = step / 2500 % 2 == 0;

        ASSERT_EQ(ibway_set_find(&set, hash(item), same, item), there ? item : nullptr);
        if (there && (!growing || dice() % 4 == 0)) {
            ibway_set_remove(&set, hash(item), item);
            model.erase(item);
        } else if (!there && growing) {
            ibway_set_add(&set, hash(item), item);
            model.insert(item);
        }

        size_t listed = 0;
        for (uint32_t cursor = 0; step % 100 == 0 && ibway_set_next(&set, &cursor);)
            listed++;
        ASSERT_EQ(step % 100 == 0 ? listed : set.size, model.size());
    }
    ibway_set_clear(&set, nullptr);
}

TEST(Set, EachEntryIsInTheSliceOfItsHash)
{
    static char items[300];
    auto hash = [](const void *item) { return uint64_t(((const char *)item - items) % 90 * 37); };
    ibway_set set = {};

    for (char &item : items)
        ibway_set_add(&set, hash(&item), &item);
    // The last has more slices than the set has slots.
    for (uint32_t slices : {1, 8, 4096}) {
        std::multiset<void *> seen;

        for (uint32_t slice = 0; slice < slices; slice++) {
            GPtrArray *entries = ibway_set_slice(&set, slices, slices + slice);

            for (unsigned i = 0; i < entries->len; i++) {
                EXPECT_EQ(hash(entries->pdata[i]) % slices, slice);
                seen.insert(entries->pdata[i]);
            }
            g_ptr_array_unref(entries);
        }
        for (char &item : items)
            EXPECT_EQ(seen.count(&item), 1U);
    }
    ibway_set_clear(&set, nullptr);
}

} // namespace
