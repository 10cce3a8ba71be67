/* Peers' addresses, and the paths to them: built from the port on Ethernet, or else from ibwayd. */
#include "engine/wire/client.h"
#include "hw/connect/internal.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define GID_PREFIX "gid:"
#define ETHERNET_PACKET_LIFE 18 /* 1 s, as in the REQs of Linux 6.1 */

bool agent_gid_of_address(const struct ibway_addr *address, struct ibway_gid *gid)
{
    if (address->type == IBWAY_ADDR_IPV4)
        *gid = (struct ibway_gid){{[10] = 0xff, [11] = 0xff}};
    else if (address->type != IBWAY_ADDR_IPV6 && address->type != IBWAY_ADDR_GID)
        return false;
    memcpy(gid->raw + sizeof(gid->raw) - address->length, address->bytes, address->length);
    return true;
}

bool agent_parse_address(const char *address, struct ibway_addr *target, uint32_t *qpn)
{
    const char *at = strrchr(address, '@');
    g_autofree char *host = at ? g_strndup(address, (gsize)(at - address)) : g_strdup(address);
    uint64_t number = IBWAY_GSI_QPN;
    struct ibway_gid gid;

    if (at && (!ibway_parse_number(at + 1, IBWAY_MULTICAST_QPN - 1, &number) || !number))
        return false;
    *qpn = (uint32_t)number;
    if (!g_str_has_prefix(host, GID_PREFIX))
        return ibway_addr_parse(target, host);
    if (!ibway_addr_parse(target, host + strlen(GID_PREFIX)) || !agent_gid_of_address(target, &gid))
        return false;
    *target = ibway_addr_of_gid(&gid);
    return true;
}

static struct ibway_gid source_for(const struct ibway_agent *agent, const struct ibway_gid *peer)
{
    return agent->port.gid_count ? agent->port.gids[agent_nearest_gid(agent, peer)]
                                 : (struct ibway_gid){0};
}

bool ibway_agent_ends(const struct ibway_agent *agent, const char *address, struct ibway_gid *local,
                      struct ibway_gid *peer)
{
    struct ibway_addr target;
    uint32_t qpn;

    if (!agent_parse_address(address, &target, &qpn))
        return false;
    if (!agent_gid_of_address(&target, peer))
        *peer = (struct ibway_gid){0};
    *local = source_for(agent, peer);
    return true;
}

static void answer(struct ibway_agent *agent, uint64_t token, enum ibway_status status,
                   const struct ibway_path *path)
{
    agent_step(agent, (struct ibway_connector_input){.type = IBWAY_CONNECTOR_RESOLVED,
                                                     .token = token,
                                                     .status = status,
                                                     .path = path});
}

/* The next lookup connects again, so a daemon that has restarted is found. */
void agent_close_lookups(struct ibway_agent *agent)
{
    struct lookups *lookups = &agent->lookups;
    GHashTableIter iterator;
    gpointer token;

    if (!lookups->pending)
        return;
    loop_watch_remove(agent->loop, &lookups->watch);
    close(lookups->watch.fd);
    g_hash_table_iter_init(&iterator, lookups->pending);
    while (g_hash_table_iter_next(&iterator, &token, NULL))
        answer(agent, *(const uint64_t *)token, IBWAY_NOT_CONNECTED, NULL);
    g_hash_table_unref(g_steal_pointer(&lookups->pending));
    g_byte_array_unref(lookups->unsent);
    g_byte_array_unref(lookups->received);
}

/* These two return false if the connection is lost. */
static bool write_requests(struct ibway_agent *agent)
{
    struct lookups *lookups = &agent->lookups;
    ssize_t size = 0;

    if (lookups->unsent->len)
        size = send(lookups->watch.fd, lookups->unsent->data, lookups->unsent->len, MSG_NOSIGNAL);
    if (size < 0 && errno != EAGAIN && errno != EINTR)
        return false;
    g_byte_array_remove_range(lookups->unsent, 0, (guint)MAX(size, 0));
    loop_watch_change(agent->loop, &lookups->watch,
                      EPOLLIN | (lookups->unsent->len ? (uint32_t)EPOLLOUT : 0));
    return true;
}

