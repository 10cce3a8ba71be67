// Which ports and partitions a lookup tries when it names none.
#include "lookup_fixture.h"

#include <map>
#include <set>

namespace
{

using namespace numbered_peers;

// A port, and a partition.
using Place = std::pair<uint32_t, uint16_t>;
const uint16_t DEFAULT = 0xffff, TENANT = 0x8042;

// Lookups that leave the port or the partition open.
class Choices : public Lookups
{
protected:
    // Each port has both partitions, but an address and so a queue pair only in these places.
    void start_in(uint32_t ports, const std::vector<Place> &places, const char *options = "")
    {
        owner.reset(host = shim_new(options, 1, false));
        host->port.pkeys = pkeys;
        host->port.pkey_count = 2;
        shim_read_port(host, IBWAY_PROMPT_PKEY_CHANGE);
        for (uint32_t id = 2; id <= ports; id++) {
            ibway_port_info info = host->port;
            ibway_gid own = ibway_gid_make(PREFIX, SHIM_GUID + id - 1);
            info.number = id;
            info.gids = &own;
            step({.type = IBWAY_EVENT_PORT, .port = id, .reading = {&info}});
        }
        for (Place place : places)
            step({.type = IBWAY_EVENT_ADDRESS_ADDED,
                  .port = place.first,
                  .address = {own_name(place), place.second}});
        for (size_t i = 0; i < host->action_count; i++)
            if (const ibway_action &action = host->actions[i]; action.type == IBWAY_ACTION_OPEN_QP)
                place_of[action.qp] = {action.port, action.open.pkey};
        settle();
    }

    static ibway_addr own_name(Place place)
    {
        return addr(
            ("a" + std::to_string(place.first) + "-" + std::to_string(place.second)).c_str());
    }

    void hear_in(Place place, uint64_t guid, uint16_t lid, const ibway_addr &address)
    {
        for (auto [qp, where] : place_of)
            if (where == place)
                host->qp = qp;
        hear({false, 0, 7, address, address, 1, {ibway_acm_mgid(place.second, 3, 4)}}, guid, lid);
    }

    void port_hears(uint32_t hearer, uint32_t sender)
    {
        hear_in({hearer, DEFAULT}, SHIM_GUID + sender - 1, 50 + sender,
                own_name({sender, DEFAULT}));
    }

    Place last_place()
    {
        return place_of.at(last(IBWAY_ACTION_SEND).qp);
    }

    std::set<Place> places_asked_for(ibway_lookup lookup)
    {
        std::set<Place> places;
        forget();
        ask_with(lookup);
        wait(DEADLINE);
        for (size_t i = 0; i < host->action_count; i++)
            if (host->actions[i].type == IBWAY_ACTION_SEND)
                places.insert(place_of.at(host->actions[i].qp));
        return places;
    }

    uint16_t last_pkey_asked()
    {
        return question_in(last(IBWAY_ACTION_SEND_SA)).pkey;
    }

    const uint16_t pkeys[2] = {DEFAULT, TENANT};
    std::map<uint32_t, Place> place_of;
};

TEST_F(Choices, SilenceMovesOnAfter200MsDoubledInEachRound)
{
    start_in(1, {{1, TENANT}});
    ask(name(10));
    uint16_t pkey = DEFAULT;
    for (uint64_t stay_ms : {200, 200, 400, 400, 800}) {
        wait(stay_ms * MS - 1);
        EXPECT_EQ(last_place().second, pkey);
        wait(1);
        pkey = pkey == DEFAULT ? TENANT : DEFAULT;
        EXPECT_EQ(last_place().second, pkey);
    }
}

TEST_F(Choices, LookupMovesOnOnlyAfterItsMulticastHasGone)
{
    start_in(1, {{1, TENANT}}, "resolve_depth 1");
    ask_for_dead_hosts(15);
    ask(name(10));
    wait(290 * MS);
    EXPECT_EQ(requests_for(name(10)), 0U);
    hear_in({1, TENANT}, FIRST_GUID + 10, 10, name(10));
    wait(200 * MS);
    EXPECT_EQ(requests_for(name(10)), 1U);
    EXPECT_EQ(last_pkey_asked(), TENANT);
}

TEST_F(Choices, ServiceIdCountsOnThePortWhoseSaMayHaveQos)
{
    start_in(2, {});
    ibway_port_info info = *port(1).info;
    step({.type = IBWAY_EVENT_PORT, .port = 2, .reading = {&info, IBWAY_PROMPT_SM_CHANGE}});
    ask_with({.target = gid(10), .hint = {.service_id = SERVICE, .pkey = DEFAULT}});
    EXPECT_EQ(question_in(last(IBWAY_ACTION_SEND_SA)).service_id, 0U);
    sa_says(IBWAY_SA_NO_RECORDS);
    EXPECT_EQ(last(IBWAY_ACTION_SEND_SA).port, 2U);
    EXPECT_EQ(question_in(last(IBWAY_ACTION_SEND_SA)).service_id, SERVICE);
}

TEST_F(Choices, SilenceInEveryPartitionIsRememberedForEach)
{
    start_in(1, {{1, TENANT}});
    ask(name(10));
    wait(DEADLINE);
    forget();
    ask(name(10));
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_NO_OWNER);
    EXPECT_EQ(count(IBWAY_ACTION_SEND), 0U);
}

