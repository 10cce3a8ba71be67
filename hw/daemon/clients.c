/* Reads requests from clients and writes their replies. A cache hit is one receive and one send. */
#include "hw/daemon/client.h"

#include "hw/loop/log.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* Kept from clients, for the adapters, the files and ibwayctl. */
#define RESERVED_DESCRIPTORS 256

static struct ledger *ledger_of(const struct client *client)
{
    return client->clients->ledger;
}

static struct loop *loop_of(const struct client *client)
{
    return client->clients->daemon->loop;
}

static void close_ticket(struct client *client, struct ledger_ticket *ticket)
{
    if (ticket->long_reply)
        g_clear_pointer(&ticket->long_reply, g_free);
    ledger_close_ticket(ledger_of(client), ticket);
    client->user->requests--;
}

/* False if some of the reply must wait for room. */
static bool send_ticket(struct client *client, struct ledger_ticket *ticket)
{
    if (!client->broken && ledger_send(ledger_of(client), ticket, client->watch.fd) < 0 &&
        errno != EAGAIN)
        client->broken = true;
    return client->broken || ticket->sent == ticket->size;
}

static void send_unsent(struct client *client)
{
    while (client->unsent.length && send_ticket(client, g_queue_peek_head(&client->unsent))) {
        close_ticket(client, g_queue_pop_head(&client->unsent));
        client->clients->counters.unsent--;
    }
}

void client_reply(struct client *client, struct ledger_ticket *ticket, size_t size)
{
    ledger_answer(ticket, size);
    client->waiting--;
    client->clients->counters.waiting--;
    client->clients->counters.abandoned -= !client->stream;
    if (!client->unsent.length && send_ticket(client, ticket)) {
        close_ticket(client, ticket);
    } else {
        g_queue_push_tail(&client->unsent, ticket);
        client->clients->counters.unsent++;
    }
    if (!(client->watch.events & EPOLLIN) || client->broken || client->unsent.length)
        loop_defer(loop_of(client), &client->attend);
}

static void take_ticket(struct client *client, struct ledger_ticket *ticket)
{
    ticket->owner = client;
    ticket->opened_ns = loop_now(loop_of(client));
    client->waiting++;
    client->user->requests++;
    client->clients->counters.waiting++;
}

/* A client that is ahead of us is simply not read, so it waits and loses nothing. */
static bool may_ask(const struct client *client)
{
    int32_t limit = client->clients->daemon->settings.options.client_request_limit;

    return !client->broken && !client->unsent.length && client->waiting < (uint32_t)limit;
}

static void serve_requests(struct client *client)
{
    while (may_ask(client)) {
        struct ibway_client_request request;
        size_t size;
        const uint8_t *bytes = ledger_unread(client->stream, &size);
        int length = size ? ibway_client_frame(bytes, size) : 0;

        if (length < 0 && !client->ended) {
            log_warning("dropping a client of %s that does not speak ibacm's protocol",
                        client->user->name);
            client->clients->counters.broken_streams++;
            client->ended = true;
        }
        if (length <= 0)
            return;

        enum ibway_status status = ibway_client_decode(&request, bytes, (size_t)length);
        struct ledger_ticket *ticket =
            ledger_open_ticket(ledger_of(client), client->stream, (size_t)length, &request.echo);

        take_ticket(client, ticket);
        request_serve(client, ticket, &request, status);
    }
}

static void hang_up(struct clients *clients, int fd, uint32_t stored_as)
{
    /* systemd's copy would keep the connection open, so closing ours is not enough. */
    shutdown(fd, SHUT_RDWR);
    close(fd);
    if (clients->daemon->arguments->systemd)
        systemd_drop_client(stored_as);
}

static void disconnect(struct client *client)
{
    client->broken = true;
    loop_watch_remove(loop_of(client), &client->watch);
    hang_up(client->clients, client->watch.fd, client->stored_as);
    send_unsent(client);
    ledger_close_stream(ledger_of(client), g_steal_pointer(&client->stream));
    client->user->connections--;
    client->clients->counters.connected--;
    client->clients->counters.abandoned += client->waiting;
}

/* Once a socket is drained, edges are enough, which spares epoll a second look at it each turn. */
static uint32_t input_events(const struct client *client)
{
    return EPOLLIN | EPOLLRDHUP | (client->behind ? 0 : EPOLLET);
}

