/* Encodes and decodes by tables of fields. */
#include "engine/record/fields.h"

#include <string.h>

#define MAX_NUMBER_SIZE 10
/* No port has a larger table of GIDs or pkeys. */
#define MAX_TABLE 65536

static inline uint64_t number_in(const struct field *field, const void *value)
{
    const void *at = (const uint8_t *)value + field->offset;

    switch (field->size) {
    case sizeof(uint8_t):
        return *(const uint8_t *)at;
    case sizeof(uint16_t):
        return *(const uint16_t *)at;
    case sizeof(uint32_t):
        return *(const uint32_t *)at;
    default:
        return *(const uint64_t *)at;
    }
}

uint64_t field_number(const struct field *field, const void *value)
{
    return number_in(field, value);
}

/* Every cache hit is encoded twice while a recording runs, so small values gather here first. */
struct writer {
    GByteArray *out;
    size_t used;
    uint8_t bytes[512];
};

static void flush(struct writer *writer)
{
    g_byte_array_append(writer->out, writer->bytes, (unsigned)writer->used);
    writer->used = 0;
}

static inline void write_number(struct writer *writer, uint64_t number)
{
    if (writer->used + MAX_NUMBER_SIZE > sizeof writer->bytes)
        flush(writer);

    /* A byte may alias the count, which the compiler would then reload after each one. */
    size_t used = writer->used;

    for (; number >= 0x80; number >>= 7)
        writer->bytes[used++] = (uint8_t)(number | 0x80);
    writer->bytes[used++] = (uint8_t)number;
    writer->used = used;
}

static void write_bytes(struct writer *writer, const void *bytes, size_t size)
{
    write_number(writer, size);
    if (writer->used + size > sizeof writer->bytes) {
        flush(writer);
        g_byte_array_append(writer->out, bytes, (unsigned)size);
    } else if (size) {
        memcpy(writer->bytes + writer->used, bytes, size);
        writer->used += size;
    }
}

static bool is_zero(const uint8_t *bytes, size_t size)
{
    return !bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0;
}

static void write_struct(struct writer *writer, const struct schema *schema, const uint8_t *value);

static void write_table(struct writer *writer, const struct field *field, const uint8_t *value)
{
    const void *items = *(const void *const *)(value + field->offset);
    size_t count = *(const size_t *)(value + field->count_offset);

    if (field->kind != FIELD_PKEYS) {
        write_bytes(writer, items,
                    field->kind == FIELD_GIDS ? count * sizeof(struct ibway_gid) : count);
        return;
    }
    write_number(writer, count);
    for (size_t i = 0; i < count; i++)
        write_number(writer, ((const uint16_t *)items)[i]);
}

static void write_compound(struct writer *writer, const struct field *field, const uint8_t *value)
{
    const uint8_t *at = value + field->offset;
    const struct ibway_addr *addr = (const void *)at;

    if (field->kind == FIELD_ADDR) {
        write_number(writer, addr->type);
        write_bytes(writer, addr->bytes, addr->length);
    } else if (field->kind == FIELD_STRUCT) {
        for (size_t i = 0; i < field->size; i += field->schema->size)
            write_struct(writer, field->schema, at + i);
    } else if (field->kind == FIELD_POINTER) {
        write_struct(writer, field->schema, *(const void *const *)at);
    } else if (field->kind >= FIELD_BYTES) {
        write_table(writer, field, value);
    } else {
        write_bytes(writer, at,
                    field->kind == FIELD_TEXT ? strnlen((const char *)at, field->size - 1)
                                              : field->size);
    }
}

/* A structure is always written, since its padding may hold anything, and bytes must repeat. */
static bool is_left_out(const struct field *field, const uint8_t *value)
{
    if (field->kind == FIELD_GID)
        return is_zero(value + field->offset, field->size);
    return (field->kind == FIELD_ADDR || field->kind == FIELD_TEXT) && !value[field->offset];
}

static void write_struct(struct writer *writer, const struct schema *schema, const uint8_t *value)
{
    const struct field *fields = schema->fields;

    for (size_t i = 0, count = schema->count; i < count; i++) {
        const struct field *field = &fields[i];

        if (field->kind <= FIELD_BOOL) {
            uint64_t number = number_in(field, value);

            if (!number)
                continue;
            write_number(writer, i + 1);
            write_number(writer, number);
        } else if (!is_left_out(field, value)) {
            write_number(writer, i + 1);
            write_compound(writer, field, value);
        }
    }
    write_number(writer, 0);
}

void put_entry(GByteArray *out, const uint64_t *numbers, size_t count, const struct schema *schema,
               const void *value)
{
    struct writer writer;

    writer.out = out;
    writer.used = 0;
    for (size_t i = 0; i < count; i++)
        write_number(&writer, numbers[i]);
    if (schema)
        write_struct(&writer, schema, value);
    flush(&writer);
}

static bool has_left(struct field_reader *reader, uint64_t size)
{
    reader->cut_off = (uint64_t)(reader->end - reader->at) < size;
    return !reader->cut_off;
}

