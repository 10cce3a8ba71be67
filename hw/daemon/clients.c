/* Takes on clients, from the listeners and from the daemon before, and lets them go. */
#include "hw/daemon/client.h"
#include "hw/loop/log.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* Kept from clients, for the adapters, the files and ibwayctl. */
#define RESERVED_DESCRIPTORS 256

static struct loop *loop_of(const struct client *client)
{
    return client->clients->daemon->loop;
}

static void hang_up(struct clients *clients, int fd, uint32_t stored_as)
{
    /* systemd's copy would keep the connection open, so closing ours is not enough. */
    shutdown(fd, SHUT_RDWR);
    close(fd);
    if (clients->daemon->arguments->systemd)
        systemd_drop_client(stored_as);
}

void client_disconnect(struct client *client)
{
    if (!client->stream)
        return;
    client->broken = true;
    client->readable = false;
    loop_watch_remove(loop_of(client), &client->watch);
    hang_up(client->clients, client->watch.fd, client->stored_as);
    ledger_close_stream(client->clients->ledger, g_steal_pointer(&client->stream));
    client->user->connections--;
    client->clients->counters.connected--;
    client->clients->counters.abandoned += client->waiting;
}

void client_free(struct client *client)
{
    g_queue_unlink(&client->clients->all, &client->link);
    if (client->stream) {
        client_flush(client);
        loop_watch_remove(loop_of(client), &client->watch);
        close(client->watch.fd);
    }
    for (struct ledger_ticket *ticket = client->first_unsent; ticket; ticket = ticket->next_unsent)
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

    *client = (struct client){
        .watch.ready = client_on_ready, .clients = clients, .user = user, .stream = stream};
    if (!stream || !loop_watch_add(clients->daemon->loop, &client->watch, fd, events)) {
        log_warning("refusing a client of %s: there is no room to watch it", user->name);
        if (stream)
            ledger_close_stream(clients->ledger, stream);
        g_free(client);
        return NULL;
    }
    client->stored_as = ledger_stream_index(clients->ledger, stream);
    g_queue_push_tail_link(&clients->all, &client->link);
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
    else if (!user_may_take(user, user->connections, clients->counters.connected,
                            clients->counters.limit))
        log_warning("refusing a client of %s: the last connections are kept for other users",
                    user->name);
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
    ticket->charged = true;
    client->user->requests++;
    client_owe(client, ticket);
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
    client_make_due(client);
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
        ledger_recover_receive(clients->ledger, sockets[i], old[i].fd);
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
    rounds_init(clients);
    clients->counters.limit = raise_descriptor_limit();
    if (!daemon->arguments->systemd)
        ledger_make_disposable(ledger);
    else if (!ledger_is_inherited(ledger))
        systemd_store_ledger(ledger_fd(ledger));
    resume_all(clients, inheritance->clients);
    return clients;
}

void clients_free(struct clients *clients)
{
    loop_cancel(&clients->rounds);
    loop_timer_set(clients->daemon->loop, &clients->next_turn, IBWAY_NEVER);
    while (clients->all.head)
        client_free(IBWAY_OWNER(g_queue_peek_head_link(&clients->all), struct client, link));
    ledger_free(clients->ledger);
    g_free(clients);
}

const struct client_counters *clients_counters(const struct clients *clients)
{
    return &clients->counters;
}
