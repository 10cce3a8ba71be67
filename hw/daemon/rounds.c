/*
 * Reads requests from clients and writes their replies, in rounds. A round receives from all its
 * clients, serves one request of each, and then sends to all, so that the resolver's code and data
 * stay in the processor's caches. Users take turns for the places in a round.
 */
#include "hw/daemon/client.h"
#include "hw/loop/log.h"

#include <errno.h>

#define ROUND_SIZE 64
/* After these the loop looks for other work, however many requests are waiting. */
#define ROUNDS_PER_TURN 4

static void make_user_due(struct clients *clients, struct user *user)
{
    user->next_due = NULL;
    if (clients->first_due)
        clients->last_due->next_due = user;
    else
        clients->first_due = user;
    clients->last_due = user;
}

void client_make_due(struct client *client)
{
    struct clients *clients = client->clients;
    struct user *user = client->user;

    if (client->due)
        return;
    client->due = true;
    client->next_due = NULL;
    if (user->first_due) {
        user->last_due->next_due = client;
    } else {
        user->first_due = client;
        make_user_due(clients, user);
    }
    user->last_due = client;
    if (!clients->in_round)
        loop_defer(clients->daemon->loop, &clients->rounds);
}

/* The first client of the first user, who then goes to the back. */
static struct client *take_due(struct clients *clients)
{
    struct user *user = clients->first_due;
    struct client *client = user->first_due;

    clients->first_due = user->next_due;
    user->first_due = client->next_due;
    if (user->first_due)
        make_user_due(clients, user);
    return client;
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

/* A client that stays due from one turn to the next can be readable with its stream still full. */
static bool has_whole_request(const struct client *client)
{
    size_t size;
    const uint8_t *bytes = ledger_unread(client->stream, &size);

    return size && ibway_client_frame(bytes, size) != 0;
}

static void receive_requests(struct client *client)
{
    int32_t count = ledger_receive(client->clients->ledger, client->stream, client->watch.fd);

    client->readable = false;
    client->behind |= ledger_is_full(client->stream);
    client->ended |= count == 0;
    client->broken |= count < 0 && count != -EAGAIN;
}

static bool may_send(const struct client *client)
{
    return client->first_unsent && !client->blocked && !client->broken;
}

static void send_reply(struct client *client)
{
    struct ledger_ticket *ticket = client->first_unsent;
    int32_t count = ledger_send(client->clients->ledger, ticket, client->watch.fd);

    if (ticket->sent == ticket->size)
        close_first_unsent(client);
    else if (count < 0 && count != -EAGAIN)
        client->broken = true;
    else
        client->blocked = true;
}

void client_flush(struct client *client)
{
    while (may_send(client))
        send_reply(client);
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
    if (may_send(client) || frame_request(client, &bytes) ||
        (client->readable && !client->broken && !has_whole_request(client))) {
        client_make_due(client);
    } else if (client->broken || (client->ended && !client->waiting && !client->first_unsent)) {
        /* In this order, or a kill could leave a live connection that is owed nothing. */
        client_disconnect(client);
        while (client->first_unsent)
            close_first_unsent(client);
        if (!client->waiting)
            client_free(client);
    } else {
        loop_watch_change(client->clients->daemon->loop, &client->watch, events_wanted(client));
    }
}

static void run_round(struct clients *clients)
{
    struct client *round[ROUND_SIZE];
    size_t size = 0;

    while (clients->first_due && size < ROUND_SIZE)
        round[size++] = take_due(clients);
    for (size_t i = 0; i < size; i++)
        if (round[i]->readable && !has_whole_request(round[i]))
            receive_requests(round[i]);
    for (size_t i = 0; i < size; i++)
        serve_request(round[i]);
    for (size_t i = 0; i < size; i++)
        if (may_send(round[i]))
            send_reply(round[i]);
    for (size_t i = 0; i < size; i++)
        leave_round(round[i]);
}

static void run_rounds(struct loop_task *task)
{
    struct clients *clients = IBWAY_OWNER(task, struct clients, rounds);

    clients->in_round = true;
    for (unsigned i = 0; clients->first_due && i < ROUNDS_PER_TURN; i++)
        run_round(clients);
    clients->in_round = false;
    if (clients->first_due)
        loop_timer_set(clients->daemon->loop, &clients->next_turn, 0);
}

static void on_next_turn(struct loop_timer *timer)
{
    struct clients *clients = IBWAY_OWNER(timer, struct clients, next_turn);

    loop_defer(clients->daemon->loop, &clients->rounds);
}

void rounds_init(struct clients *clients)
{
    clients->rounds.run = run_rounds;
    clients->next_turn.fire = on_next_turn;
}