bool get_number(struct field_reader *reader, uint64_t *number)
{
    *number = 0;
    for (unsigned shift = 0; shift < 64 && has_left(reader, 1); shift += 7) {
        *number |= (uint64_t)(*reader->at & 0x7f) << shift;
        if (*reader->at++ < 0x80)
            return true;
    }
    return false;
}

/* NULL unless there are from `least` to `most` bytes. */
static const uint8_t *get_bytes(struct field_reader *reader, uint64_t least, uint64_t most,
                                uint64_t *size)
{
    if (!get_number(reader, size) || *size < least || *size > most || !has_left(reader, *size))
        return NULL;
    reader->at += *size;
    return reader->at - *size;
}

static void *allocate(struct field_reader *reader, size_t size)
{
    void *block = g_malloc0(size + 1);

    g_ptr_array_add(reader->storage, block);
    return block;
}

static bool get_scalar(struct field_reader *reader, const struct field *field, void *at)
{
    uint64_t number;

    if (!get_number(reader, &number) ||
        number > (field->kind == FIELD_BOOL ? 1 : UINT64_MAX >> (64 - 8 * field->size)))
        return false;
    if (field->size == sizeof(uint8_t))
        *(uint8_t *)at = (uint8_t)number;
    else if (field->size == sizeof(uint16_t))
        *(uint16_t *)at = (uint16_t)number;
    else if (field->size == sizeof(uint32_t))
        *(uint32_t *)at = (uint32_t)number;
    else
        *(uint64_t *)at = number;
    return true;
}

static bool get_addr(struct field_reader *reader, struct ibway_addr *addr)
{
    uint8_t padded[IBWAY_ADDR_SIZE] = {0};
    uint64_t type, size;
    const uint8_t *bytes =
        get_number(reader, &type) ? get_bytes(reader, 1, sizeof padded, &size) : NULL;

    if (!bytes || type > UINT8_MAX)
        return false;
    memcpy(padded, bytes, size);
    return ibway_addr_set(addr, (unsigned)type, padded);
}

static bool get_pkeys(struct field_reader *reader, const void **items, size_t *count)
{
    static const struct field pkey = {.kind = FIELD_NUMBER, .size = sizeof(uint16_t)};
    uint64_t size;

    if (!get_number(reader, &size) || size > MAX_TABLE || !has_left(reader, size))
        return false;

    uint16_t *pkeys = allocate(reader, size * sizeof *pkeys);

    *items = pkeys;
    *count = size;
    for (size_t i = 0; i < size; i++)
        if (!get_scalar(reader, &pkey, &pkeys[i]))
            return false;
    return true;
}

static bool get_table(struct field_reader *reader, const struct field *field, uint8_t *value)
{
    const void **items = (const void **)(value + field->offset);
    size_t *count = (size_t *)(value + field->count_offset);
    size_t unit = field->kind == FIELD_GIDS ? sizeof(struct ibway_gid) : 1;
    uint64_t size;

    if (field->kind == FIELD_PKEYS)
        return get_pkeys(reader, items, count);
    *items = get_bytes(reader, 0, field->kind == FIELD_GIDS ? MAX_TABLE * unit : INT_MAX, &size);
    *count = size / unit;
    return *items && size % unit == 0;
}

static bool get_field(struct field_reader *reader, const struct field *field, uint8_t *value)
{
    uint8_t *at = value + field->offset;
    const uint8_t *bytes;
    uint64_t size;

    if (field->kind <= FIELD_BOOL)
        return get_scalar(reader, field, at);
    if (field->kind >= FIELD_BYTES)
        return get_table(reader, field, value);
    if (field->kind == FIELD_ADDR)
        return get_addr(reader, (struct ibway_addr *)at);
    if (field->kind == FIELD_POINTER) {
        *(void **)at = allocate(reader, field->schema->size);
        return get_struct(reader, field->schema, *(void **)at);
    }
    if (field->kind == FIELD_STRUCT) {
        for (size_t i = 0; i < field->size; i += field->schema->size)
            if (!get_struct(reader, field->schema, at + i))
                return false;
        return true;
    }
    bytes = field->kind == FIELD_TEXT ? get_bytes(reader, 1, field->size - 1, &size)
                                      : get_bytes(reader, field->size, field->size, &size);
    if (bytes)
        memcpy(at, bytes, size);
    return bytes;
}

bool get_struct(struct field_reader *reader, const struct schema *schema, void *value)
{
    uint64_t place;

    for (uint64_t last = 0; get_number(reader, &place); last = place) {
        if (place > schema->count || (place && place <= last))
            return false;
        /* A pointer is never left out, and nothing that reads the structure expects a NULL. */
        for (size_t i = last; i < (place ? place - 1 : schema->count); i++)
            if (schema->fields[i].kind >= FIELD_POINTER)
                return false;
        if (!place)
            return true;
        if (!get_field(reader, &schema->fields[place - 1], value))
            return false;
    }
    return false;
}
