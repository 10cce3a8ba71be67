/* ibwayctl's connection to the daemon. */
#ifndef IBWAY_CTL_CHANNEL_H
#define IBWAY_CTL_CHANNEL_H

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

/* Set `run_dir`, and leave the rest zero. The first request connects. */
struct channel {
    const char *run_dir;
    int fd;
    GString *input; /* NULL until it is connected */
    size_t taken;
};

/* Takes the request. */
bool channel_send(struct channel *channel, json_t *request, GError **error);
/* The next reply. NULL with no error if none came in time; -1 waits for ever. */
json_t *channel_receive(struct channel *channel, int timeout_ms, GError **error);
/* The next reply, which is due at once. */
json_t *channel_expect(struct channel *channel, GError **error);
/* Takes the request, and returns its first reply. */
json_t *channel_ask(struct channel *channel, json_t *request, GError **error);
void channel_close(struct channel *channel);

/* Members of a reply. What is absent reads as 0, "" or false. */
long long number_at(const json_t *object, const char *key);
const char *text_at(const json_t *object, const char *key);
bool flag_at(const json_t *object, const char *key);

#endif
