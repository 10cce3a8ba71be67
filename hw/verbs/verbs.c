/* The backend's entry points: it hands each action to the part that performs it. */
#include "hw/verbs/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <infiniband/umad.h>

/* Verbs has no event for a new device, and Soft-RoCE none for one that is deleted. */
#define SCAN_INTERVAL_NS (2 * IBWAY_SECOND)
/* Some changes raise no event either, such as a new MTU or subnet timeout. */
#define REREAD_INTERVAL_NS (30 * IBWAY_SECOND)

void verbs_postpone(struct verbs *verbs, struct ibway_event event)
{
    g_array_append_val(verbs->postponed, event);
    loop_defer(verbs->loop, &verbs->flush);
}

static void flush(struct loop_task *task)
{
    struct verbs *verbs = IBWAY_OWNER(task, struct verbs, flush);

    for (unsigned i = 0; i < verbs->postponed->len; i++) {
        /* A copy, as delivering it can make the array grow. */
        struct ibway_event event = g_array_index(verbs->postponed, struct ibway_event, i);

        verbs->deliver(verbs->context, &event);
    }
    g_array_set_size(verbs->postponed, 0);
}

const char *verbs_advice(int error)
{
    switch (error) {
    case EPERM:
    case EACCES:
        return "; run as root, or with access to /dev/infiniband";
    case ENOMEM:
        return "; check the limit on locked memory (ulimit -l)";
    default:
        return "";
    }
}

bool verbs_read_line(const char *path, char *line, size_t size)
{
    g_autofree char *text = NULL;

    if (!g_file_get_contents(path, &text, NULL, NULL))
        return false;
    g_strlcpy(line, g_strchomp(text), size);
    return true;
}

bool verbs_watch(struct verbs *verbs, struct loop_watch *watch, int fd)
{
    return fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) == 0 &&
           loop_watch_add(verbs->loop, watch, fd, EPOLLIN);
}

static void scan(struct loop_timer *timer)
{
    struct verbs *verbs = IBWAY_OWNER(timer, struct verbs, scan);

    if (loop_now(verbs->loop) >= verbs->reread_at_ns) {
        verbs->reread_at_ns = loop_now(verbs->loop) + REREAD_INTERVAL_NS;
        devices_reread(verbs);
    }
    devices_scan(verbs);
    loop_timer_set(verbs->loop, timer, loop_now(verbs->loop) + SCAN_INTERVAL_NS);
}

struct verbs *verbs_new(struct loop *loop,
                        void (*deliver)(void *context, const struct ibway_event *event),
                        void *context)
{
    struct verbs *verbs = g_new(struct verbs, 1);

    *verbs = (struct verbs){
        .loop = loop,
        .deliver = deliver,
        .context = context,
        .devices = g_ptr_array_new(),
        .unusable = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .ports = g_hash_table_new(NULL, NULL),
        .queues = g_hash_table_new(NULL, NULL),
        .postponed = g_array_new(FALSE, FALSE, sizeof(struct ibway_event)),
        .flush.run = flush,
        .scan.fire = scan,
        .workers.loop = loop,
    };
    umad_init();
    return verbs;
}

static void deliver_nothing(void *context G_GNUC_UNUSED,
                            const struct ibway_event *event G_GNUC_UNUSED)
{
}

void verbs_free(struct verbs *verbs)
{
    if (!verbs)
        return;
    verbs->deliver = deliver_nothing;
    devices_close(verbs);
    workers_stop(&verbs->workers);
    loop_cancel(&verbs->flush);
    loop_timer_set(verbs->loop, &verbs->scan, IBWAY_NEVER);
    g_ptr_array_unref(verbs->devices);
    g_hash_table_unref(verbs->unusable);
    g_hash_table_unref(verbs->ports);
    g_hash_table_unref(verbs->queues);
    g_array_unref(verbs->postponed);
    g_free(verbs);
}

void verbs_configure(struct verbs *verbs, const struct ibway_options *options)
{
    verbs->ethernet_ports = options->ethernet_ports;
    verbs->reread_at_ns = 0;
    umad_debug(options->umad_debug_level);
    scan(&verbs->scan);
}

static void *find(GHashTable *table, uint32_t id)
{
    return g_hash_table_lookup(table, GUINT_TO_POINTER(id));
}

static void perform_on_port(struct verbs *verbs, const struct ibway_action *action)
{
    struct port *port = find(verbs->ports, action->port);

    if (!port)
        return;
    if (action->type == IBWAY_ACTION_OPEN_QP)
        queue_open(port, action);
    else
        sa_channel_send(port, action);
}

static void perform_on_queue(struct verbs *verbs, const struct ibway_action *action)
{
    struct queue *queue = find(verbs->queues, action->qp);

    if (!queue)
        return;
    if (action->type == IBWAY_ACTION_SEND)
        queue_send(queue, action);
    else if (action->type == IBWAY_ACTION_ATTACH)
        queue_attach(queue, &action->group.mgid, action->group.mlid);
    else
        queue_close(queue);
}

bool verbs_perform(struct verbs *verbs, const struct ibway_action *action)
{
    switch (action->type) {
    case IBWAY_ACTION_OPEN_QP:
    case IBWAY_ACTION_SEND_SA:
        perform_on_port(verbs, action);
        return true;
    case IBWAY_ACTION_CLOSE_QP:
    case IBWAY_ACTION_ATTACH:
    case IBWAY_ACTION_SEND:
        perform_on_queue(verbs, action);
        return true;
    default:
        return false;
    }
}

const struct ibway_port_info *verbs_port(const struct verbs *verbs, uint32_t id)
{
    const struct port *port = find(verbs->ports, id);

    return port ? &port->info : NULL;
}

const struct verbs_counters *verbs_counters(const struct verbs *verbs)
{
    return &verbs->counters;
}
