/* Follows devices as they come and go, and decides when to read their ports and which to serve. */
#include "hw/rdma/adapters.h"

#include "hw/loop/log.h"
#include "hw/rdma/mad.h"
#include "hw/rdma/queue.h"
#include "hw/rdma/served_port.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Verbs has no event for a new device, and Soft-RoCE none for one that is deleted. */
#define SCAN_INTERVAL_NS (2 * IBWAY_SECOND)
/* Some changes raise no event either, such as a new MTU or subnet timeout. */
#define REREAD_INTERVAL_NS (30 * IBWAY_SECOND)
/* How long the loop waits for a port to be read in full, where its state is in doubt. */
#define READING_PATIENCE_NS (20 * IBWAY_MS)

struct adapters {
    struct outlet outlet;
    struct workers workers;
    struct ibway_options options;
    bool started;
    GPtrArray *all;       /* of struct adapter */
    GHashTable *unusable; /* the names of devices whose failure has been logged */
    GHashTable *ports;    /* struct served_port, by id */
    uint32_t last_port_id;
    struct loop_timer scan;
    uint64_t reread_at_ns;
};

/* One port of an adapter, whether or not it is served. */
struct slot {
    struct adapter *adapter;
    uint8_t number;
    uint32_t id;
    struct served_port *served;
    GArray *pkeys; /* as when it was last active */
    struct reading_job *job;
    bool read_again;               /* something happened after `job` had begun */
    enum ibway_port_prompt prompt; /* the strongest that the resolver has not been given */
};

struct adapter {
    struct adapters *adapters;
    struct rdma_device *device;
    struct slot *slots;
};

struct reading_job {
    struct job job;
    struct slot *slot; /* NULL once the adapter has gone */
    struct rdma_device *device;
    uint8_t number;
    enum ibway_port_prompt prompt;
    struct rdma_read_choice choice;
    struct rdma_reading reading;
    int error;
    bool overtaken; /* it began before an event, and a quick reading has been taken since */
};

static void stop_serving(struct slot *slot)
{
    g_hash_table_remove(slot->adapter->adapters->ports, GUINT_TO_POINTER(slot->id));
    g_clear_pointer(&slot->served, served_port_free);
}

static void take_reading(struct slot *slot, struct rdma_reading *reading,
                         enum ibway_port_prompt prompt)
{
    struct adapters *adapters = slot->adapter->adapters;
    bool wanted =
        (!reading->info.ethernet || adapters->options.ethernet_ports) &&
        !ibway_options_exclude_port(&adapters->options, reading->info.device, slot->number);

    if (slot->served &&
        (!wanted || served_port_info(slot->served)->ethernet != reading->info.ethernet))
        stop_serving(slot);
    if (!wanted)
        return;
    if (reading->info.active) {
        g_array_set_size(slot->pkeys, 0);
        g_array_append_vals(slot->pkeys, reading->info.pkeys, (unsigned)reading->info.pkey_count);
    }
    if (!slot->served) {
        slot->id = ++adapters->last_port_id;
        slot->served = served_port_new(&adapters->outlet, slot->adapter->device, slot->id);
        g_hash_table_insert(adapters->ports, GUINT_TO_POINTER(slot->id), slot->served);
    }
    served_port_update(slot->served, reading, prompt);
}

static void read_port(struct slot *slot, enum ibway_port_prompt prompt, uint64_t patience_ns);

static void do_reading(struct job *job)
{
    struct reading_job *read = IBWAY_OWNER(job, struct reading_job, job);

    read->error = rdma_read_port(read->device, read->number, &read->choice, &read->reading);
}

/* Half a table would pass for a partition that was removed, so a failure changes nothing. */
static void on_reading(struct job *job)
{
    struct reading_job *read = IBWAY_OWNER(job, struct reading_job, job);
    struct slot *slot = read->slot;

    if (slot) {
        slot->job = NULL;
        if (read->error) {
            log_warning("%s port %u: cannot read the port: %s", read->device->name, slot->number,
                        g_strerror(read->error));
            /* The next scan tries again. A request to reregister must not be lost meanwhile. */
            slot->adapter->adapters->reread_at_ns = 0;
            slot->prompt = MAX(slot->prompt, read->prompt);
        } else if (!read->overtaken) {
            take_reading(slot, &read->reading, read->prompt);
        }
        if (slot->read_again)
            read_port(slot, IBWAY_PROMPT_NONE, 0);
    }
    rdma_reading_clear(&read->reading);
    rdma_device_release(read->device);
    g_free(read);
}

/* Until the first scan is over there are no clients to hold up, and the order of ports matters. */
static void read_port(struct slot *slot, enum ibway_port_prompt prompt, uint64_t patience_ns)
{
    struct adapters *adapters = slot->adapter->adapters;

    slot->prompt = MAX(slot->prompt, prompt);
    slot->read_again = slot->job != NULL;
    if (slot->job)
        return;
    slot->job = g_new(struct reading_job, 1);
    *slot->job = (struct reading_job){.job = {do_reading, on_reading},
                                      .slot = slot,
                                      .device = rdma_device_hold(slot->adapter->device),
                                      .number = slot->number,
                                      .choice.none_on_ethernet = !adapters->options.ethernet_ports,
                                      .prompt = slot->prompt};
    slot->prompt = IBWAY_PROMPT_NONE;
    workers_run_and_wait(adapters->started ? &adapters->workers : NULL, &slot->job->job,
                         patience_ns);
}

