/*
 * Cuts a qos-policy.conf into statements, each a keyword and the text up to the next. Line ends
 * mean little in that file: several statements may share a line, and a list may go on over several.
 */
#ifndef IBWAY_POLICY_QOS_STATEMENTS_H
#define IBWAY_POLICY_QOS_STATEMENTS_H

#include <glib.h>
#include <ibway/text.h>

struct qos_statement {
    unsigned line;
    size_t keyword; /* its index in the caller's list */
    GString *value; /* without comments */
};

/*
 * In a keyword, a comma or a colon may have spaces around it, and upper case stands for either
 * case. `keyword_at` gives NULL after the last. Returns a GArray of statements, or NULL after an
 * error.
 */
GArray *qos_statements_read(const char *text, size_t size, const char *(*keyword_at)(size_t index),
                            struct ibway_problems *problems);
/*
 * The names in a value, split at commas. As in OpenSM, spaces are dropped except between double
 * quotes. Free it with g_strfreev().
 */
char **qos_names_of(const char *value);

#endif