/* Serves what can be served, and then waits for whatever the client needs next. It may free it. */
static void attend(struct client *client)
{
    serve_requests(client);
    if (client->ended && !client->waiting && !client->unsent.length)
        client->broken = true;

    if (!client->broken) {
        uint32_t input = may_ask(client) && !client->ended ? input_events(client) : 0;

        loop_watch_change(loop_of(client), &client->watch,
                          client->unsent.length ? EPOLLOUT : input);
        return;
    }
    if (client->stream)
        disconnect(client);
    if (!client->waiting)
        g_hash_table_remove(client->clients->all, client);
}

static void on_deferred(struct loop_task *task)
{
    attend(IBWAY_OWNER(task, struct client, attend));
}

static void receive(struct client *client, uint32_t events)
{
    ssize_t count = ledger_receive(ledger_of(client), client->stream, client->watch.fd);

    /* The end of the stream may have come with these bytes, and will make no other edge. */
    client->behind = ledger_is_full(client->stream) || events != EPOLLIN;
    if (count == 0)
        client->ended = true;
    else if (count < 0 && errno != EAGAIN)
        client->broken = true;
}

static void on_ready(struct loop_watch *watch, uint32_t events)
{
    struct client *client = IBWAY_OWNER(watch, struct client, watch);

    if (events & EPOLLIN)
        receive(client, events);
    else if (events & (EPOLLHUP | EPOLLERR))
        client->broken = true;
    else
        send_unsent(client);
    attend(client);
}

static void free_client(void *data)
{
    struct client *client = data;

    loop_cancel(&client->attend);
    if (client->stream) {
        loop_watch_remove(loop_of(client), &client->watch);
        close(client->watch.fd);
    }
    for (struct ledger_ticket *ticket; (ticket = g_queue_pop_head(&client->unsent));)
        g_free(ticket->long_reply);
    g_free(client);
}

static uint64_t inode_of(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 ? status.st_ino : 0;
}

/* Takes the stream, which is closed if this fails. */
static struct client *add_client(struct clients *clients, int fd, struct user *user,
                                 struct ledger_stream *stream, uint32_t events)
{
    struct client *client = g_new(struct client, 1);

    *client = (struct client){.watch.ready = on_ready,
                              .clients = clients,
                              .user = user,
                              .stream = stream,
                              .attend.run = on_deferred};
    if (!stream || !loop_watch_add(clients->daemon->loop, &client->watch, fd, events)) {
        log_warning("refusing a client of %s: there is no room to watch it", user->name);
        if (stream)
            ledger_close_stream(clients->ledger, stream);
        g_free(client);
        return NULL;
    }
    client->stored_as = ledger_stream_index(clients->ledger, stream);
    g_hash_table_add(clients->all, client);
    user->connections++;
    clients->counters.connected++;
    return client;
}

void clients_accept(void *context, int fd)
{
    struct clients *clients = context;
    const struct daemon *daemon = clients->daemon;
    struct user *user = users_identify(daemon->users, fd, loop_now(daemon->loop));
    struct client *client = NULL;

    if (clients->counters.connected >= clients->counters.limit)
        log_warning("refusing a client of %s: the descriptor limit allows only %u clients",
                    user->name, (unsigned)clients->counters.limit);
    else if (user->connections >= (uint32_t)daemon->settings.options.user_connection_limit)
        log_warning("refusing a client of %s: user_connection_limit is reached", user->name);
    else
        client = add_client(clients, fd, user, ledger_open_stream(clients->ledger, inode_of(fd)),
                            EPOLLIN);

    if (!client) {
        clients->counters.refused++;
        close(fd);
        return;
    }
    clients->counters.accepted++;
    if (daemon->arguments->systemd)
        systemd_store_client(fd, client->stored_as);
}

static void resume_ticket(struct client *client, struct ledger_ticket *ticket)
{
    /* A long reply was in the old daemon's own memory, and half of one cannot be made good. */
    bool lost = ticket->state == TICKET_WAITING || ticket->size > sizeof ticket->reply;

    if (lost && ticket->sent > 0)
        client->broken = true;
    else if (lost)
        ledger_answer(
            ticket, ibway_client_encode_failure(&ticket->echo, IBWAY_NOT_CONNECTED, ticket->reply));
    if (ticket->sent > 0)
        g_queue_push_head(&client->unsent, ticket);
    else
        g_queue_push_tail(&client->unsent, ticket);
    client->user->requests++;
    client->clients->counters.unsent++;
}

