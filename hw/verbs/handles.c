/* Address handles: made when a send needs one, and replaced least recently used first. */
#include "hw/verbs/handles.h"

#include <errno.h>
#include <string.h>

/* On Ethernet a handle holds the neighbour's MAC address, which can change unannounced. */
#define ETHERNET_LIFE_NS (30 * IBWAY_SECOND)

struct handle_job {
    struct job job;
    struct device *device;
    struct ibv_ah_attr attributes;
    struct ibv_ah *ah;
    int error;
    struct handles *handles;
    struct handle *handle; /* NULL once the pool has been cleared */
};

static struct ibv_ah_attr attributes_of(const struct port *port, const struct ibway_route *route)
{
    struct ibv_ah_attr attributes = {
        .grh.flow_label = route->flow_label,
        .grh.sgid_index = port->gid_index,
        .grh.hop_limit = route->hop_limit,
        .grh.traffic_class = route->traffic_class,
        .dlid = route->dlid,
        .sl = route->sl,
        .src_path_bits = route->path_bits,
        .static_rate = route->rate_code,
        .is_global = 1,
        .port_num = port->info.number,
    };

    memcpy(attributes.grh.dgid.raw, route->dgid.raw, sizeof(route->dgid.raw));
    if (port->info.ethernet && !route->hop_limit)
        attributes.grh.hop_limit = VERBS_HOP_LIMIT;
    return attributes;
}

/* The QPN is not part of a handle. */
static bool same_route(const struct ibway_route *a, const struct ibway_route *b)
{
    return a->dlid == b->dlid && ibway_gid_equal(&a->dgid, &b->dgid) && a->sl == b->sl &&
           a->path_bits == b->path_bits && a->rate_code == b->rate_code &&
           a->flow_label == b->flow_label && a->hop_limit == b->hop_limit &&
           a->traffic_class == b->traffic_class;
}

static void settle(struct port *port, struct handle *handle, struct ibv_ah *ah, int error)
{
    char gid[IBWAY_ADDR_TEXT_SIZE];

    handle->state = ah ? HANDLE_READY : HANDLE_FAILED;
    handle->ah = ah;
    handle->job = NULL;
    if (ah) {
        port->verbs->counters.address_handles++;
        return;
    }
    port->verbs->counters.failed_handles++;
    log_info("%s: cannot make an address handle for %s: %s", port->name,
             ibway_gid_format(&handle->route.dgid, gid), g_strerror(error));
}

static void make_on_thread(struct job *job)
{
    struct handle_job *making = IBWAY_OWNER(job, struct handle_job, job);

    making->ah = ibv_create_ah(making->device->pd, &making->attributes);
    making->error = errno;
}

static void on_made(struct job *job)
{
    struct handle_job *making = IBWAY_OWNER(job, struct handle_job, job);

    if (making->handle) {
        settle(making->handles->port, making->handle, making->ah, making->error);
        making->handles->made(making->handles);
    } else if (making->ah) {
        ibv_destroy_ah(making->ah);
    }
    device_release(making->device);
    g_free(making);
}

static void make(struct handles *handles, struct handle *handle)
{
    struct port *port = handles->port;
    struct ibv_ah_attr attributes = attributes_of(port, &handle->route);
    struct handle_job *making;

    if (!port->info.ethernet) {
        struct ibv_ah *ah = ibv_create_ah(port->device->pd, &attributes);

        settle(port, handle, ah, errno);
        return;
    }
    making = g_new(struct handle_job, 1);
    *making = (struct handle_job){
        .job = {.work = make_on_thread, .done = on_made},
        .device = g_rc_box_acquire(port->device),
        .attributes = attributes,
        .handles = handles,
        .handle = handle,
    };
    handle->state = HANDLE_MAKING;
    handle->job = making;
    if (!workers_run(&port->verbs->workers, &making->job)) {
        settle(port, handle, NULL, errno);
        making->handle = NULL;
        on_made(&making->job);
    }
}

static void empty(struct handles *handles, struct handle *handle)
{
    if (handle->job)
        handle->job->handle = NULL;
    if (handle->ah) {
        ibv_destroy_ah(handle->ah);
        handles->port->verbs->counters.address_handles--;
    }
    *handle = (struct handle){0};
}

static bool is_current(const struct port *port, const struct handle *handle, uint64_t now_ns)
{
    return (handle->state == HANDLE_READY || handle->state == HANDLE_MAKING) &&
           handle->generation == port->generation &&
           (!port->info.ethernet || now_ns - handle->made_ns < ETHERNET_LIFE_NS);
}

struct handle *handles_get(struct handles *handles, const struct ibway_route *route)
{
    uint64_t now_ns = loop_now(handles->port->verbs->loop);
    struct handle *spare = NULL;

    for (struct handle *handle = handles->items; handle < handles->items + VERBS_MAX_HANDLES;
         handle++) {
        if (!is_current(handles->port, handle, now_ns)) {
            if (!handle->users)
                empty(handles, handle);
        } else if (same_route(&handle->route, route)) {
            handle->users++;
            handle->used_ns = now_ns;
            return handle;
        }
        if (!handle->users && (!spare || handle->used_ns < spare->used_ns))
            spare = handle;
    }
    if (!spare)
        return NULL;
    empty(handles, spare);
    spare->route = *route;
    spare->users = 1;
    spare->generation = handles->port->generation;
    spare->made_ns = spare->used_ns = now_ns;
    make(handles, spare);
    return spare;
}

void handle_put(struct handle *handle)
{
    g_assert(handle->users > 0);
    handle->users--;
}

void handles_clear(struct handles *handles)
{
    for (unsigned i = 0; i < VERBS_MAX_HANDLES; i++)
        empty(handles, &handles->items[i]);
}
