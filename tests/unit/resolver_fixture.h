// A resolver on one port, with a fabric that the test plays by hand.
#ifndef IBWAY_TESTS_RESOLVER_FIXTURE_H
#define IBWAY_TESTS_RESOLVER_FIXTURE_H

#include "engine/base/bytes.h"
#include "resolver_shim.h"
#include "support.h"

#include <gtest/gtest.h>
#include <memory>

const char *const BASE_GROUP = "ff154001ffff00030400000000000000";
// OpenSM's path from nodeA to nodeB.
const char *const PATH_TO_B =
    "0000000000000000fe800000000000000000000000100005fe80000000000000000000"
    "000010000300080005000000000080ffff000084839200000000000000";
constexpr uint64_t GUID_B = 0x100005, GUID_C = 0x100007;

inline ibway_addr addr(const char *text)
{
    ibway_addr parsed;
    ibway_addr_parse(&parsed, text);
    return parsed;
}

inline ibway_acm_message request(const char *target, const char *source)
{
    return {false, 0, 7, addr(target), addr(source), 1, {ibway_acm_mgid(0xffff, 3, 4)}};
}

inline Bytes path_bytes(const ibway_path &path)
{
    Bytes bytes(IBWAY_PATH_SIZE);
    ibway_path_encode(&path, bytes.data());
    return bytes;
}

class Resolver : public testing::Test
{
protected:
    void start(const char *options = "", bool ethernet = false)
    {
        owner.reset(host = shim_new(options, 1, ethernet));
        shim_settle(host);
    }

    void ask(const ibway_addr &target, uint64_t cookie = 1)
    {
        shim_lookup(host, &target, cookie);
    }

    void step(const ibway_event &event)
    {
        shim_step(host, &event);
    }

    void ask_with(const ibway_lookup &lookup)
    {
        step({.type = IBWAY_EVENT_LOOKUP, .lookup = &lookup});
    }

    void hear(const ibway_acm_message &message, uint64_t guid, uint16_t lid, uint64_t age_ns = 0)
    {
        shim_packet(host, &message, guid, lid, 0x2ad1, age_ns);
    }

    ibway_acm_message response_to_last_request()
    {
        uint64_t tid = ibway_get64(last(IBWAY_ACTION_SEND).send.bytes + 8);
        return {true, 0, tid, {}, {}, 1, {ibway_acm_mgid(0xffff, 3, 4)}};
    }

    void sa_says(uint16_t status, const Bytes &record = from_hex(PATH_TO_B))
    {
        ibway_action asked = last(IBWAY_ACTION_SEND_SA);
        shim_sa_reply(host, &asked, status, record.data(), record.size());
    }

    const ibway_action &last(ibway_action_type type)
    {
        const ibway_action *action = shim_last(host, type);
        if (!action)
            throw std::runtime_error("no action of type " + std::to_string(type));
        return *action;
    }

    const ibway_answer &answer()
    {
        return last(IBWAY_ACTION_ANSWER).answer;
    }

    static ibway_path question_in(const ibway_action &action)
    {
        ibway_path path;
        ibway_path_decode(&path, action.sa.bytes + IBWAY_SA_HEADER_SIZE);
        return path;
    }

    ibway_path last_question()
    {
        return question_in(last(IBWAY_ACTION_SEND_SA));
    }

    size_t count(ibway_action_type type)
    {
        return shim_count(host, type);
    }

    size_t answers()
    {
        return count(IBWAY_ACTION_ANSWER);
    }

    uint64_t counter(ibway_counter which)
    {
        return shim_counter(host, which);
    }

    shim *host = nullptr;
    std::unique_ptr<shim, void (*)(shim *)> owner{nullptr, shim_free};
};

#endif
