/* One connection from ibwayctl: control.c moves its bytes, and commands.c does what they ask. */
#ifndef IBWAY_DAEMON_SESSION_H
#define IBWAY_DAEMON_SESSION_H

#include "hw/daemon/reload.h"
#include "hw/daemon/users.h"

#include <jansson.h>

struct control {
    struct daemon *daemon;
    GQueue sessions;
    GHashTable *questions; /* lookups that wait, by cookie */
    uint64_t cookies;
};

struct session {
    struct loop_watch watch;
    struct loop_timer idle;
    struct loop_task attend; /* defer it after a reply that comes later */
    GList link;
    struct control *control;
    struct user *user;
    GString *input;
    GString *output;
    int descriptor; /* the last that a privileged user has passed, or -1 */
    bool ended;
    unsigned waiting; /* for replies that come later */
    GQueue questions;
    struct reload_waiter reload;
    struct ibway_listing *listing; /* that is being copied or sent */
    size_t entries_sent;
};

/* commands.c. Adds a line to the output, and frees the value. */
void session_send(struct session *session, json_t *value);
json_t *session_refusal(const char *message);
/* Runs one request. Its reply is in the output on return, or comes later. */
void session_run(struct session *session, const char *line, size_t size);
/* Copies one more piece of the listing, or sends one more line of it. */
void session_list_more(struct session *session);
/* Lets go of whatever the session still waits for. */
void session_abandon(struct session *session);

#endif
