/* Keeps an account for each user. */
#include "hw/daemon/users.h"

#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

/* Nobody hears when a NODELAY lookup ends, so each counts for about the default deadline. */
#define PERIOD_NS (5 * IBWAY_SECOND)

struct users {
    GHashTable *by_name;
    unsigned sweep_at;
};

struct users *users_new(void)
{
    struct users *users = g_new0(struct users, 1);

    users->by_name = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    return users;
}

void users_free(struct users *users)
{
    g_hash_table_unref(users->by_name);
    g_free(users);
}

uint32_t user_load(struct user *user, uint64_t now_ns)
{
    uint64_t period = now_ns / PERIOD_NS;

    if (period != user->period) {
        user->background[1] = period == user->period + 1 ? user->background[0] : 0;
        user->background[0] = 0;
        user->period = period;
    }
    return user->requests + user->background[0] + user->background[1];
}

void user_add_background(struct user *user, uint64_t now_ns)
{
    user_load(user, now_ns);
    user->background[0]++;
}

static gboolean holds_nothing(void *name G_GNUC_UNUSED, void *value, void *now_ns)
{
    struct user *user = value;

    return !user->connections && !user->controls && !user_load(user, *(uint64_t *)now_ns);
}

static void describe_peer(struct user *user, int fd)
{
    struct sockaddr_storage peer = {0};
    socklen_t peer_size = sizeof peer;
    struct ucred credentials;
    socklen_t size = sizeof credentials;

    if (getpeername(fd, (struct sockaddr *)&peer, &peer_size) == 0 && peer.ss_family != AF_UNIX) {
        getnameinfo((struct sockaddr *)&peer, peer_size, user->name, sizeof user->name, NULL, 0,
                    NI_NUMERICHOST);
    } else if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) == 0) {
        g_snprintf(user->name, sizeof user->name, "uid %u", credentials.uid);
        user->privileged = credentials.uid == 0 || credentials.uid == geteuid();
    }
}

struct user *users_identify(struct users *users, int fd, uint64_t now_ns)
{
    struct user peer = {.name = "an unknown user"};

    describe_peer(&peer, fd);

    struct user *user = g_hash_table_lookup(users->by_name, peer.name);

    if (user)
        return user;
    if (g_hash_table_size(users->by_name) >= users->sweep_at) {
        g_hash_table_foreach_remove(users->by_name, holds_nothing, &now_ns);
        users->sweep_at = 2 * g_hash_table_size(users->by_name) + 16;
    }
    user = g_memdup2(&peer, sizeof peer);
    g_hash_table_insert(users->by_name, user->name, user);
    return user;
}
