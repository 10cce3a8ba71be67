/* What each user holds, over all of their connections. A TCP peer's address counts as a user. */
#ifndef IBWAY_DAEMON_USERS_H
#define IBWAY_DAEMON_USERS_H

#include <glib.h>
#include <ibway/types.h>

struct user {
    char name[IBWAY_ADDR_TEXT_SIZE]; /* "uid 1000", or an IP address */
    bool privileged;                 /* root, or the daemon's own user */
    uint32_t owner;                  /* of its lookups, in the resolver; 0 if it is privileged */
    uint32_t connections;
    uint32_t controls; /* connections to the control socket */
    uint32_t requests; /* unanswered, or answered but unsent */
    uint32_t listings; /* of the cache, which are being sent */

    /* Lookups that NODELAY left running, in this period and the one before. */
    uint32_t background[2];
    uint64_t period;

    /* rounds.c's: this user's clients that wait for a round, and the next user who has some. */
    struct client *first_due, *last_due;
    struct user *next_due;
};

struct users;

struct users *users_new(void);
void users_free(struct users *users);

/* The user at the other end of a connection. It lives while it holds anything. */
struct user *users_identify(struct users *users, int fd, uint64_t now_ns);

/*
 * Whether a user who has `held` of something may take one more, when `used` of `limit` are taken.
 * The last eighth is for users who hold little, and the last sixty-fourth for root, so it takes
 * dozens of users to leave nothing for another, and none can leave nothing for root.
 */
bool user_may_take(const struct user *user, uint64_t held, uint64_t used, uint64_t limit);

void user_add_background(struct user *user, uint64_t now_ns);
/* Requests, and the lookups that may still be running for them. */
uint32_t user_load(struct user *user, uint64_t now_ns);

#endif
