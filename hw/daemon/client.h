/*
 * What three files share: clients.c opens and closes connections, rounds.c moves their bytes, and
 * requests.c answers them.
 */
#ifndef IBWAY_DAEMON_CLIENT_H
#define IBWAY_DAEMON_CLIENT_H

#include "hw/daemon/clients.h"
#include "hw/daemon/ledger.h"
#include "hw/daemon/users.h"

struct clients {
    struct daemon *daemon;
    struct ledger *ledger;
    GQueue all;
    struct user *first_due, *last_due; /* those with a client that waits for a round */
    bool in_round;
    struct loop_task rounds;
    struct loop_timer next_turn;
    struct client_counters counters;
};

/* Once closed, it has no stream, and lives until its last lookup is answered. */
struct client {
    struct loop_watch watch;
    GList link; /* in `all` */
    struct clients *clients;
    struct user *user;
    struct ledger_stream *stream;
    struct ledger_ticket *first_unsent, *last_unsent;
    struct client *next_due;
    uint32_t waiting;
    uint32_t stored_as;
    bool due;      /* it is in a round, or waits for one */
    bool readable; /* epoll has said so, and it has not been read since */
    bool behind;   /* its socket may hold more than was read */
    bool blocked;  /* its socket has no room for a reply */
    bool ended;    /* nothing more will be read */
    bool broken;   /* nothing more can be sent */
};

/* clients.c. Does nothing the second time. */
void client_disconnect(struct client *client);
void client_free(struct client *client);

/* rounds.c. Only a round frees a client. */
void rounds_init(struct clients *clients);
void client_on_ready(struct loop_watch *watch, uint32_t events);
void client_make_due(struct client *client);
/* Has an answered ticket sent, before the others if part of it has gone already. */
void client_owe(struct client *client, struct ledger_ticket *ticket);
/* Answers a waiting ticket. The reply goes before this turn ends, or when there is room. */
void client_reply(struct client *client, struct ledger_ticket *ticket, size_t size);
/* Sends what there is room for, outside any round. */
void client_flush(struct client *client);

/* requests.c. Sees to it that the ticket is answered, now or later. `status` is the decoder's. */
void request_serve(struct client *client, struct ledger_ticket *ticket,
                   struct ibway_client_request *request, enum ibway_status status);

#endif
