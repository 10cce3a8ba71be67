/* What the parts of the backend share. */
#ifndef IBWAY_HW_VERBS_INTERNAL_H
#define IBWAY_HW_VERBS_INTERNAL_H

#include "hw/loop/log.h"
#include "hw/verbs/verbs.h"
#include "hw/verbs/workers.h"

#include <errno.h>
#include <infiniband/verbs.h>

#define VERBS_HOP_LIMIT \
    64 /* where a route gives none, and a hop limit of 0 would lose the packet */

/* The error of a call that failed. Not every provider sets errno. */
static inline int verbs_errno(void)
{
    int error = errno;

    return error ? error : EIO;
}

struct verbs {
    struct loop *loop;
    void (*deliver)(void *context, const struct ibway_event *event);
    void *context;
    bool ethernet_ports;

    GPtrArray *devices;
    GHashTable *unusable; /* the names of devices whose failure has been logged */
    GHashTable *ports;    /* by id */
    GHashTable *queues;   /* by the resolver's handle */
    uint32_t last_port_id;

    GArray *postponed; /* struct ibway_event */
    struct loop_task flush;
    struct loop_timer scan;
    uint64_t reread_at_ns;
    struct workers workers;
    struct verbs_counters counters;
};

/* Counted with g_rc_box: a worker may be using the protection domain when the device goes. */
struct device {
    struct verbs *verbs;
    struct ibv_context *context;
    char name[IBWAY_DEVICE_NAME_SIZE]; /* the kernel's, which after a rename is not libibverbs' */
    struct ibv_pd *pd;                 /* made for the first queue pair */
    struct loop_watch events;
    int max_work_requests;
    uint8_t port_count;
    struct port **ports; /* by number - 1; NULL where the port is not served */
};

struct port {
    struct verbs *verbs;
    struct device *device;
    uint32_t id;
    char name[IBWAY_DEVICE_NAME_SIZE + 16]; /* for the log */

    struct ibway_port_info info;
    GArray *gids;
    GArray *pkeys;
    uint8_t gid_index;   /* of the first of `gids` in the adapter's table */
    uint32_t ifindex;    /* of that GID's interface, on Ethernet */
    uint32_t generation; /* address handles from an earlier one are not used again */

    enum ibway_port_prompt unanswered_prompt; /* of a reading that failed */

    struct sa_channel *sa;
    int sa_error; /* the last errors logged, so that retries do not repeat them */
    int queue_error;
};

/* verbs.c: delivers an event that borrows nothing at the end of the turn. */
void verbs_postpone(struct verbs *verbs, struct ibway_event event);
/* "; " and what to do about an error from opening or setting up a device, or "". */
const char *verbs_advice(int error);
/* A short file from sysfs, without its newline. */
bool verbs_read_line(const char *path, char *line, size_t size);
bool verbs_watch(struct verbs *verbs, struct loop_watch *watch, int fd);

/* device.c */
void devices_scan(struct verbs *verbs);
void devices_reread(struct verbs *verbs);
void devices_close(struct verbs *verbs);
void device_release(struct device *device);

/* port.c: reads a port, and adds, updates or removes it. */
void port_read(struct device *device, uint8_t number, enum ibway_port_prompt prompt);
void port_retire(struct port *port);

/* queue.c */
struct queue;
void queue_open(struct port *port, const struct ibway_action *action);
void queue_attach(struct queue *queue, const struct ibway_gid *mgid, uint16_t mlid);
void queue_send(struct queue *queue, const struct ibway_action *action);
void queue_fail(struct queue *queue, const char *what, const char *why);
void queue_close(struct queue *queue);
void queues_close(struct port *port);

/* sa.c */
void sa_channel_send(struct port *port, const struct ibway_action *action);
void sa_channel_close(struct port *port);

#endif
