// A resolver among numbered peers that the test plays.
#ifndef IBWAY_TESTS_LOOKUP_FIXTURE_H
#define IBWAY_TESTS_LOOKUP_FIXTURE_H

#include "resolver_fixture.h"

namespace numbered_peers
{

const uint64_t PREFIX = 0xfe80000000000000, FIRST_GUID = 0x200000, SERVICE = 0x10603db;
const uint64_t MS = IBWAY_MS, SECOND = IBWAY_SECOND;
// Just over the default `verify_interval`, and the default deadline.
const uint64_t INTERVAL = 61 * SECOND, DEADLINE = 10 * SECOND;

// Peer N has LID N and the name "nodeN".
inline ibway_gid gid_of(int peer)
{
    return ibway_gid_make(PREFIX, FIRST_GUID + peer);
}

inline ibway_addr gid(int peer)
{
    ibway_gid whole = gid_of(peer);
    return ibway_addr_of_gid(&whole);
}

inline ibway_addr name(int peer)
{
    return addr(("node" + std::to_string(peer)).c_str());
}

using Peers = std::vector<int>;

class Lookups : public Resolver
{
protected:
    void wait(uint64_t duration_ns)
    {
        shim_wait(host, duration_ns);
    }

    void forget()
    {
        shim_forget(host);
        served = 0;
    }

    void settle()
    {
        shim_settle(host);
        served = 0;
    }

    ibway_state state_of(const ibway_addr &target)
    {
        ibway_lookup lookup = {.target = target};
        return ibway_resolver_state(host->resolver, host->now_ns, &lookup);
    }

    ibway_endpoint_status endpoint()
    {
        ibway_endpoint_status status = {};
        ibway_resolver_endpoint(host->resolver, 0, &status);
        return status;
    }

    ibway_port_status port(size_t index = 0)
    {
        ibway_port_status status = {};
        ibway_resolver_port(host->resolver, index, &status);
        return status;
    }

    void set_verify_rate(int32_t rate)
    {
        host->options.resolver.verify_rate = rate;
        step({.type = IBWAY_EVENT_OPTIONS, .options = &host->options.resolver});
    }

    void port_goes_down_and_returns()
    {
        host->port.active = false;
        shim_read_port(host, IBWAY_PROMPT_PORT_ERROR);
        wait(SECOND);
        forget();
        host->port.active = true;
        shim_read_port(host, IBWAY_PROMPT_PORT_ACTIVE);
        settle();
    }

    // Every cached path becomes suspect, and the SA is not yet known to have QoS or not.
    void new_sm()
    {
        wait(SECOND);
        shim_read_port(host, IBWAY_PROMPT_SM_CHANGE);
        forget();
    }

    void announces(int peer, const ibway_addr &address, uint8_t epoch = 1)
    {
        ibway_acm_message message = request("x", "x");
        message.target = message.source = address;
        message.port = {7, 5, epoch};
        hear(message, FIRST_GUID + peer, peer);
    }

    void announces(int peer)
    {
        announces(peer, name(peer));
    }

    void responds(int peer)
    {
        ibway_acm_message message = response_to_last_request();
        message.port = {7, 5, 1};
        hear(message, FIRST_GUID + peer, peer);
    }

    void neighbour_is(const ibway_addr &address, const ibway_gid &owner_gid)
    {
        step({.type = IBWAY_EVENT_NEIGHBOUR, .port = 1, .neighbour = {address, 0, owner_gid}});
    }

    ibway_path path_to(int peer, uint8_t sl = 0)
    {
        ibway_path path = {.dgid = gid_of(peer), .sgid = host->gid};
        path.dlid = peer;
        path.slid = SHIM_LID;
        path.reversible = true;
        path.pkey = 0xffff;
        path.sl = sl;
        path.mtu = ibway_exactly(5);
        path.rate = ibway_exactly(7);
        return path;
    }

    void preload_path(int peer)
    {
        ibway_path path = path_to(peer);
        step({.type = IBWAY_EVENT_PRELOAD_PATH, .port = 1, .path = &path});
    }

    static bool asks_for(const ibway_action &action, ibway_sa_attribute attribute)
    {
        ibway_sa_header header;
        return action.type == IBWAY_ACTION_SEND_SA &&
               ibway_sa_header_decode(&header, action.sa.bytes, IBWAY_MAD_SIZE) &&
               header.attribute == attribute;
    }

    static int peer_in(const ibway_action &action)
    {
        ibway_path path = question_in(action);
        return path.dlid ? path.dlid : static_cast<int>(ibway_gid_guid(&path.dgid) - FIRST_GUID);
    }

    // The peers whose paths the SA has been asked for, in order.
    Peers asked()
    {
        Peers peers;
        for (size_t i = 0; i < host->action_count; i++)
            if (asks_for(host->actions[i], IBWAY_SA_PATH))
                peers.push_back(peer_in(host->actions[i]));
        return peers;
    }

    // The SA answers every path query that it has not answered yet.
    void sa_answers(uint8_t sl = 0)
    {
        for (; served < host->action_count; served++) {
            const ibway_action &action = host->actions[served];
            if (asks_for(action, IBWAY_SA_PATH))
                shim_sa_reply(host, &action, 0, path_bytes(path_to(peer_in(action), sl)).data(),
                              IBWAY_PATH_SIZE);
        }
    }

    // False if it has not been asked.
    bool sa_says_it_has_qos()
    {
        uint8_t info[IBWAY_PATH_SIZE] = {};
        ibway_put32(info + IBWAY_CLASS_PORT_INFO_MASK2_AT, IBWAY_CLASS_PORT_INFO_QOS);
        for (size_t i = host->action_count; i-- > 0;) {
            if (asks_for(host->actions[i], IBWAY_SA_CLASS_PORT_INFO)) {
                shim_sa_reply(host, &host->actions[i], 0, info, sizeof(info));
                return true;
            }
        }
        return false;
    }

    void start_with_qos()
    {
        start();
        new_sm();
        wait(400 * MS);
        ASSERT_TRUE(sa_says_it_has_qos());
        forget();
    }

    // Looks each up by GID, a millisecond apart.
    void cache_paths(const Peers &peers, ibway_path hint = {})
    {
        for (int peer : peers) {
            wait(MS);
            ask_with({.target = gid(peer), .hint = hint});
            sa_answers();
        }
        forget();
    }

    void sending_fails(ibway_action request)
    {
        step({.type = IBWAY_EVENT_SA_FAILED, .port = 1, .mad = {request.sa.bytes, IBWAY_MAD_SIZE}});
    }

    // Under `resolve_depth 1`, each of these holds the next multicast up for 20 ms.
    void ask_for_dead_hosts(int hosts)
    {
        for (int peer = 100; peer < 100 + hosts; peer++)
            ask_with({.cookie = 99, .target = name(peer), .hint = {.pkey = 0xffff}});
    }

    size_t requests_for(const ibway_addr &target)
    {
        size_t requests = 0;
        for (size_t i = 0; i < host->action_count; i++) {
            ibway_acm_message message;
            requests += host->actions[i].type == IBWAY_ACTION_SEND &&
                        ibway_acm_decode(&message, host->actions[i].send.bytes, IBWAY_MAD_SIZE) &&
                        ibway_addr_equal(&message.target, &target);
        }
        return requests;
    }

    size_t served = 0;
};

} // namespace numbered_peers

#endif
