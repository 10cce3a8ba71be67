// The resolver's fixture, with the events and the reports that a daemon would use.
#ifndef IBWAY_TESTS_RESOLVER_DRIVER_H
#define IBWAY_TESTS_RESOLVER_DRIVER_H

#include "resolver_fixture.h"

constexpr uint64_t LINK_LOCAL = 0xfe80000000000000;

inline ibway_gid gid_of(uint64_t guid)
{
    return ibway_gid_make(LINK_LOCAL, guid);
}

inline ibway_addr by_gid(uint64_t guid, uint64_t prefix = LINK_LOCAL)
{
    ibway_gid gid = ibway_gid_make(prefix, guid);
    return ibway_addr_of_gid(&gid);
}

class Driver : public Resolver
{
protected:
    void add_address(const char *text, uint16_t pkey = 0, uint32_t port = 1)
    {
        step({.type = IBWAY_EVENT_ADDRESS_ADDED, .port = port, .address = {addr(text), pkey}});
    }

    void set_active(bool active)
    {
        host->port.active = active;
        shim_read_port(host, IBWAY_PROMPT_NONE);
    }

    void set_pkeys(const std::vector<uint16_t> &table)
    {
        pkeys = table;
        host->port.pkeys = pkeys.data();
        host->port.pkey_count = pkeys.size();
        shim_read_port(host, IBWAY_PROMPT_NONE);
    }

    // Gives the port these GIDs after its own.
    void set_aliases(const std::vector<ibway_gid> &aliases)
    {
        gids = aliases;
        gids.insert(gids.begin(), host->gid);
        host->port.gids = gids.data();
        host->port.gid_count = gids.size();
        shim_read_port(host, IBWAY_PROMPT_NONE);
    }

    // Adds port 2, with no address, and like the first but for its LID and GID.
    void add_second_port(const ibway_gid &gid, uint16_t lid)
    {
        ibway_port_info info = host->port;
        info.number = 2;
        info.lid = lid;
        info.gids = &gid;
        info.gid_count = 1;
        step({.type = IBWAY_EVENT_PORT, .port = 2, .reading = {&info}});
    }

    void preload(const std::string &name, uint64_t guid)
    {
        step({.type = IBWAY_EVENT_PRELOAD_ADDRESS,
              .port = 1,
              .neighbour = {addr(name.c_str()), 0, gid_of(guid)}});
    }

    void preload_path(uint64_t guid, uint16_t lid)
    {
        ibway_path path = {
            .dgid = gid_of(guid), .dlid = lid, .slid = SHIM_LID, .mtu = 4, .rate = 3};
        step({.type = IBWAY_EVENT_PRELOAD_PATH, .port = 1, .path = &path});
    }

    // Overhears a request from a host that runs ibacm.
    void overhear(const std::string &name, uint64_t guid, uint16_t lid)
    {
        shim_wait(host, IBWAY_US);
        hear(request("nobody", name.c_str()), guid, lid);
    }

    // Answers the latest path query.
    void sa_gives(uint64_t guid, uint16_t lid)
    {
        ibway_path path;
        ibway_path_decode(&path, from_hex(PATH_TO_B).data());
        path.dgid = gid_of(guid);
        path.dlid = lid;
        sa_says(0, path_bytes(path));
    }

    // Leaves nodeB, at LID 8, READY.
    void resolve_b()
    {
        overhear("nodeB", GUID_B, 8);
        ask(addr("nodeB"));
        sa_gives(GUID_B, 8);
        shim_wait(host, IBWAY_MS);
        shim_forget(host);
    }

    size_t sa_requests(ibway_sa_attribute attribute)
    {
        size_t found = 0;
        for (size_t i = 0; i < host->action_count; i++)
            found += host->actions[i].type == IBWAY_ACTION_SEND_SA &&
                     ibway_get16(host->actions[i].sa.bytes + 16) == attribute;
        return found;
    }

    ibway_acm_message last_message()
    {
        ibway_acm_message message = {};
        EXPECT_TRUE(ibway_acm_decode(&message, last(IBWAY_ACTION_SEND).send.bytes, IBWAY_MAD_SIZE));
        return message;
    }

    ibway_state state_of(const ibway_addr &target)
    {
        ibway_lookup lookup = {.target = target};
        return ibway_resolver_state(host->resolver, host->now_ns, &lookup);
    }

    ibway_port_status port_status()
    {
        ibway_port_status status = {};
        EXPECT_TRUE(ibway_resolver_port(host->resolver, 0, &status));
        return status;
    }

    ibway_endpoint_status endpoint(size_t index = 0)
    {
        ibway_endpoint_status status = {};
        EXPECT_TRUE(ibway_resolver_endpoint(host->resolver, index, &status));
        return status;
    }

    // Finishes a listing, and frees it.
    std::vector<ibway_entry> entries(ibway_listing *listing = ibway_listing_new(nullptr))
    {
        std::vector<ibway_entry> all;
        while (ibway_listing_gather(listing, host->resolver, host->now_ns))
            continue;
        for (ibway_entry entry; ibway_listing_next(listing, &entry);)
            all.push_back(entry);
        ibway_listing_free(listing);
        return all;
    }

private:
    std::vector<uint16_t> pkeys;
    std::vector<ibway_gid> gids;
};

#endif
