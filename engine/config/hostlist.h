/* Host lists as Slurm writes them: node[1-8,12],gpu[01-04],rack[1-2]-n[1-4]. */
#ifndef IBWAY_HOSTLIST_H
#define IBWAY_HOSTLIST_H

#include <ibway/text.h>

IBWAY_BEGIN_DECLS

#define IBWAY_MAX_HOSTLIST ((size_t)1024 * 1024)

/* All zero is an empty list. */
struct ibway_hostlist {
    char **names; /* in the order written, repeats included; each is shorter than 64 bytes */
    size_t count;
};

/*
 * Expands `text` into an empty list. A range is padded with zeros to the width of its first
 * number. If the text is malformed or names more than IBWAY_MAX_HOSTLIST hosts, adds an error at
 * `line`, leaves the list empty and returns false.
 */
bool ibway_hostlist_parse(struct ibway_hostlist *list, const char *text, unsigned line,
                          struct ibway_problems *problems);
void ibway_hostlist_clear(struct ibway_hostlist *list);

IBWAY_END_DECLS

#endif
