/*
 * What the daemon has read from its clients and still owes them, in memory that outlives it.
 *
 * librdmacm waits for ever for a lost reply, and takes a repeated one for the answer to its next
 * question. So the ledger is right at every instruction, and the next daemon, however this one
 * ended, sends each reply exactly once.
 */
#ifndef IBWAY_DAEMON_LEDGER_H
#define IBWAY_DAEMON_LEDGER_H

#include "engine/wire/client.h"

#include <glib.h>
#include <sys/types.h>

#define LEDGER_STREAMS 65536U
#define LEDGER_TICKETS 524288U

/* The bytes read from one connection that have not yet become tickets. */
struct ledger_stream {
    uint64_t socket; /* its inode; 0 if the stream is free */
    uint32_t cursor; /* both ends of those bytes, so that one store moves both */
    union {
        uint32_t next_free;
        uint32_t countdown; /* while it is open: its socket's peek offset, or 0 if not set */
    };
    uint8_t bytes[2 * IBWAY_CLIENT_MAX_REQUEST];
};

enum ledger_state { TICKET_FREE, TICKET_OPENING, TICKET_WAITING, TICKET_ANSWERED };

/* One request, from when it is framed until the last byte of its reply is sent. */
struct ledger_ticket {
    uint32_t state; /* enum ledger_state */
    uint32_t stream;
    uint64_t socket;
    uint32_t cursor_after;
    uint32_t size;
    uint32_t sent;
    uint32_t next_free;
    struct ibway_client_echo echo;
    uint8_t reply[IBWAY_CLIENT_SHORT_REPLY];

    /* These are the caller's, and mean nothing to the next daemon. */
    void *owner;
    struct ledger_ticket *next_unsent;
    uint8_t *long_reply; /* sent in place of `reply` */
    uint64_t opened_ns;
    struct ibway_addr target;
    bool charged; /* to its user */
};

struct ledger;

/* Takes over an earlier daemon's ledger, or starts afresh if `fd` is -1 or of another version. */
struct ledger *ledger_new(int fd, GError **error);
void ledger_free(struct ledger *ledger);
int ledger_fd(const struct ledger *ledger);
bool ledger_is_inherited(const struct ledger *ledger);
/* Where nothing keeps the ledger for a next daemon, cheaper system calls will do. */
void ledger_make_disposable(struct ledger *ledger);

/* Recovery begins with this, for each inherited connection. */
void ledger_recover_receive(struct ledger *ledger, uint64_t socket, int fd);
/*
 * Then this frees the streams and tickets of every socket that is not a key of `sockets`, and sets
 * each key's value to its stream, if it has one. Then walk the tickets that are left, from index 0.
 */
void ledger_recover(struct ledger *ledger, GHashTable *sockets);
struct ledger_ticket *ledger_next_ticket(struct ledger *ledger, uint32_t *index);

/* Receives into a stream that holds no whole request. Returns the count, or a negated errno. */
int32_t ledger_receive(struct ledger *ledger, struct ledger_stream *stream, int fd);
/* Sends the rest of an answered ticket's reply, and returns the same. Neither waits. */
int32_t ledger_send(struct ledger *ledger, struct ledger_ticket *ticket, int fd);

/* NULL if all are in use. */
struct ledger_stream *ledger_open_stream(struct ledger *ledger, uint64_t socket);
void ledger_close_stream(struct ledger *ledger, struct ledger_stream *stream);
uint32_t ledger_stream_index(const struct ledger *ledger, const struct ledger_stream *stream);

static inline const uint8_t *ledger_unread(const struct ledger_stream *stream, size_t *size)
{
    uint32_t start = stream->cursor >> 16;

    *size = (stream->cursor & UINT16_MAX) - start;
    return stream->bytes + start;
}

static inline bool ledger_is_full(const struct ledger_stream *stream)
{
    return (stream->cursor & UINT16_MAX) == sizeof stream->bytes;
}

/* Turns the stream's first `size` bytes into a waiting ticket. One must be free. */
struct ledger_ticket *ledger_open_ticket(struct ledger *ledger, struct ledger_stream *stream,
                                         size_t size, const struct ibway_client_echo *echo);
/* Call it once the reply is written. */
void ledger_answer(struct ledger_ticket *ticket, size_t size);
void ledger_close_ticket(struct ledger *ledger, struct ledger_ticket *ticket);

uint32_t ledger_free_tickets(const struct ledger *ledger);
uint32_t ledger_ticket_index(const struct ledger *ledger, const struct ledger_ticket *ticket);
struct ledger_ticket *ledger_ticket(struct ledger *ledger, uint32_t index);

#endif
