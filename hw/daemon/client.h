/* What clients.c, which moves a connection's bytes, shares with requests.c, which answers them. */
#ifndef IBWAY_DAEMON_CLIENT_H
#define IBWAY_DAEMON_CLIENT_H

#include "hw/daemon/clients.h"
#include "hw/daemon/ledger.h"
#include "hw/daemon/users.h"

struct clients {
    struct daemon *daemon;
    struct ledger *ledger;
    GHashTable *all;
    struct client_counters counters;
};

/* Once closed, it has no stream, and lives until its last lookup is answered. */
struct client {
    struct loop_watch watch;
    struct clients *clients;
    struct user *user;
    struct ledger_stream *stream;
    uint32_t waiting;
    bool ended;    /* nothing more will be read */
    bool behind;   /* its socket may hold more than was read */
    bool broken;   /* nothing more can be sent */
    GQueue unsent; /* of tickets */
    struct loop_task attend;
    uint32_t stored_as;
};

/* Sends a waiting ticket's reply, now or when there is room. It never frees the client. */
void client_reply(struct client *client, struct ledger_ticket *ticket, size_t size);

/* Sees to it that the ticket is answered, now or later. `status` is the decoder's. */
void request_serve(struct client *client, struct ledger_ticket *ticket,
                   struct ibway_client_request *request, enum ibway_status status);

#endif
