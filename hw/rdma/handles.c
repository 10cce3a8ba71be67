/* Address handles: made when a send needs one, and replaced least recently used first. */
#include "hw/rdma/handles.h"

#include <string.h>

/* On Ethernet a handle holds the neighbour's MAC address, which can change unannounced. */
#define ETHERNET_LIFE_NS (30 * IBWAY_SECOND)

struct handle_job {
    struct job job;
    struct rdma_device *device;
    struct ibv_ah_attr address;
    struct ibv_ah *ah;
    int error;
    struct loop_task *made;
    struct handle *handle; /* NULL once the pool has been cleared */
};

static bool same_address(const struct ibv_ah_attr *a, const struct ibv_ah_attr *b)
{
    return a->dlid == b->dlid && a->sl == b->sl && a->src_path_bits == b->src_path_bits &&
           a->static_rate == b->static_rate && a->is_global == b->is_global &&
           !memcmp(a->grh.dgid.raw, b->grh.dgid.raw, sizeof(a->grh.dgid.raw)) &&
           a->grh.sgid_index == b->grh.sgid_index && a->grh.flow_label == b->grh.flow_label &&
           a->grh.hop_limit == b->grh.hop_limit && a->grh.traffic_class == b->grh.traffic_class;
}

static void create(struct job *job)
{
    struct handle_job *making = IBWAY_OWNER(job, struct handle_job, job);

    making->ah = ibv_create_ah(making->device->pd, &making->address);
    making->error = making->ah ? 0 : rdma_errno();
}

static void on_created(struct job *job)
{
    struct handle_job *making = IBWAY_OWNER(job, struct handle_job, job);
    struct rdma_shared *shared = making->device->shared;
    struct handle *handle = making->handle;

    if (handle) {
        handle->state = making->ah ? HANDLE_READY : HANDLE_FAILED;
        handle->ah = making->ah;
        handle->error = making->error;
        handle->job = NULL;
        shared->address_handles += making->ah != NULL;
        shared->failed_handles += making->ah == NULL;
        if (making->made)
            loop_defer(shared->loop, making->made);
    } else if (making->ah) {
        ibv_destroy_ah(making->ah);
    }
    rdma_device_release(making->device);
    g_free(making);
}

/* Only on Ethernet can it block, while the kernel looks for the neighbour. */
static void make(struct handles *handles, struct handle *handle)
{
    const struct rdma_port *port = handles->port;
    struct workers *workers = port->now.info.ethernet ? port->device->shared->workers : NULL;

    handle->state = HANDLE_MAKING;
    handle->job = g_new(struct handle_job, 1);
    *handle->job = (struct handle_job){
        .job = {.work = create, .done = on_created},
        .device = rdma_device_hold(port->device),
        .address = handle->address,
        .made = workers ? handles->made : NULL,
        .handle = handle,
    };
    workers_run(workers, &handle->job->job);
}

static void empty(struct handles *handles, struct handle *handle)
{
    if (handle->job)
        handle->job->handle = NULL;
    if (handle->ah) {
        ibv_destroy_ah(handle->ah);
        handles->port->device->shared->address_handles--;
    }
    *handle = (struct handle){0};
}

static bool is_current(const struct rdma_port *port, const struct handle *handle, uint64_t now_ns)
{
    return (handle->state == HANDLE_READY || handle->state == HANDLE_MAKING) &&
           handle->generation == port->generation &&
           (!port->now.info.ethernet || now_ns - handle->made_ns < ETHERNET_LIFE_NS);
}

struct handle *handles_get(struct handles *handles, const struct ibv_ah_attr *address)
{
    uint64_t now_ns = loop_now(handles->port->device->shared->loop);
    struct handle *spare = NULL;

    for (struct handle *handle = handles->items; handle < handles->items + MAX_HANDLES; handle++) {
        if (!is_current(handles->port, handle, now_ns)) {
            if (!handle->users)
                empty(handles, handle);
        } else if (same_address(&handle->address, address)) {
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
    spare->address = *address;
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
    for (unsigned i = 0; i < MAX_HANDLES; i++)
        empty(handles, &handles->items[i]);
}
