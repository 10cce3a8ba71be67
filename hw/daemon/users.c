/* Keeps an account for each user. */
#include "hw/daemon/users.h"

#include <ibway/resolver.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

/* Nobody hears when a NODELAY lookup ends, so each counts for about the default deadline. */
#define PERIOD_NS (5 * IBWAY_SECOND)

/* TCP peers have no user id. As owners of lookups they get the numbers just below this one. */
#define NO_UID (IBWAY_OWNER_KERNEL - 2)

struct users {
    GTree *by_name; /* not a hash table, as TCP peers choose their names */
    int sweep_at;
    uint16_t last_tcp_user;
};

struct sweep {
    uint64_t now_ns;
    GSList *idle;
};

static int compare_names(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
    return strcmp(a, b);
}

struct users *users_new(void)
{
    struct users *users = g_new0(struct users, 1);

    users->by_name = g_tree_new_full(compare_names, NULL, NULL, g_free);
    return users;
}

void users_free(struct users *users)
{
    g_tree_unref(users->by_name);
    g_free(users);
}

bool user_may_take(const struct user *user, uint64_t held, uint64_t used, uint64_t limit)
{
    uint64_t for_root = (limit + 63) / 64, for_modest = MAX(limit / 8, for_root + 1);
    uint64_t left = limit - MIN(used, limit);

    if (user->privileged)
        return left > 0;
    return left > for_modest || (left > for_root && held <= for_modest / 32);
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

static gboolean note_if_idle(void *name, void *value, void *context)
{
    struct sweep *sweep = context;
    struct user *user = value;

    if (!user->connections && !user->controls && !user_load(user, sweep->now_ns))
        sweep->idle = g_slist_prepend(sweep->idle, name);
    return FALSE;
}

static void forget_idle(struct users *users, uint64_t now_ns)
{
    struct sweep sweep = {now_ns};

    g_tree_foreach(users->by_name, note_if_idle, &sweep);
    for (const GSList *name = sweep.idle; name; name = name->next)
        g_tree_remove(users->by_name, name->data);
    g_slist_free(sweep.idle);
    users->sweep_at = 2 * g_tree_nnodes(users->by_name) + 16;
}

static void describe_peer(struct user *user, int fd)
{
    struct sockaddr_storage peer = {0};
    socklen_t peer_size = sizeof peer;
    struct ucred credentials;
    socklen_t size = sizeof credentials;

    if (getpeername(fd, (struct sockaddr *)&peer, &peer_size) == 0 && peer.ss_family != AF_UNIX) {
        struct in_addr *ip = &((struct sockaddr_in *)&peer)->sin_addr;

        /* Any local user may bind any loopback address, and would pass for millions of users. */
        if (peer.ss_family == AF_INET && ntohl(ip->s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET)
            ip->s_addr = htonl(INADDR_LOOPBACK);
        getnameinfo((struct sockaddr *)&peer, peer_size, user->name, sizeof user->name, NULL, 0,
                    NI_NUMERICHOST);
    } else if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) == 0) {
        g_snprintf(user->name, sizeof user->name, "uid %u", credentials.uid);
        user->privileged = credentials.uid == 0 || credentials.uid == geteuid();
        user->owner = user->privileged ? 0 : credentials.uid;
    }
}

struct user *users_identify(struct users *users, int fd, uint64_t now_ns)
{
    struct user peer = {.name = "an unknown user", .owner = NO_UID};

    describe_peer(&peer, fd);

    struct user *user = g_tree_lookup(users->by_name, peer.name);

    if (user)
        return user;
    if (g_tree_nnodes(users->by_name) >= users->sweep_at)
        forget_idle(users, now_ns);
    if (peer.owner == NO_UID)
        peer.owner -= ++users->last_tcp_user;
    user = g_memdup2(&peer, sizeof peer);
    g_tree_insert(users->by_name, user->name, user);
    return user;
}