TEST_F(Choices, SilenceAfterOneMulticastIsNotRemembered)
{
    start();
    ask_with({.max_wait_ns = 50 * MS, .target = name(10)});
    wait(50 * MS);
    ask(name(10));
    EXPECT_EQ(answers(), 1U);
}

TEST_F(Choices, OwnNameInALaterPartitionIsAnsweredAtOnce)
{
    start_in(1, {{1, TENANT}});
    ask(own_name({1, TENANT}));
    EXPECT_EQ(answer().path.pkey, TENANT);
}

TEST_F(Choices, NameThatWasHeardInALaterPartitionStartsThere)
{
    start_in(1, {{1, TENANT}});
    hear_in({1, TENANT}, FIRST_GUID + 10, 10, name(10));
    ask(name(10));
    EXPECT_EQ(last_pkey_asked(), TENANT);
}

TEST_F(Choices, PartitionThatHadThePathIsRememberedUntilThePortChanges)
{
    start_in(1, {});
    ask(gid(10));
    sa_says(IBWAY_SA_NO_RECORDS);
    ibway_path path = path_to(10);
    path.pkey = TENANT;
    sa_says(0, path_bytes(path));
    wait(DEADLINE);
    ask(gid(10));
    EXPECT_EQ(answers(), 2U);

    shim_read_port(host, IBWAY_PROMPT_PKEY_CHANGE);
    ask(gid(10));
    EXPECT_EQ(last_pkey_asked(), DEFAULT);
}

TEST_F(Choices, NameIsAskedForOnlyWhereWeHaveAnAddress)
{
    start_in(2, {{2, TENANT}});
    EXPECT_EQ(places_asked_for({.target = name(10)}), (std::set<Place>{{1, DEFAULT}, {2, TENANT}}));
    EXPECT_EQ(answer().cause, IBWAY_CAUSE_NO_OWNER);
}

TEST_F(Choices, PartitionThatIsNamedIsKeptOnEveryPort)
{
    start_in(2, {{1, TENANT}, {2, DEFAULT}, {2, TENANT}});
    hear_in({1, DEFAULT}, FIRST_GUID + 10, 10, name(10));
    EXPECT_EQ(places_asked_for({.target = name(10), .hint = {.pkey = TENANT}}),
              (std::set<Place>{{1, TENANT}, {2, TENANT}}));
}

TEST_F(Choices, PortsOfWhichOneHasHeardTheOtherAreOneSubnet)
{
    for (auto [hearer, sender] : {std::pair{1, 2}, {2, 1}}) {
        start_in(2, {{1, TENANT}, {2, DEFAULT}});
        port_hears(hearer, sender);
        EXPECT_EQ(places_asked_for({.target = name(10)}),
                  (std::set<Place>{{1, DEFAULT}, {1, TENANT}}));
    }
}

TEST_F(Choices, AnotherSubnetIsAskedThroughItsFirstPort)
{
    start_in(4, {{2, DEFAULT}, {3, DEFAULT}, {4, DEFAULT}});
    port_hears(4, 2);
    EXPECT_EQ(places_asked_for({.target = name(10)}),
              (std::set<Place>{{1, DEFAULT}, {2, DEFAULT}, {3, DEFAULT}}));
}

} // namespace
