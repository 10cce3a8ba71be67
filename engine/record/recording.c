/* The header and the entries of a recording. */
#include "engine/record/recording.h"

#include "engine/config/options_table.h"
#include "engine/record/schemas.h"

#include <string.h>

/* A century of uptime. It leaves the resolver room to add its timeouts. */
#define MAX_TIME_NS (UINT64_C(1) << 62)

static const char *const first_lines[] = {
    [IBWAY_RECORDING_OF_A_RUN] = "ibway recording\n",
    [IBWAY_RECORDING_OF_A_CACHE] = "ibway cache\n",
};

/* What every event and action begins with. */
enum { TYPE, PORT, QP, HEAD_SIZE };

static const void *member_of(const struct ibway_event *event, struct variant variant)
{
    return variant.by_pointer ? (const void *)event->lookup : (const void *)&event->lookup;
}

void ibway_record_header(struct ibway_recorder *recorder, enum ibway_recording_kind kind,
                         const struct ibway_recording_header *header)
{
    g_byte_array_append(recorder->bytes, (const uint8_t *)first_lines[kind],
                        (unsigned)strlen(first_lines[kind]));
    put_entry(recorder->bytes, (uint64_t[]){IBWAY_RECORDING_VERSION}, 1, &header_schema, header);
    recorder->now_ns = header->began_ns;
}

void ibway_record_event(struct ibway_recorder *recorder, uint64_t now_ns,
                        const struct ibway_event *event)
{
    struct variant variant = event_variant(event->type);
    uint64_t later_ns = now_ns - MIN(now_ns, recorder->now_ns);
    const uint64_t head[] = {IBWAY_RECORDED_EVENT, later_ns, event->type, event->port, event->qp};

    recorder->now_ns += later_ns;
    put_entry(recorder->bytes, head, G_N_ELEMENTS(head), variant.schema, member_of(event, variant));
}

void ibway_record_action(struct ibway_recorder *recorder, const struct ibway_action *action)
{
    const uint64_t head[] = {IBWAY_RECORDED_ACTION, action->type, action->port, action->qp};

    put_entry(recorder->bytes, head, G_N_ELEMENTS(head), action_variant(action->type).schema,
              &action->answer);
}

/* The deadline is written plus 1, which makes IBWAY_NEVER a single zero. */
void ibway_record_idle(struct ibway_recorder *recorder, uint64_t deadline_ns)
{
    put_entry(recorder->bytes, (uint64_t[]){IBWAY_RECORDED_IDLE, deadline_ns + 1}, 2, NULL, NULL);
}

void ibway_record_end(struct ibway_recorder *recorder)
{
    put_entry(recorder->bytes, (uint64_t[]){IBWAY_RECORDED_END}, 1, NULL, NULL);
}

static struct field_reader reader_of(const struct ibway_recording *recording)
{
    return (struct field_reader){recording->bytes + recording->at,
                                 recording->bytes + recording->size, .storage = recording->storage};
}

const char *ibway_recording_open(struct ibway_recording *recording, enum ibway_recording_kind kind,
                                 const uint8_t *bytes, size_t size)
{
    struct ibway_recording_header *header = &recording->header;
    uint64_t version;

    *recording = (struct ibway_recording){.bytes = bytes,
                                          .size = size,
                                          .at = strlen(first_lines[kind]),
                                          .storage = g_ptr_array_new_with_free_func(g_free)};
    if (size < recording->at || memcmp(bytes, first_lines[kind], recording->at) != 0)
        return kind == IBWAY_RECORDING_OF_A_RUN ? "it is not a recording of ibwayd"
                                                : "it is not a cache of ibwayd's";

    struct field_reader reader = reader_of(recording);

    if (get_number(&reader, &version) && version != IBWAY_RECORDING_VERSION)
        return "it is in another version of the format; this release reads version " G_STRINGIFY(
            IBWAY_RECORDING_VERSION);
    if (!get_struct(&reader, &header_schema, header) || header->began_ns > MAX_TIME_NS ||
        !options_are_valid(&header->options))
        return reader.cut_off ? "it ends within its header" : "its header is damaged";
    recording->at = (size_t)(reader.at - bytes);
    recording->now_ns = header->began_ns;
    return NULL;
}

void ibway_recording_close(struct ibway_recording *recording)
{
    g_clear_pointer(&recording->storage, g_ptr_array_unref);
}

