/*
 * Reads requests from clients and writes their replies, in rounds. A round receives from all its
 * clients, serves one request of each, and then sends to all. That takes two system calls where the
 * kernel can batch them, and runs our own code without a visit to the kernel to cool the caches.
 */
#include "hw/daemon/client.h"
#include "hw/loop/log.h"

#include <errno.h>

struct round {
    size_t size;
    struct client *clients[LEDGER_BATCH];
};

void client_make_due(struct client *client)
{
    struct clients *clients = client->clients;

    if (client->due)
        return;
    client->due = true;
    client->next_due = NULL;
    if (clients->first_due) {
        clients->last_due->next_due = client;
    } else {
        clients->first_due = client;
        loop_defer(clients->daemon->loop, &clients->round);
    }
    clients->last_due = client;
}

void client_on_ready(struct loop_watch *watch, uint32_t events)
{
    struct client *client = IBWAY_OWNER(watch, struct client, watch);

    if (events & EPOLLIN) {
        client->readable = true;
        /* The end of the stream may come with these bytes, and will make no other edge. */
        client->behind = events != EPOLLIN;
    } else if (events & (EPOLLHUP | EPOLLERR)) {
        client->broken = true;
    } else {
        client->blocked = false;
    }
    client_make_due(client);
}

void client_owe(struct client *client, struct ledger_ticket *ticket)
{
    ticket->next_unsent = NULL;
    if (!client->first_unsent) {
        client->first_unsent = client->last_unsent = ticket;
    } else if (ticket->sent > 0) {
        ticket->next_unsent = client->first_unsent;
        client->first_unsent = ticket;
    } else {
        client->last_unsent->next_unsent = ticket;
        client->last_unsent = ticket;
    }
    client->clients->counters.unsent++;
    client_make_due(client);
}

void client_reply(struct client *client, struct ledger_ticket *ticket, size_t size)
{
    ledger_answer(ticket, size);
    client->waiting--;
    client->clients->counters.waiting--;
    client->clients->counters.abandoned -= !client->stream;
    client_owe(client, ticket);
}

static void close_first_unsent(struct client *client)
{
    struct ledger_ticket *ticket = client->first_unsent;

    client->first_unsent = ticket->next_unsent;
    client->clients->counters.unsent--;
    client->user->requests -= ticket->charged;
    if (ticket->long_reply)
        g_clear_pointer(&ticket->long_reply, g_free);
    ledger_close_ticket(client->clients->ledger, ticket);
}

static void receive_requests(struct ledger *ledger, const struct round *round)
{
    struct ledger_transfer transfers[LEDGER_BATCH];
    size_t count = 0;

    for (size_t i = 0; i < round->size; i++) {
        struct client *client = round->clients[i];

        if (client->readable)
            transfers[count++] =
                (struct ledger_transfer){client->stream, NULL, client, client->watch.fd};
    }
    ledger_transfer(ledger, transfers, count);

    for (size_t i = 0; i < count; i++) {
        struct client *client = transfers[i].owner;

        client->readable = false;
        client->behind |= ledger_is_full(client->stream);
        if (transfers[i].count == 0)
            client->ended = true;
        else if (transfers[i].count < 0 && transfers[i].count != -EAGAIN)
            client->broken = true;
    }
}

static bool may_send(const struct client *client)
{
    return client->first_unsent && !client->blocked && !client->broken;
}

static void send_replies(struct ledger *ledger, const struct round *round)
{
    struct ledger_transfer transfers[LEDGER_BATCH];
    size_t count = 0;

    for (size_t i = 0; i < round->size; i++) {
        struct client *client = round->clients[i];

        if (may_send(client))
            transfers[count++] =
                (struct ledger_transfer){NULL, client->first_unsent, client, client->watch.fd};
    }
    ledger_transfer(ledger, transfers, count);

    for (size_t i = 0; i < count; i++) {
        struct client *client = transfers[i].owner;

        if (transfers[i].ticket->sent == transfers[i].ticket->size)
            close_first_unsent(client);
        else if (transfers[i].count < 0 && transfers[i].count != -EAGAIN)
            client->broken = true;
        else
            client->blocked = true;
    }
}

void client_flush(struct client *client)
{
    while (may_send(client))
        send_replies(client->clients->ledger, &(struct round){1, {client}});
}

/* A client that is ahead of us is simply not read, so it waits and loses nothing. */
static bool may_ask(const struct client *client)
{
    int32_t limit = client->clients->daemon->settings.options.client_request_limit;

    return !client->broken && !client->first_unsent && client->waiting < (uint32_t)limit;
}

/* The length of the request that may be served next, or 0. */
static size_t frame_request(struct client *client, const uint8_t **bytes)
{
    size_t size = 0;

    if (may_ask(client))
        *bytes = ledger_unread(client->stream, &size);

    int length = size ? ibway_client_frame(*bytes, size) : 0;

    if (length < 0 && !client->ended) {
        log_warning("dropping a client of %s that does not speak ibacm's protocol",
                    client->user->name);
        client->clients->counters.broken_streams++;
        client->ended = true;
    }
    return (size_t)MAX(length, 0);
}

static void serve_request(struct client *client)
{
    struct clients *clients = client->clients;
    struct ibway_client_request request;
    const uint8_t *bytes = NULL;
    size_t length = frame_request(client, &bytes);

    if (!length)
        return;

    enum ibway_status status = ibway_client_decode(&request, bytes, length);
    struct ledger_ticket *ticket =
        ledger_open_ticket(clients->ledger, client->stream, length, &request.echo);

    ticket->owner = client;
    ticket->opened_ns = loop_now(clients->daemon->loop);
    client->waiting++;
    clients->counters.waiting++;
    client->user->requests++;
    request_serve(client, ticket, &request, status);

    /* One that is answered at once has used the ticket that is kept for each connection. */
    ticket->charged = ticket->state == TICKET_WAITING;
    client->user->requests -= !ticket->charged;
}

/* Once a socket is drained, edges are enough, which spares epoll a second look at it each turn. */
static uint32_t events_wanted(const struct client *client)
{
    if (client->blocked)
        return EPOLLOUT;
    if (client->ended || !may_ask(client))
        return 0;
    return EPOLLIN | EPOLLRDHUP | (client->behind ? 0 : EPOLLET);
}

/* Waits for whatever the client needs next. It may free it. */
static void leave_round(struct client *client)
{
    const uint8_t *bytes = NULL;

    client->due = false;
    if (may_send(client) || frame_request(client, &bytes)) {
        client_make_due(client);
    } else if (client->broken || (client->ended && !client->waiting && !client->first_unsent)) {
        /* In this order, or a kill could leave a live connection that is owed nothing. */
        client_disconnect(client);
        while (client->first_unsent)
            close_first_unsent(client);
        if (!client->waiting)
            g_hash_table_remove(client->clients->all, client);
    } else {
        loop_watch_change(client->clients->daemon->loop, &client->watch, events_wanted(client));
    }
}

void round_run(struct loop_task *task)
{
    struct clients *clients = IBWAY_OWNER(task, struct clients, round);
    struct round round;

    for (round.size = 0; clients->first_due && round.size < LEDGER_BATCH; round.size++) {
        round.clients[round.size] = clients->first_due;
        clients->first_due = clients->first_due->next_due;
    }
    if (clients->first_due)
        loop_defer(clients->daemon->loop, task);

    receive_requests(clients->ledger, &round);
    for (size_t i = 0; i < round.size; i++)
        serve_request(round.clients[i]);
    send_replies(clients->ledger, &round);
    for (size_t i = 0; i < round.size; i++)
        leave_round(round.clients[i]);
}
