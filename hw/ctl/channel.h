/*
 * ibwayctl's connection to the daemon. Nothing here waits past the channel's time limit, even if
 * the daemon is stopped or stuck.
 */
#ifndef IBWAY_CTL_CHANNEL_H
#define IBWAY_CTL_CHANNEL_H

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

/* Set `run_dir`, `began_us` and `timeout_s`; leave the rest zero. The first request connects. */
struct channel {
    const char *run_dir;
    int64_t began_us;
    double timeout_s;      /* counted from `began_us`; it may be changed at any time */
    const int *descriptor; /* if set, it is passed with each request */
    bool no_daemon;        /* nothing listens on the socket */
    bool timed_out;

    int fd;
    GString *input; /* NULL until it is connected */
    size_t taken;
};

/* Takes the request. */
bool channel_send(struct channel *channel, json_t *request, GError **error);
/* The next reply. NULL with no error if none came within `wait_ms`; -1 waits to the time limit. */
json_t *channel_receive(struct channel *channel, int wait_ms, GError **error);
/* Takes the request, and returns its first reply. It asks again while the daemon says it is busy.
 */
json_t *channel_ask(struct channel *channel, json_t *request, GError **error);
json_t *channel_ask_status(struct channel *channel, GError **error);
void channel_close(struct channel *channel);

/* Members of a reply. What is absent reads as 0, "" or false. */
long long number_at(const json_t *object, const char *key);
const char *text_at(const json_t *object, const char *key);
bool flag_at(const json_t *object, const char *key);

#endif
