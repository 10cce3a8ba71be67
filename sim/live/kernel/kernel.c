/* Hosts, and how changes of the fabric reach their files. */
#include "sim/live/kernel/kernel.h"

#include "sim/fabric/faults.h"
#include "sim/live/kernel/cm_id.h"
#include "sim/live/kernel/datagrams.h"
#include "sim/live/kernel/mad.h"
#include "sim/live/kernel/manager.h"
#include "sim/live/kernel/queues.h"
#include "sim/live/kernel/sa_client.h"
#include "sim/live/kernel/sending.h"
#include "sim/live/kernel/sysfs.h"

static void end_routes(struct kernel *kernel)
{
    /* A route with an epoch of 0 is none. */
    kernel->tables->epoch = MAX(kernel->tables->epoch + 1, 1);
}

static void on_change(void *data, G_GNUC_UNUSED const struct fabric_change *change)
{
    end_routes(((struct live *)data)->kernel);
}

void kernel_follow_change(struct live *live)
{
    end_routes(live->kernel);
    for (unsigned i = 0; i < live->hosts->len; i++)
        sysfs_update(live->hosts->pdata[i]);
}

bool kernel_begin(struct live *live, bool strict, GError **error)
{
    g_autofree struct kernel *kernel = g_new0(struct kernel, 1);

    if (!kernel_tables_open(kernel, error))
        return false;
    kernel->live = live;
    kernel->tables->strict = strict;
    kernel->engine = (struct engine){kernel->tables, SERVER_PROCESS};
    kernel->qps = g_hash_table_new(NULL, NULL);
    kernel->files = g_hash_table_new(NULL, NULL);
    queues_equip(&kernel->engine);
    live->kernel = g_steal_pointer(&kernel);
    fabric_observe(live->fabric, on_change, live);
    return true;
}

void kernel_end(struct live *live)
{
    if (!live->kernel)
        return;
    for (unsigned i = 0; i < live->hosts->len; i++) {
        struct live_host *host = live->hosts->pdata[i];

        sysfs_free(host);
        sa_cancel_all(host);
        for (unsigned j = 0; j < host->adapters->len; j++) {
            manager_stop(host->adapters->pdata[j]);
            mad_ports_close(host->adapters->pdata[j]);
        }
        g_hash_table_unref(host->cm_ids);
        g_ptr_array_unref(host->adapters);
    }
    kernel_tables_close(live->kernel);
    g_hash_table_unref(live->kernel->qps);
    g_hash_table_unref(live->kernel->files);
    g_clear_pointer(&live->kernel, g_free);
}

void kernel_collect(void *live)
{
    for (const GList *link = ((struct live *)live)->kernel->contexts.head; link; link = link->next)
        context_collect(link->data);
}

static void on_port_event(void *data, struct fabric_port *port, enum ibway_port_prompt prompt)
{
    static const enum ibv_event_type types[] = {
        [IBWAY_PROMPT_PORT_ACTIVE] = IBV_EVENT_PORT_ACTIVE,
        [IBWAY_PROMPT_PORT_ERROR] = IBV_EVENT_PORT_ERR,
        [IBWAY_PROMPT_LID_CHANGE] = IBV_EVENT_LID_CHANGE,
        [IBWAY_PROMPT_GID_CHANGE] = IBV_EVENT_GID_CHANGE,
        [IBWAY_PROMPT_PKEY_CHANGE] = IBV_EVENT_PKEY_CHANGE,
        [IBWAY_PROMPT_SM_CHANGE] = IBV_EVENT_SM_CHANGE,
        [IBWAY_PROMPT_REREGISTER] = IBV_EVENT_CLIENT_REREGISTER,
    };
    struct live_host *host = data;

    sysfs_update(host);
    manager_read_ports(port->driver);
    for (const GList *link = host->files.head; link && prompt != IBWAY_PROMPT_NONE;
         link = link->next) {
        struct file *file = link->data;

        if (file->calls->port_event)
            file->calls->port_event(file, types[prompt], port);
    }
}

