/*
 * The ledger, as a redo log. A change that needs two stores is first written down whole, and
 * recovery makes it again. A kill is most likely to land as a system call returns, before its
 * result can be stored; io_uring, recvmmsg and sendmmsg have the kernel store the count for us.
 */
#include "hw/daemon/ledger.h"

#include "hw/daemon/failure.h"
#include "hw/daemon/ring.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* Change the last digit with the meaning of any shared field. */
#define MAGIC UINT64_C(0x6962776179000001)
#define NONE UINT32_MAX

/* A transfer, written so that its count is all that is needed to record it. It is never zero. */
union tag {
    uint64_t word;
    struct {
        uint64_t before : 32; /* the stream's cursor, or the ticket's count of sent bytes */
        uint64_t index : 20;
        uint64_t position : 10; /* in its batch */
        uint64_t receives : 1;
        uint64_t sends : 1;
    };
};

G_STATIC_ASSERT(LEDGER_BATCH <= RING_ENTRIES && LEDGER_TICKETS <= 1 << 20);

/* The file is sparse: only the streams and tickets that have been used take memory. */
struct book {
    struct ring_memory ring;
    uint64_t magic;
    uint32_t streams_used;
    uint32_t tickets_used;
    union tag single; /* the transfer that `message` is making, outside the ring */
    struct mmsghdr message;
    struct ledger_stream streams[LEDGER_STREAMS];
    struct ledger_ticket tickets[LEDGER_TICKETS];
};

struct ledger {
    struct book *book;
    int fd;
    bool inherited;
    uint32_t free_stream;
    uint32_t free_ticket;
    uint32_t open_tickets;
    bool no_heir;
    struct ring *ring; /* NULL if there is none */
};

/* One store, after all that precede it and before all that follow. */
#define COMMIT(field, value) \
    do { \
        atomic_signal_fence(memory_order_seq_cst); \
        __atomic_store_n(&(field), (value), __ATOMIC_RELAXED); \
        atomic_signal_fence(memory_order_seq_cst); \
    } while (0)

static struct book *map_book(int fd)
{
    void *book = mmap(NULL, sizeof(struct book), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (book == MAP_FAILED)
        return NULL;
    madvise(book, sizeof(struct book), MADV_DONTDUMP);
    return book;
}

static bool is_our_version(int fd)
{
    struct stat status;
    uint64_t magic;

    return fstat(fd, &status) == 0 && status.st_size == sizeof(struct book) &&
           pread(fd, &magic, sizeof magic, offsetof(struct book, magic)) == sizeof magic &&
           magic == MAGIC;
}

struct ledger *ledger_new(int fd, GError **error)
{
    bool inherited = fd >= 0 && is_our_version(fd);
    struct book *book = NULL;

