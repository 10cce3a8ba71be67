/* The fields of every event and action, and of a file's header. */
#ifndef IBWAY_RECORD_SCHEMAS_H
#define IBWAY_RECORD_SCHEMAS_H

#include "engine/record/fields.h"

#include <ibway/resolver.h>

/* One type of event or action: the member of the union that it uses. */
struct variant {
    const char *name;            /* NULL if there is no such type */
    const struct schema *schema; /* NULL if it uses none */
    bool by_pointer;
};

struct variant event_variant(enum ibway_event_type type);
struct variant action_variant(enum ibway_action_type type);

extern const struct schema header_schema;

#endif
