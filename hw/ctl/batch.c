/* Paces a batch of lookups, and draws its progress. */
#include "hw/ctl/batch.h"

#include "hw/daemon/sockets.h"

#include <ibway/resolver.h>

#define FIRST_WINDOW 64
/* A path that took this long has queued, and has used a good part of its deadline. */
#define SLOW_ANSWER_NS IBWAY_SECOND
#define MAX_TRIES 4
/* The default time limit allows for this many lookups a second. Dead hosts go faster than that. */
#define SLOWEST_RATE 10.0
#define BAR_WIDTH 30
#define BAR_INTERVAL_US 100000

struct pacer {
    struct batch *batch;
    struct channel *channel;
    unsigned started; /* lookups that have been sent at least once */
    unsigned waiting;
    unsigned window; /* how many may wait */
    GQueue again;    /* the indexes of those to send once more */
    uint8_t *tries;  /* by index */
    int64_t interval_us;
    int64_t next_send_us;
    int64_t next_bar_us;
};

bool result_is_ok(const json_t *result)
{
    return g_str_equal(text_at(result, "status"), "ok");
}

/* How many lookups will miss the cache, from this one on, if they are like those so far. */
static json_int_t misses_to_come(const struct pacer *pacer)
{
    const struct batch *batch = pacer->batch;

    return 1 + (json_int_t)(batch->count - pacer->started) * (batch->done - batch->cached + 1) /
                   (batch->done + 1);
}

static bool send_next(struct pacer *pacer, GError **error)
{
    const struct batch *batch = pacer->batch;
    unsigned index = pacer->again.length ? GPOINTER_TO_UINT(g_queue_pop_head(&pacer->again))
                                         : (batch->first + pacer->started++) % batch->count;
    json_t *request = batch->request(batch->context, index);
    int64_t earliest_us = g_get_monotonic_time() - batch->burst * pacer->interval_us;

    json_object_set_new(request, "id", json_integer(index));
    json_object_set_new(request, "batch", json_integer(misses_to_come(pacer)));
    pacer->tries[index]++;
    pacer->waiting++;
    pacer->next_send_us = MAX(pacer->next_send_us, earliest_us) + pacer->interval_us;
    return channel_send(pacer->channel, request, error);
}

static bool has_cause(const json_t *reply, enum ibway_cause cause)
{
    return g_str_equal(text_at(reply, "cause"), ibway_cause_info(cause)->name);
}

static void take_reply(struct pacer *pacer, json_t *reply)
{
    struct batch *batch = pacer->batch;
    unsigned index = (unsigned)number_at(reply, "id") % batch->count;
    bool crowded_out = has_cause(reply, IBWAY_CAUSE_MULTICAST_BUDGET) ||
                       has_cause(reply, IBWAY_CAUSE_TOO_MANY_REQUESTS);
    bool queued = result_is_ok(reply) && (uint64_t)number_at(reply, "ns") > SLOW_ANSWER_NS;

    pacer->waiting--;
    if (crowded_out || queued)
        pacer->window = MAX(MIN(pacer->window - 1, pacer->waiting), 1);
    else
        pacer->window = MIN(pacer->window + 1, CONTROL_MAX_WAITING);
    /* A lookup that our own others have left no room for has not had its chance. */
    if (has_cause(reply, IBWAY_CAUSE_TOO_MANY_REQUESTS) && pacer->waiting > 0)
        pacer->tries[index]--;
    if (crowded_out && pacer->tries[index] < MAX_TRIES) {
        g_queue_push_tail(&pacer->again, GUINT_TO_POINTER(index));
        return;
    }
    batch->done++;
    batch->failed += !result_is_ok(reply);
    if (flag_at(reply, "cached")) {
        batch->cached++;
        pacer->next_send_us -= pacer->interval_us;
    }
    json_object_del(reply, "id");
    batch->result(batch->context, index, reply);
}

static void draw_progress(struct pacer *pacer, bool last)
{
    const struct batch *batch = pacer->batch;
    uint64_t filled = (uint64_t)batch->done * BAR_WIDTH / batch->count;
    char bar[BAR_WIDTH + 1] = "";

    if (!batch->show_progress || (g_get_monotonic_time() < pacer->next_bar_us && !last))
        return;
    pacer->next_bar_us = g_get_monotonic_time() + BAR_INTERVAL_US;
    for (size_t i = 0; i < BAR_WIDTH; i++)
        bar[i] = i < filled ? '#' : '.';
    fprintf(stderr, "\r[%s] %u/%u, %u failed%s", bar, batch->done, batch->count, batch->failed,
            last ? "\n" : "");
}

/* How long until the next lookup may go, or -1 if that takes an answer. */
static int wait_ms(const struct pacer *pacer)
{
    if ((pacer->started == pacer->batch->count && !pacer->again.length) ||
        pacer->waiting >= pacer->window)
        return -1;
    return (int)(MAX(pacer->next_send_us - g_get_monotonic_time() + 999, 0) / 1000);
}

bool batch_run(struct batch *batch, struct invocation *invocation, GError **error)
{
    g_autofree uint8_t *tries = g_new0(uint8_t, batch->count);
    struct pacer pacer = {batch, &invocation->channel, .window = FIRST_WINDOW, .tries = tries,
                          .interval_us = batch->rate ? G_USEC_PER_SEC / batch->rate : 0};

    if (!invocation->timeout_given)
        invocation->channel.timeout_s +=
            batch->count / SLOWEST_RATE + (batch->rate ? (double)batch->count / batch->rate : 0);
    while (batch->done < batch->count && !*error) {
        if (wait_ms(&pacer) == 0 && !send_next(&pacer, error))
            break;

        int timeout_ms = wait_ms(&pacer);
        json_auto_t *reply = channel_receive(
            pacer.channel, timeout_ms < 0 ? BAR_INTERVAL_US / 1000 : timeout_ms, error);

        if (reply)
            take_reply(&pacer, reply);
        draw_progress(&pacer, batch->done == batch->count || *error);
    }
    g_queue_clear(&pacer.again);
    return !*error;
}