/*
 * After an event the cache may be wrong, and the whole partition table can take long to read. If
 * it does, the resolver gets the rest of the port's state now, and new partitions when it is read.
 */
static void on_port_event(struct slot *slot, enum ibway_port_prompt prompt)
{
    const struct rdma_read_choice choice = {.known_pkeys = slot->pkeys};
    struct rdma_reading reading;

    read_port(slot, prompt, READING_PATIENCE_NS);
    if (!slot->job || !slot->pkeys->len || !slot->served)
        return;
    if (rdma_read_port(slot->adapter->device, slot->number, &choice, &reading) == 0) {
        prompt = MAX(slot->prompt, slot->job->prompt);
        slot->prompt = slot->job->prompt = IBWAY_PROMPT_NONE;
        slot->job->overtaken = slot->read_again;
        take_reading(slot, &reading, prompt);
    }
    rdma_reading_clear(&reading);
}

static void read_ports(struct adapter *adapter, uint64_t patience_ns)
{
    unsigned count = adapter->device->limits.phys_port_cnt;

    for (unsigned i = 0; i < count; i++)
        read_port(&adapter->slots[i], IBWAY_PROMPT_NONE, patience_ns / count);
}

static void remove_adapter(struct adapter *adapter)
{
    for (unsigned i = 0; i < adapter->device->limits.phys_port_cnt; i++) {
        struct slot *slot = &adapter->slots[i];

        if (slot->job)
            slot->job->slot = NULL;
        if (slot->served)
            stop_serving(slot);
        g_array_unref(slot->pkeys);
    }
    g_ptr_array_remove(adapter->adapters->all, adapter);
    rdma_device_close(adapter->device);
    g_free(adapter->slots);
    g_free(adapter);
}

static void on_event(void *owner, const struct rdma_event *event)
{
    struct adapter *adapter = owner;

    log_debug("%s: event: %s", adapter->device->name, ibv_event_type_str(event->type));
    if (event->broken)
        rdma_queue_fail(event->object, "the adapter reports", ibv_event_type_str(event->type));
    if (event->port)
        on_port_event(&adapter->slots[event->port - 1], event->prompt);
    if (event->type == IBV_EVENT_DEVICE_FATAL) {
        log_warning("%s: the device has failed or gone", adapter->device->name);
        remove_adapter(adapter);
    }
}

/* Returns 0 or an errno. */
static int add_adapter(struct adapters *adapters, struct ibv_device *found)
{
    struct adapter *adapter = g_new0(struct adapter, 1);

    adapter->adapters = adapters;
    adapter->device = rdma_device_open(&adapters->outlet.shared, found, on_event, adapter);
    if (!adapter->device) {
        int error = errno;

        g_free(adapter);
        return error;
    }
    adapter->slots = g_new(struct slot, adapter->device->limits.phys_port_cnt);
    for (unsigned i = 0; i < adapter->device->limits.phys_port_cnt; i++)
        adapter->slots[i] = (struct slot){adapter, (uint8_t)(i + 1),
                                          .pkeys = g_array_new(FALSE, FALSE, sizeof(uint16_t))};
    g_ptr_array_add(adapters->all, adapter);
    log_info("%s: opened", adapter->device->name);
    read_ports(adapter, READING_PATIENCE_NS);
    return 0;
}

/* libibverbs keeps one ibv_device for as long as the device exists. A GUID can be shared. */
static struct adapter *find_open(const struct adapters *adapters, const struct ibv_device *found)
{
    for (unsigned i = 0; i < adapters->all->len; i++) {
        struct adapter *adapter = adapters->all->pdata[i];

        if (adapter->device->context->device == found)
            return adapter;
    }
    return NULL;
}

static void consider(struct adapters *adapters, struct ibv_device *found)
{
    struct adapter *adapter = find_open(adapters, found);
    char name[IBWAY_DEVICE_NAME_SIZE];
    int error;

    /* iWARP, usNIC and EFA have no use for path records. */
    if (found->transport_type != IBV_TRANSPORT_IB)
        return;
    rdma_device_name(found, name);
    /* No port has the number 0, so this asks about the whole device. */
    if (ibway_options_exclude_port(&adapters->options, name, 0)) {
        if (adapter)
            remove_adapter(adapter);
        return;
    }
    if (adapter && g_str_equal(adapter->device->name, name))
        return;
    if (adapter) {
        log_notice("%s: the device is now called %s", adapter->device->name, name);
        remove_adapter(adapter);
    }
    error = add_adapter(adapters, found);
    if (!error)
        g_hash_table_remove(adapters->unusable, name);
    else if (g_hash_table_add(adapters->unusable, g_strdup(name)))
        log_error("%s: cannot open the device: %s%s", name, g_strerror(error), rdma_advice(error));
}

