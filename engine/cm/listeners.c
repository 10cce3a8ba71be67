/* Starts, finds and stops listeners. */
#include "engine/cm/listeners.h"

#define DEFAULT_BACKLOG 1024

struct cm_listener *cm_find_listener(const struct ibway_cm *cm, uint64_t service_id)
{
    for (guint i = 0; i < cm->listeners->len; i++) {
        struct cm_listener *listener = cm->listeners->pdata[i];

        if (!((listener->listen.service_id ^ service_id) & listener->listen.mask))
            return listener;
    }
    return NULL;
}

enum ibway_cm_error ibway_cm_listen(struct ibway_cm *cm,
                                    const struct ibway_cm_listen_params *listen,
                                    ibway_handle *handle)
{
    uint64_t mask = listen->mask ? listen->mask : UINT64_MAX;

    for (guint i = 0; i < cm->listeners->len; i++) {
        const struct cm_listener *other = cm->listeners->pdata[i];

        if (!((other->listen.service_id ^ listen->service_id) & other->listen.mask & mask))
            return IBWAY_CM_SERVICE_IN_USE;
    }

    struct cm_listener *listener = g_new0(struct cm_listener, 1);

    listener->listen = *listen;
    listener->listen.mask = mask;
    listener->listen.backlog = listen->backlog ? listen->backlog : DEFAULT_BACKLOG;
    ibway_handles_add(&cm->handles, &listener->object, CM_LISTENER);
    g_ptr_array_add(cm->listeners, listener);
    cm->status.listeners++;
    *handle = listener->object.handle;
    return IBWAY_CM_OK;
}

enum ibway_cm_error ibway_cm_unlisten(struct ibway_cm *cm, ibway_handle handle)
{
    struct cm_listener *listener = ibway_handles_find(&cm->handles, handle, CM_LISTENER);

    if (!listener)
        return IBWAY_CM_STALE_HANDLE;
    g_ptr_array_remove(cm->listeners, listener);
    ibway_handles_remove(&cm->handles, &listener->object);
    cm->status.listeners--;
    g_free(listener);
    return IBWAY_CM_OK;
}
