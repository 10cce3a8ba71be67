/*
 * Writes, reads and describes plain structures from tables of their fields.
 *
 * The bytes depend on no compiler or processor. A structure is each field that is not zero, as its
 * place in the table counted from 1 and then its value, and a zero byte after the last. A number is
 * 7 bits a byte, lowest first. So a field may be added at the end of a table, and old files still
 * read; any other change to a table needs a new version of the formats that use it.
 */
#ifndef IBWAY_RECORD_FIELDS_H
#define IBWAY_RECORD_FIELDS_H

#include <glib.h>
#include <ibway/types.h>

enum field_kind {
    FIELD_NUMBER,
    FIELD_HEX, /* a number that people read in hexadecimal */
    FIELD_BOOL,
    FIELD_TEXT, /* an array with a NUL in it */
    FIELD_GID,
    FIELD_ADDR,
    FIELD_MAD,    /* an array of IBWAY_MAD_SIZE bytes */
    FIELD_STRUCT, /* one, or an array of them */
    FIELD_POINTER,
    /* These are a pointer, with a size_t beside it that counts what it points to. */
    FIELD_BYTES,
    FIELD_GIDS,
    FIELD_PKEYS,
};

struct schema;

struct field {
    const char *name;
    enum field_kind kind;
    size_t offset, size;
    const struct schema *schema; /* of a structure, or of what a pointer points to */
    size_t count_offset;
    const char *(*word)(uint64_t number); /* may be NULL: the name that people see for a number */
};

struct schema {
    size_t size;
    const struct field *fields;
    size_t count;
};

/* Appends some numbers, and then a structure unless `schema` is NULL. */
void put_entry(GByteArray *out, const uint64_t *numbers, size_t count, const struct schema *schema,
               const void *value);

struct field_reader {
    const uint8_t *at, *end;
    bool cut_off;       /* a read failed because the bytes ended, and not because they were wrong */
    GPtrArray *storage; /* gets what is allocated for pointers, and must free it */
};

bool get_number(struct field_reader *reader, uint64_t *number);
/* `value` must be all zero. Every pointer to a structure is set; bytes are left where they are. */
bool get_struct(struct field_reader *reader, const struct schema *schema, void *value);

/* Appends " name=value" for each field that is not zero, in printable ASCII. */
void describe_struct(GString *text, const struct schema *schema, const void *value,
                     bool with_bytes);

/* The number in a field of any size. */
uint64_t field_number(const struct field *field, const void *value);

#endif
