/* Replays a recording. */
#include "engine/record/replay.h"

#include <string.h>

/* An action, or with none left, the deadline. Two are the same if their bytes are. */
static void encode(GByteArray *bytes, const struct ibway_recorded *output)
{
    struct ibway_recorder recorder = {g_byte_array_set_size(bytes, 0)};

    if (output->kind == IBWAY_RECORDED_ACTION)
        ibway_record_action(&recorder, &output->action);
    else
        ibway_record_idle(&recorder, output->deadline_ns);
}

static char *describe(const struct ibway_recorded *output, uint64_t now_ns, bool with_bytes)
{
    GString *text = g_string_new(NULL);

    if (output->kind == IBWAY_RECORDED_ACTION)
        ibway_describe_action(text, &output->action, with_bytes);
    else if (output->deadline_ns == IBWAY_NEVER)
        g_string_append(text, "no further action, and no timer");
    else
        g_string_printf(text, "no further action, and a timer in %" G_GINT64_FORMAT " ns",
                        (int64_t)(output->deadline_ns - now_ns));
    return g_string_free(text, FALSE);
}

/* Datagrams are shown in full only where nothing else tells the two apart. */
static void note_difference(struct ibway_replay *replay, const struct ibway_recorded *recorded,
                            const struct ibway_recorded *replayed)
{
    for (int with_bytes = 0; with_bytes <= 1; with_bytes++) {
        g_free(replay->recorded);
        g_free(replay->replayed);
        replay->recorded = describe(recorded, recorded->now_ns, with_bytes);
        replay->replayed = describe(replayed, recorded->now_ns, with_bytes);
        if (strcmp(replay->recorded, replay->replayed) != 0)
            return;
    }
}

static char *describe_event_at(struct ibway_recording *recording, size_t offset)
{
    GString *text = g_string_new(NULL);
    struct ibway_recorded entry;

    recording->at = offset;
    recording->now_ns = 0;
    if (offset && ibway_recording_next(recording, &entry))
        ibway_describe_event(text, &entry.event, false);
    return g_string_free(text, FALSE);
}

bool ibway_replay_run(struct ibway_replay *replay, struct ibway_recording *recording)
{
    struct ibway_resolver *resolver =
        ibway_resolver_new(&recording->header.options, recording->header.seed);
    g_autoptr(GByteArray) then = g_byte_array_new(), now = g_byte_array_new();
    struct ibway_recorded entry = {0}, output;
    size_t event_offset = 0;

    while (!replay->recorded && ibway_recording_next(recording, &entry)) {
        if (replay->watch)
            replay->watch(replay->context, &entry);
        if (entry.kind == IBWAY_RECORDED_EVENT) {
            replay->events++;
            event_offset = entry.offset;
            ibway_resolver_step(resolver, entry.now_ns, &entry.event);
            continue;
        }
        replay->actions += entry.kind == IBWAY_RECORDED_ACTION;
        output.kind = ibway_resolver_take(resolver, &output.action) ? IBWAY_RECORDED_ACTION
                                                                    : IBWAY_RECORDED_IDLE;
        output.deadline_ns = ibway_resolver_deadline(resolver);
        encode(then, &entry);
        encode(now, &output);
        if (then->len != now->len || memcmp(then->data, now->data, now->len) != 0)
            note_difference(replay, &entry, &output);
    }
    replay->ending = entry.kind;
    replay->offset = entry.offset;
    replay->now_ns = entry.now_ns;
    if (replay->recorded)
        replay->event = describe_event_at(recording, event_offset);
    ibway_resolver_free(resolver);
    return !replay->recorded;
}

void ibway_replay_clear(struct ibway_replay *replay)
{
    g_clear_pointer(&replay->event, g_free);
    g_clear_pointer(&replay->recorded, g_free);
    g_clear_pointer(&replay->replayed, g_free);
}
