/*
 * The ledger, as a redo log. A change that needs two stores is first written down whole, and
 * recovery makes it again. A kill is most likely to land as a system call returns, before its
 * result can be stored; so the kernel must keep the count for us. sendmmsg and recvmmsg store it in
 * the ledger. A plain recv is cheaper, and will do on a socket that has SO_PEEK_OFF: each byte that
 * is read lowers that offset, which the next daemon can ask for.
 */
#include "hw/daemon/ledger.h"

#include "hw/daemon/failure.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* Change the last digit with the meaning of any shared field. */
#define MAGIC UINT64_C(0x6962776179000001)
#define NONE UINT32_MAX
#define FULL_COUNTDOWN INT32_MAX

/* A transfer, written so that its count is all that is needed to record it. It is never zero. */
union tag {
    uint64_t word;
    struct {
        uint64_t before : 32; /* the stream's cursor, or the ticket's count of sent bytes */
        uint64_t index : 20;
        uint64_t : 9;
        uint64_t counted : 1; /* by the socket's peek offset, which was `message.msg_len` */
        uint64_t receives : 1;
        uint64_t sends : 1;
    };
};

G_STATIC_ASSERT(LEDGER_TICKETS <= 1 << 20);

/*
 * ibwayd 0.1.0 made its transfers through an io_uring that lay here. If it was killed, the ring's
 * completion queue holds the counts of its last batch. Nothing else uses this room.
 */
struct batch_of_0_1 {
    uint8_t queues[2 * 65536];
    uint32_t head_at; /* offsets into `queues` */
    uint32_t tail_at;
    uint32_t results_at;
};

#define OLD_RESULTS 128

struct old_result {
    union tag tag;
    int32_t count;
    uint32_t flags;
};

/* The file is sparse: only the streams and tickets that have been used take memory. */
struct book {
    struct batch_of_0_1 old_batch;
    uint64_t magic;
    uint32_t streams_used;
    uint32_t tickets_used;
    union tag transfer; /* the transfer that `message` is making */
    struct mmsghdr message;
    struct ledger_stream streams[LEDGER_STREAMS];
    struct ledger_ticket tickets[LEDGER_TICKETS];
};

/* An upgrade inherits this layout, so a change to it needs a new MAGIC and a way to read the old.
 */
G_STATIC_ASSERT(sizeof(void *) != 8 || sizeof(struct book) == 280100968);

struct ledger {
    struct book *book;
    int fd;
    bool inherited;
    uint32_t free_stream;
    uint32_t free_ticket;
    uint32_t open_tickets;
    bool disposable;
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

void ledger_make_disposable(struct ledger *ledger)
{
    ledger->disposable = true;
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

static void end_transfer(struct book *book)
{
    record_transfer(book, book->transfer,
                    book->transfer.counted ? 0 : (int32_t)book->message.msg_len);
    COMMIT(book->transfer.word, 0);
}

static void end_old_batch(struct book *book)
{
    struct batch_of_0_1 *old = &book->old_batch;
    uint32_t *head = (void *)(old->queues + old->head_at);
    const uint32_t *tail = (void *)(old->queues + old->tail_at);
    const struct old_result *results = (void *)(old->queues + old->results_at);

    while (*head != *tail) {
        record_transfer(book, results[*head % OLD_RESULTS].tag, results[*head % OLD_RESULTS].count);
        COMMIT(*head, *head + 1);
    }
}

static void end_opening(struct book *book, struct ledger_ticket *ticket)
{
    book->streams[ticket->stream].cursor = ticket->cursor_after;
    COMMIT(ticket->state, TICKET_WAITING);
}

void ledger_recover_receive(struct ledger *ledger, uint64_t socket, int fd)
{
    struct book *book = ledger->book;
    socklen_t size = sizeof(int);
    int offset;

    if (book->transfer.counted && book->streams[book->transfer.index].socket == socket &&
        getsockopt(fd, SOL_SOCKET, SO_PEEK_OFF, &offset, &size) == 0) {
        record_transfer(book, book->transfer, (int32_t)book->message.msg_len - offset);
        COMMIT(book->transfer.word, 0);
    }
}

void ledger_recover(struct ledger *ledger, GHashTable *sockets)
{
    struct book *book = ledger->book;

    end_transfer(book);
    end_old_batch(book);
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

        stream->countdown = 0;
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
    stream->countdown = 0;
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

static int32_t transfer(struct ledger *ledger, int fd, union tag tag, struct iovec bytes)
{
    const int flags = tag.sends ? MSG_DONTWAIT | MSG_NOSIGNAL : MSG_DONTWAIT;
    struct book *book = ledger->book;

    if (ledger->disposable) {
        ssize_t count = tag.sends ? send(fd, bytes.iov_base, bytes.iov_len, flags)
                                  : recv(fd, bytes.iov_base, bytes.iov_len, flags);

        record_transfer(book, tag, (int32_t)count);
        return count < 0 ? -errno : (int32_t)count;
    }
    book->message.msg_hdr.msg_iov = &bytes;
    book->message.msg_hdr.msg_iovlen = 1;
    book->message.msg_len = 0;
    COMMIT(book->transfer.word, tag.word);

    int result = tag.sends ? sendmmsg(fd, &book->message, 1, flags)
                           : recvmmsg(fd, &book->message, 1, flags, NULL);

    end_transfer(book);
    book->message.msg_hdr.msg_iov = NULL;
    return result < 0 ? -errno : (int32_t)book->message.msg_len;
}

/* False on a socket that has no peek offset, as TCP before Linux 6.9. */
static bool wind_up(struct ledger_stream *stream, int fd)
{
    if (setsockopt(fd, SOL_SOCKET, SO_PEEK_OFF, &(int){FULL_COUNTDOWN}, sizeof(int)) < 0)
        return false;
    stream->countdown = FULL_COUNTDOWN;
    return true;
}

int32_t ledger_receive(struct ledger *ledger, struct ledger_stream *stream, int fd)
{
    struct iovec room = make_room(stream);
    union tag tag = {
        .before = stream->cursor, .index = ledger_stream_index(ledger, stream), .receives = true};
    struct book *book = ledger->book;

    if (ledger->disposable || (stream->countdown < sizeof stream->bytes && !wind_up(stream, fd)))
        return transfer(ledger, fd, tag, room);
    tag.counted = true;
    book->message.msg_len = stream->countdown;
    COMMIT(book->transfer.word, tag.word);

    int32_t count = (int32_t)recv(fd, room.iov_base, room.iov_len, MSG_DONTWAIT);

    record_transfer(book, tag, count);
    COMMIT(book->transfer.word, 0);
    stream->countdown -= (uint32_t)MAX(count, 0);
    return count < 0 ? -errno : count;
}

int32_t ledger_send(struct ledger *ledger, struct ledger_ticket *ticket, int fd)
{
    uint8_t *reply = ticket->long_reply ? ticket->long_reply : ticket->reply;
    union tag tag = {
        .before = ticket->sent, .index = ledger_ticket_index(ledger, ticket), .sends = true};

    return transfer(ledger, fd, tag,
                    (struct iovec){reply + ticket->sent, ticket->size - ticket->sent});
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
