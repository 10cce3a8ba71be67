/* Holds each `do` until its statement has taken effect. */
#include "sim/live/orders.h"

#include "sim/commands.h"
#include "sim/input.h"
#include "sim/live/connections.h"
#include "sim/live/daemons.h"
#include "sim/live/statements.h"

#define CHECK_EVERY_NS IBWAY_MS

/* It waits for daemons to settle, and for the ports to raise their events. */
struct order {
    struct connection *owner;
    uint64_t not_before_ns;
    struct fabric_timer wake;
};

static void order_free(struct live *live, struct order *order)
{
    g_queue_remove(&live->orders, order);
    fabric_timer_set(live->fabric, &order->wake, IBWAY_NEVER);
    g_free(order);
}

static void advance(struct live *live, struct order *order)
{
    uint64_t now_ns = fabric_now(live->fabric);

    if (now_ns < order->not_before_ns || !daemons_settled(live)) {
        fabric_timer_set(live->fabric, &order->wake, now_ns + CHECK_EVERY_NS);
        return;
    }

    g_autofree char *failures = daemons_take_failures(live);

    connection_reply_text(order->owner, failures ? STATUS_FAILED : STATUS_OK,
                          failures ? failures : "");
    order_free(live, order);
}

void orders_advance(struct live *live)
{
    for (GList *link = live->orders.head, *next; link; link = next) {
        next = link->next;
        advance(live, link->data);
    }
}

/* Waking the loop is enough, as each turn advances every order. */
static void on_wake(struct fabric_timer *timer)
{
    (void)timer;
}

void on_do(struct connection *from, const struct live_message *message, const void *payload)
{
    struct live *live = from->live;
    g_autoptr(GString) output = g_string_new(NULL);
    g_autoptr(GError) error = NULL;

    (void)message;
    if (live->stopping) {
        connection_reply_text(from, STATUS_FAILED, "the fabric is stopping");
    } else if (!statement_perform(live, payload, output, &error)) {
        connection_reply_text(from, error->domain == INPUT_ERROR ? STATUS_BAD_INPUT : STATUS_FAILED,
                              g_strchomp(error->message));
    } else if (output->len > 0) {
        connection_reply_text(from, STATUS_OK, output->str);
    } else {
        struct order *order = g_new(struct order, 1);

        *order = (struct order){.owner = from,
                                .not_before_ns = fabric_now(live->fabric) + CHECK_EVERY_NS,
                                .wake.fire = on_wake};
        g_queue_push_tail(&live->orders, order);
    }
}

void orders_drop(struct live *live, const struct connection *owner)
{
    for (GList *link = live->orders.head, *next; link; link = next) {
        next = link->next;
        if (((struct order *)link->data)->owner == owner)
            order_free(live, link->data);
    }
}