static bool read_replies(struct ibway_agent *agent)
{
    struct lookups *lookups = &agent->lookups;
    GByteArray *received = lookups->received;
    uint8_t bytes[4096];
    ssize_t size = recv(lookups->watch.fd, bytes, sizeof(bytes), 0);
    int length;

    if (size <= 0)
        return size < 0 && (errno == EAGAIN || errno == EINTR);
    g_byte_array_append(received, bytes, (guint)size);
    while ((length = ibway_client_frame(received->data, received->len)) > 0) {
        struct ibway_path path;
        uint64_t token = 0;
        enum ibway_status status =
            ibway_client_decode_reply(received->data, (size_t)length, &token, &path);

        g_byte_array_remove_range(received, 0, (guint)length);
        if (g_hash_table_remove(lookups->pending, &token))
            answer(agent, token, status, &path);
    }
    return length == 0;
}

static void on_daemon(struct loop_watch *watch, uint32_t events G_GNUC_UNUSED)
{
    struct ibway_agent *agent = IBWAY_OWNER(watch, struct ibway_agent, lookups.watch);

    if (!read_replies(agent) || !write_requests(agent))
        agent_close_lookups(agent);
}

static bool reach_daemon(struct ibway_agent *agent)
{
    struct lookups *lookups = &agent->lookups;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return false;
    lookups->watch.ready = on_daemon;
    if (g_strlcpy(address.sun_path, lookups->socket_path, sizeof(address.sun_path)) >=
            sizeof(address.sun_path) ||
        connect(fd, (const struct sockaddr *)&address, sizeof(address)) ||
        !agent_watch(agent, &lookups->watch, fd)) {
        close(fd);
        return false;
    }
    lookups->unsent = g_byte_array_new();
    lookups->received = g_byte_array_new();
    lookups->pending = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    return true;
}

static void ask_daemon(struct ibway_agent *agent, uint64_t token, const struct ibway_lookup *lookup)
{
    struct lookups *lookups = &agent->lookups;
    uint8_t request[IBWAY_CLIENT_MAX_REQUEST];
    size_t size = ibway_client_encode_lookup(lookup, token, request);

    /* A daemon that went away while we were not looking shows now, and not after the request. */
    if (lookups->pending && !read_replies(agent))
        agent_close_lookups(agent);
    if (!lookups->pending && !reach_daemon(agent)) {
        answer(agent, token, IBWAY_NOT_CONNECTED, NULL);
        return;
    }
    g_hash_table_add(lookups->pending, g_memdup2(&token, sizeof(token)));
    g_byte_array_append(lookups->unsent, request, (guint)size);
    if (!write_requests(agent))
        agent_close_lookups(agent);
}

void agent_resolve(struct ibway_agent *agent, const struct ibway_connector_action *action)
{
    struct ibway_path path = {.service_id = action->resolve.service_id,
                              .pkey = action->resolve.pkey};
    bool direct = agent->port.ethernet && agent_gid_of_address(&action->resolve.target, &path.dgid);

    if (!path.pkey && agent->pkey_index < agent->port.pkey_count)
        path.pkey = agent->port.pkeys[agent->pkey_index];
    path.sgid = source_for(agent, &path.dgid);
    if (!direct) {
        ask_daemon(agent, action->token,
                   &(struct ibway_lookup){.target = action->resolve.target, .hint = path});
        return;
    }
    path.reversible = true;
    path.hop_limit = AGENT_HOP_LIMIT;
    path.mtu = ibway_exactly(agent->port.mtu_code);
    path.packet_life = ibway_exactly(ETHERNET_PACKET_LIFE);
    answer(agent, action->token, IBWAY_OK, &path);
}