static void drop_vanished(struct adapters *adapters, struct ibv_device **list, int count)
{
    for (unsigned i = adapters->all->len; i-- > 0;) {
        struct adapter *adapter = adapters->all->pdata[i];
        bool listed = false;

        for (int k = 0; k < count; k++)
            listed |= list[k] == adapter->device->context->device;
        if (!listed) {
            log_warning("%s: the device has gone", adapter->device->name);
            remove_adapter(adapter);
        }
    }
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(ibv_get_device_name(*(struct ibv_device *const *)a),
                      ibv_get_device_name(*(struct ibv_device *const *)b));
}

static void scan_devices(struct adapters *adapters)
{
    int count = 0;
    struct ibv_device **list = ibv_get_device_list(&count);

    /* No RDMA in the kernel yet, or no descriptor to spare: neither says that a device has gone. */
    if (!list) {
        log_debug("cannot list the RDMA devices: %s", g_strerror(errno));
        return;
    }
    drop_vanished(adapters, list, count);
    qsort(list, (size_t)count, sizeof(*list), compare_names);
    for (int i = 0; i < count; i++)
        consider(adapters, list[i]);
    ibv_free_device_list(list);
}

static void reread(struct adapters *adapters, uint64_t patience_ns)
{
    adapters->reread_at_ns = loop_now(adapters->outlet.shared.loop) + REREAD_INTERVAL_NS;
    for (unsigned i = 0; i < adapters->all->len; i++)
        read_ports(adapters->all->pdata[i], patience_ns / adapters->all->len);
}

static void scan(struct loop_timer *timer)
{
    struct adapters *adapters = IBWAY_OWNER(timer, struct adapters, scan);
    struct loop *loop = adapters->outlet.shared.loop;

    if (loop_now(loop) >= adapters->reread_at_ns)
        reread(adapters, 0);
    scan_devices(adapters);
    loop_timer_set(loop, timer, loop_now(loop) + SCAN_INTERVAL_NS);
}

void adapters_configure(struct adapters *adapters, const struct ibway_options *options)
{
    bool other_ports = adapters->options.ethernet_ports != options->ethernet_ports ||
                       !g_str_equal(adapters->options.exclude_ports, options->exclude_ports);

    adapters->options = *options;
    rdma_mad_set_debug_level(options->umad_debug_level);
    reread(adapters, other_ports ? READING_PATIENCE_NS : 0);
    scan(&adapters->scan);
    adapters->started = true;
}

struct adapters *adapters_new(struct loop *loop,
                              void (*deliver)(void *context, const struct ibway_event *event),
                              void *context)
{
    struct adapters *adapters = g_new(struct adapters, 1);

    *adapters = (struct adapters){
        .outlet = {deliver, context, {loop, &adapters->workers}},
        .workers.loop = loop,
        .all = g_ptr_array_new(),
        .unusable = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .ports = g_hash_table_new(NULL, NULL),
        .scan.fire = scan,
    };
    return adapters;
}

static void deliver_nothing(void *context G_GNUC_UNUSED,
                            const struct ibway_event *event G_GNUC_UNUSED)
{
}

void adapters_free(struct adapters *adapters)
{
    adapters->outlet.deliver = deliver_nothing;
    for (unsigned i = adapters->all->len; i-- > 0;)
        remove_adapter(adapters->all->pdata[i]);
    workers_stop(&adapters->workers);
    outlet_clear(&adapters->outlet);
    loop_timer_set(adapters->outlet.shared.loop, &adapters->scan, IBWAY_NEVER);
    g_ptr_array_unref(adapters->all);
    g_hash_table_unref(adapters->unusable);
    g_hash_table_unref(adapters->ports);
    g_free(adapters);
}

bool adapters_perform(struct adapters *adapters, const struct ibway_action *action)
{
    struct served_port *port;

    switch (action->type) {
    case IBWAY_ACTION_OPEN_QP:
    case IBWAY_ACTION_CLOSE_QP:
    case IBWAY_ACTION_ATTACH:
    case IBWAY_ACTION_SEND:
    case IBWAY_ACTION_SEND_SA:
        port = g_hash_table_lookup(adapters->ports, GUINT_TO_POINTER(action->port));
        if (port)
            served_port_perform(port, action);
        return true;
    default:
        return false;
    }
}

const struct ibway_port_info *adapters_port(const struct adapters *adapters, uint32_t id)
{
    const struct served_port *port = g_hash_table_lookup(adapters->ports, GUINT_TO_POINTER(id));

    return port ? served_port_info(port) : NULL;
}

const char *adapters_sa_fault(const struct adapters *adapters, uint32_t id)
{
    const struct served_port *port = g_hash_table_lookup(adapters->ports, GUINT_TO_POINTER(id));

    return port ? served_port_sa_fault(port) : NULL;
}

struct adapter_counters adapters_counters(const struct adapters *adapters)
{
    struct adapter_counters counters = adapters->outlet.counters;

    counters.devices = adapters->all->len;
    counters.address_handles = adapters->outlet.shared.address_handles;
    counters.failed_handles = adapters->outlet.shared.failed_handles;
    return counters;
}
