/* Puts recorded structures into words. */
#include "engine/record/fields.h"
#include "engine/wire/acm.h"
#include "engine/wire/sa.h"

#include <string.h>

static void append_escaped(GString *text, const char *name)
{
    for (; *name; name++) {
        if (g_ascii_isgraph(*name) && *name != '\\')
            g_string_append_c(text, *name);
        else
            g_string_append_printf(text, "\\x%02x", (unsigned char)*name);
    }
}

static void append_addr(GString *text, const char *before, const struct ibway_addr *addr)
{
    char formatted[IBWAY_ADDR_TEXT_SIZE];

    g_string_append(text, before);
    g_string_append(text, addr->type == IBWAY_ADDR_LID ? "lid:" : "");
    append_escaped(text, ibway_addr_format(addr, formatted));
}

static void append_gid(GString *text, const char *before, const struct ibway_gid *gid)
{
    struct ibway_addr addr = ibway_addr_of_gid(gid);

    append_addr(text, before, &addr);
}

static void describe_sa_datagram(GString *text, const struct ibway_sa_header *header,
                                 const uint8_t *bytes, size_t size)
{
    bool response = header->method & IBWAY_SA_RESPONSE;
    struct ibway_path path;

    g_string_append(text, response ? "SA response" : "SA query");
    if (header->attribute == IBWAY_SA_PATH)
        g_string_append(text, (header->method & ~IBWAY_SA_RESPONSE) == IBWAY_SA_GET_TABLE
                                  ? ", table of paths"
                                  : ", path");
    else if (header->attribute == IBWAY_SA_MEMBER)
        g_string_append(text, ", join");
    else
        g_string_append_printf(text, ", attribute 0x%x", header->attribute);
    if (header->status) {
        g_string_append_printf(text, ", status 0x%04x", header->status);
    } else if (header->attribute == IBWAY_SA_PATH &&
               size >= IBWAY_SA_HEADER_SIZE + IBWAY_PATH_SIZE) {
        ibway_path_decode(&path, bytes + IBWAY_SA_HEADER_SIZE);
        append_gid(text, " to ", &path.dgid);
        g_string_append_printf(text, ", LID %u, SL %u", path.dlid, path.sl);
    }
    g_string_append_printf(text, ", id 0x%x", (uint32_t)header->tid);
}

static void describe_datagram(GString *text, const uint8_t *bytes, size_t size, bool with_bytes)
{
    struct ibway_acm_message message;
    struct ibway_sa_header header;

    g_string_append_c(text, '(');
    if (ibway_sa_header_decode(&header, bytes, size)) {
        describe_sa_datagram(text, &header, bytes, size);
    } else if (ibway_acm_decode(&message, bytes, size)) {
        g_string_append(text, message.response ? "address response" : "address request");
        if (!message.response) {
            append_addr(text, " for ", &message.target);
            append_addr(text, " from ", &message.source);
        }
        g_string_append_printf(text, ", id 0x%x", (uint32_t)message.tid);
    } else {
        g_string_append_printf(text, "%zu bytes", size);
    }
    g_string_append_c(text, ')');
    for (size_t i = 0; with_bytes && i < size; i++)
        g_string_append_printf(text, "%02x", bytes[i]);
}

static void describe_table(GString *text, const struct field *field, const uint8_t *value,
                           bool with_bytes)
{
    const void *items = *(const void *const *)(value + field->offset);
    size_t count = *(const size_t *)(value + field->count_offset);
    const char *separator = "";

    if (field->kind == FIELD_BYTES) {
        describe_datagram(text, items, count, with_bytes);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if (field->kind == FIELD_GIDS)
            append_gid(text, separator, (const struct ibway_gid *)items + i);
        else if (((const uint16_t *)items)[i])
            g_string_append_printf(text, "%s0x%04x", separator, ((const uint16_t *)items)[i]);
        separator = ",";
    }
}

static void describe_number(GString *text, const struct field *field, uint64_t number)
{
    if (!number && !(field->word && field->offset == 0))
        return;
    if (field->word)
        g_string_append(text, field->word(number));
    else if (field->kind == FIELD_BOOL)
        g_string_append(text, "yes");
    else if (field->size == sizeof(uint32_t) && number == UINT32_MAX)
        g_string_append(text, "-1");
    else if (field->kind == FIELD_HEX)
        g_string_append_printf(text, "0x%" G_GINT64_MODIFIER "x", number);
    else
        g_string_append_printf(text, "%" G_GUINT64_FORMAT, number);
}

static void describe_nested(GString *text, const struct schema *schema, const uint8_t *first,
                            size_t size, bool with_bytes)
{
    for (size_t i = 0; i < size; i += schema->size) {
        size_t start = text->len;

        describe_struct(text, schema, first + i, with_bytes);
        if (text->len == start)
            continue;
        text->str[start] = '{';
        g_string_append_c(text, '}');
    }
}

/* Appends nothing for a value that is zero, unless it is the kind that leads its structure. */
static void describe_value(GString *text, const struct field *field, const uint8_t *value,
                           bool with_bytes)
{
    const void *at = value + field->offset;

    if (field->kind <= FIELD_BOOL)
        describe_number(text, field, field_number(field, value));
    else if (field->kind == FIELD_TEXT)
        append_escaped(text, at);
    else if (field->kind == FIELD_ADDR && ((const struct ibway_addr *)at)->type)
        append_addr(text, "", at);
    else if (field->kind == FIELD_MAD)
        describe_datagram(text, at, field->size, with_bytes);
    else if (field->kind == FIELD_STRUCT)
        describe_nested(text, field->schema, at, field->size, with_bytes);
    else if (field->kind == FIELD_POINTER)
        describe_nested(text, field->schema, *(const void *const *)at, 1, with_bytes);
    else if (field->kind >= FIELD_BYTES)
        describe_table(text, field, value, with_bytes);
    for (size_t i = 0; field->kind == FIELD_GID && i < field->size / sizeof(struct ibway_gid); i++)
        if (!ibway_gid_is_zero((const struct ibway_gid *)at + i))
            append_gid(text, i ? "," : "", (const struct ibway_gid *)at + i);
}

void describe_struct(GString *text, const struct schema *schema, const void *value, bool with_bytes)
{
    for (size_t i = 0; i < schema->count; i++) {
        size_t start = text->len;

        g_string_append_printf(text, " %s=", schema->fields[i].name);

        size_t named = text->len;

        describe_value(text, &schema->fields[i], value, with_bytes);
        if (text->len == named)
            g_string_truncate(text, start);
    }
}
