/* What ibwayctl prints: aligned tables of JSON objects, and JSON itself. */
#ifndef IBWAY_CTL_TABLE_H
#define IBWAY_CTL_TABLE_H

#include <jansson.h>
#include <stdbool.h>

/* Each returns a cell to g_free. */
char *as_is(const json_t *value);
char *as_pkey(const json_t *value);
char *as_hex(const json_t *value);
char *as_duration(const json_t *nanoseconds);
char *as_rate(const json_t *mbps);
char *as_list(const json_t *texts);
char *as_yes_or_no(const json_t *value);

/* A row that lacks the key shows a dash. A list of columns ends with a zeroed one. */
struct column {
    const char *title;
    const char *key;
    char *(*format)(const json_t *value);
};

/* A table keeps only the text of its cells, so a million rows fit. The columns are borrowed. */
struct table *table_new(const struct column *columns);
void table_add(struct table *table, const json_t *row);
/* Prints nothing, and returns false, if there are no rows. */
bool table_print(const struct table *table);
void table_free(struct table *table);

void print_table(const struct column *columns, const json_t *rows);
void print_json(const json_t *value);
/* One line, with any byte of `text` but printable ASCII as \xNN. Escaped text passes unchanged. */
void print_text(FILE *stream, const char *prefix, const char *text);

#endif
