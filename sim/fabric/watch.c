/* Tells the programs on a host, and the checkers, of changes to the fabric. */
#include "sim/fabric/watch.h"

#include "engine/base/random.h"
#include "sim/fabric/clock.h"
#include "sim/fabric/wire.h"

struct fabric_watch {
    struct fabric_host *host; /* NULL once it has ended */
    const struct fabric_watch_calls *calls;
    void *data;
};

struct observer {
    fabric_observer *call;
    void *data;
};

struct fabric_watch *fabric_watch(struct fabric *fabric, struct fabric_host *host,
                                  const struct fabric_watch_calls *calls, void *data)
{
    struct fabric_watch *watch = g_rc_box_new(struct fabric_watch);
    struct host_state *state = &fabric->host_states[host->index];

    *watch = (struct fabric_watch){host, calls, data};
    state->watches = g_slist_append(state->watches, watch);
    return watch;
}

void fabric_unwatch(struct fabric_watch *watch)
{
    struct host_state *state = watch->host->state;

    state->watches = g_slist_remove(state->watches, watch);
    watch->host = NULL;
    g_rc_box_release(watch);
}

static void *hold_watch(const void *watch, G_GNUC_UNUSED void *unused)
{
    return g_rc_box_acquire((void *)watch);
}

void tell_watches_of_address(struct fabric_host *host, const struct fabric_address *address,
                             bool added)
{
    /* A call may end any of them. */
    GSList *watches = g_slist_copy_deep(host->state->watches, hold_watch, NULL);

    for (GSList *item = watches; item; item = item->next) {
        const struct fabric_watch *watch = item->data;

        if (watch->host && watch->calls->address)
            watch->calls->address(watch->data, address, added);
    }
    g_slist_free_full(watches, g_rc_box_release);
}

static void deliver_port_event(struct event *event)
{
    const struct fabric_watch *watch = event->object;

    if (watch->host && watch->calls->port_event)
        watch->calls->port_event(watch->data, event->port, (enum ibway_port_prompt)event->detail);
}

void fabric_raise(struct fabric *fabric, struct fabric_port *port, enum ibway_port_prompt prompt)
{
    const struct fabric_impairments *impairments = &fabric->impairments;
    uint64_t draw = ibway_mix(ibway_mix(~fabric->seed, port->index), port->state->events_raised++);
    unsigned copies = chance(draw, impairments->event_duplicate_ppm) ? 2 : 1;

    for (unsigned copy = 0; port->host && copy < copies; copy++) {
        uint64_t at_ns = fabric->now_ns + FABRIC_EVENT_NS +
                         delay_within(ibway_mix(draw, copy), &impairments->event_delay);

        for (GSList *item = port->host->state->watches; item; item = item->next) {
            struct event *event = event_add(fabric, at_ns, deliver_port_event, NULL, item->data);

            event->port = port;
            event->detail = prompt;
        }
    }
}

void fabric_observe(struct fabric *fabric, fabric_observer *observer, void *data)
{
    struct observer entry = {observer, data};

    if (!fabric->observers)
        fabric->observers = g_array_new(false, false, sizeof entry);
    g_array_append_val(fabric->observers, entry);
}

void tell_observers(struct fabric *fabric, const struct fabric_change *change)
{
    for (guint i = 0; fabric->observers && i < fabric->observers->len; i++) {
        const struct observer *observer = &g_array_index(fabric->observers, struct observer, i);

        observer->call(observer->data, change);
    }
}
