// The resolver's fixture, with words for what other hosts and the SA say, and for what was sent.
#ifndef IBWAY_TESTS_PLAYED_FABRIC_H
#define IBWAY_TESTS_PLAYED_FABRIC_H

#include "resolver_fixture.h"

class PlayedFabric : public Resolver
{
protected:
    // Another host, as its packets show it. One whose `port` is zero runs ibacm.
    struct Sender {
        uint64_t guid;
        uint16_t lid;
        uint32_t qpn = 0x2ad1;
        ibway_acm_port port = {7, 5, 1};
    };

    const Sender B{GUID_B, 8}, C{GUID_C, 9};

    static ibway_gid gid(uint64_t guid)
    {
        return ibway_gid_make(0xfe80000000000000, guid);
    }

    static ibway_addr by_gid(uint64_t guid)
    {
        ibway_gid whole = gid(guid);
        return ibway_addr_of_gid(&whole);
    }

    static ibway_addr by_lid(uint16_t lid)
    {
        return ibway_addr_of_lid(lid);
    }

    static ibway_lookup in_class(uint64_t guid, uint16_t qos_class)
    {
        return {.hint = {.dgid = gid(guid), .qos_class = qos_class}};
    }

    static bool is(const ibway_addr &got, const ibway_addr &expected)
    {
        return ibway_addr_equal(&got, &expected);
    }

    void wait_ms(uint64_t ms)
    {
        shim_wait(host, ms * IBWAY_MS);
    }

    void flush(const ibway_addr &target = {})
    {
        step({.type = IBWAY_EVENT_FLUSH, .address = {target}});
    }

    void neighbour_is(const char *ip, uint64_t guid)
    {
        step(
            {.type = IBWAY_EVENT_NEIGHBOUR, .port = 1, .neighbour = {addr(ip), 0xffff, gid(guid)}});
    }

    // The packet comes a microsecond after whatever went before it, and is `age_ms` old.
    void says(const Sender &from, ibway_acm_message message, uint64_t age_ms = 0)
    {
        shim_wait(host, IBWAY_US);
        message.port = from.port;
        shim_packet(host, &message, from.guid, from.lid, from.qpn, age_ms * IBWAY_MS);
    }

    void announces(const Sender &from, const char *address, uint64_t age_ms = 0)
    {
        says(from, request(address, address), age_ms);
    }

    ibway_path path_to(uint64_t guid, uint16_t lid)
    {
        ibway_path path;
        ibway_path_decode(&path, from_hex(PATH_TO_B).data());
        path.dgid = gid(guid);
        path.dlid = lid;
        path.slid = host->port.lid;
        return path;
    }

    void sa_answers(const ibway_action &question, const Bytes &record, uint16_t status = 0)
    {
        shim_sa_reply(host, &question, status, record.data(), record.size());
    }

    void sa_gives(uint64_t guid, uint16_t lid)
    {
        sa_says(0, path_bytes(path_to(guid, lid)));
    }

    // Gets the path to a host into the cache.
    void fetch(const ibway_addr &target, const Sender &owner)
    {
        ask(target);
        sa_gives(owner.guid, owner.lid);
    }

    // What has gone to the SA with this attribute and method, oldest first.
    std::vector<ibway_action> questions(uint16_t attribute = IBWAY_SA_PATH,
                                        uint8_t method = IBWAY_SA_GET)
    {
        std::vector<ibway_action> found;
        ibway_sa_header header;

        for (size_t i = 0; i < host->action_count; i++)
            if (host->actions[i].type == IBWAY_ACTION_SEND_SA &&
                ibway_sa_header_decode(&header, host->actions[i].sa.bytes, IBWAY_MAD_SIZE) &&
                header.attribute == attribute && header.method == method)
                found.push_back(host->actions[i]);
        return found;
    }

    ibway_acm_message last_packet()
    {
        ibway_acm_message message;
        EXPECT_TRUE(ibway_acm_decode(&message, last(IBWAY_ACTION_SEND).send.bytes, IBWAY_MAD_SIZE));
        return message;
    }

    bool last_was_multicast()
    {
        return last(IBWAY_ACTION_SEND).send.to.qpn == IBWAY_MULTICAST_QPN;
    }

    size_t packets()
    {
        return shim_count(host, IBWAY_ACTION_SEND);
    }

    ibway_state state(const ibway_lookup &lookup)
    {
        return ibway_resolver_state(host->resolver, host->now_ns, &lookup);
    }

    ibway_state state(const ibway_addr &target)
    {
        return state(ibway_lookup{.target = target});
    }

    ibway_endpoint_status endpoint()
    {
        ibway_endpoint_status status = {};
        ibway_resolver_endpoint(host->resolver, 0, &status);
        return status;
    }
};

#endif