static struct client *resume_client(struct clients *clients, const struct inherited_client *old,
                                    uint64_t socket, struct ledger_stream *stream)
{
    const struct daemon *daemon = clients->daemon;
    struct user *user = users_identify(daemon->users, old->fd, loop_now(daemon->loop));
    /* It is not read until the requests in its stream have been served. */
    struct client *client = add_client(
        clients, old->fd, user, stream ? stream : ledger_open_stream(clients->ledger, socket), 0);

    if (!client) {
        shutdown(old->fd, SHUT_RDWR);
        close(old->fd);
        return NULL;
    }
    clients->counters.inherited++;
    loop_defer(daemon->loop, &client->attend);
    return client;
}

/* After a change of ledger, stored clients have other streams' numbers, which must be freed. */
static void store_again(const GArray *inherited, struct client **resumed)
{
    for (unsigned i = 0; i < inherited->len; i++) {
        uint32_t number = g_array_index(inherited, struct inherited_client, i).number;

        if (!resumed[i] || resumed[i]->stored_as != number)
            systemd_drop_client(number);
    }
    for (unsigned i = 0; i < inherited->len; i++) {
        uint32_t number = g_array_index(inherited, struct inherited_client, i).number;

        if (resumed[i] && resumed[i]->stored_as != number)
            systemd_store_client(resumed[i]->watch.fd, resumed[i]->stored_as);
    }
}

static void resume_all(struct clients *clients, const GArray *inherited)
{
    const struct inherited_client *old = (const void *)inherited->data;
    g_autofree uint64_t *sockets = g_new(uint64_t, inherited->len);
    struct client **resumed = g_new(struct client *, inherited->len);
    g_autoptr(GHashTable) by_socket = g_hash_table_new(g_int64_hash, g_int64_equal);
    struct ledger_ticket *ticket;

    for (unsigned i = 0; i < inherited->len; i++) {
        sockets[i] = inode_of(old[i].fd);
        g_hash_table_insert(by_socket, &sockets[i], NULL);
    }
    ledger_recover(clients->ledger, by_socket);
    for (unsigned i = 0; i < inherited->len; i++) {
        resumed[i] = resume_client(clients, &old[i], sockets[i],
                                   g_hash_table_lookup(by_socket, &sockets[i]));
        g_hash_table_insert(by_socket, &sockets[i], resumed[i]);
    }
    for (uint32_t index = 0; (ticket = ledger_next_ticket(clients->ledger, &index));) {
        struct client *client = g_hash_table_lookup(by_socket, &ticket->socket);

        if (client)
            resume_ticket(client, ticket);
        else
            ledger_close_ticket(clients->ledger, ticket);
    }
    store_again(inherited, resumed);
    g_free(resumed);
    if (inherited->len > 0)
        log_notice("carrying on with %u clients of the daemon before, owed %u replies",
                   (unsigned)clients->counters.inherited, (unsigned)clients->counters.unsent);
}

static uint64_t raise_descriptor_limit(void)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = MAX(limit.rlim_cur, MIN(limit.rlim_max, 2 * (rlim_t)LEDGER_STREAMS));
    setrlimit(RLIMIT_NOFILE, &limit);
    getrlimit(RLIMIT_NOFILE, &limit);
    return MIN(limit.rlim_cur - MIN(RESERVED_DESCRIPTORS, limit.rlim_cur / 2), LEDGER_STREAMS);
}

struct clients *clients_new(struct daemon *daemon, const struct inheritance *inheritance,
                            GError **error)
{
    struct ledger *ledger = ledger_new(inheritance->ledger_fd, error);

    if (!ledger)
        return NULL;

    struct clients *clients = g_new0(struct clients, 1);

    clients->daemon = daemon;
    clients->ledger = ledger;
    clients->all = g_hash_table_new_full(NULL, NULL, free_client, NULL);
    clients->counters.limit = raise_descriptor_limit();
    if (!daemon->arguments->systemd)
        ledger_expect_no_heir(ledger);
    else if (!ledger_is_inherited(ledger))
        systemd_store_ledger(ledger_fd(ledger));
    resume_all(clients, inheritance->clients);
    return clients;
}

void clients_free(struct clients *clients)
{
    g_hash_table_unref(clients->all);
    ledger_free(clients->ledger);
    g_free(clients);
}

const struct client_counters *clients_counters(const struct clients *clients)
{
    return &clients->counters;
}