    if (!inherited) {
        if (fd >= 0)
            close(fd);
        fd = memfd_create("ibwayd-ledger", MFD_CLOEXEC);
    }
    if (fd < 0 || ftruncate(fd, sizeof *book) < 0 || !(book = map_book(fd))) {
        fail_errno(error, "cannot make the table of requests");
        if (fd >= 0)
            close(fd);
        return NULL;
    }
    book->magic = MAGIC;
    return g_memdup2(&(struct ledger){book, fd, inherited, NONE, NONE}, sizeof(struct ledger));
}

void ledger_free(struct ledger *ledger)
{
    ring_free(ledger->ring);
    munmap(ledger->book, sizeof *ledger->book);
    close(ledger->fd);
    g_free(ledger);
}

int ledger_fd(const struct ledger *ledger)
{
    return ledger->fd;
}

bool ledger_is_inherited(const struct ledger *ledger)
{
    return ledger->inherited;
}

void ledger_expect_no_heir(struct ledger *ledger)
{
    ledger->no_heir = true;
}

bool ledger_start_batching(struct ledger *ledger)
{
    ledger->ring = ring_new(&ledger->book->ring);
    return ledger->ring;
}

/* Doing it twice is harmless. */
static void record_transfer(struct book *book, union tag tag, int32_t count)
{
    uint32_t after = (uint32_t)tag.before + (uint32_t)MAX(count, 0);

    if (tag.receives)
        book->streams[tag.index].cursor = after;
    else if (tag.sends)
        book->tickets[tag.index].sent = after;
}

static void end_single(struct book *book)
{
    record_transfer(book, book->single, (int32_t)book->message.msg_len);
    COMMIT(book->single.word, 0);
}

/* `transfers` is NULL for the batch of a daemon that has died. */
static void end_batch(struct book *book, struct ledger_transfer *transfers)
{
    for (struct ring_result result; ring_peek(&book->ring, &result); ring_drop(&book->ring)) {
        union tag tag = {result.tag};

        record_transfer(book, tag, result.count);
        if (transfers)
            transfers[tag.position].count = result.count;
    }
}

static void end_opening(struct book *book, struct ledger_ticket *ticket)
{
    book->streams[ticket->stream].cursor = ticket->cursor_after;
    COMMIT(ticket->state, TICKET_WAITING);
}

void ledger_recover(struct ledger *ledger, GHashTable *sockets)
{
    struct book *book = ledger->book;

    end_single(book);
    end_batch(book, NULL);
    ledger->open_tickets = book->tickets_used;
    for (uint32_t i = 0; i < book->tickets_used; i++) {
        struct ledger_ticket *ticket = &book->tickets[i];

        if (ticket->state == TICKET_OPENING)
            end_opening(book, ticket);
        if (ticket->state == TICKET_FREE || !g_hash_table_contains(sockets, &ticket->socket) ||
            book->streams[ticket->stream].socket != ticket->socket ||
            (ticket->state == TICKET_ANSWERED && ticket->sent == ticket->size))
            ledger_close_ticket(ledger, ticket);
        ticket->long_reply = NULL;
    }
    for (uint32_t i = 0; i < book->streams_used; i++) {
        struct ledger_stream *stream = &book->streams[i];
        void *key;

        if (g_hash_table_lookup_extended(sockets, &stream->socket, &key, NULL))
            g_hash_table_insert(sockets, key, stream);
        else
            ledger_close_stream(ledger, stream);
    }
}

struct ledger_ticket *ledger_next_ticket(struct ledger *ledger, uint32_t *index)
{
    while (*index < ledger->book->tickets_used) {
        struct ledger_ticket *ticket = &ledger->book->tickets[(*index)++];

        if (ticket->state != TICKET_FREE)
            return ticket;
    }
    return NULL;
}

struct ledger_stream *ledger_open_stream(struct ledger *ledger, uint64_t socket)
{
    struct book *book = ledger->book;
    struct ledger_stream *stream;

    if (ledger->free_stream != NONE) {
        stream = &book->streams[ledger->free_stream];
        ledger->free_stream = stream->next_free;
    } else if (book->streams_used < LEDGER_STREAMS) {
        stream = &book->streams[book->streams_used++];
    } else {
        return NULL;
    }
    stream->cursor = 0;
    COMMIT(stream->socket, socket);
    return stream;
}

void ledger_close_stream(struct ledger *ledger, struct ledger_stream *stream)
{
    COMMIT(stream->socket, 0);
    stream->next_free = ledger->free_stream;
    ledger->free_stream = ledger_stream_index(ledger, stream);
}

uint32_t ledger_stream_index(const struct ledger *ledger, const struct ledger_stream *stream)
{
    return (uint32_t)(stream - ledger->book->streams);
}

static struct iovec make_room(struct ledger_stream *stream)
{
    size_t size;
    const uint8_t *unread = ledger_unread(stream, &size);

    /* From the second half, a part of a request cannot overwrite itself by moving to the first. */
    if (unread > stream->bytes + IBWAY_CLIENT_MAX_REQUEST) {
        memcpy(stream->bytes, unread, size);
        COMMIT(stream->cursor, (uint32_t)size);
    }

    uint32_t end = stream->cursor & UINT16_MAX;

    return (struct iovec){stream->bytes + end, sizeof stream->bytes - end};
}

static union tag prepare(const struct ledger *ledger, const struct ledger_transfer *transfer,
                         struct iovec *bytes)
{
    struct ledger_ticket *ticket = transfer->ticket;

