/* The fabric's socket. Its connections never block the server. */
#ifndef SIM_LIVE_CONNECTIONS_H
#define SIM_LIVE_CONNECTIONS_H

#include "sim/live/live.h"

#define LIVE_MAX_PAYLOAD 65536

struct connection {
    struct live *live;
    struct live_host *host; /* these two are NULL until a program has greeted */
    struct process *process;
    struct watch watch;
    struct ucred peer;
    GByteArray *in;
    GByteArray *out;
    int out_fd; /* goes with the next byte that is sent; or -1 */
    bool blocked;
    GList all;
    GList unflushed; /* its data is NULL unless it is queued */
};

/* `payload` is aligned, has at least its form's size, and is followed by a NUL. */
typedef void handler(struct connection *from, const struct live_message *message,
                     const void *payload);

enum request_sender { FROM_ANYONE, FROM_PROGRAM, FROM_OWNER };

struct request_form {
    handler *handle;
    enum request_sender sender;
    uint32_t min_size;
};

struct connection_calls {
    struct request_form forms[LIVE_TYPES];
    void (*closing)(struct connection *connection);
};

bool connections_listen(struct live *live, const struct connection_calls *calls, GError **error);
/* Sends the replies that have been made since the last call. */
void connections_flush(struct live *live);
void connections_end(struct live *live);

/* Takes over `fd`, which may be -1. */
void connection_reply(struct connection *to, int error, const void *payload, size_t size, int fd);
void connection_reply_text(struct connection *to, int status, const char *text);

#endif
