/* A client of ibwayd that never blocks. */
#include "hw/connect/lookups.h"

#include "engine/wire/client.h"
#include "hw/connect/addresses.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define ETHERNET_PACKET_LIFE 18 /* 1 s, as in the REQs of Linux 6.1 */

static struct loop *loop_of(const struct lookups *lookups)
{
    return lookups->port->rdma.device->shared->loop;
}

static void answer(const struct lookups *lookups, uint64_t token, enum ibway_status status,
                   const struct ibway_path *path)
{
    lookups->answered(
        lookups->owner,
        &(struct ibway_connector_input){
            .type = IBWAY_CONNECTOR_RESOLVED, .token = token, .status = status, .path = path});
}

static int compare_tokens(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
    uint64_t one = *(const uint64_t *)a, other = *(const uint64_t *)b;

    return (one > other) - (one < other);
}

static gboolean fail_pending(void *token, void *value G_GNUC_UNUSED, void *lookups)
{
    answer(lookups, *(const uint64_t *)token, IBWAY_NOT_CONNECTED, NULL);
    return FALSE;
}

void lookups_disconnect(struct lookups *lookups)
{
    if (!lookups->pending)
        return;
    loop_watch_remove(loop_of(lookups), &lookups->watch);
    close(lookups->watch.fd);
    g_tree_foreach(lookups->pending, fail_pending, lookups);
    g_clear_pointer(&lookups->pending, g_tree_unref);
    g_byte_array_unref(lookups->unsent);
    g_byte_array_unref(lookups->received);
}

/* These two return false if the connection is lost. */
static bool write_requests(struct lookups *lookups)
{
    ssize_t size = 0;

    if (lookups->unsent->len)
        size = send(lookups->watch.fd, lookups->unsent->data, lookups->unsent->len, MSG_NOSIGNAL);
    if (size < 0 && errno != EAGAIN && errno != EINTR)
        return false;
    g_byte_array_remove_range(lookups->unsent, 0, (guint)MAX(size, 0));
    loop_watch_change(loop_of(lookups), &lookups->watch,
                      EPOLLIN | (lookups->unsent->len ? (uint32_t)EPOLLOUT : 0));
    return true;
}

static bool read_replies(struct lookups *lookups)
{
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
        if (g_tree_remove(lookups->pending, &token))
            answer(lookups, token, status, &path);
    }
    return length == 0;
}

static void on_daemon(struct loop_watch *watch, uint32_t events G_GNUC_UNUSED)
{
    struct lookups *lookups = IBWAY_OWNER(watch, struct lookups, watch);

    if (!read_replies(lookups) || !write_requests(lookups))
        lookups_disconnect(lookups);
}

static bool reach_daemon(struct lookups *lookups)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return false;
    lookups->watch.ready = on_daemon;
    if (g_strlcpy(address.sun_path, lookups->socket_path, sizeof(address.sun_path)) >=
            sizeof(address.sun_path) ||
        connect(fd, (const struct sockaddr *)&address, sizeof(address)) ||
        !loop_watch_input(loop_of(lookups), &lookups->watch, fd)) {
        close(fd);
        return false;
    }
    lookups->unsent = g_byte_array_new();
    lookups->received = g_byte_array_new();
    lookups->pending = g_tree_new_full(compare_tokens, NULL, g_free, NULL);
    return true;
}

static void ask_daemon(struct lookups *lookups, uint64_t token, const struct ibway_lookup *lookup)
{
    uint8_t request[IBWAY_CLIENT_MAX_REQUEST];
    size_t size = ibway_client_encode_lookup(lookup, token, request);

    /* A daemon that went away while we were not looking shows now, and not after the request. */
    if (lookups->pending && !read_replies(lookups))
        lookups_disconnect(lookups);
    if (!lookups->pending && !reach_daemon(lookups)) {
        answer(lookups, token, IBWAY_NOT_CONNECTED, NULL);
        return;
    }
    g_tree_insert(lookups->pending, g_memdup2(&token, sizeof(token)), NULL);
    g_byte_array_append(lookups->unsent, request, (guint)size);
    if (!write_requests(lookups))
        lookups_disconnect(lookups);
}

void lookups_resolve(struct lookups *lookups, const struct ibway_connector_action *action)
{
    const struct ibway_port_info *info = agent_port_info(lookups->port);
    struct ibway_path path = {.service_id = action->resolve.service_id,
                              .pkey = action->resolve.pkey};
    bool direct = info->ethernet && gid_of_address(&action->resolve.target, &path.dgid);
    int own_partition = agent_port_pkey_index(lookups->port, lookups->port->pkey);

    if (!path.pkey)
        path.pkey = own_partition < 0 ? lookups->port->pkey : info->pkeys[own_partition];
    path.sgid = agent_port_source(lookups->port, &path.dgid);
    if (!direct) {
        ask_daemon(
            lookups, action->token,
            &(struct ibway_lookup){.flags = action->resolve.afresh ? IBWAY_LOOKUP_QUERY_SA : 0,
                                   .target = action->resolve.target,
                                   .hint = path});
        return;
    }
    path.reversible = true;
    path.hop_limit = RDMA_HOP_LIMIT;
    path.mtu = ibway_exactly(info->mtu_code);
    path.packet_life = ibway_exactly(ETHERNET_PACKET_LIFE);
    answer(lookups, action->token, IBWAY_OK, &path);
}