    if (transfer->stream) {
        *bytes = make_room(transfer->stream);
        return (union tag){.before = transfer->stream->cursor,
                           .index = ledger_stream_index(ledger, transfer->stream),
                           .receives = true};
    }
    bytes->iov_base = (ticket->long_reply ? ticket->long_reply : ticket->reply) + ticket->sent;
    bytes->iov_len = ticket->size - ticket->sent;
    return (union tag){
        .before = ticket->sent, .index = ledger_ticket_index(ledger, ticket), .sends = true};
}

static int32_t transfer_plainly(struct book *book, int fd, union tag tag, struct iovec bytes)
{
    ssize_t count = tag.sends ? send(fd, bytes.iov_base, bytes.iov_len, MSG_DONTWAIT | MSG_NOSIGNAL)
                              : recv(fd, bytes.iov_base, bytes.iov_len, MSG_DONTWAIT);

    record_transfer(book, tag, (int32_t)count);
    return count < 0 ? -errno : (int32_t)count;
}

static int32_t transfer_safely(struct book *book, int fd, union tag tag, struct iovec bytes)
{
    book->message.msg_hdr.msg_iov = &bytes;
    book->message.msg_hdr.msg_iovlen = 1;
    book->message.msg_len = 0;
    COMMIT(book->single.word, tag.word);

    int result = tag.sends ? sendmmsg(fd, &book->message, 1, MSG_DONTWAIT | MSG_NOSIGNAL)
                           : recvmmsg(fd, &book->message, 1, MSG_DONTWAIT, NULL);

    end_single(book);
    book->message.msg_hdr.msg_iov = NULL;
    return result < 0 ? -errno : (int32_t)book->message.msg_len;
}

void ledger_transfer(struct ledger *ledger, struct ledger_transfer *transfers, size_t count)
{
    bool together = ledger->ring && count > 1; /* for one, the ring costs more */

    for (size_t i = 0; i < count; i++) {
        struct ledger_transfer *transfer = &transfers[i];
        struct iovec bytes;
        union tag tag = prepare(ledger, transfer, &bytes);

        tag.position = i;
        if (together && tag.sends)
            ring_add_send(ledger->ring, transfer->fd, bytes.iov_base, bytes.iov_len, tag.word);
        else if (together)
            ring_add_receive(ledger->ring, transfer->fd, bytes.iov_base, bytes.iov_len, tag.word);
        else if (ledger->no_heir)
            transfer->count = transfer_plainly(ledger->book, transfer->fd, tag, bytes);
        else
            transfer->count = transfer_safely(ledger->book, transfer->fd, tag, bytes);
    }
    if (together) {
        ring_run(ledger->ring);
        end_batch(ledger->book, transfers);
    }
}

struct ledger_ticket *ledger_open_ticket(struct ledger *ledger, struct ledger_stream *stream,
                                         size_t size, const struct ibway_client_echo *echo)
{
    struct book *book = ledger->book;
    struct ledger_ticket *ticket;
    size_t unread;

    g_assert(ledger->open_tickets < LEDGER_TICKETS);
    ledger->open_tickets++;
    if (ledger->free_ticket != NONE) {
        ticket = &book->tickets[ledger->free_ticket];
        ledger->free_ticket = ticket->next_free;
    } else {
        ticket = &book->tickets[book->tickets_used++];
    }
    ledger_unread(stream, &unread);
    ticket->stream = ledger_stream_index(ledger, stream);
    ticket->socket = stream->socket;
    ticket->cursor_after = size == unread ? 0 : stream->cursor + ((uint32_t)size << 16);
    ticket->sent = 0;
    ticket->echo = *echo;
    ticket->long_reply = NULL;
    COMMIT(ticket->state, TICKET_OPENING);
    end_opening(book, ticket);
    return ticket;
}

void ledger_answer(struct ledger_ticket *ticket, size_t size)
{
    COMMIT(ticket->size, (uint32_t)size);
    COMMIT(ticket->state, TICKET_ANSWERED);
}

void ledger_close_ticket(struct ledger *ledger, struct ledger_ticket *ticket)
{
    COMMIT(ticket->state, TICKET_FREE);
    ticket->next_free = ledger->free_ticket;
    ledger->free_ticket = ledger_ticket_index(ledger, ticket);
    ledger->open_tickets--;
}

uint32_t ledger_free_tickets(const struct ledger *ledger)
{
    return LEDGER_TICKETS - ledger->open_tickets;
}

uint32_t ledger_ticket_index(const struct ledger *ledger, const struct ledger_ticket *ticket)
{
    return (uint32_t)(ticket - ledger->book->tickets);
}

struct ledger_ticket *ledger_ticket(struct ledger *ledger, uint32_t index)
{
    return &ledger->book->tickets[index];
}
