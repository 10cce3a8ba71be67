/*
 * Single-steps a server that uses the daemon's ledger. After every instruction it recovers a copy,
 * as the next daemon would, and checks that each request is in exactly one place: unread, owed or
 * answered. Prints the number of instructions.
 *
 * With an argument, it takes over a ledger as ibwayd 0.1.0 left it when killed in mid-batch.
 */
#include "hw/daemon/ledger.h"

#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* More than a stream holds, so that one is cut in two and moved. */
#define REQUESTS 9
#define CONNECTIONS 2

enum { CLIENT, SERVER };

struct connection {
    uint64_t socket;
    int ends[2];
    struct ledger_stream *stream;
    uint8_t sent[REQUESTS * IBWAY_CLIENT_MAX_REQUEST];
    size_t sent_size;
};

static void answer(struct ledger *ledger, struct ledger_ticket *ticket, int fd)
{
    ledger_answer(ticket, ibway_client_encode_failure(&ticket->echo, IBWAY_NO_DATA, ticket->reply));
    ledger_send(ledger, ticket, fd);
    ledger_close_ticket(ledger, ticket);
}

static struct ledger_ticket *take_request(struct ledger *ledger, struct ledger_stream *stream)
{
    struct ibway_client_request request;
    size_t size;
    const uint8_t *bytes = ledger_unread(stream, &size);
    int length = ibway_client_frame(bytes, size);

    if (length == 0)
        return NULL;
    ibway_client_decode(&request, bytes, (size_t)length);
    return ledger_open_ticket(ledger, stream, (size_t)length, &request.echo);
}

/* The first request waits until the end, as a slow lookup does. */
static void serve(struct ledger *ledger, const struct connection *connection)
{
    struct ledger_ticket *first = NULL;
    int fd = connection->ends[SERVER];

    for (int taken = 0; taken < REQUESTS;) {
        struct ledger_ticket *ticket = take_request(ledger, connection->stream);

        if (!ticket)
            ledger_receive(ledger, connection->stream, fd);
        else if (taken++)
            answer(ledger, ticket, fd);
        else
            first = ticket;
    }
    answer(ledger, first, fd);
}

static int copy_sparse_file(int from)
{
    int to = memfd_create("copy", 0);

    g_assert(ftruncate(to, lseek(from, 0, SEEK_END)) == 0);
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0;) {
        char page[4096];
        ssize_t size = pread(from, page, sizeof page, at);

        g_assert(size > 0 && pwrite(to, page, (size_t)size, at) == size);
        at += size;
    }
    return to;
}

static void count_transaction(int *seen, const uint8_t *transaction)
{
    uint64_t number;

    memcpy(&number, transaction, sizeof number);
    g_assert(number < REQUESTS);
    seen[number]++;
}

static void count_messages(int *seen, const uint8_t *bytes, size_t size)
{
    for (size_t at = 0; at < size;) {
        int length = ibway_client_frame(bytes + at, size - at);

        g_assert(length > 0);
        count_transaction(seen, bytes + at + 8);
        at += (size_t)length;
    }
}

static void check_connection(struct ledger *next, const struct connection *connection,
                             const struct ledger_stream *stream)
{
    struct ledger_ticket *ticket;
    int seen[REQUESTS] = {0};
    size_t size;
    const uint8_t *unread = ledger_unread(stream, &size);
    uint8_t bytes[2 * sizeof connection->sent];
    ssize_t replied = recv(connection->ends[CLIENT], bytes, sizeof bytes, MSG_PEEK | MSG_DONTWAIT);
    int queued;

    count_messages(seen, bytes, (size_t)MAX(replied, 0));
    /* Peeking at the server's end would move its peek offset, but it holds the last bytes sent. */
    g_assert(ioctl(connection->ends[SERVER], FIONREAD, &queued) == 0);
    memcpy(bytes, unread, size);
    memcpy(bytes + size, connection->sent + connection->sent_size - queued, (size_t)queued);
    count_messages(seen, bytes, size + (size_t)queued);
    for (uint32_t index = 0; (ticket = ledger_next_ticket(next, &index));) {
        g_assert(ticket->sent == 0);
        if (ticket->socket == connection->socket)
            count_transaction(seen, ticket->state == TICKET_WAITING ? ticket->echo.transaction
                                                                    : ticket->reply + 8);
    }
    for (int i = 0; i < REQUESTS; i++)
        g_assert_cmpint(seen[i], ==, 1);
}