struct live_host *live_host(struct live *live, struct fabric_host *model)
{
    static const struct fabric_watch_calls calls = {.port_event = on_port_event};

    if (model->driver)
        return model->driver;

    struct live_host *host = model->driver = g_new0(struct live_host, 1);

    host->live = live;
    host->model = model;
    host->cm_ids = g_hash_table_new(NULL, NULL);
    adapters_build(host);
    for (unsigned i = 0; i < host->adapters->len; i++)
        mad_ports_open(host->adapters->pdata[i]);
    fabric_watch(live->fabric, model, &calls, host);
    g_ptr_array_add(live->hosts, host);
    return host;
}

static void plug(struct adapter *adapter, bool present)
{
    if (present == adapter->present)
        return;
    kernel_collect(adapter->host->live);
    adapter->present = present;
    /* A program that hears of the removal must not find the device listed. */
    sysfs_update(adapter->host);
    for (const GList *link = adapter->host->files.head; link && !present; link = link->next) {
        struct file *file = link->data;

        if (file->calls->device_removed && !file->removed &&
            (!file->adapter || file->adapter == adapter))
            file->calls->device_removed(file, adapter);
        file->removed |= file->adapter == adapter;
    }
    for (unsigned number = 1; number <= adapter->port_count; number++)
        if (adapter_port(adapter, number))
            fabric_set_port_active(adapter->host->live->fabric, adapter_port(adapter, number),
                                   present);
}

bool kernel_plug(struct live_host *host, const char *name, bool present)
{
    bool found = false;

    for (unsigned i = 0; i < host->adapters->len; i++) {
        struct adapter *adapter = host->adapters->pdata[i];

        if (!name || strcmp(name, adapter->name) == 0) {
            plug(adapter, present);
            found = true;
        }
    }
    return found;
}

static GPtrArray *queue_pairs_of(const struct live_host *host)
{
    GPtrArray *qps = g_ptr_array_new();

    for (const GList *link = host->files.head; link; link = link->next) {
        const struct context *context = link->data;

        if (context->file.calls->kind != LIVE_FILE_UVERBS || context->file.removed)
            continue;
        for (const GList *item = context->objects.head; item; item = item->next)
            if (((struct object *)item->data)->record.kind == RECORD_QP)
                g_ptr_array_add(qps, item->data);
    }
    return qps;
}

void kernel_hold_completions(struct live_host *host, bool held)
{
    g_autoptr(GPtrArray) qps = queue_pairs_of(host);

    host->holds_completions = held;
    for (unsigned i = 0; i < qps->len; i++)
        sending_run(qps->pdata[i]);
}

void kernel_inject(struct live *live, struct fabric_host *from, struct fabric_host *to,
                   const uint8_t *bytes, size_t size)
{
    datagrams_inject(live->kernel, from, to, bytes, size);
}

struct kernel_counts kernel_count(const struct live_host *host)
{
    g_autoptr(GPtrArray) qps = queue_pairs_of(host);
    struct kernel_counts counts = {.queue_pairs = qps->len};

    for (unsigned i = 0; i < qps->len; i++) {
        const struct queue *queue = &((struct qp *)qps->pdata[i])->sender.queue;

        counts.sends_in_flight +=
            (queue_posted(queue) - queue->ring->completed) & queue->shape.mask;
    }
    for (const GList *link = host->files.head; link; link = link->next) {
        const struct file *file = link->data;

        counts.mad_files += file->calls->kind == LIVE_FILE_UMAD && !file->removed;
    }

    g_autoptr(GList) ids = host->cm_ids ? g_hash_table_get_values(host->cm_ids) : NULL;

    for (const GList *link = ids; link; link = link->next)
        counts.listeners += ((struct cm_id *)link->data)->state == ID_LISTENING;
    return counts;
}

uint64_t kernel_direct_datagrams(struct live *live)
{
    kernel_collect(live);
    return live->kernel->direct_datagrams;
}
