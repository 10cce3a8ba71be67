"""Every field of every event and action is in the tables that recordings are written from."""
import shlex
import subprocess

from project import BUILD, ROOT

# GCC can say which bytes of a structure are padding. Every other byte must be some field's.
PROGRAM = r"""
#include "engine/record/fields.h"
#include <ibway/resolver.h>
#include <stdio.h>
#include <string.h>

static void report(const char *name, const struct schema *schema, unsigned char *bytes)
{
    for (size_t i = 0; i < schema->count; i++) {
        const struct field *field = &schema->fields[i];

        memset(bytes + field->offset, 0, field->size);
        if (field->kind >= FIELD_BYTES)
            memset(bytes + field->count_offset, 0, sizeof(size_t));
    }
    for (size_t i = 0; i < schema->size; i++)
        if (bytes[i])
            printf("%s lacks the field at byte %zu\n", name, i);
    printf("checked\n");
}

#define CHECK(name, type, schema) \
    __attribute__((constructor)) static void check_##name(void) \
    { \
        type value; \
        memset(&value, 0xff, sizeof value); \
        __builtin_clear_padding(&value); \
        report(#name, schema, (unsigned char *)&value); \
    }
#define FOR_EACH_SCHEMA(name) CHECK(name, T, &name##_schema)
#include "engine/record/schemas.c"

/* What comes before the union is the type, the port and the queue pair, and nothing else. */
#define HEAD(type, first) \
    (&(struct schema){offsetof(type, first), &(struct field){.size = offsetof(type, qp) + 4}, 1})
CHECK(event, struct ibway_event, HEAD(struct ibway_event, lookup))
CHECK(action, struct ibway_action, HEAD(struct ibway_action, answer))
_Static_assert(offsetof(struct ibway_event, qp) == 8 && offsetof(struct ibway_action, qp) == 8, "");

int main(void)
{
}
"""


def missing_fields(tmp_path, old="", new=""):
    """With a change to the headers. GCC 12 misplaces the padding beside a long array."""
    (tmp_path / "ibway").mkdir()
    for header in (ROOT / "include" / "ibway").iterdir():
        (tmp_path / "ibway" / header.name).write_text(
            header.read_text().replace(old, new).replace("SERVICE_RANGES 16", "SERVICE_RANGES 2"))
    glib = subprocess.check_output(["pkg-config", "--cflags", "--libs", "glib-2.0"], text=True)
    subprocess.run(["gcc", "-Werror=switch", f"-I{tmp_path}", f"-I{ROOT}", "-x", "c",
                    "-", "-x", "none", BUILD / "engine" / "libibway.a", *shlex.split(glib),
                    "-o", tmp_path / "check"], input=PROGRAM, text=True, check=True)
    lines = subprocess.check_output([tmp_path / "check"], text=True).splitlines()
    assert lines.count("checked") > 25
    return [line for line in lines if line != "checked"]


def test_no_field_is_left_out(tmp_path):
    assert missing_fields(tmp_path) == [], "add it at the end of its table in record/schemas.c"


def test_a_field_that_fits_in_old_padding_is_noticed(tmp_path):
    assert missing_fields(tmp_path, "bool ok;", "bool ok, forgotten;") == [
        "sent lacks the field at byte 9"]
