/*
 * Takes fields off the front of a line. Each call skips spaces, and moves `*at` past what it finds.
 * Terminal logs lose their tabs, so none needs a space between two fields. Case is ignored.
 */
#ifndef IBWAY_TOPOLOGY_SCAN_H
#define IBWAY_TOPOLOGY_SCAN_H

#include <stdbool.h>
#include <stdint.h>

void skip_spaces(char **at);
bool scan_text(char **at, const char *text);
/* The same, unless a letter follows. */
bool scan_keyword(char **at, const char *keyword);
/* A number too large comes out as UINT64_MAX. */
bool scan_number(char **at, unsigned base, uint64_t *value);
/* Returns what is inside the quotes, ended in place, or NULL. */
char *scan_quoted(char **at);
/* The same for a description, which may hold quotes: its last is the one that ends a word. */
char *scan_description(char **at);
/* 0 for a number that is no unicast LID. */
uint16_t lid_or_none(uint64_t lid);

#endif