static void check_recovery(const struct ledger *running, struct connection *connections)
{
    struct ledger *next = ledger_new(copy_sparse_file(ledger_fd(running)), NULL);
    g_autoptr(GHashTable) sockets = g_hash_table_new(g_int64_hash, g_int64_equal);

    for (int i = 0; i < CONNECTIONS; i++) {
        g_hash_table_insert(sockets, &connections[i].socket, NULL);
        ledger_recover_receive(next, connections[i].socket, connections[i].ends[SERVER]);
    }
    ledger_recover(next, sockets);
    for (int i = 0; i < CONNECTIONS; i++)
        check_connection(next, &connections[i],
                         g_hash_table_lookup(sockets, &connections[i].socket));
    ledger_free(next);
}

static void send_requests(struct connection *connection)
{
    struct ibway_lookup lookup = {0};

    ibway_addr_parse(&lookup.source, "10.0.0.1");
    ibway_addr_parse(&lookup.target, "10.0.0.2");
    for (uint64_t i = 0; i < REQUESTS; i++)
        connection->sent_size +=
            ibway_client_encode_lookup(&lookup, i, connection->sent + connection->sent_size);
    g_assert(send(connection->ends[CLIENT], connection->sent, connection->sent_size, 0) > 0);
}

static void put(int fd, off_t offset, uint64_t value, size_t size)
{
    uint32_t narrow = (uint32_t)value;

    g_assert(pwrite(fd, size == 4 ? (void *)&narrow : (void *)&value, size, offset) ==
             (ssize_t)size);
}

/* The offsets are those of the released program on x86-64, and owe nothing to today's headers. */
static int check_upgrade(void)
{
    enum { RING = 131072, MAGIC = 131088, USED = 131096, STREAMS = 131176, TICKETS = 78774376 };
    enum { HEAD = 8, TAIL = 12, RESULTS = 64, STATE_ANSWERED = 3 };
    g_autoptr(GHashTable) sockets = g_hash_table_new(g_int64_hash, g_int64_equal);
    int fd = memfd_create("released", 0);
    uint64_t socket = 77;
    uint32_t index = 0;
    size_t unread;

    g_assert(ftruncate(fd, 280100968) == 0);
    put(fd, MAGIC, 0x6962776179000001, 8);
    put(fd, USED, 1, 4);
    put(fd, USED + 4, 1, 4);
    put(fd, STREAMS, socket, 8);
    put(fd, TICKETS, STATE_ANSWERED, 4);
    put(fd, TICKETS + 8, socket, 8);
    put(fd, TICKETS + 20, 88, 4);
    /* The last slot of the completion queue has a receive of 50 bytes, and the first a send of 30.
     */
    put(fd, RING, HEAD, 4);
    put(fd, RING + 4, TAIL, 4);
    put(fd, RING + 8, RESULTS, 4);
    put(fd, HEAD, 255, 4);
    put(fd, TAIL, 257, 4);
    put(fd, RESULTS + 127 * 16, UINT64_C(1) << 62, 8);
    put(fd, RESULTS + 127 * 16 + 8, 50, 4);
    put(fd, RESULTS, UINT64_C(1) << 63 | UINT64_C(1) << 52, 8);
    put(fd, RESULTS + 8, 30, 4);

    struct ledger *ledger = ledger_new(fd, NULL);

    g_assert(ledger_is_inherited(ledger));
    g_hash_table_insert(sockets, &socket, NULL);
    ledger_recover(ledger, sockets);
    ledger_unread(g_hash_table_lookup(sockets, &socket), &unread);
    g_assert_cmpuint(unread, ==, 50);
    g_assert_cmpuint(ledger_next_ticket(ledger, &index)->sent, ==, 30);
    ledger_free(ledger);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv G_GNUC_UNUSED)
{
    if (argc > 1)
        return check_upgrade();

    struct ledger *ledger = ledger_new(-1, NULL);
    struct connection connections[CONNECTIONS] = {0};
    int status = -1, steps = 0;

    for (int i = 0; i < CONNECTIONS; i++) {
        connections[i].socket = 1 + (uint64_t)i;
        connections[i].stream = ledger_open_stream(ledger, connections[i].socket);
        g_assert(socketpair(AF_UNIX, SOCK_STREAM, 0, connections[i].ends) == 0);
        send_requests(&connections[i]);
    }

    pid_t server = fork();

    if (server == 0) {
        g_assert(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0);
        raise(SIGSTOP);
        for (int i = 0; i < CONNECTIONS; i++)
            serve(ledger, &connections[i]);
        _exit(0);
    }
    for (; waitpid(server, &status, 0) == server && WIFSTOPPED(status); steps++) {
        g_assert(WSTOPSIG(status) == (steps ? SIGTRAP : SIGSTOP));
        check_recovery(ledger, connections);
        g_assert(ptrace(PTRACE_SINGLESTEP, server, NULL, NULL) == 0);
    }
    ledger_free(ledger);
    printf("%d\n", steps);
    return status == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
