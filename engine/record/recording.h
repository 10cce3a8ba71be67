/*
 * Recordings, and the saved cache, as bytes. docs/recordings.md has the layout.
 *
 * Both are a header and then entries. A recording has what one resolver was given and gave back
 * since it was made, in the order in which that happened. A saved cache has only events.
 */
#ifndef IBWAY_RECORD_RECORDING_H
#define IBWAY_RECORD_RECORDING_H

#include <glib.h>
#include <ibway/resolver.h>

IBWAY_BEGIN_DECLS

#define IBWAY_RECORDING_VERSION 1

enum ibway_recording_kind { IBWAY_RECORDING_OF_A_RUN, IBWAY_RECORDING_OF_A_CACHE };

struct ibway_recording_header {
    char release[32]; /* of the program that wrote it */
    char host[IBWAY_ADDR_TEXT_SIZE];
    char boot_id[40];
    uint64_t unix_time; /* in seconds */
    uint64_t began_ns;  /* the same moment on the resolver's clock */
    uint64_t seed;
    struct ibway_resolver_options options;
};

/* Appends to `bytes`, which its owner may replace between calls. */
struct ibway_recorder {
    GByteArray *bytes;
    uint64_t now_ns;
};

void ibway_record_header(struct ibway_recorder *recorder, enum ibway_recording_kind kind,
                         const struct ibway_recording_header *header);
/* Before the step, so that an event which crashes the resolver is there. */
void ibway_record_event(struct ibway_recorder *recorder, uint64_t now_ns,
                        const struct ibway_event *event);
/* As each is taken. */
void ibway_record_action(struct ibway_recorder *recorder, const struct ibway_action *action);
/* When there is none left to take. */
void ibway_record_idle(struct ibway_recorder *recorder, uint64_t deadline_ns);
void ibway_record_end(struct ibway_recorder *recorder);

/* The values up to END are those in the file. */
enum ibway_recorded_kind {
    IBWAY_RECORDED_EVENT = 1,
    IBWAY_RECORDED_ACTION,
    IBWAY_RECORDED_IDLE,
    IBWAY_RECORDED_END,
    IBWAY_RECORDED_CUT_OFF,
    IBWAY_RECORDED_DAMAGED,
};

/* One entry. Its pointers hold until the next is read. */
struct ibway_recorded {
    enum ibway_recorded_kind kind;
    size_t offset; /* in the file */
    uint64_t now_ns;
    uint64_t deadline_ns;
    struct ibway_event event;
    struct ibway_action action;
};

struct ibway_recording {
    struct ibway_recording_header header;
    const uint8_t *bytes; /* the rest is private */
    size_t size, at;
    uint64_t now_ns;
    GPtrArray *storage;
};

/* Borrows the bytes. Returns NULL, or a phrase that says why not. Close it either way. */
const char *ibway_recording_open(struct ibway_recording *recording, enum ibway_recording_kind kind,
                                 const uint8_t *bytes, size_t size);
/* False once the entry is END, CUT_OFF or DAMAGED. Any event that it gives is safe to step with. */
bool ibway_recording_next(struct ibway_recording *recording, struct ibway_recorded *entry);
void ibway_recording_close(struct ibway_recording *recording);

/* Each appends one line's worth of printable ASCII. `with_bytes` adds datagrams in hexadecimal. */
void ibway_describe_event(GString *text, const struct ibway_event *event, bool with_bytes);
void ibway_describe_action(GString *text, const struct ibway_action *action, bool with_bytes);

IBWAY_END_DECLS

#endif