static bool get_head(struct field_reader *reader, uint32_t head[HEAD_SIZE])
{
    for (size_t i = 0; i < HEAD_SIZE; i++) {
        uint64_t number;

        if (!get_number(reader, &number) || number > (i == TYPE ? UINT8_MAX : UINT32_MAX))
            return false;
        head[i] = (uint32_t)number;
    }
    return true;
}

/* What no driver would do, and the resolver therefore need not survive. */
static bool keeps_the_contract(const struct ibway_event *event)
{
    switch (event->type) {
    case IBWAY_EVENT_PORT:
        return event->port != 0;
    case IBWAY_EVENT_OPTIONS:
        return options_are_valid(event->options);
    case IBWAY_EVENT_ADDRESS_ADDED:
    case IBWAY_EVENT_ADDRESS_REMOVED:
        return event->address.addr.type != IBWAY_ADDR_NONE &&
               event->address.addr.type != IBWAY_ADDR_LID;
    case IBWAY_EVENT_NEIGHBOUR:
        return ibway_addr_is_ip(&event->neighbour.addr);
    case IBWAY_EVENT_PRELOAD_ADDRESS:
        return ibway_addr_is_ip(&event->neighbour.addr) ||
               event->neighbour.addr.type == IBWAY_ADDR_NAME;
    default:
        return true;
    }
}

static bool get_event(struct ibway_recording *recording, struct field_reader *reader,
                      struct ibway_event *event)
{
    uint32_t head[HEAD_SIZE];
    uint64_t later_ns;

    if (!get_number(reader, &later_ns) || later_ns > MAX_TIME_NS - recording->now_ns ||
        !get_head(reader, head))
        return false;
    recording->now_ns += later_ns;
    event->type = head[TYPE];
    event->port = head[PORT];
    event->qp = head[QP];

    struct variant variant = event_variant(event->type);

    if (variant.by_pointer) {
        event->lookup = g_malloc0(variant.schema->size);
        g_ptr_array_add(reader->storage, (void *)event->lookup);
    }
    return variant.name &&
           (!variant.schema ||
            get_struct(reader, variant.schema, (void *)member_of(event, variant))) &&
           keeps_the_contract(event);
}

static bool get_action(struct field_reader *reader, struct ibway_action *action)
{
    uint32_t head[HEAD_SIZE];

    if (!get_head(reader, head))
        return false;
    action->type = head[TYPE];
    action->port = head[PORT];
    action->qp = head[QP];

    struct variant variant = action_variant(action->type);

    return variant.name && (!variant.schema || get_struct(reader, variant.schema, &action->answer));
}

bool ibway_recording_next(struct ibway_recording *recording, struct ibway_recorded *entry)
{
    struct field_reader reader = reader_of(recording);
    uint64_t kind = 0;
    bool good = get_number(&reader, &kind);

    g_ptr_array_set_size(recording->storage, 0);
    memset(entry, 0, sizeof *entry);
    if (good && kind == IBWAY_RECORDED_EVENT)
        good = get_event(recording, &reader, &entry->event);
    else if (good && kind == IBWAY_RECORDED_ACTION)
        good = get_action(&reader, &entry->action);
    else if (good && kind == IBWAY_RECORDED_IDLE)
        good = get_number(&reader, &entry->deadline_ns);
    else
        good = good && kind == IBWAY_RECORDED_END;

    entry->kind = good             ? (enum ibway_recorded_kind)kind
                  : reader.cut_off ? IBWAY_RECORDED_CUT_OFF
                                   : IBWAY_RECORDED_DAMAGED;
    entry->deadline_ns--;
    entry->now_ns = recording->now_ns;
    entry->offset = recording->at;
    recording->at = (size_t)(reader.at - recording->bytes);
    return entry->kind < IBWAY_RECORDED_END;
}

static void describe(GString *text, struct variant variant, uint32_t port, uint32_t qp,
                     const void *member, bool with_bytes)
{
    g_string_append(text, variant.name);
    if (port)
        g_string_append_printf(text, " port=%u", port);
    if (qp)
        g_string_append_printf(text, " qp=%u", qp);
    if (variant.schema)
        describe_struct(text, variant.schema, member, with_bytes);
}

void ibway_describe_event(GString *text, const struct ibway_event *event, bool with_bytes)
{
    struct variant variant = event_variant(event->type);

    describe(text, variant, event->port, event->qp, member_of(event, variant), with_bytes);
}

void ibway_describe_action(GString *text, const struct ibway_action *action, bool with_bytes)
{
    describe(text, action_variant(action->type), action->port, action->qp, &action->answer,
             with_bytes);
}
