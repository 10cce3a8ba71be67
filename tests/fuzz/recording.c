/* Fuzzes the readers of recordings and saved caches, and the resolver with what they let through.
 */
#include "engine/driver/saved_cache.h"
#include "engine/record/replay.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void describe(void *context G_GNUC_UNUSED, const struct ibway_recorded *entry)
{
    g_autoptr(GString) text = g_string_new(NULL);

    if (entry->kind == IBWAY_RECORDED_EVENT)
        ibway_describe_event(text, &entry->event, true);
    if (entry->kind == IBWAY_RECORDED_ACTION)
        ibway_describe_action(text, &entry->action, true);
    for (size_t i = 0; i < text->len; i++)
        g_assert(g_ascii_isprint(text->str[i]));
}

static void perform(struct ibway_driver *driver G_GNUC_UNUSED,
                    const struct ibway_action *action G_GNUC_UNUSED)
{
}

static void wake_at(struct ibway_driver *driver G_GNUC_UNUSED, uint64_t at_ns G_GNUC_UNUSED)
{
}

static void replaced(struct ibway_driver *driver G_GNUC_UNUSED)
{
}

/* Whatever state the events lead to, a recording that starts from it must replay. */
static void record_again(struct ibway_driver *driver, const struct ibway_recording_header *header)
{
    struct ibway_recorder recorder = {g_byte_array_new()};
    struct ibway_recording recording;
    struct ibway_replay replay = {0};

    ibway_driver_record(driver, &recorder, header);
    driver->recorder = NULL;
    ibway_record_end(&recorder);
    g_assert(!ibway_recording_open(&recording, IBWAY_RECORDING_OF_A_RUN, recorder.bytes->data,
                                   recorder.bytes->len));
    g_assert(ibway_replay_run(&replay, &recording) && replay.ending == IBWAY_RECORDED_END);
    ibway_recording_close(&recording);
    g_byte_array_unref(recorder.bytes);
}

/* A replay ends at the first difference, so this goes on to the events that lie beyond one. */
static void step_through(struct ibway_recording *recording, bool is_cache, const uint8_t *bytes,
                         size_t size)
{
    struct ibway_recording_header header = recording->header;
    struct ibway_driver driver = {ibway_resolver_new(&header.options, header.seed), perform,
                                  wake_at, replaced};
    struct ibway_restored restored;
    struct ibway_recorded entry;

    while (ibway_recording_next(recording, &entry)) {
        header.began_ns = entry.now_ns;
        if (entry.kind != IBWAY_RECORDED_EVENT ||
            (is_cache && entry.event.type != IBWAY_EVENT_PORT))
            continue;
        if (entry.event.type == IBWAY_EVENT_OPTIONS)
            header.options = *entry.event.options;
        ibway_driver_step(&driver, entry.now_ns, &entry.event);
    }
    if (is_cache)
        ibway_cache_restore(&driver, &header, bytes, size, &restored);
    record_again(&driver, &header);
    ibway_resolver_free(driver.resolver);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct ibway_recording recording;
    struct ibway_replay replay = {describe};

    if (!ibway_recording_open(&recording, IBWAY_RECORDING_OF_A_RUN, bytes, size))
        ibway_replay_run(&replay, &recording);
    ibway_replay_clear(&replay);
    ibway_recording_close(&recording);

    for (int kind = IBWAY_RECORDING_OF_A_RUN; kind <= IBWAY_RECORDING_OF_A_CACHE; kind++) {
        if (!ibway_recording_open(&recording, kind, bytes, size))
            step_through(&recording, kind == IBWAY_RECORDING_OF_A_CACHE, bytes, size);
        ibway_recording_close(&recording);
    }
    return 0;
}
